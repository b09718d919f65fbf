"""Check the papers' claims, an implementation, or stored draws."""

from collections.abc import Callable
from typing import Any

from mplecheck.api import jobs
from mplecheck.api.execution import run_job
from mplecheck.checks import Report
from mplecheck.errors import InputError
from mplecheck.model import Model
from mplecheck.options import accept_options
from mplecheck.options.definition import StrPath
from mplecheck.options.running import Profile, RunOptions
lazy from mplecheck.api.implementations import build_function_job, build_target_job


@accept_options(RunOptions)
def run(profile: Profile = "standard", claims: Any = (), **options: Any) -> Report:
    """Check every claim of both papers, and any of your own.

    Parameters
    ----------
    claims : path, module, claim, or a sequence of these, optional
        Your own claims: functions decorated with ``mc.claim``, or the files or modules that hold them.

    Returns
    -------
    Report
        ``passed`` is True if every claim has its expected verdict.

    Examples
    --------
    >>> import mplecheck as mc
    >>> mc.run("quick", select="reference.ring", workers=0).passed
    True
    """
    return run_job(jobs.build_claims_job(claims), profile=profile, **options)


@accept_options(RunOptions)
def check_estimator(estimator: Callable[..., Any] | str, *, python: StrPath | None = None, **options: Any) -> Report:
    """Check an estimator against the exact maximum pseudolikelihood estimate (MPLE), and diagnose its faults.

    Parameters
    ----------
    estimator : callable or str
        ``estimator(J, spins)``, with J of shape (n, n) and ±1 spins of shape (N, n). It returns beta, (beta, h) or
        a mapping with those keys, and NaN where no estimate exists. A parameter named ``clauses`` receives a
        formula. ``mc.declare`` states other conventions and a narrower scope.
    python : str or PathLike, optional
        Another Python interpreter in which to call the function, which is then named as ``"FILE.py:NAME"``.

    Returns
    -------
    Report
        Its ``overview.faults`` are the distinct faults, each with its cause and its smallest input.

    Examples
    --------
    >>> import mplecheck as mc
    >>> def estimate_doubled(J, spins):
    ...     fit = mc.fit(mc.Model(J), spins)
    ...     return 2 * fit.beta, fit.h
    >>> mc.check_estimator(estimate_doubled, profile="quick", select="value.fixed").verdicts
    {'refuted': 1}
    """
    return check_subject("estimator", estimator, python, options)


@accept_options(RunOptions)
def check_sampler(sampler: Callable[..., Any] | str, *, python: StrPath | None = None, **options: Any) -> Report:
    """Check a sampler against the exact law p(s) ∝ exp(beta·sᵀJs/2 + h·Σs), and diagnose its faults.

    Parameters
    ----------
    sampler : callable or str
        ``sampler(J, beta, h, size, seed)``, which returns independent rows of ±1 spins, of shape (size, n). A
        parameter named ``clauses`` receives a formula that every row must satisfy. ``mc.declare`` states other
        conventions, a narrower scope, and that the rows come from Markov chains.
    python : str or PathLike, optional
        Another Python interpreter in which to call the function, which is then named as ``"FILE.py:NAME"``.

    Returns
    -------
    Report
        Its ``overview.faults`` are the distinct faults, each with its cause and its smallest input.

    Examples
    --------
    >>> import mplecheck as mc
    >>> def sample_at_double_beta(J, beta, h, size, seed):
    ...     return mc.sample(mc.Model(J), 2 * beta, h, size, rng=seed).spins
    >>> mc.check_sampler(sample_at_double_beta, profile="quick", select="law.ring-4").verdicts
    {'refuted': 1}
    """
    return check_subject("sampler", sampler, python, options)


