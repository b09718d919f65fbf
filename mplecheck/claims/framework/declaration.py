"""``@claim``: a statement, its test instances, and its expected verdict."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from mplecheck.checks import PROFILES, Batch, Check, CheckMetadata, CheckOutcome, Settings
from mplecheck.checks.records import CheckKind, ErratumGrade, Verdict
from mplecheck.checks.strength import compute_verdict_and_strength, mark_strength_empty
from mplecheck.claims.framework import search
from mplecheck.claims.framework.cases import Case, cases
from mplecheck.claims.framework.search import InstanceBuilder, StatementFunction
from mplecheck.errors import InputError
from mplecheck.simulation import Simulation
from mplecheck.usercode.loading import get_signature

Plan = Simulation | Mapping[Any, Simulation]
Planner = Plan | Callable[[Settings], Plan]
InstanceFactory = Callable[[], Iterable[Any]]

_EXPECTED_VERDICT_BY_KIND: dict[str, Verdict | None] = {
    "claim": "holds",
    "erratum": "refuted",
    "control": "refuted",
    "measurement": None,
}
_INSTANCES_PER_BATCH = 500
_AS_PRINTED_SUFFIX = ".as-printed"


@dataclass(frozen=True)
class Claim:
    """The object that ``@claim`` returns for a decorated function."""

    metadata: CheckMetadata
    function: Callable[..., Any]
    over: InstanceBuilder | None = None
    each: InstanceFactory | None = None
    simulate: Planner | None = None
    effort: float = 1.0
    why_weak: str = ""
    profiles: Sequence[str] = PROFILES
    variants: list[Claim] = field(default_factory=list)

    def __post_init__(self) -> None:
        prefix = f"claim {self.metadata.id!r}"
        if self.simulate is not None and (self.over is not None or self.each is not None):
            raise InputError(f"{prefix}: simulate cannot be combined with over or each")
        if self.over is not None and not callable(self.over):
            raise InputError(
                f"{prefix}: over must be mc.cases(...), not {type(self.over).__name__}; "
                "for a list of instances, write each=lambda: [...]"
            )
        if self.over is cases:  # type: ignore[comparison-overlap]
            raise InputError(f"{prefix}: over is the function mc.cases itself; call it, as in over=mc.cases()")
        if callable(self.simulate) and not _can_take_one_argument(self.simulate):
            raise InputError(
                f"{prefix}: a callable simulate must take one argument, the settings; "
                "wrap a draw function, as in simulate=mc.Simulation(draw, replicates)"
            )
        if self.each is not None and not callable(self.each):
            raise InputError(
                f"{prefix}: each must be a function that lists the instances, not {type(self.each).__name__}; "
                "write each=lambda: [...]"
            )
        if not self.effort > 0:
            raise InputError(f"{prefix}: effort must be positive, not {self.effort!r}")

    def __repr__(self) -> str:
        return f"Claim({self.metadata.id!r}, {self.metadata.kind})"

    def control(
        self,
        name: str,
        hypotheses: str = "",
        *,
        title: str = "",
        over: InstanceBuilder | None = None,
        each: InstanceFactory | None = None,
        simulate: Planner | None = None,
    ) -> Claim:
        """Run the same function on instances outside the hypotheses, where it must be refuted.

        If it holds there too, the check cannot distinguish the two instance sets, and the claim's strength is *empty*.

        Parameters
        ----------
        name : str
            The control's id is ``"<claim id>.<name>"``.
        hypotheses : str
            A description of the instances.
        title : str
            A short title for the report.
        over, each, simulate
            The instances, as for ``claim``.

        Returns
        -------
        Claim
            The control, which runs whenever the claim runs.

        Examples
        --------
        >>> from mplecheck import at_least, cases
        >>> @claim("mine.up", over=cases(weights="unit", max_clauses=0, beta=(0, 1), h=(0, 1)))
        ... def check_mean_spin(case):
        ...     return at_least("mean spin", case.law.magnetization, 0)
        >>> check_mean_spin.control("negative-field", over=cases(max_clauses=0, h=(-1, 0)))
        Claim('mine.up.negative-field', control)
        """
        if over is None and each is None and simulate is None:
            raise InputError(f"control {name!r} has no instances: pass one of over, each or simulate")
        return self.add_variant(
            f".{name}",
            kind="control",
            title=title,
            statement=f"The check of {self.metadata.id}, on instances where it must fail.",
            hypotheses=hypotheses,
            over=over,
            each=each,
            simulate=simulate,
        )

    def add_variant(self, suffix: str, **changes: Any) -> Claim:
        """Add and return a variant of a built-in claim, with `suffix` appended to its id.

        `changes` may override any field of the claim or of its metadata.
        """
        metadata_changes = {name: changes.pop(name) for name in CheckMetadata.model_fields if name in changes}
        inherited_metadata = self.metadata.model_dump(exclude={"headline", "related"})
        if "kind" in metadata_changes:
            inherited_metadata["expected"] = _EXPECTED_VERDICT_BY_KIND[metadata_changes["kind"]]
        if metadata_changes.get("kind") == "control" and self.metadata.place:
            # The verdict "refuted" must not appear to apply to the theorem itself.
            inherited_metadata["place"] = f"Control for {self.metadata.place}"
        metadata_changes["id"] = self.metadata.id + suffix
        metadata_changes["related"] = [self.metadata.id, *metadata_changes.get("related", [])]
        changes.setdefault("why_weak", "")
        variant = replace(
            self, metadata=_validate_metadata(inherited_metadata | metadata_changes), variants=[], **changes
        )
        self.variants.append(variant)
        return variant

    def list_with_variants(self) -> list[Claim]:
        return [self, *(descendant for variant in self.variants for descendant in variant.list_with_variants())]

    def build_check(self, settings: Settings) -> Check:
        """Return the check, including its controls' batches so that its strength is independent of the selection."""
        main_check = self._build_check_without_controls(settings)
        control_checks = [
            variant._build_check_without_controls(settings)
            for variant in self.variants
            if variant.metadata.kind == "control" and settings.profile in variant.profiles
        ]

        def reduce_outputs(outputs: list[Any]) -> CheckOutcome:
            main_outputs, *outputs_by_control = _split_outputs(
                outputs, [check.batches for check in (main_check, *control_checks)]
            )
            outcome = main_check.compute_outcome(main_outputs, settings.alpha)
            for control, control_outputs in zip(control_checks, outputs_by_control):
                if (
                    outcome.verdict == "holds"
                    and control.compute_outcome(control_outputs, settings.alpha).verdict == "holds"
                ):
                    outcome = mark_strength_empty(outcome, f"Its control {control.id} passes too.")
            return self._append_why_weak(outcome)

        batches = [batch for check in (main_check, *control_checks) for batch in check.batches]
        return replace(main_check, batches=batches, reduce=reduce_outputs)

    def _append_why_weak(self, outcome: CheckOutcome) -> CheckOutcome:
        if not self.why_weak or outcome.strength not in ("loose", "empty"):
            return outcome
        return outcome.model_copy(update={"strength_detail": f"{outcome.strength_detail} {self.why_weak}"})

    def _build_check_without_controls(self, settings: Settings) -> Check:
        if self.simulate is not None:
            plan = self.simulate(settings) if callable(self.simulate) else self.simulate
            return self._build_simulation_check(plan, settings)
        if self.over is None and self.each is None:
            single_batch = Batch(self.metadata.id, partial(_evaluate_once, self.function))
            return Check(
                self.metadata, [single_batch], lambda outputs: CheckOutcome.model_validate(outputs[0]), is_seeded=False
            )
        batches = list(self._generate_search_batches(settings))
        is_seeded = self.over is not None
        # An instance from `each` may have any type, so its witness is replayed by evaluating all instances again.
        check = Check(self.metadata, batches, search.reduce_search_batches, is_seeded=is_seeded)
        return check if self.each is not None else replace(check, build_replay_check=self._build_replay_check)

    def _build_replay_check(self, witness: dict[str, Any]) -> Check:
        return Check.from_single_batch(self.metadata, lambda _: _replay_witness(self.function, witness))

    def _generate_search_batches(self, settings: Settings) -> Iterator[Batch]:
        if self.each is not None:
            yield Batch(self.metadata.id, partial(_run_exhaustive_batch, self.function, self.each))
        if self.over is not None:
            total_count = math.ceil(self.effort * settings.select_by_profile(75, 1000, 6000))
            for start_index in range(0, total_count, _INSTANCES_PER_BATCH):
                instance_count = min(_INSTANCES_PER_BATCH, total_count - start_index)
                yield Batch(
                    f"{self.metadata.id}/{start_index}",
                    partial(_run_search_batch, self.function, self.over, instance_count),
                )

    def _build_simulation_check(self, plan: Plan, settings: Settings) -> Check:
        simulations = dict(plan) if isinstance(plan, Mapping) else {"": plan}
        if not all(isinstance(simulation, Simulation) for simulation in simulations.values()):
            raise InputError(
                f"claim {self.metadata.id!r}: simulate must be mc.Simulation(draw, replicates) or a dict of them, "
                f"not {plan!r}"
            )
        batch_groups = [
            simulation.build_batches(f"{self.metadata.id}/{name}") for name, simulation in simulations.items()
        ]
        # A profile-dependent criterion receives the settings by declaring a parameter named `settings`.
        alpha_or_settings = settings if "settings" in get_signature(self.function).parameters else settings.alpha

        def reduce_outputs(outputs: list[Any]) -> CheckOutcome:
            output_groups = _split_outputs(outputs, batch_groups)
            draws = {
                name: simulation.join(group) for (name, simulation), group in zip(simulations.items(), output_groups)
            }
            return compute_verdict_and_strength(
                self.function(draws if isinstance(plan, Mapping) else draws[""], alpha_or_settings), settings.alpha
            )

        return Check(
            self.metadata, [batch for group in batch_groups for batch in group], reduce_outputs, is_statistical=True
        )


