"""Holds the pose against the velocities: is the attitude real, is the gyro sound, is the clock?"""

import math
from collections.abc import Sequence
from operator import mul

from uncertain_dynamics.signals.attitude import LEVEL, rotation, turn
from uncertain_dynamics.signals.checks.sentinels import Screened
from uncertain_dynamics.signals.screen import SLOWEST_SENSOR, Pace
from uncertain_dynamics.signals.types import BACKLOG, SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_WINDOW = SECOND
_LEAST_TURN = 0.03  # rad in a window; above a gyro's bias
_LEAST_TRAVEL = 0.05  # m in a window
_FORGETTING = 0.99  # for each window that counts
_WINDOWS_TO_JUDGE_ATTITUDE, _WINDOWS_TO_JUDGE_RATIO = 8, 20
_FOLLOWING_RATIOS = 0.3, 3.0
_CLOCK_RATIOS = 0.05, 20.0  # Beyond these, a unit is wrong, not the clock.
_TOLERANCE = 0.08  # of a ratio
_DEVIATIONS = 4  # of the usual misfit of a window, beyond which it is odd
_LEAST_CORRELATION = 0.97


class _Comparison:
    """Regresses the pose's change over a window on the integral of the velocities.

    Attributes:
        ratio: Change of pose per unit of integrated velocity.
        error: Its standard error.
        scatter: The root mean square of what the ratio has left unexplained in a window.
        is_proportional: Whether that one ratio has long explained the pose.
        is_off: Whether it has, and is clearly not 1.
    """

    def __init__(self, least: float) -> None:
        self.windows, self.ratio, self.error, self.scatter = 0, 1.0, 0.0, 0.0
        self.is_proportional = self.is_off = False
        self._least, self._sums = least, [0.0] * 4

    def add(self, expected: Sequence[float], seen: Sequence[float]) -> None:
        size, squares = math.hypot(*expected), sum(b * b for b in seen)
        if size < self._least or not math.isfinite(squares):
            return
        terms = zip(self._sums, (size**2, sum(map(mul, expected, seen)), squares, 1), strict=True)
        xx, xy, yy, weight = self._sums = [_FORGETTING * old + new for old, new in terms]
        self.windows, self.ratio = self.windows + 1, xy / xx
        self.scatter = math.sqrt(max(yy - self.ratio * xy, 0) / weight)
        self.error = self.scatter / math.sqrt(xx)
        is_correlated = xy > _LEAST_CORRELATION * math.sqrt(xx * yy)
        self.is_proportional = is_correlated and self.windows >= _WINDOWS_TO_JUDGE_RATIO
        self.is_off = self.is_proportional and abs(self.ratio - 1) > _TOLERANCE


