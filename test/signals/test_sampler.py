"""The signal pipeline, on readings whose true values are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals.streams import COMMAND, make, merged, stream, swaying, table

from properties import SEEDED


@pytest.mark.parametrize("rate", [10, 50, 200])
def test_velocity_thrust_and_acceleration_refer_to_one_instant(rate):
    sampler = make()
    times, segments, velocity, thrust, acceleration = table(sampler.run(swaying(rate)))

    assert len(times) >= 116
    assert np.diff(times) == pytest.approx(0.25)
    assert velocity == pytest.approx(2 + np.sin(times), abs=0.007)
    assert thrust == pytest.approx(np.cos(times), abs=0.007)
    assert acceleration == pytest.approx(thrust, abs=0.002)
    assert set(segments) == {0}
    assert 0.25 <= sampler.delay <= 0.5


def test_a_held_command_steps_with_the_acceleration_that_it_causes():
    times = np.arange(100, 110, 0.02)
    velocity = np.interp(times, [100, 103.1, 106.3, 110], [0, 0, 3.2, -0.5])
    commands = stream("thrusters", [99.9, 103.1, 106.3], [0, 1, -1])
    sampler = make(channels=COMMAND)

    *_, thrust, acceleration = table(sampler.run(merged(stream("odom", times, velocity), commands)))

    assert len(thrust) >= 36
    assert acceleration == pytest.approx(thrust, abs=1e-6)


def test_the_last_of_several_commands_at_one_instant_is_held():
    times = np.arange(100, 110, 0.02)
    velocity = np.interp(times, [100, 103.1, 110], [0, 3.1, 3.1 - 6.9])
    commands = stream("thrusters", [99.9, 103.1, 103.1, 103.1], [1, 0.5, 7, -1])
    sampler = make(channels=COMMAND)

    *_, thrust, acceleration = table(sampler.run(merged(stream("odom", times, velocity), commands)))

    assert len(thrust) >= 36
    assert acceleration == pytest.approx(thrust, abs=1e-6)
    assert not sampler.dropped


def test_a_held_command_expires():
    times = np.arange(100, 110, 0.05)
    sampler = make(channels={"th": COMMAND["th"] | {"timeout": 2.0}})
    readings = merged(stream("odom", times, times), stream("thrusters", [100, 107], [1, 2]))

    stamps, segments, *_ = table(sampler.run(readings))

    assert list(stamps) == [*np.arange(100.25, 101.8, 0.25), *np.arange(107.25, 108.8, 0.25)]
    assert set(segments) == {0, 1}
    assert set(sampler.dropped) == {"stale"}


def test_a_command_that_starts_a_little_late_is_blamed_only_if_the_source_ends_there():
    times, sampler = np.arange(100, 108, 0.05), make(channels=COMMAND)
    for reading in merged(stream("odom", times, times), stream("thrusters", [105], [1])):
        sampler.push(reading)

    assert sampler.dropped.total() > sampler.samples
    assert sampler.notes == []
    sampler.flush()
    assert "samples were dropped" in sampler.notes[0]


def during(start, end, value):
    return lambda t, v: np.where((t >= start) & (t < end), value(t, v), v)


@pytest.mark.parametrize("rate", [10, 50, 500])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (during(109.999, 110.019, lambda t, v: 300), "spike"),
        (during(110, 200, lambda t, v: v - 3), "spike"),
        (during(110, 113, lambda t, v: 0), "frozen"),
        (during(110, 113, lambda t, v: v[t < 110][-1]), "frozen"),
        (during(110, 113, lambda t, v: np.inf), "non_finite"),
        (during(110, 113, lambda t, v: np.nan), None),
    ],
    ids=["spike", "step", "zeros", "frozen", "infinite", "silent"],
)
def test_a_sensor_fault_never_becomes_an_acceleration(rate, change, reason):
    sampler = make()
    times, segments, _, thrust, acceleration = table(sampler.run(swaying(rate, change)))

    assert acceleration == pytest.approx(thrust, abs=0.01)
    assert len(times) >= 100
    assert set(segments) == {0, 1}
    assert reason is None or sampler.dropped[reason] > 0


def test_a_slow_sensor_repeated_in_a_fast_message_is_not_a_staircase():
    readings = swaying(20, lambda t, v: np.repeat(v[::4], 4))
    times, _, _, thrust, acceleration = table(make().run(readings))

    assert len(times) >= 114
    assert acceleration == pytest.approx(thrust, abs=0.03)


def test_a_vehicle_at_rest_or_cruising_still_gives_samples():
    for speed in (0, 0.5):
        readings = swaying(20, lambda t, v, speed=speed: np.full_like(t, speed))
        times, _, velocity, _, acceleration = table(make().run(readings))
        assert len(times) >= 112
        assert (set(velocity), set(acceleration)) == ({speed}, {0})


def test_a_simulator_that_rounds_a_tiny_rate_to_zero_has_no_frozen_sensor():
    sampler = make()
    list(sampler.run(swaying(20, lambda t, v: (7e-5 + 1e-7 * v) * (t < 110))))

    assert not sampler.dropped["frozen"]


def test_late_and_repeated_messages_are_dropped():
    readings = swaying()
    readings.insert(400, readings[300])
    readings.insert(600, readings[599])
    sampler = make()

    assert np.array_equal(table(sampler.run(readings)), table(make().run(swaying())))
    assert (sampler.dropped["late"], sampler.dropped["duplicate"]) == (1, 1)


@pytest.mark.parametrize("restart", [100, 3, 129.5, 5000])
def test_a_clock_jump_starts_a_segment(restart):
    readings = swaying() + swaying(start=restart)
    times, segments, _, thrust, acceleration = table(make().run(readings))

    assert acceleration == pytest.approx(thrust, abs=0.01)
    assert len(times) >= 228
    assert set(segments) == {0, 1}


def test_another_clock_is_named():
    times = np.arange(0, 10, 0.05)
    pairs = zip(
        stream("odom", times + 100, times), stream("thrusters", times + 1e9, times), strict=True
    )
    sampler = make()

    assert not list(sampler.run(each for pair in pairs for each in pair))
    assert sampler.clock_offsets == {"thrusters": pytest.approx(1e9 - 100)}


def test_a_dropout_of_the_velocity_is_not_taken_for_another_clock():
    times, sampler = np.arange(100, 130, 0.05), make()
    odometry = stream("odom", times[times < 110], np.sin(times[times < 110]))

    assert list(sampler.run(merged(odometry, stream("thrusters", times, np.cos(times)))))
    assert sampler.clock_offsets == {}


@settings(SEEDED, max_examples=30)
@given(st.permutations(["odom", "thrusters", "accel"] * 30))
def test_matching_stamps_pass_through_in_any_interleaving(order):
    times = np.concatenate([np.arange(20), np.arange(10) + 100]) * 0.25 + 1
    values = np.random.default_rng(0).normal(size=(3, 30))
    topics = dict(zip(["odom", "thrusters", "accel"], values, strict=True))
    queues = {topic: iter(stream(topic, times, each)) for topic, each in topics.items()}
    sampler = make(acceleration="topic")

    stamps, segments, *columns = table(sampler.run(next(queues[topic]) for topic in order))

    assert np.array_equal(columns, values)
    assert np.array_equal(stamps, times)
    assert list(segments) == [0] * 20 + [1] * 10
    assert not sampler.dropped


def test_a_non_finite_part_drops_its_sample_once():
    times = np.arange(20) * 0.25 + 1
    spoilt = np.where(np.arange(20) == 12, np.nan, times)
    sampler = make()
    readings = merged(
        stream("odom", times, times),
        stream("thrusters", times, spoilt),
        stream("accel", times, times),
    )

    assert len(list(sampler.run(readings))) == 19
    assert sampler.dropped == {"non_finite": 1}


def test_measured_acceleration_at_another_rate_is_resampled():
    times = np.arange(100, 130, 0.01)
    sampler = make()
    readings = merged(swaying(), stream("accel", times, 7 + np.cos(times)))

    *_, thrust, acceleration = table(sampler.run(readings))

    assert acceleration == pytest.approx(7 + thrust, abs=0.002)
    assert "read from its topic" in sampler.method


def test_topics_at_different_rates_are_resampled_even_if_some_stamps_match():
    fast, slow = np.arange(5000, 6000) / 50, np.arange(1000, 1200) / 10
    readings = merged(
        stream("odom", fast, fast), stream("accel", fast, fast), stream("thrusters", slow, slow)
    )
    times, *_ = table(make().run(readings))

    assert np.all(np.diff(times) > 0)
    assert np.diff(times[times > 103]) == pytest.approx(0.25)


def test_a_high_sample_rate_starts_without_a_burst_that_would_overflow_a_queue():
    sampler = make(sample_rate=400.0)

    counts = [len(sampler.push(reading)) for reading in swaying(200)[:1200]]

    assert sum(counts) > 1100
    assert max(counts) < 250


@pytest.mark.parametrize(("rate", "step"), [(10, 0.01), (4, 0.001), (50, 0.01), (10, 0.05)])
def test_rounded_velocities_are_not_frozen(rate, step):
    times = np.arange(100, 250, 1 / rate)
    noise = np.random.default_rng(0).normal(0, 0.001, len(times))
    velocity = 0.3 * np.sin(times / 9) * np.sin(times / 23)
    rounded = np.round((velocity + noise) / step) * step
    sampler = make()

    stamps, _, surge, *_ = table(
        sampler.run(merged(stream("odom", times, rounded), stream("thrusters", times, times)))
    )

    assert len(stamps) >= 596
    assert surge == pytest.approx(np.interp(stamps, times, velocity), abs=step + 0.002)


def test_a_rounded_velocity_that_stops_dead_on_a_slope_is_still_frozen():
    times = np.arange(100, 160, 0.1)
    velocity = np.round(0.07 * np.minimum(times - 100, 20), 2)
    sampler = make()

    stamps, *_ = table(
        sampler.run(merged(stream("odom", times, velocity), stream("thrusters", times, times)))
    )

    assert 119 < stamps[-1] < 127
    assert "'frozen': u stops dead" in sampler.notes[0]


def test_a_sensor_at_one_hertz_in_a_fast_message_is_not_frozen():
    sampler = make()
    times, _, velocity, *_ = table(sampler.run(swaying(20, lambda t, v: np.repeat(v[::20], 20))))

    assert len(times) >= 110
    assert "frozen" not in sampler.dropped
    late = times > 102
    assert velocity[late] == pytest.approx(2 + np.sin(times[late]), abs=0.15)


@pytest.mark.parametrize(
    ("skew", "latency", "named"), [(2, 0, 1), (-2, 0, 1), (0.4, 0, 0), (0, 2, 0)]
)
def test_a_clock_that_is_steadily_a_little_off_is_named(skew, latency, named):
    sampler = make(channels={"u": {"latency": latency}})
    for reading in swaying():
        late = round(skew * 1e9) * (reading.topic == "thrusters")
        sampler.push(reading._replace(stamp=reading.stamp + late))

    found = [each for each in sampler.problems if "another clock than 'odom'" in each]
    assert [f"{skew:+.1f} s" in each for each in found] == [True] * named


def test_samples_come_as_the_readings_do_with_the_attitude_on_a_topic_of_its_own():
    sampler = make(channels={"yaw": {"topic": "imu"}})

    assert sum(len(sampler.push(each)) for each in swaying()) >= 110


QUICK_ROWS = np.arange(1200) / 10


def sampled(velocity):
    sampler, times = make(), 100 + QUICK_ROWS
    readings = merged(stream("odom", times, velocity), stream("thrusters", times, np.sin(times)))
    return len(list(sampler.run(readings))) / (4 * QUICK_ROWS[-1]), sampler.dropped


@pytest.mark.parametrize("period", [1, 2])
def test_a_slow_dvl_that_sets_off_from_a_quiet_rest_sends_no_sentinels(period):
    fix = (QUICK_ROWS // period).astype(int)
    noise = np.random.default_rng(0).normal(0, 1e-4, len(fix))[fix]

    kept, dropped = sampled(0.6 - 0.6 * np.cos(np.maximum(period * fix - 20, 0) / 3) + noise)

    assert kept > 0.97
    assert set(dropped) <= {"gap"}


def test_a_dvl_that_slows_down_is_not_frozen_for_good():
    kept, _ = sampled(2 + np.sin(np.where(QUICK_ROWS < 30, QUICK_ROWS, QUICK_ROWS // 1) / 3))

    assert kept > 0.9


def test_a_filters_regular_corrections_are_no_spikes():
    jitter = np.random.default_rng(0).normal(0, 1e-5, len(QUICK_ROWS))

    assert sampled(2 + np.sin(QUICK_ROWS // 1 / 3) + jitter)[0] > 0.9
