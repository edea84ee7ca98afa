"""Scores a classifier one batch ahead: each batch is predicted, and only then learnt."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.classifier.run_length import Report
from uncertain_dynamics.classifier.shift_classifier import ShiftClassifier
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError

_BINS = 10
_LEAST_PROBABILITY = 1e-15


def accuracy(probabilities: Floats, labels: Labels) -> float:
    """Return the share of rows, (n, classes), whose likeliest class is the label."""
    return float((probabilities.argmax(axis=1) == labels).mean())


def log_loss(probabilities: Floats, labels: Labels) -> float:
    """Return the mean of -log p(label), in nats."""
    given = probabilities[np.arange(len(labels)), labels]
    return float(-np.log(np.maximum(given, _LEAST_PROBABILITY)).mean())


def calibration_error(probabilities: Floats, labels: Labels) -> float:
    """Return the ECE over ten equal bins: of the likeliest class, or of the second of two.

    With two classes this is the stricter measure, since a bias towards one does not cancel.
    """
    two = probabilities.shape[1] == 2
    judged = np.ones_like(labels) if two else probabilities.argmax(axis=1)
    claimed = probabilities[np.arange(len(labels)), judged]
    bins = np.minimum(claimed * _BINS, _BINS - 1).astype(np.intp)
    return float(np.abs(np.bincount(bins, claimed - (judged == labels))).sum() / len(labels))


def in_batches(inputs: Floats, labels: Labels, rows: int) -> list[tuple[Floats, Labels]]:
    """Cut a stream into batches. The last may be short."""
    return [(inputs[at : at + rows], labels[at : at + rows]) for at in range(0, len(labels), rows)]


@dataclass(frozen=True)
class StreamResult:
    """A classifier's run over a stream. Only `reports` includes the `warm_up` batches."""

    warm_up: int
    probabilities: list[Floats]
    labels: list[Labels]
    reports: list[Report]

    @property
    def accuracies(self) -> Floats:
        """The accuracy on each scored batch."""
        return np.array(list(map(accuracy, self.probabilities, self.labels)))

    @property
    def alarms(self) -> list[int]:
        """The batches that raised an alarm, counted from 0."""
        return [index for index, report in enumerate(self.reports) if report.shifted]

    def scores(self) -> dict[str, float]:
        """Return `accuracy`, `log_loss` and `ece` over all scored rows."""
        return pooled_scores([self])

    def against_baseline(self, batches: Sequence[tuple[Floats, Labels]]) -> tuple[float, bool]:
        """Return the accuracy of the last batch's commonest label, and if the run clearly wins."""
        guesses = [np.bincount(labels).argmax() for _, labels in batches[self.warm_up - 1 : -1]]
        guessed = [labels == guess for labels, guess in zip(self.labels, guesses, strict=True)]
        gains = [
            (each.argmax(axis=1) == labels).astype(int) - hits
            for each, labels, hits in zip(self.probabilities, self.labels, guessed, strict=True)
        ]
        # Two standard errors, by rows or by batches: in a sorted table a batch errs as a whole.
        totals = np.array([gain.sum() for gain in gains])
        variance = max(np.count_nonzero(np.concatenate(gains)), len(totals) * totals.var())
        return float(np.concatenate(guessed).mean()), bool(totals.sum() > 2 * np.sqrt(variance))

    def rows(self) -> list[dict[str, Any]]:
        """Return one record for each batch."""
        unscored = [None] * self.warm_up
        losses = map(log_loss, self.probabilities, self.labels)
        batches = zip(
            self.reports, [*unscored, *self.accuracies.tolist()], [*unscored, *losses], strict=True
        )
        return [
            {
                "batch": index,
                "accuracy": hits,
                "log_loss": loss,
                "experts": len(report.weights),
                "shift_probability": report.shift_probability,
                "alarm": int(report.shifted),
                "onset": index - report.batches_ago,
            }
            for index, (report, hits, loss) in enumerate(batches)
        ]


def pooled_scores(runs: Iterable[StreamResult]) -> dict[str, float]:
    """Return `accuracy`, `log_loss` and `ece` over the scored rows of all runs together."""
    runs = list(runs)
    probabilities = np.concatenate([batch for run in runs for batch in run.probabilities])
    labels = np.concatenate([batch for run in runs for batch in run.labels])
    scores = {"accuracy": accuracy, "log_loss": log_loss, "ece": calibration_error}
    return {name: score(probabilities, labels) for name, score in scores.items()}


def score_stream(
    classifier: ShiftClassifier,
    batches: Sequence[tuple[Floats, Labels]],
    warm_up: int = 1,
    on_batch: Callable[[], object] = lambda: None,
) -> StreamResult:
    """Run a fresh classifier over batches whose labels are indices into its classes.

    The first `warm_up` batches fix the features, and are learnt but not scored.
    """
    if len(batches) <= warm_up:
        raise InputError(
            f"the warm-up of {warm_up} takes all {len(batches)} batches, and leaves none to score; "
            "use smaller batches or a shorter warm-up"
        )
    classifier.fit_features(np.concatenate([inputs for inputs, _ in batches[:warm_up]]))
    names = np.array(classifier.classes, dtype=object)
    run = StreamResult(warm_up, [], [], [])
    for index, (inputs, labels) in enumerate(batches):
        if index >= warm_up:
            run.probabilities.append(classifier.predict_proba(inputs))
            run.labels.append(labels)
        run.reports.append(classifier.learn_many(inputs, names[labels]))
        on_batch()
    return run
