"""What a controller takes from a learner of any preset: rollouts, Jacobians and torch modules."""

from functools import cache

import numpy as np
import pytest
import torch

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.settings import PRESETS

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
ROWS = np.random.default_rng(0).uniform(-1, 1, (300, 6))
VELOCITY, THRUST, CONTEXT = ROWS[:, :2], ROWS[:, 2:5], ROWS[:, 5:]


@cache
def fitted(preset):
    acceleration = np.sin(2 * THRUST[:, :2] * THRUST[:, 1:]) - VELOCITY + CONTEXT
    learner = DynamicsLearner(2, 3, 1, preset=preset, max_epochs=20)
    return learner.fit(VELOCITY, THRUST, acceleration, context=CONTEXT)


@pytest.fixture(params=list(PRESETS))
def learner(request):
    return fitted(request.param)


def test_a_rollout_of_a_model_without_time_is_the_integral_of_predict():
    learner, velocity = fitted("adaptive"), VELOCITY[0]
    path = learner.rollout(velocity, THRUST[[0] * 8], dt=0.25, context=CONTEXT[0])

    for _ in range(400):
        velocity = velocity + 0.005 * learner.predict(velocity, THRUST[0], context=CONTEXT[0]).mean
    assert path.mean[-1] == pytest.approx(velocity, abs=0.005)
    assert np.all(path.std[-1] > 1.5 * path.std[0])


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "adaptive"])
def test_an_ensembles_rollout_is_the_euler_integral_with_a_growing_std(preset):
    learner = fitted(preset)
    path = learner.rollout(VELOCITY[0], THRUST[:12], dt=0.1, context=CONTEXT[:12])

    velocity = VELOCITY[0]
    for step in range(12):
        predicted = learner.predict(velocity, THRUST[step], context=CONTEXT[step])
        velocity = velocity + 0.1 * predicted.mean
        assert path.mean[step] == pytest.approx(velocity, abs=1e-6)
    first = learner.predict(VELOCITY[0], THRUST[0], context=CONTEXT[0])
    assert path.std[0] == pytest.approx(0.1 * first.std)
    assert np.all(np.diff(path.std, axis=0) >= 0)
    assert np.all(path.std[-1] > 2 * path.std[0])


def test_many_sequences_roll_out_as_each_alone(learner):
    sequences = THRUST[:20].reshape(4, 5, 3)
    paths = learner.rollout(VELOCITY[:4], sequences, context=[0.3])

    for index, thrusts in enumerate(sequences):
        alone = learner.rollout(VELOCITY[index], thrusts, context=[0.3])
        assert paths.mean[index] == pytest.approx(alone.mean, abs=1e-6)
        assert paths.std[index] == pytest.approx(alone.std, abs=1e-6)


def test_an_unstable_rollout_stays_finite(learner):
    path = learner.rollout(VELOCITY[0], THRUST, dt=100.0, context=CONTEXT)

    assert np.isfinite([path.mean, path.std]).all()


def test_the_torch_module_equals_predict_and_its_gradient_is_the_jacobian(learner):
    arrays = [scale * part[:40] for part in (VELOCITY, THRUST, CONTEXT) for scale in (1, 5)]
    for velocity, thrust, context in (arrays[::2], arrays[1::2]):
        tensors = [torch.tensor(part, requires_grad=True) for part in (velocity, thrust, context)]
        output = learner.to_torch()(*tensors)
        expected = learner.predict(velocity, thrust, context=context).mean
        assert output.detach().numpy() == pytest.approx(expected, abs=1e-5)

        jacobian = learner.jacobian(velocity, thrust, context=context)
        for axis in range(2):
            slopes = torch.autograd.grad(output[:, axis].sum(), tensors[:2], retain_graph=True)
            assert jacobian[:, axis] == pytest.approx(torch.cat(slopes, 1).numpy(), abs=1e-5)
        one = learner.jacobian(velocity[0], thrust[0], context=context[0])
        assert one == pytest.approx(jacobian[0], abs=1e-5)


def test_the_module_survives_as_a_torchscript_file(learner, tmp_path):
    torch.jit.script(learner.to_torch()).save(tmp_path / "model.pt")

    row = [torch.tensor(part[0], dtype=torch.float32) for part in (VELOCITY, THRUST, CONTEXT)]
    output = torch.jit.load(tmp_path / "model.pt")(*row)
    assert output.dtype == torch.float32
    expected = learner.predict(VELOCITY[0], THRUST[0], context=CONTEXT[0]).mean
    assert output.numpy() == pytest.approx(expected, abs=1e-5)


def test_a_learner_that_is_not_ready_promises_nothing():
    blank = DynamicsLearner()
    path = blank.rollout([1, 2, 3], np.ones((4, 3)))

    assert np.array_equal(path.mean, [[1, 2, 3]] * 4)
    assert np.isinf(path.std).all()
    assert np.array_equal(blank.jacobian([1, 2, 3], [1, 1, 1]), np.zeros((3, 6)))
    with pytest.raises(ValueError, match="not ready"):
        blank.to_torch()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dt": 0}, "dt"),
        ({"dt": np.nan}, "dt"),
        ({"dt": "1"}, "dt"),
        ({"thrusts": [0, 0, 0]}, "thrusts"),
        ({"thrusts": [[0, np.nan, 0]]}, "thrusts"),
        ({"velocity": VELOCITY[:2]}, "velocity"),
        ({"context": CONTEXT[:3]}, "context"),
        ({"context": None}, "context"),
    ],
)
def test_a_bad_rollout_is_refused_by_name(change, cause):
    good = {"velocity": VELOCITY[0], "thrusts": THRUST[:5], "context": CONTEXT[0]}
    with pytest.raises(ValueError, match=cause):
        DynamicsLearner(2, 3, 1).rollout(**good | change)
