import math
from types import SimpleNamespace as Message

import pytest

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.signals.kinematics import Kinematics
from uncertain_dynamics.signals.live import LiveReadings
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.wiring import Wiring

NOW = 1_700_000_000 * 10**9


def wire(**values):
    return Wiring(SignalSettings.parse(values))


def header(seconds):
    return Message(stamp=Message(sec=seconds, nanosec=5))


def reason_for(wiring, topic, message):
    with pytest.raises(RejectedError) as error:
        wiring.read(topic, message, NOW)
    return error.value.reason


def test_joints_are_taken_by_name_or_else_in_order():
    wiring = wire(thrusters=["left", "right"])

    def read(names, values):
        return wiring.read("thrusters", Message(name=names, velocity=values), NOW).values

    for names, values in [([], [1, 2, 3]), (["jaw"], [1])]:
        assert reason_for(wiring, "thrusters", Message(name=names, velocity=values)) == "wrong_size"
    assert read([], [1, 2]) == read(["a", "b"], [1, 2]) == (1, 2)
    assert read(["fin", "right", "left"], [9, 2, 1]) == (1, 2)


def test_a_field_is_offset_then_scaled():
    channel = {"topic": "pwm", "field": "out.channels[1]", "offset": 1500, "scale": 0.5}
    wiring = wire(thrusters=["aft"], channels={"aft": channel})

    assert wiring.read("pwm", Message(out=Message(channels=[0, 1600])), NOW).values == (50,)
    assert reason_for(wiring, "pwm", Message(out=Message(channels=[0]))) == "wrong_size"
    assert reason_for(wiring, "pwm", Message(data=1.0)) == "wrong_field"


def test_a_world_frame_twist_is_turned_into_the_body_frame():
    world = {"frame": "world"}
    wiring = wire(velocities=["u", "v"], context=["yaw"], channels={"u": world, "v": world})
    facing_north = Message(x=0, y=0, z=math.sin(math.pi / 4), w=math.cos(math.pi / 4))
    odometry = Message(
        pose=Message(pose=Message(orientation=facing_north)),
        twist=Message(twist=Message(linear=Message(x=0.1, y=2.0, z=0.0))),
    )

    assert wiring.read("odom", odometry, NOW).values == pytest.approx((2, -0.1, math.pi / 2))


def world_vector(channels, rate_axes=None, **beside):
    """Return u, v and w of a vector (2, 0.1, 0.5), beside an IMU that is at 90 degrees."""
    channels = {
        name: {"topic": "gps", "frame": "world"} | each for name, each in channels.items()
    } | {"r": {"topic": "imu", "field": "rate", "axes": rate_axes}}
    wiring = wire(velocities=list(channels), channels=channels)
    imu = Message(orientation=Message(x=0, y=0, z=0.5**0.5, w=0.5**0.5), rate=0.0)
    wiring.read("imu", imu, NOW)
    reading = wiring.read("gps", Message(vel=Message(x=2.0, y=0.1, z=0.5), **beside), NOW)
    return Kinematics(wiring, from_messages=True).push(reading)[0].values


def test_a_world_vector_may_have_x_and_y_swapped_as_in_a_table():
    swapped = {
        "u": {"field": "vel.y"},
        "v": {"field": "vel.x"},
        "w": {"field": "vel.z", "scale": -1},
    }

    assert world_vector(swapped) == pytest.approx((2, -0.1, -0.5))


@pytest.mark.parametrize("u", "xy")
def test_a_world_vector_is_turned_by_the_attitude_in_its_own_world(u):
    fields = zip("uv", "xy" if u == "x" else "yx", strict=True)
    ned = {name: {"field": f"vel.{part}", "axes": "frd"} for name, part in fields}
    north, east = (2, 0.1) if u == "x" else (0.1, 2)
    facing_east = Message(x=0, y=0, z=0.5**0.5, w=0.5**0.5)

    assert world_vector(ned, "flu") == pytest.approx((north, east))
    assert world_vector(ned, "frd") == pytest.approx((east, -north))
    assert world_vector(ned, "flu", orientation=facing_east) == pytest.approx((east, -north))


def test_a_heading_beside_a_world_vector_is_in_its_world():
    channels = {
        name: {"topic": "ins", "field": name, "frame": "world", "axes": "frd"} for name in "uv"
    }
    channels |= {"yaw": {"topic": "ins", "field": "yaw"}, "r": {"topic": "imu", "axes": "flu"}}
    wiring = wire(channels=channels)

    reading = wiring.read("ins", Message(u=2.0, v=0.1, yaw=math.pi / 2), NOW)

    assert Kinematics(wiring, True).push(reading)[0].values == pytest.approx((0.1, -2))


