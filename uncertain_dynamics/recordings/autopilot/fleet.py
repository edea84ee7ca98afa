"""What several logs of one autopilot tell of each other."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.signals.commands import PWM, is_pulse

_SAME_HEADING = 0.01  # of its variance
_MOSTLY = 0.9


def share_parameters(runs: Sequence[Run], model: Mapping[str, Any]) -> None:
    """Where a log lacks a parameter, take that of the first log with it, or else of the `model`.

    A telemetry log has parameters only if the ground station happened to ask for them.
    """
    logs = [run.autopilot for run in runs if run.autopilot]
    pulsed = [n for n in model.get("thrusters", ()) if is_pulse(model.get(f"offset of {n}", 0))]
    learnt = {f"{key} of {name}": model[f"{key} of {name}"] for name in pulsed for key in PWM}
    scaling = dict(ChainMap(*(log.scaling for log in logs), learnt))
    driving = dict(ChainMap(*(log.driving for log in logs)))
    for log in logs:
        log.lent, log.driving = scaling, driving | log.driving
        used = [name for name in log.thrusters if log.driving.get(name, True)]
        log.thrusters = used or log.thrusters


def without_copies(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    """Leave out a telemetry log of what a dataflash log holds, or the other way round."""
    headings = {
        run: (sheet.cells(0).values, np.exp(1j * sheet.cells(-1).values))
        for run in runs
        for sheet in run.sheets
        if run.autopilot and sheet.name == "attitude" and len(sheet.lines)
    }
    kept, overlaps = list(runs), dict[frozenset[Run], str]()
    fewest_rows_first = sorted(headings, key=lambda run: sum(len(s.lines) for s in run.sheets))
    for run, other in permutations(fewest_rows_first, 2):
        if (
            run.paths[0].suffix.lower() == other.paths[0].suffix.lower()
            or run not in kept
            or other not in kept
        ):
            continue
        times, own = headings[run]  # Both count from the autopilot's boot.
        misses = np.abs(own - np.interp(times, *headings[other], left=np.nan, right=np.nan))
        shared = np.isfinite(misses)
        if shared.sum() > 20 and np.mean(misses[shared] ** 2) < _SAME_HEADING * own[shared].var():
            if shared.mean() > _MOSTLY:
                kept.remove(run)
                notes.append(f"left out: {run.name}: the same run as {other.name}")
            else:
                overlaps[frozenset((run, other))] = f"{run.name} and {other.name}"
    notes += [f"what {both} share counts twice" for two, both in overlaps.items() if two <= {*kept}]
    return kept
