"""Run checks and yield their results as they finish."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, MutableMapping, Sequence
from contextlib import closing

from mplecheck.checks import Batch, Check, CheckOutcome, Result, Settings
from mplecheck.runner.backends import Backend
from mplecheck.runner.journal import Journal
from mplecheck.runner.serialization import deserialize_output
from mplecheck.runner.worker import format_exception
from mplecheck.usercode.open_files import OPEN_FILES

ProgressCallback = Callable[[int, int], None]
"""Called with the number of completed batches and the total number."""


def execute_checks(
    checks: Sequence[Check],
    settings: Settings,
    backend: Backend,
    outputs: MutableMapping[str, str],
    report_progress: ProgressCallback | None = None,
) -> Generator[Result]:
    """Run `checks` on `backend`, and yield each result as it completes.

    `outputs` maps the keys of completed batches to their serialized outputs, and receives each new output.
    """
    journal = outputs if isinstance(outputs, Journal) else None
    journal_results = {} if journal is None else journal.results
    yield from [journal_results[check.id] for check in checks if check.id in journal_results]
    pending = _PendingBatches(
        [check for check in checks if check.id not in journal_results], completed_keys=set(outputs)
    )
    durations = {} if journal is None else journal.durations
    dependent_counts = Counter(batch.key for check in checks for batch in check.batches)
    batch_count = len(dependent_counts)

    def add_duration(result: Result, check: Check, reduction_seconds: float = 0.0) -> Result:
        batch_seconds = sum(durations.get(batch.key, 0.0) / dependent_counts[batch.key] for batch in check.batches)
        return result.model_copy(update={"duration_seconds": round(batch_seconds + reduction_seconds, 6)})

    def finalize_check(check: Check) -> Result:
        start_time = time.perf_counter()
        result = _reduce_outputs(check, settings, outputs)
        result = add_duration(result, check, time.perf_counter() - start_time)
        released_keys = pending.remove_check(check)
        # An error is not journaled, so a resumed run retries the check.
        if journal is not None and result.verdict != "error":
            journal.record_result(result, released_keys)
        return result

    yield from map(finalize_check, pending.list_ready_checks())
    with closing(
        backend(pending.batches, settings, lambda batch: bool(pending.list_dependent_checks(batch)))
    ) as outcomes:
        for completed_count, (batch, outcome) in enumerate(outcomes, start=batch_count - len(pending.batches) + 1):
            if journal is not None:
                journal.record_sources(outcome.sources)
            durations[batch.key] = outcome.duration_seconds
            if outcome.output is not None:
                outputs[batch.key] = outcome.output
                yield from map(finalize_check, pending.complete_batch(batch))
            else:
                for check in pending.list_dependent_checks(batch):
                    pending.remove_check(check)
                    error_outcome = CheckOutcome(verdict="error", summary=outcome.error or "")
                    yield add_duration(build_result(check, error_outcome, settings), check)
            if report_progress:
                report_progress(completed_count, batch_count)


class _PendingBatches:
    """The unfinished checks and the batches that they depend on. Several checks may share a batch."""

    def __init__(self, checks: Sequence[Check], completed_keys: set[str]) -> None:
        self._checks = checks
        self._missing_keys = {check.id: {batch.key for batch in check.batches} - completed_keys for check in checks}
        self._dependent_checks: dict[str, dict[str, Check]] = defaultdict(dict)
        batches_by_key = {}
        for check in checks:
            for batch in check.batches:
                self._dependent_checks[batch.key][check.id] = check
                if batch.key not in completed_keys:
                    batches_by_key[batch.key] = batch
        self.batches = list(batches_by_key.values())

    def list_ready_checks(self) -> list[Check]:
        """Return the checks that have no missing batch."""
        return [check for check in self._checks if not self._missing_keys[check.id]]

    def list_dependent_checks(self, batch: Batch) -> list[Check]:
        return list(self._dependent_checks[batch.key].values())

    def complete_batch(self, batch: Batch) -> list[Check]:
        for check in self.list_dependent_checks(batch):
            self._missing_keys[check.id].remove(batch.key)
        return [check for check in self.list_dependent_checks(batch) if not self._missing_keys[check.id]]

    def remove_check(self, check: Check) -> list[str]:
        """Remove `check`, and return the keys of its batches that no other check depends on."""
        for batch in check.batches:
            self._dependent_checks[batch.key].pop(check.id, None)
        return [batch.key for batch in check.batches if not self._dependent_checks[batch.key]]


def _reduce_outputs(check: Check, settings: Settings, outputs: MutableMapping[str, str]) -> Result:
    try:
        with OPEN_FILES.record():
            check_outcome = check.compute_outcome(
                [deserialize_output(outputs[batch.key]) for batch in check.batches], settings.alpha
            )
    except (Exception, SystemExit) as error:
        check_outcome = CheckOutcome(verdict="error", summary=format_exception(error))
    return build_result(check, check_outcome, settings)


def build_result(check: Check, check_outcome: CheckOutcome, settings: Settings) -> Result:
    """Build the Result of `check`. All results pass through here, so approximate evidence never fails a run."""
    result = Result(
        **dict(check.metadata),
        **dict(check_outcome),
        false_alarm=settings.alpha if check.is_statistical else None,
        instances=f"{settings.profile}, seed {settings.seed}" if check.is_seeded else settings.profile,
    )
    if result.evidence == "approximate" and result.contradicts:
        summary = f"{result.summary} The evidence is approximate, so this is a doubt and not a verdict."
        return result.model_copy(update={"verdict": "inconclusive", "summary": summary})
    return result
