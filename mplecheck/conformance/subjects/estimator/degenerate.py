"""Data without an MPLE, for each type of degeneracy."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import partial

import numpy as np
from numpy.random import Generator

from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import LARGE_SIZES, SMALL_SIZES
from mplecheck.conformance.subjects.estimator.inputs import DEFAULT_SPACE, GeneratorMixture, build_generator, draw_spins
from mplecheck.conformance.subjects.estimator.regression import Regression
from mplecheck.model import Array

# Integer multiples of a power of two sum exactly, so every estimator finds the same ties.
DYADIC_SPACE = DEFAULT_SPACE.replace(
    sizes=SMALL_SIZES[1:] + LARGE_SIZES[:6],
    weights=("unit", "negative", "signs", "integers"),
    scales=(1.0, 1.0, 1.0, 2.0**-6, 2.0**6),
    strengths=(0.5, 1.5, 3.0, -0.5, -1.5, -3.0),
    row_counts=(1, 1, 2, 5),
)

_CANDIDATE_ROW_COUNT = 48


class Degeneracy(Enum):
    SEPARATION = auto()
    """The local fields of the +1 spins and of the −1 spins span disjoint intervals."""
    QUASI_SEPARATION = auto()
    """Those intervals share one point."""
    CONSTANT_SPINS = auto()
    CONSTANT_FIELDS = auto()


def build_degenerate_mixture(degeneracy: Degeneracy) -> GeneratorMixture:
    attach_rows = partial(_attach_degenerate_rows, degeneracy)
    mixture = [(1.0, build_generator(DYADIC_SPACE, attach_rows))]
    if degeneracy is Degeneracy.CONSTANT_SPINS:
        large_space = DYADIC_SPACE.replace(sizes=LARGE_SIZES, row_counts=(1, 300))
        mixture.append((0.2, build_generator(large_space, _attach_constant_spins)))
    if degeneracy is Degeneracy.CONSTANT_FIELDS:
        # Constant local fields are rare, except for stripes on a ring whose length is a multiple of four.
        ring_space = DYADIC_SPACE.replace(graphs=("ring", "empty"), sizes=(4, 8, 12, 16, 32), numberings=["natural"])
        mixture.append((1.0, build_generator(ring_space, attach_rows)))
    return mixture


def attach_degenerate_flippable_spins(probe: Probe, rng: Generator) -> Probe | None:
    """Attach a row that has an MPLE only if the spins that cannot flip are scored too."""
    candidates = Regression.from_probe(probe.replace(spins=draw_spins(probe.law, _CANDIDATE_ROW_COUNT, rng)))
    for spins, fields, mask in zip(candidates.spins, candidates.local_fields, candidates.scored_mask):
        if mask.any() and _classify_degeneracy(spins[mask], fields[mask]) and not _classify_degeneracy(spins, fields):
            return probe.replace(spins=spins[None])
    return None


def attach_frozen_spins(probe: Probe, rng: Generator) -> Probe:
    """Attach a formula and rows in which every spin is the only true literal of some clause."""
    spins = draw_spins(probe.law, 1, rng)
    literals = spins[0] * np.arange(1, probe.n + 1)
    clauses = [
        [literals[index], -literals[index - 1]] if index and rng.random() < 0.5 else [literals[index]]
        for index in range(probe.n)
    ]
    return probe.replace_clauses(clauses).replace(spins=np.repeat(spins, probe.row_count, axis=0))


def attach_degenerate_covariates(probe: Probe, rng: Generator) -> Probe:
    """Attach a covariate that is constant, is collinear with another, or indicates a constant spin."""
    spins = draw_spins(probe.law, probe.row_count, rng)
    base_column = rng.integers(-3, 4, probe.n).astype(float)
    degenerate_columns = {
        "constant": np.full(probe.n, 2.0),
        "zero": np.zeros(probe.n),
        "multiple": 2 * base_column,
        "complement": 1 - base_column,
        "separating": np.eye(1, probe.n)[0],
    }
    column_type = str(rng.choice(list(degenerate_columns)))
    if column_type == "separating":
        spins[:, 0] = 1
    model = probe.model.with_extra_terms(covariates={"x1": base_column, "x2": degenerate_columns[column_type]})
    return probe.replace(model=model, spins=spins)


def _attach_constant_spins(probe: Probe, rng: Generator) -> Probe:
    return probe.replace(spins=np.full((probe.row_count, probe.n), rng.choice([-1, 1]), np.int8))


def _classify_degeneracy(spins: Array, local_fields: Array) -> Degeneracy | None:
    plus_fields, minus_fields = local_fields[spins > 0], local_fields[spins < 0]
    if not len(plus_fields) or not len(minus_fields):
        return Degeneracy.CONSTANT_SPINS
    if not np.ptp(local_fields):
        return Degeneracy.CONSTANT_FIELDS
    overlap = min(plus_fields.max() - minus_fields.min(), minus_fields.max() - plus_fields.min())
    if overlap > 0:
        return None
    return Degeneracy.SEPARATION if overlap < 0 else Degeneracy.QUASI_SEPARATION


def _attach_degenerate_rows(degeneracy: Degeneracy, probe: Probe, rng: Generator) -> Probe | None:
    """Attach up to `probe.row_count` rows whose pooled data have `degeneracy`."""
    candidates = Regression.from_probe(probe.replace(spins=np.vstack(list(_generate_candidate_rows(probe, rng)))))
    selected_indices: list[int] = []
    for index in rng.permutation(len(candidates.spins)):
        indices = [*selected_indices, index]
        if _classify_degeneracy(candidates.spins[indices], candidates.local_fields[indices]) is degeneracy:
            selected_indices = indices
        if len(selected_indices) == probe.row_count:
            break
    return probe.replace(spins=candidates.spins[selected_indices]) if selected_indices else None


def _generate_candidate_rows(probe: Probe, rng: Generator) -> Iterator[Array]:
    yield draw_spins(probe.law, _CANDIDATE_ROW_COUNT, rng)
    # Stripes give constant or tied local fields on rings and lattices.
    for width in (1, 2, 3, probe.n // 2, probe.n):
        stripes = np.where(np.arange(probe.n) // max(width, 1) % 2, 1, -1).astype(np.int8)
        yield np.array([stripes, -stripes])
