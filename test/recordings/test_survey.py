"""`inspect` always drafts, and its draft works unedited wherever names and values tell enough."""

import numpy as np
import pytest
import yaml
from recordings.bags import ROS2, message, mission, record
from recordings.logs import assert_holds, flight, only, renamed, write_table
from rosbags.typesys import get_types_from_msg

from uncertain_dynamics import read_log
from uncertain_dynamics.configuration import Configuration, load_configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.recordings.survey import survey

CLEAN = flight(30)
TIME = CLEAN["time"]
WORLD = (CLEAN["u"] + 1j * CLEAN["v"]) * np.exp(1j * CLEAN["yaw"])
TRACK = np.cumsum(WORLD) / 10 - WORLD / 20
DRIVE = only(CLEAN, "time", "th1", "th2")


@pytest.fixture
def drafted(tmp_path):
    def drafted(source, **given):
        if isinstance(source, dict):
            source = write_table(tmp_path / "log.csv", source)
        found = survey(source, Configuration.parse(given))
        (tmp_path / "draft.yaml").write_text(found.draft)
        return found, yaml.safe_load(found.draft)["/**"]["ros__parameters"]

    return drafted


TABLES = {
    "standard": CLEAN,
    "words": renamed(CLEAN, u="Surge [m/s]", v="sway", r="yawRate", th1="thr_left", th2="thr_r"),
    "letters": renamed(CLEAN, u="vx", v="vy", r="wz", th1="m1", th2="m2", yaw="psi", time="tout"),
    "suffixes": renamed(CLEAN, u="u_velo", v="v_velo", r="r_velo", th1="prop", th2="rudder_cmd"),
    "units": DRIVE
    | {"DVL vel x (cm/s)": 100 * CLEAN["u"], "DVL vel y (mm/s)": 1000 * CLEAN["v"]}
    | {"IMU_GyrZ [deg/s]": np.degrees(CLEAN["r"]), "battery_v": 12 + TIME % 1},
    "north and east": DRIVE | {"vn": WORLD.real, "ve": WORLD.imag, "yaw": CLEAN["yaw"]},
    "world x and y": DRIVE | {"vx": WORLD.real, "vy": WORLD.imag} | only(CLEAN, "r", "yaw"),
    "motion capture": DRIVE
    | {"x": TRACK.real, "y": TRACK.imag, "heading": np.degrees(CLEAN["yaw"]) % 360},
}


@pytest.mark.parametrize("columns", TABLES.values(), ids=TABLES)
def test_the_draft_reads_the_usual_names(drafted, tmp_path, columns):
    drafted(columns)
    log = read_log(tmp_path / "log.csv", tmp_path / "draft.yaml")
    assert (log.axes, len(log.thrusters)) == (["u", "v", "r"], 2)
    assert_holds(log, CLEAN, tolerance=0.03)  # A position's first slope is half a row late.
    assert log.thrusts[:, 0] == pytest.approx(np.interp(log.times, TIME, CLEAN["th1"]), abs=0.02)


def test_a_files_name_completes_its_headings(drafted, tmp_path):
    files = {"dvl": {"x": "u", "y": "v"}, "gyro": {"z": "r"}}
    files |= {"thruster_port": {"data": "th1"}, "thruster_stern": {"data": "th2"}}
    for stem, headings in files.items():
        columns = {heading: CLEAN[name] for heading, name in headings.items()}
        write_table(tmp_path / "dive" / f"{stem}.csv", {"time": TIME} | columns)
    drafted(tmp_path / "dive")
    log = read_log(tmp_path / "dive", tmp_path / "draft.yaml")
    assert (log.axes, log.thrusters) == (["u", "v", "r"], ["port", "stern"])
    assert_holds(log, CLEAN)


def test_a_bags_draft_has_the_axes_that_move(drafted, tmp_path):
    rows, rng = list(mission(range(1, 40))), np.random.default_rng(0)
    for _, _, state in rows[1::2]:
        state.name, state.velocity = list("abcde"), rng.normal(size=5)
    for _, second, odometry in rows[::2]:
        odometry.twist.twist.linear.z = second % 3
        odometry.twist.twist.angular.x = rng.normal(0, 0.005)
    found, draft = drafted(record(tmp_path / "bag", rows))
    assert draft["velocities"] == ["u", "w"]  # v, q and r are never set.
    assert "Left out, as hardly moved by the commands: p." in found.notes


def test_a_bags_compass_and_armed_state_are_drafted(drafted, tmp_path):
    rows = []
    for second in range(1, 40):
        heading = message("std_msgs/msg/Float64", second, data=100 + 60 * np.sin(second / 4))
        armed = message("std_msgs/msg/Bool", second, data=second > 5)
        rows += [*mission([second]), ("/compass", second, heading), ("/armed", second, armed)]

    channels = drafted(record(tmp_path / "bag", rows))[1]["channels"]

    assert channels["yaw"] == {"topic": "/compass", "field": "data", "degrees": True}
    assert channels["armed"] == {"topic": "/armed", "field": "data"}


def test_guesses_are_marked_and_the_rest_is_listed(drafted):
    pulses = {"pwm_left": 1500 + 400 * CLEAN["th1"], "pwm_right": 1500 + 400 * CLEAN["th2"]}
    others = {"pwm_left_zero": TIME * 0 + 1511, "left_force": TIME % 1, "surge_cmd": TIME % 2}
    found, draft = drafted({"time": TIME, "surge": CLEAN["u"]} | pulses | others)
    assert "u: {field: surge}  # guess: by its name" in found.draft
    assert "Left out: pwm_left_zero, left_force, surge_cmd." in found.notes
    entry = {"field": "pwm_left", "offset": 1500, "scale": 0.0025}
    assert draft["channels"]["pwm_left"] == entry


