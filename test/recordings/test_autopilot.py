"""The logs of ArduPilot and PX4, sound and damaged."""

import struct
from fractions import Fraction

import numpy as np
import pytest
from pymavlink.dialects.v10 import ardupilotmega as mavlink_1
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from recordings.bags import ROS2, message, record
from recordings.logs import assert_holds, flight, open_table
from rosbags.typesys import get_types_from_msg

from uncertain_dynamics import read_log
from uncertain_dynamics.configuration import Configuration, load_configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.writer import write_bag
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.attitude import quaternion_of
from uncertain_dynamics.signals.settings import SignalSettings

TRUTH = flight(30)
WORLD = (TRUTH["u"] + 1j * TRUTH["v"]) * np.exp(1j * TRUTH["yaw"])
PULSES = np.rint(1500 + 400 * np.column_stack([TRUTH["th1"], TRUTH["th2"]])).astype(int)
# Microseconds, north, east, yaw, yaw rate, and the outputs: two motors, none, and a light.
ROWS = [
    (round(time * 1e6), world.real, world.imag, yaw, rate, [*pulses, 0, 1100 + row])
    for row, (time, world, yaw, rate, pulses) in enumerate(
        zip(TRUTH["time"], WORLD, TRUTH["yaw"], TRUTH["r"], PULSES.tolist(), strict=True)
    )
]
MEAN_PULSES = (PULSES[:-1] + PULSES[1:]) / 2  # from each row to the next
FUNCTIONS = {"SERVO1_FUNCTION": 73, "SERVO2_FUNCTION": 74, "SERVO4_FUNCTION": 59}


LAYOUTS = {
    "FMT": ("BBnNZ", "Type,Length,Name,Format,Columns"),
    "MSG": ("QZ", "TimeUS,Message"),
    "PARM": ("QNf", "TimeUS,Name,Value"),
    "XKF1": ("QBfff", "TimeUS,C,VN,VE,VD"),
    "ATT": ("Qfff", "TimeUS,Roll,Pitch,Yaw"),
    "IMU": ("QBfff", "TimeUS,I,GyrX,GyrY,GyrZ"),
    "RCOU": ("QHHHH", "TimeUS,C1,C2,C3,C4"),
    "RCO2": ("QHH", "TimeUS,C15,C16"),
    "ARM": ("QB", "TimeUS,ArmState"),
    "XKF4": ("QBIb", "TimeUS,C,SS,PI"),
}


def layout(name):
    return "<" + LAYOUTS[name][0].translate({ord("n"): "4s", ord("N"): "16s", ord("Z"): "64s"})


def binary(name, *values):
    values = [value.encode() if isinstance(value, str) else value for value in values]
    return bytes([0xA3, 0x95, 128 + list(LAYOUTS).index(name)]) + struct.pack(layout(name), *values)


def line(*cells):
    return ", ".join(map(str, cells)).encode() + b"\r\n"


def dataflash(record=binary, functions=FUNCTIONS):
    for index, (name, description) in enumerate(LAYOUTS.items()):
        yield record("FMT", 128 + index, 3 + struct.calcsize(layout(name)), name, *description)
    yield record("MSG", 0, "ArduRover V4.5.0")
    yield from (record("PARM", 0, *parameter) for parameter in functions.items())
    for time, north, east, yaw, rate, outputs in ROWS:
        yield record("ATT", time, 0, 0, np.degrees(yaw) % 360)
        for instance in (0, 1):
            yield record("XKF1", time, instance, north + instance, east, 0)
            yield record("IMU", time, instance, 0, 0, rate + instance)
        yield record("RCOU", time, *outputs)
        if "SERVO16_FUNCTION" in functions:
            yield record("RCO2", time + 20, 0, outputs[0])


