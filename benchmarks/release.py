"""Runs a program on the last release, or on this checkout, in a process of its own."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from benchmarks.motion import Trial
from uncertain_dynamics.core.arrays import Floats

RELEASE = "4a82081"
CHECKOUT = Path(__file__).parents[1]
_LEARNING = """
import pickle, sys, time
from uncertain_dynamics import DynamicsLearner
axes, rows, request = pickle.load(sys.stdin.buffer)
for count in (sum(row[0] < rows[0][0] + 30 for row in rows), len(rows)):  # The first compiles.
    learner, start = DynamicsLearner(len(axes), len(rows[0][2]), axes=axes), time.process_time()
    for now, velocity, thrust, attitude in rows[:count]:
        learner.learn_one(velocity, thrust, time=now, attitude=attitude)
seconds = time.process_time() - start
pickle.dump((learner.rollout(**request, std=False).mean, seconds), sys.stdout.buffer)
"""


def released() -> Path:
    """Return the folder of the release's package. It is kept, for the sake of its compiled code."""
    if not (folder := CHECKOUT / "output" / f"release-{RELEASE}").exists():
        command = ["git", "archive", RELEASE, "uncertain_dynamics"]
        folder.parent.mkdir(exist_ok=True)
        with tarfile.open(
            fileobj=io.BytesIO(subprocess.check_output(command, cwd=CHECKOUT))
        ) as tar:
            tar.extractall(unpacked := mkdtemp(dir=folder.parent), filter="data")
        Path(unpacked).rename(folder)
    return folder


def run(folder: Path, program: str, given: Any) -> bytes:
    """Return what a program prints. It imports the package in `folder`, and unpickles `given`."""
    return subprocess.check_output(
        [sys.executable, "-c", program],
        input=pickle.dumps(given),
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
    )


def learn(folder: Path, trial: Trial) -> tuple[Floats, float]:
    """Return the paths that the package in `folder` predicts, and its CPU-seconds of learning."""
    log, windows = trial.learnt, trial.windows
    attitudes = [None] * len(log.time) if log.attitude is None else log.attitude
    rows = list(zip(log.time.tolist(), log.velocity, log.thrust, attitudes, strict=True))
    request = {"velocity": windows.start, "thrusts": windows.thrust, "dt": windows.period}
    request |= {"attitude": windows.attitude, "past": windows.past}
    return pickle.loads(run(folder, _LEARNING, (trial.axes, rows, request)))
