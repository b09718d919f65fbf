"""Mutate the code that decides verdicts, levels and laws, and list the surviving mutants: tox -e mutation.

mutmut skips decorated functions, which would exclude every kernel and every property. So it runs on a copy in
which decorators are applied by assignment, with numba's JIT off. Arguments are patterns for the names of mutants.

No survivor may change a verdict, a level or a law. One may change only wording, layout, cost (a pilot, a planned size,
a buffer) or a tie of measure zero, or be equivalent to the original.
"""

import ast
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKING_COPY = ROOT / "build/mutation"
MUTATED_MODULES = ["stats/*.py", "checks/*.py", "runner/baseline.py", "runner/known_failures.py"]
MUTATED_MODULES += ["sampling/exact/perfect.py", "sampling/exact/planting.py"]
MUTATED_FUNCTIONS = {
    "exact/enumeration.py": ["decode_states", "draw", "_list_states"],
    "exact/conditionals.py": ["draw", "_draw_steps", "_run_forward_pass", "_fill_local_fields", "_sum_out_spin"],
    "exact/solutions.py": ["draw", "_unpack_spins", "_energies", "_cumulative_probabilities"],
}
"""The functions of the exact engines that draw samples."""
TEST_NAMES = [
    "stats/test_levels",
    "sampling/test_exact_samplers",
    *(f"checks/test_{name}" for name in ("verdicts", "evidence", "strength")),
]
SUPPORTED_DECORATORS = ("classmethod", "staticmethod")


class DecoratorRewriter(ast.NodeTransformer):
    def __init__(self, function_names=None):
        self.function_names = function_names

    def visit_FunctionDef(self, node):
        decorator_names = [ast.unparse(decorator) for decorator in node.decorator_list]
        if self.function_names is not None and node.name not in self.function_names:
            # mutmut skips any function that has a decorator.
            node.decorator_list.insert(0, ast.parse("(lambda same: same)", mode="eval").body)
            return node
        if any(name in SUPPORTED_DECORATORS for name in decorator_names):
            return node
        node.decorator_list = []
        # A cache that was filled before the mutant was activated would hide it.
        assignments = [f"{node.name} = {name}({node.name})" for name in reversed(decorator_names) if name != "cache"]
        return [node, *ast.parse("\n".join(assignments)).body]


def prepare_working_copy():
    for directory in ("mplecheck", "tests"):
        shutil.rmtree(WORKING_COPY / directory, ignore_errors=True)
        shutil.copytree(
            ROOT / directory, WORKING_COPY / directory, ignore=shutil.ignore_patterns("__pycache__", "stored")
        )
    package = WORKING_COPY / "mplecheck"
    targets = {path: None for pattern in MUTATED_MODULES for path in package.glob(pattern)}
    targets |= {package / name: functions for name, functions in MUTATED_FUNCTIONS.items()}
    for path, functions in targets.items():
        path.write_text(ast.unparse(DecoratorRewriter(functions).visit(ast.parse(path.read_text()))))
    (WORKING_COPY / "pyproject.toml").write_text(f"""
[tool.mutmut]
source_paths = ["mplecheck"]
only_mutate = {[str(path.relative_to(WORKING_COPY)) for path in targets]}
pytest_add_cli_args_test_selection = {[f"tests/unit/{name}.py" for name in TEST_NAMES]}
disable_mutation_types = ["string.lower", "string.upper"]
use_git_change_detection = false
timeout_multiplier = 5.0
timeout_constant = 1.0

[tool.pytest.ini_options]
pythonpath = ["tests"]
addopts = ["--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
filterwarnings = ["error::RuntimeWarning"]
""")


def run_mutmut(*arguments, **options):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": ""}
    argv = [sys.executable, "-m", "mutmut", *arguments]
    return subprocess.run(argv, cwd=WORKING_COPY, env=environment, check=True, text=True, **options).stdout


if __name__ == "__main__":
    prepare_working_copy()
    run_mutmut("run", *sys.argv[1:])
    results = [
        line.strip().split(": ") for line in run_mutmut("results", "--all=true", capture_output=True).splitlines()
    ]
    print(dict(Counter(outcome for _, outcome in results)))
    print(f"To see them, run 'mutmut results' and 'mutmut show NAME' in {WORKING_COPY}.")
