"""Validate and normalize the arguments of the estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import FIELD, Array, Model, require_finite


@dataclass(frozen=True)
class ParameterConstraints:
    """The mask of estimated parameters, and the values of the fixed ones."""

    free_mask: Array
    """(p,) booleans."""
    fixed_values: Array
    """(p,) values, with 0 for the free parameters."""
    bound: float | None = None
    """The maximum absolute value of the single free coupling parameter."""

    @classmethod
    def from_arguments(
        cls, names: Sequence[str], h: float | None, bound: float | None, fixed: Mapping[str, float] | None
    ) -> Self:
        if fixed is not None and not hasattr(fixed, "items"):
            raise InputError(f"fixed must give values by name, such as {{{names[0]!r}: 0.0}}, not {fixed!r}")
        fixed_by_name = {} if fixed is None else dict(fixed.items())
        if h is not None:
            if FIELD in fixed_by_name:
                raise InputError(f"h is fixed twice, by h={h!r} and fixed={fixed!r}; pass it only once")
            fixed_by_name[FIELD] = h
        free_mask, fixed_values = np.array([name not in fixed_by_name for name in names]), np.zeros(len(names))
        for name, value in fixed_by_name.items():
            fixed_values[get_parameter_index(names, name)] = require_finite(name, value)
        if len(fixed_by_name) == len(names):
            raise InputError(f"every parameter is fixed ({', '.join(names)}), so there is nothing to estimate")
        if bound is not None:
            bound = require_finite("bound", bound)
            if bound <= 0:
                raise InputError(f"bound must be positive, not {bound}")
            free_coupling_count = np.count_nonzero(free_mask[: names.index(FIELD)])
            if free_coupling_count != 1:
                raise InputError(
                    f"bound={bound} applies to one coupling parameter, but {free_coupling_count} are being estimated"
                )
        return cls(free_mask, fixed_values, bound)


def get_parameter_index(names: Sequence[str], name: str) -> int:
    if name not in names:
        raise InputError(f"the model has no parameter {name!r}; its parameters are {', '.join(names)}")
    return names.index(name)


def get_single_coupling_name(names: Sequence[str]) -> str:
    """Return the name of the parameter that ``.beta`` refers to. Raise if there are several couplings."""
    coupling_names = names[: names.index(FIELD)]
    if len(coupling_names) > 1:
        raise InputError(
            f"beta is ambiguous with several coupling parameters; select {' or '.join(coupling_names)} by name"
        )
    return coupling_names[0]


def to_parameter_vector(model: Model, beta: Any, h: float | None) -> Array:
    """Return the parameter vector from scalars ``beta`` and ``h`` (default 0), or from a mapping in ``beta``."""
    names = model.parameters
    if not hasattr(beta, "items"):
        if len(names) > 2:
            raise InputError(f"beta must give a value for each of {', '.join(names)}, by name, not {beta!r}")
        return np.array([require_finite("beta", beta), 0.0 if h is None else require_finite(FIELD, h)])
    if h is not None:
        raise InputError(f"h is given twice: omit h={h!r} when beta is a mapping of all parameters")
    values_by_name = dict(beta.items())
    if set(values_by_name) != set(names):
        raise InputError(f"the model's parameters are {', '.join(names)}, but beta has the keys {list(values_by_name)}")
    return np.array([require_finite(name, values_by_name[name]) for name in names])


def compute_critical_value(level: float) -> float:
    """Return the z for which a standard normal lies in [−z, z] with probability ``level``."""
    if not 0 < require_finite("level", level) < 1:
        raise InputError(f"level must lie between 0 and 1, not {level}")
    return -NormalDist().inv_cdf((1 - level) / 2)
