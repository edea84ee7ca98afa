"""The navigator node: the vehicle's topics and the learner's model in, `~/odom` out."""

from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.model.terms import AXES
from uncertain_dynamics.navigation.filter import NavigationState
from uncertain_dynamics.navigation.navigator import Navigator
from uncertain_dynamics.navigation.rows import Row, Rows
from uncertain_dynamics.nodes.parts.inputs import Inputs
from uncertain_dynamics.nodes.parts.model_feed import ModelFeed
from uncertain_dynamics.nodes.runtime.shell import Shell, set_stamp
from uncertain_dynamics.signals.attitude import quaternion_of
from uncertain_dynamics.signals.live import LiveReadings
from uncertain_dynamics.signals.types import SECOND
from uncertain_dynamics.signals.wiring import Wiring

_UNKNOWN = 1e6  # the variance of what is not estimated
_COASTING = 2.0  # s without a reading that are worth a warning
_MODEL_PERIOD = 3.0  # s between two copies of the model and its health; each costs a checkpoint


class NavigatorNode(Shell):
    """A thin shell around Navigator. The learner never hears from it."""

    NAME = "navigator"
    UPSTREAM = "replay"
    NEEDS_CLOCK = True
    SETTINGS = ("navigator",)

    def __init__(self) -> None:
        super().__init__()
        configuration = self.configuration
        self._settings, self._wiring = configuration.navigator, Wiring(configuration)
        learner = DynamicsLearner.for_signals(
            configuration.signal_description(), configuration.learner, configuration.seed
        )
        if not learner.axes:
            raise InputError(f"odometry needs velocities that are named from {', '.join(AXES)}")
        learner.warm_up()
        self._navigator, self._axes = Navigator(learner), learner.axes
        self._slots = [AXES.index(name) for name in learner.axes]
        self._live = LiveReadings(self._wiring)
        self._rows = Rows(self._wiring, self._settings.rate)
        self._state: NavigationState | None = None
        self._rejected = 0
        self._stepped_to = 0
        self._before_silence: Navigator | None = None
        self._publisher = self.publisher(Odometry, "~/odom", 100)
        self._inputs = Inputs(self, self._wiring, self._on_message)
        self._depth: float | None = None  # the latest that no step has taken
        if topic := self._settings.depth_topic:
            self.subscribe(PoseWithCovarianceStamped, topic, self._on_depth)
        self._models = ModelFeed(self, self._on_model)
        self._models.follow(_MODEL_PERIOD)
        if not configuration.source:  # A replay's time does not pass with the clock.
            self.every(1 / self._settings.rate, self._coast_in_silence)

    def refresh_status(self) -> None:
        state, learner = self._state, self._navigator.learner
        coasted = dict(zip(self._axes, state.coasted.tolist(), strict=True)) if state else {}
        longest = max(coasted.values(), default=0.0)
        self.status.ready = self._inputs.heard_any or self._inputs.connected([self._wiring.lead])
        self.status.values = {
            "coasted_seconds": round(longest, 2),
            "velocity_std": float(np.sqrt(state.covariance.diagonal().max())) if state else 0.0,
            "rejected_readings": self._rejected,
            "late_readings": self._rows.late,
            "model_version": learner.model_version,
        }
        problems = [self._models.problem]
        if longest > _COASTING:
            axes = ", ".join(name for name, seconds in coasted.items() if seconds > _COASTING)
            problems.append(f"coasting for {longest:.0f} s without a reading of {axes}")
        if not learner.ready:
            problems.append("no model yet, so a dropout holds the last velocity")
        if unknown := self._rows.unknown:
            problems.append(f"no odometry without a value of {', '.join(unknown)}")
        self.status.problems = problems

    def _on_message(self, topic: str, message: Any) -> None:
        now = self.node.get_clock().now().nanoseconds
        try:
            readings = self._live.read(topic, message, now)
        except RejectedError as error:
            readings = []
            if error.reason != "invalid":  # That is a dropout, which is what the node is for.
                self.drop(error.reason, f"'{topic}': {error}")
        for reading in readings:
            self._step(self._rows.push(reading, now), now)
        self.count_handled()

    def _on_depth(self, message: Any) -> None:
        self._depth = message.pose.pose.position.z

    def _coast_in_silence(self) -> None:
        now = self.node.get_clock().now().nanoseconds
        self._step(self._rows.presume(now), now)

    def _undo_pause(self, row: Row) -> None:
        """If a silence turns out to be a pause of the source, the vehicle did not move in it."""
        if row.presumed:
            self._before_silence = self._before_silence or self._navigator.copy()
        else:
            if self._before_silence and row.stamp < self._stepped_to:
                self._before_silence.learner = self._navigator.learner
                self._navigator = self._before_silence
            self._before_silence = None
        self._stepped_to = row.stamp

    def _step(self, row: Row | None, now: int) -> None:
        if row is None:
            return
        self._undo_pause(row)
        attitude = self._live.attitude(now)
        depth, self._depth = self._depth, None
        with self.dropping():
            self._state = self._navigator.step(
                row.velocity,
                row.thrust,
                time=row.stamp / SECOND,
                attitude=attitude,
                context=row.context,
                depth=depth,
                age=row.age,
            )
            self._rejected += int(self._state.rejected.sum())
            self._publisher.publish(self._odometry(row.stamp, self._state))
            self.sent += 1

    def _odometry(self, stamp: int, state: NavigationState) -> Any:
        message = Odometry(child_frame_id=self._settings.child_frame_id)
        message.header.frame_id = self._settings.frame_id
        set_stamp(message.header.stamp, stamp)
        twist, pose, velocity = message.twist.twist, message.pose.pose, np.zeros(6)
        velocity[self._slots] = state.velocity
        for vector, values in (
            (twist.linear, velocity[:3]),
            (twist.angular, velocity[3:]),
            (pose.position, state.position),
        ):
            vector.x, vector.y, vector.z = values.tolist()
        turn = pose.orientation
        turn.w, turn.x, turn.y, turn.z = quaternion_of(tuple(state.attitude.tolist()))
        of_twist, of_pose = _UNKNOWN * np.array([np.eye(6)] * 2)
        of_twist[np.ix_(self._slots, self._slots)] = state.covariance
        unmodelled = np.diag([_UNKNOWN * (name not in self._axes) for name in AXES[:3]])
        of_pose[:3, :3] = state.position_covariance + unmodelled
        message.twist.covariance, message.pose.covariance = of_twist.ravel(), of_pose.ravel()
        return message

    def _on_model(self, learner: DynamicsLearner) -> None:
        if learner.ready:  # One that has started afresh has nothing better than what is here.
            self._navigator.learner = learner
