"""From a user's own bag to a model, with YAML alone."""

import json

import numpy as np
import pytest
import yaml
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.simulation.excitation import Sinusoids

TYPES = {
    "acme/msg/Dvl": "std_msgs/Header header\ngeometry_msgs/Vector3 velocity\nbool locked",
    "acme/msg/Ahrs": "std_msgs/Header header\ngeometry_msgs/Quaternion orientation\n"
    "geometry_msgs/Vector3 angular_velocity",
    "acme/msg/Pwm": "uint16[] channels",
}
CONFIG = {
    "velocities": list("uvwpqr"),
    "thrusters": [f"motor{index}" for index in range(8)],
    "context": ["roll", "pitch"],
    "channels": {
        **{
            name: {"topic": "dvl", "field": f"velocity.{axis}", "valid_field": "locked"}
            for name, axis in zip("uvw", "xyz", strict=True)
        },
        **{
            name: {"topic": "ahrs", "field": f"angular_velocity.{axis}"}
            for name, axis in zip("pqr", "xyz", strict=True)
        },
        **{name: {"topic": "ahrs", "field": f"orientation.{name}"} for name in ("roll", "pitch")},
        **{
            f"motor{index}": {"topic": "pwm", "field": f"channels[{index}]", "offset": 1500}
            for index in range(8)
        },
    },
}


@pytest.fixture(scope="module")
def six_axis_run():
    """Two minutes of a simulated six-axis vehicle with a restoring moment, at 200 Hz."""
    mixer = np.random.default_rng(1).normal(size=(6, 8)) * 0.06
    waves, velocity, tilt, rows = Sinusoids(8, 400, 0, (4, 25)), np.zeros(6), np.zeros(2), []
    for step in range(24_000):
        if step % 20 == 0:
            pwm = np.rint(waves(step / 200))
            forces = mixer @ (pwm * np.abs(pwm) / 400**2)
        rows.append([*velocity, *tilt, *pwm])
        acceleration = forces - (0.3 + 0.5 * np.abs(velocity)) * velocity
        acceleration[3:5] -= 0.8 * np.sin(tilt)
        velocity = velocity + acceleration / 200
        tilt = tilt + velocity[3:5] / 200
    return np.array(rows)


def record(run, folder, rate):
    store, rng = get_typestore(Stores.ROS2_JAZZY), np.random.default_rng(0)
    for name, text in TYPES.items():
        store.register(get_types_from_msg(text, name))
    make = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}
    with Writer(folder, version=8) as writer:
        topics = {
            name: writer.add_connection(f"/auv/{name.split('/')[2].lower()}", name, typestore=store)
            for name in TYPES
        }
        for step in range(0, len(run), 200 // rate):
            time, row = 10**18 + step * 5_000_000, run[step]
            header = make["Header"](make["Time"](*divmod(time, 10**9)), "")
            velocity = row[:6] + rng.normal(0, 5e-4, 6)
            locked = not 2_000 <= step < 2_600
            (cr, cp), (sr, sp) = np.cos(row[6:8] / 2), np.sin(row[6:8] / 2)
            orientation = make["Quaternion"](sr * cp, cr * sp, -sr * sp, cr * cp)
            messages = [
                make["Dvl"](header, make["Vector3"](*velocity[:3] * locked), locked),
                make["Ahrs"](header, orientation, make["Vector3"](*velocity[3:])),
                make["Pwm"]((row[8:] + 1500).astype(np.uint16)),
            ]
            for message in messages[: 2 if step % 20 else 3]:
                kind = message.__msgtype__
                writer.write(topics[kind], time, store.serialize_cdr(message, kind))
    return folder


@pytest.fixture(scope="module")
def own_bag(six_axis_run, tmp_path_factory):
    return record(six_axis_run, tmp_path_factory.mktemp("own") / "bag", 10)


@pytest.fixture
def own_config(tmp_path):
    (tmp_path / "own.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": CONFIG}}))
    return tmp_path / "own.yaml"


@pytest.fixture(scope="module")
def results():
    return {}


@pytest.fixture
def score(call, results):
    def evaluate(bag, config):
        if (key := (bag, config.read_text())) not in results:
            results[key] = call("evaluate", bag, "--config", config)
        assert results[key]["dropped"]["invalid"] > 0
        return results[key]

    return evaluate


