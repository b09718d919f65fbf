"""The checks of a sampler from the command line: a program as the sampler, and the replay of a witness."""

import json
import sys

import pytest

from support.helpers import invoke_cli, load_report_json

PROGRAM_SOURCE = """
import csv, itertools, math, os, random, sys

os.chdir(sys.argv[1])
for case in csv.DictReader(open("cases.csv")):
    edges = [(int(e["i"]) - 1, int(e["j"]) - 1, float(e["weight"])) for e in csv.DictReader(open(case["couplings"]))]
    fields = [float(line) for line in open(case["h"])]
    states = list(itertools.product([-1, 1], repeat=int(case["n"])))
    energies = [-sum(w * s[i] * s[j] for i, j, w in edges) for s in states]
    weights = [math.exp({sign} * math.fsum(map(float.__mul__, fields, s)) - float(case["beta"]) * e)
               for s, e in zip(states, energies)]
    rows = random.Random(int(case["seed"])).choices(list(zip(map(sum, states), energies)), weights, k=int(case["size"]))
    csv.writer(open(case["draws"], "w")).writerows([("magnetization", "energy"), *rows])
"""
FUNCTION_SOURCE = """
import itertools
from pathlib import Path

import numpy as np

import mplecheck as mc

cache = {{}}

@mc.declare(max_n=12)
def sample_rows(J, beta, h, size, seed):
    with Path(__file__).with_suffix(".log").open("a") as log:
        print(len(J), file=log)
    {statement}
    states = np.array(list(itertools.product([-1, 1], repeat=len(J))))
    log_weights = beta * np.vecdot(states @ J, states) / 2 + h * states.sum(axis=1)
    weights = np.exp(log_weights - log_weights.max())
    return np.random.default_rng(seed).choice(states, size, p=weights / weights.sum())
"""


@pytest.mark.parametrize(("sign", "verdict"), [(1, "holds"), pytest.param(-1, "refuted", marks=pytest.mark.slow)])
def test_program_with_site_fields_may_return_sufficient_statistics(write, tmp_path, sign, verdict):
    command = f"{sys.executable} {write('program.py', PROGRAM_SOURCE.format(sign=sign))}"
    flags = ["--site-fields", "--max-n", 5, "--profile", "quick", "-k", "law.small", "-n", 1]
    invocation = invoke_cli("check", "sampler", "--command", command, *flags, "--out", tmp_path / "out")
    [result] = load_report_json(tmp_path / "out")["results"]
    assert result["verdict"] == verdict, invocation.output
    assert "one for each spin" in result["covered"]["h"]


@pytest.mark.integration
@pytest.mark.parametrize(
    ("check_name", "statement", "exit_code", "expected_call_count"),
    [
        ("law.twelve-spins", "beta *= 2", 1, 1),
        ("law.small", "beta = cache.setdefault(J.tobytes(), beta)", 1, 2),
        ("law.small", "assert h >= 0", 3, 1),
        ("law.temperature", "assert len(J) < 3", 3, 1),
        pytest.param("law.temperature", "beta *= 1.2", 1, 1, marks=pytest.mark.slow),
        ("contract.randomness", "seed = None", 1, 3),
    ],
)
def test_replay_evaluates_only_stored_input(write, tmp_path, check_name, statement, exit_code, expected_call_count):
    faulty_target = f"{write('faulty.py', FUNCTION_SOURCE.format(statement=statement))}:sample_rows"
    correct_target = f"{write('correct.py', FUNCTION_SOURCE.format(statement=''))}:sample_rows"
    flags = ["--profile", "quick", "-k", check_name, "-n", 1, "--out", tmp_path / "out"]
    assert invoke_cli("check", "sampler", faulty_target, *flags).exit_code == exit_code
    [witness_path] = (tmp_path / "out/witnesses").iterdir()
    assert invoke_cli("replay", witness_path, "--target", faulty_target).exit_code == exit_code
    assert invoke_cli("replay", witness_path, "--target", correct_target).exit_code == 0
    call_sizes = list(map(int, (tmp_path / "correct.log").read_text().split()))
    assert call_sizes == [json.loads(witness_path.read_text())["witness"]["n"]] * expected_call_count
