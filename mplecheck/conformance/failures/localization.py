"""Find the input predicates that discriminate failing probes from passing ones."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.special import gammaln

from mplecheck.conformance.inputs.predicates import PARITY_PREDICATE_IDS, InputPredicate

PredicateSet = Collection[InputPredicate]
"""The predicates that are true of one probe."""

# About a hundred predicates are tested.
_SIGNIFICANCE_LEVEL = 1e-3
_MAX_PREDICATE_COUNT = 2


def find_discriminating_predicates(
    failing: Sequence[PredicateSet], passing: Sequence[PredicateSet]
) -> list[InputPredicate]:
    """Return predicates that hold on every failing probe and on few passing ones.

    Each must exclude significantly many passing probes, and most probes that satisfy all of them must fail.
    Otherwise they would only describe where the tests have power.
    """
    candidates = [predicate for predicate in failing[0] if all(predicate in other for other in failing)]
    selected: list[InputPredicate] = []
    passing_indices = set(range(len(passing)))
    while candidates and passing_indices and len(selected) < _MAX_PREDICATE_COUNT:
        matches = {
            predicate: {index for index in passing_indices if predicate in passing[index]} for predicate in candidates
        }
        best = _select_predicate(matches, len(failing), len(passing_indices))
        if best is None:
            break
        selected.append(best)
        passing_indices = matches[best]
        # Mutations mostly keep n, so the few remaining probes often inherit a common parity.
        candidates = [predicate for predicate in candidates if predicate.id not in PARITY_PREDICATE_IDS]
        if 3 * len(passing_indices) <= len(failing):
            break
    return selected if len(passing_indices) <= len(failing) else []


def _select_predicate(
    matches: Mapping[InputPredicate, set[int]], failing_count: int, passing_count: int
) -> InputPredicate | None:
    """Return the first significant predicate that is not significantly wider than the narrowest one.

    `matches` gives the indices of the passing probes that satisfy each predicate.
    """

    def is_significant(matching_count: int, total_count: int) -> bool:
        return _compute_fisher_p_value(failing_count, matching_count, total_count) <= _SIGNIFICANCE_LEVEL

    significant = [predicate for predicate in matches if is_significant(len(matches[predicate]), passing_count)]
    if not significant:
        return None
    narrowest = min((matches[predicate] for predicate in significant), key=len)
    supersets = (predicate for predicate in significant if narrowest <= matches[predicate])
    return next(predicate for predicate in supersets if not is_significant(len(narrowest), len(matches[predicate])))


def _compute_fisher_p_value(failing_count: int, matching_count: int, passing_count: int) -> float:
    """Return the probability that failures assigned at random all fall on probes that satisfy a predicate."""

    def compute_log_assignment_count(other_count: int) -> float:
        return float(gammaln(failing_count + other_count + 1) - gammaln(other_count + 1))

    return float(np.exp(compute_log_assignment_count(matching_count) - compute_log_assignment_count(passing_count)))
