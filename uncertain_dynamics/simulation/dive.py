"""Flies the simulated ROV under its autopilot, and logs what its sensors say and what is true.

>>> log = dive(60, mission="survey", faults=[Fault(time=30, thruster=0, gain=0.5)])
>>> log.velocity.shape, log.commands.shape
((1200, 6), (1200, 8))
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.simulation.autopilot import CONTROL_RATE, Autopilot
from uncertain_dynamics.simulation.excitation import Dither
from uncertain_dynamics.simulation.manoeuvres import MISSIONS, Mission
from uncertain_dynamics.simulation.rov import STEP, THRUSTERS, Fault, Rov
from uncertain_dynamics.simulation.surroundings import Tether, Waves

DVL_RATE = 5  # Hz
# Deviations of the DVL (m/s), the gyros (rad/s), roll and pitch, and the heading (rad).
SENSOR_NOISE = np.array([0.012, 0.012, 0.008, 0.004, 0.004, 0.004, 0.002, 0.002, 0.003])
_STEP_RATE = round(1 / STEP)
_STEPS_PER_COMMAND, _COMMANDS_PER_PING = _STEP_RATE // CONTROL_RATE, CONTROL_RATE // DVL_RATE
_LEG = 10  # s that are simulated at a time
_CURRENT_MEMORY = 240.0  # s, the correlation time of a wandering current


@dataclass(frozen=True)
class DivePlan:
    """What to fly, and in which conditions.

    Attributes:
        mission: One mission, or (start in s, mission) pairs, the first of them at 0.
        seed: Fixes the manoeuvres, the noise, the sea, the tether's tugs and the dither.
        rate: Rows per second. It must divide 100, and does not alter the flight.
        lag: The thrusters' time constant, s.
        dead_band: The share of full command below which a thruster stands still.
        current: (east, north, up), m/s.
        wander: The deviation in m/s of a Gauss-Markov drift of the horizontal current.
        noise: Multiplies every sensor's noise.
        dither: The largest offset that is added to a command. Its RMS is about half of that.
        dither_duration: Seconds after which the dither has faded out; None for never.
        faults: What happens to the vehicle and the sea.
        tether: Its mean tension in N; 0 for none.
        waves: Their significant height in m. The dive starts 4 m under them.
    """

    mission: Mission | Sequence[tuple[float, Mission]] = "mixed"
    seed: int = 0
    rate: int = 20
    lag: float = 0.25
    dead_band: float = 0.05
    current: tuple[float, float, float] = (0.16, -0.12, 0.0)
    wander: float = 0.0
    noise: float = 1.0
    dither: float = 0.0
    dither_duration: float | None = None
    faults: Sequence[Fault] = ()
    tether: float = 0.0
    waves: float = 0.0

    def __post_init__(self) -> None:
        if self.rate < 1 or _STEP_RATE % self.rate:
            raise InputError(f"rate is {self.rate}; it must divide {_STEP_RATE}")
        starts = [start for start, _ in self.stages]
        if starts[:1] != [0] or starts != sorted(starts):
            raise InputError(f"the missions start at {starts}; they must be in order, from 0")
        if unknown := {name for _, name in self.stages} - MISSIONS.keys():
            raise InputError(f"unknown mission {unknown.pop()!r}; use {', '.join(MISSIONS)}")
        if self.lag < 0 or not 0 <= self.dead_band < 1:
            raise InputError("lag must not be negative, and dead_band must be from 0 to under 1")
        if not (0 <= self.tether < math.inf and 0 <= self.waves < math.inf):
            raise InputError("tether and waves must be finite, and not negative")
        if any(fault.thruster not in range(len(THRUSTERS)) for fault in self.faults):
            raise InputError(f"a fault's thruster must be from 0 to {len(THRUSTERS) - 1}")

    @property
    def stages(self) -> Sequence[tuple[float, Mission]]:
        """Each mission with its start."""
        return [(0.0, self.mission)] if isinstance(self.mission, str) else self.mission


class DiveLog(NamedTuple):
    """One row per 1 / rate seconds. Velocities are over the ground, in the body frame.

    Attributes:
        time: (n,), s.
        velocity: (n, 6), measured. u, v and w repeat the DVL's last ping.
        attitude: (n, 3) roll, pitch and yaw in rad, measured, within ±π.
        commands: (n, 8), from -1 to 1, at the row's time. The autopilot changes them at 20 Hz.
        pinged: (n,), whether the row is the first with its ping.
        true_velocity: (n, 6).
        true_attitude: (n, 3), within ±π.
        position: (n, 3) east, north and up in m, true.
        current: (n, 3) in the same frame, m/s, true.
    """

    time: Floats
    velocity: Floats
    attitude: Floats
    commands: Floats
    pinged: NDArray[np.bool_]
    true_velocity: Floats
    true_attitude: Floats
    position: Floats
    current: Floats

    def rows(self, which: slice | NDArray[np.bool_]) -> "DiveLog":
        """Return the log of a slice of the rows, or of those that a mask picks."""
        return DiveLog._make(column[which] for column in self)


def dive(duration: float, **plan: Any) -> DiveLog:
    """Fly for `duration` seconds. The keyword arguments are the attributes of `DivePlan`."""
    return DiveLog._make(map(np.concatenate, zip(*legs(duration, DivePlan(**plan)), strict=True)))


def legs(duration: float, plan: DivePlan) -> Iterator[DiveLog]:
    """Yield a dive's log a few seconds at a time. A longer dive begins as a shorter one does."""
    if not 0 < duration < math.inf:
        raise InputError(f"duration is {duration!r}; it must be a positive number of seconds")
    flight = _Flight(plan)
    for start in range(0, math.ceil(duration), _LEG):
        leg = flight.fly_leg(start)
        yield leg.rows(leg.time < duration)


