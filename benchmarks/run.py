"""Print the manual's benchmark tables: python benchmarks/run.py [NAME ...], where NAME is a module in benchmarks/."""

import os
import sys
from importlib import import_module

SPEED_BENCHMARKS = [
    "peers",
    "engines",
    "sampling",
    "estimation",
    "learning",
    "reading",
    "auditing",
    "scale",
    "commands",
]
THREAD_LIMIT_VARIABLES = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"]

if __name__ == "__main__":
    os.environ |= dict.fromkeys(THREAD_LIMIT_VARIABLES, "1")
    for name in sys.argv[1:] or SPEED_BENCHMARKS:
        rows = import_module(name).generate_rows()
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
