"""Suggested follow-up commands, as shell commands or Python calls according to how the audit was invoked."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from mplecheck.options import format_flags

Subcommand = Literal["fit", "audit"]


@dataclass(frozen=True)
class OptionSyntax:
    """The syntax of the options that the audit's recommendations mention."""

    fix_option: str
    covariates_option: str
    deep_profile_option: str


class CommandBuilder(Protocol):
    def format_extended_command(self, subcommand: Subcommand, term: str) -> str:
        """Return the command that fits or audits the same spins with `term` added."""

    def format_unfixed_command(self, subcommand: Subcommand) -> str:
        """Return the command that fits or audits the same spins with no parameter fixed."""

    def format_unbounded_command(self) -> str:
        """Return the command that audits the same spins with no bound on β."""

    def format_learn_command(self) -> str:
        """Return the command that estimates a coupling for each edge and a field for each spin."""

    @property
    def syntax(self) -> OptionSyntax: ...


@dataclass(frozen=True)
class ShellCommandBuilder:
    input_options: Mapping[str, Any]
    """The options that name the input files and configure the readers."""
    added_terms: tuple[str, ...] = ()
    fix_options: Mapping[str, Any] = field(default_factory=dict)
    bound: float | None = None
    syntax: OptionSyntax = OptionSyntax("--fix NAME=VALUE", "--covariates", "--profile deep")

    def format_extended_command(self, subcommand: Subcommand, term: str) -> str:
        return self._format_command(
            subcommand, {"add": [*self.added_terms, term], **self.fix_options, "bound": self.bound}
        )

    def format_unfixed_command(self, subcommand: Subcommand) -> str:
        return self._format_command(subcommand, {"add": self.added_terms, "bound": self.bound})

    def format_unbounded_command(self) -> str:
        return self._format_command("audit", {"add": self.added_terms, **self.fix_options})

    def format_learn_command(self) -> str:
        return self._format_command("learn", {})

    def _format_command(self, subcommand: str, options: Mapping[str, Any]) -> str:
        return shlex.join(["mplecheck", subcommand, *format_flags({**self.input_options, **options})])


@dataclass(frozen=True)
class PythonCallBuilder:
    """Builds calls that refer to the user's objects by the parameter names of ``mc.audit``."""

    model_expression: str = "model"
    has_counts: bool = False
    fixed: Mapping[str, float] = field(default_factory=dict)
    bound: float | None = None
    syntax: OptionSyntax = OptionSyntax("fixed={name: value}", "the model's covariates", 'profile="deep"')

    def format_extended_command(self, subcommand: Subcommand, term: str) -> str:
        return self._format_call(subcommand, f"mc.widen({self.model_expression}, {term!r})", self.fixed, self.bound)

    def format_unfixed_command(self, subcommand: Subcommand) -> str:
        return self._format_call(subcommand, self.model_expression, {}, self.bound)

    def format_unbounded_command(self) -> str:
        return self._format_call("audit", self.model_expression, self.fixed, None)

    def format_learn_command(self) -> str:
        counts_argument = ", counts=counts" if self.has_counts else ""
        return f"mc.learn(spins, graph=model{counts_argument})"

    def _format_call(
        self, subcommand: Subcommand, model_expression: str, fixed: Mapping[str, float], bound: float | None
    ) -> str:
        arguments = [model_expression, "spins" if subcommand == "fit" else "spins=spins"]
        if self.has_counts:
            arguments.append("counts=counts")
        if fixed:
            arguments.append(f"fixed={dict(fixed)!r}")
        if bound is not None:
            arguments.append(f"bound={float(bound)!r}")
        return f"mc.{subcommand}({', '.join(arguments)})"
