"""Chooses each axis's series: what the pose differentiates to, or else what commands predict."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, product

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.drafts import evidence, pose
from uncertain_dynamics.recordings.drafts.evidence import agreement, driven, size, smooth, usual
from uncertain_dynamics.recordings.drafts.pose import DERIVED, UNNAMED, Attitude, Option
from uncertain_dynamics.recordings.drafts.series import Series
from uncertain_dynamics.recordings.sheets.units import says_degrees
from uncertain_dynamics.signals.reading.signal import IMPOSSIBLE_SPEED
from uncertain_dynamics.signals.settings import AXES

_SPEED = 2  # the rank of a speed, which has no direction
_CONFIRMED, _CONFIRMED_UNNAMED, _CONTRADICTED = 0.4, 0.15, 0.7  # 1 − R² against the pose
_FASTEST_TURN = 10  # rad/s: more can only be degrees
_NEVER_SET = 1e-3  # m/s or rad/s: a field that stays under it holds only rounding errors
_TO_SETTLE = "a log with a good position and heading, and varied commands, would settle it"
# A sensor may be turned, and some put r in the place of w. But sway only mimics turning.
_COULD_BE = dict.fromkeys("uv", "uvw") | dict.fromkeys("pqr", "pqr")
# For what a series is read as, the factors by which it may be off, and the entries that mend them.
_UNITS: dict[str, dict[float, dict[str, float]]] = {
    "m": {scale: {"scale": scale} for scale in (1, 0.01, 0.001, 0.51444)},
    "rad": {1: {}, math.radians(1): {"degrees": True}},
    "degrees": {1: {}, 1 / 60: {"scale": 0.016667}},  # A ship's rate of turn is per minute.
}
_TWIST = re.compile(r"(^|twist\W)linear\W[xyz]$")  # ROS defines it in m/s.
_USUAL_RATES = np.array([1, 2, 4, 5, 8, 10, 15, 20, 25, 30, 40, 50, 60, 100, 200])  # Hz


class Motion:
    """The readings of each axis that a source's series allow. `commands` is (rows, n)."""

    def __init__(self, series: Sequence[Series], commands: Floats) -> None:
        self._series, self._commands = series, commands
        named = (each for each in series if each.meaning.quantity in AXES)
        self.copies = [each for each in named if evidence.is_copy(each.held, commands)]
        self._attitudes = pose.attitudes(series)
        gyros = [smooth(usual(s.values)) for s in series if s.meaning.quantity in ("r", "w")]
        self._misfits = {id(a): round(a.misfit(gyros), 1) for a in self._attitudes}
        self._options = [o._replace(values=smooth(o.values)) for o in self._all_options()]
        self._options = [o for o in self._options if size(o.values, 0.99) > _NEVER_SET]
        derived = [o for o in self._options if o.rank == DERIVED]
        surges = [o for o in derived if o.axis == "u"]
        positions = {frozenset(o.vector) for o in surges}
        rivals = ([o for o in surges if {*o.vector} == each] for each in positions)
        self._poses: list[Option] = []  # No track vouches for itself.
        tracks = {(), *map(self._likeliest_track, rivals)}
        self._poses = [o for o in derived if o.vector in tracks]

    def attitude_for(self, topic: str) -> Attitude | None:
        """Return the attitude in this topic, or else the one that best fits a measured rate."""
        return min(
            self._attitudes,
            key=lambda a: (all(s.topic != topic for s in a.series.values()), self._misfits[id(a)]),
            default=None,
        )

    def lock_of(self, series: Series) -> Series | None:
        """Return the flag beside a velocity that says when it is valid."""
        flags = (
            s for s in self._series if (s.meaning.quantity, s.topic) == ("valid", series.topic)
        )
        flags = (s for s in flags if np.isin(s.raw, (0, 1)).all() and s.raw.mean() > 0.3)
        return min(flags, key=lambda s: "beam" in s.field.lower(), default=None)  # Three suffice.

    def period(self, assumed: float) -> float | None:
        """Return the seconds between rows at which pose, velocities and accelerations agree."""
        found = []
        for axis in AXES:
            options = [o for o in self._options if o.axis == axis and o.rank < DERIVED]
            fits = [(*_against(self._poses, o), o.rank) for o in options]
            for given in (s for s in self._series if s.field == f"{axis}dot"):
                slopes = (evidence.rate(o.values) for o in options if o.rank < UNNAMED)
                fits += [(*agreement(smooth(given.values), slope), 0) for slope in slopes]
            misfit, ratio, rank = min(fits, default=(1, 1, 0))
            # An unnamed series may be in any unit, so it takes two that agree.
            found += [abs(ratio)] * (misfit < _CONFIRMED_UNNAMED) * (2 if rank < UNNAMED else 1)
        if not (agreed := [a for a in found if sum(abs(a / b - 1) < 0.1 for b in found) > 1]):
            return None
        hertz = np.median([each for each in agreed if abs(each / agreed[0] - 1) < 0.1]) / assumed
        if hertz > 2 * _USUAL_RATES[-1]:  # A unit is wrong.
            return None
        nearest = _USUAL_RATES[np.abs(_USUAL_RATES - hertz).argmin()]
        return float(f"{1 / (nearest if abs(nearest / hertz - 1) < 0.05 else hertz):.4g}")

    def choose(self) -> dict[str, tuple[Option, str]]:
        """Return each axis's best reading, with the reason for it and any other that is left."""
        chosen: dict[str, tuple[Option, str]] = {}
        for axis in "ruvwpq":  # r may stand in the place of w, so it has the first pick.
            taken = [option.series for option, _ in chosen.values() if option.rank < DERIVED]
            options = [o for o in self._options if o.axis == axis and o.series not in taken]
            if axis in "vw":
                surge = chosen["u"][0] if "u" in chosen else None
                vector = surge.vector if surge else ()
                options = [_in_unit_of(surge, o) for o in options if o.vector == vector]
                if surge and size(surge.values) < IMPOSSIBLE_SPEED:  # A name alone is not enough.
                    options = [
                        o
                        for o in options
                        if size(o.values) < IMPOSSIBLE_SPEED
                        or _against(self._poses, o)[0] < _CONFIRMED
                    ]
            surges = [o.series for o in self._options if o.axis == "u" and o.rank < _SPEED]
            homes = {o.series.topic for o in options if o.rank < _SPEED}
            topic = next(
                (s.topic for s in taken[-1:] or [s for s in surges if s.topic in homes]), ""
            )
            if best := self._confirmed(options, topic) or self._predicted(options, topic):
                chosen[axis] = best
        return {axis: chosen[axis] for axis in AXES if axis in chosen}

    def reversed_axes(self, axes: Mapping[str, Option]) -> list[str]:
        """Return the axes whose readings point against the pose's.

        Only a whole pose tells which of two sensors that disagree is upside down.
        """
        signs, tracks = dict.fromkeys(AXES, 0.0), [p for p in self._poses if p.vector]
        for axis, option in axes.items():
            misfit, ratio = _against(tracks if axis == "w" else self._poses, option)
            signs[axis] = math.copysign(misfit < _CONFIRMED, ratio)
        if not signs["v"] or "u" not in axes:
            return []
        surge = axes["u"]
        # A sensor is right-handed, but a pose's z may be a depth. MAVROS mirrors a world's z.
        if not (signs["w"] and (surge.rank == UNNAMED or (surge.vector and surge.series.topic))):
            signs["w"] = signs["v"] * (signs["u"] or 1)
        goes_astern = np.nanmean(surge.values) < -size(surge.values) / 4
        if signs["u"] < 0 and surge.rank < UNNAMED and not goes_astern:
            signs["u"], signs["v"] = 1, -signs["v"]  # It may as well be the heading that is astern.
        return [axis for axis in axes if signs[axis] < 0 and axis != "p"]

    def turn(self, surge: Floats, sway: Floats) -> int:
        """Return the degrees by which a track, or its mirror image, is turned from these."""
        flow = surge + 1j * sway
        for u, v in product(self._poses, repeat=2):
            if (u.axis, v.axis, u.vector) == ("u", "v", v.vector):
                known = np.isfinite(flow + u.values + v.values)
                own, track = flow[known], (u.values + 1j * v.values)[known]
                both = max(np.vdot(own, track), np.vdot(own, track.conj()), key=abs)
                if abs(both) > 0.9 * np.linalg.norm(own) * np.linalg.norm(track):
                    return abs(round(float(np.angle(both, deg=True))))
        return 0

    def _likeliest_track(self, surges: list[Option]) -> tuple[Series, ...]:
        """Choose among the readings of one position. Its mirror image would confirm a wrong u."""
        measured = [o for o in self._options if o.axis == "u" and not o.vector]
        fits = [(*agreement(o.values, s.values), s) for o in measured for s in surges]
        best = min(fits, key=lambda fit: fit[0] + 0.1 * (fit[1] < 0), default=None)
        if best and best[0] < _CONFIRMED:
            return best[2].vector
        return found[0].vector if (found := self._predicted(surges, "")) else ()

    def _confirmed(self, options: list[Option], topic: str) -> tuple[Option, str] | None:
        costs = []
        for option in (o for o in options if o.rank not in (_SPEED, DERIVED)):
            misfit, named = _against(self._poses, option)[0], option.rank < UNNAMED
            in_si = self._in_unit_of_pose(option)
            if misfit > (_CONFIRMED if named else _CONFIRMED_UNNAMED) or not (in_si or named):
                continue
            doubts = (not named) + (option.series.topic != topic) / 2 + bool(option.vector)
            costs.append(((misfit + 0.03) * 2**doubts, in_si or option, misfit))
        if not costs:
            return None
        _, best, misfit = min(costs, key=lambda each: each[0])
        return best, f"the pose differentiates to it (R² {1 - misfit:.2f})"

    def _in_unit_of_pose(self, option: Option) -> Option | None:
        """Return the reading in the unit that makes it as large as the pose's, if one does."""
        misfit, ratio = _against(self._poses, option)
        base = "degrees" if "degrees" in option.entry else "rad" if option.axis in "pqr" else "m"
        units = {1: {}} if option.has_unit else _UNITS[base]
        unit = min(units, key=lambda u: abs(math.log(abs(u * ratio))))
        if misfit > _CONFIRMED or not 0.8 < abs(unit * ratio) < 1.25:
            return None
        if unit == 1 or option.vector:
            return option
        return option._replace(entry=option.entry | units[unit], values=option.values * unit)

    def _predicted(self, options: list[Option], topic: str) -> tuple[Option, str] | None:
        options = [o for o in options if o.rank != UNNAMED]
        gains = [driven(option.values, self._commands) for option in options]
        slips = [self._sideslip(option) for option in options]

        def slips_more(at: int, rivals: Iterable[bool]) -> bool:
            return slips[at] > max(0.5, 2.5 * min(compress(slips, rivals), default=math.inf))

        # Of the ways to turn one vector, the right one has most vehicles moving ahead.
        sideways = [
            slips_more(at, (o.series in (each.series, *each.vector) for o in options))
            for at, each in enumerate(options)
        ]
        most = max(compress(gains, (not each for each in sideways)), default=0)

        def doubts(at: int) -> tuple[float, ...]:
            option, weak = options[at], gains[at] < 0.6 * most - 0.05
            is_suspect = weak or slips_more(at, (o.rank == DERIVED for o in options))
            # A speed has no sign and takes in the sway, so a track need not contradict it.
            misfit = 1.0 if option.rank == _SPEED else _against(self._poses, option)[0]
            late = option.rank == DERIVED or (is_suspect and misfit > _CONTRADICTED)
            swapped = any(s.meaning.quantity in ("v", "east") for s in option.vector[:1])
            place = option.rank, bool(option.vector), swapped, option.series.topic != topic
            return late, sideways[at], weak, *place, -gains[at]

        if not (order := sorted(range(len(options)), key=doubts)):
            return None
        best = options[order[0]]
        reason = "no series measures it" if best.rank == DERIVED else "by its name"
        reason += f"; the commands explain {gains[order[0]]:.0%} of its changes"
        if "degrees" in best.entry and not says_degrees(best.series.field, best.series.unit):
            reason += ". Its size suggests degrees; a unit in its name would settle it"
        for at in (at for at in order[1:2] if not any(doubts(at)[1:3])):
            if agreement(best.values, options[at].values)[0] > _CONFIRMED:
                reason += f". It could also be {options[at].entry}; {_TO_SETTLE}"
        return self._in_unit_of_pose(best) or best, reason

    def _sideslip(self, option: Option) -> float:
        """Return the size of the v that goes with a reading of u, as a share of that u."""
        kin = option.series.meaning.family, option.vector, option.rank
        sways = (o for o in self._options if (option.axis, o.axis) == ("u", "v"))
        own = (o for o in sways if (o.series.meaning.family, o.vector, o.rank) == kin)
        return next((size(o.values) / size(option.values, 0.99) for o in own), 0.0)

    def _all_options(self) -> Iterator[Option]:
        for attitude in self._attitudes:
            yield from attitude.rates()
        sensors = [s for s in self._series if s.changes and not s.stepped]
        sensors = [s for s in sensors if s.meaning.quantity in ("", "other", "x", "y", "z", *AXES)]
        for each in sensors:
            # Only a pose can show that a copy of the commands is a velocity after all.
            quantity, lock = each.meaning.quantity * (each not in self.copies), self.lock_of(each)
            values = np.where(lock.held == 1, each.values, np.nan) if lock else each.values
            entry = each.entry | pose.scaled(scale := pose.scale_of(each))
            if quantity == "z":
                entry_of_w = entry | {"differentiate": True}
                yield Option("w", each, entry_of_w, evidence.rate(each.values * scale), DERIVED)
            fast = quantity in AXES and not each.unit and size(values, 0.99) > _FASTEST_TURN
            spin = entry, usual(values * scale)
            if fast or says_degrees(each.field, each.unit):
                spin = each.entry | {"degrees": True}, usual(np.radians(values))
            stated = bool(each.unit or scale != 1 or _TWIST.search(each.field))
            for axis in _COULD_BE.get(quantity, AXES):
                reading = spin if axis in "pqr" else (entry, usual(values * scale))
                rank = each.meaning.rank if axis == quantity else UNNAMED
                yield Option(axis, each, *reading, rank, has_unit=stated and axis in "uvw")
        for names in ("xyz", ("north", "east", "down"), "uvw"):
            for vector in pose.families(self._series, *names):
                heading = self.attitude_for(vector[0].topic)
                if not heading or "yaw" not in heading.series or vector[0].stepped:
                    continue
                if names == "xyz" or (vector[0].meaning.rank and vector[0] not in self.copies):
                    yield from heading.turned(vector, derive=names == "xyz")
                    # One of the two may count from north, and the other from east.
                    swapped = [vector[1], vector[0], *vector[2:]]
                    yield from heading.turned(swapped, derive=names == "xyz", down=-1)


def _against(poses: Sequence[Option], option: Option) -> tuple[float, float]:
    fits = (agreement(option.values, p.values) for p in poses if p.axis == option.axis)
    return min(fits, default=(1.0, 1.0))


def _in_unit_of(surge: Option | None, option: Option) -> Option:
    """One vector has one unit, and the pose shows that of u best."""
    if not surge or any(o.has_unit or o.vector or o.rank == DERIVED for o in (surge, option)):
        return option
    if option.series.meaning.family != surge.series.meaning.family:
        return option
    scale = surge.entry.get("scale", 1)
    entry = option.entry | pose.scaled(scale)
    return option._replace(entry=entry, values=option.values * scale, has_unit=True)
