"""Expose option groups as command-line flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer

from mplecheck.errors import ExitStatus
from mplecheck.options import Option, OptionGroup, declaring, reading, running

# A command parameter of one of these types expands to the group's flags, and receives those that were passed.
RunFlags = Annotated[dict[str, Any], running.RunOptions]
ReadFlags = Annotated[dict[str, Any], reading.ReadOptions]
DeclarationFlags = Annotated[dict[str, Any], declaring.DeclarationOptions]


def _get_parser_type(definition: Option) -> Any:
    """Return the type that Typer parses. The group validates choices, so the Python API raises the same errors."""
    if definition.is_repeatable:
        return list[str]
    if definition.choices:
        return type(definition.choices[0])
    if PathLike[str] in definition.union_members:
        return Path
    first_type = definition.union_members[0]
    return first_type if first_type in (bool, int, float) and str not in definition.union_members else str


def _build_parameter(definition: Option, command_name: str) -> inspect.Parameter:
    flag = f"{definition.flag}/--no-{definition.flag.removeprefix('--')}" if definition.is_switch else definition.flag
    typer_option = typer.Option(
        *definition.aliases,
        flag,
        help=definition.help_with_default,
        metavar=definition.placeholder,
        hidden=bool(definition.subjects) and command_name not in definition.subjects,
    )
    # Every default is None, so that an omitted flag does not override a function's declaration.
    annotation = Annotated[_get_parser_type(definition) | None, typer_option]  # type: ignore[valid-type]
    return inspect.Parameter(definition.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _get_option_group(parameter: inspect.Parameter) -> type[OptionGroup] | None:
    marker = get_args(parameter.annotation)[1] if get_origin(parameter.annotation) is Annotated else None
    return marker if isinstance(marker, type) and issubclass(marker, OptionGroup) else None


def expand_option_groups(function: Callable[..., int | None]) -> Callable[..., None]:
    """Return a Typer command that has a flag for each option of `function`'s groups, and exits with its result."""
    parameters = []
    groups = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if group := _get_option_group(parameter):
            groups[name] = group
            parameters += [_build_parameter(definition, function.__name__) for definition in group.list_options()]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(function)
    def invoke_command(**arguments: Any) -> None:
        for name, group in groups.items():
            values = {definition.name: arguments.pop(definition.name) for definition in group.list_options()}
            arguments[name] = {key: value for key, value in values.items() if value not in (None, [])}
        raise typer.Exit(int(function(**arguments) or ExitStatus.AS_EXPECTED))

    vars(invoke_command)["__signature__"] = inspect.Signature(parameters)
    invoke_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke_command
