"""One test input, for any subject."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from mplecheck.formatting import format_count
from mplecheck.model import Array, Law, Model

ArgumentRepresentation = Literal["default", "integers", "columns"]
"""How arguments are passed. Users also pass an integral β or h as an `int`, and arrays in column-major order."""


@dataclass(frozen=True, eq=False)
class Probe:
    """A law in canonical conventions, with the number of rows that are requested from it or given.

    Probes compare and hash by identity.
    """

    model: Model
    beta: float = 0.0
    h: float | Array = 0.0
    """A scalar, or one field per spin."""
    row_count: int = 1
    seed: int = 1
    diagonal: float = 0.0
    spins: Array | None = None
    """Data of shape (row_count, n), for estimators and learners. Mutations keep it consistent with `model`."""
    representation: ArgumentRepresentation = "default"

    @property
    def n(self) -> int:
        return self.model.n

    @cached_property
    def fields(self) -> Array:
        return np.zeros(self.n) + self.h

    @cached_property
    def law(self) -> Law:
        """The law without the model's covariates, whose coefficients a probe does not store."""
        couplings = self.model.couplings * self.beta
        couplings.eliminate_zeros()
        return Law(couplings, self.fields, self.model.formula)

    @property
    def max_log_weight(self) -> float:
        """An upper bound on the absolute log-weight of any configuration."""
        return float(np.abs(self.law.couplings.data).sum() / 2 + np.abs(self.fields).sum())

    @property
    def shrink_key(self) -> tuple[int, ...]:
        """A sort key from simple to complex. Every shrink candidate has a smaller key."""
        model = self.model
        complications: list[Any] = [
            np.any(self.h),
            np.ptp(self.fields) > 0,
            (np.abs(model.couplings.data) != 1).any(),
            self.representation != "default",
        ]
        data_row_count = 0 if self.spins is None else self.row_count
        literal_count = len(model.formula.literals)
        return self.n, data_row_count, literal_count, model.edge_count, int(np.count_nonzero(complications))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with `changes` applied. New `spins` also set `row_count`."""
        if changes.get("spins") is not None:
            changes["row_count"] = len(changes["spins"])
        return replace(self, **changes)

    def replace_clauses(self, clauses: Any) -> Self:
        return self.replace(model=self.model.replace(clauses=clauses))

    def replace_weights(self, weights: Array) -> Self:
        """Return a copy whose ``couplings.data`` is `weights`, which must be symmetric and nonzero."""
        return self.replace(model=self.model.replace(weights=weights))

    def __str__(self) -> str:
        model = self.model
        sizes = [format_count(self.n, "spin"), format_count(model.edge_count, "edge")]
        if len(model.formula):
            sizes.append(format_count(len(model.formula), "clause"))
        if self.spins is not None:
            return f"{', '.join(sizes)} and {format_count(self.row_count, 'sample')}"
        low, high = self.fields.min(), self.fields.max()
        field = f"h = {low:.4g}" if low == high else f"h from {low:.4g} to {high:.4g}"
        return f"{', '.join(sizes)}, β = {self.beta:.4g} and {field}"

    def to_data(self) -> dict[str, Any]:
        data = self.model.to_data() | {"beta": self.beta, "h": np.asarray(self.h).tolist(), "diagonal": self.diagonal}
        data |= {"rows": self.row_count, "seed": self.seed}
        if self.representation != "default":
            data["form"] = self.representation
        if self.model.covariate_names:
            data["covariates"] = dict(zip(self.model.covariate_names, self.model.covariates.T.tolist()))
        return data if self.spins is None else data | {"spins": self.spins.tolist()}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        model = Model.from_data(data)
        if data.get("covariates") and not model.covariate_names:
            model = Model(model.couplings, model.formula, covariates=data["covariates"])
        h = data.get("h", 0.0)
        attributes = {name: data[key] for key, name in _ATTRIBUTES_BY_KEY.items() if key in data}
        probe = cls(model, h=np.array(h) if np.ndim(h) else h, **attributes)
        return probe.replace(spins=np.array(data["spins"], np.int8)) if "spins" in data else probe


_ATTRIBUTES_BY_KEY = {
    "beta": "beta",
    "rows": "row_count",
    "seed": "seed",
    "diagonal": "diagonal",
    "form": "representation",
}


def get_shrink_key(probe: Probe) -> tuple[int, ...]:
    return probe.shrink_key


def select_evenly_by_size(probes: Iterable[Probe], max_count: int) -> list[Probe]:
    """Return at most `max_count` of `probes`, evenly spaced from the largest `shrink_key` to the smallest."""
    ordered = sorted(probes, key=get_shrink_key, reverse=True)
    indices = np.unique(np.linspace(0, len(ordered) - 1, min(max_count, len(ordered))).round().astype(int))
    return [ordered[index] for index in indices]
