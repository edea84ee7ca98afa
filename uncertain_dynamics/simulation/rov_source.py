"""The embedded source `simulated-rov`: a dive of the six-axis vehicle, as sensor readings."""

from collections.abc import Iterator, Sequence

from uncertain_dynamics.signals.types import SECOND, Reading, nanoseconds
from uncertain_dynamics.simulation.dive import DivePlan, legs
from uncertain_dynamics.simulation.mission import SimulationSettings
from uncertain_dynamics.simulation.rov import AXES, Fault


def dive_plan(settings: SimulationSettings, seed: int) -> DivePlan:
    """Return the dive that the settings describe."""
    rov, time = settings.rov, settings.fault_time
    faults = {
        "thruster": Fault(time, rov.fault_thruster, gain=settings.fault_gain),
        "drag": Fault(time, drag=rov.fault_drag),
        "buoyancy": Fault(time, buoyancy=rov.fault_buoyancy),
    }
    return DivePlan(
        mission=rov.mission,
        seed=seed,
        lag=rov.lag,
        current=(rov.current_east, rov.current_north, 0.0),
        wander=rov.wander,
        tether=rov.tether,
        waves=rov.waves,
        noise=settings.noise,
        dither=rov.dither,
        faults=[faults[rov.fault]] if time else [],
    )


def readings(duration: float, plan: DivePlan, axes: Sequence[str]) -> Iterator[Reading]:
    """Yield `thrusters` readings, and `odom` readings of the named axes with the attitude."""
    columns = [AXES.index(axis) for axis in axes]
    for log in legs(duration, plan):
        for time, commands, velocity, attitude in zip(
            log.time.tolist(),
            log.commands.tolist(),
            log.velocity[:, columns].tolist(),
            log.attitude.tolist(),
            strict=True,
        ):
            stamp = SECOND + nanoseconds(time)
            yield Reading("thrusters", stamp, tuple(commands))
            yield Reading("odom", stamp, tuple(velocity), tuple(attitude))
