import numpy as np
import pytest

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.navigation.rows import Rows
from uncertain_dynamics.signals.types import Reading, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring


def feeder(**settings):
    given = {"velocities": ["u"], "thrusters": ["th1"]} | settings
    rows = Rows(Wiring(load_configuration(None, given)), rate=10)

    def push(topic, time, value, clock=None):
        return rows.push(Reading(topic, nanoseconds(time), (value,)), nanoseconds(clock or time))

    return rows, push


def test_commands_move_the_time_on_and_a_reading_is_used_once():
    rows, push = feeder()
    assert push("odom", 10.0, 0.3) is None
    assert rows.unknown == ["th1"]
    push("thrusters", 10.1, 2.0)
    assert push("odom", 10.05, 0.4) is None

    first, second = push("thrusters", 10.2, 3.0), push("thrusters", 10.3, np.nan)

    assert (first.velocity, first.thrust) == ([0.4], [3.0])
    assert first.age == pytest.approx([0.15])
    assert np.isnan(second.velocity).all()
    assert second.thrust == [3.0]


def test_a_fresh_reading_is_not_late_because_another_topics_clock_is_fast():
    _, push = feeder()
    push("thrusters", 10.5, 2.0, clock=10.0)
    push("odom", 10.08, 0.3)

    assert push("thrusters", 10.6, 2.0, clock=10.1).age == pytest.approx([0.02])


def test_a_command_that_has_timed_out_makes_no_row():
    _, push = feeder(**{"channels.th1.timeout": 0.5})
    push("thrusters", 10.0, 2.0)
    assert push("odom", 10.4, 0.3)
    assert push("odom", 10.6, 0.3) is None


def test_commands_that_keep_coming_stay_known_beside_a_clock_that_has_jumped_ahead():
    _, push = feeder(**{"channels.th1.timeout": 0.5})
    rows = []
    for time in 10 + np.arange(30) / 10:
        push("thrusters", time, 2.0)
        rows.append(push("odom", time + 0.09 + 2 * (time > 11), 0.3))
    assert all(rows[-10:])


def test_one_late_reading_is_left_out_but_a_clock_that_was_set_back_is_followed():
    rows, push = feeder()
    push("thrusters", 100.0, 2.0)
    push("odom", 50.0, 0.3)
    assert np.isnan(push("thrusters", 100.1, 2.0).velocity).all()
    assert rows.late == 1
    assert push("odom", 51.0, 0.4).stamp == nanoseconds(51)


@pytest.mark.parametrize("pause", [0.4, 0.7, 5.0, 600.0])
@pytest.mark.parametrize("timeout", [None, 0.5])
def test_after_a_pause_of_the_source_the_rows_follow_its_stamps_again(pause, timeout):
    rows, push = feeder(**{"channels.th1.timeout": timeout})
    push("thrusters", 10.0, 2.0, clock=50.0)
    assert rows.presume(nanoseconds(50.2)) is None
    assert rows.presume(nanoseconds(50.31)).presumed
    rows.presume(nanoseconds(50 + pause))

    row = push("odom", 10.1, 0.3, clock=50.1 + pause)

    assert row == (nanoseconds(10.1), [0.3], [0.0], [2.0], pytest.approx([]), False)
    assert rows.presume(nanoseconds(50.3 + pause)) is None
    assert rows.late == 0


def test_a_real_silence_is_not_taken_back_by_a_frozen_stamp_or_a_slow_reading():
    rows, push = feeder()
    push("thrusters", 10.0, 2.0)
    rows.presume(nanoseconds(40))
    assert push("odom", 10.0, 0.1, clock=40.0) is None
    assert rows.presume(nanoseconds(70)).stamp == nanoseconds(70)

    row = push("odom", 69.6, 0.3, clock=70.0)

    assert (row.stamp, row.velocity, row.presumed) == (nanoseconds(70), [0.3], False)
    assert push("odom", 69.8, 0.3) is None
    assert push("odom", 70.1, 0.3).stamp == nanoseconds(70.1)


@pytest.mark.parametrize(
    "skew",
    [
        lambda time: 2,
        lambda time: -3600,
        lambda time: 2 * (time > 12),
        lambda time: 3600 * (abs(time - 12.14) < 0.001),
    ],
)
def test_another_topics_clock_is_soon_followed_and_a_stray_stamp_at_once(skew):
    _, push = feeder()
    rows = []
    for step, time in enumerate(10 + np.arange(400) / 50):
        if step % 10 == 0 and time < 16:
            rows.append((time, push("odom", time, 0.3)))
        rows.append((time, push("thrusters", time + skew(time), 2.0, clock=time + 0.001)))

    made = [(time, row) for time, row in rows if row]
    assert max(abs(row.stamp / 1e9 - time) for time, row in made) < 2.01
    assert max(abs(row.stamp / 1e9 - time) for time, row in made if time > 13.5) < 0.01
    assert sum(row.velocity[0] == 0.3 for time, row in made if time > 13.5) == 12
    assert made[-1][0] > 17.8


def test_one_late_reading_before_a_dropout_is_no_other_clock():
    _, push = feeder()
    for time in 10 + np.arange(20) / 10:
        push("odom", time, 0.3), push("thrusters", time + 0.01, 2.0)
    push("odom", 10.0, 0.3, clock=12.0)

    rows = [push("thrusters", time, 2.0) for time in 12.1 + np.arange(50) / 10]

    assert rows[-1].stamp == nanoseconds(17.0)


def test_a_disarmed_vehicle_makes_no_row():
    settings = {"velocities": ["u"], "thrusters": ["th1"], "channels.armed.topic": "live"}
    rows = Rows(wiring := Wiring(load_configuration(None, settings)), rate=10)

    for time, armed in enumerate([None, False, True], 10):
        wiring.arming.armed, stamp = armed, nanoseconds(time)
        row = rows.push(Reading("thrusters", stamp, (2.0,)), stamp)
        assert (row is None) == (armed is False)
