"""Turn check specifications into runnable checks: divide `max_calls`, and give each batch its context and timeout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mplecheck.checks import Batch, Check, CheckOutcome, Checkpoint, Settings, VerdictEvidence
from mplecheck.conformance.contracts import CALL_ERROR_KEY, ValidOutputProperty
from mplecheck.conformance.evidence import CheckEvidence, ProvisionalVerdict, build_outcome
from mplecheck.conformance.execution.calibration import get_calibration_share
from mplecheck.conformance.execution.calls import Adapter
from mplecheck.conformance.execution.context import CallBudgetExhausted, CallContext, RunCache
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.runner import PropertyRunner
from mplecheck.conformance.specs import Aggregate, CheckSpec

EXPLANATION_TIMEOUT_MULTIPLIER = 10
"""After a provisional verdict, a batch may take this many times its timeout."""


def allocate_calls(specs: Sequence[CheckSpec], max_calls: int | None) -> dict[str, int]:
    """Divide `max_calls` among all `specs`, so that a selection changes no result.

    Required checks come first. Then as many others as possible get their minimum, and then all get equal extras.
    """
    if max_calls is None:
        return {}
    active = [spec for spec in specs if not spec.skip_reason]
    allocations = dict.fromkeys((spec.id for spec in active), 0)
    remaining_count = max_calls - get_calibration_share(max_calls)

    def grant_calls(spec: CheckSpec, call_count: int) -> None:
        nonlocal remaining_count
        call_count = min(call_count, remaining_count)
        allocations[spec.id] += call_count
        remaining_count -= call_count

    def get_min_call_count(spec: CheckSpec) -> int:
        return spec.cost.call_count if spec.min_call_count is None else min(spec.min_call_count, spec.cost.call_count)

    for spec in sorted(active, key=lambda spec: (not spec.is_required, get_min_call_count(spec))):
        if get_min_call_count(spec) <= remaining_count:
            grant_calls(spec, get_min_call_count(spec))
    allocated_specs = sorted((spec for spec in active if allocations[spec.id]), key=lambda spec: spec.cost.call_count)
    for index, spec in enumerate(allocated_specs):
        grant_calls(
            spec, min(spec.cost.call_count - allocations[spec.id], remaining_count // (len(allocated_specs) - index))
        )
    # The remainder is for explaining failures.
    extra_count = remaining_count // max(len(allocated_specs), 1)
    for spec in allocated_specs:
        grant_calls(spec, extra_count)
    return allocations


def plan_checks(
    specs: Sequence[CheckSpec], system: SystemUnderTest, adapter: Adapter[Any], settings: Settings
) -> list[Check]:
    allocations, run_cache = allocate_calls(specs, system.declaration.max_calls), RunCache()
    return [
        _CheckPlan(spec, system, adapter, settings, run_cache, allocations.get(spec.id)).build_check() for spec in specs
    ]


@dataclass(frozen=True)
class _CheckPlan:
    spec: CheckSpec
    system: SystemUnderTest
    adapter: Adapter[Any]
    settings: Settings
    run_cache: RunCache
    call_count: int | None

    @property
    def alpha(self) -> float:
        return self.settings.alpha if self.spec.is_statistical else 0.0

    @property
    def timeout_seconds(self) -> float:
        return self.system.declaration.time_budget * self.spec.timeout_multiplier

    def build_check(self) -> Check:
        spec, body = self.spec, self.spec.body
        if spec.skip_reason:
            return Check.from_skip_reason(spec.metadata, spec.skip_reason)
        if self.call_count == 0 and spec.is_required:
            return Check(spec.metadata, [], lambda _: self._describe_exhausted_budget(), is_seeded=False)
        if self.call_count == 0:
            return Check.from_skip_reason(
                spec.metadata, f"max_calls leaves too few for the {spec.cost.call_count:,} calls that it makes"
            )
        if isinstance(body, Aggregate) and (reduce_batches := body.reduce_batches):
            batches = [
                Batch(f"{spec.id}/{index}", partial(self._run_data_batch, run), self.timeout_seconds)
                for index, run in enumerate(body.batches)
            ]
            return self._assemble_check(batches, lambda outputs: build_outcome(reduce_batches(outputs), self.alpha))
        batch = Batch(spec.id, partial(self._run_evidence_batch, self._run_body), self.timeout_seconds)
        return self._assemble_check([batch], _read_outcome)

    def _assemble_check(self, batches: list[Batch], reduce: Callable[[list[Any]], CheckOutcome]) -> Check:
        return Check(
            self.spec.metadata, batches, reduce, self.spec.is_statistical, build_replay_check=self._build_replay_check
        )

    def _create_context(self, rng: np.random.Generator) -> CallContext:
        call_count = None if self.call_count is None else self.call_count // self.spec.batch_count
        return CallContext(self.system, self.settings, rng, call_count, self.run_cache)

    def _run_data_batch(self, run: Callable[[CallContext], Any], rng: np.random.Generator) -> Any:
        return run(self._create_context(rng))

    def _run_body(self, context: CallContext) -> Iterable[CheckEvidence]:
        if isinstance(self.spec.body, Aggregate):
            evidence: Iterable[CheckEvidence] = self.spec.body.batches[0](context)
            return evidence
        return PropertyRunner(self.spec.body(context)).run_check()

    def _run_evidence_batch(
        self, run: Callable[[CallContext], Iterable[CheckEvidence]], rng: np.random.Generator
    ) -> Iterator[Checkpoint | CheckOutcome]:
        evidence: list[CheckEvidence] = []
        provisional: list[CheckEvidence] = []
        try:
            for item in run(self._create_context(rng)):
                if isinstance(item, ProvisionalVerdict):
                    provisional = [*evidence, *item.evidence]
                    timeout_seconds = EXPLANATION_TIMEOUT_MULTIPLIER * self.timeout_seconds
                    yield Checkpoint(build_outcome(provisional, self.alpha), timeout_seconds)
                else:
                    evidence.append(item)
        except CallBudgetExhausted:
            evidence = provisional or [self._describe_exhausted_budget()]
        except Exception as error:
            if not provisional:
                raise
            evidence = [*provisional, f"It was stopped by {type(error).__name__}: {error}"]
        yield build_outcome(evidence, self.alpha)

    def _build_replay_check(self, witness: dict[str, Any]) -> Check | None:
        """Return a check of the stored probe, or None for an aggregate's failure, which only a rerun reproduces."""
        body = self.spec.body
        if witness.get(CALL_ERROR_KEY):
            body = partial(ValidOutputProperty, adapter=self.adapter)
        elif isinstance(body, Aggregate):
            return None

        def replay_witness(context: CallContext) -> Iterable[CheckEvidence]:
            context.remaining_call_count = None
            return PropertyRunner(body(context)).replay_witness(witness)

        batch = Batch(self.spec.id, partial(self._run_evidence_batch, replay_witness), self.timeout_seconds)
        return self._assemble_check([batch], _read_outcome)

    def _describe_exhausted_budget(self) -> VerdictEvidence:
        return VerdictEvidence(
            "inconclusive", f"It needs about {self.spec.cost.call_count:,} calls of its own: raise max_calls."
        )


def _read_outcome(outputs: list[Any]) -> CheckOutcome:
    return CheckOutcome.model_validate(outputs[0])
