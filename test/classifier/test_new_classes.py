"""A class that first appears in mid-stream."""

import io

import numpy as np
import pytest

from uncertain_dynamics import ShiftClassifier

NAMES = np.array(["ok", "fouled", "tangled", "flooded"])


def batch(seed, n_classes, width=2):
    rng = np.random.default_rng(seed)
    labels = np.arange(60) % n_classes
    centres = np.pad([(0, 0), (3, 0), (0, 4), (3, 4)], ((0, 0), (0, width - 2)))
    return centres[labels] + rng.normal(0, 0.6, (60, width)), NAMES[labels]


def saved(classifier):
    classifier.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("preset", "width"), [("adaptive", 2), ("adaptive", 5), ("paper", 2), ("paper", 5)]
)
def test_the_experts_are_as_if_it_had_been_named_in_advance(preset, width):
    late = ShiftClassifier(NAMES[:2], preset, new_classes=True)
    early = ShiftClassifier(NAMES, preset)
    for classifier in (late, early):
        classifier.fit_features(*batch(9, 4, width))
        for seed, n_classes in enumerate((2, 2, 4, 4)):
            classifier.learn_many(*batch(seed, n_classes, width))
    rows, labels = batch(10, 4, width)

    assert late.classes == NAMES.tolist()
    assert np.mean(NAMES[late.predict_proba(rows).argmax(axis=1)] == labels) > 0.9
    if preset == "adaptive":  # `paper` fits each expert's kernel to the classes that it knows.
        ours, theirs = (each.state()["ensemble"]["lasting"]["statistics"] for each in (late, early))
        np.testing.assert_allclose(ours["gram"], theirs["gram"], atol=1e-6)
        assert ours["moment"] == pytest.approx(theirs["moment"], abs=1e-6)


def test_it_may_come_in_the_first_batch_and_survives_a_checkpoint():
    steady = ShiftClassifier(NAMES[:2], new_classes=True)
    steady.learn_many(*batch(0, 3))
    resumed = ShiftClassifier.load(saved(steady))

    for classifier in (steady, resumed):
        classifier.learn_many(*batch(1, 4))

    assert resumed.classes == NAMES.tolist()
    assert saved(resumed) == saved(steady)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["new", None], "None"),
        (["new", np.nan], "nan"),
        (["new", {}], "no number or text"),
        (range(300), "more than 256"),
        (["new", "ok"], "prior"),
    ],
)
def test_a_refused_batch_adds_no_class(labels, cause):
    classifier = ShiftClassifier(
        NAMES[:2], new_classes=True, prior=lambda age: 1 if age < 1 else -1
    )
    classifier.learn_many(*batch(0, 2))
    before = saved(classifier)

    with pytest.raises(ValueError, match=cause):
        classifier.learn_many(np.ones((len(labels), 2)), list(labels))

    assert saved(classifier) == before


def test_without_opting_in_it_stays_an_error():
    with pytest.raises(ValueError, match="unknown label 'tangled'"):
        ShiftClassifier(NAMES[:2]).learn_many(batch(0, 3)[0], batch(0, 3)[1].tolist())
