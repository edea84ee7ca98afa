"""The controller node. Time is simulated, and moves on only as the node answers."""

import json
import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, Float64MultiArray, UInt16MultiArray

from uncertain_dynamics import DynamicsLearner, msg
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import describe
from uncertain_dynamics.nodes.runtime.shell import set_stamp
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.mission import SimulationSettings
from uncertain_dynamics.simulation.track import Flight

NAMES = ["port", "starboard", "bow"]
SCALE, NEUTRAL = 0.03, [1500] * 3  # 400 µs are 12 rev/s
PWM = {
    "use_sim_time": True,
    "own_clock": True,
    "thrusters": NAMES,
    "channels": {name: {"offset": 1500.0, "scale": SCALE} for name in NAMES}
    | {"armed": {"topic": "armed"}},
    "controller": {"limits": [1150, 1850], "type": "std_msgs/msg/UInt16MultiArray"},
}


@pytest.fixture(scope="module")
def checkpoint():
    flight, waves, rows = Flight(SimulationSettings.parse({}), 0), Sinusoids(3, 12, 0), []
    while flight.seconds < 120:
        rows.append([flight.seconds, *flight.odometry().values, *waves(flight.seconds)])
        flight.advance(np.array(rows[-1][4:]))
    times, velocities, thrusts = np.hsplit(np.array(rows), [1, 4])
    learner = DynamicsLearner(3, 3, axes=list("uvr"), neutral=0)
    return learner.fit(velocities, thrusts, times=times[:, 0]).to_bytes()


class Stand:
    """The simulated vehicle behind PWM drivers, a joystick, a learner and the controller."""

    def __init__(self, bench, checkpoint, **settings):
        (bench.folder / "models").mkdir()
        (bench.folder / "models" / "learner.ckpt").write_bytes(checkpoint)
        self.bench, self.flight = bench, Flight(SimulationSettings.parse({}), 1)
        self.commands = bench.listen(UInt16MultiArray, "controller/thrust")
        self.learner = bench.start("learner", **PWM | settings, checkpoint_dir="models")
        self.controller = bench.start("controller", **PWM | settings)
        self.clock = bench.node.create_publisher(Clock, f"{bench.namespace}/clock", 10)
        self.odom = bench.node.create_publisher(Odometry, "odom", 10)
        self.arming = bench.node.create_publisher(Bool, "armed", 10)
        self.joystick = bench.node.create_publisher(TwistStamped, "cmd_vel", 10)
        self.wanted, self.request_age, self.armed, self.measures = (0.2, 0.0, 0.1), 0, True, True
        self.velocity, self.odometry_age = np.zeros(3), 0

    @property
    def problems(self):
        status = self.bench.statuses.get(self.controller.popen.pid)
        return "; ".join(status.problems) if status else "not started"

    def step(self):
        reading, heard, odometry = self.flight.odometry(), len(self.commands), Odometry()
        self.velocity, twist = np.array(reading.values), odometry.twist.twist
        twist.linear.x, twist.linear.y, twist.angular.z = reading.values
        set_stamp(odometry.header.stamp, stamp := reading.stamp + 100 * 10**9)
        self.clock.publish(Clock(clock=odometry.header.stamp))
        set_stamp(odometry.header.stamp, stamp - self.odometry_age * 10**9)
        self.arming.publish(Bool(data=self.armed))
        if self.wanted:
            request = self.joystick.msg_type()
            twist = getattr(request, "twist", request)
            twist.linear.x, twist.linear.y, twist.angular.z = self.wanted
            if twist is not request:
                set_stamp(request.header.stamp, stamp - self.request_age * 10**9)
            self.joystick.publish(request)
        if self.measures:
            self.odom.publish(odometry)
        end = time.monotonic() + 0.3
        while len(self.commands) == heard and time.monotonic() < end:
            self.bench.spin(0.002)
        pwm = self.commands[-1].data if self.commands else NEUTRAL
        self.flight.advance(SCALE * np.subtract(pwm, NEUTRAL))

    def until(self, condition):
        end = time.monotonic() + 200
        while not condition():
            assert time.monotonic() < end, f"{self.problems}; the velocity is {self.velocity}"
            self.step()

    def reaches(self, velocity):
        self.until(lambda: np.allclose(self.velocity, velocity, atol=0.01))

    def steers(self):
        self.until(
            lambda: "neutral" not in self.problems and list(self.commands[-1].data) != NEUTRAL
        )

    def rests(self, reason):
        self.until(lambda: reason in self.problems and list(self.commands[-1].data) == NEUTRAL)


