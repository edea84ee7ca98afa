"""Compiled measures of the experts' latent means. Arrays of them end in (classes, n).

`targets` and `noise` are those of a `Likelihood`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.classifier.dirichlet import Labels
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, inlined

_LEAST_FREQUENCY = 0.02
_RUN_ACCURACY = 0.8


@inlined
def _frequency(latent: float, targets: Floats, noise: Floats) -> float:
    """Return the class frequency at which plenty of data would give this latent mean."""
    latent = min(max(latent, targets[0]), targets[1])
    above, below = (targets[1] - latent) * noise[0], (latent - targets[0]) * noise[1]
    return float(below / (above + below))


@entry_point
def views(means: Floats, steady: Floats, recent: Floats, bias: Floats) -> tuple[Floats, Floats]:
    """Mix (experts + 1, classes, m) means under two sets of log weights; the last stays alone.

    Returns (3, classes, m), and the normalised `steady` weights. `bias` is added to both sets.
    """
    flat, weights = means.reshape(len(means), -1), np.zeros((3, len(means)))
    weights[2, -1] = 1.0
    for view, scores in enumerate((steady + bias, recent + bias)):
        greatest = scores.max()
        for expert, score in enumerate(scores):
            weights[view, expert] = math.exp(score - greatest)
    mixed = np.zeros((3, flat.shape[1]))
    for view in range(3):
        total = weights[view].sum()
        for expert in range(len(means)):
            weights[view, expert] = weight = weights[view, expert] / total
            for index in range(flat.shape[1]):
                mixed[view, index] += weight * flat[expert, index]
    return mixed.reshape(3, *means.shape[1:]), weights[0, :-1]


@entry_point
def distances(
    latents: Floats, reference: Floats, skipped: NDArray[np.bool_], targets: Floats, noise: Floats
) -> Floats:
    """Return half the squared distance of each expert's frequencies from those of `reference`."""
    squares = np.zeros(len(latents))
    for label in range(len(reference)):
        for row in range(len(skipped)):
            if not skipped[row]:
                usual = _frequency(reference[label, row], targets, noise)
                for expert in range(len(latents)):
                    frequency = _frequency(latents[expert, label, row], targets, noise)
                    squares[expert] += 0.5 * (frequency - usual) ** 2
    return squares


@entry_point
def dispersion(latents: Floats, labels: Labels, targets: Floats, noise: Floats) -> float:
    """Return how much more the labels scatter about the latents than the noise says."""
    n_classes, scatter, expected = len(latents), 0.0, 0.0
    for label in range(n_classes):
        for row in range(len(labels)):
            own = 1 if labels[row] == label else 0
            scatter += ((targets[own] - latents[label, row]) / noise[own]) ** 2
            expected += 1 / noise[own]
    # One label moves every class's target, but the GPs take them for independent.
    return scatter / expected * n_classes / (n_classes - 1)


@entry_point
def is_a_known_run(latents: Floats, labels: Labels) -> bool:
    """Whether a batch lacks a class, and the latents classify it well."""
    absent, hits = np.ones(len(latents), np.bool_), 0
    for row, label in enumerate(labels):
        absent[label] = False
        hits += latents[:, row].argmax() == label
    return bool(absent.any() and hits / len(labels) >= _RUN_ACCURACY)


@entry_point
def opinions(views: Floats, counts: Floats, targets: Floats, noise: Floats) -> Floats:
    """Return (n, classes, 6) from a `Calibrator`'s three views and its two counts of each class."""
    _, n_classes, n_rows = views.shape
    found = np.empty((n_rows, n_classes, 6))
    for label in range(n_classes):
        short_rate = math.log(counts[0, label] + 1 / n_classes)
        long_rate = math.log(counts[1, label] + 1 / n_classes)
        for row in range(n_rows):
            steady, these = views[0, label, row], found[row, label]
            these[0] = steady
            these[1] = views[1, label, row] - steady
            these[2] = views[2, label, row] - steady
            # A latent is nearly linear in the frequency, where the softmax wants its logarithm.
            these[3] = math.log(_frequency(steady, targets, noise) + _LEAST_FREQUENCY) - steady
            these[4], these[5] = short_rate, long_rate
    return found
