"""PWM outputs that are off. They read 0, which as a command would be far beyond full astern."""

from collections.abc import Iterable, Iterator
from itertools import chain

from uncertain_dynamics.signals.commands import PWM_NEUTRAL, is_pulse
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_MOST_LOOKAHEAD = 500_000  # readings


class Outputs:
    """All outputs off is a disarmed vehicle. One off is a thruster that gives no thrust.

    Commands of no known unit are never altered. Where they all drop from pulse widths to zero,
    they are left out, which is safe whether they are PWM or shaft speeds.
    """

    def __init__(self, wiring: Wiring) -> None:
        thrusters = [signal for signal in wiring.signals if signal.role == "thrust"]
        self._off = {s.name: s.disabled for s in thrusters if s.disabled is not None}
        self._guessing = not self._off and all(signal.neutral is None for signal in thrusters)
        if self._guessing:
            self._off = {signal.name: 0.0 for signal in thrusters}
        self._places = {
            topic: [(place, s) for place, s in enumerate(each.signals) if s.name in self._off]
            for topic, each in wiring.inputs.items()
        }
        self._pulses: dict[str, bool] = {}  # whether each has read nothing else while it was on
        self._off_since: dict[str, int] = {}
        self._off_alone: set[str] = set()  # since the vehicle was last disarmed
        self._disabled: dict[str, None] = {}
        self._disarmed = 0

    @property
    def notes(self) -> list[str]:
        """Name the outputs that have been off."""
        notes = [self._disabled_note(name) for name in self._disabled]
        if self._disarmed:
            notes.append(
                f"every thruster's output was off (PWM 0) in {self._disarmed} readings, which were "
                "dropped, as the vehicle is disarmed then; if that value is a real command, give "
                "the thrusters their `unit`, or another `disabled_value`"
            )
        return notes

    @property
    def problems(self) -> list[str]:
        """Name the outputs that are off now, while others are on."""
        off = self._off_alone & self._off_since.keys()
        return [self._disabled_note(name) for name in self._disabled if name in off]

    def push(self, reading: Reading) -> Reading | None:
        """Return the reading with neutral for an output that is off, or None while disarmed."""
        values, off = list(reading.values), []
        for place, signal in self._places[reading.topic]:
            name = signal.name
            if values[place] == self._off[name]:
                self._off_since.setdefault(name, reading.stamp)
                off.append((place, signal))
            else:
                self._off_since.pop(name, None)
                self._pulses[name] = self._pulses.get(name, True) and is_pulse(values[place])
        if not off or (self._guessing and not (self._pulses and all(self._pulses.values()))):
            return reading
        if len(self._off_since) == len(self._off) and not (self._guessing and self._disabled):
            self._disarmed += 1
            self._off_since = dict.fromkeys(self._off_since, reading.stamp)
            self._off_alone.clear()
            return None
        for place, signal in off:
            if not self._guessing:
                usual = PWM_NEUTRAL if self._pulses.get(signal.name) else 0.0
                values[place] = usual if signal.neutral is None else signal.neutral
            if abs(reading.stamp - self._off_since[signal.name]) >= SECOND:
                self._disabled[signal.name] = None
                self._off_alone.add(signal.name)
        return reading._replace(values=tuple(values))

    def after_arming(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        """Read ahead, to learn whether a recording's first zeros are followed by pulse widths."""
        rest, start = iter(readings), list[Reading]()
        for reading in rest if self._guessing else ():
            start.append(reading)
            thrusts = {s.name: reading.values[place] for place, s in self._places[reading.topic]}
            self._pulses |= {name: is_pulse(value) for name, value in thrusts.items() if value}
            if self._pulses or len(start) >= _MOST_LOOKAHEAD:
                break
        return chain(start, rest)

    def _disabled_note(self, name: str) -> str:
        if self._guessing:
            return f"{name} drops to 0, taken as a stopped shaft; if it is PWM, set `unit: pwm`"
        return (
            f"the output of {name} is off (PWM 0) while others are on, and is taken as no thrust; "
            "if it is not in use, leave it out of `thrusters`"
        )