def test_it_follows_either_twist_at_the_advised_speed_and_names_a_lost_axis(bench, checkpoint):
    reports = bench.listen(DiagnosticArray, "/diagnostics")
    advice = bench.node.create_publisher(msg.Decision, "decision", 10)
    bench.start("monitor")
    stand = Stand(bench, checkpoint, frame="frd")
    stand.reaches([0.2, 0, -0.1])  # A request has z up, and this vehicle has it down.

    bench.node.destroy_publisher(stand.joystick)
    stand.joystick = bench.node.create_publisher(Twist, "cmd_vel", 10)
    stand.wanted = 0.2, 0.1, 0.0
    stand.reaches([0.2, -0.1, 0])

    stand.until(lambda: advice.publish(msg.Decision(speed_scale=0.5)) or stand.velocity[0] < 0.11)
    stand.reaches([0.1, -0.05, 0])

    def reported():
        entries = [each for report in reports[-9:] for each in report.status]
        name = f"{bench.namespace}/controller"
        return any(name in each.name and "cannot hold u" in each.message for each in entries)

    stand.wanted = 4.0, float("nan"), float("nan")
    stand.until(reported)
    commands = np.array([each.data for each in stand.commands])
    assert commands.min() >= 1150
    assert commands.max() == 1850

    assert stand.controller.stop() == 0
    bench.wait(lambda: list(stand.commands[-1].data) == NEUTRAL, timeout=30)


def test_advice_that_lapses_while_the_simulator_is_paused_does_not_brake_it(bench, checkpoint):
    advice = bench.node.create_publisher(msg.Decision, "decision", 10)
    stand = Stand(bench, checkpoint)
    stand.reaches(stand.wanted)

    bench.wait(lambda: "stands still" in stand.problems)
    advice.publish(msg.Decision(speed_scale=0.0))
    heard = len(stand.commands)
    bench.wait(lambda: len(stand.commands) > heard + 5)
    stand.step()
    advice.publish(msg.Decision(speed_scale=1.0))
    speeds = [stand.step() or stand.velocity[0] for _ in range(100)]

    assert min(speeds) > 0.15


def test_the_advice_of_a_decision_node_that_hangs_lapses(bench, checkpoint):
    plotted = bench.listen(Float64, "advised_speed_scale")
    bench.start("monitor")
    decision = bench.start("decision", decision={"task": "external", "classes": ["a", "b"]})
    stand = Stand(bench, checkpoint)
    stand.until(lambda: plotted and decision.popen.pid in bench.statuses)
    stand.reaches(stand.wanted)

    decision.popen.send_signal(signal.SIGSTOP)
    try:
        stand.reaches(0.3 * np.array(stand.wanted))
        stand.until(lambda: plotted[-1].data == 0.3)
    finally:
        decision.popen.send_signal(signal.SIGCONT)


def test_it_adds_fresh_dither_within_its_limits_and_only_while_it_steers(bench, checkpoint):
    stand, dither = Stand(bench, checkpoint), bench.publisher(JointState, "dither")

    def offered(age):
        message = JointState(effort=[0.0, 0.0, -5000.0])
        set_stamp(message.header.stamp, stand.flight.odometry().stamp + (100 - age) * 10**9)
        dither.publish(message)
        stand.step()
        return stand.commands[-1].data[2]

    stand.reaches([0.2, 0, 0.1])
    assert min(offered(age=1) for _ in range(10)) > 1150
    stand.until(lambda: offered(age=0) == 1150)
    stand.armed = False
    stand.until(lambda: offered(age=0) == 1500 and "armed" in stand.problems)


def test_a_stated_latency_counts_once_toward_the_timeout(bench, checkpoint):
    late = {axis: {"latency": 0.6} for axis in "uvr"}
    stand = Stand(bench, checkpoint, channels=PWM["channels"] | late)

    stand.until(lambda: "late" in stand.problems or stand.velocity[0] > 0.1)

    assert "late" not in stand.problems


def test_it_stays_on_neutral_and_says_so_if_the_model_has_other_units(bench, simulated_rows):
    velocity, thrust, acceleration = np.hsplit(simulated_rows[:400], 3)
    learner = DynamicsLearner(axes=list("uvr"), neutral=1500)
    stand = Stand(bench, learner.fit(velocity, 1500 + thrust, acceleration).to_bytes())

    stand.until(lambda: "the limits" in stand.problems or stand.controller.popen.poll())

    assert stand.controller.stop() == 0
    assert {tuple(each.data) for each in stand.commands} == {tuple(NEUTRAL)}


def test_it_commands_neutral_whenever_it_lacks_something_and_says_what(bench, checkpoint):
    stand = Stand(bench, checkpoint)
    stand.reaches(stand.wanted)
    for name, value, reason in [
        ("wanted", None, "no request"),
        ("request_age", 5, "no request"),
        ("wanted", (float("inf"), 0.0, 0.0), "no request"),
        ("measures", False, "no new reading of u, v, r"),
        ("odometry_age", 2, "u, v, r come over 1 s late"),
        ("odometry_age", 70, "u, v, r come over 1 s late"),
        ("armed", False, "armed"),
    ]:
        before = getattr(stand, name)
        setattr(stand, name, value)
        stand.rests(reason)
        setattr(stand, name, before)
        stand.steers()

    bench.wait(
        lambda: "stands still" in stand.problems and list(stand.commands[-1].data) == NEUTRAL
    )
    stand.steers()

    player = Node("rosbag2_player", context=bench.context, namespace=bench.namespace)
    player.create_publisher(Odometry, "odom", 10)
    stand.rests("recording")
    player.destroy_node()
    stand.steers()

    stand.learner.stop()
    stand.rests("no model from the learner")


