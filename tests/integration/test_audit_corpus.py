"""The audit on public data sets, in the directory named by MPLECHECK_CORPUS."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mplecheck as mc

pytestmark = [pytest.mark.integration, pytest.mark.filterwarnings("ignore::mplecheck.InputNotice")]
CORPUS_DIRECTORY = Path(os.environ.get("MPLECHECK_CORPUS", "no corpus"))


@pytest.fixture(autouse=True)
def require_corpus():
    if not CORPUS_DIRECTORY.exists():
        pytest.skip("MPLECHECK_CORPUS is not set")


def run_audit(model, spins, **options):
    report = mc.audit(model, spins=spins, **options)
    assert report.exit_code == 0
    return report, {answer.id: answer for answer in report.overview.answers}


def test_hydrocotyle_fit_is_rejected_by_diagonal_term():
    report, answers = run_audit(
        *mc.read_sample(spins=CORPUS_DIRECTORY / "labelled/hydrocotyle.csv", lattice="X,Y", column="obs")
    )
    assert {report[f"audit.fit.{id}"].verdict for id in ("overall", "conditional", "diagonals")} == {"refuted"}
    assert "diagonals" in answers["fit"].text
    # Expected values are from a statsmodels logistic regression on both neighbor sums.
    extended_figures = report["audit.fit.diagonals"].figures
    assert (extended_figures["beta with the term added"], extended_figures["diagonal"]) == pytest.approx(
        (0.277111, 0.149090), abs=1e-6
    )


def read_menteith():
    return mc.read_sample(spins=CORPUS_DIRECTORY / "studies/menteith_bin.txt", lattice="grid")


def read_political_blogs():
    return mc.read_sample(
        CORPUS_DIRECTORY / "labelled/polblogs_edges.csv", CORPUS_DIRECTORY / "labelled/polblogs_labels.csv"
    )


def read_adhd_items():
    responses = pd.read_csv(CORPUS_DIRECTORY / "studies/ADHD.csv").query("group == 1").drop(columns="group")
    return mc.Model(mc.families.complete(18)), responses.to_numpy()


@pytest.mark.parametrize("read_data", [read_menteith, read_political_blogs, read_adhd_items])
def test_misspecified_models_are_rejected(read_data):
    report, answers = run_audit(*read_data(), select="audit.fit.overall")
    assert (report["audit.fit.overall"].verdict, answers["trust"].tone) == ("refuted", "bad")


def test_pepper_beta_decreases_with_covariates():
    plants = pd.read_csv(CORPUS_DIRECTORY / "labelled/gumpertz.pepper.txt", sep="\t").query("field == 'F2'").copy()
    plants.loc[(plants["row"] == 5) & (plants["quadrat"] == 4), "water"] = np.nan
    read_options = {"spins": plants, "lattice": "row,quadrat", "column": "disease"}
    unadjusted_report, answers = run_audit(*mc.read_sample(**read_options), select="audit.fit.overall")
    assert (unadjusted_report["audit.fit.overall"].diagnosis, "covariates" in answers["next-step"].text) == (
        "trend",
        True,
    )
    _, answers = run_audit(*mc.read_sample(**read_options, covariates=["water", "leaf"]))
    assert "Without the covariates β would be 0.314, not 0.184." in answers["interpretation"].text
