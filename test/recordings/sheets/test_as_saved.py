"""Tables as their owners save them give the clean table's rows, or a note that names the cause."""

import tracemalloc
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings.logs import (
    assert_holds,
    flight,
    only,
    open_table,
    read,
    renamed,
    table_text,
    write_table,
)

from properties import SEEDED
from uncertain_dynamics import read_log
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.survey import survey
from uncertain_dynamics.signals.attitude import quaternion_of
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND

CLEAN = flight()
TIME, ROWS = CLEAN["time"], len(CLEAN["time"])
SIGNALS = only(CLEAN, "u", "v", "r", "th1", "th2")
NANOSECONDS = np.rint(TIME * SECOND).astype(int)
MOMENTS = [datetime(2024, 3, 5, 23, 59, 40) + timedelta(seconds=time) for time in TIME]


@pytest.fixture
def opened(tmp_path):
    def opened(columns, **given):
        return read(write_table(tmp_path / "log.csv", columns), **given)[0]

    return opened


def lead(recording):
    return [reading for reading in recording.readings() if reading.topic == "odom"]


def seconds(recording):
    stamps = np.array([reading.stamp for reading in lead(recording)])
    return (stamps - stamps[0]) / SECOND


CLOCKS = {
    "tout": {"tout": TIME},
    "ros_time": {"ros_time": TIME + 1.7e9},
    "time_boot_ms": {"time_boot_ms": np.rint(TIME * 1000)},
    "TimeUS": {"TimeUS": NANOSECONDS // 1000},
    "original_timestamp": {"": np.arange(ROWS), "original_timestamp": 1444243 + TIME * 1000},
    "any name": {"n": np.arange(ROWS), "distance": TIME**2, "Zeit": TIME},
    "duration": {"Time": [f"{time:g} sec" for time in TIME]},
    "timedelta": {"": [f"0 days 00:00:{time:09.6f}" for time in TIME]},
    "pair": {"sec": NANOSECONDS // SECOND, "nanosec": NANOSECONDS % SECOND},
    "NMEA": {"time": [f"{each - timedelta(hours=13):%H%M%S.%f}"[:9] for each in MOMENTS]},
    "ISO's basic form": {"time": [f"{each:%Y%m%dT%H%M%S.%fZ}" for each in MOMENTS]},
    "milliseconds after a colon": {"time": [f"{each:%H:%M:%S:%f}"[:12] for each in MOMENTS]},
    "a zone's name": {"time": [f"{each:%Y-%m-%d %H:%M:%S.%f} CET" for each in MOMENTS]},
    "a short year first": {"time": [f"{each:%y/%m/%d %H:%M:%S.%f}" for each in MOMENTS]},
    "stamp": {"stamp.nsecs": NANOSECONDS % SECOND, "stamp.secs": NANOSECONDS // SECOND},
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_time_is_found_however_it_is_called_and_spelt(opened, clock):
    assert seconds(opened(clock | SIGNALS)) == pytest.approx(TIME - 1, abs=1e-6)


@pytest.mark.parametrize(
    "extra",
    [
        {"j": np.arange(ROWS)},
        {"index": 10 * np.arange(ROWS)},
        {"x": np.sqrt(TIME)},
        {"gps_time": TIME // 1},
    ],
)
def test_a_counter_a_distance_or_a_coarse_clock_is_no_time(opened, extra):
    assert np.diff(seconds(opened(extra | SIGNALS))) == pytest.approx(0.25)


@pytest.mark.parametrize("name", ["P", "p", "P [bar]", "W"])
def test_a_pressure_or_a_power_is_no_velocity(opened, name):
    recording = opened(CLEAN | {name: 1.5 + 0.1 * np.sin(TIME)})
    assert recording.implied["velocities"] == ("u", "v", "r")
    assert f"column '{name[0]}' is left out" in recording.notes[0]


@pytest.mark.parametrize("name", ["P", "p"])
def test_a_roll_rate_is_one(opened, name):
    assert "p" in opened(CLEAN | {name: 0.1 * np.sin(TIME)}).implied["velocities"]


def test_a_thruster_with_a_suffix_is_used_or_named(opened):
    recording = opened(CLEAN | {"th3_cmd": TIME % 1, "th1_cmd": TIME % 2, "th4_amps": TIME % 3})
    assert recording.implied["thrusters"] == ("th1", "th2", "th3_cmd")
    assert "th4_amps left out" in recording.notes[0]


def test_a_given_field_wins_over_the_signals_name(opened):
    recording = opened(CLEAN | {"turn": -CLEAN["r"]}, channels={"r": {"field": "turn"}})
    assert lead(recording)[0].values[2] == -CLEAN["r"][0]


def accelerations(**changes):
    true = {f"{axis}dot": np.gradient(CLEAN[axis], TIME) for axis in "uvr"}
    return CLEAN | {name: changes.get(name, lambda a: a)(each) for name, each in true.items()}


@pytest.mark.parametrize(
    "spoil",
    [lambda a: a + CLEAN["u"] * CLEAN["r"], lambda a: -a, lambda a: a / 9.81],
    ids=["accelerometer", "sign", "unit"],
)
def test_a_column_that_is_no_derivative_is_not_used(opened, spoil):
    recording = opened(accelerations(vdot=spoil))
    assert recording.implied["acceleration"] == "differentiate"
    assert "'vdot' is not the derivative of 'v'" in recording.notes[0]
    insisted = opened(accelerations(vdot=spoil), acceleration="topic")
    assert insisted.implied["acceleration"] == "topic"
    assert "set acceleration to differentiate" in insisted.notes[0]


@pytest.mark.parametrize("noisy", ["v", "vdot"])
@pytest.mark.parametrize("timed", [True, False])
def test_noise_does_not_discredit_true_accelerations(opened, noisy, timed):
    columns = accelerations()
    columns[noisy] = columns[noisy] + np.random.default_rng(0).normal(0, 0.1, ROWS)
    recording = opened(columns, time_column="time" if timed else "none")
    assert recording.implied["acceleration"] == "topic"


QUATERNION = np.array([quaternion_of((0, 0, yaw)) for yaw in CLEAN["yaw"]]).T
ATTITUDES = {
    "radians": {"yaw": CLEAN["yaw"]},
    "unwrapped": {"yaw": np.unwrap(CLEAN["yaw"])},
    "degrees": {"Yaw": np.degrees(CLEAN["yaw"]) % 360},
    "unwrapped degrees": {"yaw": np.degrees(np.unwrap(CLEAN["yaw"]))},
    "stated degrees": {"yaw_deg": np.degrees(CLEAN["yaw"])},
    "quaternion": dict(zip(("qw", "qx", "qy", "qz"), QUATERNION, strict=True)),
    "slow compass": {"yaw": np.where(np.arange(ROWS) % 3, np.nan, CLEAN["yaw"])},
}


@pytest.mark.parametrize("attitude", ATTITUDES.values(), ids=ATTITUDES)
def test_attitude_is_read_untold(opened, attitude):
    angles = np.array([each.attitude for each in lead(opened({"time": TIME} | SIGNALS | attitude))])
    assert not angles[:, :2].any()
    assert np.exp(1j * angles[:, 2]) == pytest.approx(np.exp(1j * CLEAN["yaw"]), abs=0.005)


def test_world_velocities_are_turned_into_the_body_frame(tmp_path):
    world = (CLEAN["u"] + 1j * CLEAN["v"]) * np.exp(1j * CLEAN["yaw"])
    columns = renamed(CLEAN | {"u": world.real, "v": world.imag}, u="North speed", v="East speed")
    channels = {"u": {"field": "North speed"}, "v": {"field": "East speed"}}
    channels = {name: entry | {"frame": "world"} for name, entry in channels.items()}
    assert_holds(
        read_log(write_table(tmp_path / "log.csv", columns), {"channels": channels}), CLEAN
    )


@pytest.mark.parametrize("empty", ["", "NaN"])
def test_sensors_at_their_own_rates_lose_no_row(tmp_path, opened, empty):
    fast, every = flight(rate=50), {"u": 10, "v": 10, "r": 1, "th1": 5, "th2": 4}
    columns = {"time": fast["time"]} | {
        name: [empty if row % step else repr(cell) for row, cell in enumerate(fast[name].tolist())]
        for name, step in every.items()
    }
    recording = opened(columns)
    assert (recording.length, recording.dropped) == (200 + 2000 + 400 + 500, {})
    assert "rows filled: u 10%, v 10%, r 100%, th1 20%, th2 25%" in recording.notes[0]
    assert_holds(read_log(tmp_path / "log.csv"), fast, tolerance=0.002, least=0.09)


def lines_of(columns, **options):
    return table_text(columns, **options).splitlines()


def read_lines(tmp_path, *lines):
    (tmp_path / "saved.csv").write_text("\n".join(lines))
    return read(tmp_path / "saved.csv")[0]


TIMED = {"time": TIME} | SIGNALS
HEADER, *BODY = lines_of(TIMED)


def test_a_short_fast_log_says_that_its_time_may_be_in_another_unit(opened):
    assert "set time_unit" in opened({"time": TIME / 60} | SIGNALS).notes[0]
    assert not opened(TIMED).notes


@pytest.mark.parametrize(
    "top",
    [
        [HEADER, "# s,m/s,m/s,deg/s,-,-"],
        ["s,m/s,m/s,deg/s,-,-", HEADER],
        [HEADER, "s,m/s,m/s,deg/s,1,1"],
    ],
)
def test_a_row_of_units_counts_wherever_it_stands(tmp_path, top):
    recording = read_lines(tmp_path, *top, *BODY)
    assert ("r is in deg/s" in recording.notes[0], recording.dropped) == (True, {})


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_row_numbers_need_no_heading(tmp_path, opened, separator):
    header, *body = lines_of(TIMED, separator=separator)
    numbered = (f"{number}{separator}{line}" for number, line in enumerate(body, 1))
    assert lead(read_lines(tmp_path, header, *numbered)) == lead(opened(TIMED))


def test_a_date_and_a_time_may_share_a_heading_among_spaces(tmp_path):
    dated = {"time": [f"{each:%Y-%m-%d %H:%M:%S.%f}" for each in MOMENTS]} | SIGNALS
    recording = read_lines(tmp_path, *lines_of(dated, separator=" "))
    assert seconds(recording) == pytest.approx(TIME - 1, abs=1e-6)


@pytest.mark.parametrize("cut", [2, 9, 30])
def test_a_second_header_is_found_on_a_line_that_was_cut_short(tmp_path, opened, cut):
    header, *body = lines_of(only(TIMED, "time", "th1", "th2", "u", "v", "r"))
    recording = read_lines(tmp_path, HEADER, *BODY[:200], BODY[200][:cut] + header, *body[200:])
    assert lead(recording) == lead(opened(TIMED))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (["t,port,stbd,surge,sway,yawrate"], "line 203: the headings change"),
        ([HEADER, "s,m/s,m/s,deg/s,-,-"], "line 204: 'r' changes from rad/s to deg/s"),
    ],
)
def test_a_second_dive_is_not_read_under_the_first_ones_headings(tmp_path, second, cause):
    with pytest.raises(InputError, match=cause):
        read_lines(tmp_path, HEADER, "s,m/s,m/s,rad/s,-,-", *BODY[:200], *second, *BODY[200:])


def test_columns_without_a_header_are_named_by_number(tmp_path):
    path = write_table(tmp_path / "log.dat", CLEAN, header=False, separator=" ")
    with pytest.raises(InputError, match="no header row, so its columns are called 0 to 6"):
        read_log(path)
    channels = {"u": {"field": 1}, "r": {"field": 3}}
    assert_holds(
        read_log(path, {"velocities": ["u", "r"], "thrusters": [4], "channels": channels}), CLEAN
    )


def test_ros2_topic_echo_is_told_what_to_do(tmp_path):
    stamp = {
        "sec": NANOSECONDS // SECOND,
        "nanosec": NANOSECONDS % SECOND,
        "frame": ["odom"] * ROWS,
    }
    path = write_table(tmp_path / "echo.csv", stamp | SIGNALS, header=False)
    with pytest.raises(InputError, match=r"ros2 topic echo.*time_column to '0,1'"):
        read_log(path)
    told = {"time_column": "0,1", "velocities": ["u"], "thrusters": [6], "channels.u.field": 3}
    assert_holds(read_log(path, told), CLEAN)


@pytest.mark.parametrize("start", [0, 1.7e9])
@pytest.mark.parametrize("step", [7, -7, 1.7e9, -1.7e9, 4e9])
def test_a_clock_set_during_a_dive_loses_and_mixes_nothing(opened, start, step):
    recording = opened(CLEAN | {"time": start + TIME + step * (np.arange(ROWS) >= 150)})
    assert [reading.values[0] for reading in lead(recording)] == list(CLEAN["u"])
    assert np.delete(np.diff(seconds(recording)), 149) == pytest.approx(0.1, abs=1e-5)
    assert all(0 < reading.stamp < 2**31 * SECOND for reading in recording.readings())


def test_memory_follows_the_columns_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr("uncertain_dynamics.recordings.csv.lines._BLOCK", 2**14)
    monkeypatch.setattr("uncertain_dynamics.recordings.csv.table._CELLS_TO_SNIFF", 2000)

    def peak(rows):
        head, *body = table_text(flight(rows / 10)).splitlines()
        head += "".join(f",spare{index}" for index in range(100))
        (tmp_path / "wide.csv").write_text(
            "\n".join([head, *(r + ",0.123456" * 100 for r in body)])
        )
        tracemalloc.start()
        try:
            assert open_table(tmp_path / "wide.csv", SignalSettings()).length == 2 * rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = peak(400)
    assert peak(1400) - short < 1000 * 500  # A row of the file has 1,000 bytes.


HEADINGS = [
    "time",
    "t",
    "sec",
    "nanosec",
    "u",
    "v",
    "r",
    "P",
    "yaw",
    "qw",
    "th1",
    "th2",
    "udot",
    "vx",
    "rudder",
    "x",
    "y",
    "Time[ms]",
    "__time",
    "3",
]
CELLS = st.one_of(
    st.integers(-3, 3).map(str),
    st.floats().map(repr),
    st.sampled_from(["", '"', "1,5", "12:00:01", "2024-02-30 1:00", "9" * 30, "1 sec", "u", "#"]),
    st.text(max_size=4),
)


@st.composite
def tables(draw):
    """Mostly usable tables with a few odd cells, since only those reach the later steps."""
    names = [*draw(st.lists(st.sampled_from(HEADINGS), max_size=4, unique=True)), "u", "th1"]
    rows = [names] + [[f"{row / 4:g}"] * len(names) for row in range(draw(st.integers(0, 12)))]
    for cell in draw(st.lists(CELLS, max_size=8)):
        draw(st.sampled_from(rows))[draw(st.integers(0, len(names) - 1))] = cell
    return "\n".join(map(draw(st.sampled_from(",;\t ")).join, rows))


@settings(SEEDED, max_examples=100, suppress_health_check=list(HealthCheck))
@given(st.one_of(tables().map(str.encode), st.text().map(str.encode), st.binary()))
def test_any_text_gives_a_result_or_our_own_error(tmp_path, content):
    (path := tmp_path / "any.csv").write_bytes(content)
    with suppress(InputError):
        for reading in open_table(path, SignalSettings()).readings():
            assert 0 < reading.stamp < 2**31 * SECOND
            assert np.isfinite(reading.values).all()
    with suppress(InputError):
        assert survey(path, Configuration()).draft.startswith("/**:")
