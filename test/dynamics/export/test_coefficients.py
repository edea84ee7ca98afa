import json
import math

import numpy as np
import pytest

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.export.coefficients import coefficients_of
from uncertain_dynamics.dynamics.faults.health import Current
from uncertain_dynamics.simulation.rov import Rov


def test_damping_thrust_lag_and_current_are_the_simulated_vehicles(rov_learner):
    found, rov, rest = rov_learner.coefficients(), Rov(net_buoyancy=0.0), np.zeros(8)

    for axis in (0, 1, 5):
        speed, rate = found.damping[axis].speed, found.damping[axis].rate
        true = -rov.acceleration(speed * np.eye(6)[axis], rest)[axis] / speed
        assert abs(speed) > 0.2
        assert rate.determined
        assert rate.value == pytest.approx(true, rel=0.15)
        assert abs(rate.value - true) < 3 * rate.std < 0.3 * true
    for unit, thruster in zip(np.eye(8), found.thrusters, strict=True):
        for command, effect in zip(
            thruster.commands, (thruster.astern, thruster.ahead), strict=True
        ):
            true = rov.acceleration(np.zeros(6), command * unit)
            error = [each.value for each in effect.values()] - true
            assert np.linalg.norm(error) < 0.25 * np.linalg.norm(true)
        lag, delay = thruster.response["lag"], thruster.response["delay"]
        assert lag.determined
        assert lag.value + delay.value == pytest.approx(rov.lag, abs=0.08)
    assert [each.value for each in found.current.values()] == pytest.approx([0.16, -0.12], abs=0.02)
    assert min(found.explained.values()) > 0.95


def test_the_terms_add_up_to_the_model_without_its_kernel(learner):
    if learner.preset != "adaptive":
        with pytest.raises(ValueError, match="networks, which have no coefficients"):
            learner.coefficients()
        return
    found, names = learner.coefficients(), learner.names
    json.dumps(found.as_dict(), allow_nan=False)
    row = 0.3 * learner.stored[0] + 0.7 * learner.stored[-1]
    channels = [name for kind in names.values() for name in kind]
    values = dict(zip(channels, row, strict=True))

    factors = {"1": 1, "vertical_x": 0, "vertical_y": 0, "vertical_z": 1}
    for each in found.thrusters:
        factors[f"sin({each.name})"] = math.sin(values[each.name])
        factors[f"cos({each.name})"] = math.cos(values[each.name])
        response = {name: estimate.value for name, estimate in each.response.items()}
        x = values[each.name] - response["neutral"]
        values[each.name] = x = math.copysign(max(abs(x) - response["dead_band"], 0), x)
        x /= np.diff(each.commands)[0] / 2
        bend = 1 + response["curvature"] * (abs(x) - 1)
        factors[f"thrust({each.name})"] = (x + response["asymmetry"] * abs(x)) * bend

    def factor(name):
        if name in factors:
            return factors[name]
        return abs(factor(name[1:-1])) if name[0] == "|" else eval(name, {}, values)

    total = dict.fromkeys(names["velocities"], 0.0)
    for term in found.terms:
        total[term.axis] += term.value * math.prod(map(factor, term.name.split("·")))
    assert list(total.values()) == pytest.approx(without_kernel(learner, row), rel=1e-6, abs=1e-9)


def without_kernel(learner, row):
    model, axes = learner._engine.posterior.model, learner.n_velocities
    healthy, count = np.append(np.ones(learner.n_thrusters + 1), 0), len(model.layout.terms)
    state = np.append(row[:axes], [0, 0, 1, 0, 0, 0])
    features = model.features(state[None], model.held(row[None, axes:], healthy[None]))[0]
    return model.equations.weights[:, :count] @ features[:count]


@pytest.mark.parametrize("timed", [True, False])
def test_a_thruster_that_was_never_used_is_not_determined(timed):
    times, rng = np.arange(0, 60, 0.1), np.random.default_rng(0)
    thrusts = np.column_stack([np.repeat(rng.uniform(-1, 1, 30), 20), 0 * times])
    velocities = np.zeros((len(times), 1))
    for now in range(1, len(times)):
        velocities[now] = velocities[now - 1] + 0.1 * (thrusts[now - 1, 0] - velocities[now - 1])
    noise = rng.normal(0, 0.01, velocities.shape)
    learner = DynamicsLearner(1, 2)
    if timed:
        learner.fit(velocities + noise, thrusts, times=times)
    else:
        learner.fit(velocities, thrusts, thrusts[:, :1] - velocities + noise)

    found = learner.coefficients()

    used, unused = found.thrusters
    assert found.damping[0].rate.value == pytest.approx(1, abs=0.15)
    assert used.ahead["velocity0"].value == pytest.approx(used.commands[1], abs=0.15)
    assert used.ahead["velocity0"].determined
    assert not any(each.determined for each in (*unused.ahead.values(), *unused.response.values()))
    assert not any(term.determined for term in found.terms if "thruster1" in term.name)
    assert found.current == {}


@pytest.mark.parametrize(("std", "determined"), [(0.02, True), (0.07, False)])
def test_a_current_of_zero_is_determined_only_if_a_usual_one_is_ruled_out(
    boat_learner, std, determined
):
    none_found = Current(np.zeros(3), np.array([std, std, 0]))

    found = coefficients_of(boat_learner.posterior, none_found, boat_learner.names)

    assert found.current["x"].determined == determined