def test_what_the_user_set_is_kept(drafted):
    given = {"time_column": "b", "seed": 4, "thrusters": ["x"], "channels": {"x": {"field": "th2"}}}
    _, draft = drafted({"a": 2 * TIME} | renamed(CLEAN, time="b", u="surge"), **given)
    assert (draft["time_column"], draft["seed"], draft["thrusters"]) == ("b", 4, ["x"])
    assert draft["channels"] == {"u": {"field": "surge"}, "x": {"field": "th2"}}


def test_a_table_that_tells_nothing_still_gets_a_draft(drafted, tmp_path):
    found, draft = drafted(write_table(tmp_path / "log.dat", CLEAN, header=False))
    assert draft["time_column"] == "0"
    assert "Left out: 1 (first 1), 2 (first 0)" in " ".join(found.notes)
    assert found.notes[-1].startswith("This draft does not work yet")
    with pytest.raises(InputError, match=r"'velocities' is 'unknown; no name or value tells"):
        load_configuration(tmp_path / "draft.yaml")


def test_a_heading_stays_text_in_the_draft(drafted):
    _, draft = drafted(
        renamed(CLEAN, time='"time\n  seed: 9 #"', th1="motor: {1}", th2="motor: {2}")
    )
    assert (draft["time_column"], draft["thrusters"]) == (
        "time\n  seed: 9 #",
        ["motor_1", "motor_2"],
    )
    assert "seed" not in draft


@pytest.mark.parametrize(
    ("given", "moves_apart", "own"),
    [({}, True, "a"), ({"u": {"topic": "/b/odom"}}, True, "b"), ({}, False, "a")],
)
def test_a_bag_of_two_vehicles_is_drafted_for_one(drafted, tmp_path, given, moves_apart, own):
    rows = [row for t in range(1, 40) for name in "ab" for row in mission([t], prefix=f"/{name}")]
    for topic, second, each in rows:
        if topic.endswith("thrusters"):
            each.velocity = np.array([second % 3, second % 5], float)
        elif moves_apart and topic == "/b/odom":
            each.twist.twist.linear.x = np.sin(second / 3)

    found, draft = drafted(record(tmp_path / "bag", rows), channels=given)

    assert {entry["topic"][1] for entry in draft["channels"].values()} == {own}
    assert ("as other vehicles" in str(found.notes)) == moves_apart


def test_bags_that_each_hold_some_topics_are_told_to_be_merged(tmp_path):
    rows = list(mission(range(1, 20)))
    bags = [record(tmp_path / f"bag{first}", rows[first::2]) for first in (0, 1)]

    with pytest.raises(InputError, match="`ros2 bag convert` merges"):
        read_log(bags)


def test_a_bags_unused_outputs_are_left_out(drafted, tmp_path):
    ROS2.register(get_types_from_msg("uint16[] channels", "acme/msg/Outputs"))
    pulses = [np.array([1500 + k % 3 * 90, 0, 1600 - k % 5 * 50], np.uint16) for k in range(20)]
    outputs = list(map(ROS2.types["acme/msg/Outputs"], pulses))
    rows = [
        row
        for second in range(1, 20)
        for row in (next(mission([second])), ("/rc/out", second, outputs[second]))
    ]
    extra = ("/log", 20, message("std_msgs/msg/String", 20))
    found, draft = drafted(record(tmp_path / "bag", [*rows, extra]), sample_rate=2.0)
    assert (draft["thrusters"], draft["sample_rate"]) == (["th1", "th3"], 2)
    assert draft["channels"]["th3"]["offset"] == 1500
    assert found.notes[-1].endswith("/rc/out channels[1].")
    assert "/log" in [topic.name for topic in found.topics]


def numbered(stem, count):
    return [f"{stem}{number}" for number in range(1, count + 1)]


REAL = {
    "blueboat": ("uvr", ["surge", "sway", "yaw_rate", "thr_left", "thr_right"]),
    "nps_usv.mat": (
        "ur",
        ["GPS: dd.GPS_Spd", "IMU: dd.IMU_GyrZ", "RCOU: dd.RCOU_C1", "RCOU: dd.RCOU_C3"],
    ),
    "ardusub/small.tlog": (
        "uvwpqr",
        [f"velocity: {axis}" for axis in "xyz"]
        + [f"rates: {axis}" for axis in "pqr"]
        + numbered("outputs: output", 8),
    ),
    "hw_bluerov2": ("uvwpqr", [f"B{axis}" for axis in "uvwpqr"] + numbered("pwm", 8)),
    "bolt_auv": ("r", ["Yaw", "T1", "T2"]),
    "vtec_pool": (
        "uvr",
        [f"/vectornav/ins_2d/local_vel: {axis}" for axis in "xyz"] + ["/lpwm: data", "/rpwm: data"],
    ),
    "milliampere1": (
        "uvr",
        [f"twist_body: twist_{part}" for part in ("linear_x", "linear_y", "angular_z")]
        + [
            f"{pod}: {part}_reference"
            for part in ("throttle", "angle")
            for pod in numbered("actuator_ref_", 4)
        ],
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_the_draft_of_a_real_log_works_unedited(drafted, tmp_path, data_dir, name):
    _, draft = drafted(source := data_dir / "as-saved" / name)
    recording, settings = open_source(source, load_configuration(tmp_path / "draft.yaml"))
    places = [recording.places[signal] for signal in settings.velocities + settings.thrusters]
    assert ("".join(settings.velocities), places) == REAL[name]
    assert draft.get("sample_period") == (0.1 if name == "hw_bluerov2" else None)
    assert next(recording.readings())
