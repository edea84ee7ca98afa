"""The decision node's two uses of the classifier: trust in the model, and a user's own task."""

from collections import deque
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from uncertain_dynamics.checkpoints.archive import stored_array
from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier.run_length import Report
from uncertain_dynamics.classifier.shift_classifier import ShiftClassifier
from uncertain_dynamics.core.arrays import Floats, RejectedError, checked
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.decision.trust_loss import TrustLoss
from uncertain_dynamics.decision.trust_policy import Action, Advice, Policy
from uncertain_dynamics.decision.trust_scales import Scales

TRUST_CLASSES = ("untrusted", "trusted")
_SCORED_ROWS = 1000
_MOST_WAITING_ROWS = 10_000


def warm_up() -> None:
    """Compile the classifier's kernels, which takes seconds the first time after an install."""
    classifier, rows = ShiftClassifier(), np.linspace(-1, 1, 40).reshape(20, 2)
    for _ in range(2):
        classifier.learn_many(rows, rows[:, 0] > 0)
    classifier.predict_proba(rows)


class Task:
    """A classifier, and its scores on recent rows before it learnt them."""

    def __init__(self, settings: DecisionSettings, seed: int) -> None:
        self.classifier: ShiftClassifier | None = None
        self.experts = 0
        self._settings, self._seed = settings, seed
        self._recent: deque[tuple[bool, float]] = deque(maxlen=_SCORED_ROWS)

    def scores(self) -> dict[str, Any]:
        """Return the scores under their names in Metrics; none before the second batch."""
        if not self._recent:
            return {}
        accuracy, log_loss = np.mean(self._recent, axis=0).tolist()
        return {"decision_accuracy": accuracy, "decision_log_loss": log_loss}

    def state(self) -> State:
        """Return what a checkpoint needs."""
        return {"classifier": self.classifier.state() if self.classifier else None}

    def restore(self, state: State) -> None:
        """Take over a `state`."""
        if state["classifier"] is not None:
            self.classifier = ShiftClassifier.from_state(state["classifier"])

    def _new_classifier(self, classes: Sequence[str]) -> ShiftClassifier:
        return ShiftClassifier(classes, seed=self._seed, **self._settings.classifier.model_dump())

    def _learn(self, classifier: ShiftClassifier, rows: Floats, labels: Sequence[str]) -> Report:
        before = classifier.predict_proba(rows) if classifier.ready else None
        report = classifier.learn_many(rows, labels)
        self.classifier, self.experts = classifier, len(report.weights)
        if before is not None:
            truth = np.array([classifier.classes.index(label) for label in labels])
            before = np.pad(before, ((0, 0), (0, len(classifier.classes) - before.shape[1])))
            losses = -np.log(np.maximum(before[np.arange(len(truth)), truth], 1e-12))
            self._recent.extend(zip(before.argmax(axis=1) == truth, losses, strict=True))
        return report


