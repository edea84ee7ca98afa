"""The monitor node: `metrics` for rqt_plot, and `/diagnostics`."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Float64

from uncertain_dynamics import msg
from uncertain_dynamics.evaluation.live_scores import R2_FLOOR, LiveScores
from uncertain_dynamics.nodes.parts.diagnostics import Diagnostics
from uncertain_dynamics.nodes.parts.held_out import HeldOut
from uncertain_dynamics.nodes.runtime.shell import Shell, set_stamp
from uncertain_dynamics.nodes.runtime.status import Status, total_dropped


class MonitorNode(Shell):
    """Scores the predictions. It publishes from the start: rqt_plot adds only existing topics."""

    NAME = "monitor"
    UPSTREAM = "learner"
    SETTINGS = ("monitor",)

    def __init__(self) -> None:
        super().__init__()
        settings = self.configuration.monitor
        self._scores = LiveScores(len(self.configuration.velocities), settings.window)
        self._held_out = HeldOut(self) if settings.test_file else None
        self._diagnostics = Diagnostics(self.node.get_namespace())
        self._metrics = self.publisher(msg.Metrics, "metrics", 10)
        # `decision` has the samples' stamps, which rqt_plot hides when they go back.
        self._advice = self.publisher(Float64, "advised_speed_scale", 10)
        self._reports = self.publisher(DiagnosticArray, "/diagnostics", 10)
        (self._subscription,) = self.subscribe_to_predictions(self._on_prediction)
        self._alarm_probability = 0.0
        self.node.create_subscription(msg.Shift, "shift", self._on_shift, 10)
        self.every(1 / settings.rate, self._publish_metrics)
        self.every(1.0, self._publish_diagnostics)

    def refresh_status(self) -> None:
        self.status.ready = self._subscription.get_publisher_count() > 0
        overall = self._scores.overall
        self.status.values = {
            "predictions": self._scores.samples,
            "mse": overall.mse,
            "r2": overall.r2,
            "cumulative_mse": overall.cumulative_mse,
            "recent_r2": self._scores.recent().get("r2"),
        } | (self._held_out.scores if self._held_out else {})

    def on_peer(self, status: Status) -> None:
        self._diagnostics.note(status)

    def is_idle(self) -> bool:
        # The last word on a source is the final model's held-out score.
        learner = self.peers.get("learner")
        if self._held_out is None or learner is None or not learner.finished:
            return True
        return self._held_out.is_current

    def _on_prediction(self, message: Any) -> None:
        self._scores.count(message.accepted)
        if message.ready:
            measured = message.sample.acceleration
            self._scores.score(measured, message.acceleration, message.std, message.uncertainty)

    def _on_shift(self, message: Any) -> None:
        # Statuses come a few times a second, and could miss the peak.
        if 0 <= message.probability <= 1:
            self._alarm_probability = max(self._alarm_probability, message.probability)

    def _publish_metrics(self) -> None:
        recent = self._scores.recent()
        learner, decision = (
            self.peers[name].values if name in self.peers else {}
            for name in ("learner", "decision")
        )
        alarm, self._alarm_probability = self._alarm_probability, 0.0
        message = msg.Metrics(
            samples=self._scores.samples,
            dropped=sum(total_dropped([self.status, *self.peers.values()]).values()),
            accepted_fraction=self._scores.accepted / max(self._scores.samples, 1),
            training_seconds=learner.get("training_seconds", 0.0),
            cumulative_mse=self._scores.overall.cumulative_mse,
            shift_probability=max(
                alarm,
                learner.get("shift_probability", 0.0),
                decision.get("decision_shift_probability", 0.0),
            ),
            has_decision_scores="decision_accuracy" in decision,
            decision_accuracy=decision.get("decision_accuracy", 0.0),
            decision_log_loss=decision.get("decision_log_loss", 0.0),
            experts=decision.get("experts", 0),
            has_scores=bool(recent),
            **(recent or {"axis_r2": [0.0] * len(self.configuration.velocities)}),
        )
        if self._held_out and (held_out := self._held_out.scores):
            message.has_test_scores = True
            message.test_mse = held_out["test_mse"]
            message.test_r2 = max(held_out["test_r2"], R2_FLOOR)
        # rqt_plot hides stamps that go back, as simulated time does on a loop or a reset.
        set_stamp(message.header.stamp, time.time_ns())
        self._metrics.publish(message)
        if "speed_scale" in decision:
            self._advice.publish(Float64(data=self.standing_advice(decision["speed_scale"])))

    def _publish_diagnostics(self) -> None:
        message = DiagnosticArray(status=self._diagnostics.report())
        message.header.stamp = self.node.get_clock().now().to_msg()
        self._reports.publish(message)
