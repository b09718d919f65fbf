"""Type aliases and validation of scalar arguments."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mplecheck.errors import InputError

Array = NDArray[Any]
Seed = int | np.random.Generator | np.random.SeedSequence | None


def require_finite(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def require_positive_integer(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InputError(f"{name} must be a positive integer, not {value!r}")
    return int(value)
