"""Time one seed of the thesis's six strategies on Dagon, scored at every step, on two cores.

Run `python -m benchmarks.studies` from the repository's root. It prints a Markdown table and
fails if a target is missed. `--profile METHOD` shows where one run spends its time instead.
"""

import argparse
import cProfile
import pstats
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.dynamics.mlp import warm_up
from uncertain_dynamics.dynamics.settings import PRESETS, LearnerSettings
from uncertain_dynamics.evaluation.studies.methods import STRATEGIES
from uncertain_dynamics.evaluation.studies.protocol import Run, perform, split
from uncertain_dynamics.evaluation.studies.runner import Runner
from uncertain_dynamics.evaluation.studies.workers import open_workers
from uncertain_dynamics.recordings.dataset import Dataset, read_dataset
from uncertain_dynamics.recordings.source import open_source

CORES = 2
TARGET_SECONDS = {("threshold",): 20, STRATEGIES: 15 * 60}


def _run(preset: str) -> Run:
    return Run(preset, LearnerSettings.parse({"preset": preset}), seed=0)


def _meets(presets: tuple[str, ...], target: float, train: Dataset, test: Dataset) -> bool:
    started = time.perf_counter()
    with TemporaryDirectory() as folder, open_workers(CORES, None) as workers:
        runner = Runner(train, test, Path(folder), workers, lambda *_: None)
        histories = runner.histories([_run(preset) for preset in presets])
    seconds = time.perf_counter() - started
    cpu = ", ".join(f"{run.method} {each.cpu_seconds:.1f}" for run, each in histories.items())
    print(f"| {cpu} | {seconds:.1f} | {target} |", flush=True)
    return seconds <= target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", metavar="METHOD", choices=PRESETS)
    profiled = parser.parse_args().profile
    data, _ = read_dataset(*open_source("dagon", load_configuration()))
    train, _, test = split(data)
    warm_up()
    if profiled:
        with cProfile.Profile() as profile:
            perform(_run(profiled), train, test)
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(8)
        return
    print("| CPU time, s | Wall time, s | Target, s |\n|---|--:|--:|")
    met = [_meets(presets, target, train, test) for presets, target in TARGET_SECONDS.items()]
    if not all(met):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
