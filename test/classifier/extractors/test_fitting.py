from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.decomposition import PCA

from benchmarks.streams import checkerboard
from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.classifier.extractors.fitting import train_encoder
from uncertain_dynamics.evaluation.classification.shift_streams import rotating

MIXING = np.random.default_rng(0).normal(size=(2, 300))
# More columns than the classifier takes without an extractor, and two causes behind them.
BATCHES = [(batch.inputs @ MIXING, batch.labels) for batch in rotating(checkerboard, 0, batches=4)]


@pytest.mark.parametrize("extractor", ["pca", "vae"])
def test_a_built_in_extractor_finds_the_causes_and_is_stored(extractor, tmp_path):
    classifier = ShiftClassifier(extractor=extractor, components=2)
    for batch in BATCHES[:3]:
        classifier.learn_many(*batch)
    inputs, labels = BATCHES[3]
    probabilities = classifier.predict_proba(inputs)
    assert (probabilities.argmax(axis=1) == labels).mean() > 0.8
    classifier.save(tmp_path / "file")
    resumed = ShiftClassifier.load(tmp_path / "file")
    assert np.array_equal(resumed.predict_proba(inputs), probabilities)


def test_pca_is_that_of_scikit_learn_on_standardised_rows():
    inputs = np.random.default_rng(0).normal(size=(50, 6)) @ MIXING[:, :18].reshape(6, 6)
    expected = PCA(3).fit_transform((inputs - inputs.mean(axis=0)) / inputs.std(axis=0))
    found = train_encoder("pca", inputs, 3, seed=0).transform(inputs)
    assert np.abs(found) == pytest.approx(np.abs(expected))


def test_a_foreign_extractor_is_asked_for_again(tmp_path):
    extractor = PCA(2).fit(BATCHES[0][0])
    classifier = ShiftClassifier(extractor=extractor)
    classifier.learn_many(*BATCHES[0])
    classifier.save(tmp_path / "file")
    with pytest.raises(ValueError, match="pass it again as extractor="):
        ShiftClassifier.load(tmp_path / "file")
    resumed = ShiftClassifier.load(tmp_path / "file", extractor=extractor)
    inputs = BATCHES[1][0]
    assert np.array_equal(resumed.predict_proba(inputs), classifier.predict_proba(inputs))


@pytest.mark.parametrize(
    ("extractor", "rows", "cause"),
    [
        ("pca", 1, "give them to fit_features"),
        (
            SimpleNamespace(transform=lambda rows: rows[:, :2] * np.nan),
            9,
            "output has a non-finite",
        ),
        (SimpleNamespace(transform=lambda rows: rows[1:, :2]), 9, "gave 8 rows for 9"),
    ],
)
def test_an_extractor_that_fails_leaves_the_classifier_new(extractor, rows, cause):
    classifier = ShiftClassifier(extractor=extractor)
    with pytest.raises(ValueError, match=cause):
        classifier.learn_many(*(part[:rows] for part in BATCHES[0]))
    assert (classifier.ready, classifier.n_features) == (False, None)
