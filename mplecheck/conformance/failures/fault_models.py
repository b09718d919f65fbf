"""Fault models: known faults, each of which predicts the output of an implementation that has it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from mplecheck.conformance.inputs.probe import Probe


@dataclass(frozen=True)
class Cause:
    """A named cause of a failure."""

    id: str
    """Stable, and the same for every value of the constants in `message`."""
    message: str
    """Identical in every check that finds the same fault, because failures are grouped by it."""


@dataclass(frozen=True)
class FaultModel(Cause):
    """A cause that can be tested against outputs. It has either `transform_input` or `predict_output`."""

    transform_input: Callable[[Probe], Probe] | None = None
    """The implementation is correct for the probe that this returns."""
    predict_output: Callable[..., Any] | None = None
    """The faulty output. Each subject defines the arguments and the result."""
    precondition: Callable[[Probe], object] = lambda _: True
    """Whether the fault can affect a probe at all."""

    def can_explain(self, failing_probes: Iterable[Probe]) -> bool:
        return all(map(self.precondition, failing_probes))


MALFORMED_OUTPUT = Cause("output.malformed", "broken contract")
NO_OPTIMUM = Cause("existence.finite-estimate", "a finite answer where no MPLE exists")
"""This may be only a symptom of another fault, which misreads the same inputs."""
EXP_OVERFLOW = Cause(
    "numerics.exp-overflow", "exp overflows or underflows; work with logarithms, and subtract the largest"
)


def describe_stale_result(changed_argument: str) -> Cause:
    return Cause("state.stale-result", f"it gives the last call's answer again after a change in {changed_argument}")
