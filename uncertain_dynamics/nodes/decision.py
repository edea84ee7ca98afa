"""The decision node: advice from the learner's errors, or a user's own classification task."""

from pathlib import Path
from typing import Any

import numpy as np

from uncertain_dynamics import msg, srv
from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
from uncertain_dynamics.checkpoints.codec import encode
from uncertain_dynamics.checkpoints.folder import require_match
from uncertain_dynamics.classifier.run_length import Report
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.decision.migrations import MIGRATIONS
from uncertain_dynamics.decision.standing_fault import StandingFault, ThrusterHealth
from uncertain_dynamics.decision.tasks import TRUST_CLASSES, ExternalTask, Task, TrustTask, warm_up
from uncertain_dynamics.decision.trust_policy import Advice
from uncertain_dynamics.nodes.parts.alarms import Alarms
from uncertain_dynamics.nodes.parts.model_store import ModelStore
from uncertain_dynamics.nodes.runtime.messages import flat, rows
from uncertain_dynamics.nodes.runtime.services import serve
from uncertain_dynamics.nodes.runtime.shell import LATCHED, Shell

_KIND = "decision task"
_IDLE_PERIOD = 0.5  # seconds
_ROWS_AT_ONCE = 1000


class DecisionNode(Shell):
    """A ShiftClassifier on one task. It only advises, and commands no thruster."""

    NAME = "decision"
    UPSTREAM = "learner"
    SETTINGS = ("decision", "seed", "checkpoint")

    def __init__(self) -> None:
        super().__init__()
        self._settings = self.configuration.decision
        # The topics come first, so that inputs wait in their queues while the model compiles.
        self._subscriptions = self.subscribe_to_predictions(
            self._on_prediction, by_rollout=self._settings.task == "trust"
        )
        if self._settings.task == "external":
            # Labels are rare and costly, so none may be lost.
            self.subscribe(msg.LabeledBatch, "labeled_batch", self._on_batch, reliable=True)
        self._publisher = self.publisher(msg.Decision, "decision")
        self._alarms = Alarms(self)
        self._store = ModelStore(self, fresh=self._fresh, load=self._load, dump=self._dump)
        warm_up()
        self._fault = StandingFault(self._settings.trust)
        self._heard_at: float | None = None
        self._action, self._speed_scale = "UNKNOWN", 0.0
        self._pause = self.worker()
        serve(self.node, srv.Classify, "classify", self._classify)
        if self._settings.task == "trust":
            self.node.create_subscription(msg.Shift, "shift", self._on_shift, 10)
            self.node.create_subscription(msg.Health, "health", self._on_health, LATCHED)
            self.every(_IDLE_PERIOD, self._say_if_idle)

    def refresh_status(self) -> None:
        self.status.ready = any(each.get_publisher_count() for each in self._subscriptions)
        self.status.problems = [self._store.problem]
        self.status.values = self._store.model.scores() | {
            "action": self._action,
            "speed_scale": self._speed_scale,
            "experts": self._store.model.experts,
            "decision_alarms": self._alarms.count,
            "decision_shift_probability": self._alarms.probability,
        }

    def close(self) -> None:
        self._store.save_at_shutdown()
        super().close()

    def _fresh(self) -> Task:
        settings = self.configuration
        if self._settings.task == "external":
            return ExternalTask(self._settings, settings.seed)
        sizes = len(settings.velocities), len(settings.thrusters)
        return TrustTask(self._settings, settings.seed, *sizes)

    def _description(self) -> dict[str, Any]:
        if self._settings.task == "trust":
            return {"task": "trust"} | self.configuration.signal_description()
        return {"task": "external", "classes": list(self._settings.classes)}

    def _dump(self, task: Task) -> bytes:
        return pack(_KIND, {"description": self._description(), "task": encode(task)})

    def _load(self, file: Path) -> Task:
        stored = read_checkpoint(file, _KIND, lambda state: dict(state["description"]))
        require_match(file, stored, self._description())
        fresh = self._fresh()
        return read_checkpoint(file, _KIND, lambda state: fresh.resumed(state["task"]), MIGRATIONS)

    def _on_prediction(self, message: Any) -> None:
        if isinstance(task := self._store.model, TrustTask):
            sample, predicted = message.sample, message.acceleration if message.ready else None
            advice, report = task.observe(
                sample.velocity, sample.thrust, sample.acceleration, predicted, message.std
            )
            self._heard_at = self.uptime
            self._advise(message.header.stamp, advice)
            self._note(message.header, report)

    def _on_shift(self, message: Any) -> None:
        if message.source == "learner" and isinstance(task := self._store.model, TrustTask):
            task.policy.alarm()

    def _on_health(self, message: Any) -> None:
        estimates = zip(
            message.thrusters, message.effectiveness, message.effectiveness_std, strict=False
        )
        thrusters = [
            ThrusterHealth(*estimate, named=message.fault and index == message.thruster)
            for index, estimate in enumerate(estimates)
        ]
        summary = message.summary if message.fault else ""
        acknowledged = message.fault and message.acknowledged
        self._fault.update(summary, acknowledged, thrusters, message.cause == "external")

    def _say_if_idle(self) -> None:
        timeout = self.configuration.sample_timeout
        idle = self._heard_at is None or self.uptime - self._heard_at > timeout
        if idle and isinstance(task := self._store.model, TrustTask):
            self._advise(
                self.node.get_clock().now().to_msg(), task.policy.unknown("no recent input")
            )

    def _advise(self, stamp: Any, advice: Advice) -> None:
        advice = self._fault.applied_to(advice)
        trusted, self._action = advice.probability, advice.action.name
        self._speed_scale = advice.speed_scale
        message = msg.Decision(
            classes=TRUST_CLASSES,
            probabilities=[] if trusted is None else [1 - trusted, trusted],
            action=int(advice.action),
            speed_scale=advice.speed_scale,
            reason=advice.reason,
        )
        message.header.stamp = stamp
        self._publisher.publish(message)

    def _on_batch(self, message: Any) -> None:
        task = self._store.model
        assert isinstance(task, ExternalTask)
        with self.dropping("a labelled batch: "):
            features = rows("features", message.features, message.n_features)
            self._note(message.header, task.learn(features, message.labels))

    def _note(self, header: Any, report: Report | None) -> None:
        self._store.changed = True
        if report is not None:
            self._alarms.note(header, report.shift_probability)
            if report.shifted:
                self._alarms.raise_alarm(report.batches_ago)

    async def _classify(self, request: Any, response: Any) -> None:
        task = self._store.model
        if task.classifier is None or not task.classifier.ready:
            raise InputError("the classifier is not ready: it has not learnt a batch yet")
        features = rows("features", request.features, task.classifier.n_features or 0)
        # In parts, so that a large request does not hold up the advice.
        parts = [np.empty((0, len(task.classifier.classes)))]
        for first in range(0, len(features), _ROWS_AT_ONCE):
            parts.append(task.classify(features[first : first + _ROWS_AT_ONCE]))
            await self._pause.run(lambda: None)
        response.classes = [str(name) for name in task.classifier.classes]
        response.probabilities = flat(np.concatenate(parts))
