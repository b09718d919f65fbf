"""Replay a witness against a function in this process, as ``mplecheck replay`` does against a target."""

import json
from dataclasses import replace

from mplecheck.api.execution import run_job
from mplecheck.api.implementations import build_function_job
from mplecheck.checks import Settings


def replay_result(subject_name, result, function):
    """Return the result of replaying the witness of `result`, from a run at "quick", against `function`."""
    job = build_function_job(subject_name, function)
    [check] = [check for check in job.plan_checks(Settings("quick")) if check.id == result.id]
    replay_check = check.build_replay_check(json.loads(result.model_dump_json())["witness"])
    replay_job = replace(job, build_checks=lambda _: [replay_check], build_pilot_batch=None)
    [replayed_result] = run_job(replay_job, profile="quick", workers=0).results
    return replayed_result
