"""Every export computes what `predict` and `rollout` do."""

import ctypes
import io
import subprocess

import casadi
import numpy as np
import pytest
import torch

from uncertain_dynamics.dynamics.export.c_header import to_header
from uncertain_dynamics.dynamics.export.torch_modules import to_program
from uncertain_dynamics.dynamics.learner import DynamicsLearner

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
DT, STEPS = 0.27, 6  # It is no multiple of the model's own step.
INPUTS = "velocity", "thrust", "context", "attitude", "current", "actuators"
ATTITUDE = np.array([0.1, -0.05, 7.0])


def with_torch(learner, _):
    def wrapped(module):
        return lambda **given: module(**{name: torch.tensor(x) for name, x in given.items()})

    acceleration, step = (wrapped(torch.jit.script(learner.to_torch(dt))) for dt in (None, DT))
    return (
        lambda **given: acceleration(**given).numpy(),
        lambda **given: [part.numpy() for part in step(**given)],
    )


def with_casadi(learner, _):
    def wrapped(function, outputs):
        def call(**given):
            found = function(**{name: x for name, x in given.items() if name in function.name_in()})
            return [found.get(name, casadi.DM()).full().ravel() for name in outputs]

        return call

    acceleration = wrapped(learner.to_casadi(), ["acceleration"])
    step = wrapped(learner.to_casadi(DT), ["next_velocity", "next_attitude", "next_actuators"])
    return lambda **given: acceleration(**given)[0], step


def with_c(learner, folder):
    (folder / "model.h").write_text(to_header(learner.description, DT, "model", learner.names))
    (folder / "model.c").write_text(
        '#include "model.h"\n'
        "void acceleration(double **x)\n"
        "{ model_acceleration(x[0], x[1], x[2], x[3], x[4], x[6]); }\n"
        "void step(double **x)\n"
        "{ model_step(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8]); }\n"
        "const int sizes[] = {MODEL_VELOCITIES, MODEL_ATTITUDE, MODEL_ACTUATORS};\n"
    )
    command = "gcc -std=c99 -pedantic -Wall -Wextra -Werror -shared -fPIC model.c -o model.so -lm"
    subprocess.run(command.split(), cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "model.so"))

    def call(function, given):
        outputs = [np.zeros(size) for size in (ctypes.c_int * 3).in_dll(library, "sizes")]
        arrays = [np.array(given[name]) if name in given else None for name in INPUTS] + outputs
        function((ctypes.c_void_p * 9)(*(x if x is None else x.ctypes.data for x in arrays)))
        return outputs

    return (
        lambda **given: call(library.acceleration, given)[0],
        lambda **given: call(library.step, given),
    )


def rows_for(learner, spread):
    """Return velocities, and a dict of the other inputs for each."""
    stored, rng = learner.stored, np.random.default_rng(0)
    rows = rng.normal(stored.mean(axis=0), spread * stored.std(axis=0), (STEPS, stored.shape[1]))
    velocities, thrusts, context = np.hsplit(
        rows, np.cumsum([learner.n_velocities, learner.n_thrusters])
    )
    return velocities, thrusts, context


@pytest.mark.parametrize("export", [with_c, with_casadi, with_torch])
def test_an_export_equals_predict_and_rollout(learner, export, tmp_path):
    acceleration, step = export(learner, tmp_path)
    exact = 1e-9 if learner.preset == "adaptive" else 1e-4  # The networks run in float32.

    for spread in (1, 20):  # The second is beyond the model's reach.
        velocities, thrusts, context = rows_for(learner, spread)
        for frame in ({}, {"attitude": ATTITUDE}):
            for velocity, thrust, held in zip(velocities, thrusts, context, strict=True):
                row = {"velocity": velocity, "thrust": thrust, "context": held} | frame
                expected = learner.predict(**row).mean
                assert acceleration(**row) == pytest.approx(expected, rel=exact, abs=exact)
                path = learner.rollout(velocity, [thrust], DT, held, std=False, **frame)
                assert step(**row)[0] == pytest.approx(path.mean[0], rel=exact, abs=exact)

    velocities, thrusts, context = rows_for(learner, 0.5)
    path = learner.rollout(velocities[0], thrusts, DT, context, attitude=ATTITUDE, std=False)
    state = {"velocity": velocities[0], "attitude": ATTITUDE}
    turns = learner.forecaster and learner.axes
    for thrust, held, expected in zip(thrusts, context, path.mean, strict=True):
        after = step(thrust=thrust, context=held, **state)
        state = dict(zip(("velocity", "attitude", "actuators"), after, strict=True))
        # Between steps the attitude is three angles, where a rollout carries two vectors.
        assert state["velocity"] == pytest.approx(expected, abs=1e-3 if turns else exact)
    if turns:
        assert abs(state["attitude"][2] - ATTITUDE[2]) < 1.5, "yaw must not wrap"


