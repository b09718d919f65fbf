"""A parametric family of Ising models: coupling matrices, covariates and a formula, validated once."""

import reprlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from mplecheck.errors import InputError
from mplecheck.formatting import format_truncated_list
from mplecheck.model.covariates import encode_covariate, split_covariates, update_layout
from mplecheck.model.edge_list import ParseLog
from mplecheck.model.formula import Clauses, Formula, to_formula
from mplecheck.model.graphs import is_graph
from mplecheck.model.labels import Labels, is_pandas, join_labels, require_distinct, to_labels
from mplecheck.model.law import Law
from mplecheck.model.layout import SpinLayout, to_array, to_numeric_array
from mplecheck.model.matrices import build_symmetric_matrix, cast_indices_to_int32, join_terms, replace_weights
from mplecheck.model.network import Network
from mplecheck.model.observations import Observations, build_observations
from mplecheck.model.values import Array, require_finite

COUPLING = "beta"
"""The name of the coefficient of J in a model with a single coupling matrix."""
FIELD = "h"
"""The name of the uniform field."""
LOCAL_FIELD = "local_field"
"""The name of the covariate that stores per-spin fields, from a file or from an array h."""


class Model(Network):
    """The family p(s) ∝ exp(Σ_k β_k·sᵀJ_k s/2 + Σ_i (h + x_iᵀγ)·s_i) · 1{s satisfies the clauses}.

    If the model and a pandas object both have labels, they are joined by label, and a mismatch raises InputError.
    Otherwise they are matched by position. Building a model never runs a SAT solver.

    Parameters
    ----------
    J : array, sparse matrix, DataFrame or networkx graph, or a dict of them by the name of their parameter
        Symmetric couplings. A diagonal does not affect the law, and is dropped with a notice.
    clauses : lists of DIMACS literals, optional
        Variable v is spin v − 1, and true is +1.
    covariates : DataFrame, dict of columns or array, optional
        A row for each spin, with NaN where a value is unobserved. A text or categorical column becomes an indicator
        ``name[level]`` for each level but the first.
    labels : sequence, optional
        The label of each spin. If they are the nodes of a graph or the index of a DataFrame, they set the order.
    coordinates : (n, 2) array or DataFrame, optional
        The location of each spin, for an audit's maps and trend terms.
    order : {"sorted", "graph"}, optional
        The order of a networkx graph's nodes. It defaults to the graph's order, but is required if the nodes
        are an unsorted permutation of 0 … n−1 or 1 … n.
    weight : str, optional
        The edge attribute with a graph's couplings, or "none". By default, the one with a name such as "weight".

    Examples
    --------
    >>> Model([[0, 1], [1, 0]], [[1, -2]])
    Model(n=2, edges=1, clauses=1)
    >>> Model(np.ones((3, 3)) - np.eye(3), covariates={"soil": ["clay", "sand", "clay"]}).parameters
    ('beta', 'h', 'soil[sand]')
    """

    terms: Mapping[str, sparse.csr_array]
    """The coupling matrices, keyed by parameter name. A single J has the key "beta"."""
    covariates: Array
    """(n, q) values, with NaN where one is unobserved."""
    covariate_names: tuple[str, ...]
    coordinates: Array | None
    """The (n, 2) locations of the spins, or None if they are unknown."""

    def __init__(
        self,
        J: Any,
        clauses: Clauses | None = None,
        *,
        covariates: Any = None,
        labels: Iterable[Hashable] | None = None,
        coordinates: Any = None,
        order: Literal["sorted", "graph"] | None = None,
        weight: str | None = None,
    ) -> None:
        node_labels = None
        if labels is not None:
            node_labels = to_labels(labels)
            require_distinct(node_labels, "the labels")
        log = ParseLog()
        terms = join_terms(_to_named_matrices(J), node_labels, order, weight, log)
        log.emit_warnings(stacklevel=2)
        self._initialize_attributes(terms.matrices, to_formula(clauses), terms.labels, covariates, coordinates)

    @classmethod
    def from_valid(
        cls,
        terms: Mapping[str, sparse.csr_array],
        formula: Formula,
        *,
        labels: Labels | None = None,
        is_labelled: bool = True,
        covariates: Any = None,
        coordinates: Any = None,
    ) -> Self:
        """Build a model from ``terms`` that satisfy the invariants of ``Network`` and from unique ``labels``.

        If ``is_labelled`` is false, ``labels`` are only row numbers, as for an unlabelled matrix in a file.
        """
        model = object.__new__(cls)
        matrices = {name: cast_indices_to_int32(J) for name, J in terms.items()}
        model._initialize_attributes(matrices, formula, labels, covariates, coordinates)
        if not is_labelled:
            model._layout = replace(model._layout, is_labelled=False)
        return model

    def _initialize_attributes(
        self,
        terms: Mapping[str, sparse.csr_array],
        formula: Formula,
        labels: Labels | None,
        covariates: Any,
        coordinates: Any,
    ) -> None:
        n = next(iter(terms.values())).shape[0]
        if labels is not None and len(labels) != n:
            raise InputError(f"there are {len(labels):,} labels, but J has {n:,} spins")
        if len(formula) and formula.variable_count > n:
            raise InputError(f"the formula uses variable {formula.variable_count}, but J has {n} spins")
        self.terms = terms
        self.formula = formula
        self._layout = SpinLayout(range(n) if labels is None else labels, labels is not None, terms)
        self.covariates = np.empty((n, 0))
        self.covariate_names = ()
        if covariates is not None:
            self._add_covariates(covariates)
        self.coordinates = None if coordinates is None else _align_coordinates(coordinates, self._layout)
        self._require_distinct_parameters()

    def _add_covariates(self, covariates: Any) -> None:
        named_covariates = split_covariates(covariates, self.layout)
        self._layout = update_layout(self.layout, named_covariates)
        columns = [
            column for name, values in named_covariates for column in encode_covariate(name, values, self._layout)
        ]
        self.covariate_names += tuple(name for name, _ in columns)
        self.covariates = np.column_stack([self.covariates, *(values for _, values in columns)])

    def _require_distinct_parameters(self) -> None:
        names = self.parameters
        if len(set(names)) < len(names):
            duplicate_name = next(name for name in names if names.count(name) > 1)
            raise InputError(
                f"duplicate parameter name {duplicate_name!r}: the coupling matrices "
                f"({format_truncated_list(self.terms)}), the field {FIELD!r} and the covariates need unique names. "
                "Rename one"
            )

    def _copy_without_cache(self) -> Self:
        """Return a shallow copy without the cached properties."""
        model = object.__new__(type(self))
        model.terms = self.terms
        model.formula = self.formula
        model.covariates = self.covariates
        model.covariate_names = self.covariate_names
        model.coordinates = self.coordinates
        model._layout = self._layout
        return model

    def replace(self, *, weights: Array | None = None, clauses: Clauses | None = None) -> Self:
        """Return a copy with new ``clauses``, or symmetric ``weights`` as ``couplings.data``, without validation."""
        model = self._copy_without_cache()
        if clauses is not None:
            model.formula = to_formula(clauses)
        if weights is not None:
            model.terms = dict.fromkeys(self.terms, replace_weights(self.couplings, weights))
        return model

    def with_extra_terms(self, *, terms: Mapping[str, Any] | None = None, covariates: Any = None) -> Self:
        """Return a copy with additional ``terms`` or ``covariates``. The matrices are in this model's node order."""
        model = self._copy_without_cache()
        if terms:
            model.terms = {**self.terms, **Model(terms, labels=self.labels).terms}
            if len(model.terms) < len(self.terms) + len(terms):
                raise InputError(
                    f"terms must have new names, but the model already has one of {format_truncated_list(terms)}"
                )
        if covariates is not None:
            model._add_covariates(covariates)
        model._require_distinct_parameters()
        return model

    def without_covariate(self, name: str) -> Self:
        model = self._copy_without_cache()
        model.covariates = np.delete(self.covariates, self.covariate_names.index(name), axis=1)
        model.covariate_names = tuple(other_name for other_name in self.covariate_names if other_name != name)
        return model

    def __repr__(self) -> str:
        sizes = f"n={self.n}, edges={self.network.edge_count}, clauses={len(self.formula)}"
        if self.parameters == (COUPLING, FIELD):
            return f"Model({sizes})"
        return f"Model({sizes}, parameters={self.parameters})"

    @property
    def labels(self) -> Labels:
        """The label of each spin: the nodes of a graph, a DataFrame or a file, otherwise 0 … n−1."""
        return self._layout.labels

    @property
    def is_labelled(self) -> bool:
        """False if ``labels`` are only the row numbers of an unlabelled matrix."""
        return self._layout.is_labelled

    @property
    def layout(self) -> SpinLayout:
        """The layout that aligns user values with this model's node order."""
        is_plain = not len(self.formula) and not self.covariate_names
        if self._layout.terms is not self.terms or self._layout.has_only_couplings != is_plain:
            self._layout = replace(self._layout, terms=self.terms, has_only_couplings=is_plain)
        return self._layout

    @property
    def couplings(self) -> sparse.csr_array:
        """The matrix J. This raises InputError if there are several matrices: see ``terms`` and ``network``."""
        if len(self.terms) > 1:
            raise InputError(f"expected one coupling matrix, but the model has several: {', '.join(self.terms)}")
        return next(iter(self.terms.values()))

    @property
    def n(self) -> int:
        return len(self.covariates)

    @property
    def network(self) -> Network:
        """The union graph of the coupling matrices, with the weights Σ_k |J_k| if there are several."""
        return self if len(self.terms) == 1 else self._union_network

    @cached_property
    def _union_network(self) -> Network:
        return Network(_compute_weighted_sum((1.0, abs(J)) for J in self.terms.values()), self.formula)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters: one for each coupling matrix, then "h", then one for each covariate."""
        return (*self.terms, FIELD, *self.covariate_names)

    def at(self, params: Mapping[str, Any]) -> Law:
        """Return the law at the parameter values ``params``.

        Parameters
        ----------
        params : dict or Series
            A value for each of ``parameters``, such as a fit's ``params``. "h" may give a field for each spin.

        Returns
        -------
        Law
            Its ``couplings`` are Σ_k β_k·J_k, and its ``fields`` are h + x_iᵀγ.

        Examples
        --------
        >>> Model([[0, 1], [1, 0]], covariates={"x": [0, 2]}).at({"beta": 0.5, "h": 1, "x": 0.25}).fields
        array([1. , 1.5])
        """
        if not hasattr(params, "items"):
            raise InputError(
                f"params must be a mapping by name ({format_truncated_list(self.parameters)}), not {params!r}"
            )
        parameter_values = dict(params.items())
        if parameter_values.keys() != set(self.parameters):
            raise InputError(
                f"the model's parameters are {format_truncated_list(self.parameters, 20)}, but got "
                f"{format_truncated_list(parameter_values, 20)}"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            couplings = _compute_weighted_sum(
                (require_finite(name, parameter_values[name]), J) for name, J in self.terms.items()
            )
            fields = self._align_fields(parameter_values[FIELD])
            if self.covariate_names:
                fields += self._require_complete_covariates() @ [
                    require_finite(name, parameter_values[name]) for name in self.covariate_names
                ]
        if not (np.isfinite(couplings.data).all() and np.isfinite(fields).all()):
            raise InputError(f"the couplings or the fields overflow float64 at params={reprlib.repr(parameter_values)}")
        return Law(couplings, fields, self.formula)

    def law(self, beta: Any, h: Any = None) -> Law:
        """Return the law at ``beta`` and ``h``, which defaults to 0. ``beta`` may instead map names to parameters."""
        if not hasattr(beta, "items"):
            if len(self.parameters) > 2:
                raise InputError(
                    f"beta must be a mapping with a value for each of {', '.join(self.parameters)}, by name, not "
                    f"{beta!r}"
                )
            return self.at({self.parameters[0]: beta, FIELD: 0.0 if h is None else h})
        if h is not None:
            raise InputError("h is given twice: beta is a mapping of all parameters, so h must be None")
        return self.at(beta)

    def _align_fields(self, h: Any) -> Array:
        if np.isscalar(h) or h is None or getattr(h, "shape", None) == ():
            return np.full(self.n, require_finite(FIELD, h))
        value_name = "value of h"
        fields = to_numeric_array(self.layout.align_vector(h, value_name), value_name).astype(float)
        if not np.isfinite(fields).all():
            node = self.labels[int(np.isfinite(fields).argmin())]
            raise InputError(f"h must be finite, but it is not at the node {node!r}")
        return fields

    def _require_complete_covariates(self) -> Array:
        is_missing = np.isnan(self.covariates)
        if is_missing.any():
            spin_index, column_index = np.argwhere(is_missing)[0].tolist()
            raise InputError(
                f"the covariate {self.covariate_names[column_index]!r} is missing at "
                f"{is_missing[:, column_index].sum():,} nodes, such as {self.labels[spin_index]!r}. A fit can "
                "exclude those nodes, but a law requires a field for every spin"
            )
        return self.covariates

    def observe(self, spins: Any, counts: Any = None) -> Observations:
        """Validate the samples in ``spins``, and join them to the model.

        Parameters
        ----------
        spins : array, Series, DataFrame or dict by node
            One sample, or one in each row, as ±1, 0/1 or booleans. NaN and masked values are unobserved. Where the
            model is a lattice, an array of its shape is a raster.
        counts : array, optional
            The number of occurrences of each row.

        Returns
        -------
        Observations

        Examples
        --------
        >>> Model([[0, 1], [1, 0]], labels=["a", "b"]).observe({"b": 0, "a": None}).spins
        array([[ 0, -1]], dtype=int8)
        """
        return build_observations(self.layout, spins, counts)

    def to_spin_array(self, spins: Any) -> Array:
        """Return ``spins`` as int8 rows, as ``observe`` does, but reject unobserved spins and row counts."""
        observations = self.observe(spins)
        if not observations.is_complete:
            node = self.labels[int(observations.spins.all(axis=0).argmin())]
            raise InputError(f"spins must be fully observed, but the spin of the node {node!r} is unobserved")
        if observations.counts is not None:
            raise InputError("spins must be samples with one in each row, but these Observations have counts")
        return observations.spins

    def to_data(self) -> dict[str, Any]:
        """Return a JSON-serializable dict. Each edge is [i, j, weight], with 0-based spin indices."""
        edges = zip(*(array.tolist() for array in self.edges))
        return {"n": self.n, "edges": [list(edge) for edge in edges], "clauses": self.clauses}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        sources, targets, weights = np.array(data["edges"], dtype=float).reshape(-1, 3).T
        return cls(
            build_symmetric_matrix(data["n"], sources.astype(int), targets.astype(int), weights), data["clauses"]
        )


def require_model(model: Any, function_name: str) -> Model:
    """Return ``model`` if it is a Model, or raise an InputError that shows how to call ``mc.<function_name>``."""
    if isinstance(model, Model):
        return model
    if isinstance(model, tuple) and model and isinstance(model[0], Model):
        hint = f"Unpack the pair: mc.{function_name}(*pair)"
    elif isinstance(model, str) or hasattr(model, "__fspath__"):
        hint = "Read files with mc.read_model or mc.read_sample"
    else:
        hint = f"Wrap the couplings: mc.{function_name}(mc.Model(J), ...)"
    raise InputError(f"the first argument of {function_name} must be a Model, not {type(model).__name__}. {hint}")


def _to_named_matrices(J: Any) -> Mapping[str, Any]:
    if isinstance(J, Model):
        raise InputError("J is a Model already; its couplings are J.couplings")
    # A DOK array is a dict too.
    if not isinstance(J, Mapping) or sparse.issparse(J) or is_graph(J):
        return {COUPLING: J}
    if not J or not all(isinstance(name, str) and name for name in J):
        raise InputError(
            f"a dict J must map parameter names to matrices, as in {{'along': J1}}, but its keys are "
            f"{format_truncated_list(J, 3)}"
        )
    return J


def _compute_weighted_sum(terms: Iterable[tuple[float, sparse.csr_array]]) -> sparse.csr_array:
    first_term, *other_terms = (replace_weights(J, weight * J.data) for weight, J in terms)
    total = sum(other_terms, start=first_term)
    if not total.data.all():
        total = total.copy()  # The sparsity pattern is shared with the model.
        total.eliminate_zeros()
    return cast_indices_to_int32(total)


def _align_coordinates(coordinates: Any, layout: SpinLayout) -> Array:
    if is_pandas(coordinates, "DataFrame"):
        coordinates = np.column_stack([layout.align_vector(column, "coordinate") for _, column in coordinates.items()])
    elif isinstance(coordinates, Mapping):
        coordinates = to_array(list(coordinates.values()), "coordinate")[
            join_labels(layout.labels, list(coordinates), "coordinate")
        ]
    points = to_numeric_array(to_array(coordinates, "coordinate"), "coordinate").astype(float)
    if points.shape != (len(layout.labels), 2) or not np.isfinite(points).all():
        raise InputError(
            f"coordinates must be two finite numbers for each of the {len(layout.labels):,} spins, but got shape "
            f"{points.shape} with {np.count_nonzero(~np.isfinite(points)):,} non-finite values"
        )
    return points
