"""Goodness-of-fit tests: the score test of each candidate term, with a Bonferroni adjustment."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, chndtrinc

from mplecheck.auditing.fit_tests import heterogeneity, patch_scan
from mplecheck.auditing.fit_tests.candidate_terms import CandidateTerms, TermNotApplicable
from mplecheck.auditing.fit_tests.fitted_regression import FittedRegression
from mplecheck.auditing.fit_tests.terms import COUPLINGS, FIELDS, FIXED, LOCAL_PATCH, TERMS, TREND, FitTerm
from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.estimation import Fit
from mplecheck.model import FIELD

WARNING_LEVEL = 0.05
REJECTION_LEVEL = 0.001
_TARGET_POWER = 0.8
MAX_DETECTABLE_ODDS_RATIO = 3.0
"""A test is underpowered if its minimum detectable effect on a typical spin exceeds this odds ratio."""
_MAX_CORRECTED_P_VALUE = 0.1
"""The deviance correction can only increase a p-value, so it is skipped above this."""


@dataclass(frozen=True)
class TermTest:
    term: FitTerm
    p_value: float
    """Adjusted for the patches scanned, but not for the other terms."""
    statistic: float
    degrees_of_freedom: float
    standard_error: float
    """The standard error of the coefficient, or of the first if there are several."""
    column_std: float
    """The standard deviation of that coefficient's design column over the spins."""
    candidate_count: int = 1
    added_terms: CandidateTerms | None = None
    patch: patch_scan.Patch | None = None

    @property
    def name(self) -> str:
        """The name that `widen` accepts for this term."""
        return str(self.patch or self.term.name)

    @property
    def sort_key(self) -> tuple[float, float]:
        """Sorts the most significant test first, also among p-values that underflow to zero."""
        return self.p_value, -self.statistic

    def compute_adjusted_p_value(self, test_count: int) -> float:
        return min(1.0, test_count * self.p_value)

    def compute_min_detectable_effect(self, test_count: int) -> float:
        """Return the coefficient that is detected with `_TARGET_POWER` at `WARNING_LEVEL`, among `test_count` tests."""
        critical_value = chdtri(self.degrees_of_freedom, WARNING_LEVEL / test_count / self.candidate_count)
        return self.standard_error * math.sqrt(chndtrinc(critical_value, self.degrees_of_freedom, 1 - _TARGET_POWER))

    def has_power(self, test_count: int) -> bool:
        return 2 * self.compute_min_detectable_effect(test_count) * self.column_std <= math.log(
            MAX_DETECTABLE_ODDS_RATIO
        )


class TermTester:
    """Tests terms against one fit, whose MPLE must exist and lie strictly inside any bound."""

    def __init__(self, fit: Fit, coordinates: NodeCoordinates) -> None:
        self.fit = fit
        self.model = fit.model
        self.coordinates = coordinates
        self.regression = FittedRegression.from_fit(fit)

    def test_term(self, term: FitTerm) -> TermTest:
        """Return the test of `term`. Raise `TermNotApplicable` if it is undefined or redundant for the model."""
        if term is FIELDS:
            return _to_term_test(term, heterogeneity.run_field_test(self.regression))
        if term is COUPLINGS:
            return _to_term_test(term, heterogeneity.run_coupling_test(self.regression, self.model))
        if term is LOCAL_PATCH:
            patch, candidate_count = patch_scan.find_max_residual_patch(self.regression, self.coordinates)
            term_test = self._run_score_test(term, patch.build_term(self.coordinates))
            return replace(
                term_test,
                p_value=min(1.0, candidate_count * term_test.p_value),
                candidate_count=candidate_count,
                patch=patch,
            )
        if term is FIXED:
            return self._run_score_test(term, self._build_fixed_terms())
        assert term.builder is not None
        return self._run_score_test(term, term.builder(self.model, self.coordinates).drop_collinear(self.model))

    def test_applicable_terms(self, terms: Sequence[FitTerm] = TERMS) -> Iterator[TermTest]:
        """Yield the test of each of `terms` that applies to the model."""
        for term in terms:
            try:
                yield self.test_term(term)
            except TermNotApplicable:
                continue

    def _build_fixed_terms(self) -> CandidateTerms:
        model, fixed = self.model, self.fit.fixed
        if not fixed:
            raise TermNotApplicable("no parameter is fixed")
        columns = {FIELD: np.ones(model.n)} | dict(zip(model.covariate_names, np.nan_to_num(model.covariates).T))
        return CandidateTerms(
            {name: J for name, J in model.terms.items() if name in fixed},
            {name: column for name, column in columns.items() if name in fixed},
        )

    def _run_score_test(self, term: FitTerm, added_terms: CandidateTerms) -> TermTest:
        covariates = np.column_stack(list(added_terms.covariates.values())) if added_terms.covariates else None
        # With long-range couplings the local field is itself a smooth surface, which follows the random trends of
        # the spins. Projecting a trend off it would reduce the variance exactly when the score is large.
        fixed_names = [name for name in self.model.terms if name in self.fit.free and term in (TREND, LOCAL_PATCH)]
        score_test = self.fit.test_terms(list(added_terms.couplings.values()), covariates, held=fixed_names)
        if not score_test.df:
            raise TermNotApplicable("in these spins it cannot be told from the model's own terms")
        columns = self.regression.build_columns(added_terms)
        statistic = score_test.statistic
        if score_test.p_value < _MAX_CORRECTED_P_VALUE:
            statistic *= self.regression.compute_deviance_ratio(columns)
        first_index = int(np.isfinite(score_test.errors).argmax())
        return TermTest(
            term,
            p_value=float(chdtrc(score_test.df, statistic)),
            statistic=float(statistic),
            degrees_of_freedom=score_test.df,
            standard_error=float(score_test.errors[first_index]),
            # The column of a fixed h is constant, and shifts every local field by the full coefficient.
            column_std=self.regression.compute_standard_deviation(columns[first_index]) or 1.0,
            added_terms=added_terms,
        )


def _to_term_test(term: FitTerm, test: heterogeneity.HeterogeneityTest) -> TermTest:
    return TermTest(term, test.p_value, test.statistic, test.degrees_of_freedom, test.effect_scale, test.column_rms)
