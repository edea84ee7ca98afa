import numpy as np

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.navigation.rows import Rows
from uncertain_dynamics.signals.types import Reading, nanoseconds
from uncertain_dynamics.signals.wiring import Wiring


def feeder(**settings):
    given = {"velocities": ["u"], "thrusters": ["th1"]} | settings
    rows = Rows(Wiring(load_configuration(None, given)), rate=10)
    return rows, lambda topic, time, value: rows.push(Reading(topic, nanoseconds(time), (value,)))


def test_commands_move_the_time_on_and_a_reading_is_used_once():
    rows, push = feeder()
    assert push("odom", 10.0, 0.3) is None
    assert rows.unknown == ["th1"]
    push("thrusters", 10.1, 2.0)
    assert push("odom", 10.05, 0.4) is None

    first, second = push("thrusters", 10.2, 3.0), push("thrusters", 10.3, np.nan)

    assert (first.velocity, first.thrust) == ([0.4], [3.0])
    assert np.isnan(second.velocity).all()
    assert second.thrust == [3.0]


def test_a_command_that_has_timed_out_makes_no_row():
    _, push = feeder(**{"channels.th1.timeout": 0.5})
    push("thrusters", 10.0, 2.0)
    assert push("odom", 10.4, 0.3)
    assert push("odom", 10.6, 0.3) is None


def test_one_late_reading_is_left_out_but_a_clock_that_was_set_back_is_followed():
    rows, push = feeder()
    push("thrusters", 100.0, 2.0)
    push("odom", 50.0, 0.3)
    assert np.isnan(push("thrusters", 100.1, 2.0).velocity).all()
    assert rows.late == 1
    assert push("odom", 51.0, 0.4).stamp == nanoseconds(51)
