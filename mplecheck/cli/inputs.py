"""The options that several commands share: input files, the interpreter and the bound on beta."""

from pathlib import Path
from typing import Annotated

from typer import Option

CouplingsOption = Annotated[
    Path | None, Option(help="An edge list, a matrix or a graph file. FILE#NAME picks a sheet.")
]
CnfOption = Annotated[Path | None, Option(help="A DIMACS CNF file.")]
SpinsOption = Annotated[
    Path | None, Option(help="The observed spins: a vector, samples in rows, a node table or a raster.")
]
PythonOption = Annotated[
    str | None, Option(metavar="PATH", help="Call the function with this interpreter, which needs only NumPy.")
]
BoundOption = Annotated[float | None, Option(help="Confine beta to [-bound, bound].")]