def telemetry(boot=lambda time: time, output_delay=0, high_outputs=0, functions=FUNCTIONS, kind=11):
    vehicle, other = mavlink.MAVLink(None, 1, 1), mavlink.MAVLink(None, 2, 1)

    def record(link, name, *values):
        # The ground station's clock, which is set back in mid-dive, must not matter.
        received = 1_700_000_000_000_000 - (time > 15e6) * 10**14 + time
        return struct.pack(">Q", received) + getattr(link, f"{name}_encode")(*values).pack(link)

    time = 0
    yield record(vehicle, "heartbeat", kind, 3, 128, 0, 0)
    for name, function in functions.items():
        yield record(vehicle, "param_value", name.encode(), function, 9, 3, 0)
    for time, north, east, yaw, rate, outputs in ROWS:
        for link, error in ((vehicle, 0), (other, 1)):
            yield record(link, "attitude", boot(time) // 1000, 0, 0, yaw, 0, 0, rate + error)
            yield record(link, "local_position_ned", boot(time) // 1000, 0, 0, 0, north, east, 0)
        sent = (boot(time) + output_delay) % 2**32
        yield record(
            vehicle, "servo_output_raw", sent, 0, *outputs, 0, 0, 0, 0, *outputs[:high_outputs]
        )


def ulog(start=0):
    layouts = {
        "vehicle_local_position": "float vx;float vy;float vz;",
        "vehicle_attitude": "float[4] q;",
        "vehicle_angular_velocity": "float[3] xyz;",
        "actuator_outputs": "float[3] output;",
    }

    def record(kind, content):
        return struct.pack("<Hc", len(content), kind) + content

    yield b"ULog\x01\x12\x35\x01" + bytes(8)
    for name, fields in layouts.items():
        yield record(b"F", f"{name}:uint64_t timestamp;{fields}".encode())
    yield record(b"P", b"\x10int32_t MAV_TYPE" + struct.pack("<i", 11))
    for index, name in enumerate(layouts):
        yield record(b"A", struct.pack("<BH", 0, index) + name.encode())
    for time, north, east, yaw, rate, outputs in ROWS:
        parts = (north, east, 0), quaternion_of((0, 0, yaw)), (0, 0, rate), outputs[:3]
        for index, values in enumerate(parts):
            yield record(b"D", struct.pack(f"<HQ{len(values)}f", index, start + time, *values))


WRITERS = {"log.BIN": dataflash, "log.tlog": telemetry, "log.ulg": ulog}
ALL_WRITERS = WRITERS | {"log.log": lambda: dataflash(line)}


def written(path, records):
    path.write_bytes(b"".join(records))
    return path


def flagged(tmp_path, *records, functions=FUNCTIONS):
    """A .BIN file with further records, which come before its motion."""
    parts = list(dataflash(functions=functions))
    parts[len(LAYOUTS) : len(LAYOUTS)] = [binary(*record) for record in records]
    return written(tmp_path / "log.BIN", parts)


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        ([("ARM", 10**7, 1), ("ARM", 2 * 10**7, 0)], "disarmed"),
        ([("XKF4", t * 10**7, 0, flags, 0) for t, flags in enumerate([167, 63, 167])], "invalid"),
    ],
)
def test_only_the_armed_and_aided_part_of_a_log_is_read(tmp_path, records, reason):
    log = read_log(flagged(tmp_path, *records))
    assert (log.times[0], log.times[-1]) == pytest.approx((10, 20), abs=0.6)
    assert log.dropped[reason] == 200


def test_a_heartbeat_says_when_the_vehicle_is_disarmed(tmp_path):
    link, records = mavlink.MAVLink(None, 1, 1), list(telemetry())
    for row, mode in ((200, 1), (1, 129)):
        records.insert(4 + 5 * row, bytes(8) + link.heartbeat_encode(11, 3, mode, 0, 0).pack(link))
    assert read_log(written(tmp_path / "log.tlog", records)).times[-1] == pytest.approx(
        20.5, abs=0.5
    )


def test_a_log_that_is_never_aided_has_no_horizontal_velocity(tmp_path):
    path = flagged(tmp_path, ("XKF4", 0, 0, 167, 0))
    for given in ({}, {"velocities": ["u", "r"], "channels": {"u": {"topic": "mavros/odom"}}}):
        log = read_log(path, given)
        assert log.axes == ["r"]
        assert "u and v are left out" in " ".join(log.notes)


def test_rates_that_are_never_set_are_no_axes(tmp_path):
    content = b"".join(dataflash()).replace(b"ArduRover", b"ArduSub  ")
    log = read_log(written(tmp_path / "log.BIN", [content]))
    assert log.axes == ["u", "v", "w", "r"]
    assert "p, q left out" in " ".join(log.notes)


def test_the_primary_filter_is_read(tmp_path):
    first, second = (read_log(flagged(tmp_path, ("XKF4", 0, core, 63, core))) for core in (0, 1))
    assert np.hypot(*(second.velocities - first.velocities).T[:2]) == pytest.approx(1, abs=1e-5)


def test_trims_and_reversals_apply_except_for_a_model_from_before_frames(tmp_path):
    path = flagged(tmp_path, functions=FUNCTIONS | {"SERVO1_TRIM": 1510, "SERVO2_REVERSED": 1})
    old = Configuration.parse({}).in_frame_of({"thrusters": ["output1", "output2"]})
    plain, log = read_log(path, {"frame": old.frame}), read_log(path)
    assert log.thrusts == pytest.approx(plain.thrusts * [1, -1] - [0.025, 0])
    assert log.neutral == [0, 0]


