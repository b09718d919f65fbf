"""The conventions and scope that an author declares for an implementation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from mplecheck.errors import InputError
from mplecheck.model import Array, Model, families, require_finite, require_positive_integer
from mplecheck.options import accept_options
from mplecheck.options.declaring import DeclarationOptions
from mplecheck.options.definition import reject_unknown_keywords

SQUARE_GRAPHS = ("lattice", "torus")
MIN_SQUARE_SIDE = 3
INFERRED_OPTIONS = ("takes_clauses", "takes_covariates")
"""By default these are inferred from the function's parameter names."""

_DEFAULT_RELATIVE_TOLERANCE = 1e-4
_POSITIVE_OPTIONS = ("max_row_sum", "time_budget", "bound", "tolerance", "gradient_tolerance")
_COUNT_OPTIONS = ("max_n", "max_degree", "max_calls")


@dataclass(frozen=True, kw_only=True)
class Declaration(DeclarationOptions):
    """The validated keywords of `declare`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (*_POSITIVE_OPTIONS, *_COUNT_OPTIONS):
            value = getattr(self, name)
            if value is not None and require_finite(name, value) <= 0:
                raise InputError(f"{name} must be positive, not {value}")
            if value is not None and name in _COUNT_OPTIONS:
                object.__setattr__(self, name, require_positive_integer(name, int(value) if value % 1 == 0 else value))
        if self.burn_in is not None and (not isinstance(self.burn_in, int | np.integer) or self.burn_in < 0):
            raise InputError(f"burn_in must be a nonnegative integer, not {self.burn_in!r}")
        if 0 in (require_finite("factor", self.factor), require_finite("field_factor", self.field_factor)):
            raise InputError(f"factor={self.factor} and field_factor={self.field_factor} must both be nonzero")
        exceptions = [self.refuses_with] if isinstance(self.refuses_with, str | type) else self.refuses_with
        names = tuple(getattr(exception, "__name__", exception) for exception in exceptions)
        object.__setattr__(self, "refuses_with", names)

    def replace(self, **options: Any) -> Self:
        reject_unknown_keywords(options, [option.name for option in self.list_options()], "declare()")
        return replace(self, **options)

    @classmethod
    def is_option_valid(cls, name: str, subject_name: str) -> bool:
        return any(
            option.name == name and (not option.subjects or subject_name in option.subjects)
            for option in cls.list_options()
        )

    def validate_for_subject(self, subject_name: str) -> None:
        """Raise InputError for an option that would be silently ignored, or for an empty scope."""
        for option in self.list_options():
            value = getattr(self, option.name)
            is_set = bool(value) if option.name in INFERRED_OPTIONS else value != option.default
            if is_set and not self.is_option_valid(option.name, subject_name):
                subjects = ", ".join(option.subjects)
                raise InputError(
                    f"{option.name} does not apply to subject {subject_name!r}; valid subjects: {subjects}"
                )
        if self.burn_in is not None and not self.chain:
            raise InputError(f"burn_in={self.burn_in} counts the rows of one chain, so it needs chain=True")
        if self.site_fields and (self.zero_field or self.uniform_only):
            raise InputError("site_fields contradicts zero_field and uniform_only, which allow no field")
        if subject_name == "sampler" and (self.tolerance or 0) >= 1:
            raise InputError(f"a total variation is below 1, so tolerance={self.tolerance} would pass anything")
        if self.graphs in SQUARE_GRAPHS and (
            reason := self.get_exclusion_reason(self.build_square_model(MIN_SQUARE_SIDE))
        ):
            raise InputError(f"the smallest {self.graphs} is out of the declared scope: {reason}")

    @property
    def relative_tolerance(self) -> float:
        """The tolerance for a computed number."""
        return self.tolerance or _DEFAULT_RELATIVE_TOLERANCE

    @property
    def canonical_bound(self) -> float | None:
        return None if self.bound is None else self.bound * abs(self.factor)

    def to_canonical[Field: (float, Array, float | Array)](self, beta: float, h: Field) -> tuple[float, Field]:
        """Convert from the declared law exp(sign·(factor·β·sᵀJs/2 + field_factor·h·Σs)).

        With `field_inside_beta`, the declared law has β·h in place of h.
        """
        field = beta * h if self.field_inside_beta else h
        return self.sign * self.factor * beta, self.sign * self.field_factor * field

    def from_canonical[Field: (float, Array, float | Array)](self, beta: float, h: Field) -> tuple[float, Field]:
        """Invert `to_canonical`."""
        declared_beta = beta / (self.sign * self.factor)
        if not np.any(h):
            return declared_beta, h
        beta_factor = declared_beta if self.field_inside_beta else 1.0
        return declared_beta, h / (self.sign * self.field_factor * beta_factor)

    def encode_spins(self, spins: Array) -> Array:
        """Return ±1 `spins` in the declared `coding`."""
        return ((spins + 1) // 2 if self.coding == "01" else spins).astype(np.int64)

    def build_square_model(self, side: int) -> Model:
        """Return the `side` × `side` lattice or torus, as `graphs` says."""
        return Model(families.lattice(side, side, periodic=self.graphs == "torus"))

    def get_exclusion_reason(self, model: Model) -> str | None:
        """Return why `model` is out of scope under any rescaling of its couplings, or None if it is not."""
        if self.max_n is not None and model.n > self.max_n:
            return f"it needs {model.n:,} spins, and max_n is {self.max_n}"
        if self.max_degree is not None and model.max_degree > self.max_degree:
            return f"it needs degree {model.max_degree}, and max_degree is {self.max_degree}"
        if len(model.formula) and not self.takes_clauses:
            return "the implementation takes no clauses"
        return None if self._allows_graph(model) else f"it needs other couplings than graphs={self.graphs!r} allows"

    def _allows_graph(self, model: Model) -> bool:
        if self.graphs == "any":
            return True
        # Unit couplings cannot be rescaled to meet max_row_sum.
        if (model.couplings.data != 1).any() or model.max_row_sum > (self.max_row_sum or math.inf):
            return False
        if self.graphs == "regular":
            return bool(model.degrees.min() == model.max_degree > 0)
        if self.graphs in SQUARE_GRAPHS:
            side = math.isqrt(model.n)
            is_square = side >= MIN_SQUARE_SIDE and side**2 == model.n
            return is_square and not (model.couplings != self.build_square_model(side).couplings).nnz
        return True

    def rescale_model(self, model: Model) -> tuple[Model, float]:
        """Return `model` with its couplings scaled to meet `max_row_sum`, and the scale factor."""
        if self.max_row_sum is None or model.max_row_sum <= self.max_row_sum:
            return model, 1.0
        # The margin keeps rounding from carrying a row sum over the limit.
        scale = self.max_row_sum / model.max_row_sum * (1 - 1e-14)
        return model.replace(weights=model.couplings.data * scale), scale


@dataclass(frozen=True)
class DeclaredFunction:
    """A function with its declaration. Calls are forwarded to `function`."""

    function: Callable[..., Any]
    declaration: Declaration

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


@accept_options(DeclarationOptions)
def declare(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Attach conventions, scope and nature to an implementation. Also works as ``@declare(...)``.

    What falls outside the declared scope is counted as not applicable, never as passed. A keyword that does not
    apply to the subject being checked is an error then.

    Parameters
    ----------
    function : callable, optional
        An estimator, a sampler, a solver or a learner. It may be declared already.

    Returns
    -------
    callable
        The function, with its ``declaration``; or a decorator, if no function is given.

    Examples
    --------
    >>> declare(lambda J, spins: 0.0, bound=1.0, one_sample=True).declaration.bound
    1.0
    """
    if function is None:
        return partial(declare, **options)
    if not callable(function):
        raise InputError(f"an implementation must be a function, not {function!r}")
    if isinstance(function, DeclaredFunction):
        return DeclaredFunction(function.function, function.declaration.replace(**options))
    return DeclaredFunction(function, Declaration().replace(**options))
