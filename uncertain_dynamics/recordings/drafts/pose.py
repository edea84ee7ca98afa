"""The attitudes among a source's series, and the velocities that its poses differentiate to."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.drafts.evidence import STEP, agreement, rate, size, smooth, usual
from uncertain_dynamics.recordings.drafts.series import Series
from uncertain_dynamics.recordings.sheets import units
from uncertain_dynamics.recordings.sheets.headings import plain
from uncertain_dynamics.signals.attitude import attitudes_of, turn
from uncertain_dynamics.signals.settings import ANGLES

UNNAMED, DERIVED = 3, 4  # ranks, after those of names
_SCALES = {"cms": 0.01, "mms": 0.001, "kmh": 0.27778, "fts": 0.3048, "cm": 0.01, "mm": 0.001}
_SCALES |= dict.fromkeys(("kn", "kt", "kts", "knots"), 0.51444)
_MOST_POSES = 4
_LATITUDE, _METRES_PER_DEGREE = "lat(itude)?(deg|degrees)?$", 111_200


class Option(NamedTuple):
    """One way to read an axis: its channel's `entry`, and the `values` that it gives, in SI units.

    The axes of one vector in the world frame share a `vector`, and are taken together.
    """

    axis: str
    series: Series
    entry: dict[str, Any]
    values: Floats
    rank: int
    vector: tuple[Series, ...] = ()
    has_unit: bool = False  # so that none is to be guessed


class Attitude(NamedTuple):
    """Roll, pitch and yaw (rows, 3) in rad, and the series and the channel of each that it has."""

    angles: Floats
    series: dict[str, Series]
    entries: dict[str, dict[str, Any]]

    def rates(self) -> Iterator[Option]:
        """Yield the body's angular rates."""
        roll, pitch, _ = self.angles.T
        steps = turn(np.roll(self.angles, 1, axis=0), np.roll(self.angles, -1, axis=0))
        a, b, c = (usual(each / (2 * STEP)) for each in steps.T)
        tilted = (b + 1j * c * np.cos(pitch)) * np.exp(-1j * roll)
        body = a - c * np.sin(pitch), tilted.real, tilted.imag
        for axis, name, values in zip("pqr", ANGLES, body, strict=True):
            if name in self.entries:
                entry = self.entries[name] | {"differentiate": True}
                yield Option(axis, self.series[name], entry, values, DERIVED)

    def misfit(self, gyros: Sequence[Floats]) -> float:
        """Return 1 − R² of its turning and the nearest of these rates, or 2 without a heading."""
        turning = [smooth(option.values) for option in self.rates() if option.axis == "r"]
        return min(
            (agreement(g, r)[0] for g in gyros or [0 * self.angles[:, 0]] for r in turning),
            default=2,
        )

    def turned(self, vector: Sequence[Series], derive: bool, down: int = 1) -> Iterator[Option]:
        """Yield u, v and w from a position or a velocity in the world frame."""
        scales = [scale_of(each) * sign for each, sign in zip(vector, (1, 1, down), strict=False)]
        if geodetic := [each for each in vector[:2] if re.search(_LATITUDE, plain(each.field))]:
            scales[:2] = [_metres_per_unit(each, geodetic[0]) for each in vector[:2]]
        world = np.zeros_like(self.angles)
        for index, (each, scale) in enumerate(zip(vector, scales, strict=True)):
            world[:, index] = (rate if derive else usual)(each.values * scale)
        body = Rotation.from_euler("xyz", np.nan_to_num(self.angles)).inv().apply(world)
        body[np.isnan(self.angles).any(axis=1)] = np.nan
        how, rank = ({"differentiate": True}, DERIVED) if derive else ({"frame": "world"}, 1)
        for axis, each, scale, values in zip("uvw", vector, scales, body.T, strict=False):
            yield Option(axis, each, each.entry | how | scaled(scale), values, rank, tuple(vector))


def scale_of(series: Series) -> float:
    """Return what turns a stated unit of length or speed into SI."""
    return _SCALES.get(plain(series.unit) or plain(series.field.rpartition("_")[2]), 1.0)


def _metres_per_unit(angle: Series, latitude: Series) -> float:
    """Return the scale of a latitude or a longitude, near the place of this log."""
    if 90 < size(latitude.raw) <= 9000:  # NMEA's degrees and minutes have no sign.
        return 0.0
    degree = 1e-7 if size(latitude.raw) > 90 else 1.0  # MAVLink sends integers.
    narrowing = 1.0 if angle is latitude else np.cos(np.radians(degree * size(latitude.raw)))
    return float(f"{_METRES_PER_DEGREE * degree * narrowing:.4g}")


def scaled(scale: float) -> dict[str, Any]:
    """Return a channel's setting for this scale."""
    return {"scale": scale} if scale != 1 else {}