def _can_take_one_argument(function: Callable[..., Any]) -> bool:
    try:
        get_signature(function).bind(None)
    except TypeError:
        return False
    return True


def _split_outputs(outputs: list[Any], batch_groups: Sequence[Sequence[Batch]]) -> list[list[Any]]:
    """Split the concatenated `outputs` into one list for each of `batch_groups`."""
    output_iterator = iter(outputs)
    return [list(islice(output_iterator, len(group))) for group in batch_groups]


def _evaluate_once(function: Callable[[], Any], _: np.random.Generator) -> CheckOutcome:
    return compute_verdict_and_strength(function())


def _run_exhaustive_batch(
    statement: StatementFunction, list_instances: InstanceFactory, _: np.random.Generator
) -> search.SearchStatistics:
    return search.evaluate_instances(statement, list_instances())


def _run_search_batch(
    statement: StatementFunction, build_instance: InstanceBuilder, instance_count: int, rng: np.random.Generator
) -> search.SearchStatistics:
    return search.HillClimbingSearch(statement, build_instance, rng).run(instance_count)


def _replay_witness(statement: StatementFunction, witness: dict[str, Any]) -> Any:
    is_case = {"edges", "beta", "h"} <= witness.keys()
    return statement(Case.from_data(witness) if is_case else witness)


