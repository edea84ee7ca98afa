"""The record of alarms: which stand, which were acknowledged, and what counts as healthy."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.health import Alarm, Health
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY

_MOST_ENTRIES = 200
_SHORTLY = 90.0  # s
_RECOVERED = 0.12  # A fault ends when its part is back within this of the healthy one.
_WORN = 0.3  # A slow change becomes a fault here.
_BUOYANCY_UNIT = 0.15  # m/s² that count as much as the whole of a thrust
_LEAST_UNIT = 0.2  # A dead thruster that was accepted as healthy has no thrust to take a share of.


@dataclass(frozen=True)
class Entry:
    """One alarm. With `repair`, it tells that the fault of this cause has gone.

    `seen_at` is how far its part had departed from health when it was last acknowledged.
    """

    time: float
    since: float
    cause: str
    thruster: int | None = None
    suspects: tuple[int, ...] = ()
    repair: bool = False
    stands: bool = True
    acknowledged: bool = False
    earlier_dive: bool = False
    seen_at: float | None = None

    @property
    def fault(self) -> tuple[str, int | None]:
        """What it blames."""
        return self.cause, self.thruster


@dataclass(frozen=True)
class Ledger:
    """The alarms so far, and the `baseline`: the condition that counts as healthy."""

    layout: Annotated[Layout, given("layout")]
    baseline: Annotated[Floats, shaped("parts")]
    entries: tuple[Entry, ...] = ()

    def parts(self, cause: str, thruster: int | None) -> list[int]:
        """Return the parts of the condition that a fault changes."""
        every = list(range(len(self.baseline)))
        return {
            "thruster": [thruster or 0],
            "supply": every[: self.layout.n_thrusters],
            "inertia": every[self.layout.mobility],
            "drag": every[self.layout.drag],
            "buoyancy": [every[BUOYANCY]],
        }.get(cause, [])

    def with_alarm(self, entry: Entry) -> "Ledger":
        """Add an alarm."""
        return replace(self, entries=(*self.entries[1 - _MOST_ENTRIES :], entry))

    def in_new_dive(self) -> "Ledger":
        """Mark every alarm as one of an earlier dive, in which an outside force stays behind."""
        entries = self.without("external").entries
        return replace(self, entries=tuple(replace(e, earlier_dive=True) for e in entries))

    @property
    def maybe_repaired(self) -> list[Entry]:
        """The faults that stand from an earlier dive, and may have been mended on deck."""
        return [e for e in self.entries if e.stands and e.earlier_dive and self.parts(*e.fault)]

    def just_alarmed(self, time: float, cause: str | None = None) -> bool:
        """Whether this dive's latest alarm came shortly before `time`, with the cause if given."""
        return any(
            0 <= time - entry.time <= _SHORTLY and cause in (None, entry.cause)
            for entry in self.entries[-1:]
            if not entry.earlier_dive
        )

    def covers(self, time: float, onset: float, cause: str) -> bool:
        """Whether the latest alarm may be for this change: it blames no part, or was withdrawn."""
        if not self.just_alarmed(time):
            return False
        latest = self.entries[-1]
        is_alike = latest.cause == ("external" if latest.stands else cause)
        return (is_alike and onset <= latest.time) or (latest.stands and latest.cause == "unknown")

    def renamed(
        self, cause: str, thruster: int | None, suspects: tuple[int, ...], condition: Floats
    ) -> "Ledger":
        """Give the latest alarm the cause that more evidence points to."""
        *earlier, latest = self.entries
        had_failed = any(entry.fault == (cause, thruster) for entry in earlier)
        repair = had_failed and self._departures(condition).get((cause, thruster), 1) < _RECOVERED
        if latest.fault != (cause, thruster):  # The operator has seen another fault.
            latest = replace(latest, acknowledged=False, seen_at=None)
        named = replace(latest, cause=cause, thruster=thruster, suspects=suspects, repair=repair)
        return replace(self, entries=(*earlier, replace(named, stands=True)))

    def withdrawn(self) -> "Ledger":
        """End the latest alarm, which came to nothing. It stays on record."""
        return replace(self, entries=(*self.entries[:-1], replace(self.entries[-1], stands=False)))

    def without(self, cause: str) -> "Ledger":
        """End the faults of one cause."""
        return self._ended([entry.cause == cause for entry in self.entries])

    def following(self, condition: Floats) -> "Ledger":
        """End the faults of parts that are healthy again."""
        departures = self._departures(condition)
        return self._ended([departures.get(e.fault, 1) < _RECOVERED for e in self.entries])

    def worn(self, condition: Floats, std: Floats) -> tuple[str, int | None] | None:
        """Return a fault that has grown with no alarm, from health or since it was acknowledged."""
        known = {e.fault: e.seen_at or np.inf for e in self.entries if e.stands}
        for fault, departure in self._departures(condition).items():
            least = max(_WORN, 4 * (std / self._units)[self.parts(*fault)].min(initial=np.inf))
            if departure - known.get(fault, 0) > least:
                return fault
        return None

    def expected(self, condition: Floats) -> Floats:
        """Return the healthy condition, but this one on the parts that have a standing fault."""
        faulty = [part for e in self.entries if e.stands for part in self.parts(*e.fault)]
        return np.where(np.isin(range(len(condition)), faulty), condition, self.baseline)

    def acknowledged(self, condition: Floats) -> "Ledger":
        """Mark every alarm as seen, in this condition."""
        sizes = self._departures(condition)
        seen = (replace(e, acknowledged=True, seen_at=sizes.get(e.fault)) for e in self.entries)
        return replace(self, entries=tuple(seen))

    def accepting(self, condition: Floats) -> "Ledger":
        """Take this condition as the healthy one."""
        return replace(self._ended([True] * len(self.entries)), baseline=condition)

    def mended(self, condition: Floats) -> "Ledger":
        """Forget that a loss of thrust was accepted, once the thruster is as it was learnt."""
        is_thrust = np.arange(len(condition)) < self.layout.n_thrusters
        is_back = is_thrust & (self.baseline < 1 - _WORN) & (abs(condition - 1) < _RECOVERED)
        return replace(self, baseline=np.where(is_back, 1.0, self.baseline))

    def health(self, condition: Floats, std: Floats, detectable: Floats) -> Health:
        """Describe a (parts,) condition with this standard deviation."""
        thrusters, units = self.layout.n_thrusters, np.append(self._units[:BUOYANCY], 1)
        change, std = (condition - self.baseline) / units, std / abs(units)
        standing = [entry for entry in self.entries if entry.stands]
        for entry in standing:
            if entry.suspects and entry.thruster is not None:
                either = [entry.thruster, *entry.suspects]
                std[either] = np.maximum(std[either], abs(change[entry.thruster]))
        # One that nobody has seen comes first, and a named one says more than an unknown one.
        latest = max(
            reversed(standing),
            key=lambda e: (not e.acknowledged, e.cause != "unknown"),
            default=None,
        )
        effectiveness, mobility = 1 + change[:thrusters], 1 + change[self.layout.mobility]
        drag = max(self.parts("drag", None), key=lambda part: abs(change[part]) / std[part])
        return Health(
            cause=latest.cause if latest else None,
            thruster=latest.thruster if latest else None,
            suspects=latest.suspects if latest else (),
            since=latest.since if latest else None,
            acknowledged=bool(latest and latest.acknowledged),
            effectiveness=np.where(effectiveness < -_WORN, effectiveness, effectiveness.clip(0)),
            effectiveness_std=np.minimum(std[:thrusters], 1),
            drag=float(1 + change[drag]),
            drag_std=float(min(std[drag], 1)),
            buoyancy=float(change[BUOYANCY]),
            buoyancy_std=float(std[BUOYANCY]),
            faults=tuple(
                Alarm(e.time, "repair" if e.repair else e.cause, e.thruster, e.acknowledged)
                for e in self.entries
            ),
            inertia=1 / np.maximum(mobility, 0.01),
            detectable=detectable,
        )

    def _ended(self, ends: list[bool]) -> "Ledger":
        pairs = zip(self.entries, ends, strict=True)
        entries = (replace(e, stands=False) if end and e.stands else e for e, end in pairs)
        return replace(self, entries=tuple(entries))

    @property
    def _units(self) -> Floats:
        healthy = self.baseline[:BUOYANCY]
        return np.append(np.where(abs(healthy) > _LEAST_UNIT, healthy, _LEAST_UNIT), _BUOYANCY_UNIT)

    def _departures(self, condition: Floats) -> dict[tuple[str, int | None], float]:
        """Return how far each fault has gone. What all sound thrusters lost is the supply's."""
        change = (condition - self.baseline) / self._units
        thrusts = change[: self.layout.n_thrusters]
        standing = [entry for entry in self.entries if entry.stands]
        sound = np.delete(thrusts, [e.thruster for e in standing if e.thruster is not None])
        least = 1 if any(entry.cause == "supply" for entry in standing) else 2
        supply = np.clip(0, sound.min(), sound.max()) if len(sound) >= least else 0.0
        departures: dict[tuple[str, int | None], float] = {
            ("supply", None): supply,
            ("inertia", None): abs(change[self.layout.mobility]).max(),
            ("drag", None): abs(change[self.layout.drag]).max(),
            ("buoyancy", None): change[BUOYANCY],
            **{("thruster", index): own for index, own in enumerate(thrusts - supply)},
        }
        return {fault: abs(float(size)) for fault, size in departures.items()}