def test_a_configuration_for_mavros_reads_a_log_in_the_axes_of_mavros(tmp_path):
    path, odom = flagged(tmp_path), {"topic": "mavros/local_position/odom"}
    own, turned = read_log(path), read_log(path, {"channels": dict.fromkeys("uvr", odom)})
    assert (own.frame, turned.frame) == ("frd", "flu")
    assert turned.velocities == pytest.approx(own.velocities * [1, -1, -1])
    assert np.sin(turned.attitudes[:, 2]) == pytest.approx(np.cos(own.attitudes[:, 2]), abs=1e-6)


def mavros():
    """The same motion as MAVROS sends it: forward-left-up, in an east-north-up world."""
    ROS2.register(get_types_from_msg("uint16[] channels", "acme/msg/RCOut"))
    for (time, _, _, yaw, rate, outputs), u, v in zip(ROWS, TRUTH["u"], TRUTH["v"], strict=True):
        odom = message("nav_msgs/msg/Odometry", 0)
        twist, turn = odom.twist.twist, odom.pose.pose.orientation
        twist.linear.x, twist.linear.y, twist.angular.z = u, -v, -rate
        turn.w, turn.x, turn.y, turn.z = quaternion_of((0, 0, np.pi / 2 - yaw))
        pulses = ROS2.types["acme/msg/RCOut"](np.array(outputs, np.uint16))
        yield "/mavros/local_position/odom", Fraction(time, 10**6), odom
        yield "/mavros/rc/out", Fraction(time, 10**6), pulses


def test_the_bluerov2_profile_reads_both_logs_and_mavros_alike(tmp_path):
    profile = load_configuration("bluerov2")
    given = profile.model_dump(exclude_unset=True) | {"thrusters": ["motor1", "motor2"]}
    for key in ("channels", "geometry"):
        given[key] = {name: each for name, each in given[key].items() if name[-1] not in "3456"}
    live = read_log(record(tmp_path / "bag", mavros()), given)
    for name in ("log.BIN", "log.tlog"):
        source, bag = written(tmp_path / name, WRITERS[name]()), tmp_path / f"bag{len(name)}"
        write_bag(*open_source(source, Configuration.parse(given)), bag, "mcap")
        for log in (
            read_log(source, given),
            read_log(bag, given),
            read_log(bag, {"smoothing": 0.5}),
        ):
            assert (log.frame, log.neutral) == (live.frame, live.neutral) == ("flu", [0, 0])
            for part in ("times", "velocities", "thrusts", "context", "attitudes"):
                rows = (getattr(each, part)[-290:] for each in (log, live))
                np.testing.assert_allclose(*rows, atol=1e-5)


@pytest.mark.parametrize("count", [1, 2])
def test_a_motor_that_the_configuration_leaves_out_is_named(tmp_path, count):
    places = {f"m{n}": {"topic": "mavros/rc/out", "field": f"channels[{n}]"} for n in range(count)}
    given = {"thrusters": list(places), "channels": places}

    log = read_log(written(tmp_path / "log.BIN", WRITERS["log.BIN"]()), given)

    assert ("also driven by output2," in " ".join(log.notes)) == (count == 1)


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_an_autopilots_log_needs_no_configuration(tmp_path, name):
    log = read_log(written(tmp_path / name, ALL_WRITERS[name]()))
    assert "undecodable" not in log.dropped
    assert (log.axes, log.thrusters) == (["u", "v", "r"], ["output1", "output2"])
    assert_holds(log, TRUTH, tolerance=1e-5)
    rows = np.rint((log.times - 1) * 10).astype(int)
    assert log.thrusts == pytest.approx((MEAN_PULSES[rows] - 1500) / 400)
    assert np.exp(1j * log.attitudes[:, 2]) == pytest.approx(
        np.exp(1j * TRUTH["yaw"][rows]), abs=1e-5
    )


def test_logs_of_all_three_formats_are_runs_of_one_vehicle(tmp_path):
    written(tmp_path / "log.BIN", dataflash())
    written(tmp_path / "log.tlog", telemetry(lambda time: time + 2 * 10**6))
    written(tmp_path / "log.ulg", ulog(4 * 10**6))
    assert len(read_log(tmp_path).times) > 0.9 * 3 * len(ROWS)


