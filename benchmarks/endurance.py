"""A million simulated samples without a time: time, memory and accuracy along the way.

Run `python -m benchmarks.endurance [PRESET]`. It prints a Markdown table, and fails on any growth.
"""

import resource
import sys
import time

import numpy as np

from benchmarks.scenarios import noise_cap
from benchmarks.trials import learn, r2, saved
from benchmarks.vehicles import Flight
from uncertain_dynamics import DynamicsLearner

STRETCHES, LEGS, LEG_ROWS = 5, 100, 2000


def main() -> None:
    learner, flight = DynamicsLearner(preset=(sys.argv[1:] or ["adaptive"])[0]), Flight()
    test, rows = Flight(seed=1).fly(1200), []
    print("| Samples | ms per sample | Peak memory, MB | Checkpoint, kB | R² below cap |")
    print("|--:|--:|--:|--:|--:|")
    for stretch in range(1, STRETCHES + 1):
        seconds = []
        for _ in range(LEGS):
            log, started = flight.fly(LEG_ROWS / flight.rate), time.process_time()
            learn(learner, log)
            seconds.append(time.process_time() - started)
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        shortfall = noise_cap(flight, test) - r2(learner, test)
        size = len(saved(learner)) / 1e3
        rows.append((1e3 * np.median(seconds) / LEG_ROWS, memory, size, shortfall))
        cells = "{:.2f} | {:.0f} | {:.0f} | {:.4f}".format(*rows[-1])
        print(f"| {stretch * LEGS * LEG_ROWS:,} | {cells} |", flush=True)
    first, last = np.array(rows)[[0, -1]]
    if any(last[:3] > first[:3] * [1.5, 1.1, 1.1]) or last[3] > first[3] + 0.01:
        sys.exit("time, memory or error grew")


if __name__ == "__main__":
    main()
