"""One learner of each kind that an export must cope with."""

from pathlib import Path

import numpy as np
import pytest

from flights import fitted, fly_pod
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.simulation.dive import dive

RELEASED = Path(__file__).parents[2] / "checkpoints"


def damaged(learner):
    """Give it a weak first thruster, a dead last one, a payload, more drag and more buoyancy."""
    thrusts, mobility = [0.5, *[1] * (learner.n_thrusters - 2), 0.0], [0.8] * learner.n_velocities
    condition = np.array([*thrusts, *mobility, *np.linspace(1.3, 1.6, learner.n_velocities), 0.05])
    learner._engine.monitor.take_condition(list(range(len(condition))), condition)
    return learner


def planar(axes):
    """Three axes out of order, commands as pulse widths, and a context input."""
    log = dive(40, mission="piloting", rate=10, dither=0.2)
    return DynamicsLearner(3, 4, 1, axes=axes).fit(
        log.velocity[:, [5, 0, 1]],
        1500 + 400 * log.commands[:, :4],
        context=15 + np.sin(log.time)[:, None],
        times=log.time,
        attitudes=log.attitude,
    )


def without_time():
    log = dive(40, mission="piloting", rate=5, dither=0.2)
    velocity, rates = log.velocity[:, [0, 1, 5]], np.gradient(log.true_velocity, 0.2, axis=0)
    return DynamicsLearner(3, 4, axes="uvr").fit(velocity, log.commands[:, :4], rates[:, [0, 1, 5]])


def glider():
    times = np.arange(0, 20, 0.25)
    return DynamicsLearner(1, 0).fit(np.exp(-times / 8)[:, None], np.empty((80, 0)), times=times)


def steered():
    return fitted(fly_pod(30), geometry=[{"steered_by": 1}, {}])


KINDS = ["six axes", "planar", "unnamed axes", "no thrusters", "without time", "steered"]


@pytest.fixture(scope="session", params=[*KINDS, "adaptive_1", "untimed_2", "threshold_1"])
def learner(request):
    match request.param:
        case "six axes":
            return damaged(DynamicsLearner.load(request.getfixturevalue("rov_checkpoint")))
        case "planar":
            return damaged(planar("ruv"))
        case "unnamed axes":
            return planar(None)
        case "no thrusters":
            return glider()
        case "steered":
            return steered()
        case "without time":
            return without_time()
    return DynamicsLearner.load(RELEASED / f"learner_{request.param}.ckpt")
