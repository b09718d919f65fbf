"""Coverage of the 95% intervals, simulated at the estimate and at both endpoints of its interval.

The true value may be anywhere in the interval. An inaccurate estimate tends to lie where intervals perform well, so
simulating only there would overstate coverage. Like the goodness-of-fit tests, this uses conventional significance
levels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mplecheck.auditing.fit_tests.score_tests import REJECTION_LEVEL, WARNING_LEVEL
from mplecheck.auditing.formatting import format_number, format_symbol
from mplecheck.auditing.simulation.draws import EstimationMode, SimulationResult
from mplecheck.checks import CheckOutcome, Series
from mplecheck.checks.rates import PLOT_BAND_ALPHA, build_band_series
from mplecheck.checks.records import Verdict
from mplecheck.formatting import format_list
from mplecheck.model import Array
from mplecheck.stats import proportion

_MIN_COVERAGE = 0.9
MIN_COVERAGE_FIGURE = "lowest coverage"
_NOMINAL_LEVELS = (0.5, 0.68, 0.8, 0.9, 0.95, 0.99)
_MAX_LISTED_PARAMETER_COUNT = 4


@dataclass(frozen=True)
class _CoverageCell:
    """The coverage indicators of one parameter at one simulation point."""

    name: str
    primary_value: float
    """The value of the primary parameter at that point."""
    is_covered: Array


def build_finding(
    mode: EstimationMode, primary_parameter: str, simulations: Sequence[SimulationResult]
) -> CheckOutcome:
    """Return the coverage finding. `simulations[0]` is the center and has replicates; an endpoint may have none."""
    valid_simulations = [simulation for simulation in simulations if mode in simulation.replicates]
    names = list(valid_simulations[0].replicates[mode].outcomes)
    cells = [
        _CoverageCell(name, simulation.params[primary_parameter], simulation.replicates[mode][name].is_covered())
        for simulation in valid_simulations
        for name in names
    ]
    pooled_coverage = {name: np.concatenate([cell.is_covered for cell in cells if cell.name == name]) for name in names}
    min_cell = min(cells, key=lambda cell: cell.is_covered.mean())
    verdict = _compute_verdict(cells, list(pooled_coverage.values()))

    coverage_texts = [
        f"{format_symbol(name)} in {is_covered.mean():.1%}" for name, is_covered in pooled_coverage.items()
    ]
    replicate_count = len(pooled_coverage[names[0]])
    coverage_text = (
        format_list(coverage_texts)
        if len(coverage_texts) <= _MAX_LISTED_PARAMETER_COUNT
        else f"{coverage_texts[0]}, and {len(coverage_texts) - 1} other parameters,"
    )
    sentences = [f"95% intervals cover {coverage_text} of {replicate_count:,} simulated data sets."]
    if len(valid_simulations) > 1 or len(coverage_texts) > _MAX_LISTED_PARAMETER_COUNT:
        values_text = format_list(
            [
                format_number(value)
                for value in sorted(simulation.params[primary_parameter] for simulation in valid_simulations)
            ]
        )
        location = f"{format_symbol(min_cell.name)} at {format_number(min_cell.primary_value)}"
        min_text = f"{min_cell.is_covered.mean():.1%}, for {location}"
        sentences.append(
            f"They were drawn at {format_symbol(primary_parameter)} = {values_text}; the lowest share was {min_text}."
        )
    if len(valid_simulations) < len(simulations):
        sentences.append("An end of the interval could not be simulated.")
        verdict = "refuted" if verdict == "refuted" else "inconclusive"
    figures = {f"coverage of {format_symbol(name)}": is_covered.mean() for name, is_covered in pooled_coverage.items()}
    return CheckOutcome(
        verdict=verdict,
        evidence="statistical" if all(simulation.exact for simulation in valid_simulations) else "approximate",
        summary=" ".join(sentences),
        figures=figures
        | {
            MIN_COVERAGE_FIGURE: min_cell.is_covered.mean(),
            "points simulated": len(valid_simulations),
            "sample size": replicate_count,
        },
        series=list(_generate_series(mode, primary_parameter, names[:_MAX_LISTED_PARAMETER_COUNT], valid_simulations)),
    )


def _compute_verdict(cells: Sequence[_CoverageCell], pooled_coverage: Sequence[Array]) -> Verdict:
    """Return "refuted" if any cell is significantly below `_MIN_COVERAGE`.

    Return "holds" if each parameter's pooled coverage is significantly above it and no cell is below it at the 5%
    level, and otherwise "inconclusive".
    """

    def has_undercoverage(significance_level: float) -> bool:
        # The test is one-sided, so the level of the two-sided interval is doubled.
        return any(
            proportion(cell.is_covered, 2 * significance_level / len(cells)).high < _MIN_COVERAGE for cell in cells
        )

    if has_undercoverage(REJECTION_LEVEL):
        return "refuted"
    is_sufficient = all(
        proportion(is_covered, 2 * WARNING_LEVEL).low >= _MIN_COVERAGE for is_covered in pooled_coverage
    )
    return "holds" if is_sufficient and not has_undercoverage(WARNING_LEVEL) else "inconclusive"


def _generate_series(
    mode: EstimationMode, primary_parameter: str, names: Sequence[str], simulations: Sequence[SimulationResult]
) -> Iterator[Series]:
    for name in names:
        center_outcomes = simulations[0].replicates[mode][name]
        coverage_by_level = {
            level: proportion(center_outcomes.is_covered(level), PLOT_BAND_ALPHA) for level in _NOMINAL_LEVELS
        }
        series = build_band_series(format_symbol(name), "nominal level", "coverage", coverage_by_level)
        yield series
    yield series.guide("nominal", series.x)
    if len(simulations) == 1:
        return
    sorted_simulations = sorted(simulations, key=lambda simulation: simulation.params[primary_parameter])
    for name in names:
        coverage_by_value = {
            simulation.params[primary_parameter]: proportion(
                simulation.replicates[mode][name].is_covered(), PLOT_BAND_ALPHA
            )
            for simulation in sorted_simulations
        }
        series = build_band_series(
            format_symbol(name),
            f"true {format_symbol(primary_parameter)}",
            "coverage of 95% intervals",
            coverage_by_value,
        )
        yield series
    yield series.guide("enough", _MIN_COVERAGE).model_copy(update={"passes": "above"})
