import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.dynamics.saved_model import (
    learnt_commands,
    mirror_note,
    require_same_unit,
)
from uncertain_dynamics.recordings.dataset import Dataset
from uncertain_dynamics.signals.settings import SignalSettings

VELOCITY, THRUST = np.random.default_rng(0).normal(0, 0.3, (2, 200, 3))


def table(signs):
    rows = np.arange(len(THRUST))
    acceleration = (THRUST - 0.5 * VELOCITY) * signs
    return Dataset(rows, 0 * rows, VELOCITY * signs, THRUST, THRUST[:, :0], acceleration)


@pytest.fixture(scope="module")
def learner():
    model = DynamicsLearner(3, 3, axes=["u", "v", "r"])
    model.fit(VELOCITY, THRUST, table(1).acceleration)
    return model


@pytest.mark.parametrize(
    ("own", "axes", "cure"),
    [("frd", None, "`axes: flu`"), (None, "flu", "`frame: frd`"), (None, None, "the opposite")],
)
def test_a_log_in_the_other_frame_is_told_by_its_motion(learner, own, axes, cure):
    learner.signals = {"frame": own}
    settings = SignalSettings.parse({"channels": {"v": {"axes": axes}}})

    assert cure in mirror_note(learner, table([1, -1, -1]), settings)
    assert mirror_note(learner, table(1), settings) is None


def test_pwm_is_refused_by_a_model_of_commands_around_zero_and_the_reverse(learner):
    pwm = 1500 + 400 * THRUST
    of_pwm = DynamicsLearner(3, 3).fit(VELOCITY, pwm, table(1).acceleration)

    for model, commands in ((learner, pwm), (of_pwm, THRUST)):
        with pytest.raises(InputError, match="the same unit"):
            require_same_unit(learnt_commands(model), commands, "m.ckpt")
    require_same_unit(learnt_commands(of_pwm), pwm, "m.ckpt")


@pytest.mark.parametrize("commands", [100 * THRUST, THRUST / 100, 0 * THRUST, 0 * THRUST + 3])
def test_a_harder_or_gentler_dive_is_in_the_same_unit(learner, commands):
    assert require_same_unit(learnt_commands(learner), commands, "m.ckpt") is None
