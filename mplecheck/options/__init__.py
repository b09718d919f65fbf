"""Define each option once, as a field of a group, for the Python API, the command line and the manual.

Nothing here imports NumPy, so that ``--help`` and the pytest plugin load quickly.
"""

from mplecheck.options.definition import Option, OptionGroup, define_option, format_flags
from mplecheck.options.keywords import accept_options

__all__ = ["Option", "OptionGroup", "accept_options", "define_option", "format_flags"]
