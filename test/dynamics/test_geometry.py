"""What a stated geometry gives: steering, SI units, contradictions and a twin."""

import copy
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from flights import fitted, fly_pod, score
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.configuration import Configuration, load_configuration
from uncertain_dynamics.core.paths import share_directory
from uncertain_dynamics.dynamics.export.coefficients import _spread
from uncertain_dynamics.dynamics.export.rigid_body import RigidBody
from uncertain_dynamics.dynamics.export.sdf import to_sdf
from uncertain_dynamics.dynamics.fitting import ties
from uncertain_dynamics.nodes.graph.gazebo import with_vehicle
from uncertain_dynamics.simulation import rov
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.vehicle import Vehicle

POD = [{"position": [-0.4, 0, 0], "rated": [0.5, 10], "steered_by": 1}, None]
ROV = load_configuration("simulated-rov").signal_description()["geometry"]


@pytest.fixture(scope="module")
def pod():
    return fitted(fly_pod(100), geometry=POD)


def values(estimates):
    return np.array([each.value for each in estimates])


def read(learner, geometry):
    """The posterior's draws are quicker than the error bars of `coefficients`, and narrower."""
    posterior = learner.restated({"geometry": geometry}).posterior
    return RigidBody([posterior.model, *posterior.variants], _spread)


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ([{}], "an entry for each of 2 thrusters"),
        ([{"postion": [0, 0, 0]}, {}], "'geometry.0.postion'; did you mean 'position'"),
        ([{}, {"position": [0, 1]}], "geometry.1.position.*three numbers"),
        ([{"position": [0, np.nan, 0]}, {}], "geometry.0.position.*finite"),
        ([{"direction": [0, 0, 0]}, {}], "geometry.0.direction.*zeros"),
        ([{"rated": 14}, {}], "geometry.0.rated"),
        ([{"rated": [0.5, 0]}, {}], "geometry.0.rated.*not 0"),
        ([{"steered_by": 0}, {}], "geometry.0.steered_by is 0"),
        ([{"steered_by": 2}, {}], "geometry.0.steered_by is 2"),
        ([{"steered_by": 1}, {"rated": [1, 1]}], "geometry.1 must be empty"),
        ([{"steered_by": 1, "direction": [0, 0, 1]}, {}], "geometry.0.direction must have z = 0"),
    ],
)
def test_a_bad_geometry_is_refused_by_its_key(geometry, cause):
    with pytest.raises(ValueError, match=cause):
        DynamicsLearner(3, 2, axes="uvr", geometry=geometry)


def test_a_direction_needs_named_axes():
    with pytest.raises(ValueError, match="must be named as axes"):
        DynamicsLearner(3, 1, geometry=[{"direction": [1, 0, 0]}])


def test_a_configuration_names_its_thrusters_or_leaves_that_to_the_source():
    given = Configuration.parse({"geometry": {"pod": {"steered_by": "angle"}}})

    settled = given.replace(thrusters=["angle", "pod"]).signal_description()

    assert settled["geometry"] == [{}, {"steered_by": 0}]
    assert "geometry" not in Configuration.parse({}).signal_description()
    with pytest.raises(ValueError, match=r"geometry\.pod is none of the thrusters a, b"):
        given.replace(thrusters=["a", "b"])


def test_the_profiles_have_the_simulated_vehicles_geometry():
    layout = DynamicsLearner(6, 8, axes=rov.AXES, geometry=ROV).layout
    assert ties.wrenches(layout) == pytest.approx(rov.ALLOCATION, abs=1e-3)

    geometry = load_configuration("simulated").signal_description()["geometry"]
    wrenches = ties.wrenches(DynamicsLearner(axes="uvr", geometry=geometry).layout)
    (commands, newtons), vehicle = np.transpose([each["rated"] for each in geometry]), Vehicle()
    pushed = [
        vehicle.acceleration(np.zeros(3), each) * vehicle.inertia for each in np.diag(commands)
    ]
    assert pytest.approx(np.array(pushed)) == (wrenches * newtons).T


def test_the_tied_prior_is_that_of_a_shared_factor_and_a_departure_for_each_weight():
    rng = np.random.default_rng(0)
    variances, pattern, seen = rng.uniform(0.1, 1, 4), np.array([1, -2, 0, 0.5]), rng.normal(size=4)
    to_weights = np.column_stack([np.eye(4), pattern])
    joint = np.linalg.inv(np.diag(1 / np.append(variances, 1)) + to_weights.T @ to_weights)

    covariance = np.linalg.inv(ties.tied_precision(variances, pattern) + np.eye(4))
    mean, variance = ties.departures(covariance @ seen, covariance, variances, pattern)

    assert mean == pytest.approx((joint @ to_weights.T @ seen)[:4])
    assert variance == pytest.approx(joint.diagonal()[:4])