def test_a_quaternion_may_lie_in_four_fields_of_the_message():
    wiring = wire(context=["yaw"], channels={"yaw": {"topic": "ahrs", "field": "quaternion.yaw"}})
    ahrs = Message(quaternion_w=0.5**0.5, quaternion_x=0, quaternion_y=0, quaternion_z=0.5**0.5)

    assert wiring.read("ahrs", ahrs, NOW).values == pytest.approx((math.pi / 2,))


@pytest.mark.parametrize(
    ("validity", "bad"),
    [
        ({"valid_field": "locked"}, {"locked": False}),
        ({"valid_field": "altitude", "invalid_value": -1}, {"altitude": -1.0}),
        ({"invalid_value": -32.768}, {"x": -32.768}),
    ],
)
def test_lost_lock_is_refused(validity, bad):
    wiring = wire(velocities=["u"], channels={"u": {"topic": "dvl", "field": "x"} | validity})
    good = {"x": 0.0, "locked": True, "altitude": 0.0}

    assert wiring.read("dvl", Message(**good), NOW).values == (0,)
    assert reason_for(wiring, "dvl", Message(**good | bad)) == "invalid"


@pytest.mark.parametrize(
    ("variance", "channel", "refused"),
    [
        (lambda t: 0.025 * (t - 10 if 10 < t < 20 else t % 2), {}, range(13, 20)),
        (lambda t: 0.025 * t, {"invalid_value": -9.0}, ()),
        (lambda t: 1.0 if t < 10 else 1e6, {}, ()),
        (lambda t: 1e-5 * t, {}, ()),
        (lambda t: (0.02 + 0.003 * t) ** 2, {}, ()),
    ],
    ids=["no lock", "overridden", "a driver's word", "a good INS", "by the speed"],
)
def test_a_filter_that_coasts_is_refused(variance, channel, refused):
    wiring, found = wire(velocities=["u"], channels={"u": channel}), []
    for time in sorted([*range(1, 30)] * 2):  # A filter may publish one state twice.
        twist = Message(twist=Message(linear=Message(x=0.5)), covariance=[variance(time)])
        try:
            wiring.read("odom", Message(header=header(time), twist=twist), NOW)
        except RejectedError:
            found.append(time)

    assert found == sorted([*refused] * 2)


@pytest.mark.parametrize(
    ("growth", "guess", "is_live", "last"),
    [
        (0.025, 0.1, False, [16, 16, 18, 18]),
        (0.025, 0.1, True, [16, 16.1, 18, 18.1]),
        (1e-4, 0.1, False, [16, 16.1, 18, 18.1]),
        (0.025, 1.0, False, [16, 17, 18, 19]),
    ],
    ids=["guesses", "for a controller", "a good INS", "every row is a reading"],
)
def test_a_filter_that_guesses_between_readings_gives_only_those(growth, guess, is_live, last):
    wiring, found = wire(velocities=["u", "v"]), []
    if is_live:
        LiveReadings(wiring)
    for time in range(20):
        covariance = [1.0] * 7 + [growth * (time % 2)] + [0.0] * 28
        linear = Message(x=time, y=time // 2 * 2 + guess * (time % 2))
        twist = Message(twist=Message(linear=linear), covariance=covariance)
        found.append(wiring.read("odom", Message(header=header(time), twist=twist), NOW).values)

    assert found[-4:] == list(zip(range(16, 20), last, strict=True))


def test_a_rate_is_differentiated_from_a_joint():
    joint = {"topic": "rig", "joint": "yaw", "field": "position", "differentiate": True}
    wiring = wire(velocities=["r"], channels={"r": joint})

    assert wiring.read("rig", Message(name=["yaw"], position=[0.3]), NOW).values == (0.3,)


def test_receive_time_is_put_on_the_velocity_clock():
    channels = {"u": {"topic": "dvl", "field": "x"}, "aft": {"topic": "aft", "field": "x"}}
    wiring = wire(velocities=["u"], thrusters=["aft"], channels=channels)

    assert wiring.read("dvl", Message(header=header(40), x=1), NOW).stamp == 40 * 10**9 + 5
    assert wiring.read("aft", Message(x=1), NOW + 20).stamp == 40 * 10**9 + 25

    # A velocity that was long on its way must not make the next command seem late.
    wiring.read("dvl", Message(header=header(41), x=1), NOW + 10**9)
    first = wiring.read("aft", Message(x=1), NOW + 1_990_000_000).stamp
    wiring.read("dvl", Message(header=header(41), x=1), NOW + 1_991_000_000)
    assert wiring.read("aft", Message(x=0), NOW + 1_992_000_000).stamp == first

    # A reset still takes the commands back with it.
    wiring.read("dvl", Message(header=header(3), x=1), NOW + 2 * 10**9)
    assert wiring.read("aft", Message(x=1), NOW + 2 * 10**9).stamp == 3 * 10**9 + 5


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"velocities": ["surge"]}, "no standard axis"),
        ({"thrusters": ["a", "a"]}, "used 2 times"),
        ({"channels": {"th9": {"topic": "x"}}}, "not listed"),
        ({"channels": {"u": {"field": "a..b"}}}, "not a field path"),
        ({"channels": {"u": {"hold": True}}}, "cannot be held"),
        ({"channels": {"u": {"stamp": "header"}, "v": {"stamp": "receive"}}}, "disagree"),
    ],
)
def test_a_bad_wiring_names_its_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        wire(**values)


