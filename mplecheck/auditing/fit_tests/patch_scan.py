"""A scan statistic over rectangles of the residuals. A step change across the domain is one such rectangle."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from mplecheck.auditing.fit_tests.candidate_terms import CandidateTerms, TermNotApplicable, require_axes
from mplecheck.auditing.fit_tests.fitted_regression import FittedRegression
from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.errors import InputError
from mplecheck.model import Array

PATCH_TERM_NAME = "patch"
_MAX_BIN_COUNT = 12
_MIN_CELL_SPIN_COUNT = 6
_WINDOW_LENGTHS = (2, 3, 4, 6, 8)
"""The side lengths of a rectangle, in bins. A side may also span the full axis."""


@dataclass(frozen=True)
class Patch:
    """The spins whose coordinates lie in a closed rectangle."""

    x_low: float
    x_high: float
    y_low: float
    y_high: float

    @classmethod
    def from_text(cls, text: str) -> Self:
        try:
            limits = [float(token) for token in text.removeprefix(f"{PATCH_TERM_NAME}:").split(",")]
        except ValueError:
            limits = []
        if len(limits) != 4 or any(map(math.isnan, limits)):
            raise InputError(f"a patch term needs four limits, as in {PATCH_TERM_NAME}:X1,X2,Y1,Y2, but got {text!r}")
        return cls(*limits)

    def __str__(self) -> str:
        """Return the format that `from_text` parses."""
        return f"{PATCH_TERM_NAME}:{','.join(self._limit_texts)}"

    def describe_region(self, coordinates: NodeCoordinates) -> str:
        x_low, x_high, y_low, y_high = self._limit_texts
        limits_text = f"x from {x_low} to {x_high} and y from {y_low} to {y_high}"
        suffix = "" if coordinates.source == "coordinates" else " in the picture"
        return f"the {np.count_nonzero(self.compute_mask(coordinates)):,} spins with {limits_text}{suffix}"

    def compute_mask(self, coordinates: NodeCoordinates) -> Array:
        x, y = coordinates.plane_positions.T
        return np.asarray((self.x_low <= x) & (x <= self.x_high) & (self.y_low <= y) & (y <= self.y_high))

    def build_term(self, coordinates: NodeCoordinates) -> CandidateTerms:
        require_axes(coordinates)
        is_inside = self.compute_mask(coordinates)
        if is_inside.all() or not is_inside.any():
            raise TermNotApplicable(f"it holds {'every' if is_inside.all() else 'no'} spin")
        return CandidateTerms(covariates={str(self): is_inside.astype(float)})

    @property
    def _limit_texts(self) -> list[str]:
        return [np.format_float_positional(limit + 0.0, trim="-") for limit in astuple(self)]


@dataclass(frozen=True)
class _AxisBins:
    """An axis divided into bins of about equal spin count, and the windows of bins that a patch may span."""

    bin_indices: Array
    windows: Array
    """(window_count, bin_count): 1 where the window contains the bin."""

    @classmethod
    def from_quantiles(cls, axis: Array, max_bin_count: int) -> Self:
        bin_edges = np.unique(np.quantile(axis, np.arange(max_bin_count) / max_bin_count, method="higher"))
        bin_count = len(bin_edges)
        spans = {(0, bin_count)}
        for length in (length for length in _WINDOW_LENGTHS if length < bin_count):
            stride = 1 if length < 4 else 2
            spans |= {(start, start + length) for start in (*range(0, bin_count - length, stride), bin_count - length)}
        if bin_count <= 4:
            spans |= {(start, start + 1) for start in range(bin_count)}
        windows = [(start <= np.arange(bin_count)) & (np.arange(bin_count) < end) for start, end in sorted(spans)]
        return cls(np.searchsorted(bin_edges, axis, side="right") - 1, np.array(windows, dtype=float))

    def compute_limits(self, axis: Array, window_index: int) -> tuple[float, float]:
        window_values = axis[self.windows[window_index, self.bin_indices] > 0]
        return float(window_values.min()), float(window_values.max())


def find_max_residual_patch(regression: FittedRegression, coordinates: NodeCoordinates) -> tuple[Patch, int]:
    """Return the patch with the most significant residual sum, and the number of patches that were compared."""
    require_axes(coordinates)
    x, y = coordinates.plane_positions.T
    bin_count = min(_MAX_BIN_COUNT, max(2, math.isqrt(len(x) // _MIN_CELL_SPIN_COUNT)))
    x_bins, y_bins = _AxisBins.from_quantiles(x, bin_count), _AxisBins.from_quantiles(y, bin_count)
    shape = x_bins.windows.shape[1], y_bins.windows.shape[1]
    cell_indices = np.ravel_multi_index((x_bins.bin_indices, y_bins.bin_indices), shape)

    def sum_over_patches(values: Array) -> Array:
        """Return the sum of the (N, n) array `values` over each patch."""
        cell_sums = np.bincount(cell_indices, values.sum(axis=0), math.prod(shape)).reshape(shape)
        return np.asarray(x_bins.windows @ cell_sums @ y_bins.windows.T)

    scores = np.abs(sum_over_patches(regression.residuals * regression.counts[:, None]))
    weights = sum_over_patches(regression.weights)
    information = weights - sum(sum_over_patches(regression.weights * column) ** 2 for column in regression.basis)
    is_testable = information > 1e-6 * weights
    if not is_testable.any():
        raise TermNotApplicable("there are too few spins to compare one patch with another")
    # Use Bernstein's exponent, because z² would favor small patches that contain one rare spin.
    tail_exponents = scores**2 / np.where(is_testable, information + 2 * scores / 3, np.inf)
    x_window_index, y_window_index = np.unravel_index(
        np.where(is_testable, tail_exponents, -1.0).argmax(), tail_exponents.shape
    )
    patch = Patch(*x_bins.compute_limits(x, int(x_window_index)), *y_bins.compute_limits(y, int(y_window_index)))
    return patch, int(is_testable.sum())
