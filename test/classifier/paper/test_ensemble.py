import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.classifier.dirichlet import Likelihood
from uncertain_dynamics.classifier.paper import ensemble as paper
from uncertain_dynamics.classifier.paper import wiski
from uncertain_dynamics.evaluation.classification.shift_streams import boundary, labelled, rotating

STREAM = labelled(rotating(boundary, 3, rows=15, batches=4, batches_per_step=2))


@pytest.mark.parametrize("prior", [None, lambda age: 0.5**age])
def test_the_ensemble_is_equation_1(prior):
    classifier = ShiftClassifier(preset="paper", prior=prior)
    for batch in STREAM:
        report = classifier.learn_many(*batch)

    likelihood, frame = Likelihood(2, 0.1), paper.grid_frame(STREAM[0][0])
    queries = np.random.default_rng(0).uniform(-1, 1, (9, 2))
    scores, predictions, kernels = [], [], set()
    for start, (inputs, labels) in enumerate(STREAM):
        features = wiski.fitted_features(frame.standardise(inputs), labels, likelihood, 0)
        kernels.add(features.table.tobytes())
        inputs, labels = map(np.concatenate, zip(*STREAM[start:], strict=True))
        weights = wiski.interpolate(frame.standardise(inputs))
        score = 0.0
        for targets, noise in zip(*likelihood.regression(labels), strict=True):
            covariance = features(weights) @ features(weights).T + np.diag(noise)
            score += multivariate_normal(cov=covariance).logpdf(targets)
            if len(labels) > 15:
                score -= multivariate_normal(cov=covariance[:-15, :-15]).logpdf(targets[:-15])
        scores.append(score + (np.log(prior(3 - start)) if prior else 0))
        gp = wiski.GridGP.of(features, weights, labels, likelihood)
        predictions.append(gp.probabilities(wiski.interpolate(frame.standardise(queries))))

    assert len(kernels) == 4
    assert report.ages == (3, 2, 1, 0)
    assert report.weights == pytest.approx(softmax(scores), abs=1e-8)
    expected = np.tensordot(softmax(scores), predictions, 1)
    assert classifier.predict_proba(queries) == pytest.approx(expected, abs=1e-8)


def test_it_refuses_to_outgrow_its_memory(monkeypatch):
    classifier = ShiftClassifier(preset="paper")
    classifier.learn_many(*STREAM[0])
    monkeypatch.setattr(paper, "LARGEST_STATISTICS", 1)
    with pytest.raises(ValueError, match="use the adaptive preset"):
        classifier.learn_many(*STREAM[1])
