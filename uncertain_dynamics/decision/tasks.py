"""The decision node's two uses of the classifier: trust in the model, and a user's own task."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from uncertain_dynamics.checkpoints.codec import Known, State, Stored, decode, given, shaped
from uncertain_dynamics.classifier.run_length import Report
from uncertain_dynamics.classifier.shift_classifier import ShiftClassifier
from uncertain_dynamics.core.arrays import Floats, RejectedError, checked
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.decision.task_settings import DecisionSettings
from uncertain_dynamics.decision.trust_loss import TrustLoss
from uncertain_dynamics.decision.trust_policy import Advice, Policy
from uncertain_dynamics.decision.trust_scales import Scales

TRUST_CLASSES = ("untrusted", "trusted")
_FAR = 2.0  # tolerances; an error beyond this does not wait for the classifier
_MEAN_ABSOLUTE = 0.8  # error of a normal variable, in deviations
_SCORED_ROWS = 1000
_MOST_WAITING_ROWS = 10_000
_BUILT_IN = {"preset", "concentration", "max_experts", "components"}  # to a stored classifier


def _resumed_classifier(state: State, known: Known) -> ShiftClassifier:
    chosen = known["settings"].classifier.model_dump(exclude_unset=True, exclude=_BUILT_IN)
    return ShiftClassifier.from_state(state | {"settings": state["settings"] | chosen})


_Classifier: TypeAlias = Annotated[
    ShiftClassifier, Stored(_resumed_classifier, ShiftClassifier.state)
]


def warm_up() -> None:
    """Compile the classifier's kernels, which takes seconds the first time after an install."""
    classifier, rows = ShiftClassifier(), np.linspace(-1, 1, 40).reshape(20, 2)
    for _ in range(2):
        classifier.learn_many(rows, rows[:, 0] > 0)
    classifier.predict_proba(rows)


@dataclass
class Task:
    """A classifier, the rows that wait for it, and its scores on rows before it learnt them."""

    settings: Annotated[DecisionSettings, given("settings")]
    seed: Annotated[int, given("seed")]
    classifier: _Classifier | None
    labels: list[str]
    rows: Annotated[Floats, shaped("labels", "inputs")]

    def __post_init__(self) -> None:
        self.experts = 0
        self._recent: deque[tuple[bool, float]] = deque(maxlen=_SCORED_ROWS)

    def scores(self) -> dict[str, Any]:
        """Return the scores under their names in Metrics; none before the second batch."""
        if not self._recent:
            return {}
        accuracy, log_loss = np.mean(self._recent, axis=0).tolist()
        return {"decision_accuracy": accuracy, "decision_log_loss": log_loss}

    def classify(self, rows: Floats) -> Floats:
        """Return the probability of each class, (n, classes). The classifier must be ready."""
        assert self.classifier
        return self.classifier.predict_proba(rows)

    def resumed(self, state: State, **known: Any) -> "Task":
        """Return the encoded task of a checkpoint, with this one's settings and sizes."""
        return decode(type(self), state, settings=self.settings, seed=self.seed, **known)

    def _new_classifier(self, classes: Sequence[str]) -> ShiftClassifier:
        return ShiftClassifier(classes, seed=self.seed, **self.settings.classifier.model_dump())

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


