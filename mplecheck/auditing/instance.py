"""The audited instance: a model, the parameters at which it is simulated, and optionally a fit to observed spins."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mplecheck import estimation
from mplecheck.auditing.geometry import NodeCoordinates
from mplecheck.errors import InputError
from mplecheck.estimation import Fit, Intervals
from mplecheck.exact import check_law
from mplecheck.model import FIELD, LOCAL_FIELD, Law, Model, require_finite, require_model
from mplecheck.sampling import require_satisfiable


@dataclass(frozen=True)
class Instance:
    model: Model
    params: dict[str, float] | None
    """The explicit parameters, or else the estimate. None if there are no explicit parameters and no MPLE."""
    has_explicit_params: bool
    fixed: dict[str, float]
    """The parameters that are not estimated."""
    bound: float | None
    fit: Fit | None

    @classmethod
    def from_arguments(
        cls,
        model: Model,
        beta: Any = None,
        h: Any = None,
        *,
        spins: Any = None,
        counts: Any = None,
        fixed: Mapping[str, float] | None = None,
        bound: float | None = None,
    ) -> Self:
        """Validate the arguments of ``mc.audit``, and fit the spins if there are any."""
        model = require_model(model, "audit")
        _validate_arguments(model, beta, h, spins, counts, bound)
        fixed_values = _parse_fixed_values(model, fixed)
        explicit_params = None if beta is None else _parse_explicit_params(model, beta, h, fixed_values)
        field = h if explicit_params is None else explicit_params[FIELD]
        if field is not None and not _is_scalar(field):
            model = model.with_extra_terms(covariates={LOCAL_FIELD: field})
            fixed_values[LOCAL_FIELD] = 1.0
            explicit_params = explicit_params and explicit_params | {FIELD: 0.0, LOCAL_FIELD: 1.0}
            h = None if h is None else 0.0
        if spins is not None and h is not None:
            fixed_values[FIELD] = require_finite(FIELD, h)
        if explicit_params is not None:
            check_law(_impute_covariates(model).at(explicit_params))
            explicit_params = {name: float(explicit_params[name]) for name in model.parameters}
        if spins is None:
            require_satisfiable(model.network)
            return cls(model, explicit_params, True, fixed_values, bound, None)
        fit = estimation.fit(model, spins, bound=bound, fixed=fixed_values, counts=counts)
        return cls(model, explicit_params or get_estimates(fit), explicit_params is not None, fixed_values, bound, fit)

    @property
    def beta(self) -> float:
        """The parameter of the first coupling matrix."""
        assert self.params is not None
        return self.params[self.model.parameters[0]]

    @property
    def h(self) -> float:
        assert self.params is not None
        return self.params[FIELD]

    @property
    def free_parameters(self) -> list[str]:
        return [name for name in self.model.parameters if name not in self.fixed]

    @property
    def primary_parameter(self) -> str:
        """The first free parameter, which is β unless β is fixed."""
        return (self.free_parameters or self.model.parameters)[0]

    @property
    def has_two_parameters(self) -> bool:
        """Whether β and h are the only parameters, as in the papers."""
        return len(self.model.parameters) == 2

    @property
    def sample_count(self) -> int:
        return 1 if self.fit is None else self.fit.observations.size

    @property
    def unobserved_count(self) -> int:
        return 0 if self.fit is None else int(np.count_nonzero(self.fit.observations.spins == 0))

    @cached_property
    def law(self) -> Law:
        assert self.params is not None
        return self.build_law(self.params)

    def build_law(self, params: Mapping[str, float]) -> Law:
        return _impute_covariates(self.model).at(params)

    @cached_property
    def coordinates(self) -> NodeCoordinates:
        return NodeCoordinates.from_model(self.model)

    @property
    def intervals(self) -> Intervals:
        """The 95% score intervals, each computed on first access."""
        assert self.fit is not None
        return self.fit.interval()

    def refit_model(self, model: Model, fixed: Mapping[str, float] | None = None) -> Fit:
        """Fit `model` to the same spins, with no bound. `fixed` defaults to `self.fixed`."""
        assert self.fit is not None
        fixed_values = self.fixed if fixed is None else fixed
        return estimation.fit(model, self.fit.observations, fixed=fixed_values)


def get_estimates(fit: Fit) -> dict[str, float] | None:
    return dict(zip(fit.names, fit.values.tolist())) if fit.exists else None


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Mapping) and np.ndim(value) == 0


def _validate_arguments(model: Model, beta: Any, h: Any, spins: Any, counts: Any, bound: float | None) -> None:
    # A Series of spins also has items(), but many more entries than the model has parameters.
    is_mapping = hasattr(beta, "items") and len(beta) <= len(model.parameters) + 1
    if beta is not None and not is_mapping and not _is_scalar(beta):
        raise InputError(
            f"beta must be a number or a mapping with keys among {', '.join(model.parameters)}, "
            f"not {type(beta).__name__} {reprlib.repr(beta)}. To audit observed spins, pass them as spins="
        )
    if beta is None and spins is None:
        raise InputError("beta and spins are both missing: pass beta, or spins from which to estimate it")
    if is_mapping and h is not None and FIELD in beta:
        raise InputError(f"h is given twice: as h={reprlib.repr(h)}, and among the named parameters in beta")
    if counts is not None and spins is None:
        raise InputError("counts holds the frequency of each row of spins, but spins=None; pass spins, or omit counts")
    if not model.n:
        raise InputError("model must have at least one spin, but model.n=0")
    if bound is not None and require_finite("bound", bound) <= 0:
        raise InputError(f"bound must be positive, not {bound}")


def _parse_fixed_values(model: Model, fixed: Mapping[str, float] | None) -> dict[str, float]:
    if fixed is None:
        return {}
    if not hasattr(fixed, "items"):
        raise InputError(f"fixed must map parameter names to values, such as {{'h': 0.0}}, not {fixed!r}")
    fixed_values = {name: require_finite(name, value) for name, value in fixed.items()}
    if unknown_names := [name for name in fixed_values if name not in model.parameters]:
        raise InputError(f"cannot fix {unknown_names[0]!r}: the model's parameters are {', '.join(model.parameters)}")
    return fixed_values


def _parse_explicit_params(model: Model, beta: Any, h: Any, fixed_values: Mapping[str, float]) -> dict[str, Any]:
    """Return a value for every parameter. `fixed_values` need not be repeated in `beta`, and h defaults to 0."""
    passed_params = dict(beta.items()) if hasattr(beta, "items") else {model.parameters[0]: beta}
    passed_params.setdefault(FIELD, fixed_values.get(FIELD, 0.0) if h is None else h)
    if unknown_names := [name for name in passed_params if name not in model.parameters]:
        valid_names = ", ".join(model.parameters)
        raise InputError(f"the model has no parameter {unknown_names[0]!r}; its parameters are {valid_names}")
    for name in fixed_values.keys() & passed_params.keys():
        if not _is_scalar(passed_params[name]) or passed_params[name] != fixed_values[name]:
            value_text = reprlib.repr(passed_params[name])
            raise InputError(f"{name} is fixed at {fixed_values[name]:g}, but is also set to {value_text}")
    explicit_params = {**fixed_values, **passed_params}
    if missing_names := [name for name in model.parameters if name not in explicit_params]:
        hint = "pass beta as a mapping of parameter names to values, or use --at NAME=VALUE on the command line"
        raise InputError(f"the model also needs a value for {', '.join(missing_names)}: {hint}")
    return explicit_params


def _impute_covariates(model: Model) -> Model:
    """Replace missing covariates by their means, so that the law is defined. The affected spins are never scored."""
    is_missing = np.isnan(model.covariates)
    if not is_missing.any():
        return model
    columns = np.where(is_missing, np.nanmean(model.covariates, axis=0), model.covariates)
    return Model.from_valid(model.terms, model.formula, covariates=dict(zip(model.covariate_names, columns.T)))
