"""Frames, the DVL's place, latency, arming and neutral, as a source's arrays show them."""

import numpy as np
import pytest
from recordings.bags import ROS2, message, record
from recordings.logs import flight, write_table
from rosbags.typesys import get_types_from_msg
from scipy.spatial.transform import Rotation

from uncertain_dynamics import read_log
from uncertain_dynamics.checkpoints.folder import MismatchError, require_match
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.recordings.bag.writer import write_bag
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.attitude import quaternion_of
from uncertain_dynamics.signals.frames import mirror_notes
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.wiring import Wiring

TRUTH = flight(20)
DVL = "std_msgs/Header header\ngeometry_msgs/Vector3 velocity\nbool velocity_valid"
ROS2.register(get_types_from_msg(DVL, "acme/msg/Dvl"))
ROS2.register(get_types_from_msg("bool armed", "acme/msg/State"))
SENSORS = {
    "u": {"topic": "dvl", "field": "velocity.x"},
    "v": {"topic": "dvl", "field": "velocity.y"},
    "r": {"topic": "imu", "field": "angular_velocity.z"},
    "th": {"topic": "mavros/rc/out", "field": "data"},
}


def assert_truth(log, signs=(1, 1, 1), tolerance=1e-6):
    assert len(log.times) > 80
    truth = np.column_stack([np.interp(log.times, TRUTH["time"], TRUTH[name]) for name in "uvr"])
    np.testing.assert_allclose(log.velocities, truth * signs, atol=tolerance)


def sensors(locked=lambda time: True, armed=lambda time: True):
    """The truth has z down, like the DVL. The IMU has z up."""
    for time, u, v, r, thrust, _, yaw in zip(*TRUTH.values(), strict=True):
        dvl = message("acme/msg/Dvl", int(time), velocity_valid=bool(locked(time)))
        imu = message("sensor_msgs/msg/Imu", int(time))
        dvl.header.stamp.nanosec = imu.header.stamp.nanosec = round(time % 1 * 1e9)
        dvl.velocity.x, dvl.velocity.y = u, v
        imu.angular_velocity.z, imu.linear_acceleration.z, turn = -r, 9.8, imu.orientation
        turn.w, turn.x, turn.y, turn.z = quaternion_of((0, 0, np.pi / 2 - yaw))
        yield "/mavros/state", int(time), message("acme/msg/State", 0, armed=bool(armed(time)))
        yield "/mavros/rc/out", int(time), message("std_msgs/msg/Float64", 0, data=1500 + thrust)
        yield from (("/imu", int(time), imu), ("/dvl", int(time), dvl))


@pytest.mark.parametrize(
    ("given", "signs"),
    [
        ({}, (1, 1, 1)),
        ({"frame": "flu"}, (1, -1, -1)),
        ({"frame": "as_recorded"}, (1, 1, -1)),
        ({"channels": SENSORS | {"v": SENSORS["v"] | {"scale": -1}}}, (1, -1, -1)),
        ({"velocity_sensor": {"rotation": [np.pi, 0, 0]}, "frame": "flu"}, (1, -1, -1)),
    ],
)
def test_a_dvl_and_an_imu_are_turned_into_one_frame_and_only_once(tmp_path, given, signs):
    bag = record(tmp_path / "bag", sensors())
    given = {"thrusters": ["th"], "channels": SENSORS} | given
    write_bag(*open_source(bag, Configuration.parse(given)), tmp_path / "converted", "mcap")

    for source, settings in (
        (bag, given),
        (tmp_path / "converted", given),
        (tmp_path / "converted", {}),
    ):
        log = read_log(source, settings)
        assert_truth(log, signs)
        assert np.all(np.diff(np.unwrap(log.attitudes[:, 2]))[:20] * signs[2] > 0)
        assert log.neutral == [1500]


def test_live_topics_are_turned_into_the_frame_that_the_checkpoint_will_name():
    channels = SENSORS | {"r": SENSORS["r"] | {"topic": "mavros/imu/data"}}
    settings = SignalSettings.parse({"thrusters": ["th"], "channels": channels})
    wiring = Wiring(settings)
    wiring.read("dvl", message("acme/msg/Dvl", 1, velocity_valid=True), 1)
    assert wiring.heard_axes == {"dvl": "frd"}
    assert wiring.frame == settings.signal_description()["frame"] == "flu"


