"""Option definitions, and their conversion to command-line flags."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from functools import cache
from os import PathLike
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from mplecheck.errors import InputError

StrPath = str | PathLike[str]
"""The path of a file or directory."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """A keyword of the Python API, which is also a flag and a row of the manual. See `define_option`."""

    default: Any
    help: str
    metavar: str | None
    aliases: Sequence[str]
    subjects: Collection[str]
    name: str = ""
    annotation: Any = None

    @property
    def flag(self) -> str:
        return format_flag(self.name)

    @property
    def union_members(self) -> list[Any]:
        """The members of `annotation` other than None. A type that is not a union is its own only member."""
        is_union = get_origin(self.annotation) in (Union, UnionType)
        members = get_args(self.annotation) if is_union else [self.annotation]
        return [member for member in members if member is not NoneType]

    @property
    def choices(self) -> tuple[Any, ...]:
        """The allowed values if `annotation` is a Literal, and otherwise an empty tuple."""
        first_type, *other_types = self.union_members
        return get_args(first_type) if get_origin(first_type) is Literal and not other_types else ()

    @property
    def is_switch(self) -> bool:
        return self.union_members == [bool]

    @property
    def is_repeatable(self) -> bool:
        """Whether the value is a sequence, which the command line accepts as a repeated flag."""
        return any(get_origin(member) in (Sequence, list, tuple) for member in self.union_members)

    @property
    def placeholder(self) -> str | None:
        """The text that represents the value in usage messages."""
        return self.metavar or "|".join(map(str, self.choices)) or None

    @property
    def help_with_default(self) -> str:
        """`help`, followed by the default unless that is None or the option is a switch or is repeatable."""
        if self.default is None or self.is_switch or self.is_repeatable:
            return self.help
        default_text = f"{self.default:g}" if isinstance(self.default, float) else self.default
        return f"{self.help} Default: {default_text}."

    def validate_value(self, value: Any) -> None:
        if value is None and self.default is None:
            return
        if self.choices and value not in self.choices:
            raise InputError(f"{self.name} must be one of {', '.join(map(str, self.choices))}, not {value!r}")
        # Every non-empty string is truthy, so "no" would enable the switch.
        if self.is_switch and value not in (True, False):
            raise InputError(f"{self.name} must be True or False, not {value!r}")


def define_option(
    default: Any, help: str, *, metavar: str | None = None, aliases: Sequence[str] = (), subjects: Collection[str] = ()
) -> Any:
    """Return a dataclass field for an `OptionGroup`. The option takes the field's name and type.

    `help` consists of complete sentences, to which the default is appended. `metavar` represents the value in
    ``--help`` and the manual. `aliases` are additional flags, such as ``-n``. A non-empty `subjects` lists the only
    subcommands whose help shows the option.
    """
    definition = Option(default=default, help=help, metavar=metavar, aliases=aliases, subjects=subjects)
    return field(default=default, metadata={Option: definition})


@dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """A set of related options. A subclass is a frozen dataclass whose fields come from `define_option`."""

    def __post_init__(self) -> None:
        for definition in self.list_options():
            definition.validate_value(getattr(self, definition.name))

    @classmethod
    @cache
    def list_options(cls) -> tuple[Option, ...]:
        option_fields = (member for member in fields(cls) if Option in member.metadata)
        return tuple(
            replace(member.metadata[Option], name=member.name, annotation=member.type) for member in option_fields
        )


def reject_unknown_keywords(names: Iterable[str], valid_names: Collection[str], function_name: str) -> None:
    for name in names:
        if name not in valid_names:
            close_matches = get_close_matches(name, valid_names)
            hint = (
                f"did you mean {' or '.join(close_matches)}?"
                if close_matches
                else f"valid keywords: {', '.join(valid_names)}"
            )
            raise InputError(f"{function_name} has no keyword {name!r}; {hint}")


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def format_flags(keywords: Mapping[str, Any]) -> list[str]:
    """Return the command-line arguments that are equivalent to `keywords`, omitting values that are None."""
    argv = []
    for name, value in keywords.items():
        if isinstance(value, bool):
            argv.append(format_flag(name if value else f"no_{name}"))
        elif value is not None:
            items = value if isinstance(value, list | tuple) else [value]
            for item in items:
                argv += [format_flag(name), str(item)]
    return argv
