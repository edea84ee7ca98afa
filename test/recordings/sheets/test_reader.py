"""CSV logs: the signals, stamps and skipped rows that a file yields."""

import numpy as np
import pytest
from recordings.logs import open_table

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Reading

QUARTER = SECOND // 4


@pytest.fixture
def read(tmp_path):
    def read(text, **given):
        path, settings = tmp_path / "log.csv", SignalSettings.parse(given)
        path.write_text(text, encoding="utf-8")
        recording = open_table(path, settings)
        readings = list(recording.readings())
        explicit = SignalSettings.parse(settings.replace(**recording.implied).model_dump())
        assert list(open_table(path, explicit).readings()) == readings
        assert recording.length == len(readings)
        return recording, readings

    return read


def stamps(readings):
    return [reading.stamp for reading in readings if reading.topic == "odom"]


def timed(times, heading="time"):
    return f"{heading},u,th1\n" + "".join(f"{time},0.5,{i}\n" for i, time in enumerate(times))


def test_a_row_gives_one_exact_reading_per_input(read):
    recording, readings = read("rdot,th10,th2,r,w,wdot,depth\n1e-7,3,-2,0.30000000000000004,1,5,9")
    assert recording.implied == {
        "velocities": ("w", "r"),
        "thrusters": ("th2", "th10"),
        "acceleration": "topic",
    }
    assert readings == [
        Reading("odom", SECOND, (1.0, 0.1 + 0.2)),
        Reading("thrusters", SECOND, (-2.0, 3.0)),
        Reading("accel", SECOND, (5.0, 1e-7)),
    ]
    assert "0.25 s apart" in recording.notes[0]


def test_listed_names_are_columns_with_offset_and_scale(read):
    _, readings = read(
        "Surge speed,Left,volts,Surge speed dot,u\n0.5,1600,12,0.25,9\n",
        velocities=["surge speed"],
        thrusters=["left"],
        context=["battery"],
        channels={"left": {"offset": 1500, "scale": 0.5}, "battery": {"field": "volts"}},
    )
    assert [reading.values for reading in readings] == [(0.5,), (50.0,), (12.0,), (0.25,)]


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("u,v,th1\n1,2,3", {}),
        ("u,v,th1,udot\n1,2,3,4", {}),
        ("u,v,th1,udot,vdot\n1,2,3,,", {}),
        ("u,v,th1,udot,vdot\n1,2,3,4,5", {"acceleration": "differentiate"}),
    ],
)
def test_velocities_are_differentiated_unless_all_accelerations_are_there(read, text, given):
    recording, readings = read(text, **given)
    assert recording.implied["acceleration"] == "differentiate"
    assert [reading.values for reading in readings] == [(1.0, 2.0), (3.0,)]


def test_bad_rows_are_counted_and_keep_their_time_slot(read):
    rows = ["1,1", "nan,2", "1", "1,4,4", "true,5", "1,", "#N/A,7", "1e13,8", "-9,9", "1,10"]
    recording, readings = read("\n".join(["u,th1", *rows]), channels={"u": {"invalid_value": -9}})
    assert stamps(readings) == [SECOND, SECOND + 9 * QUARTER]
    assert recording.dropped == {
        "non_finite": 1,
        "wrong_size": 2,
        "not_a_number": 1,
        "missing_value": 2,
        "out_of_range": 1,
        "invalid": 1,
    }
    assert "skipped 2 rows as wrong_size: line 4 (2 cells expected, 1 found), 5" in recording.notes


def test_a_validity_column_drops_rows(read):
    text = "u,th1,lock\n1,1,True\n0,2,False\n0,3,0\n1,4,1\n"
    recording, readings = read(text, channels={"u": {"valid_field": "lock"}})
    assert [reading.values for reading in readings[1::2]] == [(1.0,), (4.0,)]
    assert recording.dropped == {"invalid": 2}


def test_a_foreign_unit_is_pointed_out(read):
    recording, _ = read("u [m/s],r [deg/s],th1 [rpm]\n1,2,3\n")
    assert [note[:13] for note in recording.notes[:-1]] == ["r is in deg/s"]


def test_a_jump_in_velocity_becomes_a_gap(read):
    speeds = [0.10, 0.11, 0.12, 0.80, 0.79, 0.78]
    text = "u,th1\n" + "".join(f"{speed},1\n" for speed in speeds)
    assert list(np.diff(stamps(read(text)[1])) / SECOND) == [0.25, 0.25, 3, 0.25, 0.25]
    assert list(np.diff(stamps(read(text, sample_period=1)[1])) / SECOND) == [1, 1, 12, 1, 1]


