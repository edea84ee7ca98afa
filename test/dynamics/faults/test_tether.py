"""A tether drags like the hull, and pulls where the stern thruster pushes. Neither is blamed."""

import numpy as np
import pytest
from scipy.signal import lfilter

from flights import alarm_times, fly
from uncertain_dynamics import DynamicsLearner

ONSET = 300


def crabbing(cable=0.0, stern_gain=1.0):
    """Sway and yaw under a heading hold, with a bow and a stern thruster. Changes come at ONSET."""
    rng, ticks = np.random.default_rng(0), 10 * (ONSET + 80)
    sticks = rng.uniform([-0.8, -0.3], [0.8, 0.3], (ticks // 70 + 1, 2))
    tugs = lfilter([0.02], [1, -0.98], rng.normal(0, 0.4, ticks))
    learner, v, r, heading_error = DynamicsLearner(2, 2, axes=("v", "r")), 0.0, 0.0, 0.0
    for tick in range(ticks):
        (sway, turn), is_late = sticks[tick // 70], tick >= 10 * ONSET
        heading_error += 0.1 * (turn - r)
        yaw = 0.5 * heading_error + 0.3 * (turn - r)
        measured = rng.normal([v, r], 0.005)
        learner.learn_one(measured, [sway + yaw, sway - yaw], time=tick / 10)
        for _ in range(5):
            bow, stern = sway + yaw, (sway - yaw) * (stern_gain if is_late else 1)
            stern += tugs[tick] - is_late * cable * v * abs(v)
            v += 0.02 * (0.5 * (bow + stern) - (0.4 + 2 * abs(v)) * v)
            r += 0.02 * (1.5 * (bow - stern) - (1.5 + abs(r)) * r)
    return learner.health()


def test_more_cable_in_the_water_blames_no_thruster():
    assert crabbing(cable=1.0).faults == ()


def test_a_weak_stern_thruster_is_still_named_at_once():
    (alarm,) = crabbing(stern_gain=0.5).faults

    assert (alarm.cause, alarm.thruster) == ("thruster", 1)
    assert ONSET < alarm.time < ONSET + 10


def test_a_tether_that_is_paid_out_slowly_is_no_fouling(boat_learner):
    def paying_out(time):
        return 1, 1, (1 + time / 2000, 1 + time / 2000, 1)

    assert alarm_times(boat_learner, fly(300, 4, current=(0.2, -0.1), change=paying_out)) == []
    assert boat_learner.health().drag == pytest.approx(1, abs=0.008)
