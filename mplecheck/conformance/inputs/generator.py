"""Seeded generation of probes that cover an input space pairwise, within a declared scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.calls import CostEstimate
from mplecheck.conformance.inputs.probe import Probe
from mplecheck.conformance.inputs.space import FactorLevels, InputSpace
from mplecheck.conformance.scope import restrict_to_scope

_CANDIDATE_COUNT = 8
_MAX_ATTEMPTS_PER_PROBE = 6

InputTransform = Callable[[Probe, np.random.Generator], Probe | None]
"""Completes a probe, for example by attaching data. It returns None to reject the probe."""
Precondition = Callable[[Probe], bool]


def _keep_probe(probe: Probe, _: np.random.Generator) -> Probe:
    return probe


@dataclass(frozen=True)
class InputGenerator:
    """An input space, with the number of probes to draw from it."""

    space: InputSpace
    probe_count: int
    """Usually chosen by profile, with `Settings.select_by_profile`."""
    transform_input: InputTransform = _keep_probe
    follow_up_input: InputTransform | None = None
    """If given, every second probe is this mutation of the one before, which a faulty cache confuses with it."""

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def estimate_cost(self, declaration: Declaration, calls_per_probe: int = 1) -> CostEstimate:
        space = self.space.restrict_to_scope(declaration)
        call_count = calls_per_probe * self.probe_count
        return CostEstimate(call_count, float(call_count * np.mean(space.sizes or [0]) * np.mean(space.row_counts)))

    def generate_probes(
        self, declaration: Declaration, rng: np.random.Generator, precondition: Precondition = lambda _: True
    ) -> list[Probe]:
        """Return up to `probe_count` transformed probes that are in scope and meet `precondition`."""

        def apply_transform(transform: InputTransform, probe: Probe) -> Probe | None:
            transformed = transform(probe, rng)
            scoped_probe = None if transformed is None else restrict_to_scope(declaration, transformed)
            return scoped_probe if isinstance(scoped_probe, Probe) and precondition(scoped_probe) else None

        count = self.probe_count if self.follow_up_input is None else max(1, self.probe_count // 2)
        probes = _cover_space(
            declaration, self.space, count, rng, lambda probe: apply_transform(self.transform_input, probe)
        )
        if self.follow_up_input is None:
            return probes
        pairs = [(probe, apply_transform(self.follow_up_input, probe)) for probe in probes]
        return [probe for pair in pairs for probe in pair if probe]


def _cover_space(
    declaration: Declaration,
    space: InputSpace,
    probe_count: int,
    rng: np.random.Generator,
    complete_probe: Callable[[Probe], Probe | None],
) -> list[Probe]:
    if space.get_skip_reason(declaration):
        return []
    space = space.restrict_to_scope(declaration)
    factors = [getattr(space, factor.name) for factor in fields(space)]
    sampler = _PairwiseSampler([len(levels) for levels in factors], rng)
    probes: list[Probe] = []
    for _ in range(probe_count * _MAX_ATTEMPTS_PER_PROBE):
        if len(probes) == probe_count:
            break
        indices = sampler.propose_levels()
        drawn = FactorLevels(*(levels[index] for levels, index in zip(factors, indices))).draw_probe(declaration, rng)
        scoped_probe = None if drawn is None else restrict_to_scope(declaration, drawn)
        probe = complete_probe(scoped_probe) if isinstance(scoped_probe, Probe) else None
        sampler.record_attempt(indices, succeeded=probe is not None)
        if probe is not None:
            probes.append(probe)
    return probes


class _PairwiseSampler:
    """Chooses the least used level of each factor, and among such choices the one with the most uncovered pairs."""

    # A rejected level is retried in other combinations, but must not block the remaining levels indefinitely.
    _REJECTION_WEIGHT = 0.2

    def __init__(self, level_counts: Sequence[int], rng: np.random.Generator) -> None:
        self._use_counts = [np.zeros(level_count) for level_count in level_counts]
        self._covered_pairs: set[tuple[tuple[int, int], ...]] = set()
        self._rng = rng

    def propose_levels(self) -> tuple[int, ...]:
        """Return a level index for each factor."""
        # Noise below 1 breaks ties without letting a used level overtake an unused one.
        columns = [
            (counts + 0.9 * self._rng.random((_CANDIDATE_COUNT, len(counts)))).argmin(axis=1)
            for counts in self._use_counts
        ]
        candidates = [tuple(row) for row in np.column_stack(columns).tolist()]
        return max(candidates, key=lambda indices: len(set(combinations(enumerate(indices), 2)) - self._covered_pairs))

    def record_attempt(self, indices: tuple[int, ...], *, succeeded: bool) -> None:
        for counts, index in zip(self._use_counts, indices):
            counts[index] += 1 if succeeded else self._REJECTION_WEIGHT
        if succeeded:
            self._covered_pairs.update(combinations(enumerate(indices), 2))
