"""Claims that crash or hang a worker, a slow claim, and claims that pass.

The environment variable TRACE_DIRECTORY names the directory for their PID files and batch log.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import mplecheck as mc


def spawn_child_and_record_pids():
    child_process = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    for pid in (os.getpid(), child_process.pid):
        Path(os.environ["TRACE_DIRECTORY"], f"{pid}.pid").touch()


@mc.claim("troubled.before")
def check_before_crash():
    return mc.at_most("one", 1, 2)


@mc.claim("troubled.crash")
def check_with_crash():
    os.kill(os.getpid(), signal.SIGKILL)


@mc.claim("troubled.after")
def check_after_crash():
    return mc.at_most("one", 1, 2)


@mc.claim("troubled.hang")
def check_with_hang():
    spawn_child_and_record_pids()
    time.sleep(600)


def draw_with_delay(rng, replicate_count):
    with Path(os.environ["TRACE_DIRECTORY"], "batches").open("a") as log_file:
        print(os.getpid(), file=log_file)
    time.sleep(0.03)
    return rng.random(replicate_count)


@mc.claim("troubled.slow", simulate=mc.Simulation(draw_with_delay, replicates=4000, per_batch=100))
def check_delayed_mean(values, alpha):
    return mc.between("mean", mc.stats.bounded_mean(values, 0, 1, alpha), 0.4, 0.6)


BERNOULLI_SIMULATION = mc.Simulation(
    lambda rng, count: rng.random(count) < 0.5, replicates=5000, per_batch=500, shared="coins"
)


@mc.claim("sound.heads", simulate=BERNOULLI_SIMULATION)
def check_success_proportion(outcomes, alpha):
    return mc.at_least("heads", mc.stats.proportion(outcomes, alpha), 0.4)


@mc.claim("sound.first-tails", simulate=BERNOULLI_SIMULATION)
def check_prefix_failure_proportion(outcomes, alpha):
    return mc.at_least("tails", mc.stats.proportion(~outcomes[:3000], alpha), 0.4)
