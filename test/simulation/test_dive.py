"""Dives of the six-axis vehicle under its autopilot."""

import numpy as np
import pytest

from uncertain_dynamics.simulation.dive import SENSOR_NOISE, dive
from uncertain_dynamics.simulation.rov import Fault, Rov


def test_a_seed_fixes_the_dive_whatever_its_rate_and_length():
    fast, slow = dive(25, rate=50, wander=0.05), dive(40, rate=5, wander=0.05)

    for fine, coarse in zip(fast, slow, strict=True):
        assert np.array_equal(fine[::10], coarse[:125])
    assert not np.allclose(dive(25, rate=50, seed=1).commands, fast.commands)


def test_the_logged_commands_explain_the_true_motion():
    log, rov = dive(20, mission="piloting", dither=0.2, current=(0, 0, 0)), Rov()

    replayed = [rov.step(command, 0.05) for command in log.commands[:-1]]

    assert np.array(replayed) == pytest.approx(log.true_velocity[1:], abs=1e-9)


def test_the_dvl_is_slow_and_the_sensors_are_as_noisy_as_stated():
    log = dive(200, noise=2)
    errors = np.hstack([log.velocity - log.true_velocity, log.attitude - log.true_attitude])

    assert log.time[log.pinged] == pytest.approx(np.arange(1000) / 5)
    assert np.array_equal(np.diff(log.velocity[:, 0]) != 0, log.pinged[1:])
    deviations = np.median(abs(errors[log.pinged]), axis=0) / 0.6745
    assert deviations == pytest.approx(2 * SENSOR_NOISE, rel=0.15)


@pytest.mark.parametrize("lag", [0.1, 0.5])
def test_a_calibration_run_in_a_current_fits_in_a_pool(lag):
    log = dive(300, mission="station", dither=0.2, lag=lag)

    assert np.linalg.norm(log.position, axis=1).max() < 0.6
    assert np.degrees(abs(log.true_attitude[:, :2]).max()) < 15
    assert np.linalg.eigvalsh(np.cov(log.commands.T)).min() > 0.04**2


def test_missions_follow_one_another():
    log = dive(60, mission=[(0, "station"), (30, "survey")])

    assert abs(log.true_velocity[log.time < 30, 0]).max() < 0.1
    assert 0.45 < log.true_velocity[(log.time > 40) & (log.time < 45), 0].mean() < 0.7


def test_the_autopilot_makes_up_for_a_fault_from_its_time_on():
    healthy = dive(40, mission="survey")
    broken = dive(40, mission="survey", faults=[Fault(time=12, thruster=0, gain=0.5)])

    assert np.array_equal(broken.commands[:241], healthy.commands[:241])
    assert broken.commands[-100:, 0].mean() > 1.1 * healthy.commands[-100:, 0].mean()
    assert np.linalg.norm(broken.position[-1] - healthy.position[-1]) < 0.3


def test_the_current_wanders_by_the_stated_amount():
    ends = [dive(10, seed=seed, wander=0.1).current[-1] for seed in range(40)]

    expected = 0.1 * np.sqrt(1 - np.exp(-2 * 10 / 240))
    assert np.std(ends, axis=0) == pytest.approx([expected, expected, 0], rel=0.3)


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"rate": 30}, "must divide 100"),
        ({"mission": "transit"}, "unknown mission 'transit'"),
        ({"mission": [(5, "survey")]}, "from 0"),
        ({"faults": [Fault(1, thruster=8, gain=0)]}, "from 0 to 7"),
    ],
)
def test_a_bad_plan_is_refused(plan, cause):
    with pytest.raises(ValueError, match=cause):
        dive(1, **plan)