def test_dagon_is_exact_and_has_seven_joins(data_dir):
    path = data_dir / "dagon" / "dagon_dataset.csv"
    readings = list(open_table(path, SignalSettings()).readings())
    values = np.reshape([reading.values for reading in readings], (11_567, 9))
    assert values.tobytes() == np.loadtxt(path, delimiter=",", skiprows=1).tobytes()
    starts = 1 + np.flatnonzero(np.diff(stamps(readings)) != QUARTER)
    assert list(starts) == [990, 1628, 2681, 6116, 6787, 7957, 10724]


@pytest.mark.parametrize(
    ("heading", "times"),
    [
        ("time", ["1715644799.75", "1715644800", "1715644800.25"]),
        ("Timestamp", [1715644799750, 1715644800000, 1715644800250]),
        ("stamp", [1715644799750000, 1715644800000000, 1715644800250000]),
        ("t", [1715644799750000000, 1715644800000000000, 1715644800250000000]),
        ("time", ["2024-05-13T23:59:59.75Z", "2024-05-14 00:00", "2024-05-14T00:00:00.250"]),
        ("Date", [f"2024-05-13T{t}-03:30" for t in ("20:29:59.75", "20:30:00", "20:30:00.25")]),
        ("time", ["13.05.2024 23:59:59.75", "14.05.2024 0:00:00", "14.05.2024 0:00:00.25"]),
        ("time", ["5/13/24 11:59:59.75 PM", "5/14/24 12:00:00 AM", "5/14/24 12:00:00.25 AM"]),
        ("time", ["13 May 2024 23:59:59.75", "14 May 2024 00:00:00", "14 May 2024 00:00:00.25"]),
    ],
)
def test_every_spelling_of_a_date_gives_the_same_stamps(read, heading, times):
    midnight = 1715644800 * SECOND
    expected = [midnight - QUARTER, midnight, midnight + QUARTER]
    assert stamps(read(timed(times, heading))[1]) == expected


@pytest.mark.parametrize(
    ("heading", "times", "given", "seconds"),
    [
        ("time", [0, 0.25], {}, [1, 1.25]),
        ("time", [-2.5, -2.25], {}, [1.5, 1.75]),
        ("time", [0, 250], {}, [1, 1.25]),
        ("time", [0, 250_000_000], {}, [1, 1.25]),
        ("time", [4e9, 4e9 + 0.25], {}, [1, 1.25]),
        ("Time [ms]", [4, 8], {}, [0.004, 0.008]),
        ("time_us", [4000, 8000], {}, [0.004, 0.008]),
        ("Zeit", [4, 8], {"time_column": "zeit", "time_unit": "min"}, [240, 480]),
        ("time", [7, 7], {"time_column": "none"}, [1, 1.25]),
        ("time", ["23:59:59.5", "00:00:00.5"], {}, [86399.5, 86400.5]),
        ("time", ["01:02.5", "01:03.0"], {}, [62.5, 63]),
    ],
)
def test_stamps_are_positive_and_fit_a_header(read, heading, times, given, seconds):
    assert stamps(read(timed(times, heading), **given)[1]) == [round(s * SECOND) for s in seconds]


def test_nanoseconds_are_not_rounded(read):
    text = timed(["1715644800.000000001", "1715644800.250000003"])
    assert stamps(read(text)[1]) == [1715644800000000001, 1715644800250000003]


@pytest.mark.parametrize("days", [("01/02/2024", "02/02/2024"), ("02/01/2024", "02/02/2024")])
def test_an_ambiguous_date_is_read_as_the_shorter_log_and_noted(read, days):
    recording, readings = read(timed([f"{days[0]} 23:59:59", f"{days[1]} 00:00:01"]))
    assert list(np.diff(stamps(readings))) == [2 * SECOND]
    assert "taken as 2024-02-01" in recording.notes[0]


def test_an_unreadable_time_costs_only_its_row(read):
    recording, readings = read(timed([1, 1.5, 2, "soon", "nan", 1e20, "1e-" + "9" * 30, 3.5, 4]))
    assert stamps(readings) == [s * SECOND for s in (1, 1.5, 2, 3.5, 4)]
    assert recording.dropped == {"bad_time": 4}


