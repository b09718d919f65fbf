"""The plugin that ``--mplecheck`` loads. It runs the claims as tests, and writes their report."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from mplecheck.api import jobs
from mplecheck.api.writing import assemble_report, open_output_directory, write_report
from mplecheck.checks import CheckOutcome, Result, Settings
from mplecheck.errors import InputError
from mplecheck.pytest_plugin import SETTING_NAMES
from mplecheck.pytest_plugin.execution import report_to_pytest, run_check
from mplecheck.runner.execute import build_result

_NODE_ID_ROOT = "mplecheck"
_MAX_CRASH_SUMMARY_LENGTH = 500


def pytest_configure(config: pytest.Config) -> None:
    try:
        config.pluginmanager.register(_ClaimsPlugin(config), "mplecheck-suite")
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


class _CheckItem(pytest.Item):
    def __init__(self, *, plugin: _ClaimsPlugin, **node_options: Any) -> None:
        super().__init__(**node_options)
        self._plugin = plugin

    def runtest(self) -> None:
        plugin = self._plugin
        result = run_check(plugin.checks[self.name], plugin.settings, plugin.outputs)
        # Serialize to a string, because xdist can send only built-in types.
        self.user_properties.append((_NODE_ID_ROOT, result.model_dump_json()))
        report_to_pytest(result, plugin.job.format_rerun_command(result.id, plugin.settings))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.config.rootpath, 0, self.name


class _ClaimsPlugin:
    """Adds the claims to the pytest run. Only the xdist controller collects their results and writes the report."""

    def __init__(self, config: pytest.Config) -> None:
        self.settings = Settings(**{name: config.getoption(f"mplecheck_{name}") for name in SETTING_NAMES})
        self.job = jobs.build_claims_job(config.getoption("mplecheck_claims"))
        self.checks = {check.id: check for check in self.job.plan_checks(self.settings)}
        self.outputs: dict[str, str] = {}
        self._results: dict[str, Result] = {}
        self._planned_ids: list[str] = []
        self._output_directory = None
        self._headline = ""
        is_controller = not hasattr(config, "workerinput")
        if is_controller and not config.getoption("collectonly"):
            stack = ExitStack()
            config.add_cleanup(stack.close)
            output_path = config.invocation_params.dir / config.getoption("mplecheck_out")
            self._output_directory = stack.enter_context(open_output_directory(output_path))

    def pytest_ignore_collect(self, config: pytest.Config) -> bool | None:
        """Run the project's own tests only if the command line names them."""
        return True if config.args_source != pytest.Config.ArgsSource.ARGS else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        items += [
            _CheckItem.from_parent(session, name=check_id, nodeid=f"{_NODE_ID_ROOT}::{check_id}", plugin=self)
            for check_id in self.checks
        ]

    def _record_planned_ids(self, nodeids: list[str]) -> None:
        self._planned_ids = [
            nodeid.removeprefix(f"{_NODE_ID_ROOT}::") for nodeid in nodeids if nodeid.startswith(f"{_NODE_ID_ROOT}::")
        ]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._record_planned_ids([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._record_planned_ids(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        check_id = report.nodeid.removeprefix(f"{_NODE_ID_ROOT}::")
        if result_json := dict(report.user_properties).get(_NODE_ID_ROOT):
            self._results[check_id] = Result.model_validate_json(str(result_json))
        elif report.failed and check_id in self.checks:  # xdist reports a dead worker with no properties.
            crash_outcome = CheckOutcome(verdict="error", summary=report.longreprtext[-_MAX_CRASH_SUMMARY_LENGTH:])
            self._results[check_id] = build_result(self.checks[check_id], crash_outcome, self.settings)

    def pytest_sessionfinish(self) -> None:
        if self._output_directory and self._planned_ids:
            report = assemble_report(self.job, self.settings, self._planned_ids, self._results.values())
            notice = write_report(report, self._output_directory, self.job.compute_key(self.settings))
            self._headline = f"mplecheck: {report.headline}. Report: {self._output_directory.path / 'report.html'}"
            self._headline += f"\n{notice}" if notice else ""

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._headline:
            terminalreporter.write_line(self._headline)
