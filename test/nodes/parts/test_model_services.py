"""What a controller gets from the running learner."""

from array import array

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sensor_msgs.msg import Imu

from properties import SEEDED
from uncertain_dynamics import DynamicsLearner, msg, srv


@pytest.fixture(scope="module")
def checkpoint(simulated_rows):
    return DynamicsLearner(axes=list("uvr")).fit(*np.hsplit(simulated_rows[:400], 3)).to_bytes()


def test_rollouts_match_the_handed_over_model_and_stall_nothing(bench, simulated_rows, checkpoint):
    (bench.folder / "learner.ckpt").write_bytes(checkpoint)
    predictions = bench.listen(msg.Prediction, "prediction")
    bench.start("learner", checkpoint_dir=str(bench.folder), learning_enabled=False)
    samples = bench.publisher(msg.Sample, "sample")
    thrusts = simulated_rows[:40, 3:6].reshape(4, 10, 3)
    request = {"velocity": [0.1, 0.0, 0.0], "thrusts": thrusts.ravel().tolist(), "n_sequences": 4}

    answer = bench.call(srv.Rollout, "learner/rollout", **request)
    model = DynamicsLearner.load(bytes(bench.call(srv.GetModel, "learner/get_model").model))

    expected = model.rollout([0.1, 0, 0], thrusts, dt=0.25)
    assert answer.success
    assert np.allclose([answer.velocity, answer.std], [expected.mean.ravel(), expected.std.ravel()])
    for change in ({"n_sequences": 3}, {"dt": 1e300}, {"velocity": []}, {"context": [1.0]}):
        assert not bench.call(srv.Rollout, "learner/rollout", **request | change).success
    too_large = bench.call(srv.Rollout, "learner/rollout", **request | {"thrusts": [0.0] * 900_000})
    assert "limit" in too_large.message

    wish = {"velocity": [0.1, 0.0, 0.0], "low": [-12.0], "high": [12.0] * 3}
    found = bench.call(srv.ThrustFor, "learner/thrust_for", acceleration=[0.02, 0.0, 0.0], **wish)
    assert found.reached
    assert np.allclose(model.predict([0.1, 0, 0], found.thrust).mean, [0.02, 0, 0], atol=0.003)
    beyond = bench.call(srv.ThrustFor, "learner/thrust_for", acceleration=[9.0, 0.0, 0.0], **wish)
    assert (beyond.success, beyond.reached) == (True, False)
    assert np.abs(beyond.thrust).max() <= 12
    no_bow = wish | {"low": [-12.0, -12.0, 0.0], "high": [12.0, 12.0, 0.0]}
    short = bench.call(srv.ThrustFor, "learner/thrust_for", acceleration=[0.0] * 3, **no_bow)
    assert (found.message, short.message) == ("", "gave up v")

    client = bench.node.create_client(srv.Rollout, "learner/rollout")
    bench.wait(client.service_is_ready)
    large = request | {"thrusts": [1.0] * 150_000, "n_sequences": 10, "dt": 4.0}  # hours of motion
    pending, before = client.call_async(srv.Rollout.Request(**large)), len(predictions)
    while not pending.done():
        bench.feed(samples, simulated_rows[:1], predictions)
    assert pending.result().success
    assert len(predictions) - before > 10


def test_every_service_answers_for_the_present_attitude_and_current(bench, boat_learner):
    boat_learner.save(bench.folder / "learner.ckpt")
    bench.start("learner", checkpoint_dir=str(bench.folder), thrusters=["port", "starboard"])
    at_rest, idle = [0.0] * boat_learner.n_velocities, [0.0] * boat_learner.n_thrusters
    drift = boat_learner.predict(at_rest, idle, attitude=boat_learner.attitude).mean
    assert np.abs(drift - boat_learner.predict(at_rest, idle).mean).max() > 0.01

    predicted = bench.call(srv.Predict, "learner/predict", velocity=at_rest * 2, thrust=idle * 2)
    rolled = bench.call(srv.Rollout, "learner/rollout", velocity=at_rest, thrusts=idle)
    wish = {"velocity": at_rest, "acceleration": drift, "low": [-1.0], "high": [1.0]}
    found = bench.call(srv.ThrustFor, "learner/thrust_for", **wish)

    present = {"attitude": boat_learner.attitude, "past": boat_learner.past_commands(0.25)}
    assert np.allclose(predicted.acceleration, np.tile(drift, 2))
    pushed = boat_learner.rollout(at_rest, [idle], disturbance=boat_learner.disturbance, **present)
    assert list(rolled.velocity) == pytest.approx(pushed.mean[0], abs=1e-12)
    assert np.abs(pushed.mean - boat_learner.rollout(at_rest, [idle], **present).mean).max() > 1e-9
    again = bench.call(srv.Predict, "learner/predict", velocity=at_rest, thrust=found.thrust)
    assert np.allclose(again.acceleration, found.acceleration)


