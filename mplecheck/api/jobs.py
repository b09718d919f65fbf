"""A job is a set of checks, with the data that identifies it in a rerun command, a journal or a witness."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from mplecheck.api.hashing import hash_function, hash_model_data, hash_values
from mplecheck.checks import Batch, Check, Overview, Result, Settings
from mplecheck.errors import InputError
from mplecheck.model import Model, require_model
from mplecheck.options import format_flags
from mplecheck.runner.sources import hash_file
from mplecheck.stats import share_of
lazy from mplecheck.claims import SOURCES_NOTE, collect_claims, list_built_in_claims
lazy from mplecheck.conformance.subjects.sampler.stored_draws import (
    build_stored_draw_checks,
    build_stored_draws_overview,
)


@dataclass(frozen=True)
class Job:
    title: str
    build_checks: Callable[[Settings], Iterable[Check]]
    record: dict[str, Any]
    """The description stored in the report and its witnesses. Its ``kind`` is the name of the command."""
    command: Sequence[str] | str
    """The arguments of ``mplecheck`` that run the job or, if there are none, the prefix of a Python call."""
    content_hash: str = ""
    """A hash of the user's data and target code. The journal adds the digests of imported modules."""
    notes: Sequence[str] = ()
    build_overview: Callable[[Sequence[Result]], Overview] = lambda _: Overview()
    """Summarizes the available results, which are a subset after a selection or an interruption."""
    build_pilot_batch: Callable[[Settings, Callable[[str], bool]], Batch] | None = None
    """Builds the pilot batch from the settings and the id filter. Its output is advice, or None."""
    redact_secrets: Callable[[str], str] = str
    """Removes the user's secrets from the output of a failing program."""
    has_hidden_arguments: bool = False
    """Whether ``command`` leaves out arguments that may be secrets."""
    witness: dict[str, Any] | None = None
    """The stored input, if the job replays one."""

    def compute_key(self, settings: Settings) -> str:
        """Return a digest that is equal for two runs of the same command, even if its files were edited in between."""
        is_named_by_command = not isinstance(self.command, str) and not self.has_hidden_arguments
        input_hash = None if is_named_by_command else self.content_hash
        return hash_values(self.command, str(Path.cwd()), settings, input_hash, self.witness)

    def plan_checks(self, settings: Settings) -> list[Check]:
        """Return all checks before selection, after validating their ids and the error budget."""
        checks = list(self.build_checks(settings))
        if duplicate_ids := [id for id, count in Counter(check.id for check in checks).items() if count > 1]:
            raise InputError(f"two claims have the id {duplicate_ids[0]!r}")
        share_of(settings.false_alarm, len([check for check in checks if check.is_statistical]))
        return checks

    def format_rerun_command(self, check_id: str, settings: Settings) -> str:
        options = asdict(settings)
        if settings.false_alarm == Settings.false_alarm:
            del options["false_alarm"]
        if isinstance(self.command, str):
            keywords = ", ".join(f"{name}={value!r}" for name, value in options.items())
            return f"{self.command}, select={check_id!r}, {keywords})"
        return shlex.join(
            ["mplecheck", *self.command, *format_flags(options), "-k", check_id, "--out", "reports/rerun"]
        )


def build_claims_job(claims: Any = ()) -> Job:
    """Return the job that checks the user's `claims`, followed by the built-in claims."""
    is_collection = isinstance(claims, Iterable) and not isinstance(claims, str)
    claim_sources = [item for item in (claims if is_collection else [claims]) if item is not None]
    claim_paths = [str(item) for item in claim_sources if isinstance(item, str | PathLike)]
    claim_objects = [item for item in claim_sources if not isinstance(item, str | PathLike)]
    # Hash each file before importing it, so that an edit in between is detected.
    content_hash = hash_values([hash_file(path) for path in claim_paths], hash_function(claim_objects))
    user_claims = collect_claims(claim_sources)
    all_claims = [*user_claims, *list_built_in_claims()]
    return Job(
        title="Claims of the two papers, and yours" if user_claims else "Claims of the two papers",
        build_checks=lambda settings: [
            claim.build_check(settings) for claim in all_claims if settings.profile in claim.profiles
        ],
        record={"kind": "run", "claims": claim_paths},
        command="mc.run(claims=claims" if claim_objects else ["run", *format_flags({"claims": claim_paths})],
        content_hash=content_hash,
        notes=[SOURCES_NOTE],
    )


def build_stored_draws_job(model: Model, spins: Any, beta: Any, h: Any, is_chain: bool) -> Job:
    rows = require_model(model, "check_samples").to_spin_array(spins)
    model.law(beta, h)  # Raises InputError for invalid parameters before they are formatted.
    scalar_texts = {name: f"{value:g}" for name, value in {"β": beta, "h": h}.items() if isinstance(value, Real)}
    parameter_text = ", ".join(f"{name} = {value}" for name, value in scalar_texts.items())
    arguments = [str(value) if isinstance(value, Real) else name for name, value in {"beta": beta, "h": h}.items()]
    return Job(
        title=f"{len(rows):,} draws at {parameter_text or 'the given parameters'}",
        build_checks=partial(build_stored_draw_checks, model, rows, beta, h, is_chain),
        record={"kind": "samples"},
        command=f"mc.check_samples(model, spins, {', '.join(arguments)}, chain={is_chain}",
        content_hash=hash_model_data(model, rows, beta, h, is_chain),
        build_overview=build_stored_draws_overview,
    )