def _validate_metadata(fields: dict[str, Any]) -> CheckMetadata:
    try:
        return CheckMetadata(**fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"claim {fields['id']!r}: {first_error['loc'][0]}: {first_error['msg']}") from None


def claim(
    id: str,
    *,
    over: InstanceBuilder | None = None,
    each: InstanceFactory | None = None,
    simulate: Planner | None = None,
    effort: float = 1.0,
    title: str = "",
    statement: str | None = None,
    maths: str = "",
    hypotheses: str = "",
    source: str = "",
    place: str = "",
    headline: str = "",
    related: Sequence[str] = (),
    why_weak: str = "",
    kind: CheckKind = "claim",
    expected: Verdict | Literal["by kind"] | None = "by kind",
    grade: ErratumGrade | None = None,
    repair: str = "",
    effect: str = "",
) -> Callable[[Callable[..., Any]], Claim]:
    """Declare a claim: decorate a function that returns or yields comparisons, such as ``at_most(...)``.

    With none of ``over``, ``each`` and ``simulate``, the function takes no argument and runs once.

    Parameters
    ----------
    id : str
        Its name in reports and for ``-k``, such as "mine.symmetry".
    over : cases(...), optional
        The function takes one ``Case``, and returns None where the hypotheses fail. It runs on seeded instances,
        then on a hill-climbing search toward each bound. A witness is shrunk to few spins and round numbers.
    each : callable, optional
        Returns the instances to evaluate: a complete finite class, or extremal cases in addition to ``over``.
    simulate : Simulation or dict of them, or a function of the run's settings that returns one, optional
        The function takes ``(draws, alpha)``. The error rates of its ``mc.stats`` intervals may sum to ``alpha``.
    effort : float
        Scales the number of instances of ``over``.
    title : str
        A short title for the report.
    statement : str, optional
        The claim in prose; by default the function's docstring.
    maths : str
        The claim in LaTeX.
    hypotheses, source, place : str
        Its assumptions, the source paper, and its location in that paper, such as "Lemma 2".
    headline : str
        The topic under which it appears at the top of the report.
    related : sequence of str
        The ids of results that the report should link to it.
    why_weak : str
        Shown if the check is loose or empty: why no stronger check is feasible.
    kind : {"claim", "erratum", "control", "measurement"}
        A claim should hold, an erratum or a control should be refuted, and a measurement cannot fail a run.
    expected : verdict or None
        Overrides the expected verdict of ``kind``.
    grade : {"false as stated", "needs a hypothesis", "gap in the proof", "misprint"}, optional
        For an erratum, the category of the error.
    repair, effect : str
        For an erratum, the corrected statement, and the consequence for the paper's main theorem.

    Returns
    -------
    callable
        A decorator, which returns a ``Claim``. Pass that, or its file, to ``mc.run(claims=...)``.

    Examples
    --------
    >>> from mplecheck import cases, equal, run
    >>> @claim("mine.symmetry", over=cases(max_clauses=0))
    ... def check_symmetry(case):
    ...     "With no field and no formula, every spin is a fair coin."
    ...     return equal("mean spin", case.law.magnetization, 0)
    >>> [result] = run(profile="quick", claims=[check_symmetry], select="mine.", workers=0).results
    >>> result.verdict, result.strength
    ('holds', 'identity')
    """
    if not isinstance(id, str) or not id:
        raise InputError(f'id must be a non-empty string, not {id!r}: write @claim("mine.name", ...)')
    related_ids = [related] if isinstance(related, str) else list(related)
    if id.endswith(_AS_PRINTED_SUFFIX):
        related_ids.insert(0, id.removesuffix(_AS_PRINTED_SUFFIX))
    metadata_fields = {
        "id": id,
        "title": title,
        "maths": maths,
        "hypotheses": hypotheses,
        "source": source,
        "place": place,
        "headline": headline,
        "related": related_ids,
        "kind": kind,
        "expected": _EXPECTED_VERDICT_BY_KIND.get(kind) if expected == "by kind" else expected,
        "grade": grade,
        "repair": repair,
        "effect": effect,
    }

    def decorate_function(function: Callable[..., Any]) -> Claim:
        statement_text = " ".join((inspect.getdoc(function) or "").split()) if statement is None else statement
        return Claim(
            _validate_metadata(metadata_fields | {"statement": statement_text}),
            function,
            over,
            each,
            simulate,
            effort,
            why_weak,
        )

    return decorate_function