def quaternion(yaw):
    return Message(x=0.0, y=0.0, z=math.sin(yaw / 2), w=math.cos(yaw / 2))


def test_a_world_frame_array_is_turned_by_an_array_with_w_first():
    entry = {"topic": "state", "frame": "world", "orientation": "q"}
    channels = {"u": entry | {"field": "velocity[0]"}, "v": entry | {"field": "velocity[1]"}}
    state = Message(velocity=[0.1, 2.0, 0.0], q=[0.5**0.5, 0.0, 0.0, 0.5**0.5])

    wiring = wire(velocities=["u", "v"], channels=channels)
    reading = wiring.read("state", state, NOW)

    assert reading.values == pytest.approx((2, -0.1))
    assert reading.attitude == pytest.approx((0, 0, math.pi / 2))

    state.velocity = [-32.768] * 3
    assert wiring.read("state", state, NOW).values == (-32.768, -32.768)


def test_the_attitude_of_a_gyros_message_goes_with_the_dvl_for_a_second():
    channels = {"u": {"topic": "dvl", "field": "x"}, "r": {"topic": "imu", "field": "z"}}
    wiring = wire(velocities=["u", "r"], channels=channels)

    wiring.read("imu", Message(z=0.1, orientation=quaternion(2)), NOW)

    assert wiring.read("dvl", Message(x=1), NOW + 10**8).attitude == pytest.approx((0, 0, 2))
    assert wiring.read("dvl", Message(x=1), NOW + 2 * 10**9).attitude is None


def test_a_heading_in_degrees_may_have_a_topic_of_its_own():
    channels = {
        "r": {"topic": "gyro", "field": "z", "degrees": True},
        "yaw": {"topic": "compass", "field": "data", "degrees": True, "scale": -1},
    }
    wiring = wire(velocities=["r"], channels=channels)

    assert wiring.read("compass", Message(data=90), NOW) is None
    reading = wiring.read("gyro", Message(z=180), NOW)

    assert (*reading.values, *reading.attitude) == pytest.approx((math.pi, 0, 0, -math.pi / 2))


def test_pwm_zero_is_left_to_the_sampler_even_as_invalid_value():
    channel = {"topic": "pwm", "field": "data", "offset": 1500, "invalid_value": 0}
    wiring = wire(thrusters=["aft"], channels={"aft": channel})

    assert wiring.read("pwm", Message(data=0), NOW).values == (-1500,)


def test_drivers_that_share_a_joint_state_topic_are_merged():
    wiring = wire(thrusters=["left", "right"])

    def read(seconds, names, values):
        reading = wiring.read("thrusters", Message(name=names, velocity=values), NOW + seconds)
        return reading and reading.values

    assert read(0, ["left"], [1]) is None
    assert read(1, ["right"], [2]) == (1, 2)
    assert read(2, ["jaw", "wrist"], [8, 9]) is read(3, ["left", "right"], []) is None
    assert read(10**8, ["right"], [4]) is None
    assert read(10**8 + 1, ["left"], [3]) == (3, 4)
    assert read(2 * 10**8, ["left"], [5]) is None
    assert read(3 * 10**8, ["left"], [6]) == (6, 4)
    with pytest.raises(RejectedError, match="'right' has been silent"):
        read(2 * 10**9, ["left"], [7])


def test_a_joint_that_never_comes_is_named():
    wiring, left = wire(thrusters=["left", "right"]), Message(name=["left"], velocity=[1])

    assert wiring.read("thrusters", left, NOW) is None
    with pytest.raises(RejectedError, match=r"\['right'\] are expected"):
        wiring.read("thrusters", left, NOW)
