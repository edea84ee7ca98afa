import numpy as np
import pytest
from signals.streams import make, merged, motion_of, readings, stream

TIMES = np.arange(0, 60, 0.1)


def run(speed=1.0, yaw_scale=1.0, turning=0.3, current=0.0, compass_error=0.0):
    """A simulator that runs at `speed` times real time, and stamps with wall time."""
    rate, yaw = turning * np.cos(TIMES / 6), 0.4 + 6 * turning * np.sin(TIMES / 6)
    place = np.cumsum(0.1 * (0.6 * np.exp(1j * yaw) + current))
    compass = yaw_scale * yaw + compass_error
    odometry = [
        each._replace(attitude=(0.0, 0.0, angle), position=(at.real, at.imag, 0.0))
        for each, angle, at in zip(
            readings("odom", 100 + TIMES / speed, 0.6 + 0 * TIMES, rate),
            compass,
            place,
            strict=True,
        )
    ]
    sampler = make(velocities=["u", "r"])
    thrust = stream("thrusters", 100 + TIMES / speed, TIMES)
    return sampler, motion_of(sampler.run(merged(odometry, thrust))).attitude[:, 2], yaw


@pytest.mark.parametrize("current", [0.0, 0.3])
def test_a_real_attitude_is_passed_on_from_the_first_row(current):
    sampler, passed, yaw = run(current=current)

    assert passed == pytest.approx(yaw[: len(passed)], abs=1e-7)
    assert not sampler.notes


def test_a_pose_that_never_moves_is_absent():
    sampler, passed, _ = run(yaw_scale=0.0)

    assert np.isnan(passed).all()
    assert not sampler.notes


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_heading_does_not_switch_the_attitude_off(seed):
    wander = np.repeat(np.random.default_rng(seed).normal(0, 0.7, len(TIMES) // 10), 10)
    _, passed, _ = run(yaw_scale=0.4, compass_error=wander)

    assert not np.isnan(passed).any()


def test_a_heading_against_the_rate_is_ignored_and_named():
    sampler, passed, _ = run(yaw_scale=-1.0)

    assert np.isnan(passed[100:]).all()
    assert "turns -1 times as far as r says" in sampler.problems[0]


@pytest.mark.parametrize("turning", [0.0, 0.3])
@pytest.mark.parametrize("speed", [0.4, 0.73, 1.5])
def test_a_clock_that_disagrees_with_the_motion_is_named(speed, turning):
    sampler, *_ = run(speed, turning=turning)

    (note,) = sampler.notes
    assert f"the pose moves {speed:.2f} times as far" in note
    assert sampler.problems == [note]


LONG = np.arange(0, 120, 0.1)
FAULTY = (LONG >= 60) & (LONG < 80)


def turning(rate=lambda rate: rate, yaw=lambda yaw: yaw):
    """Return the sampler and its rows' times, for a vehicle whose gyro and compass err so."""
    true_rate, true_yaw = 0.3 + 0.1 * np.cos(LONG), 0.4 + 0.3 * LONG + 0.1 * np.sin(LONG)
    odometry = [
        each._replace(attitude=(0.0, 0.0, angle))
        for each, angle in zip(stream("odom", LONG, rate(true_rate)), yaw(true_yaw), strict=True)
    ]
    sampler = make(velocities=["r"])
    motion = motion_of(sampler.run(merged(odometry, stream("thrusters", LONG, LONG))))
    return sampler, motion.time[np.isfinite(motion.velocity[:, 0])]


@pytest.mark.parametrize(
    "fault",
    [
        {"rate": lambda rate: rate * (1 - 0.5 * FAULTY)},
        {"rate": lambda rate: rate * (1 - 2 * FAULTY)},
        {"rate": lambda rate: rate + 0.1 * FAULTY},
        {"yaw": lambda yaw: yaw + 0.02 * np.cumsum(FAULTY)},
    ],
    ids=["gain", "sign", "bias", "compass"],
)
def test_rows_are_dropped_while_the_rate_parts_from_the_attitude(fault):
    sampler, times = turning(**fault)

    assert not np.any((times > 61) & (times < 80))
    assert len(times) >= 880
    (note,) = sampler.notes
    assert "the gyro or the compass" in note
    assert not sampler.problems


@pytest.mark.parametrize(
    "yaw",
    [lambda yaw: yaw + (LONG > 60), lambda yaw: np.minimum(yaw, yaw[600])],
    ids=["corrected", "stuck"],
)
def test_a_heading_that_is_corrected_or_sticks_costs_no_row(yaw):
    sampler, times = turning(yaw=yaw)

    assert len(times) >= 1190
    assert not sampler.dropped


def test_a_gyro_that_was_always_off_is_no_wrong_clock():
    sampler, times = turning(rate=lambda rate: 0.8 * rate)

    (note,) = sampler.notes
    assert "the rates and the attitude disagree" in note
    assert len(times) >= 1190


def test_an_attitude_that_stops_coming_is_a_problem_until_it_is_back():
    sampler, said = make(velocities=["r"], channels={"yaw": {"topic": "imu"}}), []
    for each in merged(stream("odom", TIMES, 0.3 + 0 * TIMES), stream("thrusters", TIMES, TIMES)):
        time = each.stamp / 1e9
        is_posed = each.topic == "odom" and not 20 < time < 40
        sampler.push(each._replace(attitude=(0.0, 0.0, 0.3 * time)) if is_posed else each)
        said += [time] * any("'imu' stopped giving an attitude" in p for p in sampler.problems)

    assert (min(said), max(said)) == pytest.approx((22.5, 40), abs=1)
    assert "stopped giving an attitude" in sampler.notes[0]
