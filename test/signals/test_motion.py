"""The unfiltered rows that go with the samples."""

import numpy as np
import pytest
from signals.streams import COMMAND, make, merged, motion_of, stream, swaying


@pytest.mark.parametrize("sample_rate", [0.5, 4.0, 200.0])
def test_rows_are_the_readings_themselves_at_any_sample_rate(sample_rate):
    times = np.arange(2000, 2400) / 20
    noise, commands = np.random.default_rng(0).normal(0, 0.01, (2, len(times)))
    given = merged(stream("odom", times, noise), stream("thrusters", times, commands))

    samples = list(make(sample_rate=sample_rate).run(given))
    motion = motion_of(samples)

    rows = np.arange(len(motion.time)) + np.searchsorted(times, motion.time[0])
    assert len(rows) >= 320
    assert np.array_equal(motion.time, times[rows])
    assert np.array_equal(motion.velocity[:, 0], noise[rows])
    assert np.array_equal(motion.thrust[:, 0], commands[rows])
    assert all((each.motion.time <= each.stamp / 1e9).all() for each in samples)


@pytest.mark.parametrize("command_rate", [3, 20, 500])
def test_commands_keep_their_impulse_beside_a_slow_sensor(command_rate):
    slow, fast = np.arange(100, 130, 0.2), np.arange(99.9, 130, 1 / command_rate) + 0.003
    commands = np.random.default_rng(0).uniform(-1, 1, len(fast))
    given = merged(stream("odom", slow, slow / 100), stream("thrusters", fast, commands))

    motion = motion_of(make(channels=COMMAND).run(given))

    impulse = np.interp(motion.time, fast, np.r_[0, np.cumsum(commands[:-1] * np.diff(fast))])
    assert motion.thrust[:-1, 0] * np.diff(motion.time) == pytest.approx(np.diff(impulse), abs=1e-8)
    assert motion.velocity[:, 0] == pytest.approx(motion.time / 100)
    assert 0.9 * min(command_rate, 50) <= len(motion.time) / 30 <= 56


def outputs_at(rate, pulses, times=None, **entry):
    slow, fast = np.arange(100, 130, 1 / rate) + 0.013, np.arange(100, 130, 0.1)
    slow = slow if times is None else slow[times(slow)]
    given = merged(stream("odom", fast, fast / 100), stream("rc/out", slow, pulses(slow)))
    channel = {"topic": "rc/out", "field": "data"} | entry
    return list(make(channels={"th": channel}, acceleration="differentiate").run(given))


@pytest.mark.parametrize(("rate", "entry"), [(1, {}), (2, {}), (2, {"timeout": 1.0})])
def test_an_autopilots_slow_outputs_are_not_late(rate, entry):
    samples = outputs_at(rate, lambda times: 10 * times, **entry)[8:-8]
    motion = motion_of(samples)
    assert motion.thrust[:-1, 0] == pytest.approx(5 * (motion.time[:-1] + motion.time[1:]))
    assert [s.thrust[0] for s in samples] == pytest.approx([s.stamp / 1e8 for s in samples])


@pytest.mark.parametrize("is_off", [False, True], ids=["a dropout", "disarmed"])
def test_outputs_are_not_interpolated_across_a_silence(is_off):
    def pulses(times):
        return np.select([times < 110, times < 115], [1600, 0], 1400)

    motion = motion_of(outputs_at(2, pulses, lambda t: is_off | (pulses(t) > 0)))
    assert set(motion.thrust[:, 0]) == {1600, 1400}
    assert not ((motion.time > 112) & (motion.time < 115)).any()


@pytest.mark.parametrize("matched", [False, True])
def test_a_very_slow_source_leaves_no_gap_of_a_second(matched):
    times = np.arange(100, 160, 2.0)
    topics = ["odom", "thrusters"] + ["accel"] * matched

    motion = motion_of(make().run(merged(*(stream(topic, times, times / 200) for topic in topics))))

    later = motion.time >= 104  # Its first interval cannot be told from a gap.
    assert motion.time[-1] >= 156
    assert np.diff(motion.time[later]).max() < 1
    assert motion.velocity[later, 0] == pytest.approx(motion.time[later] / 200)
    assert motion.thrust[later, 0] == pytest.approx(motion.time[later] // 2 / 100)


def test_fast_matched_rows_are_thinned_and_their_commands_averaged():
    times = np.arange(20_000, 21_000) / 200
    jitter = 1.0 + (-1.0) ** np.arange(len(times))
    given = [stream("odom", times, times / 200), stream("thrusters", times, jitter)]

    samples = list(make().run(merged(*given, stream("accel", times, times))))
    motion = motion_of(samples)

    assert (len(samples), len(motion.time)) == (1000, 250)
    assert motion.thrust[1:, 0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("start", "end", "value"), [(110, 110.7, np.nan), (110, 110.04, 300), (110, 114, -32.768)]
)
def test_a_dropout_or_a_rejected_stretch_is_one_row_of_nan(start, end, value):
    given = swaying(20, lambda t, v: np.where((t > start - 0.01) & (t < end), value, v))

    motion = motion_of(make().run(given))

    broken = np.isnan(motion.velocity[:, 0])
    (place,) = np.flatnonzero(broken)
    assert start - 0.1 < motion.time[place - 1] < start
    assert end - 0.01 < motion.time[place + 1] < end + 0.1
    assert motion.velocity[~broken, 0] == pytest.approx(2 + np.sin(motion.time[~broken]))
    assert np.all(np.diff(motion.time) > 0)


def test_a_stale_command_is_a_break():
    times = np.arange(100, 110, 0.05)
    given = merged(stream("odom", times, times / 200), stream("thrusters", [100, 102.5], [1, 2]))

    motion = motion_of(make(channels={"th": COMMAND["th"] | {"timeout": 2.0}}).run(given))

    (place,) = np.flatnonzero(np.isnan(motion.velocity[:, 0]))
    assert motion.time[[place - 1, place + 1]] == pytest.approx([102, 102.5], abs=0.06)


def test_attitude_is_interpolated_the_short_way_round():
    slow, fast = np.arange(100, 130, 0.2), np.arange(100, 130, 0.05)
    odometry = [
        each._replace(attitude=(0.1, -0.2, (0.5 * time + np.pi) % (2 * np.pi) - np.pi))
        for time, each in zip(slow, stream("odom", slow, 0.5 + 0 * slow), strict=True)
    ]

    motion = motion_of(
        make(velocities=["r"]).run(merged(odometry, stream("thrusters", fast, fast)))
    )

    assert len(motion.time) > 580
    assert np.exp(1j * motion.attitude[:, 2]) == pytest.approx(np.exp(0.5j * motion.time), abs=1e-6)
    assert motion.attitude[:, :2] == pytest.approx(np.tile([0.1, -0.2], (len(motion.time), 1)))
