"""The controller node: `cmd_vel`, the vehicle's topics and the learner's model in, commands out."""

import math
from typing import Any

import numpy as np
from rclpy.time import Time
from sensor_msgs.msg import JointState

from uncertain_dynamics import msg
from uncertain_dynamics.control.controller import Controller
from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats, RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.parts.commands import CommandOutput
from uncertain_dynamics.nodes.parts.inputs import Inputs
from uncertain_dynamics.nodes.parts.model_feed import ModelFeed
from uncertain_dynamics.nodes.parts.requests import Requests, eased
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.nodes.runtime.status import Status, advised_speed_scale
from uncertain_dynamics.nodes.runtime.streams import ClockOnDemand
from uncertain_dynamics.signals.checks.clocks import LONGEST_BACKLOG
from uncertain_dynamics.signals.frames import MIRRORED
from uncertain_dynamics.signals.live import LiveReadings
from uncertain_dynamics.signals.reading.signal import IMPOSSIBLE_SPEED
from uncertain_dynamics.signals.screen import Pace
from uncertain_dynamics.signals.settings import AXES
from uncertain_dynamics.signals.types import JOINT_STATE, SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_MODEL_PERIOD = 1.0  # s between two copies of the model, which holds the health and the current
_DITHER_LIFE = 0.5  # s
_PLAYERS = ("rosbag2_player", "replay")


