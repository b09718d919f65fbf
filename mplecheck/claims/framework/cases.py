"""Small test instances whose exact distribution is enumerated, for use in claims."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from mplecheck import reference
from mplecheck.errors import InputError
from mplecheck.exact import Gibbs, gibbs
from mplecheck.exact.enumeration import encode_states
from mplecheck.model import Array, Model, require_finite
from mplecheck.strategies.builders import InstanceSpec, Weights
from mplecheck.strategies.choice_sources import ChoiceSource

Range = float | tuple[float, float]
"""A fixed number, or (low, high)."""


@dataclass(frozen=True)
class Case:
    """A small model at (β, h), with its exact distribution enumerated.

    Arrays *over states* have one row for each configuration that satisfies the formula. The pseudolikelihood's
    quantities come from ``mplecheck.reference``, the reference implementation.

    Parameters
    ----------
    model : Model
    beta, h : float
    sample : array of ±1, optional
        One configuration that satisfies the formula. ``cases`` always sets it; it is not drawn from ``law``.
    parameters : dict, optional
        Additional named values, read as ``case["name"]``.

    Attributes
    ----------
    n : int
    law : Gibbs
        With ``log_z``, ``magnetization``, ``flippable`` and ``fatness``.
    states, probabilities : array over states
    fields, theta, flippable, conditional : array over states and spins
        m = Js; βm + h; whether the spin is flippable; and the conditional probability of its value, given the others.
    score, hessian : array over states
        The log-pseudolikelihood's gradient and negative Hessian at (β, h). Index 0 is β, and 1 is h.

    Examples
    --------
    >>> case = Case(Model([[0, 1], [1, 0]]), beta=0.0)
    >>> float(case.mean(case.score[:, 0] ** 2))
    4.0
    """

    model: Model
    beta: float
    h: float = 0.0
    sample: Array = field(default_factory=lambda: np.zeros(0, int))
    parameters: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(
                f"model must be a Model, not {type(self.model).__name__}: write mc.Case(mc.Model(J), beta)"
            )

    def __getitem__(self, name: str) -> float:
        if name not in self.parameters:
            raise KeyError(
                f"the case has no parameter {name!r}; declare it with mc.cases(parameters={{{name!r}: (low, high)}})"
            )
        return self.parameters[name]

    @property
    def n(self) -> int:
        return self.model.n

    @cached_property
    def law(self) -> Gibbs:
        return gibbs(self.model, self.beta, self.h)

    @cached_property
    def _enumeration(self) -> tuple[Array, Array]:
        states, probabilities = zip(*self.law.states())
        return np.concatenate(states), np.concatenate(probabilities)

    @property
    def states(self) -> Array:
        states, _ = self._enumeration
        return states

    @property
    def probabilities(self) -> Array:
        _, probabilities = self._enumeration
        return probabilities

    def mean(self, values: Array) -> Any:
        """Return the expectation of `values`, an array over states."""
        return np.tensordot(self.probabilities, values, axes=1)

    @cached_property
    def family(self) -> reference.Family:
        """The model as a ``reference.Family``."""
        return reference.Family(self.model.dense, self.model.clauses)

    @property
    def params(self) -> Array:
        return np.array([self.beta, self.h])

    @cached_property
    def fields(self) -> Array:
        return np.asarray(self.states @ self.model.dense)

    @cached_property
    def theta(self) -> Array:
        return self.beta * self.fields + self.h

    @cached_property
    def flippable(self) -> Array:
        return reference.flippable(self.model.clauses, self.states)

    @cached_property
    def score(self) -> Array:
        return reference.score(self.family, self.states, self.params)

    @cached_property
    def hessian(self) -> Array:
        return reference.hessian(self.family, self.states, self.params)

    def find_flipped_row_indices(self, bit_masks: Array) -> Array:
        """Return the row index of each state XOR each of `bit_masks` (2^i for spin i), or −1 if it is infeasible."""
        codes = encode_states(self.states)
        row_index_by_code = np.full(2**self.n, -1)
        row_index_by_code[codes] = np.arange(len(codes))
        return np.asarray(row_index_by_code[codes[:, None] ^ bit_masks])

    @cached_property
    def flipped_row_indices(self) -> Array:
        return self.find_flipped_row_indices(1 << np.arange(self.n))

    @cached_property
    def conditional(self) -> Array:
        """P(spin i has its value | the other spins), computed only from the state probabilities."""
        state_probabilities = self.probabilities[:, None]
        flipped_probabilities = np.where(
            self.flipped_row_indices >= 0, self.probabilities[self.flipped_row_indices], 0.0
        )
        return np.asarray(state_probabilities / (state_probabilities + flipped_probabilities))

    def to_data(self) -> dict[str, Any]:
        data = self.model.to_data() | {"beta": self.beta, "h": self.h}
        if len(self.sample):
            data["spins"] = np.asarray(self.sample).tolist()
        if self.parameters:
            data["parameters"] = dict(self.parameters)
        return data

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        spins = np.array(data.get("spins", []), int)
        return cls(Model.from_data(data), data["beta"], data["h"], spins, data.get("parameters", {}))


def _parse_range(name: str, value_range: Range) -> tuple[float, float]:
    if not isinstance(value_range, tuple | list):
        return require_finite(name, value_range), require_finite(name, value_range)
    if len(value_range) != 2 or not require_finite(name, value_range[0]) <= require_finite(name, value_range[1]):
        raise InputError(f"{name} must be a number or a range (low, high), not {value_range!r}")
    return float(value_range[0]), float(value_range[1])


def build_parameter_generator(**ranges: Range) -> Callable[[ChoiceSource], dict[str, float]]:
    """Return a generator of instances that are dicts with one value from each of `ranges`."""
    bounds = {name: _parse_range(name, value_range) for name, value_range in ranges.items()}

    def draw_parameters(source: ChoiceSource) -> dict[str, float]:
        return {name: source.draw_real(low, high) if low < high else low for name, (low, high) in bounds.items()}

    return draw_parameters


def cases(
    *,
    beta: Range = (-2.0, 2.0),
    h: Range = 0.0,
    parameters: Mapping[str, Range] | None = None,
    min_n: int = 1,
    max_n: int = 8,
    max_degree: int | None = None,
    connected: bool = False,
    weights: Weights = "mixed",
    max_clauses: int = 8,
    k: int | None = None,
    d: int | None = None,
) -> Callable[[ChoiceSource], Case]:
    """Return a generator of small satisfiable instances, for ``@claim(over=...)``.

    Parameters
    ----------
    beta, h : float or (low, high)
        A fixed value, or a closed interval to draw from.
    parameters : dict, optional
        Additional values or ranges by name, read as ``case["name"]``.
    min_n, max_n : int
        Bounds on the number of spins. All states are enumerated, so each spin doubles the cost.
    max_degree : int, optional
        The maximum number of neighbours of a spin.
    connected : bool
        Whether the graph must be connected.
    weights : {"mixed", "unit", "paper", "integer", "real"}
        Couplings of +1; of ±1/Δ, where Δ is the maximum degree; integer, which produces ties; real; or any of these.
    max_clauses : int
        The maximum number of clauses. 0 leaves the model untruncated.
    k, d : int, optional
        The width of every clause, and the maximum number of clauses that contain one spin.

    Returns
    -------
    callable
        The value for ``over``. The claim's function is called with one ``Case`` at a time.

    Examples
    --------
    >>> ferromagnets = cases(weights="unit", beta=(0, 2), h=(0, 1), max_clauses=0)
    """
    spec = InstanceSpec(
        min_n=min_n,
        max_n=max_n,
        max_degree=max_degree,
        connected=connected,
        weights=weights,
        max_clauses=max_clauses,
        k=k,
        d=d,
    )
    draw_beta_and_h = build_parameter_generator(beta=beta, h=h)
    draw_parameters = build_parameter_generator(**parameters or {})

    def draw_case(source: ChoiceSource) -> Case:
        model, spins = spec.draw_sample(source)
        beta_and_h = draw_beta_and_h(source)
        return Case(model, beta_and_h["beta"], beta_and_h["h"], spins, draw_parameters(source))

    return draw_case