class PoseCheck:
    """An attitude counts once it has moved, and for as long as it turns as the rates say.

    A rate that has long agreed with the attitude and then parts from it is a sensor's fault, which
    would pass for a change of the vehicle. Readings are held while that is in doubt, and the
    velocities are dropped while it lasts.
    """

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        names = wiring.settings.velocities
        self._linear = [name for name in "uvw" if name in names]
        # One rate is enough, and a source may have only the heading.
        self._angular = [name for name in "rqp" if name in names][:1]
        self._turns, self._travel = _Comparison(_LEAST_TURN), _Comparison(_LEAST_TRAVEL)
        self._pace = Pace(wiring.settings)
        self._last: dict[str, Reading] = {}
        self._posed: Reading | None = None
        self._moved = self._in_doubt = False
        self._notes: dict[str, str] = {}
        self._held: list[Screened] = []
        self._blind = 0  # for how long the lead's readings have had no attitude
        self._odd = 0.0  # the last window's misfit, if it was odd
        self._distrust = 0  # for how many more windows the rate and the attitude must agree
        self._restart(0)

    @property
    def follows(self) -> bool:
        """Whether the attitude may be used."""
        return self._moved and not self._contradicts_rates()

    @property
    def notes(self) -> list[str]:
        """What is wrong now, or was wrong earlier."""
        return list((self._notes | self._findings()).values())

    @property
    def problems(self) -> list[str]:
        """What is wrong now."""
        return list(self._findings().values())

    def push(self, entry: Screened) -> list[Screened]:
        """Take a reading from the other checks, and return those that are now judged, in order."""
        self._held.append(entry)
        if not entry.reason:
            self._integrate(entry.reading)
        if entry.reading.topic == self._wiring.lead:  # Only its readings bring a pose.
            self._in_doubt = not self._distrust and bool(self._odd or self._misfit())
        return [] if self._in_doubt and len(self._held) < BACKLOG else self.flush()

    def flush(self) -> list[Screened]:
        """Return the readings that were held."""
        held, self._held = self._held, []
        for entry in held if self._distrust else ():
            if entry.reading.topic == self._wiring.lead:
                entry.reason = entry.reason or "disagreement"
        return held

    def _integrate(self, reading: Reading) -> None:
        pairs = enumerate(self._wiring.inputs[reading.topic].signals)
        places = [(at, s.name) for at, s in pairs if s.name in self._linear + self._angular]
        if not places and reading.topic != self._wiring.lead:
            return
        last, self._last[reading.topic] = self._last.get(reading.topic), reading
        interval = 0 if last is None else reading.stamp - last.stamp
        if last is None or interval < 0 or self._pace.is_gap(interval):
            self._restart(reading.stamp)
            self._posed, self._odd = None, 0.0
        else:
            for place, name in places:
                mean = (reading.values[place] + last.values[place]) / 2
                self._expected[name] += mean * interval / SECOND
        if reading.topic == self._wiring.lead:
            if interval > 0:
                self._pace.note(interval)
                self._blind = 0 if reading.attitude else self._blind + interval
                self._notes |= self._loss()
            self._follow_pose(reading)

    def _follow_pose(self, reading: Reading) -> None:
        if reading.attitude is None and reading.position is None:
            return
        before, self._posed = self._posed, reading
        if before is None or (before.attitude is None) != (reading.attitude is None):
            self._restart(reading.stamp)
            return
        start, end = before.attitude or LEVEL, reading.attitude or LEVEL
        self._moved |= start != end
        turns = [turn(a, b) for a, b in zip(start, end, strict=True)]
        middle = start[0] + turns[0] / 2, start[1] + turns[1] / 2, start[2] + turns[2] / 2
        # From the angles' steps to turns about the body's axes.
        cr, sr = math.cos(middle[0]), math.sin(middle[0])
        level_turn = math.cos(middle[1]) * turns[2]
        self._seen["p"] += turns[0] - math.sin(middle[1]) * turns[2]
        self._seen["q"] += cr * turns[1] + sr * level_turn
        self._seen["r"] += cr * level_turn - sr * turns[1]
        if before.position is not None and reading.position is not None:
            for row, a, b in zip(rotation(middle), before.position, reading.position, strict=True):
                for name, share in zip("uvw", row, strict=True):
                    self._seen[name] += share * (b - a)
        if reading.stamp - self._started_at >= _WINDOW:
            self._close_window(reading)

    def _misfit(self) -> float:
        """Return by how much the window's turn is off so far, or 0 if that is nothing unusual."""
        if not self._agreed:
            return 0.0
        expected, seen = self._expected[self._angular[0]], self._seen[self._angular[0]]
        ratios = [self._turns.ratio, 1.0]
        way, due = (math.hypot(*(s[n] for n in self._linear)) for s in (self._seen, self._expected))
        if self._travel.windows and due > _LEAST_TRAVEL:
            ratios.append(way / due)  # A wrong clock stretches both alike.
        misfit = min((seen - ratio * expected for ratio in ratios), key=abs)
        usual = _LEAST_TURN + _TOLERANCE * abs(expected) + _DEVIATIONS * self._turns.scatter
        # An attitude that stands still is itself at fault, and will be ignored.
        return misfit if seen and abs(misfit) > usual else 0.0

    def _close_window(self, reading: Reading) -> None:
        misfit = self._misfit()
        # A heading that is corrected in one step, or is a little late, is not odd twice alike.
        if misfit * self._odd > 0 or (misfit and self._distrust):
            self._distrust = _WINDOWS_TO_JUDGE_ATTITUDE
        elif self._distrust:
            self._distrust -= 1
        self._odd = 0.0 if self._odd else misfit
        for comparison, names, counts in (
            (self._turns, self._angular, reading.attitude and not (misfit or self._distrust)),
            (self._travel, self._linear, reading.position),
        ):
            if counts:
                comparison.add([self._expected[n] for n in names], [self._seen[n] for n in names])
        self._restart(reading.stamp)
        self._notes |= {key: note for key, note in self._findings().items() if key != "ratio"}

    def _loss(self) -> dict[str, str]:
        if not self._moved or self._blind <= SLOWEST_SENSOR:
            return {}
        topic = self._wiring.attitude[-1].topic
        return {"loss": f"'{topic}' stopped giving an attitude, so it is reckoned from the rates"}

    def _findings(self) -> dict[str, str]:
        found, turns, ratio = self._loss(), self._turns, self._travel.ratio
        low, high = _CLOCK_RATIOS
        # A wrong clock stretches travel and turns alike. Turns alone point to their sensors.
        alike = not turns.is_proportional or abs(turns.ratio - ratio) < _TOLERANCE * ratio
        if self._travel.is_off and low < ratio < high and alike:
            found["clock"] = (
                f"the clock disagrees with the motion: the pose moves {ratio:.2f} times as far as "
                f"the velocities and stamps of '{self._wiring.lead}' say, and that spoils the "
                "model; a simulator that stamps with wall time, as Stonefish does, must run at "
                "real time, so lighten its scene or lower its step rate; otherwise check "
                "use_sim_time, `stamp`, time_unit and the velocities' `scale`"
            )
        elif self._moved and (self._contradicts_rates() or turns.is_off):
            found["ratio"] = (
                f"the rates and the attitude disagree: the attitude turns {turns.ratio:.2g} times "
                f"as far as {self._angular[0]} says{'' if self.follows else ', so it is ignored'}; "
                "check their signs and units (`scale`, `degrees`)"
            )
        if self._distrust:
            found["sensor"] = (
                f"{self._angular[0]} and the attitude began to disagree, so the gyro or the "
                "compass is at fault; the velocities are dropped while that lasts"
            )
        return found

    def _restart(self, stamp: int) -> None:
        self._started_at, self._agreed = stamp, self._turns.is_proportional
        self._expected, self._seen = dict.fromkeys("uvwpqr", 0.0), dict.fromkeys("uvwpqr", 0.0)

    def _contradicts_rates(self) -> bool:
        (low, high), turns = _FOLLOWING_RATIOS, self._turns
        judged = turns.windows >= _WINDOWS_TO_JUDGE_ATTITUDE
        # Under a noisy compass the ratio wanders, and must not switch a sound tilt on and off.
        return judged and not low - turns.error <= turns.ratio <= high + turns.error
