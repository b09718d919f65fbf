"""Recorded choice sequences, which the search mutates and the shrinker minimizes.

Hypothesis cannot start from a given example, and its examples depend on which modules are imported. These choice
sequences depend only on the seed, so a hill-climbing search over them gives figures that are reproducible for a
baseline.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

# Bounds are often tightest at an endpoint of a range, which a uniform draw never returns.
_ENDPOINT_PROBABILITY = 0.1
_MAX_DELETION_COUNT = 6
_RANDOM_SUFFIX_COUNT = 8
_MAX_DECIMAL_COUNT = 8


@dataclass(frozen=True)
class Choice:
    low: float
    high: float
    value: float

    @property
    def shrink_target(self) -> float:
        return self.replace_value(0).value

    def replace_value(self, value: float) -> Choice:
        return Choice(self.low, self.high, min(max(value, self.low), self.high))


@dataclass(frozen=True)
class ChoiceSequence:
    """Integer choices determine an instance's structure, and real choices its parameters."""

    integers: tuple[Choice, ...] = ()
    reals: tuple[Choice, ...] = ()

    def replace_integer(self, index: int, value: float, deletion_count: int = 0) -> ChoiceSequence:
        """Return a copy with `value` at `index`, and the next `deletion_count` integers deleted."""
        replacement = self.integers[index].replace_value(value)
        return replace(
            self, integers=(*self.integers[:index], replacement, *self.integers[index + 1 + deletion_count :])
        )

    def replace_real(self, index: int, value: float) -> ChoiceSequence:
        return replace(
            self, reals=(*self.reals[:index], self.reals[index].replace_value(value), *self.reals[index + 1 :])
        )

    @property
    def shrink_key(self) -> tuple[float, float]:
        return sum(abs(choice.value) for choice in self.integers), sum(abs(choice.value) for choice in self.reals)


class ReplaySource:
    """A choice source that replays `prefix`, draws from `rng` once that is exhausted, and records every choice."""

    def __init__(self, prefix: ChoiceSequence, rng: np.random.Generator) -> None:
        self._rng = rng
        self._integers = deque(prefix.integers)
        # Reals are matched by range, so that β keeps its value when an edge is added or removed.
        self._reals: defaultdict[tuple[float, float], deque[float]] = defaultdict(deque)
        for choice in prefix.reals:
            self._reals[choice.low, choice.high].append(choice.value)
        self._recorded_integers: list[Choice] = []
        self._recorded_reals: list[Choice] = []

    @property
    def choices(self) -> ChoiceSequence:
        return ChoiceSequence(tuple(self._recorded_integers), tuple(self._recorded_reals))

    def draw_integer(self, low: int, high: int) -> int:
        if self._integers:
            value = min(max(int(self._integers.popleft().value), low), high)
        else:
            value = _draw_random_integer(low, high, self._rng)
        self._recorded_integers.append(Choice(low, high, value))
        return value

    def draw_real(self, low: float, high: float) -> float:
        pending_values = self._reals[low, high]
        value = float(pending_values.popleft() if pending_values else _draw_random_real(low, high, self._rng))
        self._recorded_reals.append(Choice(low, high, value))
        return value


def _draw_random_integer(low: float, high: float, rng: np.random.Generator) -> int:
    return int(low) + int(rng.random() * (high - low + 1))


def _draw_random_real(low: float, high: float, rng: np.random.Generator) -> float:
    if rng.random() < _ENDPOINT_PROBABILITY:
        return low if rng.random() < 0.5 else high
    return low + rng.random() * (high - low)


def mutate_choices(choices: ChoiceSequence, rng: np.random.Generator) -> ChoiceSequence:
    """Return `choices` after a geometrically distributed number of mutations, usually one."""
    for _ in range(rng.geometric(0.6)):
        if choices.reals and (not choices.integers or rng.random() < 0.5):
            index = int(rng.integers(len(choices.reals)))
            choices = choices.replace_real(index, _perturb_real(choices.reals[index], rng))
        elif choices.integers:
            index = int(rng.integers(len(choices.integers)))
            choice = choices.integers[index]
            choices = choices.replace_integer(index, _draw_random_integer(choice.low, choice.high, rng))
    return choices


def _perturb_real(choice: Choice, rng: np.random.Generator) -> float:
    if rng.random() < 2 * _ENDPOINT_PROBABILITY:
        return float(rng.choice([choice.low, choice.high, choice.shrink_target]))
    # step_size is log-uniform between 1% and 100% of the range.
    step_size = (choice.high - choice.low) * 10 ** rng.uniform(-2, 0)
    return choice.value + step_size * rng.standard_normal()


def generate_integer_shrinks(choices: ChoiceSequence, index: int) -> Iterator[ChoiceSequence]:
    """Yield shrink candidates for the integer at `index`, the largest reduction first."""
    choice = choices.integers[index]
    distance = int(choice.value - choice.shrink_target)
    if not distance:
        return
    adjacent_value = choice.value - math.copysign(1, distance)
    smaller_values = dict.fromkeys([choice.shrink_target, choice.shrink_target + int(distance / 2), adjacent_value])
    for value in smaller_values:
        yield choices.replace_integer(index, value)
    # If the integer is an element count, also delete the choices of the first element.
    for deletion_count in range(1, _MAX_DELETION_COUNT + 1):
        yield choices.replace_integer(index, adjacent_value, deletion_count)
    # The first choice is usually the size, which changes the meaning of all later choices, so redraw those.
    if index == 0:
        for value in smaller_values:
            yield from [
                choices.replace_integer(index, value, deletion_count=len(choices.integers))
            ] * _RANDOM_SUFFIX_COUNT


def generate_real_shrinks(choices: ChoiceSequence, index: int) -> Iterator[ChoiceSequence]:
    """Yield shrink candidates for the real at `index`, in order of increasing decimal count."""
    choice = choices.reals[index]
    values: list[float] = [0, 1, -1, choice.low, choice.high]
    for decimal_count in range(_MAX_DECIMAL_COUNT):
        scale = 10**decimal_count
        values += [math.floor(choice.value * scale) / scale, math.ceil(choice.value * scale) / scale]
    for value in dict.fromkeys(values):
        yield choices.replace_real(index, value)