@pytest.mark.parametrize(("flag", "reason"), [("locked", "invalid"), ("armed", "disarmed")])
def test_a_bags_lock_and_armed_flags_are_used_unasked(tmp_path, flag, reason):
    bag = record(tmp_path / "bag", sensors(**{flag: lambda time: time < 13}))
    log = read_log(bag, {"thrusters": ["th"], "channels": SENSORS})
    assert 12 < log.times[-1] < 13
    assert log.dropped[reason] == 80


def test_a_mavros_bag_without_the_armed_state_says_that_all_is_used(tmp_path):
    bag = record(tmp_path / "bag", (each for each in sensors() if each[0] != "/mavros/state"))
    log = read_log(bag, {"thrusters": ["th"], "channels": SENSORS})
    assert any("tells no armed state, so all is used" in note for note in log.notes)


@pytest.mark.parametrize(("flag", "reason"), [("dvl_lock", "invalid"), ("armed", "disarmed")])
def test_a_tables_lock_and_armed_flags_are_used_unasked(tmp_path, flag, reason):
    log = read_log(write_table(tmp_path / "log.csv", TRUTH | {flag: 1 * (TRUTH["time"] < 13)}))
    assert 12 < log.times[-1] < 13
    assert log.dropped[reason] == 80


def test_a_tables_armed_flag_may_be_written_as_true_and_false(tmp_path):
    armed = np.where(TRUTH["time"] < 13, "True", "False")
    log = read_log(write_table(tmp_path / "log.csv", TRUTH | {"armed": armed}))
    assert 12 < log.times[-1] < 13
    assert log.dropped["disarmed"] == 80


def test_a_dvl_that_is_turned_and_off_centre_gives_the_origins_velocity(tmp_path):
    sensor = {"rotation": [np.pi, 0, 0.8], "position": [0.5, -0.2, 0.1]}
    u, v, r = (TRUTH[name] for name in "uvr")
    there = np.c_[u, v, 0 * u] + np.cross(np.c_[0 * r, 0 * r, r], sensor["position"])
    measured = Rotation.from_euler("xyz", sensor["rotation"]).inv().apply(there)
    path = write_table(tmp_path / "log.csv", TRUTH | {"u": measured[:, 0], "v": measured[:, 1]})
    assert_truth(read_log(path, {"velocity_sensor": sensor}))


def test_a_late_dvl_is_put_back_in_time_and_the_attitude_is_not(tmp_path):
    late = flight(20, phase=-0.3)
    path = write_table(tmp_path / "log.csv", TRUTH | {"u": late["u"], "v": late["v"]})
    log = read_log(path, {"channels": {name: {"latency": 0.3} for name in "uv"}})
    assert_truth(log)
    yaw = np.interp(log.times, TRUTH["time"], np.unwrap(TRUTH["yaw"]))
    assert np.sin(log.attitudes[:, 2] - yaw) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("heading", "stopped"),
    [("th1 [rpm]", 0), ("th1_rpm", 0), ("th1 [µs]", 1500), ("th1_pwm", 1500)],
)
def test_a_columns_unit_says_what_its_zero_means(tmp_path, heading, stopped):
    columns = {name: TRUTH[name] for name in ("time", "u", "v", "r")}
    columns[heading] = (1500 + 300 * TRUTH["th1"]) * (TRUTH["time"] < 10)
    columns[heading.replace("1", "2")] = 1500 + 300 * TRUTH["th2"]
    log = read_log(write_table(tmp_path / "log.csv", columns))
    assert set(log.thrusts[log.times > 11, 0]) == {stopped}
    assert log.neutral == [stopped, stopped]


def test_a_model_is_refused_only_for_a_frame_that_is_known_to_differ():
    expected = {"frame": "flu", "neutral": [0.0]}
    for stored in ({}, {"frame": None}, {"frame": "flu"}):
        require_match("model", stored, expected)
    with pytest.raises(MismatchError, match="frame frd"):
        require_match("model", {"frame": "frd"}, expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_motion_shows_a_mirrored_rate(sign):
    u, v, r, thrust, *noise = np.random.default_rng(0).normal(0, 0.3, (7, 400))
    acceleration = np.c_[thrust + 1.2 * v * r - u, -0.8 * u * r - v, thrust - r]
    acceleration += 0.1 * np.transpose(noise)
    notes = mirror_notes(SignalSettings.parse({}), np.c_[u, v, sign * r, thrust], acceleration)
    assert any("`axes`" in note for note in notes) == (sign < 0)