def test_the_answers_follow_a_vehicle_that_turns_while_its_dvl_is_silent(bench, boat_learner):
    boat_learner.save(bench.folder / "learner.ckpt")
    thrusters = ["port", "starboard"]
    bench.start("learner", checkpoint_dir=str(bench.folder), thrusters=thrusters)
    bench.start("sampler", thrusters=thrusters, frame="flu", channels={"yaw": {"topic": "imu"}})
    imu, yaw = bench.publisher(Imu, "imu"), boat_learner.attitude[2] + 2
    turned = Imu()
    turned.orientation.z, turned.orientation.w = np.sin(yaw / 2), np.cos(yaw / 2)
    at_rest = {"velocity": [0.0] * 3, "thrust": [0.0] * 2}
    before, after = (
        boat_learner.predict(**at_rest, attitude=each).mean
        for each in (boat_learner.attitude, [0, 0, yaw])
    )
    assert np.abs(after - before).max() > 0.01

    def has_turned():
        imu.publish(turned)
        found = bench.call(srv.Predict, "learner/predict", **at_rest).acceleration
        return np.allclose(found, after, atol=1e-4)

    bench.wait(has_turned, timeout=60)


NUMBERS = st.floats() | st.floats(-2, 2) | st.sampled_from([1e12, -1e12, 5e-324])
ARRAYS = st.lists(NUMBERS, max_size=7) | st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3)
FIELDS = {
    "sequence<double>": ARRAYS,
    "double": NUMBERS,
    "uint32": st.integers(0, 2) | st.integers(0, 2**32 - 1),
    "string": st.text(max_size=120) | st.sampled_from(["a", "auto-99999999", "replaced-00000001"]),
}


def test_any_request_is_answered_or_refused_with_a_cause(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    processes = [bench.start(name, checkpoint_dir="models") for name in ("learner", "decision")]
    bench.feed(bench.publisher(msg.Sample, "sample"), simulated_rows[:300], predictions)
    services = {
        "learner/predict": srv.Predict,
        "learner/rollout": srv.Rollout,
        "learner/thrust_for": srv.ThrustFor,
        "learner/save": srv.Checkpoint,
        "learner/load": srv.Checkpoint,
        "decision/classify": srv.Classify,
    }
    clients = {name: bench.node.create_client(kind, name) for name, kind in services.items()}
    bench.wait(lambda: all(client.service_is_ready() for client in clients.values()))

    @settings(SEEDED, max_examples=250)
    @given(st.sampled_from(sorted(services)), st.data())
    def ask(name, data):
        kinds = services[name].Request.get_fields_and_field_types()
        fields = {field: FIELDS[kind] for field, kind in kinds.items() if field != "context"}
        request = services[name].Request(**data.draw(st.fixed_dictionaries(fields)))
        response = bench.wait(lambda: bench.ask(clients[name], request))
        assert response.success or response.message
        assert "internal error" not in response.message
        for field in ("velocity", "acceleration", "thrust", "probabilities") * response.success:
            assert np.isfinite(getattr(response, field, 0)).all()

    ask()
    assert [process.stop() for process in processes] == [0, 0]


def test_a_small_rollout_overtakes_a_long_one_which_does_not_hold_up_the_end(bench, simulated_rows):
    predictions = bench.listen(msg.Prediction, "prediction")
    process = bench.start("learner", learner={"preset": "fifo", "max_epochs": 1})
    bench.feed(bench.publisher(msg.Sample, "sample"), simulated_rows[:100], predictions)
    client = bench.node.create_client(srv.Rollout, "learner/rollout")
    bench.wait(client.service_is_ready)
    small, long = (
        srv.Rollout.Request(velocity=[0.0] * 3, thrusts=array("d", [0] * 3 * steps))
        for steps in (10, 200_000)
    )
    bench.wait(lambda: getattr(bench.ask(client, small), "success", False))

    pending = client.call_async(long)
    bench.spin(0.5)

    assert bench.ask(client, small).success
    assert not pending.done()
    process.popen.terminate()
    assert bench.finish(process, timeout=10) == 0


def test_an_output_that_is_off_is_neutral_and_unfit_limits_are_named(bench, simulated_rows):
    velocity, thrust, acceleration = np.hsplit(simulated_rows[:400], 3)
    learner = DynamicsLearner(axes=list("uvr"), neutral=1500)
    learner.fit(velocity, 1500 + 30 * thrust, acceleration).save(bench.folder / "learner.ckpt")
    channels = {name: {"unit": "pwm"} for name in ("th1", "th2", "th3")}
    bench.start("learner", checkpoint_dir=str(bench.folder), channels=channels)
    still, both = [0.0] * 3, [0.0, 1700.0, 0.0, 1500.0, 1700.0, 1500.0]

    predicted = bench.call(srv.Predict, "learner/predict", velocity=still * 2, thrust=both)
    rolled = bench.call(srv.Rollout, "learner/rollout", velocity=still, thrusts=both, n_sequences=2)

    assert predicted.acceleration[:3] == pytest.approx(predicted.acceleration[3:])
    assert rolled.velocity[:3] == pytest.approx(rolled.velocity[3:])
    assert (predicted.success, rolled.success) == (True, True)
    wish = {"velocity": still, "acceleration": still}
    for limits, cause in ({}, "`low` and `high`"), ({"low": [-1.0], "high": [1.0]}, "the limits"):
        found = bench.call(srv.ThrustFor, "learner/thrust_for", **wish, **limits)
        assert (found.success, len(found.thrust)) == (False, 0)
        assert cause in found.message
