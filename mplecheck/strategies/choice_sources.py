"""The choice source protocol of the instance builders, and its Hypothesis adapter.

Hypothesis's examples depend on which modules are imported, so built-in checks do not use the adapter. It is for users'
tests.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from hypothesis import strategies as st

_GRID_STEP_COUNT, _COARSE_STRIDE = 1000, 40


class ChoiceSource(Protocol):
    def draw_integer(self, low: int, high: int) -> int:
        """Draw an integer in [`low`, `high`]. It shrinks toward zero."""

    def draw_real(self, low: float, high: float) -> float: ...


class _HypothesisSource:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def draw_integer(self, low: int, high: int) -> int:
        return self._draw(st.integers(low, high))

    def draw_real(self, low: float, high: float) -> float:
        # A grid keeps counterexamples readable, and excludes tiny values that would test only underflow.
        is_coarse = self.draw_integer(0, 1) == 0
        stride = _COARSE_STRIDE if is_coarse else 1
        step_count = stride * self.draw_integer(0, _GRID_STEP_COUNT // stride)
        if step_count in (0, _GRID_STEP_COUNT):
            return low if step_count else high
        return float(f"{high - (high - low) * step_count / _GRID_STEP_COUNT:.12g}")


def draw_element[T](source: ChoiceSource, options: Sequence[T]) -> T:
    """Draw one of `options`. It shrinks toward the first."""
    return options[source.draw_integer(0, len(options) - 1)]


def to_strategy[T](build_instance: Callable[[ChoiceSource], T]) -> st.SearchStrategy[T]:
    @st.composite
    def instances(draw: st.DrawFn) -> T:
        return build_instance(_HypothesisSource(draw))

    return instances()
