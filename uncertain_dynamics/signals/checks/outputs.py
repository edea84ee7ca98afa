"""PWM outputs that are off. They read 0, which as a command would be far beyond full astern."""

from collections.abc import Iterable, Iterator
from itertools import chain

from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Signal, Wiring

_LEAST_PWM, _NEUTRAL_PWM, _MOST_PWM = 800.0, 1500.0, 2200.0  # microseconds
_NEAR_NEUTRAL = 50.0
_READINGS_TO_KNOW_PWM = 20
_MOST_LOOKAHEAD = 500_000  # readings


def _is_pwm(value: float) -> bool:
    return _LEAST_PWM <= value <= _MOST_PWM


class Outputs:
    """All outputs off is a disarmed vehicle. One off is a thruster that gives no thrust.

    A thruster counts as PWM if its channel says so, or if all thrusters' values look like it.
    """

    def __init__(self, wiring: Wiring) -> None:
        self._thrusters = [signal for signal in wiring.signals if signal.role == "thrust"]
        self._places = {
            topic: [(place, s) for place, s in enumerate(each.signals) if s.role == "thrust"]
            for topic, each in wiring.inputs.items()
        }
        self._declared = any(signal.disabled is not None for signal in self._thrusters)
        self._may_be_pwm = not self._declared
        self._pwm_readings = 0
        self._low, self._high = _MOST_PWM, _LEAST_PWM
        self._neutral: dict[str, float] = {}
        self._off_since: dict[str, int] = {}
        self._off_alone: set[str] = set()  # since the vehicle was last disarmed
        self._disabled: dict[str, None] = {}
        self._disarmed = 0

    @property
    def notes(self) -> list[str]:
        """Name the outputs that have been off."""
        notes = [_disabled_note(name) for name in self._disabled]
        if self._disarmed:
            notes.append(
                f"every thruster's output was off (PWM 0) in {self._disarmed} readings, which were "
                "dropped, as the vehicle is disarmed then; if that value is a real command, give "
                "the thrusters another `disabled_value`; `invalid_value` drops any other value"
            )
        return notes

    @property
    def problems(self) -> list[str]:
        """Name the outputs that are off now, while others are on."""
        off = self._off_alone & self._off_since.keys()
        return [_disabled_note(name) for name in self._disabled if name in off]

    def push(self, reading: Reading) -> Reading | None:
        """Return the reading with neutral for an output that is off, or None while disarmed."""
        places = self._places[reading.topic]
        if not places or not (self._declared or self._may_be_pwm):
            return reading
        off = self._note_values(reading, places)
        if not off or not self._is_known():
            return reading
        watched = [s for s in self._thrusters if not self._declared or s.disabled is not None]
        if len(self._off_since) == len(watched):
            self._disarmed += 1
            self._off_since = dict.fromkeys(self._off_since, reading.stamp)
            self._off_alone.clear()
            return None
        values = list(reading.values)
        for place, name in off:
            values[place] = self._neutral.get(name, 0.0)
            if abs(reading.stamp - self._off_since[name]) >= SECOND:
                self._disabled[name] = None
                self._off_alone.add(name)
        return reading._replace(values=tuple(values))

    def after_arming(self, readings: Iterable[Reading]) -> Iterator[Reading]:
        """Leave out a recording's first thrusts, if they are zero and what follows is PWM.

        Only a recording can be read ahead like this. Live, it takes an `offset` to know PWM.
        """
        rest, start, zeros = iter(readings), list[Reading](), set[int]()
        for reading in () if self._declared else rest:
            start.append(reading)
            thrusts = [reading.values[place] for place, _ in self._places[reading.topic]]
            if any(thrusts) or len(start) >= _MOST_LOOKAHEAD:
                if any(thrusts) and all(_is_pwm(value) for value in thrusts if value):
                    self._disarmed += len(zeros)
                    start = [each for index, each in enumerate(start) if index not in zeros]
                break
            if thrusts and len(thrusts) == len(reading.values):
                zeros.add(len(start) - 1)
        return chain(start, rest)

    def _note_values(
        self, reading: Reading, places: list[tuple[int, Signal]]
    ) -> list[tuple[int, str]]:
        """Return the places and names of the outputs that read as off."""
        off = []
        for place, signal in places:
            value = reading.values[place]
            if value == (signal.disabled if self._declared else 0.0):
                self._off_since.setdefault(signal.name, reading.stamp)
                off.append((place, signal.name))
                continue
            self._off_since.pop(signal.name, None)
            self._neutral[signal.name] = _NEUTRAL_PWM if _is_pwm(value) else 0.0
            self._low, self._high = min(self._low, value), max(self._high, value)
            # Shaft speeds can look like PWM, but pass through low values or stop one at a time.
            self._may_be_pwm &= _is_pwm(value) and signal.name not in self._off_alone
        self._pwm_readings += len(off) < len(places)
        return off

    def _is_known(self) -> bool:
        centred = self._low - _NEAR_NEUTRAL <= _NEUTRAL_PWM <= self._high + _NEAR_NEUTRAL
        looks_like_pwm = centred and self._pwm_readings >= _READINGS_TO_KNOW_PWM
        return self._declared or (self._may_be_pwm and looks_like_pwm)


def _disabled_note(name: str) -> str:
    return (
        f"the output of {name} is off (PWM 0) while others are on, and is taken as no thrust; "
        "if it is not in use, leave it out of `thrusters`"
    )
