"""A saved model on another machine, or before other signals."""

import pytest

from uncertain_dynamics.checkpoints.folder import MismatchError
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.dynamics.hosted import HostedLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings


def signals(**settings):
    return Configuration.parse(settings).signal_description()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"velocities": ["r", "u", "v"]}, "velocities"),
        ({"thrusters": ["th3", "th2", "th1"]}, "thrusters"),
    ],
)
def test_named_signals_in_another_order_are_refused(settings, cause):
    learner = HostedLearner.for_signals(signals(**settings), LearnerSettings.parse({}), seed=0)

    learner.require_signals(signals(**settings), "it")
    with pytest.raises(MismatchError, match=f"learnt with {cause}"):
        learner.require_signals(signals(), "it")


def test_a_model_from_python_is_checked_by_its_axes_and_sizes():
    learner = HostedLearner(3, 3, axes=["r", "u", "v"])

    learner.require_signals(signals(velocities=["r", "u", "v"], thrusters=["a", "b", "c"]), "it")
    learner.require_signals(signals(velocities=["turn", "u", "side"]), "it")
    for velocities in (["u", "v", "r"], ["r", "u", "w"], ["u", "turn", "side"]):
        with pytest.raises(MismatchError, match="learnt with axes"):
            learner.require_signals(signals(velocities=velocities), "it")
    with pytest.raises(MismatchError, match="thrusters: 3, but the configuration has 1"):
        learner.require_signals(signals(thrusters=["a"]), "it")
