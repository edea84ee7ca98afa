"""The kernel against its torch reference, and both against one plain torch.nn network each."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from uncertain_dynamics.dynamics.mlp import Ensemble, Training
from uncertain_dynamics.dynamics.mlp.shuffle import shuffle

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def noisy_data(sizes, rows):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(rows, sizes[0]))
    signal = np.sin(inputs @ rng.normal(size=(sizes[0], sizes[-1])))
    return inputs, signal + rng.normal(size=signal.shape)


def build(sizes, members, **options):
    return Ensemble(sizes, members, np.random.default_rng(2), **options)


def assert_same_state(actual, expected):
    assert_array_equal(actual.state()["steps"], expected.state()["steps"])
    for name in ("parameters", "first_moments", "second_moments"):
        wanted = expected.state()[name]
        assert_allclose(actual.state()[name], wanted, atol=2e-4 * abs(wanted).max(), err_msg=name)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("sizes", "batch_size", "weight_decay"),
    [
        ((6, 16, 3), 8, 0),
        ((1, 1, 1), 5, 0),
        ((6, 64, 64, 64, 3), 2, 0),
        ((6, 32, 32, 32, 32, 3), 1, 0),
        ((5, 19, 33, 7, 5), 15, 2.0),
        ((15, 3, 2), 3, 0),  # inputs and targets straddle two vectors
        ((37, 17, 18), 1000, 2.0),
    ],
)
def test_back_ends_agree_over_two_retrainings(sizes, batch_size, weight_decay, device):
    inputs, targets = noisy_data(sizes, rows=23)
    kernel, reference = build(sizes, 3), build(sizes, 3, backend="torch", device=device)
    before = kernel.state()["parameters"]
    training = Training(1e-3, batch_size, max_epochs=3, patience=3, weight_decay=weight_decay)
    for seed in (0, 1):
        for ensemble in (kernel, reference):
            assert_array_equal(ensemble.train(inputs, targets, training, seed), 3)
    assert abs(kernel.state()["parameters"] - before).max() > 2e-3
    assert_same_state(kernel, reference)
    queries, _ = noisy_data(sizes, rows=71)
    assert_allclose(kernel.predict(queries), reference.predict(queries), atol=2e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_back_ends_stop_each_member_at_the_same_epoch(device):
    sizes = (2, 5, 3)
    inputs, targets = noisy_data(sizes, rows=21)
    kernel, reference = build(sizes, 5), build(sizes, 5, backend="torch", device=device)
    training = Training(0.05, batch_size=4, max_epochs=10**30, patience=2)
    for seed in (0, 1):  # the second retraining starts from unequal step counts
        epochs = kernel.train(inputs, targets, training, seed)
        assert len(set(epochs)) >= 3
        assert_array_equal(reference.train(inputs, targets, training, seed), epochs)
        assert_same_state(kernel, reference)


def plain_network(layers, member):
    modules = []
    for weights, biases in layers:
        linear = torch.nn.Linear(*weights.shape[1:])
        linear.weight.data = torch.tensor(weights[member].T, dtype=torch.float64)
        linear.bias.data = torch.tensor(biases[member], dtype=torch.float64)
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules[:-1])


def train_plainly(network, inputs, targets, training, seed, member):
    """Keras's fit with EarlyStopping, on torch's own AdamW. Returns the epochs run."""
    groups = [
        {"params": [linear.weight for linear in network[::2]]},
        {"params": [linear.bias for linear in network[::2]], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(
        groups, training.learning_rate, weight_decay=training.weight_decay
    )
    order, history, steps = np.zeros(len(inputs), np.int64), [], itertools.count(1)
    while not history or len(history) - 1 - np.argmin(history) < training.patience:
        shuffle(order, seed, member, len(history))
        history.append(0.0)
        for rows in torch.tensor(order).split(training.batch_size):
            optimiser.zero_grad()
            loss = torch.nn.functional.mse_loss(network(inputs[rows]), targets[rows])
            loss.backward()
            keras_epsilon = 1e-7 / np.sqrt(1 - 0.999 ** next(steps))
            for group in optimiser.param_groups:
                group["eps"] = keras_epsilon
            optimiser.step()
            history[-1] += loss.item() * len(rows) / len(inputs)
    return len(history)


@pytest.mark.parametrize("backend", ["numba", "torch"])
@pytest.mark.parametrize("scale", [1, 1e-6], ids=["ordinary", "gradients near epsilon"])
def test_each_member_trains_like_a_plain_network(backend, scale):
    sizes, members = (2, 6, 5, 2), 4
    inputs, targets = (scale * values for values in noisy_data(sizes, rows=14))
    ensemble = build(sizes, members, backend=backend)
    networks = [plain_network(ensemble.layers(), member) for member in range(members)]
    training = Training(0.05 * scale, 4, max_epochs=1000, patience=2, weight_decay=0.1 / scale)

    epochs = ensemble.train(inputs, targets, training, seed=7)

    inputs, targets = torch.tensor(inputs), torch.tensor(targets)
    for member, network in enumerate(networks):
        assert train_plainly(network, inputs, targets, training, 7, member) == epochs[member]
    outputs = np.array([network(inputs).detach().numpy() for network in networks])
    expected = outputs.mean(axis=0), outputs.std(axis=0)
    assert_allclose(ensemble.predict(inputs.numpy()), expected, atol=5e-4 * scale)
