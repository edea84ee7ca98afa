"""A replay's messages give the sampler exactly what the recording gives it."""

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore
from signals.streams import merged, motion_of, readings

from uncertain_dynamics.recordings.bag.writer import blank_message
from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.standard import outlets, rewired
from uncertain_dynamics.signals.wiring import Wiring


@pytest.mark.parametrize("context", [[], ["roll"]], ids=["Odometry", "JointState"])
def test_attitude_and_disabled_outputs_survive_the_trip_bit_for_bit(context):
    pwm = {"topic": "thrusters", "field": "data", "offset": 1500, "scale": 0.0025}
    settings = SignalSettings.parse(
        {"velocities": ["r"], "thrusters": ["th"], "context": context, "channels": {"th": pwm}}
    )
    times = np.arange(100, 120, 0.1)
    odometry = [
        each._replace(attitude=(0.2 * np.sin(time), 0.3, time / 2) if time > 101 else None)
        for time, each in zip(
            times, readings("odom", times, *[0.5 + times / 1e4] * (1 + len(context))), strict=True
        )
    ]
    given = merged(odometry, readings("thrusters", times, np.where(times > 115, -3.75, 0.1)))
    routes, far_end = outlets(Wiring(settings)), Wiring(rewired(settings))
    store, received = get_typestore(Stores.ROS2_JAZZY), []
    for reading in given:
        outlet = routes[reading.topic]
        outlet.fill(message := blank_message(store, outlet.type), reading)
        received.append(far_end.read(outlet.topic, message, 0))

    offline = motion_of(Sampler(Wiring(settings)).run(given))
    replayed = motion_of(Sampler(far_end).run(received))

    assert np.isfinite(offline.attitude[15:]).all()
    assert 114 < offline.time[-1] < 115.5
    for ours, theirs in zip(offline, replayed, strict=True):
        assert np.array_equal(ours, theirs, equal_nan=True)
