"""Names propose each signal of a simulated boat, and its motion decides."""

import re

import numpy as np
import pytest
import yaml
from recordings.logs import only, renamed, write_table

from uncertain_dynamics import read_log
from uncertain_dynamics.configuration import Configuration, load_configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.recordings.survey import survey


def boat(seconds=150, astern=0.0):
    """Return the columns of a twin-screw boat under random steps, at 10 Hz."""
    rng, rows = np.random.default_rng(0), []
    u = v = r = yaw = place = 0
    for left, right in np.repeat(rng.uniform(-0.3, 1, (seconds // 3, 2)) - astern, 30, axis=0):
        rows.append([u, v, r, place.real, place.imag, yaw, left, right])
        place, yaw = place + 0.1 * complex(u, v) * np.exp(1j * yaw), yaw + 0.1 * r
        u += 0.1 * (0.4 * (left + right) - 0.5 * u)
        v += 0.1 * (-0.5 * u * r - v)
        r += 0.1 * (0.6 * (left - right) - r)
    columns = dict(
        zip(["u", "v", "r", "x", "y", "yaw", "th1", "th2"], np.transpose(rows), strict=True)
    )
    noisy = {axis: columns[axis] + rng.normal(0, 0.003, len(rows)) for axis in "uvr"}
    return {"time": 1 + np.arange(len(rows)) / 10} | columns | noisy


BOAT = boat()
TIME, U, V, R, LEFT, RIGHT = only(BOAT, "time", "u", "v", "r", "th1", "th2").values()
DRIVE, MOTION = only(BOAT, "time", "th1", "th2"), only(BOAT, "time", "u", "v", "r")
POSE, WORLD = only(BOAT, "x", "y", "yaw"), (U + 1j * V) * np.exp(1j * BOAT["yaw"])
STICKS = {"Vx": (LEFT + RIGHT) / 2, "Vy": LEFT - RIGHT}
PULSES = {"servo1": 1500 + 400 * LEFT, "servo2": 1500 + 400 * RIGHT}


@pytest.fixture
def drafted(tmp_path):
    def drafted(source):
        if isinstance(source, dict):
            source = write_table(tmp_path / "log.csv", source)
        found = survey(source, Configuration())
        (tmp_path / "draft.yaml").write_text(found.draft)
        return found, yaml.safe_load(found.draft)["/**"]["ros__parameters"]

    return drafted


# Each table, and the columns of its velocities and commands.
TABLES = {
    "commands named like velocities": (
        DRIVE | POSE | STICKS | {"a": U, "b": V, "c": R},
        "a b c th1 th2",
    ),
    "a rate in a vector's z": (
        DRIVE | POSE | {"vel_x": U, "vel_y": V, "vel_z": R},
        "vel_x vel_y vel_z th1 th2",
    ),
    "a rate that is never set": (BOAT | {"r": 1e-7 * np.sin(TIME)}, "u v yaw th1 th2"),
    "a world frame": (
        DRIVE | POSE | {"vx": WORLD.real, "vy": WORLD.imag, "wz": R},
        "vx vy wz th1 th2",
    ),
    "a world frame, and no position": (
        DRIVE | {"vx": WORLD.real, "vy": WORLD.imag} | only(BOAT, "r", "yaw"),
        "vx vy r th1 th2",
    ),
    "a body frame, and no position": (
        DRIVE | {"vx": U, "vy": V} | only(BOAT, "r", "yaw"),
        "vx vy r th1 th2",
    ),
    "a world frame that counts from the other axis": (
        DRIVE | POSE | {"vx": WORLD.imag, "vy": WORLD.real, "wz": R},
        "vy vx wz th1 th2",
    ),
    "the same, and no position": (
        DRIVE | {"vx": WORLD.imag, "vy": WORLD.real} | only(BOAT, "r", "yaw"),
        "vy vx r th1 th2",
    ),
    "a world frame that is a quarter turn off": (
        DRIVE | POSE | {"vx": WORLD.imag, "vy": -WORLD.real, "wz": R},
        "x y wz th1 th2",
    ),
    "a sensor that faces astern": (BOAT | {"u": -U, "v": -V}, "u v r th1 th2"),
    "a compass that faces astern": (BOAT | {"yaw": BOAT["yaw"] + np.pi}, "u v r th1 th2"),
    "a twist as the command": (
        MOTION | {"cmd_vel.linear.x": LEFT + RIGHT, "cmd_vel.angular.z": LEFT - RIGHT},
        "u v r cmd_vel.linear.x cmd_vel.angular.z",
    ),
    "east and north, with a compass": (
        DRIVE | {"x": BOAT["y"], "y": BOAT["x"], "heading": np.degrees(BOAT["yaw"]) % 360},
        "y x heading th1 th2",
    ),
    "unstated units": (
        DRIVE | POSE | {"surge": 1000 * U, "sway": 1000 * V, "yaw_rate": np.degrees(R)},
        "surge sway yaw_rate th1 th2",
    ),
    "ahead and to starboard": (
        DRIVE | {"speed_fwd": U, "speed_stbd": V, "r": R},
        "speed_fwd speed_stbd r th1 th2",
    ),
    "longitudinal and lateral": (
        DRIVE | {"v_long": U, "v_lat": V} | only(BOAT, "r", "yaw"),
        "v_long v_lat r th1 th2",
    ),
    "knots, and degrees in a minute": (
        DRIVE
        | {"surge_kn": U / 0.51444, "sway_kn": V / 0.51444, "rot_deg_min": 60 * np.degrees(R)}
        | {"heading": np.degrees(BOAT["yaw"]) % 360},
        "surge_kn sway_kn rot_deg_min th1 th2",
    ),
    "a gyro that is upside down": (BOAT | {"r": -R}, "u v r th1 th2"),
    "thrusters three times over": (
        MOTION
        | PULSES
        | {"thrust_l": 40 * LEFT * abs(LEFT), "thrust_r": 40 * RIGHT * abs(RIGHT)}
        | {"Fx": LEFT + RIGHT, "Tz": LEFT - RIGHT},
        "u v r servo1 servo2",
    ),
    "lights, a camera and a flag": (
        MOTION
        | PULSES
        | {"servo3": 1100 + 800 * (TIME > 70), "servo4": 1500 + 300 * np.sin(TIME / 7)}
        | {"servo5": 0 * TIME, "motors_on": 1 * (TIME > 2)},
        "u v r servo1 servo2",
    ),
    "commands with no telling name": (
        MOTION | {"bb": LEFT, "sb": RIGHT, "log": np.repeat(U[::5], 5)},
        "u v r bb sb",
    ),
    "a path's parameter that is called w": (BOAT | {"w": 2 * TIME + U}, "u v r th1 th2"),
    "port and star, and a count of their turns": (
        MOTION | {"motor_port": LEFT, "motor_star": RIGHT, "motor_3": np.cumsum(LEFT + 1)},
        "u v r motor_port motor_star",
    ),
    "a pressure and a heel": (
        BOAT | {"p": 1.5 + 0.1 * np.sin(TIME), "roll": 0.3 * R},
        "u v r th1 th2",
    ),
}


@pytest.mark.parametrize(("columns", "expected"), TABLES.values(), ids=TABLES)
def test_the_motion_decides(drafted, tmp_path, columns, expected):
    drafted(columns)
    source, draft = tmp_path / "log.csv", tmp_path / "draft.yaml"
    recording, settings = open_source(source, load_configuration(draft))
    places = [recording.places[name] for name in settings.velocities + settings.thrusters]
    assert places == expected.split()
    log = read_log(source, draft)
    truth = np.column_stack([np.interp(log.times, TIME, each) for each in (U, V, R)])
    assert np.abs(log.velocities - truth).mean(axis=0).max() < 0.02


def test_a_twist_that_is_called_eta_is_a_pose(drafted, tmp_path):
    twist = {"linear.x": 170 + BOAT["x"], "linear.y": BOAT["y"], "angular.z": BOAT["yaw"]}
    (folder := tmp_path / "run").mkdir()
    write_table(folder / "observer_eta.csv", {"time": TIME} | twist)
    write_table(folder / "thrusters.csv", DRIVE)
    drafted(folder)

    log = read_log(folder, tmp_path / "draft.yaml")

    truth = np.column_stack([np.interp(log.times, TIME, each) for each in (U, V, R)])
    assert np.abs(log.velocities - truth).mean(axis=0).max() < 0.02


@pytest.mark.parametrize("unit", [1, 1e7], ids=["degrees", "MAVLink's integers"])
def test_latitude_and_longitude_give_the_velocities(drafted, tmp_path, unit):
    degrees = {"lat": -60 + BOAT["x"] / 111_200, "lon": 10 + BOAT["y"] / 55_600}
    columns = DRIVE | only(BOAT, "yaw") | {name: unit * each for name, each in degrees.items()}
    rows = np.transpose([*columns.values()])
    np.savetxt(tmp_path / "log.csv", rows, "%.9f", ",", header=",".join(columns), comments="")
    drafted(tmp_path / "log.csv")

    log = read_log(tmp_path / "log.csv", tmp_path / "draft.yaml")

    truth = np.column_stack([np.interp(log.times, TIME, each) for each in (U, V, R)])
    assert np.abs(log.velocities - truth).mean(axis=0).max() < 0.02


@pytest.mark.parametrize(("astern", "axes"), [(0.0, "ur"), (0.4, "uvr")])
def test_a_speed_over_ground_in_knots_is_held_against_the_track(drafted, tmp_path, astern, axes):
    run = boat(astern=astern)
    knots = {"sog": np.hypot(run["u"], run["v"]) / 0.51444}
    drafted(only(run, "time", "x", "y", "yaw", "th1", "th2") | knots)

    log = read_log(tmp_path / "log.csv", tmp_path / "draft.yaml")

    assert "".join(log.axes) == axes
    assert np.abs(log.velocities[:, 0] - np.interp(log.times, TIME, run["u"])).mean() < 0.03


def test_a_speed_that_an_autopilot_holds_is_no_copy_of_its_commands(drafted):
    rng, u, integral, rows = np.random.default_rng(0), 0, 0, []
    for wanted in np.repeat([0.7, 1.3, 1.0, 0.6, 1.2], 300):
        measured = rng.normal(u, 0.04)
        integral += 0.04 * (wanted - measured)
        rows.append([measured, throttle := 0.4 + 0.6 * (1 - measured) + integral])
        u += 0.1 * (0.8 * throttle - 0.4 * u * u)
    surge, throttle = np.transpose(rows)

    found, draft = drafted({"time": TIME, "surge": surge, "throttle": throttle})

    assert draft["velocities"] == ["u"]
    assert "copies" not in str(found.notes)


@pytest.mark.parametrize("has_dvl", [True, False])
def test_the_rate_of_depth_is_not_taken_for_the_heave_of_a_vehicle_that_pitches(
    drafted, tmp_path, has_dvl
):
    pitch, heave = 0.3 * np.sin(TIME / 5), 0.2 * np.convolve(LEFT, np.ones(10) / 10)[: len(U)]
    depth = np.cumsum(heave * np.cos(pitch) - U * np.sin(pitch)) / 10
    columns = DRIVE | {"vel_fwd": U, "vel_stbd": V, "r": R, "pitch": pitch, "depth": depth}
    columns |= {"elevator": np.cos(TIME / 5), "yaw": BOAT["yaw"]}
    _, draft = drafted(columns | ({"vel_down": heave} if has_dvl else {}))

    log = read_log(tmp_path / "log.csv", tmp_path / "draft.yaml")

    assert draft["channels"]["w"]["field"] == ("vel_down" if has_dvl else "depth")
    assert np.abs(log.velocities[:, 2] - np.interp(log.times, TIME, heave)).mean() < 0.01


@pytest.mark.parametrize(("in_world", "scale"), [(False, 1), (True, -1)])
def test_a_z_against_the_poses_reverses_a_world_vector_but_no_sensor(
    drafted, tmp_path, in_world, scale
):
    heave, flow = 0.3 * np.sin(TIME / 2), WORLD if in_world else U + 1j * V
    motion = {"vx": flow.real, "vy": flow.imag, "vz": heave, "z": -np.cumsum(heave) / 10}
    (folder := tmp_path / "dive").mkdir()
    write_table(folder / "odom.csv", only(BOAT, "time", "r") | POSE | motion)
    write_table(folder / "drive.csv", DRIVE | {"th3": heave + np.gradient(heave, TIME)})

    assert drafted(folder)[1]["channels"]["w"].get("scale", 1) == scale


@pytest.mark.parametrize("degrees", [0, 10, 40])
def test_a_sensor_that_is_turned_is_named(drafted, degrees):
    turned = (U + 1j * V) * np.exp(1j * np.radians(degrees))
    notes = str(drafted(BOAT | {"u": turned.real, "v": turned.imag})[0].notes)

    assert ("velocity_sensor.rotation" in notes) == ("40 degrees" in notes) == (degrees == 40)


def test_half_a_turn_is_only_named_if_the_vehicle_goes_astern_as_much_as_ahead(drafted):
    flow = U - U.mean() + 1j * V
    track = -np.cumsum(flow * np.exp(1j * BOAT["yaw"])) / 10
    found, draft = drafted(BOAT | {"u": flow.real, "x": track.real, "y": track.imag})

    assert "scale" not in str(draft)
    assert "180 degrees" in str(found.notes)


def test_one_blocked_beam_is_no_loss_of_lock(drafted):
    flags = {"beam_1_valid": 1.0 * (TIME > 60), "x_velocity_valid": 1.0 * (TIME > 5)}

    assert drafted(BOAT | flags)[1]["channels"]["u"]["valid_field"] == "x_velocity_valid"


def test_what_a_draft_cannot_show_is_said(drafted):
    shafts = {"port_rpm": 2000 * LEFT, "stbd_rpm": 2000 * RIGHT}
    sent = {"port_cmd": np.roll(LEFT, -2), "stbd_cmd": np.roll(RIGHT, -2)}
    notes = str(drafted(only(BOAT, "time", "r") | shafts | sent)[0].notes)

    assert "hides a motor that stops" in notes
    assert "Nothing gives the speed ahead" in notes


def test_copies_of_the_commands_are_refused(drafted, tmp_path):
    found, _ = drafted(DRIVE | STICKS)
    assert "No velocities, but copies of the commands: Vx, Vy." in found.notes
    with pytest.raises(InputError, match="'velocities' is 'unknown"):
        load_configuration(tmp_path / "draft.yaml")


def test_a_heading_does_not_make_velocities_of_the_copies(drafted):
    assert drafted(DRIVE | STICKS | only(BOAT, "yaw"))[1]["velocities"] == ["r"]


def test_sway_does_not_stand_in_for_a_missing_rate(drafted):
    _, draft = drafted(DRIVE | {"u": U, "v": -R, "yaw": BOAT["yaw"] % (2 * np.pi)})
    assert draft["channels"]["r"] == {"field": "yaw", "differentiate": True}


def test_a_pose_gives_the_period_and_else_it_is_asked_for(drafted, tmp_path):
    untimed = only(BOAT, "u", "v", "r", "th1", "th2")
    assert drafted(untimed | POSE)[1]["sample_period"] == 0.1
    assert drafted(untimed | {"rdot": np.gradient(R, 0.1)})[1]["sample_period"] == 0.1
    drafted(untimed)
    with pytest.raises(InputError, match="give the seconds between rows"):
        load_configuration(tmp_path / "draft.yaml")


def test_a_table_that_cannot_be_read_is_refused_with_that_cause(drafted, tmp_path):
    drafted(BOAT | {"time": 4 * np.arange(len(TIME))})
    with pytest.raises(InputError, match="the unit of 'time' is unclear"):
        load_configuration(tmp_path / "draft.yaml")


@pytest.mark.parametrize("place", ["fwd", "nose", "mid", "vfr"])
def test_a_thruster_that_is_named_by_its_place_is_no_copy_of_its_neighbours(drafted, place):
    third = {f"thr_{place}": 0.7 * LEFT + 0.7 * RIGHT + 0.1 * np.sin(TIME)}

    _, draft = drafted(MOTION | {"thr_port": LEFT, "thr_stbd": RIGHT} | third)

    assert draft["thrusters"] == ["thr_port", "thr_stbd", f"thr_{place}"]


def test_shaft_speeds_are_no_pulse_widths(drafted):
    _, draft = drafted(MOTION | {"th1": 1300 + 850 * LEFT, "th2": 1300 + 850 * RIGHT})
    assert (draft["thrusters"], draft.get("channels")) == (["th1", "th2"], None)


def test_a_log_with_seconds_between_its_rows_is_drafted(drafted):
    _, draft = drafted(
        {name: each[::40] for name, each in renamed(MOTION | DRIVE, time="time_s").items()}
    )
    assert (draft["velocities"], draft["thrusters"]) == (["u", "v", "r"], ["th1", "th2"])


def test_two_readings_that_stay_possible_are_both_shown(drafted):
    found, _ = drafted(
        DRIVE
        | {"dvl_vel_x": U, "ins_vel_x": np.roll(U, 400), "r": R}
        | {"th1": TIME % 1, "th2": TIME % 0.7}
    )
    (line,) = (line for line in found.draft.splitlines() if line.strip().startswith("u:"))
    assert all(part in line for part in ("dvl_vel_x", "ins_vel_x", "would settle it"))


@pytest.mark.parametrize(("drive", "ins"), [("log", "log/nav"), ("log/motors", "log")])
def test_topics_are_found_in_a_subfolder_whatever_the_trial_is_called(
    drafted, tmp_path, drive, ins
):
    write_table(tmp_path / drive / "thruster_test_drive.csv", DRIVE)
    write_table(tmp_path / ins / "thruster_test_ins.csv", renamed(MOTION, u="vx", v="vy"))
    drafted(tmp_path / "log")
    log = read_log(tmp_path / "log", tmp_path / "draft.yaml")
    assert (log.axes, log.thrusters) == (["u", "v", "r"], ["th1", "th2"])


def test_a_plotjuggler_export_is_drafted(drafted, tmp_path):
    twist = {"linear/x": U, "linear/y": V, "linear/z": 0 * U, "angular/z": R}
    quaternion = {
        "x": 0 * U,
        "y": 0 * U,
        "z": np.sin(BOAT["yaw"] / 2),
        "w": np.cos(BOAT["yaw"] / 2),
    }
    columns = {"__time": TIME, "/cmd_vel/linear/x": STICKS["Vx"]}
    columns |= {f"/odom/twist/twist/{part}": each for part, each in twist.items()}
    columns |= {f"/odom/pose/pose/orientation/{part}": each for part, each in quaternion.items()}
    drafted(
        columns | {"/rc/out/channels[0]": PULSES["servo1"], "/rc/out/channels[1]": PULSES["servo2"]}
    )
    log = read_log(tmp_path / "log.csv", tmp_path / "draft.yaml")
    assert (log.axes, log.thrusts.shape[1]) == (["u", "v", "r"], 2)
    assert np.ptp(log.attitudes[:, 2]) > 1


def test_a_slow_quaternion_does_not_lag_the_position(drafted):
    half = (BOAT["yaw"] + np.pi) % (2 * np.pi) / 2  # Its sign flips once a turn.
    turn = {"qx": 0 * half, "qy": 0 * half, "qz": -np.cos(half), "qw": np.sin(half)}
    columns = MOTION | DRIVE | only(BOAT, "x", "y") | turn
    found, _ = drafted(renamed({k: each[::7] for k, each in columns.items()}, v="sway"))
    assert float(re.search(r"field: sway}.*R² (.*)\)", found.draft)[1]) >= 0.98


def test_one_vector_has_one_unit(drafted):
    _, draft = drafted(DRIVE | POSE | {"surge": 100 * U, "sway": 200 * V, "r": R})
    assert [draft["channels"][axis].get("scale") for axis in "uv"] == [0.01, 0.01]


def test_a_twist_is_in_si_units_even_on_a_clock_that_runs_fast(drafted):
    twist = {"twist.twist.linear.x": U, "twist.twist.linear.y": V, "twist.twist.angular.z": R}
    _, draft = drafted(DRIVE | POSE | twist | {"time": 2 * TIME})
    assert [draft["channels"][axis] for axis in "uv"] == [{"field": each} for each in twist][:2]


@pytest.mark.parametrize("heading", ["pwm_{}", "{} [us]"])
def test_a_forward_only_esc_is_not_given_a_neutral_of_1500(drafted, tmp_path, heading):
    pulses = {"left": 1000 + 1000 * LEFT.clip(0), "right": 1500 + 400 * RIGHT * (TIME > 5)}
    columns = {heading.format(f"motor_{side}"): values for side, values in pulses.items()}

    found, _ = drafted(MOTION | columns)

    assert sum("left rests at its lowest" in note for note in found.notes) == 1
    assert read_log(tmp_path / "log.csv", tmp_path / "draft.yaml").neutral == [None, 0]


@pytest.mark.parametrize("left", [1500 + 4000 * LEFT * (TIME > 5), 1600 + 300 * LEFT.clip(0)])
def test_a_reversible_thruster_that_saturates_or_stays_ahead_keeps_its_neutral(drafted, left):
    _, settings = drafted(MOTION | PULSES | {"servo1": left.clip(1100, 1900)})

    assert settings["channels"]["servo1"]["offset"] == 1500
