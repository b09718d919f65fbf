"""Generated pages are up to date, the manual's examples run, and the public API is documented."""

import inspect
import re
import runpy
import shlex
import subprocess
import sys

import pytest

import mplecheck as mc
from mplecheck.claims import list_built_in_claims

from support.helpers import EXAMPLES, ROOT, invoke_cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def collect_code_blocks(language):
    pattern = re.compile(rf"^```(?:{language})\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [pytest.param(block, id=page.name) for page in PAGES for block in pattern.findall(page.read_text())]


def test_generated_pages_are_up_to_date():
    for name, content in runpy.run_path(ROOT / "docs/generate.py")["render_pages"]().items():
        if name.endswith(".md"):
            assert (ROOT / "docs" / name).read_text() == content, "run python docs/generate.py"


def test_committed_baseline_and_report_contain_every_claim():
    baseline = mc.load_report(ROOT / "reports/baseline.json")
    claim_metadata = [claim.metadata for claim in list_built_in_claims() if "quick" in claim.profiles]
    assert [(result.id, result.statement) for result in baseline.results] == [
        (metadata.id, metadata.statement) for metadata in claim_metadata
    ]
    assert baseline.headline in (ROOT / "reports/report.html").read_text()


def test_api_page_mentions_every_public_name():
    assert [name for name in mc.__all__ if not re.search(rf"\b{name}\b", (ROOT / "docs/api.md").read_text())] == []


def test_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in PAGES[0].read_text()] == []


def collect_public_functions():
    for module in (mc, mc.families, mc.stats, mc.strategies):
        for name in module.__all__:
            member = getattr(module, name)
            if inspect.isfunction(member):
                yield pytest.param(member, id=f"{module.__name__}.{name}")


@pytest.mark.parametrize("function", list(collect_public_functions()))
def test_public_function_documents_parameters_result_and_example(function):
    docstring = inspect.getdoc(function)
    sections = dict(re.findall(r"^(\w+)\n-{3,}\n(.*?)(?=^\w+\n-{3,}\n|\Z)", docstring, re.MULTILINE | re.DOTALL))
    assert {"Parameters", "Returns", "Examples"} <= set(sections)
    documented_names = " ".join(
        line.partition(" :")[0] for line in sections["Parameters"].splitlines() if line[:1].strip()
    )
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert re.search(rf"\b{parameter.name}\b", documented_names), parameter.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"(?<!\\)\]\(([\w./-]+)#?([\w-]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        assert not anchor or f"# {anchor}\n".replace("-", " ") in (page.parent / target).read_text().lower()


@pytest.mark.integration
@pytest.mark.parametrize("block", collect_code_blocks("console"))
def test_console_examples_match_output(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    for line in block.splitlines():
        if line.startswith("$ mplecheck "):
            output = invoke_cli(*shlex.split(line)[2:]).output
        else:
            assert line.removesuffix("…") in output


@pytest.mark.integration
@pytest.mark.parametrize("block", [block for block in collect_code_blocks("python|py") if ">>>" not in block.values[0]])
def test_python_examples_pass(block, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    file = write("test_example.py", block)
    if "@mc.claim" in block:
        assert mc.run("quick", claims=file, select="mine.", workers=0).passed
    elif "def test_" in block:
        assert subprocess.run([sys.executable, "-m", "pytest", file]).returncode == 0
    else:
        runpy.run_path(str(file))
