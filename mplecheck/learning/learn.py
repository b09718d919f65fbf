"""``mc.learn``: join the samples to a graph, decide whether there is an estimate, and find it."""

from typing import Any

import numpy as np

from mplecheck.errors import InputError
from mplecheck.estimation import compute_scored_mask
from mplecheck.learning import existence, newton, nonexistence_reasons
from mplecheck.learning.objective import PseudolikelihoodObjective
from mplecheck.learning.result import Learned, LearnedParameters
from mplecheck.model import COUPLING, UNOBSERVED, Array, Clauses, Model, Observations, families, observe_without_model

_MAX_TOTAL_SPIN_COUNT = 10**8
"""The maximum number of spin values over all samples. The solver needs about 50 bytes for each."""

# With fewer samples for each parameter of one spin, the reason for a failure cites the sample count.
_MIN_SAMPLES_PER_PARAMETER = 10
# Up to this many spins, duplicate rows are common enough to merge, and their base-3 codes fit an int64.
_MAX_MERGE_SPIN_COUNT = 30


def learn(spins: Any, graph: Any = None, clauses: Clauses | None = None, *, counts: Any = None) -> Learned:
    """Estimate every coupling and every field from many independent samples.

    The model is p(s) ∝ exp(sᵀJs/2 + Σ h_i·s_i) · 1{s satisfies the clauses}. One symmetric J and one h maximise the
    joint pseudolikelihood of all the spins, with no penalty. The values are NaN unless that maximum is proved to
    exist and to be unique.

    Parameters
    ----------
    spins : (N, n) array or DataFrame
        A sample in each row, as ±1, 0/1 or booleans. NaN is unobserved: a spin is then scored only in the samples
        where it and all of its neighbors are observed, which on all pairs means the complete rows.
    graph : matrix, networkx graph or Model, optional
        The pairs that may be coupled; their weights are ignored. All pairs by default. If both the graph and the
        columns have labels, they are joined by label.
    clauses : lists of DIMACS literals, optional
        A formula that every sample satisfies. Variable v is the v-th column; if the graph is a Model or a labelled
        matrix, it is its v-th spin.
    counts : (N,) integers, optional
        The multiplicity of each row.

    Returns
    -------
    Learned
        ``.exists``, ``.couplings``, ``.fields``, and the ``.reason`` if there is no estimate.

    Examples
    --------
    >>> result = learn([[1, 1], [1, -1], [-1, 1], [-1, -1]], counts=[40, 10, 10, 40])
    >>> result.exists, float(result.couplings[0, 1].round(4))
    (True, 0.6931)
    >>> learn([[1, 1], [-1, 1]]).reason
    'too few samples: all pairs of 2 spins need more than 2 different complete samples, and there are 2'
    """
    return learn_from_observations(*observe_without_model(spins, graph, clauses, counts), use_all_pairs=graph is None)


def learn_from_observations(model: Model, observations: Observations, *, use_all_pairs: bool) -> Learned:
    """Run ``learn`` on ``observations`` in the model's spin order. With ``use_all_pairs``, ``model`` needs no edges."""
    # Each spin has its own field parameter, so covariates are redundant.
    labels = model.labels if model.is_labelled else None
    model = Model.from_valid({COUPLING: model.network.couplings}, model.formula, labels=labels)
    if observations.spins.size > _MAX_TOTAL_SPIN_COUNT:
        size_text = f"{observations.spins.size:,} spins"
        raise InputError(
            f"the samples hold {size_text} in all (limit {_MAX_TOTAL_SPIN_COUNT:,}); pass repeated rows as counts"
        )
    # This precedes merging, so that the error for a violated clause has the original row number.
    scored_mask = compute_scored_mask(model, observations.spins)
    row_indices, multiplicities = _merge_duplicate_rows(model, observations)
    rows, scored_mask = observations.spins[row_indices], scored_mask[row_indices]
    sample_count = int(multiplicities.sum())
    if use_all_pairs:
        is_complete = (rows != UNOBSERVED).all(axis=1)
        scored_mask &= is_complete[:, None]
        complete_count = int(np.count_nonzero(is_complete))
        if complete_count <= model.n:
            # The rows then lie in a hyperplane v·s = c, and the energy −(v·s − c)² is a recession direction.
            requirement = f"all pairs of {model.n:,} spins need more than {model.n:,} different complete samples"
            return Learned(
                model, None, f"too few samples: {requirement}, and there are {complete_count:,}", sample_count, 0
            )
        model = Model(families.complete(model.n), model.formula, labels=labels)
    weights = scored_mask * multiplicities[:, None]
    estimate, reason = _estimate_parameters(model, PseudolikelihoodObjective(model.network, rows.T, weights.T))
    if reason and sample_count < _MIN_SAMPLES_PER_PARAMETER * (model.network.max_degree + 1):
        reason = f"too few samples ({sample_count:,} for {model.network.edge_count + model.n:,} parameters): {reason}"
    return Learned(model, estimate, reason, sample_count, int(weights.sum()))


def _merge_duplicate_rows(model: Model, observations: Observations) -> tuple[Array, Array]:
    """Return the indices and multiplicities of the rows with a positive count. Merge duplicates if n is small."""
    rows = observations.spins
    multiplicities = np.ones(len(rows)) if observations.counts is None else observations.counts.astype(float)
    row_indices = np.arange(len(rows))
    if model.n <= _MAX_MERGE_SPIN_COUNT:
        codes = rows @ 3 ** np.arange(model.n)
        _, row_indices, inverse_indices = np.unique(codes, return_index=True, return_inverse=True)
        multiplicities = np.bincount(inverse_indices, multiplicities)
    return row_indices[multiplicities > 0], multiplicities[multiplicities > 0]


def _estimate_parameters(model: Model, objective: PseudolikelihoodObjective) -> tuple[LearnedParameters | None, str]:
    """Return the maximizer and "", or None and the reason."""
    if reason := nonexistence_reasons.find_count_based_reason(
        objective, model.labels, has_formula=len(model.formula) > 0
    ):
        return None, reason
    newton_result = newton.maximize_objective(objective)
    evaluation = newton_result.evaluation
    if not evaluation.misclassified_count:
        return None, "some couplings predict every spin of every sample without error, so they grow without limit"
    uncertified_indices = existence.find_uncertified_parameters(objective, evaluation)
    if len(uncertified_indices) or not newton_result.converged:
        recession_result = existence.find_recession_direction(objective, evaluation, uncertified_indices)
        if recession_result.direction:
            return None, nonexistence_reasons.format_recession_reason(
                objective, recession_result.direction, model.labels
            )
        if not (recession_result.is_exhaustive and newton_result.converged):
            return None, "existence is undecided: no finite maximum could be found or ruled out"
    couplings = evaluation.parameters[: objective.edge_count]
    return LearnedParameters(
        objective.sources, objective.targets, couplings, objective.get_fields(evaluation.parameters), evaluation.value
    ), ""
