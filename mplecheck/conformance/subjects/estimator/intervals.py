"""The coverage of the Wald intervals from an estimator's standard errors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mplecheck.checks import CheckMetadata, Evidence, Settings, between, build_skip_verdict
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.inputs.graphs import draw_weighted_graph
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.replicates import build_skipped_spec
from mplecheck.conformance.specs import CheckSpec
from mplecheck.conformance.subjects.estimator.experiments import (
    ReplicateSpec,
    build_ferromagnet_model,
    build_ferromagnet_probe,
    build_replicated_check,
    get_missing_model_reason,
)
from mplecheck.conformance.subjects.estimator.standard_errors import NO_STANDARD_ERRORS_REASON, diagnose_standard_errors
from mplecheck.model import Model
from mplecheck.simulation import Replicates
from mplecheck.stats import proportion

_MIN_COVERAGE, _MAX_COVERAGE = 0.9, 0.985
_REPLICATE_COUNT = 5000
_MIN_ONE_SAMPLE_SIZE = 200
_MIN_COVARIATE_SIZE = 8
# Standard errors that treat the spins as independent have their largest relative error at small β.
_DEFAULT_STRENGTH = 0.25
_WEIGHTED_STRENGTH, _WEIGHTED_FIELD, _WEIGHTED_SLOPE = 0.5, 0.7, 0.15


def _build_uniform_replicates(_: Declaration, probe: Probe) -> ReplicateSpec:
    return ReplicateSpec(probe, _REPLICATE_COUNT, requires_standard_errors=True)


def _build_weighted_replicates(declaration: Declaration, probe: Probe) -> ReplicateSpec:
    """Return replicates with correlated estimates, whose sandwich errors depend on the weight of each edge."""
    rng, model = np.random.default_rng(0), probe.model
    if declaration.graphs == "any":
        model = declaration.rescale_model(Model(draw_weighted_graph(model.couplings, "positive", 1.0, rng)))[0]
    slopes: tuple[float, ...] = ()
    if declaration.takes_covariates and model.n >= _MIN_COVARIATE_SIZE:
        model = model.with_extra_terms(covariates={"x1": rng.normal(1, 1, model.n).round(3)})
        slopes = (_WEIGHTED_SLOPE,)
    probe = build_ferromagnet_probe(declaration, model, _WEIGHTED_STRENGTH, probe.n * probe.row_count)
    probe = probe.replace(beta=probe.beta if declaration.nonnegative_beta else -probe.beta, h=_WEIGHTED_FIELD)
    return ReplicateSpec(probe, _REPLICATE_COUNT, slopes, requires_standard_errors=True)


@dataclass(frozen=True)
class _CoverageDesign:
    name: str
    qualifier: str
    """The words that distinguish the design in the check's title and statement."""
    n: int = 400
    value_count: int = 400
    """The number of spins in one replicate, over all its rows."""
    is_truncated: bool = False
    runs_at_quick: bool = True
    build_replicates: Callable[[Declaration, Probe], ReplicateSpec] = _build_uniform_replicates


_DESIGNS = (
    _CoverageDesign("untruncated", ""),
    _CoverageDesign("fixed-formula", " under a fixed formula", is_truncated=True),
    _CoverageDesign("pooled", " from many samples", n=8, value_count=640, runs_at_quick=False),
    _CoverageDesign(
        "weighted",
        " with unequal couplings in a strong field",
        value_count=800,
        runs_at_quick=False,
        build_replicates=_build_weighted_replicates,
    ),
)


def build_coverage_specs(declaration: Declaration, settings: Settings) -> list[CheckSpec]:
    return [_build_coverage_spec(declaration, settings, design) for design in _DESIGNS]


def _build_coverage_spec(declaration: Declaration, settings: Settings, design: _CoverageDesign) -> CheckSpec:
    metadata = CheckMetadata(
        id=f"estimator.interval.{design.name}",
        title=f"Its intervals cover{design.qualifier}",
        statement=f"Its nominal 95% intervals{design.qualifier} cover the truth between 90% and 98.5% of the time.",
    )
    model = build_ferromagnet_model(declaration, design.n, is_truncated=design.is_truncated)
    if model is None:
        return build_skipped_spec(metadata, get_missing_model_reason(is_truncated=design.is_truncated))
    if settings.profile == "quick" and not design.runs_at_quick:
        return build_skipped_spec(metadata, "it runs at standard and deep; at quick, estimator.interval.size stands in")
    if declaration.one_sample and model.n < _MIN_ONE_SAMPLE_SIZE:
        reason = f"it needs about {design.value_count} spins, and one sample of that size is ruled out"
        return build_skipped_spec(metadata, reason)
    probe = build_ferromagnet_probe(declaration, model, _DEFAULT_STRENGTH, design.value_count)
    specs, evaluate_coverage = (
        [design.build_replicates(declaration, probe)],
        partial(_evaluate_coverage, settings.alpha),
    )
    check = build_replicated_check(specs, evaluate_coverage, diagnose_standard_errors, settings.alpha)
    return check.build_spec(metadata, declaration)


def _evaluate_coverage(alpha: float, replicate_sets: Sequence[Replicates]) -> Iterator[Evidence]:
    [replicates] = replicate_sets
    if not len(replicates):
        yield build_skip_verdict(NO_STANDARD_ERRORS_REASON)
        return
    for name, outcomes in replicates.outcomes.items():
        if name == "beta" or np.isfinite(outcomes.standard_error).any():
            coverage = proportion(outcomes.is_covered_by_wald(outcomes.standard_error), alpha / 2)
            yield between(f"coverage of {'β' if name == 'beta' else name}", coverage, _MIN_COVERAGE, _MAX_COVERAGE)
