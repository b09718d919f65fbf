"""The options that describe an input file and resolve its ambiguities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mplecheck.options.definition import OptionGroup, StrPath, define_option

ColumnNames = Sequence[str] | None
"""Column names or 1-based column numbers. One entry may be a comma-separated list."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions(OptionGroup):
    format: Literal["auto", "edges", "rudy", "matrix", "gal", "gwt"] = define_option(
        "auto", "How to read a text file of couplings."
    )
    header: bool | None = define_option(
        None, "Whether the first row of the couplings' table is a header; or of the spins', if there is no other."
    )
    ends: ColumnNames = define_option(None, "The two columns of an edge list that hold the nodes.", metavar="A,B")
    weight: str | None = define_option(
        None, "The column (by name, or number from 1) or edge attribute that holds the couplings, or none."
    )
    symmetrize: Literal["refuse", "either", "mean", "sum"] = define_option(
        "refuse", "How to make a directed graph symmetric."
    )
    diagonal: Literal["refuse", "drop", "fields", "beta-fields", "energy"] = define_option(
        "refuse",
        "Diagonal entries are left out; or are local fields, added to h as they stand or times beta; or the file is "
        "an energy E, whose law is exp(-beta E).",
    )
    repeats: Literal["refuse", "once", "sum"] = define_option("refuse", "What to do with a repeated weighted entry.")
    order: Literal["sorted", "graph"] | None = define_option(
        None, "The order of the nodes, for spins and variables that go by position: sorted, or as the graph has them."
    )
    index_base: int | None = define_option(None, "The node that is variable 1, where numbered nodes have gaps.")
    clause_end: Literal["auto", "zero", "line"] = define_option(
        "auto", "Where a clause ends, whatever the header says."
    )
    decimal: Literal["auto", "point", "comma"] = define_option(
        "auto", "The decimal mark, where a file leaves it in doubt."
    )

    lattice: str | None = define_option(
        None, "Build the graph from these columns of the spin table; or grid, if the spins are a raster.", metavar="X,Y"
    )
    spacing: ColumnNames = define_option(
        None, "The distance between neighbouring sites along each axis.", metavar="DX,DY"
    )
    neighbours: Literal[4, 8] = define_option(4, "With 8, sites that share a corner are neighbours too.")
    directions: bool = define_option(False, "Give each axis of the lattice its own coupling.")
    diagonals: bool = define_option(False, "Add a coupling, named diagonal, between sites that share a corner.")

    spins_header: bool | None = define_option(None, "Whether the first row of the spins' table is a header.")
    column: str | None = define_option(None, "The column or node attribute that holds the spins.")
    id_column: str | None = define_option(
        None, "The column of the spin table that names the nodes; or none, if the spins are in the nodes' order."
    )
    transpose: bool = define_option(False, "Each column of the spin table is a sample.")
    counts: str | None = define_option(None, "The column that says how often each row was seen.", metavar="COLUMN")
    ignore: ColumnNames = define_option(None, "Leave out these columns of the spin table.", metavar="COLUMNS")
    isolated: ColumnNames = define_option(
        None, "These columns of the samples are nodes that have no edges.", metavar="COLUMNS"
    )
    where: str | None = define_option(None, "Use only these rows of the spin table.", metavar="COLUMN=VALUE")
    plus: str | None = define_option(None, "The value that is +1; all others are -1.")
    threshold: str | None = define_option(None, "A number, median or mean: values strictly above it are +1.")
    missing: str | None = define_option(
        None, "A value that marks an unobserved spin or covariate, besides blanks and NA."
    )
    drop: str | None = define_option(None, "Leave out the nodes with this value, as not part of the system.")

    covariates: Sequence[str] | Any = define_option(
        None, "Columns of the spin table, or node attributes, that shift each node's field.", metavar="COLUMNS"
    )
    covariate_file: StrPath | None = define_option(
        None, "A table of the nodes that holds the covariates.", metavar="FILE"
    )
    categories: ColumnNames = define_option(
        None, "Covariates whose numbers are only the codes of categories.", metavar="COLUMNS"
    )
