"""Body velocities from poses and world-frame values, against scipy's rotations."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from signals.streams import merged, readings

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.kinematics import Kinematics, in_body_frame
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.wiring import Wiring

TIMES = np.arange(100, 130, 0.02)
ANGLES = np.column_stack([0.3 * np.sin(TIMES / 2), 0.4 * np.cos(TIMES / 3), 0.5 * TIMES])
TURNS = Rotation.from_euler("xyz", ANGLES)
POSITION = np.column_stack([3 * np.sin(TIMES / 4), TIMES / 3, np.cos(TIMES / 2)])
WORLD = np.gradient(POSITION, TIMES, axis=0, edge_order=2)
LINEAR = TURNS.inv().apply(WORLD)
ANGULAR = np.pad((TURNS[:-2].inv() * TURNS[2:]).as_rotvec() / 0.04, ((1, 1), (0, 0)), "edge")
WRAPPED = (ANGLES + np.pi) % (2 * np.pi) - np.pi
POSED, IN_WORLD = {"differentiate": True}, {"frame": "world"}


def convert(channels, columns, attitude=True):
    wiring = Wiring(SignalSettings.parse({"velocities": list(channels), "channels": channels}))
    given = readings("odom", TIMES, columns)
    if attitude:
        given = [r._replace(attitude=tuple(a)) for r, a in zip(given, WRAPPED, strict=True)]
    made = list(in_body_frame(wiring, given))
    rows = np.searchsorted(TIMES, [each.stamp / 1e9 - 1e-6 for each in made])
    return rows, np.array([each.values for each in made])


def test_six_velocities_come_from_a_pose_alone():
    rows, body = convert(dict.fromkeys("uvwpqr", POSED), np.c_[POSITION, WRAPPED], attitude=False)

    assert len(rows) >= len(TIMES) - 6
    assert body[5:] == pytest.approx(np.c_[LINEAR, ANGULAR][rows][5:], abs=0.001)


def test_world_columns_are_turned():
    rows, body = convert(dict.fromkeys("vuw", IN_WORLD), WORLD[:, [1, 0, 2]])

    assert body == pytest.approx(LINEAR[rows][:, [1, 0, 2]])


def test_a_sentinel_is_left_as_it_is_for_the_sampler_to_find():
    _, body = convert(dict.fromkeys("uv", IN_WORLD), np.full((len(TIMES), 2), -32.768))

    assert set(body.flat) == {-32.768}


def test_heave_comes_from_depth_beside_a_dvl():
    channels = {"u": {}, "v": {}, "w": POSED | IN_WORLD}

    rows, body = convert(channels, np.c_[LINEAR[:, :2], POSITION[:, 2]])

    assert body[5:] == pytest.approx(LINEAR[rows][5:], abs=0.001)


def test_a_slow_position_repeated_in_fast_rows_gives_no_pulses():
    rows, body = convert({"w": POSED}, np.repeat(POSITION[::50, 2], 50))

    assert len(rows) >= len(TIMES) - 60
    # As from a slow DVL, each fix's velocity is repeated until the next.
    assert body[50:, 0] == pytest.approx(WORLD[rows // 50 * 50, 2][50:], abs=0.03)


def test_a_rounded_depth_that_stands_still_soon_gives_a_rate_of_zero():
    wiring = Wiring(SignalSettings.parse({"velocities": ["w"], "channels": {"w": POSED}}))
    kinematics, depth = Kinematics(wiring), np.round(np.minimum(0.2 * TIMES, 22), 2)
    made = {each.stamp / 1e9: kinematics.push(each) for each in readings("odom", TIMES, depth)}

    assert np.diff([time for time in made if made[time]]).max() < 0.7
    assert made[max(made)][-1].values == (0,)


@pytest.mark.parametrize("turn", [0.0, 0.8])
def test_a_depth_is_turned_by_the_dvl_in_the_depths_own_axes(turn):
    dvl = {axis: {"topic": "odom", "axes": "flu"} for axis in "uv"}
    depth = POSED | IN_WORLD | {"topic": "depth", "field": "data", "axes": "frd"}
    sensor = {"rotation": [0, 0, turn]} if turn else {}
    channels = dvl | {"w": depth, "yaw": {"topic": "imu", "axes": "frd"}}
    settings = {"velocities": list("uvw"), "frame": "flu", "velocity_sensor": sensor}
    wiring = Wiring(SignalSettings.parse(settings | {"channels": channels}))
    flow = (LINEAR[:, 0] - 1j * LINEAR[:, 1]) * np.exp(-1j * turn)
    posed = zip(readings("odom", TIMES, flow.real, flow.imag), WRAPPED, strict=True)
    given = [each._replace(attitude=tuple(angles)) for each, angles in posed]

    made = in_body_frame(wiring, merged(given, readings("depth", TIMES, POSITION[:, 2])))

    heave = [each.values[0] for each in made if each.topic == "depth"]
    # A slope is 0.1 s older than the attitude that turns it.
    assert heave[5:] == pytest.approx(LINEAR[5 : len(heave), 2], abs=0.03)


def test_a_corrected_position_gives_no_pulse():
    rows, body = convert({"w": POSED}, POSITION[:, 2] + 5 * (TIMES > 115))

    assert len(rows) >= len(TIMES) - 15
    assert body[:, 0] == pytest.approx(WORLD[rows, 2], abs=0.02)


@pytest.mark.parametrize(
    ("channels", "cause"),
    [({"u": IN_WORLD, "v": IN_WORLD}, "no attitude"), ({"u": IN_WORLD, "v": {}}, "both horiz")],
)
def test_what_cannot_be_turned_is_refused(channels, cause):
    with pytest.raises(InputError, match=cause):
        convert(channels, WORLD[:, :2], attitude=False)
