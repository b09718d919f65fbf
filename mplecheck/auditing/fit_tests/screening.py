"""The goodness-of-fit tests that are fast enough to run with every fit."""

import numpy as np

from mplecheck.auditing.fit_tests.score_tests import REJECTION_LEVEL, WARNING_LEVEL, TermTest, TermTester
from mplecheck.auditing.fit_tests.terms import DEGREE, DIAGONALS, FIELDS, HUBS, LOCAL_PATCH
from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.estimation import Fit
from mplecheck.formatting import format_p_value

_MAX_FULL_SCREEN_SIZE = 300_000
"""The largest value of rows × (spins + edges) at which every term is tested."""


def _run_screening_tests(fit: Fit) -> list[TermTest]:
    model = fit.model
    if len(fit.observations.spins) * (model.n + model.network.edge_count) <= _MAX_FULL_SCREEN_SIZE:
        return list(TermTester(fit, NodeCoordinates.from_model(model)).test_applicable_terms())
    if model.coordinates is not None:
        return list(
            TermTester(fit, NodeCoordinates.from_model(model)).test_applicable_terms([DIAGONALS, LOCAL_PATCH, FIELDS])
        )
    # Computing the layout of a large graph would take longer than the fit.
    empty_layout = NodeCoordinates(np.empty((model.n, 0)), "layout")
    return list(TermTester(fit, empty_layout).test_applicable_terms([DEGREE, HUBS, FIELDS]))


def format_lack_of_fit_warning(fit: Fit) -> str:
    """Return a one-line warning if a goodness-of-fit test is significant at the 5% level, and otherwise ""."""
    if not fit.exists or fit.at_bound:
        return ""
    tests = _run_screening_tests(fit)
    if not tests:
        return ""
    min_p_test = min(tests, key=lambda test: test.sort_key)
    p_value = min_p_test.compute_adjusted_p_value(len(tests))
    if p_value >= WARNING_LEVEL:
        return ""
    prefix = "The model does not fit" if p_value < REJECTION_LEVEL else "The model's fit is doubtful"
    evidence = f"{min_p_test.term.alternative} ({format_p_value(p_value)})"
    return f"{prefix}: {evidence}. Run audit in place of fit to see what to do."