def test_one_run_that_is_saved_in_two_formats_counts_once(tmp_path):
    whole = written(tmp_path / "log.BIN", dataflash())
    written(tmp_path / "log.tlog", list(telemetry())[:1000])
    log = read_log(tmp_path)
    assert np.array_equal(log.times, read_log(whole).times)
    assert "left out: log.tlog: the same run as log.BIN" in log.notes


def test_a_run_that_two_formats_share_in_part_is_named(tmp_path):
    written(tmp_path / "log.BIN", list(dataflash())[:1200])
    written(tmp_path / "log.tlog", list(telemetry())[500:])
    assert "counts twice" in " ".join(read_log(tmp_path).notes)


@pytest.mark.parametrize("order", [1, -1])
def test_a_log_without_parameters_takes_those_of_another(tmp_path, order):
    told = FUNCTIONS | {"SERVO1_TRIM": 1510, "SERVO2_REVERSED": 1}
    paths = [written(tmp_path / f"{len(f)}.tlog", telemetry(functions=f)) for f in (told, {})]
    log, alone = read_log(paths[::order]), read_log(paths[0])
    assert log.thrusters == ["output1", "output2"]
    assert log.thrusts[:200] == pytest.approx(alone.thrusts[:200])
    assert log.thrusts[-200:] == pytest.approx(alone.thrusts[-200:])


@pytest.mark.parametrize(("kind", "has_ninth"), [(11, True), (12, False)])
def test_without_parameters_a_submarines_ninth_output_is_its_lights(tmp_path, kind, has_ninth):
    log = read_log(written(tmp_path / "a.tlog", telemetry(high_outputs=1, functions={}, kind=kind)))
    assert ("output9" in log.thrusters) == has_ninth != ("output9 left out" in str(log.notes))


def test_an_output_of_no_known_function_is_not_called_a_thruster(tmp_path):
    places = {f"m{n}": {"topic": "mavros/rc/out", "field": f"channels[{n}]"} for n in range(2)}
    path = written(tmp_path / "log.tlog", telemetry(functions={}))
    notes = " ".join(read_log(path, {"thrusters": list(places), "channels": places}).notes)
    assert "output4 left out" in notes
    assert "driven" not in notes


def test_a_gimbal_is_not_taken_for_the_vehicle(tmp_path):
    link = mavlink.MAVLink(None, 1, 154)
    gimbal = bytes(8) + link.attitude_encode(900, 0, 0.3, 0, 0, 0, 0).pack(link)
    assert_holds(read_log(written(tmp_path / "log.tlog", [gimbal, *telemetry()])), TRUTH, 1e-5)


