"""Roll and pitch swing at their true frequency, from the first minute on."""

from dataclasses import replace

import numpy as np
import pytest

from flights import teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.fitting.restoring import with_restoring
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import _RIGHTING, AXES, INERTIA


@pytest.mark.parametrize("seed", [0, 3])
def test_a_minute_on_a_tether_shows_the_restoring_moments(seed):
    log = dive(60, mission="piloting", seed=seed, dither=0.2, tether=2, rate=10)
    learner = DynamicsLearner(6, 8, axes=AXES)
    teach(learner, (log.time, log.velocity, log.commands, log.attitude))

    level, *tilted = (
        learner.predict(np.zeros(6), np.zeros(8), attitude=attitude).mean[3:5]
        for attitude in ([0, 0, 0], [0.1, 0, 0], [0, 0.1, 0])
    )

    stiffness = np.diag(level - tilted) / 0.1
    assert stiffness == pytest.approx(_RIGHTING / INERTIA.diagonal()[3:5], rel=0.35)


def test_only_an_axis_whose_rollouts_gain_takes_the_regression(rov_learner):
    fit = rov_learner.posterior.fit
    weights = fit.model.weights * [[1], [1], [1], [0], [1], [0]]

    found = with_restoring(replace(fit, model=replace(fit.model, weights=weights)), plain=False)

    assert (found.model.weights != weights).any(axis=1).tolist() == [axis == "p" for axis in AXES]
