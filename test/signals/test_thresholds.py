"""Each of these fails if one of the sampler's thresholds is switched off."""

import numpy as np
import pytest
from signals.streams import COMMAND, make, merged, motion_of, readings, stream

from uncertain_dynamics.signals.checks.outputs import Outputs
from uncertain_dynamics.signals.checks.pose import PoseCheck
from uncertain_dynamics.signals.checks.sentinels import Screened
from uncertain_dynamics.signals.kinematics import in_body_frame
from uncertain_dynamics.signals.screen import Pace
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring


def wiring(**values):
    return Wiring(SignalSettings.parse(values))


def checked(seconds, u=0.0, r=0.0, north=lambda time: 0 * time, yaw=lambda time: 1 + 0 * time):
    """Return the pose check after steady velocities, beside a pose that is a function of time."""
    check, times = PoseCheck(wiring(velocities=["u", "r"])), np.arange(0, seconds, 0.5)
    given = readings("odom", times, u + 0 * times, r + 0 * times)
    for reading, x, angle in zip(given, north(times), yaw(times), strict=True):
        check.push(Screened(reading._replace(attitude=(0.0, 0.0, angle), position=(x, 0.0, 0.0))))
    return check


def test_a_gyros_bias_does_not_discredit_a_steady_heading():
    assert checked(30, r=0.01, yaw=lambda time: 1 + 1e-4 * time).follows


def test_a_dvls_bias_on_a_drifting_vehicle_is_no_wrong_clock():
    assert not checked(30, u=0.02, north=lambda time: 0.01 * time, yaw=np.zeros_like).notes


def test_a_heading_is_not_judged_by_its_first_seconds():
    assert checked(5, r=0.2, yaw=lambda time: 1 + 0.01 * time).follows


def test_a_clock_that_recovers_is_soon_no_problem():
    check = checked(
        500, u=0.2, north=lambda time: 0.2 * time - 0.06 * np.minimum(time, 300), yaw=np.zeros_like
    )
    assert "the clock disagrees" in check.notes[0]
    assert not check.problems


def test_a_rate_in_degrees_is_no_wrong_clock():
    (note,) = checked(30, r=np.degrees(0.2), yaw=lambda time: 0.2 * time).notes
    assert "check their signs and units" in note


@pytest.mark.parametrize(
    "speeds",
    [np.linspace(1400, 3000, 30), np.linspace(1700, 2100, 30), np.linspace(1400, 1600, 5)],
    ids=["too fast", "never near neutral", "too few"],
)
def test_a_shaft_that_stops_is_no_disarmed_pwm(speeds):
    outputs = Outputs(wiring(thrusters=["th"]))
    given = stream("thrusters", range(len(speeds) + 1), [*speeds, 0])
    assert [outputs.push(reading) for reading in given] == given


def heave(times, values, pitch=0.0, **channel):
    given = [each._replace(attitude=(0.0, pitch, 0.0)) for each in stream("odom", times, values)]
    made = in_body_frame(wiring(velocities=["w"], channels={"w": channel}), given)
    return np.array([reading.values[0] for reading in made])


def test_a_fast_positions_noise_is_averaged():
    times = np.arange(0, 2, 0.01)
    depth = 0.5 * times + np.random.default_rng(0).normal(0, 0.001, len(times))
    assert heave(times, depth, differentiate=True) == pytest.approx(0.5, abs=0.03)


def test_depth_says_nothing_of_heave_while_the_nose_points_down():
    assert np.isnan(heave([0, 1], [0.5, 0.5], pitch=-1.55, frame="world")).tolist() == [True] * 2


def test_an_attitude_that_stops_coming_is_not_held():
    times = np.arange(1000, 1060) / 10
    odometry = [
        each._replace(attitude=(0.0, 0.0, time / 100) if time < 102 else None)
        for time, each in zip(times, stream("odom", times, times / 200), strict=True)
    ]
    motion = motion_of(make().run(merged(odometry, stream("thrusters", times, times))))
    assert 102 < motion.time[np.isfinite(motion.attitude[:, 2])].max() < 103


@pytest.mark.parametrize(("rate", "missed"), [(20, 20), (1, 4)])
def test_accelerations_that_connect_a_little_late_are_used(rate, missed):
    times, sampler = 100 + np.arange(4 * missed) / rate, make()
    early = [stream(topic, times, times / 200) for topic in ("odom", "thrusters")]
    list(sampler.run(merged(*early, stream("accel", times[missed:], times[missed:]))))
    assert "stamps match" in sampler.method


def test_a_topic_that_runs_ahead_still_matches():
    times, sampler = 1 + np.arange(20) / 4, make()
    odom, *others = (stream(topic, times, times / 20) for topic in ("odom", "thrusters", "accel"))
    rest = merged(*others)
    samples = list(sampler.run([odom[0], *rest[:2], *odom[1:], *rest[2:]]))
    assert (len(samples), "stamps match" in sampler.method) == (20, True)


def test_commands_on_a_clock_of_long_ago_are_not_held():
    times, sampler = np.arange(0, 3, 0.1), make(channels=COMMAND)
    topics = stream("odom", times + 1000, times / 20), stream("thrusters", times, times)
    assert not list(sampler.run(each for pair in zip(*topics, strict=True) for each in pair))
    assert sampler.dropped["other_clock"] == len(times)


def test_one_bad_command_is_bridged():
    times, sampler = np.arange(100, 104, 0.1), make(channels=COMMAND)
    commands = stream("thrusters", times, np.where(np.arange(40) == 30, np.nan, 1))
    list(sampler.run(merged(stream("odom", times, times / 200), commands)))
    assert sampler.dropped == {"non_finite": 1}


def test_stamps_that_are_always_an_hour_apart_are_still_gaps():
    pace = Pace(SignalSettings())
    pace.note(3600 * SECOND)
    assert pace.is_gap(3600 * SECOND)
