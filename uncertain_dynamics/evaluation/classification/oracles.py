"""The paper's two oracles: single GPs that keep the rows themselves, and refit at each batch."""

from collections.abc import Sequence

import numpy as np

from uncertain_dynamics.classifier.dirichlet import Labels, Likelihood
from uncertain_dynamics.classifier.paper import wiski
from uncertain_dynamics.classifier.paper.ensemble import grid_frame
from uncertain_dynamics.classifier.settings import ClassifierSettings
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.evaluation.classification.prequential import accuracy

WINDOW = 5


@one_blas_thread
def oracle_accuracies(batches: Sequence[tuple[Floats, Labels]], window: int | None) -> Floats:
    """Return the accuracy on every batch but the first, of a GP on the `window` before it.

    None stands for all earlier batches. The labels are 0 and 1. The kernel is fitted once, to the
    first batch.
    """
    likelihood = Likelihood(2, ClassifierSettings.parse({}).concentration)
    first_inputs, first_labels = batches[0]
    frame = grid_frame(first_inputs)
    features = wiski.fitted_features(frame.standardise(first_inputs), first_labels, likelihood, 0)
    weights = [wiski.interpolate(frame.standardise(inputs)) for inputs, _ in batches]
    sums = [
        likelihood.statistics(features(each), labels)
        for each, (_, labels) in zip(weights, batches, strict=True)
    ]
    accuracies = []
    for index in range(1, len(batches)):
        oldest, *others = sums[max(0, index - window) if window else 0 : index]
        gp = wiski.GridGP(0, features, sum(others, oldest))
        accuracies.append(accuracy(gp.probabilities(weights[index]), batches[index][1]))
    return np.array(accuracies)
