"""From a source's series to a draft of its velocities, commands and attitude."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.drafts import commands
from uncertain_dynamics.recordings.drafts.draft import Draft
from uncertain_dynamics.recordings.drafts.evidence import agreement, driven, size
from uncertain_dynamics.recordings.drafts.motion import Motion
from uncertain_dynamics.recordings.drafts.names import COMMANDS
from uncertain_dynamics.recordings.drafts.pose import DERIVED, Option
from uncertain_dynamics.recordings.drafts.series import Series
from uncertain_dynamics.recordings.sheets.headings import listed
from uncertain_dynamics.signals.commands import may_be_one_way
from uncertain_dynamics.signals.settings import ANGLES, ARMED, AXES, SignalSettings

_UNTOLD = "no name or value tells; list them, and give each a field under channels"
_THRUSTERS_IN_THE_PLANE = 4
_SAME_MOTION = 0.05  # 1 − R²
_LEVEL = 0.1  # rad
_LEAST_TURN = 20  # degrees, beyond most compasses' declination
_CLEAR_MOTION, _LEAST_MOTION = 0.05, 0.015  # m/s or rad/s


def motion_of(series: Sequence[Series]) -> Motion:
    """Return the readings of the axes, held against all that is named like a command."""
    likely = [each for family in commands.proposed(series) for each in family]
    likely = [each for each in likely if each.meaning.quantity]
    likely = [each for each in likely if each.meaning.quantity != "command"] or likely
    return Motion(series, commands.held(likely[:24], len(series[0].held) if series else 0))


def draft_wiring(series: Sequence[Series], settings: SignalSettings, cause: str = _UNTOLD) -> Draft:
    """Guess the signals. A list that nothing tells is asked for, with this `cause`."""
    draft = Draft()
    series = _of_one_vehicle(series, settings, draft.notes)
    motion = motion_of(series)
    found = motion.choose()
    axes = {axis: option for axis, (option, _) in found.items()}
    free = [s for s in series if all(s is not option.series for option in axes.values())]
    speeds = [option.values for option in axes.values()]
    drives = commands.choose(commands.proposed(free), speeds, draft.notes)
    if speeds and "velocities" not in settings.model_fields_set:
        thrust = commands.held(drives, len(speeds[0]))
        if idle := [a for a in "wpq" if a in axes and not _matters(a, axes, drives, thrust)]:
            draft.notes.append(f"Left out, as hardly moved by the commands: {', '.join(idle)}.")
            axes = {axis: option for axis, option in axes.items() if axis not in idle}
    names = [axis for axis in AXES if axis in axes or axis in settings.channels]
    draft.guess("velocities", names, "the axes that are measured")
    if names and "u" not in names:
        draft.notes.append("Nothing gives the speed ahead. If a field does, add it as u.")
    if copies := [each.label for each in motion.copies if each in free]:
        draft.notes.append(f"No velocities, but copies of the commands: {listed(copies)}.")
    opposed = motion.reversed_axes(axes)
    flow = [axes[axis].values * (-1 if axis in opposed else 1) for axis in "uv" if axis in axes]
    if len(flow) == 2 and (turn := motion.turn(*flow)) > _LEAST_TURN:
        draft.notes.append(
            f"The pose moves {turn} degrees off u and v. Unless its heading is wrong, their sensor "
            "is turned: set velocity_sensor.rotation."
        )
    attitude = motion.attitude_for(next(iter(axes.values())).series.topic) if axes else None
    for axis, option in axes.items():
        entry = dict(option.entry)
        # The rate of a depth or a heading is the body's own only while it is level.
        is_lone = option.rank == DERIVED and not option.vector
        if is_lone and attitude and max(map(size, attitude.angles.T[:2])) > _LEVEL:
            entry["frame"] = "world"
        if axis in "uvw" and option.rank < DERIVED and (lock := motion.lock_of(option.series)):
            entry["valid_field"] = lock.field
        if axis in opposed:
            entry["scale"] = -entry.get("scale", 1.0)
        draft.guess(f"channels.{axis}", entry, found[axis][1])
    for name, entry in attitude.entries.items() if attitude else ():
        draft.guess(f"channels.{name}", entry, "the attitude")
    thrusters = commands.names_of(drives, [*AXES, *ANGLES, *settings.context])
    draft.guess("thrusters", thrusters, "named like commands, or they lead the motion")
    for key in (key for key in ("velocities", "thrusters") if not draft.parameters[key]):
        draft.ask(key, cause)
    for name, each in zip(thrusters, drives, strict=True):
        draft.guess(f"channels.{name}", commands.entry_of(each), each.meaning.quantity or "command")
        if commands.is_pwm(each) and may_be_one_way(each.raw):
            draft.notes.append(
                f"{name} rests at its lowest, as a forward-only ESC does. State its `neutral`: "
                "1500 if it can reverse, or else that lowest value."
            )
    # A table's column of that name, and MAVROS's state, are read unasked.
    arming = [s for s in series if s.topic.endswith(f"/{ARMED}") and s.field == "data"][:1]
    for each in arming:
        draft.guess(f"channels.{ARMED}", each.entry, "says when the thrusters are live")
    used = {
        *arming,
        *drives,
        *(o.series for o in axes.values()),
        *(attitude.series.values() if attitude else ()),
    }
    topics = {each.topic for each in used or series} | {""}
    unused = [
        s.label + f" (first {s.raw[0]:g})" * s.field.isdigit() if s.topic in topics else s.topic
        for s in series
        if s not in used
    ]
    draft.notes += [f"Left out: {listed(list(dict.fromkeys(unused)), 60)}."] * bool(unused)
    return draft


def _of_one_vehicle(
    series: Sequence[Series], settings: SignalSettings, notes: list[str]
) -> list[Series]:
    """Leave out each namespace that has the topics of an earlier one, but another motion."""
    homes = [each.topic.lstrip("/").partition("/") for each in series]
    named = ((c.topic or "").lstrip("/").partition("/")[0] for c in settings.channels.values())
    signals: dict[str, dict[str, Series]] = {home: {} for home in named}
    for (home, _, rest), each in zip(homes, series, strict=True):
        if rest:
            signals.setdefault(home, {})[f"{rest} {each.field}"] = each
    others = set()
    for (_, first), (home, second) in combinations(signals.items(), 2):
        twins = [(first[key], second[key]) for key in first.keys() & second.keys()]
        moving = (pair for pair in twins if pair[0].meaning.quantity in ("u", "x"))
        misfit = min((agreement(a.values, b.values)[0] for a, b in moving), default=0)
        if misfit > _SAME_MOTION and any(a.meaning.quantity in COMMANDS for a, _ in twins):
            others.add(home)
    if others:
        notes.append(f"Left out, as other vehicles: {listed(sorted(others))}.")
    return [each for each, home in zip(series, homes, strict=True) if home[0] not in others]


def _matters(axis: str, axes: Mapping[str, Option], drives: list[Series], thrust: Floats) -> bool:
    """Whether w, p or q is worth modelling. Waves move them on any boat."""
    option, kin = axes[axis], "uvw" if axis == "w" else "pqr"
    if option.series.field == axis or (axis != "p" and any("elev" in s.label for s in drives)):
        return True
    liveliest = max(size(axes[each].values) for each in kin if each in axes)
    if size(option.values) < np.clip(liveliest / 5, _LEAST_MOTION, _CLEAR_MOTION):
        return False
    many = sum(each.meaning.quantity != "angle" for each in drives) > _THRUSTERS_IN_THE_PLANE
    if axes.keys().isdisjoint("uvr") or (many and option.rank < DERIVED):
        return True
    # Any boat heels in a turn and trims with speed, but that needs no model.
    return (many or axis == "w") and driven(option.values, thrust) > 0.2
