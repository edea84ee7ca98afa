import numpy as np
import pytest
from signals.streams import COMMAND, make, merged, motion_of, stream

from uncertain_dynamics.signals.checks.clocks import Clocks
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Reading
from uncertain_dynamics.signals.wiring import Wiring

ODOMETRY = np.arange(10_000, 10_060, 0.05)
YEARS = 54 * 365 * 86400


def run(steps, command_times, matched=False):
    """Velocity and command both tell the true time. Each topic's clock steps at its moment."""
    given = [
        stream("odom", ODOMETRY, (ODOMETRY - 10_000) / 100),
        stream("thrusters", command_times, (command_times - 10_000) / 100),
        *[stream("accel", ODOMETRY, ODOMETRY * 0)] * matched,
    ]
    stepped = []
    for reading in merged(*given):
        moment, step = steps.get(reading.topic, (0, 0))
        shift = round(step * 1e9) * (reading.stamp >= (10_000 + moment) * 1e9)
        stepped.append(reading._replace(stamp=reading.stamp + shift))
    sampler = make(channels=COMMAND)
    motion = motion_of(sampler.run(stepped))
    kept = ~np.isnan(motion.velocity[:, 0])
    return sampler, 100 * motion.velocity[kept, 0], 100 * motion.thrust[kept, 0]


@pytest.mark.parametrize("matched", [False, True])
@pytest.mark.parametrize("step", [-4294.967296, -3, 3, YEARS])
@pytest.mark.parametrize("topics", [["thrusters"], ["odom"], ["odom", "thrusters"]], ids="+".join)
def test_a_clock_that_steps_loses_and_mixes_nothing(topics, step, matched):
    steps = dict.fromkeys(topics + ["accel"] * ("odom" in topics), (30, step))
    command_times = ODOMETRY if matched else np.arange(9999.013, 10_060, 0.1)

    sampler, measured, commanded = run(steps, command_times, matched)

    assert len(measured) >= len(ODOMETRY) - 16
    assert commanded == pytest.approx(measured, abs=0.12)
    assert any("'thrusters' jumped" in note for note in sampler.notes) == (len(topics) == 1)


@pytest.mark.parametrize("step", [-500, YEARS])
@pytest.mark.parametrize("delay", [-0.4, 0.4])
def test_topics_may_show_one_step_at_different_moments(step, delay):
    steps = {"odom": (30, step), "thrusters": (30 + delay, step)}

    sampler, measured, commanded = run(steps, np.arange(9999.013, 10_060, 0.1))

    assert len(measured) >= len(ODOMETRY) - 30
    assert commanded == pytest.approx(measured, abs=0.5)
    assert not sampler.notes


@pytest.mark.parametrize(
    "steps",
    [{"thrusters": (25, -4295)}, {"odom": (25, -500), "thrusters": (25, -500)}],
    ids=["alone", "together"],
)
def test_a_rare_command_stands_through_a_step(steps):
    _, measured, commanded = run(steps, np.arange(9999.99, 10_060, 10))

    assert len(measured) >= len(ODOMETRY) - 16
    assert np.mean(np.abs(commanded - (measured + 0.001) // 10 * 10) < 0.1) > 0.99


def test_a_silence_is_no_step():
    commands = np.arange(9999.013, 10_060, 0.1)

    sampler, measured, commanded = run({}, commands[np.abs(commands - 10_030) > 5])

    assert commanded[measured > 35.1] == pytest.approx(measured[measured > 35.1], abs=0.1)
    assert not sampler.notes


def test_a_count_of_microseconds_may_have_wrapped_before_the_start():
    commands = np.arange(10_000.013, 10_060, 0.1)

    sampler, measured, commanded = run({"thrusters": (0, -2 * 4294.967296)}, commands)

    assert len(measured) >= len(ODOMETRY) - 16
    assert commanded == pytest.approx(measured, abs=0.1)
    assert "jumped by -8589.9 s" in sampler.notes[0]


def test_a_topic_timed_by_arrival_is_not_shifted_when_the_lead_is_delivered_late():
    channels = {"th1": {"topic": "command", "field": "data"}}
    wiring = Wiring(SignalSettings.parse({"thrusters": ["th1"], "channels": channels}))
    clocks, sent, settled = Clocks(wiring), [], []
    clocks.patient = False
    for tick in range(400):
        # A stall of 0.9 s, after which the odometry stays that far behind.
        taken = (10_000 + 0.05 * tick) * 1e9
        now = round(taken + 0.9e9 * (tick >= 200))
        sent.append(Reading("command", wiring.stamp("command", object(), now), (0.0,)))
        settled += clocks.push(Reading("odom", round(taken), (0.0,) * 3)) + clocks.push(sent[-1])

    assert [each for each in settled + clocks.flush() if each.topic == "command"] == sent
    assert not clocks.notes


def with_stray(topic, row, step, matched=False):
    times = ODOMETRY[:120]
    given = [
        stream("odom", times, (times - 10_000) / 100),
        stream("thrusters", times + 0.013 * (not matched), (times - 10_000) / 100),
        *[stream("accel", times, times * 0)] * matched,
    ]
    stray = given[topic == "thrusters"][row]
    moved = stray._replace(stamp=stray.stamp + round(step * 1e9))
    sampler = make(channels=COMMAND)
    return sampler, motion_of(sampler.run(moved if r is stray else r for r in merged(*given)))


@pytest.mark.parametrize("matched", [False, True])
@pytest.mark.parametrize("step", [-3, 3])
@pytest.mark.parametrize("topic", ["odom", "thrusters"])
def test_a_stray_first_stamp_shifts_no_others(topic, step, matched):
    sampler, motion = with_stray(topic, 0, step, matched)

    kept = ~np.isnan(motion.velocity[:, 0])
    assert kept.sum() >= 105
    assert motion.thrust[kept] == pytest.approx(motion.velocity[kept], abs=0.001)
    assert not sampler.notes


@pytest.mark.parametrize("topic", ["odom", "thrusters"])
def test_a_stamp_that_is_ahead_is_counted(topic):
    sampler, motion = with_stray(topic, 80, 100)

    assert np.isfinite(motion.velocity).sum() >= 100
    assert sampler.dropped["bad_time"] == 1