@pytest.mark.parametrize("name", WRITERS)
def test_a_cut_log_yields_its_start_and_prints_nothing(tmp_path, capfd, name):
    content = b"".join(WRITERS[name]())
    log = read_log(written(tmp_path / name, [content[: len(content) // 2 + 1]]))
    assert_holds(log, TRUTH, tolerance=1e-5, least=0.4)
    assert capfd.readouterr() == ("", "")


def test_damage_in_a_dataflash_log_is_one_note(tmp_path, capfd):
    records = list(dataflash())
    records.insert(500, b"damage" * 10)
    log = read_log(written(tmp_path / "log.BIN", records))
    assert_holds(log, TRUTH, tolerance=1e-5)
    assert log.notes[0] == "log.BIN is damaged; what could be read is used"
    assert capfd.readouterr() == ("", "")


def read_out(path):
    recording = open_table(path, SignalSettings())
    return recording, {reading[:3] for reading in recording.readings()}


@pytest.mark.parametrize("name", ALL_WRITERS)
def test_damage_to_any_part_of_a_record_costs_only_the_rows_beside_it(tmp_path, capfd, name):
    records = list(ALL_WRITERS[name]())
    _, sound = read_out(written(tmp_path / name, records))
    for place in range(20):  # Each hits another byte of a record, and in turn every type.
        record = bytearray(records[50 + 41 * place])
        record[place % len(record)] ^= 0x41
        records[50 + 41 * place] = record
    content = bytearray(b"".join(records))
    content[-2001:-1489] = bytes(512)
    recording, readings = read_out(written(tmp_path / name, [content]))
    assert len(readings & sound) > 0.93 * len(sound)
    assert max(stamp for _, stamp, _ in readings & sound) == ROWS[-1][0] * 1000
    assert 3 <= recording.dropped["undecodable"] <= 21
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [
        (b"\xa3\x95\x80\x83\x18", b"\xa3\x95\x80\x83\0"),
        (b"\x80\x59FMT", b"\x80\x01FMT"),
        (b"TimeUS,C15", b"\xffimeUS,C15"),
        (b"QHH\0", b"Q?H\0"),
        (b"SERVO2", b"SERV_2"),
    ],
    ids=["a length", "FMT's own length", "a column", "a code", "a motor's parameter"],
)
def test_a_damaged_definition_costs_no_other_type(tmp_path, sound, damaged):
    content = b"".join(dataflash())
    assert sound in content
    expected = read_out(written(tmp_path / "log.BIN", [content]))[1]
    assert (
        read_out(written(tmp_path / "log.BIN", [content.replace(sound, damaged, 1)]))[1] == expected
    )


@pytest.mark.parametrize("rest", [b"", bytes(512), b"\xff" * 512], ids=["cut", "zeroed", "erased"])
def test_half_a_record_gives_no_reading(tmp_path, rest):
    records = list(dataflash())
    _, sound = read_out(written(tmp_path / "log.BIN", records))
    row = records.index(binary("RCOU", ROWS[99][0], *ROWS[99][-1]))
    records[row] = records[row][:12] + rest
    recording, readings = read_out(written(tmp_path / "log.BIN", records))
    assert readings < sound
    assert len(sound - readings) == recording.dropped["undecodable"] == 1


def test_a_stray_time_in_telemetry_is_no_restart(tmp_path):
    records = list(telemetry())
    _, sound = read_out(written(tmp_path / "log.tlog", records))
    link = mavlink.MAVLink(None, 1, 1)
    records.insert(1000, bytes(8) + link.attitude_encode(*[0] * 7).pack(link))
    recording, readings = read_out(written(tmp_path / "log.tlog", records))
    assert readings == sound
    assert recording.dropped["bad_time"]


def test_outputs_15_and_up_of_a_dataflash_log_are_read(tmp_path):
    functions = FUNCTIONS | {"SERVO16_FUNCTION": 33, "SERVO19_FUNCTION": 34}
    log = read_log(written(tmp_path / "log.BIN", dataflash(functions=functions)))
    assert log.thrusters == ["output1", "output2", "output16"]
    assert np.array_equal(log.thrusts[:, 2], log.thrusts[:, 0])
    assert any("no values for output19" in note for note in log.notes)


def test_outputs_9_and_up_are_read_from_telemetry_that_starts_in_mavlink_1(tmp_path):
    link, records = mavlink_1.MAVLink(None, 1, 1), list(telemetry(high_outputs=1))
    records.insert(0, bytes(8) + link.heartbeat_encode(11, 3, 128, 0, 0).pack(link))
    old = link.servo_output_raw_encode(ROWS[0][0], 0, *ROWS[0][-1], 0, 0, 0, 0)
    records[9] = bytes(8) + old.pack(link)
    log = read_log(written(tmp_path / "log.tlog", records))
    assert log.thrusters == ["output1", "output2", "output9"]
    assert np.array_equal(log.thrusts[:, 2], log.thrusts[:, 0])
    assert log.dropped["non_finite"] == 1


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 4], ids=["empty", "noise"])
def test_what_is_no_such_log_is_named(tmp_path, name, content):
    with pytest.raises(InputError, match=r"is no (dataflash|MAVLink|PX4)") as error:
        read_log(written(tmp_path / name, [content]))
    assert str(error.value).isprintable()


@pytest.mark.parametrize(
    "boot",
    [lambda time: time + 4_280_000_000, lambda time: time + 900_000_000 * (time < 15e6)],
    ids=["the outputs' counter wraps", "the autopilot restarts"],
)
def test_telemetry_stays_in_step(tmp_path, boot):
    recording = open_table(
        written(tmp_path / "log.tlog", telemetry(boot, 20_000)), SignalSettings()
    )
    stamps = {
        topic: [reading.stamp for reading in recording.readings() if reading.topic == topic]
        for topic in ("velocity", "outputs")
    }
    assert set(np.subtract(stamps["outputs"], stamps["velocity"])) == {20_000_000}
    assert len(stamps["outputs"]) == len(ROWS)
    assert np.diff(stamps["outputs"]).min() > 0


def test_a_channel_may_name_the_logs_own_message_or_a_mavros_topic(tmp_path):
    channels = {
        "light": {"topic": "RCOU", "field": "C4"},
        "right": {"topic": "mavros/rc/out", "field": "channels[1]", "offset": 1000.0, "scale": 1.0},
    }
    path = written(tmp_path / "renamed", dataflash())
    log = read_log(path, {"thrusters": list(channels), "channels": channels})
    rows = np.rint((log.times - 1) * 10).astype(int)
    assert log.thrusts == pytest.approx(np.c_[1100.5 + rows, MEAN_PULSES[rows, 1] - 1000])
