"""The summary and the grouping of results that all formats share."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import get_args

from mplecheck.checks import Fault, Report, Result
from mplecheck.checks.records import ErratumGrade, Strength
from mplecheck.formatting import format_count
from mplecheck.options.subjects import SUBJECTS
from mplecheck.render.formatting import is_audit, is_skipped

# The first matching prefix determines the group of an id.
_GROUP_TITLES = {
    "truncated.": "Ising models under hard constraints",
    "glass.": "Joint estimation in spin glasses",
    "reference.": "Known results",
    "estimator.": "The estimator",
    "sampler.": "The sampler",
    "samples.": "The draws",
    "solver.": "The solver",
    "learner.": "The learner",
    "audit.fit.": "Tests of fit",
    "audit.truncated.": "Hypotheses of the truncated paper",
    "audit.glass.": "Hypotheses of the spin-glass paper",
    "audit.": "How the estimate behaves on this instance",
}
# In proof order: the first two imply the third.
_TOPIC_ORDER = ["Variance bound", "½-fatness", "Consistency"]
_USER_CLAIMS_TITLE = "Your claims"
_AUDIT_PREFIX_ORDER = ["audit.fit.", "audit.", "audit.truncated.", "audit.glass."]
_CONFORMANCE_ID_PREFIXES = tuple(f"{name}." for name in SUBJECTS)
# Singular and plural.
_STRENGTH_LABELS = {
    "identity": ("as an identity", "as identities"),
    "sharp": ("sharp", "sharp"),
    "loose": ("loose", "loose"),
    "empty": ("empty", "empty"),
}


def get_group_title(id: str) -> str:
    return next((title for prefix, title in _GROUP_TITLES.items() if id.startswith(prefix)), _USER_CLAIMS_TITLE)


def group_results(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Group `results` by title, in planning order. In an audit, the papers' hypotheses come last."""
    groups: dict[str, list[Result]] = {_GROUP_TITLES[prefix]: [] for prefix in _AUDIT_PREFIX_ORDER}
    for result in results:
        groups.setdefault(get_group_title(result.id), []).append(result)
    return {title: group for title, group in groups.items() if group}


def has_leading_answers(report: Report) -> bool:
    """Return whether the answers precede the status: `report` has answers, passed, and holds only measurements."""
    has_only_measurements = all(result.expected is None for result in report.results)
    return bool(report.overview.answers) and report.passed and has_only_measurements


def group_headlines(report: Report) -> dict[str, list[Result]]:
    """Return the headline results of `report`, by topic."""
    topics: dict[str, list[Result]] = {}
    for result in report.results:
        if result.headline and not is_skipped(result):
            topics.setdefault(result.headline, []).append(result)
    return dict(sorted(topics.items(), key=lambda topic: _get_topic_index(topic[0])))


def _get_topic_index(topic: str) -> int:
    return _TOPIC_ORDER.index(topic) if topic in _TOPIC_ORDER else len(_TOPIC_ORDER)


def group_errata(report: Report) -> dict[str, list[Result]]:
    """Return the confirmed errata by grade, in descending severity."""
    confirmed_errata = [result for result in report.results if result.kind == "erratum" and not result.surprising]
    confirmed_errata.sort(key=lambda result: (get_group_title(result.id), result.place))
    grades = sorted(get_args(ErratumGrade), key=lambda grade: grade == "misprint")
    by_grade = {grade: [result for result in confirmed_errata if result.grade == grade] for grade in grades}
    return {grade: group for grade, group in by_grade.items() if group}


def map_related_results(report: Report) -> dict[str, list[Result]]:
    """Map each id to the results that it references or that reference it."""
    by_id = {result.id: result for result in report.results}
    links: dict[str, dict[str, Result]] = {id: {} for id in by_id}
    for result in report.results:
        for related_id in result.related:
            if related_id in by_id:
                links[result.id][related_id] = by_id[related_id]
                links[related_id][result.id] = result
    return {id: list(related_results.values()) for id, related_results in links.items()}


