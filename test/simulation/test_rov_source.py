"""`simulated-rov`, as `run` and `evaluate` open it."""

import numpy as np
import pytest

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.wiring import Wiring
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import Fault


def opened(**flags):
    flags = {name.replace("__", "."): value for name, value in flags.items()}
    configuration = load_configuration(None, {"simulation.duration": 12, **flags})
    return open_source("simulated-rov", configuration)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("thruster", Fault(5, thruster=2, gain=0)),
        ("drag", Fault(5, drag=1.5)),
        ("buoyancy", Fault(5, buoyancy=20)),
    ],
)
def test_it_plays_the_dive_that_the_settings_describe(kind, fault):
    recording, settled = opened(
        seed=3,
        simulation__fault_time=5,
        simulation__rov__fault=kind,
        simulation__rov__fault_thruster=2,
        simulation__rov__mission="piloting",
        simulation__rov__wander=0.05,
        simulation__rov__lag=0.4,
    )
    log = dive(12, seed=3, mission="piloting", dither=0.2, wander=0.05, lag=0.4, faults=[fault])

    readings = list(recording.readings())
    odometry = [reading for reading in readings if reading.topic == "odom"]
    assert len(readings) == recording.length
    assert np.array_equal([reading.values for reading in odometry], log.velocity)
    assert np.array_equal([reading.attitude for reading in odometry], log.attitude)
    assert np.array_equal([each.values for each in readings if each.topic != "odom"], log.commands)
    assert [signal.hold for signal in Wiring(settled).inputs["thrusters"].signals] == [True] * 8
    assert [settled.channels[name].neutral for name in settled.thrusters] == [0] * 8
    assert list(open_source("simulated-rov", settled)[0].readings()) == readings


def test_any_of_its_axes_can_be_chosen():
    recording, settled = opened(velocities=["r", "u"])

    last = list(recording.readings())[-1]
    assert settled.velocities == ("r", "u")
    assert last.values == tuple(dive(12, dither=0.2).velocity[-1, [5, 0]])


def test_another_vehicles_wiring_is_refused():
    with pytest.raises(ValueError, match="eight thrusters"):
        opened(thrusters=["left", "right"])
