"""Time the online learning of five minutes of `hw_bluerov2`, beside the last release.

Run `python -m benchmarks.learning_speed` from the root of a git checkout. It prints a Markdown
table of CPU time, and fails if the required ratio is missed.
"""

import sys
from dataclasses import replace

from benchmarks.motion import part, print_head, print_row, real
from benchmarks.release import CHECKOUT, RELEASE, learn, released

SECONDS, OVER_RELEASE = 300, 1.5
TURNS = 3  # The quickest of each counts, since other work on the machine only adds time.


def main() -> None:
    """Print the table. The score is of the log's usual last part."""
    trial = real("hw_bluerov2")
    trial = replace(trial, learnt=part(trial.learnt, slice(round(SECONDS / trial.windows.period))))
    turns = [[learn(folder, trial) for folder in (released(), CHECKOUT)] for _ in range(TURNS)]
    (theirs, slow), (ours, quick) = (
        min(runs, key=lambda run: run[1]) for runs in zip(*turns, strict=True)
    )
    print_head("Version", "CPU-seconds", "Times as fast", "Score")
    print_row(f"`{RELEASE}`", slow, 1, trial.score(theirs))
    print_row("this one", quick, slow / quick, trial.score(ours))
    if slow < OVER_RELEASE * quick:
        sys.exit(f"missed: {OVER_RELEASE} times as fast as the release")


if __name__ == "__main__":
    main()
