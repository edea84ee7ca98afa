"""Silent commands and small corrections, for the sampler and the navigator alike."""

import numpy as np
import pytest
from recordings.bags import message
from signals.streams import COMMAND, make, merged, motion_of, stream

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.navigation.rows import Rows
from uncertain_dynamics.signals.screen import Cadence
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.wiring import Wiring

TIMES = np.arange(1000, 1500) / 10


def known_until(given, **channel):
    """Return the time of the last row that the sampler makes, and that the navigator does."""
    channels = {"th": COMMAND["th"] | channel}
    given = merged(stream("odom", TIMES, TIMES / 200), given)
    settings = {"velocities": ["u"], "thrusters": ["th"], "channels": channels}
    rows = Rows(Wiring(SignalSettings.parse(settings)), rate=10)
    made = [each.stamp / 1e9 for each in given if rows.push(each, each.stamp)]
    return [motion_of(make(channels=channels).run(given)).time[-1], made[-1]]


@pytest.mark.parametrize("command", [np.sin, np.floor], ids=["smooth", "steps"])
def test_a_command_that_came_regularly_is_unknown_once_silent(command):
    times = np.arange(100, 130, 0.05)
    given = stream("thrusters", times, command(times))

    assert known_until(given) == pytest.approx([130.5, 130.5], abs=0.5)
    assert min(known_until(given, timeout=60.0)) > 149


@pytest.mark.parametrize(
    "times", [np.arange(100, 130, 1.0), np.arange(100, 105, 0.02)], ids=["steps", "a stick"]
)
def test_a_command_that_is_sent_on_change_holds(times):
    assert min(known_until(stream("thrusters", times, np.sin(times)))) > 149


def test_one_driver_that_falls_silent_on_a_shared_topic_is_unknown():
    channels = {name: {"field": "velocity", "joint": name} for name in "ab"}
    wiring = Wiring(SignalSettings.parse({"thrusters": ["a", "b"], "channels": channels}))

    def send(name, time):
        state = message("sensor_msgs/msg/JointState", 0, name=[name], velocity=np.ones(1))
        return wiring.read("thrusters", state, round(time * 1e9))

    for time in TIMES[:20]:
        send("a", time)
        send("b", time)
    assert send("a", 102.5).values == (1, 1)
    with pytest.raises(RejectedError, match="'b' has been silent"):
        send("a", 104)


@pytest.mark.parametrize("rows_per_fix", [20, 100])
def test_the_small_corrections_of_an_ins_are_kept(rows_per_fix):
    times, sampler = np.arange(100, 120, 0.01), make()
    errors = np.random.default_rng(0).normal(0, 0.008, len(times) // rows_per_fix)
    velocity = 0.2 * np.sin(times / 4) + np.repeat(errors, rows_per_fix)

    given = merged(stream("odom", times, velocity), stream("thrusters", times, times))

    assert len(list(sampler.run(given))) >= 77
    assert not sampler.dropped


@pytest.mark.parametrize(("rate", "is_jump"), [(1, False), (10, True)])
def test_a_step_between_slow_readings_may_be_the_vehicles_own(rate, is_jump):
    times, sampler = np.arange(100, 160, 1 / rate), make()
    noise = np.random.default_rng(0).normal(0, 0.002, len(times))
    velocity = 0.3 * (times < 110) + 0.3 * (times > 140) + noise

    list(sampler.run(merged(stream("odom", times, velocity), stream("thrusters", times, times))))

    assert bool(sampler.dropped["spike"]) == is_jump


@pytest.mark.parametrize(("last", "holds"), [(0.0, True), (1500.0, True), (0.3, False)])
def test_a_closed_loop_that_stops_on_no_thrust_was_sent_on_change(last, holds):
    times = np.arange(100, 130, 0.1)
    cadence = Cadence(SignalSettings())
    for time in times:
        cadence.lifetime(round(time * 1e9), (np.sin(time), np.cos(time)))

    assert (cadence.lifetime(130 * 10**9, (last, last)) == np.inf) == holds
