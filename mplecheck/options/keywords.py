"""Expose option groups as the keyword parameters of a Python function."""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from textwrap import fill
from typing import Any, cast

from mplecheck.options.definition import Option, OptionGroup, reject_unknown_keywords

_PARAMETERS_HEADING = "Parameters\n----------\n"
_NEXT_SECTION_PATTERN = re.compile(r"\n\n(?!Parameters)[\w ]+\n-+\n")
_MODULE_PREFIX_PATTERN = re.compile(r"\b(?:typing|collections\.abc|os)\.")


def accept_options[F: Callable[..., Any]](
    *groups: type[OptionGroup], exclude: Collection[str] = ()
) -> Callable[[F], F]:
    """Return a decorator that replaces a function's ``**options`` by the options of `groups` not in `exclude`.

    The options appear in the signature and at the end of the docstring's Parameters section, and any other keyword
    raises InputError. The function receives only the keywords that the caller passed. It may declare an option as a
    parameter of its own, to accept it positionally.
    """
    options = [definition for group in groups for definition in group.list_options() if definition.name not in exclude]

    def decorate_function(function: F) -> F:
        signature = _expand_signature(inspect.signature(function), options)
        valid_names = [
            name for name, parameter in signature.parameters.items() if parameter.kind != parameter.POSITIONAL_ONLY
        ]

        @wraps(function)
        def call_with_valid_keywords(*arguments: Any, **keywords: Any) -> Any:
            reject_unknown_keywords(keywords, valid_names, f"{function.__name__}()")
            return function(*arguments, **keywords)

        vars(call_with_valid_keywords)["__signature__"] = signature
        call_with_valid_keywords.__doc__ = _extend_docstring(inspect.getdoc(function) or "", options)
        return cast(F, call_with_valid_keywords)

    return decorate_function


def _expand_signature(signature: inspect.Signature, options: Sequence[Option]) -> inspect.Signature:
    parameters = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    for definition in options:
        if definition.name not in signature.parameters:
            parameter_kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(
                inspect.Parameter(
                    definition.name, parameter_kind, default=definition.default, annotation=definition.annotation
                )
            )
    return signature.replace(parameters=parameters)


def _extend_docstring(docstring: str, options: Sequence[Option]) -> str:
    next_section = _NEXT_SECTION_PATTERN.search(docstring)
    insertion_index = next_section.start() if next_section else len(docstring)
    separator = "\n" if _PARAMETERS_HEADING in docstring else f"\n\n{_PARAMETERS_HEADING}"
    entries = "\n".join(map(_format_parameter_entry, options))
    return docstring[:insertion_index] + separator + entries + docstring[insertion_index:]


def _format_parameter_entry(definition: Option) -> str:
    """Return `definition` as a numpydoc parameter entry."""
    if definition.choices:
        type_text = "{" + ", ".join(map(repr, definition.choices)) + "}"
    else:
        type_text = " or ".join(map(inspect.formatannotation, definition.union_members))
    default_text = "optional" if definition.default is None else f"default {definition.default!r}"
    description = fill(definition.help, width=100, initial_indent="    ", subsequent_indent="    ")
    return f"{definition.name} : {_MODULE_PREFIX_PATTERN.sub('', type_text)}, {default_text}\n{description}"