class _Flight:
    def __init__(self, plan: DivePlan) -> None:
        mission_rng, self._sensor_rng, self._sea_rng = np.random.default_rng(plan.seed).spawn(3)
        self._plan, self._sticks = plan, _sticks(plan.stages, mission_rng)
        self._rov = Rov(plan.lag, plan.dead_band, np.array(plan.current, float))
        self._rov.tether = Tether(plan.tether, plan.seed) if plan.tether else None
        self._rov.waves = Waves(plan.waves, seed=plan.seed) if plan.waves else None
        self._autopilot = Autopilot(plan.dead_band)
        self._dither = Dither(len(THRUSTERS), plan.dither, plan.seed, plan.dither_duration)
        self._faults = sorted(plan.faults, key=lambda fault: fault.time)
        self._drift = np.zeros(3)

    def fly_leg(self, start: int) -> DiveLog:
        plan, rov, count = self._plan, self._rov, _LEG * CONTROL_RATE
        times = start + np.arange(count) / CONTROL_RATE
        errors = self._sensor_rng.standard_normal((count, _STEPS_PER_COMMAND, len(SENSOR_NOISE)))
        errors *= plan.noise * SENSOR_NOISE
        offsets = self._dither(times)
        states = np.empty((count, _STEPS_PER_COMMAND, 12))
        commands, pings, currents = np.empty((count, 8)), np.empty((count, 3)), np.empty((count, 3))
        for tick, now in enumerate(times.tolist()):
            while self._faults and self._faults[0].time <= now:
                rov.apply(self._faults.pop(0))
            velocity = rov.velocity + errors[tick, 0, :6]
            if tick % _COMMANDS_PER_PING == 0:
                ping = velocity[:3]
            if tick % CONTROL_RATE == 0:
                self._wander(seconds=1.0)
            velocity[:3] = ping
            attitude = rov.attitude + errors[tick, 0, 6:]
            command = self._autopilot.command(next(self._sticks), velocity, attitude, rov.position)
            if plan.dither > 0:
                command = (command + offsets[tick]).clip(-1.0, 1.0)
            commands[tick], pings[tick], currents[tick] = command, ping, rov.current
            states[tick] = rov.trace(command, _STEPS_PER_COMMAND)[:-1]

        steps = np.arange(0, _LEG * _STEP_RATE, _STEP_RATE // plan.rate)
        ticks, within = np.divmod(steps, _STEPS_PER_COMMAND)
        true = states[ticks, within]
        measured = true[:, :9] + errors[ticks, within]
        return DiveLog(
            time=(start * _STEP_RATE + steps) / _STEP_RATE,
            velocity=np.hstack([pings[ticks], measured[:, 3:6]]),
            attitude=_wrapped(measured[:, 6:]),
            commands=commands[ticks],
            pinged=np.diff(ticks // _COMMANDS_PER_PING, prepend=-1) > 0,
            true_velocity=true[:, :6],
            true_attitude=_wrapped(true[:, 6:9]),
            position=true[:, 9:],
            current=currents[ticks],
        )

    def _wander(self, seconds: float) -> None:
        kept = math.exp(-seconds / _CURRENT_MEMORY)
        gust = self._plan.wander * math.sqrt(1 - kept**2) * self._sea_rng.standard_normal(3)
        change = (kept - 1) * self._drift + gust * (1, 1, 0)
        self._drift += change
        self._rov.current += change


def _sticks(stages: Sequence[tuple[float, Mission]], rng: np.random.Generator) -> Iterator[Floats]:
    """Yield the (4,) sticks for each of the autopilot's steps, without end."""
    tick, ends = 0, [start * CONTROL_RATE for start, _ in stages[1:]]
    for (_, name), end in zip(stages, [*ends, math.inf], strict=True):
        manoeuvres = MISSIONS[name](rng)
        while tick < end:
            seconds, *sticks = next(manoeuvres)
            count = math.ceil(min(seconds * CONTROL_RATE, end - tick))
            yield from repeat(np.array(sticks, float), count)
            tick += count


def _wrapped(angles: Floats) -> Floats:
    return np.asarray((angles + np.pi) % (2 * np.pi) - np.pi)