@dataclass(init=False)
class TrustTask(Task):
    """Learns where, in velocity and thrust, the model's rollouts are within tolerance now."""

    classifier: _Classifier
    scales: Scales
    policy: Policy
    loss: TrustLoss

    def __init__(
        self, settings: DecisionSettings, seed: int, n_velocities: int, n_thrusters: int
    ) -> None:
        n_inputs = n_velocities + n_thrusters
        super().__init__(settings, seed, None, [], np.empty((0, n_inputs)))
        if len(settings.trust.absolute_tolerance) not in (0, 1, n_velocities):
            raise InputError(f"give decision.trust.absolute_tolerance 1 or {n_velocities} values")
        self.scales = Scales.blank(n_inputs, n_velocities)
        self.policy, self.loss = Policy(settings.trust), TrustLoss(settings.trust)
        # The first samples show little of the range, so the grid is laid over the scaled box.
        box = np.random.default_rng(0).uniform(-1, 1, (1000, n_inputs))
        self.classifier = self._new_classifier(TRUST_CLASSES).fit_features(box)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.last_label: bool | None = None

    def resumed(self, state: State, **known: Any) -> Task:
        sizes = {"inputs": len(self.scales.low), "axes": len(self.scales.top_speed)}
        return super().resumed(state, trust=self.settings.trust, **sizes, **known)

    def classify(self, rows: Floats) -> Floats:
        """Take (n, velocities + thrusters). Beyond the ranges that were checked, trust fades."""
        rows = checked("features", rows, len(self.scales.low), (2,))
        trusted = super().classify(self.scales.features(rows))[:, 1] * self.scales.nearness(rows)
        return np.column_stack([1 - trusted, trusted])

    def observe(
        self, velocity: Any, thrust: Any, measured: Any, predicted: Any | None, std: Any = ()
    ) -> tuple[Advice, Report | None]:
        """Advise on a sample and its `Comparison`, then learn from it.

        `predicted` is None while there is no model, and `std` may be empty.
        """
        axes = len(self.scales.top_speed)
        parts = (
            checked("velocity", velocity, axes, (1,)),
            checked("thrust", thrust, len(self.scales.low) - axes, (1,)),
        )
        inputs, measured = np.concatenate(parts), checked("measurement", measured, axes, (1,))
        if predicted is None:
            return self.policy.unknown("the learner is not ready, or has no measured motion"), None
        predicted = checked("acceleration", predicted, axes, (1,))
        std = checked("std", std, axes, (1,)) if len(std) else np.zeros(axes)
        self.scales.add(inputs, measured)
        row, settings = self.scales.features(inputs), self.settings.trust
        error = self._in_tolerances(measured - predicted)
        if self.classifier.ready:
            if error > _FAR:
                self.policy.beware("the model has just been far off")
            elif self._in_tolerances(_MEAN_ABSOLUTE * std) > 1:
                self.policy.beware("the model is unsure of this motion")
            advice = self.policy.advise(float(self.classifier.predict_proba(row[None])[0, 1]))
        else:
            advice = self.policy.unknown("too few predictions have been checked")
        self.last_label = error <= 1
        self.rows = np.vstack([self.rows, row])
        self.labels.append(TRUST_CLASSES[self.last_label])
        if len(self.rows) < settings.batch_size:
            return advice, None
        rows, labels, self.rows, self.labels = self.rows, self.labels, self.rows[:0], []
        report = self._learn(self.classifier, rows, labels)
        return advice, self.loss.judge(report, labels.count(TRUST_CLASSES[True]) / len(labels))

    def _in_tolerances(self, error: Floats) -> float:
        """Return an error's size. As in the rollout score, one poor axis need not spoil it."""
        settings = self.settings.trust
        if settings.absolute_tolerance:
            return float(np.max(abs(error) / settings.absolute_tolerance))
        tolerance = self.scales.tolerance(settings.relative_tolerance)
        moves = tolerance > 0
        return float(np.mean(abs(error[moves]) / tolerance[moves])) if moves.any() else 0.0


@dataclass(init=False)
class ExternalTask(Task):
    """Learns a user's batches. Without configured classes, it waits until it has seen two."""

    def __init__(self, settings: DecisionSettings, seed: int) -> None:
        super().__init__(settings, seed, None, [], np.empty((0, 0)))
        if settings.classes:
            self.classifier = self._new_classifier(settings.classes)

    def learn(self, rows: Floats, labels: Sequence[str]) -> Report | None:
        """Learn (n, features) rows, or raise InputError and change nothing."""
        if len(rows) != len(labels) or not len(rows):
            raise RejectedError("wrong_size", f"it has {len(rows)} rows for {len(labels)} labels")
        if self.classifier is not None:
            return self._learn(self.classifier, rows, labels)
        rows = checked("features", rows, self.rows.shape[1] or rows.shape[1], (2,))
        if self.labels:
            rows, labels = np.vstack([self.rows, rows]), [*self.labels, *labels]
        if len(set(labels)) < 2:
            self.rows = rows[-_MOST_WAITING_ROWS:]
            self.labels = list(labels[-_MOST_WAITING_ROWS:])
            return None
        report = self._learn(self._new_classifier(sorted(set(labels))), rows, labels)
        self.rows, self.labels = np.empty((0, 0)), []
        return report