@accept_options(RunOptions)
def check_solver(solver: Callable[..., Any] | str, *, python: StrPath | None = None, **options: Any) -> Report:
    """Check a solver's log Z, and its spin means if it returns them, against exact values.

    Parameters
    ----------
    solver : callable or str
        ``solver(J, beta, h)``, which returns log Z = log Σ exp(beta·sᵀJs/2 + h·Σs), or a mapping with ``log_z``
        and ``magnetization``, each spin's mean. A parameter named ``clauses`` receives a formula to which the sum
        is confined. ``mc.declare`` states other conventions, a narrower scope and a tolerance.
    python : str or PathLike, optional
        Another Python interpreter in which to call the function, which is then named as ``"FILE.py:NAME"``.

    Returns
    -------
    Report
        Its ``overview.faults`` are the distinct faults, each with its cause and its smallest input.

    Examples
    --------
    >>> import mplecheck as mc
    >>> def solve_without_field(J, beta, h):
    ...     return mc.gibbs(mc.Model(J), beta).log_z
    >>> mc.check_solver(solve_without_field, profile="quick", select="value.small").verdicts
    {'refuted': 1}
    """
    return check_subject("solver", solver, python, options)


@accept_options(RunOptions)
def check_learner(learner: Callable[..., Any] | str, *, python: StrPath | None = None, **options: Any) -> Report:
    """Check a learner, which estimates every coupling and every field from many samples.

    Parameters
    ----------
    learner : callable or str
        ``learner(spins)``, with ±1 spins of shape (N, n). It returns ``(couplings, fields)``, of shapes (n, n) and
        (n,), for the law p(s) ∝ exp(sᵀ·couplings·s/2 + fields·s). Its error must fall as 1/√N. With
        ``mc.declare(learner, objective=...)`` it must also reach that objective's exact optimum.
    python : str or PathLike, optional
        Another Python interpreter in which to call the function, which is then named as ``"FILE.py:NAME"``.

    Returns
    -------
    Report
        Its ``overview.faults`` are the distinct faults, each with its cause and its smallest input.

    Examples
    --------
    >>> import numpy as np
    >>> import mplecheck as mc
    >>> def compute_moments(spins):
    ...     return np.cov(spins.T) * (1 - np.eye(spins.shape[1])), spins.mean(axis=0)
    >>> mc.check_learner(compute_moments, profile="quick", select="truth.small").verdicts
    {'refuted': 1}
    """
    return check_subject("learner", learner, python, options)


@accept_options(RunOptions)
def check_samples(
    model: Model, spins: Any, beta: float, h: Any = 0.0, *, chain: bool = False, **options: Any
) -> Report:
    """Check stored draws against the distribution of `model` at `beta` and `h`.

    Parameters
    ----------
    model : Model
        The couplings, and the formula if there is one.
    spins : array_like or DataFrame, of shape (N, n)
        One draw in each row.
    beta : float
        The inverse temperature at which they were drawn.
    h : float or array_like, default 0
        The field at which they were drawn: one number, or one for each spin.
    chain : bool, default False
        Whether the rows are one Markov chain. One chain cannot prove that it has mixed, so a lack of fit
        is then ``inconclusive`` and never ``refuted``.

    Returns
    -------
    Report

    Examples
    --------
    >>> import mplecheck as mc
    >>> ring = mc.Model(mc.families.ring(8))
    >>> spins = mc.sample(ring, 0.4, 0.1, 3000, rng=0).spins
    >>> mc.check_samples(ring, spins, 0.4, 0.1).passed, mc.check_samples(ring, spins, 0.2, 0.1).passed
    (True, False)
    """
    return _run_in_process(jobs.build_stored_draws_job(model, spins, beta, h, chain), options)


def check_subject(
    subject_name: str, function: Callable[..., Any] | str, python: StrPath | None, options: dict[str, Any]
) -> Report:
    """Check `function` as the subject `subject_name`. Each public check function calls this."""
    if isinstance(function, str):
        if options.get("workers") == 0:
            raise InputError(
                f"workers=0 requires a callable; the target {function!r} is loaded only in worker processes"
            )
        return run_job(build_target_job(subject_name, function, {}, python), **options)
    if python is not None:
        raise InputError(f'with python={python!r}, {subject_name} must be a string "FILE.py:NAME"')
    return _run_in_process(build_function_job(subject_name, function), options)


def _run_in_process(job: jobs.Job, options: dict[str, Any]) -> Report:
    """Run `job` in this process unless `options` sets ``workers``, so that debuggers and all closures work."""
    return run_job(job, **{"workers": 0, **options})
