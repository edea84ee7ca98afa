"""The joints of one topic, on which several drivers may each publish their own."""

import math
from collections.abc import Sequence
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.reading.joint_names import JointNames
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.screen import Cadence, Pace, expiry
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND


class Joints:
    """Merges partial messages into whole sets of values.

    Commands make a set with every message. Measurements make one when each joint has come, or
    when one comes again first, so that no value is repeated without need.
    """

    def __init__(self, signals: Sequence[Signal], settings: SignalSettings) -> None:
        self._signals = signals
        self._wanted = [signal.joint for signal in signals]
        self._held = all(signal.hold for signal in signals)
        self._paces = {signal.name: Pace(settings) for signal in signals}
        self._cadences = {signal.name: Cadence(settings) for signal in signals}
        self._latest: dict[str, tuple[int, float]] = {}
        self._lifetimes: dict[str, float] = {}
        self._round: set[str] = set()
        self._names = JointNames(signals)
        self._unnamed = False

    @property
    def note(self) -> str | None:
        """Say how the joints were found, unless each was by its own name."""
        if self._unnamed and len(self._wanted) > 1:
            return f"the joints have no names, so they are taken in order as {self._wanted}"
        return self._names.note

    def read(self, message: Any, stamp: int) -> tuple[int, dict[str, float]] | None:
        """Return the stamp and each signal's scaled value, if this message completes a set."""
        values = self._values(message)
        if len(values) == len(self._signals):
            self._latest = {name: (stamp, value) for name, value in values.items()}
            self._round.clear()
            return stamp, values
        if not values:
            names, array = getattr(message, "name", ()), self._signals[0].field.get(message)
            if self._latest and len(names) and len(array) in (0, len(names)):
                return None  # Another driver's.
            raise self._mismatch(message)
        repeated = not self._round.isdisjoint(values)
        for name, value in values.items():
            if name in self._latest and stamp > self._latest[name][0]:
                self._paces[name].note(stamp - self._latest[name][0])
            self._latest[name] = stamp, value
            self._lifetimes[name] = self._cadences[name].lifetime(stamp, (value,))
        self._round |= values.keys()
        if len(self._latest) < len(self._signals):
            if repeated:
                raise self._mismatch(message)
            return None
        if len(self._round) == len(self._signals):
            self._round.clear()
        elif not (self._held or repeated):
            return None
        else:
            self._require_fresh(stamp)
        # Drivers' stamps interleave a little out of order, and a set must not seem late.
        newest = max(at for at, _ in self._latest.values() if at - stamp < SECOND)
        return newest, {name: value for name, (_, value) in self._latest.items()}

    def _values(self, message: Any) -> dict[str, float]:
        names, found = list(getattr(message, "name", ())), {}
        for place, signal in enumerate(self._signals):
            array = signal.field.get(message)
            if not hasattr(array, "__len__") or isinstance(array, str):
                cause = f"'{signal.field.text}' is not an array of numbers"
                raise RejectedError("wrong_field", cause)
            if not any(names) or self._share_a_name(names, len(array)):
                if signal.channel.joint is None and len(array) == len(self._wanted):
                    found[signal.name] = signal.accept(message, float(array[place]))
                    self._unnamed = True
            elif len(array) == len(names):
                self._names.learn(names)
                if (joint := self._names.pairs.get(signal.joint or "")) in names:
                    found[signal.name] = signal.accept(message, float(array[names.index(joint)]))
        return found

    def _share_a_name(self, names: list[str], values: int) -> bool:
        """Some drivers give all their values one name, which then tells none from another."""
        is_known = self._names.pairs or names[0] in self._wanted
        return len(set(names)) == 1 < values and not is_known

    def _require_fresh(self, now: int) -> None:
        for signal in self._signals:
            at, lifetime = self._latest[signal.name][0], self._lifetimes.get(signal.name, math.inf)
            is_gap = self._paces[signal.name].is_gap(now - at)
            if now > expiry(signal, at, lifetime) if signal.hold else is_gap:
                cause = f"joint '{signal.joint}' has been silent for {(now - at) / SECOND:.1f} s"
                raise RejectedError("stale", cause)

    def _mismatch(self, message: Any) -> RejectedError:
        field = self._signals[0].field
        missing = [signal.joint for signal in self._signals if signal.name not in self._latest]
        return RejectedError(
            "wrong_size",
            f"'{field.text}' has {len(field.get(message))} values, named "
            f"{list(getattr(message, 'name', ()))}, but {missing or self._wanted} are expected; "
            "list the right names in the configuration",
        )
