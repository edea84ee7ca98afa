"""What the controller, the navigator and the excitation know of the vehicle."""

import math
from types import SimpleNamespace as Message

import pytest

from uncertain_dynamics.signals.live import LiveReadings
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring

DVL = {"u": {"topic": "dvl", "field": "data"}}
COMPASS = {"topic": "compass", "field": "data", "degrees": True}


def live(velocities, channels, thrusters=("a",)):
    settings = {"velocities": list(velocities), "thrusters": thrusters, "channels": channels}
    return LiveReadings(Wiring(SignalSettings.parse(settings)))


def test_no_thruster_is_commanded_while_all_outputs_are_off():
    pwm = {n: {"topic": "pwm", "field": f"data[{i}]", "unit": "pwm"} for i, n in enumerate("ab")}
    vehicle, objections = live("u", DVL | pwm, ("a", "b")), []
    for time, data in enumerate([[1600, 1400], [0, 1400], [0, 0], [1500, 1500]]):
        vehicle.read("pwm", Message(data=data), time * SECOND)
        objections.append("PWM 0" in vehicle.objection)

    assert objections == [False, False, True, False]


def test_a_compass_that_gives_the_rate_gives_the_heading_while_it_is_heard():
    vehicle = live("ur", DVL | {"r": COMPASS | {"differentiate": True}})

    vehicle.read("compass", Message(data=115.0), 10 * SECOND)

    assert vehicle.attitude(10 * SECOND) == pytest.approx((0, 0, math.radians(115)))
    assert vehicle.attitude(13 * SECOND) is None


def test_a_depth_gives_heave_while_the_dvl_is_out():
    depth = {"topic": "depth", "field": "data", "differentiate": True, "frame": "world"}
    vehicle, made = live("uw", DVL | {"w": depth, "yaw": COMPASS}), []
    for step in range(100, 150):
        vehicle.read("compass", Message(data=40.0), step * SECOND // 10)
        made += vehicle.read("depth", Message(data=0.02 * step), step * SECOND // 10)

    assert made[-1].values == pytest.approx([0.2])
    assert made[-1].attitude is None  # Later stages would take it for that of the DVL's time.
