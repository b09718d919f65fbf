"""The check ``solver.power``: the declared tolerance is small enough to detect the reference mutants."""

from collections.abc import Callable, Iterator

from mplecheck.checks import VerdictEvidence, build_skip_verdict
from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.evidence import CheckEvidence
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.inputs.generator import InputGenerator
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.subjects.solver.contracts import WEAK_COUPLING_SPACE
from mplecheck.conformance.subjects.solver.oracle import SolverOracle, solve_probe

_GENERATOR = InputGenerator(
    WEAK_COUPLING_SPACE.replace(strengths=(0.25, 0.5, 0.8, 1.2, -0.8), fields=(0.0, 0.15, -0.5, 1.3)), 24
)


def _list_reference_mutants(declaration: Declaration) -> Iterator[tuple[str, Callable[[Probe], Probe]]]:
    if not declaration.uniform_only:
        yield "10% in β", lambda probe: probe.replace(beta=1.1 * probe.beta)
    if not (declaration.uniform_only or declaration.zero_field):
        yield "0.05 in h", lambda probe: probe.replace(h=probe.h + 0.05)
    if declaration.takes_clauses:
        yield "an ignored formula", lambda probe: probe.replace_clauses([])


def measure_power(context: CallContext) -> Iterator[CheckEvidence]:
    """Compare each reference mutant's maximum error with the tolerance. One call shows which outputs count."""
    tolerance = context.declaration.relative_tolerance
    probes = _GENERATOR.generate_probes(context.declaration, context.rng)
    output = next((evaluation.actual for evaluation in SolverOracle(context).evaluate_probes(probes[:1])), None)
    if output is None:
        yield build_skip_verdict("it gave no answer")
        return
    expected_outputs = {probe: output.compute_expected_output(law) for probe in probes if (law := solve_probe(probe))}
    max_errors = {
        name: max(
            output.compute_expected_output(mutant_law).compute_error(expected)
            for probe, expected in expected_outputs.items()
            if (mutant_law := solve_probe(mutate(probe)))
        )
        for name, mutate in _list_reference_mutants(context.declaration)
    }
    yield {f"error from {name}": error for name, error in max_errors.items()}
    if undetectable_mutants := [name for name, error in max_errors.items() if error <= tolerance]:
        yield VerdictEvidence(
            "not-applicable" if context.settings.profile == "quick" else "inconclusive",
            f"A tolerance of {tolerance:g} could have missed {' or '.join(undetectable_mutants)}. "
            f"Declare a tolerance below {min(max_errors.values()):.2g} to decide that.",
        )
        return
    yield VerdictEvidence("holds", f"Only errors within its tolerance of {tolerance:g}.")
    if descriptions := [f"{name} (as an error of {error:.2g})" for name, error in max_errors.items()]:
        yield f"These would have been detected: {', '.join(descriptions)}."
