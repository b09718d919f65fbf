"""Build and run the audit job."""

import numbers
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from mplecheck.api.execution import run_job
from mplecheck.api.hashing import hash_model_data
from mplecheck.api.jobs import Job
from mplecheck.checks import Report
from mplecheck.model import FIELD, Model
from mplecheck.options import accept_options
from mplecheck.options.running import RunOptions
lazy from mplecheck.auditing.instance import Instance
lazy from mplecheck.auditing.planning import generate_audit_checks
lazy from mplecheck.auditing.summary.answers import DataSource, build_overview
lazy from mplecheck.auditing.summary.commands import PythonCallBuilder
lazy from mplecheck.model import LOCAL_FIELD


@accept_options(RunOptions)
def audit(
    model: Model,
    beta: float | Mapping[str, Any] | None = None,
    h: Any = None,
    *,
    spins: Any = None,
    counts: Any = None,
    fixed: Mapping[str, float] | None = None,
    bound: float | None = None,
    **options: Any,
) -> Report:
    """Test a model's fit, the reliability of its estimate, and the hypotheses of the papers' theorems.

    A poor fit or an unmet hypothesis is reported, but the report still passes.

    Parameters
    ----------
    model : Model
        Any model of the family.
    beta : float, or values by name such as ``fit.params``, optional
        The parameters at which to simulate. By default they are estimated from ``spins``.
    h : float or one value for each spin, optional
        The field. It is 0 by default beside ``beta``; with ``spins``, passing it fixes h at this value.
    spins : array, Series or DataFrame, optional
        One observed sample or several, as for ``fit``. Without them no test of fit is made.
    counts : array, optional
        The number of observations of each row of ``spins``.
    fixed : dict, optional
        Parameters that are known, and so not estimated, by name.
    bound : float, optional
        Confine the estimate of β to [−bound, bound].

    Returns
    -------
    Report
        ``overview.answers`` holds the conclusions as text, and ``report["audit.fit.overall"]`` the test of fit.

    Examples
    --------
    Couplings that are strong along one axis and weak along the other fail the test of fit for equal couplings:

    >>> import mplecheck as mc
    >>> model = mc.Model(mc.families.lattice(30, 30))
    >>> true_params = {"beta": 0.2, "direction": 0.15, "h": 0.0}
    >>> spins = mc.sample(mc.widen(model, "direction"), true_params, rng=0).spins
    >>> overall = mc.audit(model, spins=spins, select="fit.overall")["audit.fit.overall"]
    >>> overall.verdict, overall.command
    ('refuted', "mc.audit(mc.widen(model, 'direction'), spins=spins)")
    """
    instance = Instance.from_arguments(model, beta, h, spins=spins, counts=counts, fixed=fixed, bound=bound)
    model_expression = "model"
    if instance.model is not model:
        field_expression = f"params[{FIELD!r}]" if h is None else FIELD
        model_expression = f"model.with_extra_terms(covariates={{{LOCAL_FIELD!r}: {field_expression}}})"
    python_calls = PythonCallBuilder(model_expression, counts is not None, instance.fixed, bound)
    optional_arguments = {"spins": spins, "counts": counts, "fixed": fixed, "bound": bound}
    keywords = [
        f"{name}={_format_argument(value, name)}" for name, value in optional_arguments.items() if value is not None
    ]
    arguments = ["model", _format_argument(beta, "params"), _format_argument(h, FIELD), *keywords]
    job = build_audit_job(instance, DataSource(python_calls), f"mc.audit({', '.join(arguments)}")
    return run_job(job, **{"workers": 0, **options})


def _format_argument(value: Any, name: str) -> str:
    """Return a Python literal for a number or a mapping of numbers, and the variable `name` for any other `value`."""
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if hasattr(value, "items") and name in ("params", "fixed"):
        values = dict(value.items())
        if all(isinstance(parameter_value, numbers.Real) for parameter_value in values.values()):
            return repr({parameter: float(parameter_value) for parameter, parameter_value in values.items()})
    return "None" if value is None else name


def build_audit_job(
    instance: Instance, source: DataSource, command: Sequence[str] | str, notes: Sequence[str] = ()
) -> Job:
    sample_arrays = () if instance.fit is None else (instance.fit.observations.spins, instance.fit.observations.counts)
    return Job(
        title=f"Audit of {instance.model.n:,} spins",
        build_checks=partial(generate_audit_checks, instance, source.command_builder),
        record={"kind": "audit"},
        command=command,
        content_hash=hash_model_data(instance.model, instance.params, instance.fixed, instance.bound, *sample_arrays),
        notes=notes,
        build_overview=partial(build_overview, instance, source),
    )