def test_a_sensor_about_as_slow_as_the_timeout_does_not_cut_the_thrust(bench, checkpoint):
    stand = Stand(bench, checkpoint, controller=PWM["controller"] | {"timeout": 0.5})
    stand.reaches(stand.wanted)

    for reading in range(25):
        if reading == 15:
            stand.commands.clear()
        for step in range(7):
            stand.measures = step == 0
            stand.step()

    assert stand.commands
    assert NEUTRAL not in [list(each.data) for each in stand.commands]


@pytest.mark.parametrize(
    ("form", "kind", "topic", "read"),
    [
        ({}, Float64MultiArray, "controller/thrust", lambda each: each.data[2]),
        ({"topics": ["a", "b", "c"]}, Float64, "c", lambda each: each.data),
        (
            {"topics": ["joints"], "type": "sensor_msgs/msg/JointState", "field": "effort"},
            JointState,
            "joints",
            lambda each: each.effort[each.name.index("th3")],
        ),
    ],
)
def test_it_starts_on_neutral_in_the_form_that_is_set(bench, form, kind, topic, read):
    commands = bench.listen(kind, topic)
    settings = {"limits": [-1, 1, -1, 1, 0, 255]} | form
    bench.start("controller", controller=settings, channels={"th3": {"neutral": 127.5}})

    assert read(bench.wait(lambda: commands)[0]) == 127.5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"source": "dagon"}, "never runs on a recording"),
        (
            {"controller": {"limits": [-1, 1], "type": "std_msgs/msg/UInt8MultiArray"}},
            "cannot hold",
        ),
        ({"controller": {"limits": [-1, 1], "type": "std_msgs/msg/Float64"}}, "an array of 3"),
        (
            {
                "controller": {"limits": [-1, 1], "topics": ["pwm"]},
                "channels": {f"th{n}": {"topic": "pwm", "field": f"data[{n}]"} for n in (1, 2, 3)},
            },
            "th1 is read from data[1]",
        ),
        (
            {
                "controller": {"limits": [-1, 1], "topics": ["th2", "th1", "th3"]},
                "channels": {f"th{n}": {"topic": f"th{n}", "field": "data"} for n in (1, 2, 3)},
            },
            "in the order of `thrusters`",
        ),
    ],
)
def test_a_node_started_by_hand_refuses_what_it_cannot_do(bench, settings, cause):
    process = bench.start("controller", **settings)

    assert bench.finish(process) == 2
    assert cause in process.log


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "set controller.limits"),
        ({"controller.limits": [1, -1], "channels.th1.unit": "rpm"}, "must rise"),
        ({"controller.limits": [0, 255]}, "channels.th1.neutral"),
        ({"controller.limits": [1100, 1900], "channels.th1.unit": "pwm"}, "channels.th1.neutral"),
        ({"controller.limits": [-1, 1], "channels.th1.unit": "pwm"}, "own unit"),
        ({"controller.limits": [-1, 1], "source": "simulated-rov"}, "never runs on a recording"),
    ],
)
def test_the_graph_refuses_it_without_sound_limits_or_on_a_recording(settings, cause):
    assert "controller" not in describe({}, settings).nodes
    with pytest.raises(InputError, match=cause):
        describe({"controller": "true"}, settings)


def test_it_does_not_share_the_thrusters_with_the_excitation():
    with pytest.raises(InputError, match="same topics"):
        describe({"config": "gazebo", "controller": "true", "excite": "true"})


def test_the_simulated_vehicle_is_learnt_loses_a_thruster_and_keeps_its_track(bench):
    wired = bench.listen(Float64MultiArray, "real_thrusters")
    settings = {"learning_time": 120, "fault_time": 136, "duration": 176}
    config = bench.config(
        thrusters=NAMES, simulation=settings, controller={"topics": ["real_thrusters"]}
    )
    plot = bench.folder / "track.svg"
    process = bench.run(
        "simulated", "--controller", "--rate", "max", "--config", config, "--json", "--plot", plot
    )

    assert bench.finish(process) == 0, process.log
    summary = json.loads(process.output)
    assert summary["fault"].startswith("port")
    assert summary["track_error"] < 0.1
    assert summary["power_over_frozen"] < 0.95  # The twin goes on driving the dead thruster.
    assert not summary["dropped"]
    assert "with a frozen model" in plot.read_text()
    assert not wired
