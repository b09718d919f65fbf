"""The HTML reports in headless Chromium and Firefox, with an accessibility checker; and the workflow example."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families
from mplecheck.render.html_page import to_html

from support.helpers import EXAMPLES, ROOT

pytestmark = pytest.mark.integration
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PAGE_NAMES = ["papers", "partial", "released", "audit", "tool"]
MOBILE_WIDTH_PIXELS = 360
EXPAND_DETAILS_SCRIPT = "document.querySelectorAll('details').forEach(details => details.open = true)"
FIND_OVERFLOW_SCRIPT = """[...document.querySelectorAll('.maths')]
    .filter(formula => formula.scrollWidth > formula.clientWidth + 1)
    .map(formula => formula.textContent)"""


def estimate_doubled_beta(J, spins):
    fit = mc.fit(mc.Model(J), spins)
    return (2 * fit.beta, fit.h) if fit.exists else None


def build_report(page_name):
    if page_name == "audit":
        model = mc.Model(families.lattice(12, 12))
        return mc.audit(model, spins=mc.sample(model, 0.2, 0.1, rng=0).spins, profile="quick")
    if page_name == "tool":
        return mc.check_estimator(estimate_doubled_beta, profile="quick", select="estimator.value")
    if page_name == "released":
        return mc.load_report(ROOT / "tests/stored/1/report.json")
    baseline_report = mc.load_report(ROOT / "reports/baseline.json")
    return baseline_report.model_copy(update={"partial": True, "results": baseline_report.results[:5]})


@pytest.fixture(scope="module")
def get_page_url(tmp_path_factory):
    def render_page_url(page_name):
        if page_name == "papers":
            return (ROOT / "reports/report.html").as_uri()
        path = tmp_path_factory.getbasetemp() / f"{page_name}.html"
        if not path.exists():
            path.write_text(to_html(build_report(page_name)))
        return path.as_uri()

    return render_page_url


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "chromium is not on PATH; install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*OFFLINE_FLAGS, "--no-first-run"]
        )


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    from marionette_driver.marionette import Marionette

    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    assert executable, "neither firefox-esr nor firefox is on PATH; install Firefox"
    # Marionette does not allocate a free port, and several test workers may each start a browser.
    port = 20_000 + os.getpid() % 10_000
    log_path = tmp_path_factory.mktemp("firefox") / "log"
    driver = Marionette(bin=str(Path(executable).resolve()), port=port, headless=True, gecko_log=str(log_path))
    driver.start_session()
    yield driver
    driver.quit(in_app=False)
    driver.cleanup()


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_page_fits_mobile_width_and_loads_no_external_resources(chromium, get_page_url, page_name):
    page, requests, console_messages = chromium.new_page(viewport={"width": MOBILE_WIDTH_PIXELS, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(get_page_url(page_name))
    assert ([url for url in requests if not url.startswith("data:")], console_messages) == (
        [get_page_url(page_name)],
        [],
    )
    assert page.locator(".status, .answer").first.bounding_box()["y"] < 120
    page.evaluate(EXPAND_DETAILS_SCRIPT)
    assert page.evaluate("document.documentElement.scrollWidth") <= MOBILE_WIDTH_PIXELS
    assert page.evaluate(FIND_OVERFLOW_SCRIPT) == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")


@pytest.mark.parametrize(
    ("page_name", "scheme"), [(page_name, "light") for page_name in PAGE_NAMES] + [("audit", "dark"), ("tool", "dark")]
)
def test_page_has_no_accessibility_violations(chromium, get_page_url, page_name, scheme):
    from axe_playwright_python.sync_playwright import Axe

    page = chromium.new_page(color_scheme=scheme)
    page.goto(get_page_url(page_name))
    page.evaluate("[...document.querySelectorAll('details')].slice(0, 30).forEach(details => details.open = true)")
    violations = Axe().run(page).response["violations"]
    assert [(violation["id"], violation["nodes"][0]["html"][:120]) for violation in violations] == []
    is_dark = page.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"
    assert is_dark == (scheme == "dark")


@pytest.mark.parametrize("probabilities", [(0.5, 0.5), (0.15, 0.85), (1, 1)], ids=["fit", "misfit", "no estimate"])
def test_audit_estimate_and_trust_fit_initial_viewport(chromium, probabilities):
    spins = np.random.default_rng(0).random(400) < np.repeat(probabilities, 200)
    page = chromium.new_page(viewport={"width": 390, "height": 600})
    page.set_content(to_html(mc.audit(mc.Model(families.lattice(20, 20)), spins=spins, profile="quick")))
    estimate_section, trust_section = page.locator(".answer").all()[:2]
    assert "Estimate" in estimate_section.inner_text()
    assert "trust" in trust_section.inner_text()
    assert trust_section.bounding_box()["y"] + trust_section.bounding_box()["height"] < 600


def test_filters_links_and_popovers_work_without_javascript(chromium, get_page_url):
    page = chromium.new_page(java_script_enabled=False)
    page.goto(get_page_url("papers"))
    report = mc.load_report(ROOT / "reports/baseline.json")
    assert page.locator(".result:visible").count() == len(report.results)
    assert page.locator(".evidence:visible").count() == 0

    page.check("#show-controls")
    assert page.locator(".result:visible").count() == sum(result.kind == "control" for result in report.results)
    page.locator("main li a").first.click()  # An erratum, which the filter hides.
    assert page.locator(".evidence:target").is_visible()
    page.locator(".evidence:target .term").first.click()
    assert page.locator("[popover]:visible").count() == 1


def test_details_are_expanded_in_print_media(chromium, get_page_url):
    page = chromium.new_page()
    page.goto(get_page_url("partial"))
    page.emulate_media(media="print")
    assert page.locator("details td").first.evaluate("cell => cell.checkVisibility()")


def test_pages_render_in_firefox(firefox, get_page_url):
    for page_name in PAGE_NAMES:
        firefox.navigate(get_page_url(page_name))
        # Firefox's minimum window width exceeds a mobile screen, so the document width is set instead.
        firefox.execute_script(
            f"document.documentElement.style.width = '{MOBILE_WIDTH_PIXELS - 30}px'; {EXPAND_DETAILS_SCRIPT}"
        )
        assert firefox.execute_script(f"return {FIND_OVERFLOW_SCRIPT}") == []
        assert firefox.execute_script("return document.body.scrollWidth") <= MOBILE_WIDTH_PIXELS
        assert firefox.execute_script("return [...document.images].every(image => image.naturalWidth)")

    firefox.navigate(get_page_url("papers"))
    count_visible_script = (
        "return [...document.querySelectorAll('.result')].filter(result => result.checkVisibility()).length"
    )
    unfiltered_count = firefox.execute_script(count_visible_script)
    firefox.find_element("id", "show-controls").click()
    assert 0 < firefox.execute_script(count_visible_script) < unfiltered_count
    firefox.find_element("css selector", "main li a").click()
    assert firefox.execute_script("return document.querySelector('.evidence:target').checkVisibility()")


def test_workflow_example_passes_actionlint():
    assert subprocess.run(["actionlint", EXAMPLES / "github-actions.yml"]).returncode == 0
