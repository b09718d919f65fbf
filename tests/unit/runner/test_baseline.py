import json

import numpy as np
import pytest

import mplecheck as mc
from mplecheck import families

from support.helpers import invoke_cli


def build_claims(exact_value=1.0, mean=0.5, bound=2.0, label="value"):
    @mc.claim("mine.exact")
    def check_exact():
        return mc.at_most(label, exact_value, bound)

    @mc.claim("mine.statistical", simulate=mc.Simulation(lambda rng, count: rng.random(count) < mean, 20_000))
    def check_statistical(successes, alpha):
        return mc.at_least("share", mc.stats.proportion(successes, alpha), 0.1)

    @mc.claim("mine.seeded", over=mc.cases(max_n=2), effort=0.05)
    def check_seeded(case):
        return mc.at_most("β", case.beta, 3)

    return [check_exact, check_statistical, check_seeded]


def run_claims(claims, **options):
    return mc.run(**{"profile": "quick", "claims": claims, "select": "mine.", "workers": 0} | options)


@pytest.fixture
def baseline(write):
    return write("baseline.json", run_claims(build_claims()).to_json())


def list_changes(report):
    return [(difference.id, difference.change) for difference in report.differences]


@pytest.mark.parametrize("seed", range(5))
def test_baseline_ignores_seed_change(baseline, seed):
    report = run_claims(build_claims(), baseline=baseline, seed=seed)
    assert (list_changes(report), report.passed) == ([], True)


@pytest.mark.parametrize(
    ("claims", "expected_change"),
    [
        (build_claims(bound=0.5), ("mine.exact", "verdict")),
        (build_claims(exact_value=1.00001), ("mine.exact", "exact figure")),
        (build_claims(exact_value=0.99999), ("mine.exact", "exact figure")),
        (build_claims(mean=0.44), ("mine.statistical", "statistical figure")),
        (build_claims(mean=0.56), ("mine.statistical", "statistical figure")),
        (build_claims()[1:], ("mine.exact", "vanished")),
        (build_claims(label="other"), ("mine.exact", "vanished")),
    ],
)
def test_baseline_difference_fails_run(baseline, claims, expected_change):
    report = run_claims(claims, baseline=baseline, seed=1)
    assert (set(list_changes(report)), report.exit_code) == ({expected_change}, 1)


def test_baseline_ignores_rounding_and_narrower_selection(baseline):
    assert list_changes(run_claims(build_claims(exact_value=1 + 1e-12), baseline=baseline, select="mine.exact")) == []


def test_reports_list_differences_first(baseline, tmp_path):
    run_claims(build_claims(bound=0.5), baseline=baseline, out=tmp_path / "out")
    for name in ("report.html", "summary.md"):
        text = (tmp_path / "out" / name).read_text()
        assert text.index("Differences from the baseline") < text.index("Needs attention")
    output = invoke_cli("report", tmp_path / "out").output
    assert output.index("CHANGED") < output.index("REFUTED")


def estimate_exact_mple(J, spins, clauses):
    fit = mc.fit(mc.Model(J, clauses), spins)
    return (fit.beta, fit.h) if fit.exists else None


def test_baseline_detects_check_leaving_scope(write):
    options = {"select": "all-frozen", "profile": "quick"}
    baseline = write("baseline.json", mc.check_estimator(estimate_exact_mple, **options).to_json())
    restricted_estimator = mc.declare(estimate_exact_mple, takes_clauses=False)
    assert list_changes(mc.check_estimator(estimate_exact_mple, baseline=baseline, **options)) == []
    report = mc.check_estimator(restricted_estimator, baseline=baseline, **options)
    assert list_changes(report) == [("estimator.truncation.all-frozen", "verdict")]


@pytest.mark.parametrize("baseline_path", ["out/report.json", "out", "out/../out/report.json", "link.json"])
def test_run_refuses_to_overwrite_baseline(tmp_path, baseline_path):
    run_claims(build_claims(), out=tmp_path / "out")
    (tmp_path / "link.json").symlink_to(tmp_path / "out/report.json")
    original_bytes = (tmp_path / "out/report.json").read_bytes()
    with pytest.raises(mc.InputError, match="overwrite its own baseline"):
        run_claims(build_claims(exact_value=1.5), baseline=tmp_path / baseline_path, out=tmp_path / "out")
    assert (tmp_path / "out/report.json").read_bytes() == original_bytes