class ControllerNode(Shell):
    """A shell around Controller, which commands neutral whenever it has a reason to.

    It steers as each velocity comes. Ages are in ROS time, and in lockstep in the source's.
    """

    NAME = "controller"
    NEEDS_CLOCK = True
    SETTINGS = ("controller",)

    def __init__(self) -> None:
        super().__init__()
        configuration = self.configuration
        self._settings, self._wiring = configuration.controller, Wiring(configuration)
        self._axes, self._lockstep = configuration.velocities, bool(configuration.source)
        if not set(self._axes) <= set(AXES):
            raise InputError(f"cmd_vel needs velocities that are named from {', '.join(AXES)}")
        self._low, self._neutral, self._high = configuration.command_range()
        channels = [each.channel for each in self._wiring.signals if each.role == "thrust"]
        self._offset, self._factor = np.array([(each.offset, each.factor) for each in channels]).T
        # Beside a source, the commands reach the simulated vehicle alone, whatever is wired.
        form = self._settings.topics, self._settings.type, self._settings.field
        form = (("replay/commands",), JOINT_STATE, "velocity") if self._lockstep else form
        self._output = CommandOutput(self, *form)
        for limit in (self._low, self._high):
            self._output.messages(limit)

        self._clock = ClockOnDemand(self.node)
        self._live = LiveReadings(self._wiring)
        self._measured = dict.fromkeys(self._axes + configuration.context, (math.nan, -math.inf))
        self._paces = {topic: Pace(configuration) for topic in self._wiring.inputs}
        self._lateness = dict.fromkeys(self._axes, 0.0)  # s, of each one's latest reading
        self._on_our_clock: set[str] = set()
        self._wanted, self._wanted_at = np.zeros(6), -math.inf
        self._dither, self._dither_at = np.zeros(len(channels)), -math.inf
        self._learner: DynamicsLearner | None = None
        self._controller: Controller | None = None
        self._learner_at = self._steered_at = -math.inf
        self._now, self._clock_moved_at = 0, 0.0
        self._speed_scale = self._advised = 1.0
        self._reason, self._player, self._lost = "it has only just started", "", list[str]()

        self._inputs = Inputs(self, self._wiring, self._on_message)
        self._requests = Requests(self, self._on_request)
        self._models = ModelFeed(self, self._on_model)
        if self._lockstep:
            self.every(0.1, self._ask_at_step_end)
        else:
            self._models.follow(_MODEL_PERIOD)
            self.subscribe(msg.Decision, "decision", self._on_decision)
            self.subscribe(JointState, "dither", self._on_dither)
            self.every(1 / self._settings.rate, self._watch)
            self.every(0.25, self._look_for_player)

    def refresh_status(self) -> None:
        self.status.ready = self._inputs.connected([self._wiring.lead]) and self._requests.connected
        self.status.values = {"steering": not self._reason, "lost_axes": self._lost}
        self.status.problems = [
            self._reason and f"commands neutral: {self._reason}",
            ", ".join(self._lost) and f"cannot hold {', '.join(self._lost)}",
            self._models.problem,
            self._requests.problem,
        ]

    def on_peer(self, status: Status) -> None:
        if self._lockstep:
            self._ask_at_step_end()

    def close(self) -> None:
        self._output.end_on(self._neutral)
        super().close()

    def _read_clock(self) -> int:
        if not self._lockstep and (now := self._clock.catch_up()) != self._now:
            self._now, self._clock_moved_at = now, self.uptime
        return self._now

    def _age(self, stamp: float) -> float:
        """In seconds. What came before the clock was set back is old too."""
        return abs(self._now - stamp) / SECOND

    def _on_request(self, wanted: Floats, stamp: int) -> None:
        now = self._read_clock()
        self._wanted, self._wanted_at = wanted, stamp if self._lockstep else min(stamp or now, now)
        if self._lockstep and stamp == now:
            self._steer()

    def _on_decision(self, message: Any) -> None:
        if 0 <= message.speed_scale <= 1:
            self._advised = message.speed_scale

    def _on_dither(self, message: Any) -> None:
        offsets = np.array(message.effort)
        if offsets.shape == self._dither.shape and np.isfinite(offsets).all():
            self._dither, self._dither_at = offsets, Time.from_msg(message.header.stamp).nanoseconds

    def _on_message(self, topic: str, message: Any) -> None:
        try:
            readings = self._live.read(topic, message, self._read_clock())
        except RejectedError as error:
            self.drop(error.reason, f"'{topic}': {error}")
            return
        for reading in readings:
            if not self._take(reading):
                continue
            if self._lockstep:
                is_due = self._wanted_at == self._now
            else:  # A little early, so that a sensor at this very rate gets a command each time.
                is_due = self._age(self._steered_at) >= 0.8 / self._settings.rate
            if is_due:
                self._steer()

    def _take(self, reading: Reading) -> bool:
        """Keep what is new and possible in a reading, and tell whether it has a velocity."""
        signals = self._wiring.inputs[reading.topic].signals
        values = dict(zip((each.name for each in signals), reading.values, strict=True))
        velocity = {name: values[name] for name in self._axes if name in values}
        if velocity and self._lockstep:
            self._now = reading.stamp
        is_copy = (pace := self._paces[reading.topic]).last == reading.stamp
        pace.advance(reading.stamp)
        if is_copy or not all(abs(value) < IMPOSSIBLE_SPEED for value in velocity.values()):
            return False
        for name in values.keys() & self._measured.keys():
            if abs(values[name]) <= LARGEST_VALUE:
                self._measured[name] = values[name], self._now
        self._lateness |= dict.fromkeys(velocity, self._how_late(reading))
        return bool(velocity)

    def _how_late(self, reading: Reading) -> float:
        """In seconds: by its stamp, which allows for the latency, if that was ever on our clock."""
        if abs(waited := self._now - reading.stamp) < LONGEST_BACKLOG:
            self._on_our_clock.add(reading.topic)
        is_known = waited > 0 and reading.topic in self._on_our_clock
        return waited / SECOND if is_known else self._wiring.inputs[reading.topic].latency

    def _is_overdue(self, axis: str) -> bool:
        """A sensor that reports about once in a timeout would make the thrust cut in and out."""
        timeout, pace = self._settings.timeout, self._paces[self._wiring.velocities[axis].topic]
        patience = max(timeout, 1.5 * min(pace.usual / SECOND, timeout))
        return self._age(self._measured[axis][1]) > patience

    @property
    def _is_paused(self) -> bool:
        patience = max(self._settings.timeout, 1)
        return not self._lockstep and self.uptime - self._clock_moved_at > patience

    def _why_neutral(self) -> str:
        timeout = self._settings.timeout
        if self._player:
            return f"the velocity comes from a recording, which {self._player} plays"
        if objection := self._live.objection:
            return objection
        if self._is_paused:
            return "ROS time stands still"
        if self._age(self._wanted_at) > timeout:
            return f"no request on '{self._requests.topic}' from the last {timeout:g} s"
        if stale := [name for name in self._axes if self._is_overdue(name)]:
            return f"no new reading of {', '.join(stale)} in the last {timeout:g} s"
        if late := [name for name, seconds in self._lateness.items() if seconds > timeout]:
            cure = "if only its clock is behind, set `stamp: receive`"
            return f"the readings of {', '.join(late)} come over {timeout:g} s late; {cure}"
        if unknown := [name for name, (value, _) in self._measured.items() if math.isnan(value)]:
            return f"no value of {', '.join(unknown)}"
        if self._age(self._learner_at) > self._settings.model_timeout:
            return f"no model from the learner in the last {self._settings.model_timeout:g} s"
        return ""

    def _watch(self) -> None:
        self._read_clock()
        if reason := self._why_neutral():
            self._rest(reason)

    def _steer(self) -> None:
        advised = self.standing_advice(self._advised)
        self._speed_scale = eased(self._speed_scale, advised, self._age(self._steered_at))
        self._steered_at = self._now
        if reason := self._why_neutral():
            return self._rest(reason) if self._lockstep or not self._reason else None
        try:
            return self._step()
        except InputError as error:  # Such as limits that do not fit this model, but may the next.
            return self._rest(str(error))

    def _step(self) -> None:
        assert self._learner
        if self._controller is None:
            ends = (np.array([self._low, self._high]) - self._offset) * self._factor
            self._controller = Controller(self._learner, (ends.min(axis=0), ends.max(axis=0)))
        wanted = dict(zip(AXES, self._speed_scale * self._wanted, strict=True))
        down = self._wiring.frame == "frd"  # A request has z up, as everywhere in ROS.
        values = [value for value, _ in self._measured.values()]
        command = self._controller.step(
            [-wanted[name] if down and name in MIRRORED else wanted[name] for name in self._axes],
            values[: len(self._axes)],
            time=self._now / SECOND,
            attitude=self._live.attitude(self._now),
            context=values[len(self._axes) :] or None,
            age=list(self._lateness.values()),
        )
        if command.reason:
            return self._send(self._neutral, command.reason)
        dither = self._dither * (self._age(self._dither_at) < _DITHER_LIFE)
        raw = np.clip(command.thrust / self._factor + self._offset + dither, self._low, self._high)
        self._lost = list(command.lost)
        return self._send(raw, "")

    def _rest(self, reason: str) -> None:
        if self._controller:
            self._controller.reset()  # It did not command this, so it must start afresh.
        if not self._is_paused:  # The advice lapses in a pause, but the vehicle keeps its speed.
            self._speed_scale = self.standing_advice(self._advised)
        self._send(self._neutral, reason)

    def _send(self, commands: Floats, reason: str) -> None:
        self._output.publish(commands, self._now)
        if reason:
            self._lost = []
            if not self._reason:
                self.warn("neutral", f"commands neutral: {reason}")
        self._reason = reason

    def _look_for_player(self) -> None:
        topics = {self._wiring.velocities[name].topic for name in self._axes}
        names = {
            each.node_name
            for topic in map(self.node.resolve_topic_name, topics)
            for each in self.node.get_publishers_info_by_topic(topic)
        }
        self._player = next((name for name in _PLAYERS if name in names), "")

    def _ask_at_step_end(self) -> None:
        if all(
            name in self.peers and self.peers[name].step > self.status.step
            for name in ["learner"] + ["decision"] * self.configuration.decision.enabled
        ):
            self._models.ask()

    def _on_model(self, learner: DynamicsLearner) -> None:
        self._learner, self._learner_at = learner, self._read_clock()
        if self._controller:
            self._controller.learner = learner
        if self._lockstep:  # The step ends here, so that the next is flown on all that it taught.
            self._advised = advised_speed_scale(self.peers)
            upstream = self.peers["learner"]
            self.status.step, self.status.finished = upstream.step, upstream.finished
            self.publish_status()
