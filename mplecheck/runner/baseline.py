"""Compare a run with a stored baseline.

A statistical figure has changed when its two intervals are disjoint. That is a false positive only if one interval does
not cover the true value, which the error budgets of the two runs already bound, so it needs no further budget.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from mplecheck.checks import Baseline, Difference, Report, Result
from mplecheck.errors import InputError

# These tolerate another processor's rounding errors, even after a finite difference amplifies them.
_RELATIVE_TOLERANCE = 1e-7
_ABSOLUTE_TOLERANCE = 1e-9
_FIT_TEST_ID_PREFIX = "audit.fit."
_USER_DATA_JOB_KINDS = ("audit", "samples")


def require_comparable(baseline: Report, name: str, planned_ids: Collection[str]) -> None:
    """Raise InputError if no check in `planned_ids` could differ from `baseline`, or if `baseline` is partial."""
    if baseline.partial:
        raise InputError(f"{name} is a partial report; as a baseline it would hide the checks that it lacks")
    shared_results = [old for old in baseline.results if old.id in planned_ids]
    message_prefix = f"nothing can be compared with the baseline {name} ({baseline.title})"
    if not shared_results:
        raise InputError(f"{message_prefix}: it holds none of the checks of this run")
    if all(map(_get_uncontrolled_error_reason, shared_results)):
        raise InputError(f"{message_prefix}: {_get_uncontrolled_error_reason(shared_results[0])}")


def compare_with_baseline(report: Report, baseline: Report, name: str, is_selected: Callable[[str], bool]) -> Report:
    """Return `report` with its differences from `baseline`. Deselected and unreached checks are not differences."""
    run_pair = _RunPair(baseline, report)
    baseline_results = {old.id: old for old in baseline.results}
    differences: list[Difference] = []
    unchanged_ids = []
    same_verdict = {}
    not_comparable = {}
    for new in report.results:
        if (old := baseline_results.get(new.id)) is None:
            continue
        if reason := run_pair.get_incomparable_reason(old, new):
            not_comparable[new.id] = reason
        elif result_differences := list(run_pair.find_differences(old, new)):
            differences += result_differences
        elif reason := run_pair.get_incomparable_figures_reason(old, new):
            same_verdict[new.id] = reason
        else:
            unchanged_ids.append(new.id)
    differences += _find_removed_checks(baseline, report, is_selected)
    comparison = Baseline(
        name=name,
        unchanged=unchanged_ids,
        changed=list(dict.fromkeys(difference.id for difference in differences)),
        new=[result.id for result in report.results if result.id not in baseline_results],
        same_verdict=same_verdict,
        not_comparable=not_comparable,
        versions=run_pair.changed_versions,
    )
    return report.model_copy(update={"baseline": comparison, "differences": differences})


def _get_uncontrolled_error_reason(result: Result) -> str | None:
    """Return why `result` can differ between correct runs with a probability outside the error budget, or None."""
    if result.evidence == "approximate":
        return "approximate evidence cannot fail a run"
    is_outside_budget = result.evidence == "statistical" and result.false_alarm is None
    if is_outside_budget or result.id.startswith(_FIT_TEST_ID_PREFIX):
        return "a measurement at an ordinary level cannot fail a run"
    return None


def _find_removed_checks(baseline: Report, report: Report, is_selected: Callable[[str], bool]) -> Iterator[Difference]:
    for old in baseline.results:
        if is_selected(old.id) and old.id not in report.planned and not old.id.startswith(_FIT_TEST_ID_PREFIX):
            yield Difference(id=old.id, change="vanished", detail=f"was {old.verdict}, and no longer runs")


def _get_software_versions(report: Report) -> dict[str, str]:
    versions = report.provenance.get("versions")
    return {name: str(version) for name, version in versions.items()} if isinstance(versions, dict) else {}


@dataclass(frozen=True)
class _RunPair:
    """The baseline and the current run, whose settings and versions determine which results are comparable."""

    old: Report
    new: Report

    @property
    def changed_versions(self) -> dict[str, tuple[str, str]]:
        old_versions = _get_software_versions(self.old)
        new_versions = _get_software_versions(self.new)
        return {
            name: (old_versions[name], new_versions[name])
            for name in new_versions
            if name in old_versions and old_versions[name] != new_versions[name]
        }

    @property
    def _is_different_release(self) -> bool:
        return self.old.migrated_from == 1 or "mplecheck" in self.changed_versions

    @property
    def _uses_user_data(self) -> bool:
        """Whether the user supplies the instance, so that the profile and seed decide only Monte Carlo error."""
        job = self.new.provenance.get("job")
        return isinstance(job, dict) and job.get("kind") in _USER_DATA_JOB_KINDS

    @property
    def _is_different_profile(self) -> bool:
        """Whether a different profile chose different instances."""
        return not self._uses_user_data and self.old.provenance.get("profile") != self.new.provenance.get("profile")

    def _has_same_instances(self, old: Result, new: Result) -> bool:
        return self._uses_user_data or old.instances == new.instances

    def get_incomparable_reason(self, old: Result, new: Result) -> str | None:
        has_new_expectation = old.expected != new.expected and not new.known_failure
        if self._is_different_release and has_new_expectation:
            return "this release of mplecheck expects another verdict"
        # A declaration determines that a check is not applicable, whatever its previous evidence type.
        is_out_of_scope = new.verdict == "not-applicable" and not new.id.startswith(_FIT_TEST_ID_PREFIX)
        return None if is_out_of_scope else _get_uncontrolled_error_reason(new) or _get_uncontrolled_error_reason(old)

    def get_incomparable_figures_reason(self, old: Result, new: Result) -> str | None:
        if not old.figures:
            return None
        if self._is_different_profile:
            return f"the baseline has the profile {self.old.provenance.get('profile')}"
        if self._may_have_new_instances(old, new) or (
            self._is_different_release and old.figures.keys() - new.figures.keys()
        ):
            return "the baseline is from another release of mplecheck"
        if not old.intervals and not self._has_same_instances(old, new):
            return f"the baseline has the seed {self.old.seed}"
        if not old.intervals and not old.evidence == new.evidence == "exact":
            return "they are random, and have no intervals"
        return None

    def _may_have_new_instances(self, old: Result, new: Result) -> bool:
        """Return whether another release may have chosen other instances, through its generators or hypotheses."""
        is_seeded = old.instances != self.old.provenance.get("profile")
        return self._is_different_release and (is_seeded or old.hypotheses != new.hypotheses)

    def find_differences(self, old: Result, new: Result) -> Iterator[Difference]:
        if _has_verdict_changed(old, new):
            yield Difference(id=new.id, change="verdict", detail=f"was {old.verdict}, is now {new.verdict}")
        elif not self._is_different_profile and not self._may_have_new_instances(old, new):
            yield from _find_disjoint_intervals(old, new)
            is_exactly_comparable = old.evidence == new.evidence == "exact" and self._has_same_instances(old, new)
            if is_exactly_comparable:
                yield from _find_changed_figures(old, new)
            if not self._is_different_release:
                # A check may report an interval only if some event was sampled, so a run with other draws can lack it.
                has_same_draws = old.instances == new.instances
                missing_labels = old.intervals.keys() - new.intervals.keys() if has_same_draws else set()
                missing_labels |= old.figures.keys() - new.figures.keys() if is_exactly_comparable else set()
                for label in sorted(missing_labels):
                    yield Difference(id=new.id, change="vanished", detail=f"the figure '{label}' is no longer measured")


def _has_verdict_changed(old: Result, new: Result) -> bool:
    verdicts = {old.verdict, new.verdict}
    # Whether a measurement is conclusive is random, and no error budget bounds that probability.
    is_random_change = (
        new.expected is None and "inconclusive" in verdicts and not verdicts & {"error", "not-applicable"}
    )
    return old.verdict != new.verdict and not is_random_change


def _find_disjoint_intervals(old: Result, new: Result) -> Iterator[Difference]:
    for label, (old_low, old_high) in old.intervals.items():
        new_low, new_high = new.intervals.get(label, (old_low, old_high))
        if new_low > old_high or new_high < old_low:
            detail = f"{label} was {old_low:.4g} to {old_high:.4g}, is now {new_low:.4g} to {new_high:.4g}"
            yield Difference(id=new.id, change="statistical figure", detail=detail)


def _find_changed_figures(old: Result, new: Result) -> Iterator[Difference]:
    for label, old_value in old.figures.items():
        new_value = new.figures.get(label, old_value)
        are_both_nan = math.isnan(old_value) and math.isnan(new_value)
        if not (
            are_both_nan or math.isclose(old_value, new_value, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE)
        ):
            yield Difference(
                id=new.id, change="exact figure", detail=f"{label} was {old_value:.10g}, is now {new_value:.10g}"
            )
