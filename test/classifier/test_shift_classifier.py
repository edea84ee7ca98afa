"""What both presets promise."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch

from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.evaluation.classification.shift_streams import boundary, labelled, rotating

STREAM = labelled(rotating(boundary, 0, rows=60, batches=14, batches_per_step=4))
X, Y = STREAM[0]


@pytest.fixture(params=["adaptive", "paper"])
def preset(request):
    return request.param


def saved(classifier):
    file = io.BytesIO()
    classifier.save(file)
    return file.getvalue()


def accuracy(classifier, inputs, labels):
    probabilities = classifier.predict_proba(inputs)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    return (np.array(classifier.classes)[probabilities.argmax(axis=1)] == labels).mean()


def test_it_is_uniform_until_it_has_learnt(preset):
    classifier = ShiftClassifier(["a", "b", "c", "d"], preset)
    assert classifier.predict_proba(X).tolist() == [[0.25] * 4] * 60
    assert classifier.n_features is None
    classifier.fit_features(X, ["a"] * 60)
    assert classifier.predict_proba(X).tolist() == [[0.25] * 4] * 60
    assert (classifier.ready, classifier.n_features) == (False, 2)


def test_columns_follow_the_order_of_string_classes(preset):
    classifier = ShiftClassifier(["up", "down"], preset)
    classifier.learn_many(X, np.where(Y, "up", "down"))
    assert classifier.predict_proba([[0, 0.7], [0, -0.7]]).argmax(axis=1).tolist() == [0, 1]
    assert classifier.predict_proba(np.empty((0, 2))).shape == (0, 2)


def test_a_class_may_be_absent_and_appear_late(preset):
    classifier = ShiftClassifier([0, 1, 2], preset)
    classifier.learn_many(X[Y == 0], Y[Y == 0])
    classifier.learn_many(*STREAM[1])
    for inputs, labels in STREAM[2:4]:
        classifier.learn_many(inputs, np.where(inputs[:, 0] > 0.4, 2, labels))
    assert accuracy(classifier, [[-0.5, -0.6], [-0.5, 0.6], [0.8, 0]], [0, 1, 2]) == 1


def test_constant_columns_odd_units_and_far_inputs_do_no_harm(preset):
    def dressed(inputs):
        return np.column_stack([1e6 + inputs[:, 0], np.full(len(inputs), 0.1), 1e-6 * inputs[:, 1]])

    classifier = ShiftClassifier(preset=preset)
    for inputs, labels in STREAM[:3]:
        classifier.learn_many(dressed(inputs), labels)
    assert accuracy(classifier, dressed(STREAM[3][0]), STREAM[3][1]) > 0.85
    assert accuracy(classifier, dressed(np.array([[0, 1e9], [0, -1e9]])), [1, 0]) == 1


def test_batches_may_have_one_row(preset):
    classifier = ShiftClassifier(preset=preset).fit_features(X)
    for row, label in zip(X[:30], Y, strict=False):
        report = classifier.learn_many([row], [label])
    assert report.weights.sum() == pytest.approx(1)
    assert accuracy(classifier, *STREAM[1]) > 0.8


def test_64_classes_of_32_features(preset):
    generator = np.random.default_rng(0)
    centres, labels = generator.normal(size=(64, 32)), np.arange(128) % 64
    classifier = ShiftClassifier(range(64), preset)
    classifier.learn_many(centres[labels] + generator.normal(0, 0.3, (128, 32)), labels)
    assert accuracy(classifier, centres + generator.normal(0, 0.3, (64, 32)), range(64)) > 0.9


@pytest.mark.parametrize(
    ("inputs", "labels", "cause"),
    [
        (X, np.r_[Y[1:], 7], "unknown label 7"),
        (X, Y.astype(str), "unknown label '"),
        (X, [[0]] + [0] * 59, "unknown label"),
        (X, Y[1:], r"y has shape \(59,\)"),
        (np.r_[X[1:], [[0, np.nan]]], Y, "non-finite"),
        (np.r_[X[1:], [[0, 1e300]]], Y, "beyond"),
        (X[:, 0], Y, "X has shape"),
        ([[0, 1], [2]], [0, 1], "X"),
        (X[:0], Y[:0], "0 rows"),
        (np.zeros((100_001, 2)), np.zeros(100_001), "give 1 to 100000"),
    ],
)
def test_a_bad_batch_is_explained_and_changes_nothing(inputs, labels, cause):
    classifier = ShiftClassifier()
    for _ in ("before the first batch", "after it"):
        before = saved(classifier)
        with pytest.raises(ValueError, match=cause):
            classifier.learn_many(inputs, labels)
        assert saved(classifier) == before
        classifier.learn_many(X, Y)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"classes": [0]}, "at least two"),
        ({"classes": [0, 1, 1.0]}, "listed twice"),
        ({"classes": "ab"}, "list of labels"),
        ({"classes": [0, None]}, "not a string or a finite number"),
        ({"classes": range(10**9)}, "more than 256 classes"),
        ({"preset": "best"}, "should be 'adaptive' or 'paper'"),
        ({"temperng": 0.5}, "did you mean 'tempering'"),
        ({"seed": -1}, "seed"),
        ({"extractor": "umap"}, "unknown extractor"),
        ({"prior": [1, 2]}, "must be a function"),
    ],
)
def test_bad_arguments_are_explained(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ShiftClassifier(**arguments)


@pytest.mark.parametrize(
    ("n_classes", "n_features", "cause"), [(2, 257, "limit of 256"), (256, 100, "limit of 512")]
)
def test_sizes_past_the_limits_are_refused(n_classes, n_features, cause):
    with pytest.raises(ValueError, match=cause):
        ShiftClassifier(range(n_classes)).learn_many(np.eye(2, n_features), [0, 1])


def test_the_features_stay_fixed_once_learning_starts():
    classifier = ShiftClassifier()
    classifier.learn_many(X, Y)
    with pytest.raises(ValueError, match="fixed"):
        classifier.fit_features(X)
    with pytest.raises(ValueError, match=r"expected \(n, 2\)"):
        classifier.predict_proba([[0, 0, 0]])


def test_a_prior_rules_experts_out_and_a_bad_one_changes_nothing(preset):
    classifier = ShiftClassifier(preset=preset, prior=lambda age: [1, 0, 0, -1][age])
    for batch in STREAM[:3]:
        report = classifier.learn_many(*batch)
    assert report.weights.tolist() == [0, 0, 1]
    before = saved(classifier)
    with pytest.raises(ValueError, match=r"prior\(3\) is -1"):
        classifier.learn_many(*STREAM[3])
    assert saved(classifier) == before


@pytest.mark.parametrize("stop", [0, 1, 5])
def test_resuming_is_exactly_never_stopping(preset, stop, tmp_path):
    # The inputs drift, so that the grid of `adaptive` moves on both sides of the stop.
    stream = [(inputs + 0.3 * at, labels) for at, (inputs, labels) in enumerate(STREAM)]
    original = ShiftClassifier(preset=preset, seed=4, max_experts=4).fit_features(X)
    for batch in stream[:stop]:
        original.learn_many(*batch)
    original.save(tmp_path / "classifier.ckpt")
    resumed = ShiftClassifier.load(tmp_path / "classifier.ckpt")
    for inputs, labels in stream[stop : stop + (3 if preset == "paper" else 9)]:
        assert np.array_equal(resumed.predict_proba(inputs), original.predict_proba(inputs))
        for classifier in (original, resumed):
            classifier.learn_many(inputs, labels)
    assert saved(resumed) == saved(original)


def test_a_damaged_checkpoint_and_a_missing_prior_are_refused():
    classifier = ShiftClassifier(prior=lambda age: 1)
    classifier.learn_many(X, Y)
    with pytest.raises(ValueError, match="truncated"):
        ShiftClassifier.load(saved(classifier)[:-100])
    with pytest.raises(ValueError, match="pass it again as prior="):
        ShiftClassifier.load(saved(classifier))


def test_a_seed_fixes_the_result_and_torch_is_left_as_it_was():
    def torch_state():
        return torch.get_rng_state().tolist(), torch.get_default_dtype(), torch.get_num_threads()

    def result(seed):
        classifier = ShiftClassifier(preset="paper", seed=seed, extractor="vae")
        with torch.no_grad():
            classifier.learn_many(X, Y)
        return classifier.predict_proba(X).tolist()

    before = torch_state()
    assert result(1) == result(1) != result(2)
    assert torch_state() == before


def test_adaptive_needs_neither_torch_nor_scikit_learn():
    program = (
        "import sys; from uncertain_dynamics import ShiftClassifier\n"
        "ShiftClassifier(extractor='pca').learn_many([[0], [1], [3]], [0, 1, 1])\n"
        "print(sorted({'torch', 'gpytorch', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize("arguments", [{"preset": "paper"}, {"extractor": "vae"}])
def test_a_missing_extra_is_named(arguments, monkeypatch):
    monkeypatch.setattr("uncertain_dynamics.core.extras.find_spec", lambda name: None)
    with pytest.raises(ValueError, match=r"uncertain_dynamics\[torch\]"):
        ShiftClassifier(**arguments)


def test_a_data_frame_keeps_its_order_of_columns():
    class Frame(list):
        columns = ("a", "b")

    classifier, file, swapped = ShiftClassifier(), io.BytesIO(), Frame(X[:, ::-1])
    classifier.learn_many(Frame(X), Y)
    classifier.save(file)
    classifier, swapped.columns = ShiftClassifier.load(file.getvalue()), ("b", "a")

    assert classifier.predict_proba(Frame(X)) == pytest.approx(classifier.predict_proba(X))
    with pytest.raises(ValueError, match=r"columns \['b', 'a'\]; give \['a', 'b'\]"):
        classifier.predict_proba(swapped)
