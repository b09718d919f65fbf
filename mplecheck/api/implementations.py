"""Build jobs that check an implementation, given as a callable, a ``FILE.py:NAME`` target or a command."""

import inspect
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from mplecheck.api.hashing import hash_function, hash_values
from mplecheck.api.jobs import Job
from mplecheck.api.programs import REDACTED_PLACEHOLDER, Program
from mplecheck.conformance import Declaration, SystemUnderTest, load_subject
from mplecheck.conformance.declaration import INFERRED_OPTIONS
from mplecheck.conformance.execution.system import load_target, read_declaration
from mplecheck.errors import InputError
from mplecheck.options import format_flags
from mplecheck.options.definition import StrPath
from mplecheck.runner.backends import require_posix
from mplecheck.runner.pickling import pickle_callable
from mplecheck.runner.pool import Pool
from mplecheck.runner.serialization import deserialize_output, serialize_output
from mplecheck.runner.sources import hash_file
from mplecheck.usercode.remote import RemoteFunction

_MIN_LOAD_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class _ImplementationIdentity:
    name: str
    locator: dict[str, str]
    """``target`` and optionally ``python``, or ``command``. Empty if the command line cannot refer to it."""
    content_hash: str
    explicit_options: Collection[str]
    """Options that a rerun must repeat even at their defaults, because they override the function's own."""


def build_function_job(subject_name: str, function: Callable[..., Any]) -> Job:
    implementation = SystemUnderTest.from_function(function)
    unwrapped = _unwrap_declared(function)
    name = getattr(unwrapped, "__name__", subject_name)
    content_hash = hash_function(function)
    locator = {"target": target} if (target := _find_target(unwrapped)) else {}
    declared_options = asdict(getattr(function, "declaration", Declaration()))
    explicit_options = [key for key in INFERRED_OPTIONS if declared_options[key] is not None]
    return _build_job(
        subject_name,
        implementation,
        _ImplementationIdentity(name if name.isidentifier() else subject_name, locator, content_hash, explicit_options),
    )


def _unwrap_declared(function: Any) -> Any:
    """Return `function` without the wrapper that ``declare`` adds."""
    return getattr(function, "function", function)


def _find_target(function: Any) -> str | None:
    """Return ``FILE.py:NAME`` for a module-level `function`, and None for any other."""
    name = getattr(function, "__name__", None)
    # A wrapper's globals are those of the decorator's module.
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    return (
        f"{namespace['__file__']}:{name}"
        if "__file__" in namespace and _unwrap_declared(namespace.get(name)) is function
        else None
    )


def _serialize_declaration(target: str | RemoteFunction, overrides: Mapping[str, Any]) -> str:
    function = load_target(target) if isinstance(target, str) else target
    return serialize_output(asdict(read_declaration(function, overrides)))


def build_target_job(
    subject_name: str, target: str, overrides: Mapping[str, Any], python: StrPath | None = None
) -> Job:
    """Return the job for `target`. Its module is imported only in worker processes, even to read its declaration."""
    require_posix()
    timeout = max(Declaration().replace(**overrides).time_budget, _MIN_LOAD_TIMEOUT_SECONDS)
    locator = {"target": target}
    function: str | RemoteFunction = target
    if python is not None:
        if not shutil.which(python):
            raise InputError(f"python={str(python)!r} is not an executable file")
        locator["python"] = str(python)
        function = RemoteFunction(str(python), target)
    # Hash the file before importing it, so that an edit in between is detected.
    file_hash = hash_file(target.rpartition(":")[0])
    with closing(Pool()) as pool:
        outcome = pool.call(pickle_callable(partial(_serialize_declaration, function, overrides)), timeout)
    if outcome.output is None:
        raise InputError(f"cannot load {target}: {outcome.error}")
    module_digests = {source.module or source.path: source.digest for source in outcome.sources}
    implementation = SystemUnderTest(function, Declaration(**deserialize_output(outcome.output)))
    content_hash = hash_values(locator, file_hash, sorted(module_digests.items()))
    return _build_job(subject_name, implementation, _ImplementationIdentity(target, locator, content_hash, overrides))


def build_command_job(subject_name: str, command: str, overrides: Mapping[str, Any]) -> Job:
    program = Program.from_command(command)
    implementation = SystemUnderTest(program.argv, Declaration(takes_clauses=False).replace(**overrides))
    job = _build_job(
        subject_name,
        implementation,
        _ImplementationIdentity(
            program.redacted_command, {"command": program.redacted_command}, program.content_hash, overrides
        ),
    )
    if not program.sensitive_arguments:
        return job
    redaction_note = (
        f"{REDACTED_PLACEHOLDER} stands for a word of the command that may be a secret. Put it back to rerun a check."
    )
    return replace(
        job, notes=[*job.notes, redaction_note], redact_secrets=program.redact_secrets, has_hidden_arguments=True
    )


def build_implementation_job(
    subject_name: str,
    target: str | None,
    command: str | None,
    overrides: Mapping[str, Any],
    python: StrPath | None = None,
) -> Job:
    if target is not None and command is None:
        return build_target_job(subject_name, target, overrides, python)
    if command is not None and target is None:
        if python is not None:
            raise InputError("--python applies to FILE.py:NAME; with --command, put the interpreter in the command")
        return build_command_job(subject_name, command, overrides)
    raise InputError(f"pass the {subject_name} either as FILE.py:NAME or with --command")


def _select_reported_options(declaration: Declaration, explicit_options: Collection[str]) -> dict[str, Any]:
    defaults = asdict(Declaration())
    return {
        key: value
        for key, value in asdict(declaration).items()
        if key in explicit_options or (value != defaults[key] and key not in INFERRED_OPTIONS)
    }


def _build_job(subject_name: str, implementation: SystemUnderTest, identity: _ImplementationIdentity) -> Job:
    subject = load_subject(subject_name)
    options = _select_reported_options(implementation.declaration, identity.explicit_options)
    options_text = ", ".join(f"{key}={value}" for key, value in options.items())
    argv = [identity.locator["target"]] if "target" in identity.locator else []
    argv += format_flags({key: value for key, value in identity.locator.items() if key != "target"})
    cli_arguments = ["check", subject_name, *argv, *format_flags(options)]
    return Job(
        title=f"The {subject_name} {identity.name}",
        build_checks=partial(subject.build_checks, implementation),
        record={"kind": subject_name, **identity.locator, "declared": options},
        command=cli_arguments if identity.locator else f"mc.check_{subject_name}({identity.name}",
        content_hash=hash_values(identity.content_hash, asdict(implementation.declaration)),
        notes=[f"Declared: {options_text}."] if options else [],
        build_overview=partial(subject.build_overview, implementation),
        build_pilot_batch=partial(subject.build_pilot_batch, implementation),
    )
