"""Rewrite the manual's tables of options from their definitions: python docs/option_tables.py

A page marks a table with ``<!-- options: running -->``, followed later by ``<!-- end of options -->``.
``<!-- options: declaring coding to sparse -->`` includes only that range of the group's options.
"""

import re
from pathlib import Path

from mplecheck.options import Option
from mplecheck.options.declaring import DeclarationOptions
from mplecheck.options.reading import ReadOptions
from mplecheck.options.running import RunOptions

DOCS = Path(__file__).resolve().parent
GROUPS_BY_NAME = {"running": RunOptions, "reading": ReadOptions, "declaring": DeclarationOptions}
END_MARKER = "<!-- end of options -->"
TABLE_PATTERN = re.compile(rf"(<!-- options: (\w+)(?: (\w+) to (\w+))? -->).*?{END_MARKER}", re.DOTALL)


def format_usage(definition: Option) -> str:
    if definition.is_switch:
        enable_flag = f"`{definition.flag}`"
        disable_flag = f"`--no-{definition.flag.removeprefix('--')}`"
        return {False: enable_flag, True: disable_flag, None: f"{enable_flag}, {disable_flag}"}[definition.default]
    value = f" {definition.placeholder}" if definition.placeholder else ""
    return ", ".join([*(f"`{alias}`" for alias in definition.aliases), f"`{definition.flag}{value}`"])


def format_row(definition: Option) -> str:
    scope = f" For: {', '.join(definition.subjects)}." if definition.subjects else ""
    cells = [format_usage(definition), definition.help_with_default + scope]
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def render_table(match: re.Match[str]) -> str:
    start_marker, group_name, first_name, last_name = match.groups()
    options = GROUPS_BY_NAME[group_name].list_options()
    if first_name:
        names = [definition.name for definition in options]
        options = options[names.index(first_name) : names.index(last_name) + 1]
    return "\n".join([start_marker, "", "| Option | Meaning |", "|---|---|", *map(format_row, options), "", END_MARKER])


def update_tables(page: str) -> str:
    return TABLE_PATTERN.sub(render_table, page)


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(update_tables(path.read_text()))