def test_a_given_current_replaces_the_learnt_one(rov_learner):
    function, velocity, thrust = rov_learner.to_casadi(), np.full(6, 0.1), np.full(8, 0.2)

    learnt = function(velocity, thrust, ATTITUDE, rov_learner.current.mean).full().ravel()
    expected = rov_learner.predict(velocity, thrust, attitude=ATTITUDE).mean
    assert learnt == pytest.approx(expected)
    # To drift with the water is to be at rest in it.
    drifting = function([0, -0.3, 0.1, 0, 0, 0], thrust, [0, 0, np.pi / 2], [0.3, 0, 0.1])
    assert drifting.full().ravel() == pytest.approx(rov_learner.predict(np.zeros(6), thrust).mean)


def test_torch_and_casadi_differentiate_to_the_jacobian(rov_learner):
    velocity, thrust = np.linspace(-0.2, 0.3, 6), np.linspace(-0.4, 0.5, 8)
    expected = rov_learner.jacobian(velocity, thrust)

    tensors = torch.tensor(velocity), torch.tensor(thrust)
    slopes = torch.autograd.functional.jacobian(rov_learner.to_torch(), tensors)
    assert torch.cat(slopes, dim=1).numpy() == pytest.approx(expected, abs=1e-6)
    found = rov_learner.to_casadi().factory(
        "slopes", INPUTS[:2] + INPUTS[3:5], ["jac:acceleration:velocity", "jac:acceleration:thrust"]
    )
    assert casadi.hcat(found(velocity, thrust, 0, 0)).full() == pytest.approx(expected, abs=1e-6)


def test_a_torch_program_takes_a_batch_of_any_size(rov_learner):
    velocities, thrusts, _ = rows_for(rov_learner, 1)
    program = torch.export.load(io.BytesIO(to_program(rov_learner.description, 0.05, {}))).module()
    frames = {"attitude": ATTITUDE, "current": rov_learner.current.mean, "actuators": np.zeros(16)}
    rest = [each.response["neutral"].value for each in rov_learner.coefficients().thrusters]

    for count in (1, STEPS):
        found = program(
            torch.tensor(velocities[:count]),
            torch.tensor(thrusts[:count]),
            **{name: torch.tensor(np.tile(row, (count, 1))) for name, row in frames.items()},
        )
        path = rov_learner.rollout(
            velocities[:count], thrusts[:count, None], 0.05, attitude=ATTITUDE, past=[rest]
        )
        assert found[0].numpy() == pytest.approx(path.mean[:, 0])


def test_a_module_names_the_input_that_is_wrong():
    rows = np.random.default_rng(0).uniform(-1, 1, (50, 1))
    module = DynamicsLearner(1, 1, 1).fit(rows, rows, rows, context=rows).to_torch()

    with pytest.raises(ValueError, match="needs context"):
        module(torch.zeros(1), torch.zeros(1))
    with pytest.raises(ValueError, match="thrust must have 1"):
        module(torch.zeros(1), torch.zeros(2), torch.zeros(1))


@pytest.mark.parametrize("dt", [0, -1, np.nan, "0.1", 60])
def test_a_bad_step_is_refused(rov_learner, dt):
    with pytest.raises(ValueError, match="dt is"):
        rov_learner.to_casadi(dt)
