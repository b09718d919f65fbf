"""Readers for files and Python objects. Each is parsed into a typed table or a labelled graph, then joined."""

from mplecheck.readers.assemble import ParsedInputs, read_inputs, read_model, read_sample
from mplecheck.readers.context import Options

__all__ = ["Options", "ParsedInputs", "read_inputs", "read_model", "read_sample"]
