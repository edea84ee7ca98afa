"""What `Ensemble` promises on either back end."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from uncertain_dynamics.dynamics.mlp import Ensemble, Training
from uncertain_dynamics.dynamics.mlp.shuffle import shuffle

SIZES, MEMBERS = (4, 19, 7, 2), 3
INPUTS = np.random.default_rng(0).normal(size=(45, 4))
TARGETS = INPUTS[:, :2] * abs(INPUTS[:, 2:])
TRAINING = Training(learning_rate=0.01, batch_size=8, max_epochs=3, patience=3)


def build(backend="numba", seed=0):
    return Ensemble(SIZES, MEMBERS, np.random.default_rng(seed), backend=backend)


@pytest.fixture(params=["numba", "torch"])
def trained(request):
    ensemble = build(request.param)
    ensemble.train(INPUTS, TARGETS, TRAINING, seed=0)
    return ensemble


def test_weights_start_glorot_uniform_and_biases_at_zero():
    for weights, biases in Ensemble((6, 64, 3), 50, np.random.default_rng(0)).layers():
        limit = np.sqrt(6 / sum(weights.shape[1:]))
        assert_allclose([weights.min(), weights.max()], [-limit, limit], rtol=0.01)
        assert weights.std(axis=0).mean() == pytest.approx(limit / np.sqrt(3), rel=0.05)
        assert not biases.any()


def test_training_fits_the_data_and_members_disagree_far_from_it():
    ensemble = build()
    ensemble.train(INPUTS, TARGETS, replace(TRAINING, max_epochs=200, patience=20), seed=0)
    mean, std = ensemble.predict(INPUTS)
    assert np.mean((mean - TARGETS) ** 2) < 0.02 * TARGETS.var()
    assert ensemble.predict(INPUTS + 10)[1].mean() > 10 * std.mean()


def test_the_seed_decides_the_result(trained):
    same, other = trained.copy(), trained.copy()
    for ensemble, seed in ((trained, 2**64 + 5), (same, 2**64 + 5), (other, 6)):
        ensemble.train(INPUTS, TARGETS, TRAINING, seed)
    assert_equal(same.state(), trained.state())
    assert not np.array_equal(other.state()["parameters"], trained.state()["parameters"])


@pytest.mark.parametrize("varied", ["seed", "member", "epoch"])
def test_every_batch_order_is_equally_likely(varied):
    order, counts = np.zeros(4, np.int64), Counter()
    for value in range(4800):
        shuffle(order, **{"seed": 0, "member": 0, "epoch": 0, varied: value})
        counts[tuple(order)] += 1
    assert all(sorted(seen) == [0, 1, 2, 3] for seen in counts)
    assert len(counts) == 24
    assert all(140 < count < 260 for count in counts.values())


def test_a_prediction_does_not_depend_on_the_rest_of_the_batch():
    ensemble = build()
    ensemble.train(INPUTS, TARGETS, TRAINING, seed=0)
    alone = np.concatenate([ensemble.predict(row[None]) for row in INPUTS], axis=1)
    for rows in (2, 7, 45):
        beside_nan = np.vstack([np.full(4, np.nan), INPUTS[:rows]])
        assert_array_equal(np.array(ensemble.predict(beside_nan))[:, 1:], alone[:, :rows])


@pytest.mark.parametrize("rows", [0, 1, 45])
def test_predictions_are_float64_with_a_row_for_each_input(trained, rows):
    for result in trained.predict(INPUTS[:rows]):
        assert (result.shape, result.dtype) == ((rows, 2), np.float64)


@pytest.mark.parametrize(("patience", "epochs"), [(0, 2), (1, 2), (4, 5), (50, 9)])
def test_a_flat_loss_stops_training_after_the_patience(trained, patience, epochs):
    frozen = Training(learning_rate=0, batch_size=1, max_epochs=9, patience=patience)
    assert_array_equal(trained.train(INPUTS[:1], TARGETS[:1], frozen, seed=0), epochs)


def test_settings_may_be_numpy_scalars(trained):
    training = Training(np.float32(0.01), np.int64(8), np.int64(2), np.int64(2))
    assert_array_equal(trained.train(INPUTS, TARGETS, training, np.int64(1)), 2)


def test_copies_and_exports_do_not_share_memory(trained):
    snapshot, before = trained.copy(), trained.predict(INPUTS)
    steps = trained.state()["steps"].copy()
    trained.train(INPUTS, TARGETS, TRAINING, seed=1)
    for array in (*snapshot.state().values(), *snapshot.layers()[0]):
        array[:] = 0
    assert_array_equal(snapshot.predict(INPUTS), before)
    assert_array_equal(snapshot.state()["steps"], steps)


def test_the_state_holds_each_layers_weights_then_its_biases(trained):
    blocks = [block.reshape(MEMBERS, -1) for layer in trained.layers() for block in layer]
    assert_array_equal(trained.state()["parameters"], np.hstack(blocks))


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_training_resumes_from_a_state_of_either_back_end(trained, backend):
    resumed = build(backend, seed=5)
    resumed.restore(trained.state())
    assert_equal(resumed.state(), trained.state())
    for ensemble in (trained, resumed):
        ensemble.train(INPUTS, TARGETS, TRAINING, seed=1)
    assert_allclose(resumed.predict(INPUTS), trained.predict(INPUTS), atol=1e-4)


@pytest.mark.parametrize("part", ["parameters", "first_moments", "second_moments"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_number_is_not_finite(trained, part, value):
    assert trained.finite()
    state = trained.state()
    state[part][-1, -1] = value
    trained.restore(state)
    assert not trained.finite()


def test_diverged_training_ends_shows_and_can_be_undone(trained):
    snapshot = trained.copy()
    trained.train(INPUTS * 1e30, TARGETS, replace(TRAINING, max_epochs=10**12), seed=0)
    assert not trained.finite()
    trained.restore(snapshot.state())
    assert trained.finite()
    assert_array_equal(trained.predict(INPUTS), snapshot.predict(INPUTS))


def test_dead_units_never_decay_into_denormals():
    ensemble = build()
    ensemble.train(INPUTS, TARGETS, TRAINING, seed=0)
    # Zero inputs give the first layer's weights no gradient.
    decaying = Training(0.01, batch_size=1, max_epochs=1, patience=1, weight_decay=10)
    for _ in range(30):
        ensemble.train(0 * INPUTS, TARGETS, decaying, seed=0)
        for part in ("parameters", "first_moments"):
            values = abs(ensemble.state()[part])
            assert values[values > 0].min() >= np.finfo(np.float32).tiny
    assert not ensemble.layers()[0][0].any()
    assert np.float32(1e-30) * np.float32(1e-10) > 0  # the processor still keeps denormals


BAD_CALLS = {
    "narrow inputs": lambda e: e.predict(INPUTS[:, :3]),
    "flat inputs": lambda e: e.predict(INPUTS[0]),
    "narrow targets": lambda e: e.train(INPUTS, TARGETS[:, :1], TRAINING, 0),
    "too few targets": lambda e: e.train(INPUTS, TARGETS[:1], TRAINING, 0),
    "no rows": lambda e: e.train(INPUTS[:0], TARGETS[:0], TRAINING, 0),
    "missing part": lambda e: e.restore({"steps": [0, 0, 0]}),
    "other shape": lambda e: e.restore(Ensemble((4, 5, 2), 3, np.random.default_rng(0)).state()),
    "too few steps": lambda e: e.restore(build().state() | {"steps": [0]}),
    "fractional steps": lambda e: e.restore(build().state() | {"steps": [0.5, 0, 0]}),
    "negative steps": lambda e: e.restore(build().state() | {"steps": [-1, 0, 0]}),
    "negative moments": lambda e: e.restore(
        e.state() | {"second_moments": e.state()["parameters"]}
    ),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_raises_and_changes_nothing(trained, call):
    before = trained.state()
    with pytest.raises(ValueError, match=r"must|expected|lacks|needs"):
        call(trained)
    assert_equal(trained.state(), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": (4, 2)}, "hidden layer"),
        ({"sizes": (4, 0, 2)}, "positive"),
        ({"members": 0}, "members"),
        ({"backend": "jax"}, "backend"),
        ({"device": "cuda"}, "use torch"),
        ({"backend": "torch", "device": "abacus"}, "abacus"),
    ],
)
def test_an_impossible_ensemble_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Ensemble(**{"sizes": SIZES, "members": 1, "rng": np.random.default_rng(0)} | options)


@pytest.mark.parametrize(
    ("name", "value"),
    [("batch_size", 0), ("learning_rate", np.nan), ("max_epochs", -1), ("weight_decay", np.inf)],
)
def test_impossible_training_is_refused(name, value):
    with pytest.raises(ValueError, match=name):
        replace(TRAINING, **{name: value})
