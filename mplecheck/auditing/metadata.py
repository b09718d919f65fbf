"""The title, statement and relevance of each audit check. Those of the papers' hypotheses are in ``hypotheses``."""

from mplecheck.auditing.fit_tests.findings import CONDITIONAL_TEST, OVERALL_TEST
from mplecheck.auditing.fit_tests.terms import TERMS
from mplecheck.auditing.simulation.draws import EstimationMode
from mplecheck.checks import CheckMetadata

_SIGNIFICANCE_LEVELS_TEXT = (
    "No below a p-value of 0.001, and doubtful below 0.05, both corrected for the number of terms tried."
)
_MODE_SUFFIXES = {"joint": "", "h known": ", with h known"}


def build_metadata(id: str, question: str, statement: str, relevance: str) -> CheckMetadata:
    return CheckMetadata(
        id=f"audit.{id}", title=question, kind="measurement", expected=None, statement=statement, relevance=relevance
    )


ESTIMATE = build_metadata(
    "estimate",
    "Is there an estimate?",
    "The observed spins have a maximum pseudolikelihood estimate (MPLE).",
    "The estimate is the set of values that best predicts each spin from the others. If they can be predicted "
    "without fail, ever larger values do ever better, and there is none.",
)

FIT_TESTS = {
    OVERALL_TEST: build_metadata(
        f"fit.{OVERALL_TEST}",
        "Does the model fit?",
        f"No added term predicts the spins clearly better. {_SIGNIFICANCE_LEVELS_TEXT}",
        "The estimate and its interval mean what they say only if the model is right. What it leaves out ends up in β.",
    ),
    CONDITIONAL_TEST: build_metadata(
        f"fit.{CONDITIONAL_TEST}",
        "Do the spins depend on their neighbours as the model says?",
        f"No added term about the graph predicts the spins clearly better. {_SIGNIFICANCE_LEVELS_TEXT}",
        "This gathers the tests of the graph itself: direction, diagonals, second neighbours, degree, hubs, "
        "weights and unequal couplings.",
    ),
    **{
        term.name: build_metadata(
            f"fit.{term.name}",
            term.question,
            f"A score test of whether {term.alternative}. {_SIGNIFICANCE_LEVELS_TEXT}",
            term.relevance,
        )
        for term in TERMS
    },
}

SIMULATED_FIT = build_metadata(
    "fit.simulated",
    "Do the spins look like draws from the model?",
    "Three measures of the residuals are like those of simulated data, each fitted afresh.",
    "This looks for misfit that no added term describes, such as a spin that responds to its first few neighbours "
    "and not to more.",
)
ENGINE = build_metadata(
    "engine",
    "Can the model be simulated reliably?",
    "The draws are exact, or come from Markov chains that are shown to mix.",
    "The checks of how the estimate behaves rest on these draws.",
)
FATNESS = build_metadata(
    "fatness",
    "Is every spin free to flip at least half of the time?",
    "The law is ½-fat (Definition 1 of the truncated paper).",
    "A spin that a clause holds in place says nothing about the parameters.",
)
SCORE_VARIANCE = build_metadata(
    "score-variance",
    "Is the noise in the estimating equation within the papers' bounds?",
    "The variance of the score, the slope of the log pseudolikelihood at the truth, is at most a constant times n.",
    "Both papers' proofs start from such a bound. It is why the error shrinks as 1/√n.",
)
FREE_ENERGY_GAP = build_metadata(
    "glass.free-energy-gap",
    "Does β make a difference to the law?",
    "Theorem 1.1 (i): the free energy F = log Z / n is not flat in β.",
    "If the spins look the same at β as at 0, no method can estimate β from them.",
)
FIELD_SPREAD = build_metadata(
    "glass.field-spread",
    "Does the pull of the neighbours differ from spin to spin?",
    "Theorem 1.1 (iii): the fields vary, so that T̃ is bounded below.",
    "If every spin feels the same pull, a larger β cannot be told from a larger h.",
)


def build_existence_metadata(mode: EstimationMode) -> CheckMetadata:
    return build_metadata(
        f"existence[{mode}]",
        f"Do data like these usually have an estimate{_MODE_SUFFIXES[mode]}?",
        f"The MPLE exists in at least nine simulated data sets of ten{_MODE_SUFFIXES[mode]}.",
        "Where it often does not, the estimates that do exist are a biased selection.",
    )


def build_error_metadata(mode: EstimationMode) -> CheckMetadata:
    return build_metadata(
        f"error[{mode}]",
        f"Is the estimate nearly unbiased{_MODE_SUFFIXES[mode]}?",
        f"The MPLE's median error is smaller than its standard deviation{_MODE_SUFFIXES[mode]}.",
        "This shows how far off an estimate from this much data usually is, and whether it leans one way.",
    )


def build_coverage_metadata(mode: EstimationMode) -> CheckMetadata:
    return build_metadata(
        f"coverage[{mode}]",
        f"Do the intervals hold the truth often enough{_MODE_SUFFIXES[mode]}?",
        f"Nominal 95% score intervals cover at least 90% of the time{_MODE_SUFFIXES[mode]}.",
        "An interval is a promise about repeated data. This tries it on data simulated from your own graph.",
    )