def test_a_file_with_the_newest_row_first_is_reversed(read):
    assert read(timed([2, 1.5, 1]))[1][1] == Reading("thrusters", SECOND, (2.0,))


PLOTJUGGLER = """__time,/auv/odom/twist/twist/linear/x,/auv/odom/twist/twist/linear/y,\
/auv/odom/twist/twist/linear/z,/auv/odom/twist/twist/angular/z,{},{},/depth/data,
10.000000,0.1,0.2,9,0.3,,,,
10.000010,,,,,1600,1400,,
10.000020,,,,,,,5,
10.050000,0.4,0.5,9,0.6,,,,
"""


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        (("/auv/thrusters/port/velocity", "/auv/thrusters/stern/velocity"), ("port", "stern")),
        (("/thrusters/velocity[0]", "/thrusters/velocity[1]"), ("th1", "th2")),
    ],
)
def test_a_plotjuggler_export_gives_a_reading_per_message(read, columns, names):
    recording, readings = read(PLOTJUGGLER.format(*columns))
    assert recording.implied == {"thrusters": names, "acceleration": "differentiate"}
    assert readings == [
        Reading("odom", 10_000_000_000, (0.1, 0.2, 0.3)),
        Reading("thrusters", 10_000_010_000, (1600.0, 1400.0)),
        Reading("odom", 10_050_000_000, (0.4, 0.5, 0.6)),
    ]
    assert not recording.dropped


def test_plotjuggler_columns_follow_the_channels(read):
    channel = {"topic": "pwm", "field": "channels[1]", "offset": 1500}
    text = PLOTJUGGLER.format("/pwm/channels.0", "/pwm/channels.1")
    _, readings = read(text, thrusters=["right"], channels={"right": channel})
    assert readings[1] == Reading("pwm", 10_000_010_000, (-100.0,))


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("u,v,r\n1,2,3", {}, "no column for th1, th2, th3; it has u, v, r"),
        ("u,th1\n1,2", {"acceleration": "topic"}, "no column for udot"),
        ("u,th1,u\n1,2,3", {}, "columns 1 and 3 are both called 'u'"),
        ("u,th1\n", {}, "a header but no rows"),
        ("u,th1\n0,5,1,5\n", {}, "2 cells expected, 4 found.*decimal commas"),
        ("u,th1\n1,x\n", {}, r"no usable row.*line 2 \(th1 is 'x'\)"),
        ("time,u,th1\n1,1,\n2,1,\n", {}, "no usable row with th1"),
        ("u,th1\n1,2", {"time_column": "clock"}, "no column 'clock'"),
        (timed([4, 8, 12]), {}, "step of 4; set time_unit"),
        (timed([1, 1, 1, 2, 2, 2]), {}, "4 of 6 rows repeat the time"),
        (timed(["early", "late"]), {}, "line 2: 'early' is no time"),
        (timed(["Smarch 3 12:00:00"]), {}, "'Smarch 3' is no known date"),
        (
            "__time,/a/odom/twist/linear/x,/b/odom/twist/linear/x,th1\n1,2,3,4",
            {"velocities": ["u"]},
            "/a/odom/twist/linear/x and /b/odom/twist/linear/x all match",
        ),
    ],
)
def test_a_mistake_is_named(read, text, given, message):
    with pytest.raises(InputError, match=message):
        read(text, **given)


def test_angle_columns_are_the_attitude(read):
    _, readings = read("time,u,th1,pitch,Yaw\n1,1,2,0.1,3\n1.5,1,2,0.2,\n")
    assert [reading.attitude for reading in readings] == [(0, 0.1, 3), None, None, None]


def test_an_angle_that_is_no_number_is_named(read):
    recording, readings = read("time,u,th1,yaw\n1,1,2,(0.5)\n1.5,1,2,0.2\n")
    assert [reading.attitude for reading in readings[::2]] == [None, (0, 0, 0.2)]
    assert recording.notes == ["yaw is no number in 1 of its rows, from line 2 (yaw is '(0.5)')"]


@pytest.mark.parametrize("row", [0, 4])
def test_a_first_or_last_time_that_is_decades_off_costs_only_its_row(read, row):
    times = [0 if at == row else 1_700_000_000 + at for at in range(5)]
    recording, readings = read(timed(times))
    assert stamps(readings) == [time * SECOND for time in times if time]
    assert recording.dropped == {"bad_time": 1}
