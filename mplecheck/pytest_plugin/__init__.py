"""The pytest plugin. pytest imports it in every run, so it loads the rest of the package only on request.

It cannot use lazy imports, because pytest reads every attribute of a plugin module.
"""

import pytest

from mplecheck.options.running import DEFAULT_OUTPUT_DIRECTORY, RunOptions

SETTING_NAMES = ("profile", "seed", "false_alarm")
"""The run options that determine the results. pytest handles selection and scheduling."""


def pytest_addoption(parser: pytest.Parser) -> None:
    add_option = parser.getgroup("mplecheck").addoption
    add_option("--mplecheck", action="store_true", help="Run the claims as tests, and write their report.")
    for definition in RunOptions.list_options():
        if definition.name in SETTING_NAMES:
            value_type = type(definition.default)
            flag = definition.flag.replace("--", "--mplecheck-")
            add_option(
                flag,
                type=value_type,
                default=definition.default,
                metavar=definition.placeholder,
                help=definition.help_with_default,
            )
    add_option("--mplecheck-out", default=DEFAULT_OUTPUT_DIRECTORY, help="The directory for the report.")
    add_option("--mplecheck-claims", action="append", default=[], help="A Python file of your own claims.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("mplecheck"):
        config.pluginmanager.import_plugin("mplecheck.pytest_plugin.claims")