def test_disjoint_baseline_is_rejected_before_writing(baseline, tmp_path):
    with pytest.raises(mc.InputError, match="nothing can be compared with the baseline"):
        mc.check_estimator(estimate_exact_mple, select="value.fixed", baseline=baseline, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_profile_change_makes_figures_incomparable(baseline):
    report = run_claims(
        build_claims(exact_value=1.5), baseline=baseline, profile="standard", select=["mine.exact", "mine.statistical"]
    )
    assert (report.passed, report.baseline.unchanged) == (True, [])
    assert "2 kept the verdict, with figures that are not comparable" in report.baseline.sentence
    assert "the baseline has the profile quick" in report.baseline.sentence
    assert list_changes(run_claims(build_claims(bound=0.5), baseline=baseline, profile="standard", select="mine.exact"))


def test_seed_change_skips_only_seeded_exact_figures(baseline):
    comparison = run_claims(build_claims(), baseline=baseline, seed=1).baseline
    assert comparison.unchanged == ["mine.exact", "mine.statistical"]
    assert comparison.same_verdict == {"mine.seeded": "the baseline has the seed 0"}


def test_baseline_summary_counts_new_checks_and_names_file(baseline, tmp_path):
    new_claims = [mc.claim(f"mine.new-{k}")(lambda k=k: mc.at_most("k", k, 1)) for k in range(3)]
    report = run_claims([*build_claims(), *new_claims], baseline=baseline, out=tmp_path / "out")
    assert (report.exit_code, report.differences) == (1, [])
    rendered_texts = [invoke_cli("report", tmp_path / "out").output]
    rendered_texts += [(tmp_path / "out" / name).read_text() for name in ("report.html", "summary.md")]
    for text in rendered_texts:
        assert "3 compared. 0 changed, 3 new, 3 unchanged, 0 not comparable" in text
        assert "baseline.json" in text


def edit_baseline(baseline, apply_edit):
    data = json.loads(baseline.read_text())
    apply_edit(data)
    baseline.write_text(json.dumps(data))
    return baseline


def test_library_version_change_is_reported_and_still_compared(baseline):
    edit_baseline(baseline, lambda data: data["provenance"]["versions"].update(numpy="1.0"))
    report = run_claims(build_claims(exact_value=1.5), baseline=baseline)
    assert f"made with numpy 1.0 (now {np.__version__})." in report.baseline.sentence
    assert report.baseline.changed == ["mine.exact"]


def test_release_change_compares_only_fixed_instances(baseline):
    edit_baseline(baseline, lambda data: data["provenance"]["versions"].update(mplecheck="0.0"))
    assert set(list_changes(run_claims(build_claims(exact_value=1.5), baseline=baseline))) == {
        ("mine.exact", "exact figure")
    }
    relabeled_report = run_claims(build_claims(label="other"), baseline=baseline)
    assert relabeled_report.passed
    assert relabeled_report.baseline.same_verdict["mine.exact"] == "the baseline is from another release of mplecheck"


def test_baseline_ignores_audit_fit_tests(tmp_path):
    model = mc.Model(families.lattice(12, 12))
    spins = mc.sample(model, 0.2, rng=0).spins
    first_report = mc.audit(model, spins=spins, profile="quick", select=["audit.fit.", "clause-width"], out=tmp_path)

    def invert_fit_verdicts(data):
        for result in data["results"]:
            if result["id"].startswith("audit.fit."):
                result["verdict"] = "holds" if result["verdict"] == "refuted" else "refuted"

    baseline = edit_baseline(tmp_path / "report.json", invert_fit_verdicts)
    report = mc.audit(model, spins=spins, profile="quick", select=["audit.fit.", "clause-width"], baseline=baseline)
    assert (report.passed, len(report.baseline.not_comparable)) == (True, len(first_report.results) - 1)
    with pytest.raises(mc.InputError, match="nothing can be compared"):
        mc.audit(model, spins=spins, profile="quick", select="audit.fit.", baseline=baseline)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "cannot read"),
        ("[]", "no schema version"),
        ('{"schema": 999}', "upgrade"),
        ('{"schema": 1, "seed": 0}', "results"),
        ('{"schema": 1, "seed": 0, "results": [], "partial": true}', "partial report"),
    ],
)
def test_invalid_baseline_raises_input_error(write, content, message):
    with pytest.raises(mc.InputError, match=message):
        run_claims(build_claims(), baseline=write("baseline.json", content))
