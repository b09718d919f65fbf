"""A subject is an interface that can be checked. Each has a package under `subjects`, which defines ``SUBJECT``."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from mplecheck.checks import Answer, Batch, Check, Overview, Result, Settings
from mplecheck.conformance.execution.calibration import CalibrationCalls, fit_cost_model
from mplecheck.conformance.execution.calls import Adapter
from mplecheck.conformance.execution.context import CallContext
from mplecheck.conformance.execution.system import SystemUnderTest
from mplecheck.conformance.failures.grouping import group_faults
from mplecheck.conformance.forecast import build_advice
from mplecheck.conformance.inputs.coverage import build_axes
from mplecheck.conformance.planning import plan_checks
from mplecheck.conformance.specs import CheckSpec
from mplecheck.errors import InputError
from mplecheck.options.subjects import SUBJECTS


@dataclass(frozen=True)
class Subject:
    name: str
    adapter: Adapter[Any]
    build_specs: Callable[[SystemUnderTest, Settings], Iterable[CheckSpec]]
    """It must not call the implementation."""
    run_calibration_calls: CalibrationCalls | None = None
    build_answers: Callable[[Sequence[Result]], Iterable[Answer]] = lambda _: ()
    """The answers that open the report, besides the faults and the coverage."""

    def build_checks(self, system: SystemUnderTest, settings: Settings) -> list[Check]:
        system.declaration.validate_for_subject(self.name)
        return plan_checks(list(self.build_specs(system, settings)), system, self.adapter, settings)

    def build_overview(self, system: SystemUnderTest, results: Sequence[Result]) -> Overview:
        return Overview(
            answers=list(self.build_answers(results)),
            faults=group_faults(results),
            axes=build_axes(system.declaration, self.name, (result.covered for result in results)),
        )

    def build_pilot_batch(
        self, system: SystemUnderTest, settings: Settings, is_selected: Callable[[str], bool] = lambda _: True
    ) -> Batch:
        """Return a batch whose output is advice on a slow implementation, or None."""
        run = partial(self._forecast_run, system, settings, is_selected)
        return Batch(f"{self.name}.pilot", run, system.declaration.time_budget)

    def _forecast_run(
        self, system: SystemUnderTest, settings: Settings, is_selected: Callable[[str], bool], rng: np.random.Generator
    ) -> str | None:
        run_calls = self.run_calibration_calls
        model = run_calls and fit_cost_model(CallContext(system, settings, rng), run_calls)
        if model is None:
            return None
        specs_by_profile = {
            profile: list(self.build_specs(system, replace(settings, profile=profile)))
            for profile in {settings.profile, "quick"}
        }
        return build_advice(model, specs_by_profile, settings.profile, is_selected, system.declaration)


def load_subject(name: str) -> Subject:
    """Import the package of one subject, and not those of the others."""
    if name not in SUBJECTS:
        raise InputError(f"subject must be one of {', '.join(SUBJECTS)}, not {name!r}")
    subject: Subject = import_module(f"mplecheck.conformance.subjects.{name}").SUBJECT
    return subject