def families(series: Sequence[Series], *quantities: str) -> list[list[Series]]:
    """Return the vectors with the first two of these parts, and with any of the others."""
    found: dict[str, dict[str, Series]] = {}
    for each in series:
        found.setdefault(each.meaning.family, {}).setdefault(each.meaning.quantity, each)
    whole = (parts for parts in found.values() if parts.keys() >= set(quantities[:2]))
    vectors = ([parts[name] for name in quantities if name in parts] for parts in whole)
    return list(islice((v for v in vectors if any(each.changes for each in v)), _MOST_POSES))


def attitudes(series: Sequence[Series]) -> list[Attitude]:
    """Return those of quaternions, and then those of angles."""
    found, named = [], {name: list[Series]() for name in (*ANGLES, "r")}
    for each in series:
        named.get(each.meaning.quantity if each.changes else "", []).append(each)
    for parts in families(series, "qx", "qy", "qz", "qw"):
        if len(parts) == 4:
            stem = re.sub(r"[^\w.]+", "_", re.sub(r"[\W_]*\w\]?$", "", parts[0].field))
            held = np.column_stack([parts[i].held for i in (3, 0, 1, 2)])
            values = np.column_stack([parts[i].values for i in (3, 0, 1, 2)])
            # Held, it would lag the position. But between q and -q it shrinks to nothing.
            whole = (values**2).sum(axis=1) > 0.8 * (held**2).sum(axis=1)
            angles = attitudes_of(np.where(whole[:, None], values, held))
            entries = {name: parts[0].entry | {"field": f"{stem}.{name}"} for name in ANGLES}
            found.append(Attitude(angles, dict(zip((*ANGLES, "w"), parts, strict=True)), entries))
        else:  # Without a w, they are angles.
            for name, each in zip(ANGLES, parts, strict=False):
                named[name] += [each] * bool(each.changes)
    # In the plane, theta is the heading.
    planar = [s for s in named["pitch"] if "theta" in s.field.lower() and not named["roll"]]
    planar = [s for s in planar if all(yaw.topic != s.topic for yaw in named["yaw"])]
    named["pitch"] = [each for each in named["pitch"] if each not in planar]
    headings: list[Series | None] = [*(named["yaw"] + planar)[:_MOST_POSES]]
    for yaw in headings or [None]:
        family = yaw.meaning.family if yaw else ""
        nearest = {
            name: max(named[name], key=lambda each: each.meaning.family == family)
            for name in ANGLES[:2]
            if named[name]
        }
        if chosen := nearest | ({"yaw": yaw} if yaw else {}):
            found.append(_of_angles(chosen, named["r"], families(series, "x", "y")))
    return found


def _of_angles(
    chosen: dict[str, Series], rates: list[Series], tracks: list[list[Series]]
) -> Attitude:
    def timed(each: Series) -> units.Series:
        rows = np.flatnonzero(np.isfinite(each.values))
        return units.Series(STEP * rows.astype(float), each.held[rows])

    slow = [timed(r) for r in rates if size(r.values) < 2 and "deg" not in (r.unit + r.field)]
    unstated = {n: s for n, s in chosen.items() if not s.unit and "rad" not in s.field.lower()}
    known = [slow[0] if slow and name == "yaw" else None for name in unstated]
    seem = units.are_degrees([timed(each) for each in unstated.values()], known)
    for x, y in tracks * ("yaw" in unstated):  # Most vehicles move along their heading.
        course, yaw = rate(x.values) + 1j * rate(y.values), chosen["yaw"].held
        seem = seem and _along(course, yaw) <= max(_along(course, np.radians(yaw)), 0.7)
    angles, entries = np.zeros((len(next(iter(chosen.values())).held), 3)), {}
    for name, each in chosen.items():
        degrees = units.says_degrees(each.field, each.unit) or (seem and name in unstated)
        held, values = np.radians([each.held, each.values]) if degrees else (each.held, each.values)
        # Between two values an angle may wrap, and must not be interpolated.
        angles[:, ANGLES.index(name)] = np.where(np.abs(values - held) > 0.5, held, values)
        entries[name] = each.entry | ({"degrees": True} if degrees else {})
    return Attitude(angles, chosen, entries)


def _along(course: NDArray[np.complex128], yaw: Floats) -> float:
    """Return how well a velocity x + iy keeps one angle to a heading, from 0 to 1.

    The heading may count either way round. With the angles doubled, astern is like ahead.
    """
    slips = np.angle(course) + np.outer([1, -1], yaw)
    sums = np.nansum(abs(course) * np.exp(1j * np.vstack([slips, 2 * slips])), axis=1)
    return float(abs(sums).max() / max(np.nansum(abs(course)), 1e-12))
