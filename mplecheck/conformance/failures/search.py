"""Shrink and localize a failure by evaluating further probes, within counted budgets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mplecheck.conformance.declaration import Declaration
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.failures.localization import PredicateSet, find_discriminating_predicates
from mplecheck.conformance.inputs.mutations import generate_mutations, generate_shrink_candidates
from mplecheck.conformance.inputs.predicates import InputPredicate, evaluate_predicates
from mplecheck.conformance.inputs.probe import Probe, get_shrink_key

# A program's invocation costs far more than one case, so it gets many candidates at once.
_FUNCTION_BATCH_SIZE, _PROGRAM_BATCH_SIZE = 2, 16
_MUTATION_PROBABILITIES = (0.3, 0.15, 0.15)
_MAX_CHALLENGE_ROUND_COUNT = 4
_CHALLENGE_SEED_COUNT, _MUTATIONS_PER_CHALLENGE_SEED, _MAX_CHALLENGES_PER_PREDICATE = 4, 30, 8
_CHALLENGE_MUTATION_PROBABILITY = 0.1


@dataclass
class FailureSearch:
    """The probes that show one failure and those that pass. Every step evaluates more, and extends both lists."""

    context: CallContext
    scope: Declaration
    """The scope within which probes are mutated."""
    classify_probes: Callable[[Sequence[Probe]], Sequence[bool | None]]
    """Evaluates probes, and returns whether each shows the failure; None if that cannot be decided."""
    to_reported_probe: Callable[[Probe], Probe]
    """Gives the probe of which predicates are evaluated."""
    failing: list[Probe]
    passing: list[Probe]
    hidden_aspects: Sequence[str] = ()
    _predicates: dict[Probe, PredicateSet] = field(default_factory=dict)

    @property
    def smallest_probe(self) -> Probe:
        return min(self.failing, key=get_shrink_key)

    def get_predicates(self, probe: Probe) -> PredicateSet:
        if probe not in self._predicates:
            predicates = evaluate_predicates(self.to_reported_probe(probe))
            self._predicates[probe] = dict.fromkeys(
                predicate for predicate in predicates if predicate.aspect not in self.hidden_aspects
            )
        return self._predicates[probe]

    def satisfies_predicates(self, probe: Probe, predicates: Sequence[InputPredicate]) -> bool:
        return all(predicate in self.get_predicates(probe) for predicate in predicates)

    def find_predicates(self) -> list[InputPredicate]:
        """Return the predicates that discriminate the probes evaluated so far."""
        failing, passing = (list(map(self.get_predicates, probes)) for probes in (self.failing, self.passing))
        return find_discriminating_predicates(failing, passing)

    def filter_valid_predicates(self, predicates: Sequence[InputPredicate]) -> list[InputPredicate]:
        """Return those `predicates` that every failing probe still satisfies."""
        return [
            predicate
            for predicate in predicates
            if all(predicate in self.get_predicates(probe) for probe in self.failing)
        ]

    def shrink_failure(self, max_attempt_count: int) -> None:
        """Evaluate up to `max_attempt_count` simplifications of the smallest failing probe, greedily."""
        batch_size = _PROGRAM_BATCH_SIZE if self.context.system.is_program else _FUNCTION_BATCH_SIZE
        with self.context.run_optional_step():
            candidates = generate_shrink_candidates(self.smallest_probe, self.scope) if max_attempt_count else []
            for _ in range(0, max_attempt_count, batch_size):
                if not candidates:
                    break
                has_shrunk = self._evaluate_probes(candidates[:batch_size])
                if has_shrunk:
                    candidates = generate_shrink_candidates(self.smallest_probe, self.scope)
                else:
                    candidates = candidates[batch_size:]

    def localize_failure(self, mutation_count: int) -> list[InputPredicate]:
        """Return the discriminating predicates, after rounds of `mutation_count` probes to find and to refute some."""
        with self.context.run_optional_step():
            for probability in _MUTATION_PROBABILITIES if mutation_count else ():
                # If most inputs fail, no predicate can discriminate them.
                if self.find_predicates() or len(self.failing) > len(self.passing) + mutation_count:
                    break
                ordered = sorted(self.failing, key=get_shrink_key)
                for probe in (ordered[0], ordered[len(ordered) // 2]):
                    self._evaluate_probes(self._mutate_probe(probe, mutation_count // 2, probability))
            for _ in range(_MAX_CHALLENGE_ROUND_COUNT if mutation_count else 0):
                if not self._evaluate_probes(self._generate_challenges()):
                    break
        return self.find_predicates()

    def _evaluate_probes(self, probes: Sequence[Probe]) -> bool:
        """Add `probes` to `failing` or `passing`, and return whether any fails."""
        outcomes = self.classify_probes(probes)
        for probe, is_failing in zip(probes, outcomes, strict=True):
            if is_failing is not None:
                (self.failing if is_failing else self.passing).append(probe)
        return any(outcomes)

    def _mutate_probe(self, probe: Probe, count: int, probability: float) -> list[Probe]:
        return generate_mutations(probe, self.scope, count, probability, self.context.rng)

    def _generate_challenges(self) -> list[Probe]:
        """Return small mutations of failing probes that each violate exactly one discriminating predicate.

        Mutations inherit most predicates from their origin, so an irrelevant predicate can seem significant.
        """
        predicates = self.find_predicates()
        challenges: dict[InputPredicate, list[Probe]] = {predicate: [] for predicate in predicates}
        # The first failures are independent of each other, and are not at the limit of detection.
        for origin in self.failing[:_CHALLENGE_SEED_COUNT] if predicates else ():
            for probe in self._mutate_probe(origin, _MUTATIONS_PER_CHALLENGE_SEED, _CHALLENGE_MUTATION_PROBABILITY):
                violated = [predicate for predicate in predicates if predicate not in self.get_predicates(probe)]
                if len(violated) == 1:
                    challenges[violated[0]].append(probe)
        return [
            probes[index]
            for probes in challenges.values()
            for index in self.context.rng.permutation(len(probes))[:_MAX_CHALLENGES_PER_PREDICATE]
        ]
