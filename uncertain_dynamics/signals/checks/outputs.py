"""PWM outputs that are off. They read 0, which as a command would be far beyond full astern."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from uncertain_dynamics.signals.commands import PWM_NEUTRAL, is_pulse
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_MOST_LOOKAHEAD = 500_000  # readings
_PULSES_TO_TELL, _NEAR_NEUTRAL = 20, 50.0  # values, and µs


class Outputs:
    """All outputs off is a disarmed vehicle. One off is a thruster that gives no thrust.

    Commands of no known unit are never altered. Where they all drop to zero from pulse widths
    around neutral, they are left out, which is safe whether they are PWM or shaft speeds.
    """

    def __init__(self, wiring: Wiring) -> None:
        thrusters = [signal for signal in wiring.signals if signal.role == "thrust"]
        self._guessing = all(s.neutral is None and s.disabled is None for s in thrusters)
        self._watched = [s for s in thrusters if self._guessing or s.disabled is not None]
        self._places = {
            topic: [(place, s) for place, s in enumerate(each.signals) if s in self._watched]
            for topic, each in wiring.inputs.items()
        }
        self._low, self._high, self._count = math.inf, -math.inf, 0  # of the values that were on
        self._off_since: dict[str, int] = {}
        self._off_alone: dict[str, str] = {}  # since the vehicle was last disarmed, with a note
        self._notes: dict[str, str] = {}
        self._disarmed = 0

    @property
    def are_off(self) -> bool:
        """Whether all outputs are off now, which means that the vehicle is disarmed."""
        is_pwm = not self._guessing or self._were_pulses()
        return is_pwm and 0 < len(self._off_since) == len(self._watched)

    @property
    def notes(self) -> list[str]:
        """Name the outputs that have been off."""
        disarmed = (
            f"every thruster's output was off (PWM 0) in {self._disarmed} readings, which were "
            "dropped, as the vehicle is disarmed then; if that value is a real command, give "
            "the thrusters their `unit`, or another `disabled_value`"
        )
        return [*self._notes.values(), *[disarmed] * bool(self._disarmed)]

    @property
    def problems(self) -> list[str]:
        """Name the outputs that are off now, while others are on."""
        return [note for name, note in self._off_alone.items() if name in self._off_since]

    def push(self, reading: Reading) -> Reading | None:
        """Return the reading with neutral for an output that is off, or None while disarmed."""
        values, off = list(reading.values), []
        for place, signal in self._places[reading.topic]:
            if (value := values[place]) == (signal.disabled or 0.0):
                self._off_since.setdefault(signal.name, reading.stamp)
                off.append((place, signal))
            else:
                self._off_since.pop(signal.name, None)
                # Only a shaft stops and starts by itself, and so passes through zero.
                self._low = min(self._low, 0.0 if signal.name in self._off_alone else value)
                self._high, self._count = max(self._high, value), self._count + 1
        if not off or (self._guessing and not self._were_pulses()):
            return reading
        if self.are_off:
            self._disarmed += 1
            self._off_since = dict.fromkeys(self._off_since, reading.stamp)
            self._off_alone.clear()
            return None
        for place, signal in off:
            note = f"{signal.name} drops to 0, taken as a stopped shaft; for PWM, set `unit: pwm`"
            if not self._guessing:
                usual = PWM_NEUTRAL if is_pulse(self._high) else 0.0
                values[place] = usual if signal.neutral is None else signal.neutral
                note = (
                    f"the output of {signal.name} is off (PWM 0) while others are on, and is "
                    "taken as no thrust; if it is not in use, leave it out of `thrusters`"
                )
            if abs(reading.stamp - self._off_since[signal.name]) >= SECOND:
                self._notes[signal.name] = self._off_alone[signal.name] = note
        return reading._replace(values=tuple(values))

    def after_arming(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        """Read ahead, to learn whether a recording's first zeros are followed by pulse widths."""
        rest, start, zeros = iter(readings), list[Reading](), False
        for reading in islice(rest, _MOST_LOOKAHEAD if self._guessing else 0):
            start.append(reading)
            thrusts = [reading.values[place] for place, _ in self._places[reading.topic]]
            if any(thrusts):
                if zeros and all(map(is_pulse, filter(None, thrusts))):
                    self._low, self._high, self._count = PWM_NEUTRAL, PWM_NEUTRAL, _PULSES_TO_TELL
                break
            zeros |= bool(thrusts)
        return chain(start, rest)

    def _were_pulses(self) -> bool:
        centred = self._low - _NEAR_NEUTRAL <= PWM_NEUTRAL <= self._high + _NEAR_NEUTRAL
        in_range = is_pulse(self._low) and is_pulse(self._high)
        return centred and in_range and self._count >= _PULSES_TO_TELL