class TrustTask(Task):
    """Learns where, in velocity and thrust, the dynamics model is within tolerance now."""

    classifier: ShiftClassifier

    def __init__(
        self, settings: DecisionSettings, seed: int, n_velocities: int, n_thrusters: int
    ) -> None:
        super().__init__(settings, seed)
        if len(settings.trust.absolute_tolerance) not in (0, 1, n_velocities):
            raise InputError(f"give decision.trust.absolute_tolerance 1 or {n_velocities} values")
        self.policy = Policy(settings.trust)
        self.last_label: bool | None = None
        self._sizes = n_velocities, n_thrusters
        self._scales = Scales.blank(sum(self._sizes), n_velocities)
        self._loss = TrustLoss(settings.trust.batch_size)
        self._rows: list[Floats] = []
        self._labels: list[str] = []
        # The first samples show little of the range, so the grid is laid over the scaled box.
        box = np.random.default_rng(0).uniform(-1, 1, (1000, sum(self._sizes)))
        self.classifier = self._new_classifier(TRUST_CLASSES).fit_features(box)

    def features(self, inputs: Floats) -> Floats:
        """Scale (..., velocities + thrusters) as the classifier takes them."""
        return self._scales.features(inputs)

    def observe(
        self, velocity: Any, thrust: Any, measured: Any, predicted: Any | None
    ) -> tuple[Advice, Report | None]:
        """Advise on a sample, then learn from it. `predicted` is None while there is no model."""
        axes, thrusters = self._sizes
        parts = (
            checked("velocity", velocity, axes, (1,)),
            checked("thrust", thrust, thrusters, (1,)),
        )
        inputs, measured = np.concatenate(parts), checked("measurement", measured, axes, (1,))
        if predicted is not None:
            predicted = checked("acceleration", predicted, axes, (1,))
        self._scales.add(inputs, measured)
        if predicted is None:
            return self.policy.unknown("the learner is not ready"), None
        row, settings = self.features(inputs), self._settings.trust
        if self.classifier.ready:
            advice = self.policy.advise(float(self.classifier.predict_proba(row[None])[0, 1]))
        else:
            advice = self.policy.unknown("too few predictions have been checked")
        tolerance = settings.absolute_tolerance or self._scales.tolerance(
            settings.relative_tolerance
        )
        self.last_label = bool(np.all(np.abs(measured - predicted) <= tolerance))
        self._rows.append(row)
        self._labels.append(TRUST_CLASSES[self.last_label])
        if len(self._rows) < settings.batch_size:
            return advice, None
        rows, labels, self._rows, self._labels = self._rows, self._labels, [], []
        report = self._learn(self.classifier, np.array(rows), labels)
        return advice, self._loss.judge(report, labels.count(TRUST_CLASSES[True]) / len(labels))

    def state(self) -> State:
        return super().state() | {
            "scales": asdict(self._scales),
            "rows": np.reshape(self._rows, (-1, sum(self._sizes))),
            "labels": list(self._labels),
            "trusted_shares": np.array(self._loss.shares),
            "action": int(self.policy.action),
            "alarm_left": self.policy.alarm_left,
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        arrays = {
            name: stored_array(state["scales"], name, *blank.shape)
            for name, blank in asdict(self._scales).items()
            if name != "count"
        }
        self._scales = Scales(**arrays, count=int(state["scales"]["count"]))
        self._labels = list(state["labels"])
        self._rows = list(stored_array(state, "rows", len(self._labels), sum(self._sizes)))
        self._loss.shares.extend(stored_array(state, "trusted_shares", None).tolist())
        self.policy.action, self.policy.alarm_left = Action(state["action"]), state["alarm_left"]


class ExternalTask(Task):
    """Learns a user's batches. Without configured classes, it waits until it has seen two."""

    def __init__(self, settings: DecisionSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._waiting = np.empty((0, 0))
        self._waiting_labels: list[str] = []
        if settings.classes:
            self.classifier = self._new_classifier(settings.classes)

    def learn(self, rows: Floats, labels: Sequence[str]) -> Report | None:
        """Learn (n, features) rows, or raise InputError and change nothing."""
        if len(rows) != len(labels) or not len(rows):
            raise RejectedError("wrong_size", f"it has {len(rows)} rows for {len(labels)} labels")
        if self.classifier is not None:
            return self._learn(self.classifier, rows, labels)
        rows = checked("features", rows, self._waiting.shape[1] or rows.shape[1], (2,))
        if self._waiting_labels:
            rows, labels = np.vstack([self._waiting, rows]), [*self._waiting_labels, *labels]
        if len(set(labels)) < 2:
            self._waiting = rows[-_MOST_WAITING_ROWS:]
            self._waiting_labels = list(labels[-_MOST_WAITING_ROWS:])
            return None
        report = self._learn(self._new_classifier(sorted(set(labels))), rows, labels)
        self._waiting, self._waiting_labels = np.empty((0, 0)), []
        return report

    def state(self) -> State:
        return super().state() | {"rows": self._waiting, "labels": self._waiting_labels}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._waiting_labels = list(state["labels"])
        self._waiting = stored_array(state, "rows", len(self._waiting_labels), None)
