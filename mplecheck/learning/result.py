"""The result of ``learn``."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from mplecheck.errors import InputError
from mplecheck.model import Array, Model, build_symmetric_matrix

_MAX_LISTED_COUPLING_COUNT = 10


@dataclass(frozen=True)
class LearnedParameters:
    """The coupling and endpoints of each edge, and the field of each spin."""

    sources: Array
    targets: Array
    couplings: Array
    fields: Array
    log_pseudolikelihood: float


@dataclass(frozen=True, repr=False)
class Learned:
    """The couplings and fields of p(s) ∝ exp(sᵀJs/2 + Σ h_i·s_i), with β absorbed.

    Attributes
    ----------
    exists : bool
        Whether the pseudolikelihood was proved to have a unique finite maximum.
    couplings : (n, n) array, or DataFrame if the spins have labels
        J, symmetric, with zeros on the diagonal and off the graph. NaN if there is no estimate.
    fields : (n,) array, or Series if the spins have labels
        h. NaN if there is no estimate.
    reason : str
        Why there is no estimate; empty if there is one.
    log_pseudolikelihood : float
        The maximum, summed over the samples.
    model : Model
        J as a sparse model with the labels and the formula: ``mc.sample(result.model, 1.0, result.fields)``.
    samples, scored : int
        The number of samples, and of spins in them that entered the pseudolikelihood.
    """

    _base_model: Model
    _estimate: LearnedParameters | None
    reason: str
    samples: int
    scored: int

    @property
    def exists(self) -> bool:
        return self._estimate is not None

    @property
    def log_pseudolikelihood(self) -> float:
        return self._estimate.log_pseudolikelihood if self._estimate else math.nan

    @cached_property
    def model(self) -> Model:
        estimate = self._require_estimate()
        couplings = build_symmetric_matrix(self._base_model.n, estimate.sources, estimate.targets, estimate.couplings)
        return Model(couplings, self._base_model.formula, labels=self._labels)

    @cached_property
    def couplings(self) -> Any:
        n = self._base_model.n
        values = self.model.dense if self.exists else np.broadcast_to(math.nan, (n, n))
        if self._labels is None:
            return values

        return pd.DataFrame(values, index=self._labels, columns=self._labels, copy=False)

    @cached_property
    def fields(self) -> Any:
        values = self._estimate.fields if self._estimate else np.full(self._base_model.n, math.nan)
        if self._labels is None:
            return values

        return pd.Series(values, index=self._labels, name="field")

    def to_frame(self, *, fields: bool = False) -> pd.DataFrame:
        """Return a row for each fitted pair, with the columns ``source``, ``target`` and ``weight``.

        With ``fields``, each spin's field follows as a self-loop.
        """
        estimate = self._require_estimate()
        loop_indices = np.arange(self._base_model.n if fields else 0)
        labels = pd.Index(list(self._base_model.labels), tupleize_cols=False)
        return pd.DataFrame(
            {
                "source": labels[np.append(estimate.sources, loop_indices)],
                "target": labels[np.append(estimate.targets, loop_indices)],
                "weight": np.append(estimate.couplings, estimate.fields[loop_indices]),
            }
        )

    def describe(self) -> list[str]:
        """Return the result as lines of text, with the strongest couplings."""
        if self._estimate is None:
            return [f"No estimate: {self.reason}."]
        estimate, labels = self._estimate, self._base_model.labels
        lines = [
            f"{len(estimate.couplings):,} couplings and {self._base_model.n:,} fields from {self.samples:,} samples.",
            f"Log pseudolikelihood: {estimate.log_pseudolikelihood:.5f}, over {self.scored:,} scored spins.",
            f"Fields run from {estimate.fields.min():.4f} to {estimate.fields.max():.4f}.",
        ]
        strongest_edges = np.argsort(-np.abs(estimate.couplings), kind="stable")[:_MAX_LISTED_COUPLING_COUNT]
        if len(strongest_edges):
            lines.append("The strongest couplings:")
        for edge_index in strongest_edges:
            pair_text = f"{labels[estimate.sources[edge_index]]} and {labels[estimate.targets[edge_index]]}"
            lines.append(f"  {estimate.couplings[edge_index]:+.4f}  {pair_text}")
        return lines

    def __repr__(self) -> str:
        return "\n".join(self.describe())

    @property
    def _labels(self) -> list[Any] | None:
        return list(self._base_model.labels) if self._base_model.is_labelled else None

    def _require_estimate(self) -> LearnedParameters:
        if self._estimate is None:
            raise InputError(f"there is no estimate: {self.reason}")
        return self._estimate
