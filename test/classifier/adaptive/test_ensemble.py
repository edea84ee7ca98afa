"""What `adaptive` adds: a grid that follows the inputs, careful alarms and calibration."""

import io
import pickle

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from benchmarks.streams import checkerboard, moving_inputs, noisy
from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.evaluation.classification.prequential import in_batches, score_stream
from uncertain_dynamics.evaluation.classification.shift_streams import boundary, labelled, rotating


def steady(concept, batches, rows=200):
    return labelled(rotating(concept, 0, rows=rows, batches=batches, batches_per_step=batches))


def test_a_long_stationary_run_is_quiet_and_bounded():
    classifier, sizes, alarms = ShiftClassifier(), [], 0
    for index, batch in enumerate(steady(boundary, 1000)):
        report = classifier.learn_many(*batch)
        alarms += report.shifted
        if index in (20, 999):
            classifier.save(file := io.BytesIO())
            sizes.append((file.tell(), len(pickle.dumps(classifier))))  # saved, and in memory
    assert alarms <= 1
    assert len(report.weights) == 8
    assert sizes[1] == pytest.approx(sizes[0], rel=0.001)


def test_noisy_labels_do_not_pass_for_shifts():
    run = score_stream(ShiftClassifier(), labelled(noisy(0, rows=20, batches=1000)))
    assert len(run.alarms) <= 1


@pytest.mark.parametrize("seed", range(3))
def test_covariate_shift_raises_no_alarm_and_hides_no_concept_shift(seed):
    stream = labelled(moving_inputs(seed))
    stream.append((stream[-1][0], 1 - stream[-1][1]))
    assert score_stream(ShiftClassifier(), stream).alarms == [len(stream) - 1]


def test_a_shift_found_late_is_dated_to_its_onset():
    stream = labelled(rotating(boundary, 0, rows=5, batches=200, batches_per_step=100))
    run = score_stream(ShiftClassifier(), stream)
    (alarm,) = run.alarms
    assert alarm > 100
    assert alarm - run.reports[alarm].batches_ago == pytest.approx(100, abs=2)
    assert run.reports[alarm].shift_probability > 0.9


def test_an_early_reversal_does_not_invert_the_calibration():
    first, second, third = steady(boundary, 3)
    stream = [first, (second[0], 1 - second[1]), (third[0], 1 - third[1])]
    run = score_stream(ShiftClassifier(), stream, warm_up=1)
    assert run.alarms == [1]
    assert run.accuracies[-1] > 0.85


@pytest.mark.parametrize("start", ["one row", "at rest", "spike"])
def test_a_bad_start_does_not_fix_the_grid(start):
    stream = steady(checkerboard, 8)
    inputs, labels = stream[0]
    first = {
        "one row": (inputs[:1], labels[:1]),
        "at rest": (0.5 + 1e-4 * inputs, np.ones_like(labels)),
        "spike": (np.r_[[[1e9, -1e9]], inputs[1:]], labels),
    }[start]
    ours, clean = (score_stream(ShiftClassifier(), each) for each in ([first, *stream[1:]], stream))
    assert ours.accuracies[-3:].mean() > clean.accuracies[-3:].mean() - 0.02 > 0.85


def test_an_interaction_among_many_features_is_learnt():
    generator = np.random.default_rng(0)
    inputs = generator.normal(size=(1200, 10))
    labels = (inputs[:, 1] * inputs[:, 8] > 0).astype(int)
    assert score_stream(ShiftClassifier(), in_batches(inputs, labels, 200)).accuracies[-1] > 0.85


@pytest.mark.parametrize("informative", [False, True])
def test_autocorrelated_rows_beat_the_running_rate(informative):
    generator = np.random.default_rng(5)
    inputs = lfilter([0.2], [1, -0.98], generator.normal(size=(3000, 8)), axis=0)
    rates = np.repeat([1, 0.9, 0.3, 0, 0.6, 0.95], 500)
    if informative:
        rates = np.minimum(rates, expit(4 - 3 * inputs[:, 0] ** 2))
    labels = (generator.random(3000) < rates).astype(int)
    run = score_stream(ShiftClassifier(tempering=0.25), in_batches(inputs, labels, 20))
    running = np.repeat([labels[max(0, at - 200) : at].mean() for at in range(20, 3000, 20)], 20)
    ours = np.concatenate(run.probabilities)[:, 1]
    assert np.mean((ours - labels[20:]) ** 2) < np.mean((running - labels[20:]) ** 2)


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_come_in_runs_are_no_shift(seed):
    generator = np.random.default_rng(seed)
    labels = np.arange(2400) // 150 % 2
    inputs = generator.normal(size=(2400, 2)) + np.outer(labels, [4, 0])

    run = score_stream(ShiftClassifier(), in_batches(inputs, labels, 50), warm_up=1)

    assert [batch for batch in run.alarms if batch > 3] == []  # Batch 3 brings the second class.
    assert run.accuracies[6:].mean() > 0.95


def test_the_lasting_expert_forgets_over_ten_thousand_rows():
    classifier, (batch,), grams = ShiftClassifier(), steady(boundary, 1, rows=10_000), []
    for _ in range(2):
        classifier.learn_many(*batch)
        grams.append(classifier.state()["ensemble"]["lasting"]["statistics"]["gram"].copy())
    np.testing.assert_allclose(grams[1], (1 + np.exp(-1)) * grams[0])


def test_a_sensor_that_repeats_a_sentinel_does_not_stretch_the_grid():
    rows = np.random.default_rng(0).normal(size=(3000, 4))
    labels, classifier = rows[:, 0] > 0, ShiftClassifier()
    rows[1000:1015, 0] = -9999
    for first in range(0, 2000, 200):
        classifier.learn_many(rows[first : first + 200], labels[first : first + 200])

    assert np.mean(classifier.predict_proba(rows[2000:]).argmax(axis=1) == labels[2000:]) > 0.97


def test_classes_that_come_in_runs_are_seldom_a_shift_in_batches_of_five():
    labels, classifier = np.arange(3000) // 100 % 2, ShiftClassifier()
    rows = np.random.default_rng(0).normal(size=(3000, 4)) + np.outer(labels, [3, 0, 0, 0])
    batches = zip(np.split(rows, 600), np.split(labels, 600), strict=True)

    assert sum(classifier.learn_many(*batch).shifted for batch in batches) <= 3  # of 29 changes