def test_a_geometry_tells_apart_two_thrusters_that_always_had_one_command():
    log = dive(40, mission="piloting", rate=10, dither=0.2)
    vehicle, commands = Vehicle(), 25 * log.commands[:, [0, 0, 1]]
    velocity = np.array([vehicle.step(command, 0.1) for command in commands])
    geometry = load_configuration("simulated").signal_description()["geometry"]

    def turning(geometry):
        learner = DynamicsLearner(axes="uvr", geometry=geometry)
        learner.fit(velocity[:-1], commands[1:], times=log.time[1:])
        return learner.predict(np.zeros(3), [0, 8, 0]).mean[2]

    true = vehicle.acceleration(np.zeros(3), np.array([0, 8, 0]))[2]
    assert turning(geometry) == pytest.approx(true, rel=0.25)
    assert turning(None) != pytest.approx(true, rel=0.5)


def test_a_steered_thruster_is_learnt_all_round_and_in_si_units(pod):
    found = pod.coefficients()

    assert score(pod, fly_pod(60, seed=1)) < 0.1
    assert values(found.inertia) == pytest.approx([50, 60, 15], rel=0.05)
    drag = values(found.linear_drag) + 0.3 * values(found.quadratic_drag)
    assert drag == pytest.approx([18.5, 36, 12.8], rel=0.05)
    assert found.fossen["I_z - N_rdot"] == found.inertia[2]
    assert found.fossen["Y_v"].value == -found.linear_drag[1].value
    assert min(found.explained_in_si.values()) > 0.98
    assert not found.contradictions
    (term,) = (
        t for t in found.terms if (t.axis, t.name) == ("v", "sin(thruster1)·thrust(thruster0)")
    )
    assert term.value == pytest.approx(found.thrusters[0].commands[1] ** 2 * 40 / 60, rel=0.1)


def test_a_checkpoint_keeps_the_geometry_and_only_the_steering_cannot_change(pod):
    again = DynamicsLearner.load(pod.to_bytes())
    assert again.layout.geometry == pod.layout.geometry
    assert np.array_equal(*(each.predict([0, 0, 0], [1, 2]).mean for each in (again, pod)))

    unscaled = again.restated({"geometry": [{"steered_by": 1}, {}]}).coefficients()
    assert unscaled.inertia is unscaled.linear_drag is unscaled.quadratic_drag is None
    with pytest.raises(ValueError, match="another `steered_by`"):
        again.restated({"geometry": [{"rated": [1, 40]}, {}]})


@pytest.mark.parametrize("angle", [-2.9, -1.2, 0.3, 2.0])
@pytest.mark.parametrize(("least", "reach"), [(0, np.pi), (-1, np.pi / 2)])
def test_thrust_for_turns_a_pod_to_any_side(pod, angle, least, reach):
    wanted = pod.predict([0, 0, 0], [0.6, angle]).mean * [1, np.nan, 1]

    found = pod.thrust_for([0, 0, 0], wanted, ([least, -reach], [1, reach]))

    throttle, turn = found.thrust
    assert (found.lost, least <= throttle <= 1, abs(turn) <= reach) == ((), True, True)
    assert throttle * np.exp(1j * turn) == pytest.approx(0.6 * np.exp(1j * angle), abs=0.1)


def test_one_rated_force_scales_every_axis(rov_learner):
    geometry = [ROV[0], *({k: v for k, v in each.items() if k != "rated"} for each in ROV[1:])]

    body = read(rov_learner, geometry)

    errors = abs(np.log(body.inertia[0] / rov.INERTIA.diagonal()))
    assert errors[[0, 1, 2, 5]].max() < 0.15
    assert body.tolerance[0] < 0.1 < body.tolerance[2], "heave has only unrated thrusters"


@pytest.fixture(scope="module")
def boat():
    """It has two propellers, no sway thruster, and 60 kg in surge but 90 kg in sway."""
    commands = np.repeat(np.random.default_rng(0).uniform(-0.4, 0.9, (30, 2)), 200, axis=0)
    velocity = np.zeros((len(commands), 3))
    for row, (port, starboard) in enumerate(60 * commands[:-1] * abs(commands[:-1])):
        u, v, r = now = velocity[row]
        force = [port + starboard + 90 * v * r, -60 * u * r, 0.35 * (starboard - port) - 30 * u * v]
        drag = ([8, 60, 20] + abs(now) * [15, 80, 15]) * now
        velocity[row + 1] = now + 0.02 * (force - drag) / [60, 90, 20]
    learner = DynamicsLearner(3, 2, axes="uvr")
    return learner.fit(velocity[::5], commands[::5], times=np.arange(1200) / 10)


