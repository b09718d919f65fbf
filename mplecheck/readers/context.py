"""The state of one read: its options, which of them were used, and the parse log."""

from dataclasses import dataclass, field

from mplecheck.errors import InputError
from mplecheck.model.edge_list import ParseLog
from mplecheck.options import reading

Options = reading.ReadOptions

_LATTICE_REQUIREMENT = "a --lattice"
_OPTION_REQUIREMENTS = {
    "format": "a text file of couplings",
    "header": "a table in a text file or a spreadsheet",
    "ends": "an edge list",
    "weight": "couplings; a value other than 'none' needs an edge list, or a graph with attributes",
    "symmetrize": "a file or a graph of couplings",
    "diagonal": "a file or a graph of couplings",
    "repeats": "a file or a graph of couplings",
    "order": "a graph whose nodes have labels",
    "index_base": "an edge list whose nodes are integers",
    "clause_end": "a --cnf file",
    "decimal": "a table",
    "spacing": "a --lattice of coordinates",
    "neighbours": _LATTICE_REQUIREMENT,
    "directions": _LATTICE_REQUIREMENT,
    "diagonals": _LATTICE_REQUIREMENT,
    "spins_header": "a table of spins in a text file or a spreadsheet",
    "column": "a table or a graph with a row for each node",
    "id_column": "a table of spins that is joined to a graph",
    "transpose": "a table of samples",
    "counts": "a table with a sample in each row",
    "isolated": "a table of samples with a header, and an edge list",
    "ignore": "a table of spins",
    "where": "a table of spins with a row for each node or sample",
    "covariates": "a table or a graph with a row for each node; with samples in rows, pass it as --covariate-file",
    "categories": "--covariates",
}


@dataclass
class ParseContext:
    options: Options
    log: ParseLog = field(default_factory=ParseLog)
    used_options: set[str] = field(default_factory=set)
    plus_label: str = "+1"
    """The source's label for the value that is encoded as +1."""

    def mark_used(self, *option_names: str) -> None:
        """Record that ``option_names`` apply to the current input."""
        self.used_options.update(option_names)

    def get_string(self, option_name: str) -> str | None:
        """Mark the option as used and return its value as a string, since Python callers may pass a number."""
        self.mark_used(option_name)
        value = getattr(self.options, option_name)
        return None if value is None else str(value)

    def get_names(self, option_name: str) -> list[str]:
        """Mark the option as used and return its value as a list of names."""
        self.mark_used(option_name)
        return split_names(getattr(self.options, option_name))

    def add_summary(self, summary: str) -> None:
        self.log.summary_lines.append(summary)

    def add_notice(self, notice: str) -> None:
        self.log.notices.append(notice)

    def reject_unused_options(self) -> None:
        for option in self.options.list_options():
            value = getattr(self.options, option.name)
            is_set = value is not None if option.default is None else value != option.default
            if is_set and option.name not in self.used_options:
                raise InputError(
                    f"{option.flag} does not apply to this input: it requires "
                    f"{_OPTION_REQUIREMENTS.get(option.name, 'spins')}"
                )


def is_name_list(value: object) -> bool:
    """Return whether ``value`` is a column name or a sequence of column names, rather than data."""
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value))


def split_names(value: object) -> list[str]:
    if value is None:
        return []
    entries = value if isinstance(value, list | tuple) else [value]
    return [name.strip() for entry in entries for name in str(entry).split(",") if name.strip()]
