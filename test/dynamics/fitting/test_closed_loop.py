"""Under an autopilot, the fit must learn the vehicle, and not how its commands answer a push."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import AXES, Rov


def test_a_heading_hold_that_answers_a_tether_hides_little_of_the_yaw_thrust():
    log = dive(360, mission="piloting", seed=14, tether=2, waves=0.5)
    turning = 0.3 * np.array([-1, 1, -1, 1, 0, 0, 0, 0])

    learner = DynamicsLearner(6, 8, axes=AXES)
    learner.fit(log.velocity, log.commands, times=log.time, attitudes=log.attitude)

    learnt, true = (
        (each(np.zeros(6), turning) - each(np.zeros(6), -turning))[5]
        for each in (lambda *row: learner.predict(*row).mean, Rov().acceleration)
    )
    assert 0.65 < learnt / true < 1.5
    assert learner.forecaster.posterior.model.actuators[OFFSET].max() < 0.1


def test_a_dvl_of_two_fixes_a_second_shows_the_thrust_and_its_lag():
    rng, speed, thrust, goal, rows = np.random.default_rng(0), 0.0, 0.0, 0.0, []
    for step in range(3000):
        goal = rng.uniform(-0.6, 0.6) if step % 87 == 0 else 0.99 * goal
        if step % 5 == 0:
            fix = speed + rng.normal(0, 0.02)
        rows.append([step / 10, fix, command := 1.5 * (goal - fix)])
        for _ in range(5):
            thrust += 0.02 * (command - thrust) / 0.15
            speed += 0.02 * (thrust - 0.5 * speed)
    times, speeds, commands = np.hsplit(np.array(rows), 3)

    learner = DynamicsLearner(1, 1, axes=["u"], neutral=0)
    learner.fit(speeds, commands, times=times[:, 0])

    ahead, astern = (learner.predict([0], [command]).mean[0] for command in (0.2, -0.2))
    assert (ahead - astern) / 0.4 == pytest.approx(1, abs=0.1)
    actuators = learner.forecaster.posterior.model.actuators
    assert np.exp(actuators[LOG_LAG]) + actuators[OFFSET] == pytest.approx(0.14, abs=0.04)


@pytest.mark.parametrize(
    ("mixer", "share"),
    [([[1, 0], [0, 1]], 1), ([[1, 0], [0, 0]], 1), ([[1, -2], [0, 0]], 0.1)],
    ids=["apart", "one never moves", "together"],
)
def test_thrusters_that_are_driven_together_share_their_lag(fit, mixer, share):
    fit = replace(fit, stretches=replace(fit.stretches, inputs=fit.stretches.inputs @ mixer))

    lags = np.s_[2 * LOG_LAG : 2 * LOG_LAG + 2]
    covariance = np.linalg.inv(fit.prior_precisions()[-1])[lags, lags]

    apart = np.sqrt([1, -1] @ covariance @ [1, -1])
    assert apart == pytest.approx(share * 0.3 * np.sqrt(2), rel=0.03)
