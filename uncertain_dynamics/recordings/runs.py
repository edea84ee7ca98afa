"""The runs of one vehicle as one recording, with a gap between each and the next."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.files import Found
from uncertain_dynamics.recordings.recording import Recording, note_once
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.recordings.sheets.reader import open_sheets
from uncertain_dynamics.recordings.sheets.sheet import Run
from uncertain_dynamics.recordings.sheets.stamps import segment_gap
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import LONGEST_PAUSE, SECOND, Reading, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring

_FIRST_DATE = 10**9 * SECOND  # 2001: an earlier stamp counts from a boot or a start
_SAME_CLOCK = 3600 * SECOND
_LEAST_GAP, _LEAST_DIVE = 10.0, 60 * SECOND  # s; a shorter run cannot find a current of its own
_EACH_BAG = "Each bag is a run, and needs every signal; `ros2 bag convert` merges those of one run"


def open_found(found: Found, settings: SignalSettings) -> Recording:
    """Read runs with these settings."""
    opened, errors = {}, []
    for run in found.runs:
        try:
            opened[run] = _open_run(run, settings)
        except InputError as error:
            if not run.optional:
                if run.sheets or len(found.runs) == 1:
                    raise
                raise InputError(f"{error}. {_EACH_BAG}") from None
            errors.append(f"left out: {error}")
    if not opened:
        raise InputError("; ".join([*errors, *found.notes]).removeprefix("left out: "))
    first, *others = opened.values()
    recording = _joined(found.name, opened, settings) if others else first
    recording.notes[:0] = found.notes + errors
    return replace(recording, files=found.files)


def _open_run(run: Run, settings: SignalSettings) -> Recording:
    if run.sheets:
        return open_sheets(run, settings)
    # Imported here, since rosbags takes a while.
    from uncertain_dynamics.recordings.bag.reader import open_bag

    return open_bag(run.paths[0], settings)


def _joined(name: str, opened: dict[Run, Recording], settings: SignalSettings) -> Recording:
    """Runs with dates go in the order of those."""
    runs, implied = _agreeing(opened, settings)
    wiring = Wiring(settings.replace(**implied))
    starts = {id(run): _start(run, wiring.lead) for run in runs}
    if dated := all(start >= _FIRST_DATE for start in starts.values()):
        runs.sort(key=lambda run: starts[id(run)])
    gap = nanoseconds(max(_LEAST_GAP, segment_gap(settings, 0)))
    notes = [f"{len(runs)} runs, in this order: {listed([run.name for run in runs], 10)}"]
    dropped: Counter[str] = Counter()

    def readings() -> Iterator[Reading]:
        dropped.clear()
        end, shift, previous, pause = None, 0, runs[0], 0
        for run in runs:
            start = starts[id(run)]
            if end is not None and dated and start < end - shift - SECOND:
                note_once(notes, _overlap(previous, run))
            # The parts of a split log follow on as they are.
            if end is None or not 0 < start + shift - end <= (math.inf if dated else gap):
                shift = 0 if end is None else -((start - end - gap - pause) // SECOND) * SECOND
            end = start + shift
            for reading in run.readings():
                stamp = reading.stamp + shift
                if reading.topic == wiring.lead or abs(stamp - end) < _SAME_CLOCK:
                    end = max(end, stamp)
                yield reading._replace(stamp=stamp) if shift else reading
            # Nothing says that the next dive meets the same current.
            pause = nanoseconds(LONGEST_PAUSE) * (end - start - shift > _LEAST_DIVE)
            dropped.update(run.dropped)
            note_once(notes, *_notes_of(runs))
            previous = run

    notes += _notes_of(runs)
    applied = {signal: entry for run in runs for signal, entry in run.applied.items()}
    length = sum(run.length for run in runs)
    places = {
        signal: " or ".join(dict.fromkeys(r.places[signal] for r in runs if signal in r.places))
        for run in runs
        for signal in run.places
    }
    return Recording(name, implied, length, readings, notes, dropped, (), [], applied, places)


def _agreeing(
    opened: dict[Run, Recording], settings: SignalSettings
) -> tuple[list[Recording], dict[str, Any]]:
    """Open again those runs that settle something in another way than the rest."""
    runs = list(opened.values())
    settled = [settings.replace(**run.implied) for run in runs]
    # The run that needed most channels has the sensors at their own rates, or the most outputs.
    index = max(range(len(runs)), key=lambda at: len(settled[at].channels))
    implied = dict(runs[index].implied)
    if any(each.acceleration == "differentiate" for each in settled):
        implied["acceleration"] = "differentiate"
    common = settings.replace(**implied)
    for at, ((files, run), own) in enumerate(zip(opened.items(), settled, strict=True)):
        if own.model_dump() == common.model_dump():
            continue
        for key in ("velocities", "thrusters"):
            if not set(getattr(own, key)) <= set(getattr(common, key)):
                raise InputError(
                    f"{run.name} has the {key} {listed(getattr(own, key))}, but {runs[index].name} "
                    f"has {listed(getattr(common, key))}; list those to use under {key}"
                )
        runs[at] = _open_run(files, common)
        note_once(runs[at].notes, *run.notes)
        if _layout(common.replace(**runs[at].implied)) != _layout(common):
            raise InputError(
                f"{run.name} and {runs[index].name} hold their signals in different ways; "
                "give them one at a time, or place each signal under channels"
            )
    return runs, implied


def _layout(settings: SignalSettings) -> list[tuple[str, str]]:
    return [(signal.name, signal.topic) for signal in Wiring(settings).signals]


def _start(run: Recording, lead: str) -> int:
    """Return the first stamp on the lead topic's clock."""
    firsts: dict[str, int] = {}
    for reading in run.readings():
        firsts.setdefault(reading.topic, reading.stamp)
        if reading.topic == lead:
            return min(each for each in firsts.values() if reading.stamp - each < _SAME_CLOCK)
    return 0


def _overlap(earlier: Recording, later: Recording) -> str:
    return (
        f"the dates of {earlier.name} and {later.name} overlap, but they are read as runs, one "
        "after the other; if they are topics of one run, give each channel its file's stem as topic"
    )


def _notes_of(runs: Sequence[Recording]) -> list[str]:
    """Return the runs' notes. One that they all have needs no name."""
    counts = Counter(chain.from_iterable(set(run.notes) for run in runs))
    lines = (n if counts[n] == len(runs) else f"{r.name}: {n}" for r in runs for n in r.notes)
    return list(dict.fromkeys(lines))