def test_a_six_axis_vehicle_scores_alike_at_any_rate(
    score, six_axis_run, own_bag, own_config, tmp_path
):
    bags = [own_bag, *(record(six_axis_run, tmp_path / str(rate), rate) for rate in (50, 200))]
    scores = [score(bag, own_config)["r2"] for bag in bags]

    assert min(scores) > 0.9
    assert max(scores) - min(scores) < 0.02


def test_attitude_as_context_explains_the_restoring_moment(score, own_bag, own_config, tmp_path):
    channels = {k: v for k, v in CONFIG["channels"].items() if k not in CONFIG["context"]}
    blind = tmp_path / "blind.yaml"
    blind.write_text(yaml.safe_dump(CONFIG | {"context": [], "channels": channels}))

    assert min(score(own_bag, own_config)["axis_r2"][3:5]) > 0.9
    assert max(score(own_bag, blind)["axis_r2"][3:5]) < 0.7


def test_replay_needs_no_installed_type_and_leaves_the_command_topic_alone(
    bench, six_axis_run, own_config, tmp_path
):
    bag = record(six_axis_run[:5_000], tmp_path / "bag", 10)  # It includes the loss of lock.
    data, _ = read_dataset(*open_source(str(bag), load_configuration(own_config)))
    seen = set()

    def finished():
        seen.update(name for name, _ in bench.node.get_topic_names_and_types())
        return process.popen.poll() is not None

    process = bench.run(bag, "--config", own_config, "--rate", "max", "--no-decision", "--json")
    bench.wait(finished)

    assert json.loads(process.output)["predictions"] == len(data)
    assert f"{bench.namespace}/replay/thrusters" in seen
    assert not [name for name in seen if name.endswith("/pwm")]


def test_inspect_lists_the_topics_and_its_output_is_a_working_configuration(
    command, own_bag, tmp_path
):
    topics = json.loads(command("inspect", own_bag, "--json").stdout)["topics"]
    (tmp_path / "draft.yaml").write_text(command("inspect", own_bag).stdout)

    assert [(each["name"], each["type"], each["gaps"]) for each in topics] == [
        (f"/auv/{name.lower()}", f"acme/msg/{name}", 0) for name in ("Ahrs", "Dvl", "Pwm")
    ]
    assert [each["rate"] for each in topics] == pytest.approx([10] * 3)
    data, _ = read_dataset(*open_source(str(own_bag), load_configuration(tmp_path / "draft.yaml")))
    assert (data.velocity.shape[1], data.thrust.shape[1]) == (6, 8)


def test_inspect_reads_a_csv(command, simulated_csv):
    found = json.loads(command("inspect", simulated_csv, "--json").stdout)

    assert {(each["count"], each["rate"]) for each in found["topics"]} == {(1200, 4)}
    assert "thrusters: [th1, th2, th3]" in found["draft"]


@pytest.mark.parametrize("bag", ["mcap/no_metadata", "sqlite3/talker"])
def test_a_bag_without_a_vehicle_can_be_inspected_but_not_evaluated(command, data_dir, bag):
    inspected, evaluated = (command(v, data_dir / "rosbag2" / bag) for v in ("inspect", "evaluate"))

    assert inspected.returncode == 0
    assert "velocities: 'unknown; no name or value tells" in inspected.stdout
    assert evaluated.returncode == 1
    assert "no messages on 'odom', 'thrusters'" in evaluated.stderr


def test_flatfish_works_with_its_profile_and_inspect_drafts_the_same_wiring(command, data_dir):
    bag = data_dir / "flatfish" / "mission"
    result = json.loads(command("evaluate", bag, "--config", "flatfish", "--json").stdout)
    found = json.loads(command("inspect", bag, "--json").stdout)

    assert 300 < result["samples"] < 400
    assert set(result["dropped"]) == {"stale", "gap"}
    assert result["axis_r2"][2] > 0.5
    assert sum(each["count"] for each in found["topics"]) == 5522
    assert max(each["longest_silence"] for each in found["topics"]) == pytest.approx(3.3, abs=0.1)
    drafted = yaml.safe_load(found["draft"])["/**"]["ros__parameters"]["channels"]
    profile = load_configuration("flatfish").channels
    assert {k: v["topic"] for k, v in drafted.items()} == {k: v.topic for k, v in profile.items()}
