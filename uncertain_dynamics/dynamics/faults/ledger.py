"""The record of alarms: which stand, which were acknowledged, and what counts as healthy."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.health import Alarm, Health
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY, DRAG

_MOST_ENTRIES = 200
_SHORTLY = 90.0  # s
_RECOVERED = 0.12  # A fault ends when its part is back within this of the healthy one.
_WORN = 0.3  # A slow change becomes a fault here.
_BUOYANCY_UNIT = 0.15  # m/s² that count as much as the whole of a thrust


@dataclass(frozen=True)
class Entry:
    """One alarm. `part` indexes the condition, and is None where nothing explains the change."""

    time: float
    since: float
    part: int | None
    suspects: tuple[int, ...] = ()
    repair: bool = False
    stands: bool = True
    acknowledged: bool = False
    earlier_dive: bool = False


@dataclass(frozen=True)
class Ledger:
    """The alarms so far, and the `baseline`: the condition that counts as healthy."""

    baseline: Annotated[Floats, shaped("parts")]
    entries: tuple[Entry, ...] = ()

    def with_alarm(self, entry: Entry) -> "Ledger":
        """Add an alarm."""
        return replace(self, entries=(*self.entries[1 - _MOST_ENTRIES :], entry))

    def in_new_dive(self) -> "Ledger":
        """Mark every alarm as one of an earlier dive."""
        return replace(self, entries=tuple(replace(e, earlier_dive=True) for e in self.entries))

    @property
    def maybe_repaired(self) -> list[int]:
        """The parts whose fault stands from an earlier dive, and may have been mended on deck."""
        standing = (entry for entry in self.entries if entry.stands and entry.earlier_dive)
        return sorted({entry.part for entry in standing if entry.part is not None})

    def just_alarmed(self, time: float) -> bool:
        """Whether there was an alarm shortly before `time`."""
        return bool(self.entries) and 0 <= time - self.entries[-1].time <= _SHORTLY

    def just_unexplained(self, time: float) -> bool:
        """Whether the latest alarm came shortly before `time`, and stands with no cause."""
        return self.just_alarmed(time) and self.entries[-1].stands and self.entries[-1].part is None

    def renamed(self, part: int | None, suspects: tuple[int, ...], condition: Floats) -> "Ledger":
        """Give the latest alarm the cause that more evidence points to."""
        *earlier, latest = self.entries
        had_failed = any(entry.part == part for entry in earlier)
        repair = part is not None and had_failed and self._departure(condition)[part] < _RECOVERED
        latest = replace(latest, part=part, suspects=suspects, repair=bool(repair), stands=True)
        return replace(self, entries=(*earlier, latest))

    def withdrawn(self) -> "Ledger":
        """End the latest alarm, which came to nothing. It stays on record."""
        return replace(self, entries=(*self.entries[:-1], replace(self.entries[-1], stands=False)))

    def following(self, condition: Floats) -> "Ledger":
        """End the faults of parts that are healthy again."""
        recovered = self._departure(condition) < _RECOVERED
        entries = (
            replace(entry, stands=False)
            if entry.stands and entry.part is not None and recovered[entry.part]
            else entry
            for entry in self.entries
        )
        return replace(self, entries=tuple(entries))

    def worn_part(self, condition: Floats, std: Floats) -> int | None:
        """Return a part that has drifted far from healthy with no alarm, if there is one."""
        worn = (self._departure(condition) > _WORN) & (abs(condition - self.baseline) > 4 * std)
        worn[[entry.part for entry in self.entries if entry.stands and entry.part is not None]] = (
            False
        )
        return int(worn.argmax()) if worn.any() else None

    def acknowledged(self) -> "Ledger":
        """Mark every alarm as seen."""
        return replace(self, entries=tuple(replace(e, acknowledged=True) for e in self.entries))

    def accepting(self, condition: Floats) -> "Ledger":
        """Take this condition as the healthy one."""
        return Ledger(condition, tuple(replace(entry, stands=False) for entry in self.entries))

    def health(self, condition: Floats, std: Floats) -> Health:
        """Describe a (thrusters + 2,) condition with this standard deviation."""
        thrusters, units = len(condition) - 2, self._units()
        units[BUOYANCY] = 1
        change, std = (condition - self.baseline) / units, std / units
        standing = [entry for entry in self.entries if entry.stands]
        for entry in standing:
            if entry.suspects and entry.part is not None:
                either = [entry.part, *entry.suspects]
                std[either] = np.maximum(std[either], abs(change[entry.part]))

        def fault(entry: Entry) -> Alarm:
            part = entry.part
            names = {None: "unknown", thrusters: "drag", thrusters + 1: "buoyancy"}
            cause = "repair" if entry.repair else names.get(part, "thruster")
            return Alarm(entry.time, cause, None if part in names else part, entry.acknowledged)

        # One that nobody has seen comes first, and a named one says more than an unknown one.
        latest = max(
            reversed(standing), key=lambda e: (not e.acknowledged, e.part is not None), default=None
        )
        return Health(
            cause=fault(latest).cause if latest else None,
            thruster=fault(latest).thruster if latest else None,
            suspects=latest.suspects if latest else (),
            since=latest.since if latest else None,
            acknowledged=bool(latest and latest.acknowledged),
            effectiveness=np.maximum(1 + change[:DRAG], 0),
            effectiveness_std=np.minimum(std[:DRAG], 1),
            drag=float(1 + change[DRAG]),
            drag_std=float(min(std[DRAG], 1)),
            buoyancy=float(change[BUOYANCY]),
            buoyancy_std=float(std[BUOYANCY]),
            faults=tuple(map(fault, self.entries)),
        )

    def _units(self) -> Floats:
        # A dead thruster that was accepted as healthy has no thrust to take a share of.
        return np.append(np.maximum(self.baseline[:BUOYANCY], 0.2), _BUOYANCY_UNIT)

    def _departure(self, condition: Floats) -> Floats:
        return np.asarray(abs(condition - self.baseline) / self._units())
