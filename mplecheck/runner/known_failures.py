"""Known failures: a refutation is expected, and a crash or a pass fails the run."""

from collections.abc import Callable, Iterable, Sequence

from mplecheck.checks import Check, Result
from mplecheck.errors import InputError


def match_known_failures(
    patterns: Iterable[str], checks: Sequence[Check], is_match: Callable[[str, str], bool]
) -> dict[str, str]:
    """Map each check id that `patterns` match to its pattern. A pattern that equals an id matches only that id."""
    check_ids = [check.id for check in checks if check.metadata.expected == "holds"]
    patterns_by_id: dict[str, str] = {}
    for pattern in patterns:
        matching_ids = (
            [pattern] if pattern in check_ids else [check_id for check_id in check_ids if is_match(check_id, pattern)]
        )
        # An unset shell variable expands to an empty pattern, which would match every id.
        if not pattern or not matching_ids:
            raise InputError(f"the known failure {pattern!r} names no check that is expected to hold")
        patterns_by_id |= dict.fromkeys(matching_ids, pattern)
    return patterns_by_id


def mark_known_failure(result: Result) -> Result:
    if result.crashed:
        summary = f"{result.summary} A known failure does not excuse a crash."
        return result.model_copy(update={"known_failure": True, "summary": summary})
    summary = result.summary
    if result.verdict == "holds":
        summary = f"It is listed as a known failure, but now passes; take it off the list. {summary}"
    return result.model_copy(update={"known_failure": True, "expected": "refuted", "summary": summary})