def propellers(x, y):
    shared = {"direction": [1, 0, 0], "rated": [0.5, 15]}
    return [shared | {"position": [x, side, 0]} for side in (y, -y)]


def test_the_coriolis_force_shows_the_inertia_of_an_axis_with_no_thruster(boat):
    body = read(boat, propellers(-0.5, 0.35))

    assert body.inertia[0] == pytest.approx([60, 90, 20], rel=0.1)
    assert not list(body.contradictions("ab"))


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [(-50, 35, "give metres"), (-30, 15, "give metres"), (-0.5, -0.35, "y and z negated")],
)
def test_a_boat_in_centimetres_or_in_the_other_frame_is_named(boat, x, y, cause):
    (found,) = read(boat, propellers(x, y)).contradictions("ab")
    assert cause in found


def mirrored(geometry):
    for key in ("position", "direction"):
        scaled(key, [1, -1, -1], *range(8))(geometry)


def scaled(key, factor, *thrusters):
    def change(geometry):
        for index in thrusters:
            geometry[index][key] = list(np.multiply(geometry[index][key], factor))

    return change


@pytest.mark.parametrize(
    ("change", "sentences"),
    [
        (lambda _: None, []),
        (lambda each: each.insert(0, each.pop(1)), ["a: it acts as b", "b: it acts as a"]),
        (scaled("direction", -1, 6), ["g: it pushes against"]),
        (scaled("direction", [0, 1, 1], 2), ["c: one newton"]),
        (scaled("position", 1000, 3), ["d: one newton"]),
        (scaled("position", 1000, *range(8)), ["give metres"]),
        (mirrored, ["y and z negated"]),
        (scaled("rated", [-1, 1], 1), []),
        (scaled("rated", [1, 0.1], 1), ["times the `rated` force"]),
        (scaled("rated", [3400, 1], 1), ["b.rated: in this log 1700"]),
    ],
)
def test_a_mistake_is_named_and_no_other(rov_learner, change, sentences):
    change(geometry := copy.deepcopy(ROV))

    body = read(rov_learner, geometry)

    found = list(body.contradictions("abcdefgh"))
    assert len(found) == len(sentences), found
    assert all(part in whole for part, whole in zip(sentences, found, strict=True)), found
    assert body.inertia[0, :3] == pytest.approx(rov.INERTIA.diagonal()[:3], rel=0.15)


def test_the_twin_has_z_up_keeps_names_as_text_and_goes_in_the_launched_world(pod, tmp_path):
    names = {"thrusters": ['2 "pods" --> <a>\x01', "angle"]}
    (file := tmp_path / "vehicle.sdf").write_text(to_sdf(pod.posterior, names, "frd").text, "utf-8")
    shipped = share_directory() / "resource" / "gazebo"

    world, bridge = with_vehicle(shipped / "basin.sdf", shipped / "bridge.yaml", file, tmp_path)

    (model,) = ElementTree.parse(world).findall("world/model")
    assert float(model.findtext(".//mass")) + float(model.findtext(".//yy")) == pytest.approx(
        60, rel=0.05
    )
    assert [axis.text for axis in model.iter("xyz")] == ["1 0 0", "0 -1 0"]
    topics = [entry["ros_topic_name"] for entry in yaml.safe_load(bridge.read_text())]
    assert topics[2:] == ["thrusters/thruster_2_pods_a_cos_0", "thrusters/thruster_2_pods_a_sin_1"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"position": []}, "needs geometry.thruster0.position"),
        ({"direction": [-1, 0, 0]}, "reversed"),
    ],
)
def test_no_twin_comes_of_a_missing_or_a_denied_key(pod, change, cause):
    learner = pod.restated({"geometry": [POD[0] | change, None]})

    with pytest.raises(ValueError, match=cause):
        to_sdf(learner.posterior, learner.names, "flu")


def test_the_twin_names_the_axes_whose_quadratic_drag_is_undetermined():
    log = dive(90, mission="station", seed=1, dither=0.05)
    learner = DynamicsLearner(6, 8, axes=rov.AXES, geometry=ROV)
    learner.fit(log.velocity, log.commands, times=log.time, attitudes=log.attitude)
    drags = zip(rov.AXES, learner.coefficients().quadratic_drag, strict=True)
    unknown = ", ".join(axis for axis, drag in drags if not drag.determined)

    notes = to_sdf(learner.posterior, learner.names, "flu").notes

    assert unknown
    assert any(f"quadratic drag of {unknown} is undetermined" in note for note in notes)