def list_ungrouped_unexpected(report: Report) -> list[Result]:
    """Return the unexpected results that belong to no fault."""
    fault_result_ids = {id for fault in report.overview.faults for id in fault.ids}
    return [result for result in report.surprises if result.id not in fault_result_ids]


def list_unfinished_ids(report: Report) -> list[str]:
    """Return the planned ids that have no result in a partial run."""
    finished_ids = {result.id for result in report.results}
    return [id for id in report.planned if id not in finished_ids]


def format_faults_heading(report: Report) -> str:
    return format_count(len(report.overview.faults), "fault", "distinct faults")


def format_fault_label(report: Report, fault: Fault) -> str:
    label = "Cause" if fault.explained else "Cause not found"
    return f"Known. {label}" if _is_known_fault(report, fault) else label


def _is_known_fault(report: Report, fault: Fault) -> bool:
    """Return whether every check that `fault` fails is listed as a known failure."""
    return set(fault.ids) <= {result.id for result in report.known_failures}


def get_rerun_command(report: Report, fault: Fault) -> str:
    """Return the command that reproduces `fault` on its smallest input."""
    return next((result.rerun for result in report.results if result.id == fault.ids[0]), "")


def list_advisory_results(report: Report) -> list[Result]:
    """Return the refuted conformance checks that the declaration permits, such as slow mixing."""
    conformance_results = (result for result in report.results if result.id.startswith(_CONFORMANCE_ID_PREFIXES))
    return [result for result in conformance_results if result.expected is None and result.verdict == "refuted"]


def generate_baseline_notes(report: Report) -> Iterator[str]:
    """Yield sentences on the baseline comparison and on known failures."""
    if report.baseline:
        yield report.baseline.sentence
    elif report.differences == []:
        # Schema 1 did not record what was compared.
        yield "No difference from the baseline."
    if report.known_failures:
        yield f"Failing as known: {', '.join(result.id for result in report.known_failures)}."


def format_result_counts(report: Report) -> list[str]:
    """Return the result counts by kind, as phrases. Audit results are excluded, since the answers summarize them."""
    executed_results = [result for result in report.results if not is_skipped(result) and not is_audit(result)]
    return list(_generate_count_texts(executed_results))


def _generate_count_texts(executed_results: list[Result]) -> Iterator[str]:
    def filter_by_kind(kind: str) -> list[Result]:
        return [result for result in executed_results if result.kind == kind]

    def format_expected_count(results: list[Result]) -> str:
        return f"{sum(1 for result in results if _has_expected_verdict(result))} of {len(results)}"

    if claims := filter_by_kind("claim"):
        is_conformance = all(result.id.startswith(_CONFORMANCE_ID_PREFIXES) for result in claims)
        predicate = "checks pass" if is_conformance else "claims hold"
        yield f"{format_expected_count(claims)} {predicate}{_format_strength_counts(claims)}"
    if erratum_results := filter_by_kind("erratum"):
        yield f"{format_expected_count(erratum_results)} errata are confirmed"
    if controls := filter_by_kind("control"):
        yield f"{format_expected_count(controls)} controls fail, as they must"
    if measurements := [result for result in filter_by_kind("measurement") if result.verdict != "error"]:
        yield format_count(len(measurements), "measurement was made", "measurements were made")


def _has_expected_verdict(result: Result) -> bool:
    """Return whether `result` counts as a pass. A known failure is expected, but does not count."""
    return result.verdict == result.expected and not result.excused


def _format_strength_counts(claims: list[Result]) -> str:
    counts = Counter(result.strength for result in claims if result.verdict == "holds")
    count_texts = [format_count(counts[name], *_STRENGTH_LABELS[name]) for name in get_args(Strength) if counts[name]]
    return f": {', '.join(count_texts)}" if count_texts else ""
