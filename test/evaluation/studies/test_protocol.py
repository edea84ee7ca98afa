from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.dynamics.least_squares import quadratic_terms
from uncertain_dynamics.evaluation.studies.methods import Reservoir, space_filling
from uncertain_dynamics.evaluation.studies.outcomes import buffer_distance
from uncertain_dynamics.evaluation.studies.protocol import Run, perform, split

RIRO = LearnerSettings.parse({"preset": "riro", "members": 2, "max_epochs": 10})


@pytest.fixture(scope="module")
def rows(simulated_data):
    train, _, test = split(simulated_data)
    return train, test


def test_a_run_equals_scoring_the_learner_at_every_step(rows):
    train, test = rows
    learner = DynamicsLearner(seed=3, **RIRO.model_dump())
    accepted, errors = [], []
    for row in zip(train.velocity, train.thrust, train.acceleration, strict=True):
        accepted.append(learner.learn_one(*row).accepted)
        predicted = learner.predict(test.velocity, test.thrust).mean
        errors.append(np.sum((predicted - test.acceleration) ** 2) / len(test))

    history = perform(Run("riro", RIRO, 3), train, test)

    assert 0 < history.points_used == sum(accepted[100:]) < len(train) - 100
    assert history.mse == pytest.approx(errors)
    assert history.cumulative_mse == pytest.approx(sum(errors[100:]))
    assert history.r2[-1] == pytest.approx(r2_score(test.acceleration, predicted))


def test_the_vehicle_model_learns_rows_without_time_better_than_least_squares(rows):
    settings = LearnerSettings.parse({})

    ours, plain = (perform(Run(name, settings, 0), *rows) for name in ("adaptive", "least-squares"))

    assert ours.mse[-1] < plain.mse[-1]
    assert np.isfinite(ours.uncertainty[100:]).all()
    assert ours.stored.shape[1] == 6


def test_recursive_least_squares_ends_at_the_batch_solution(rows):
    train, test = rows
    terms, test_terms = (quadratic_terms(each.velocity, each.thrust, each.context) for each in rows)
    scale = np.sqrt(np.mean(terms**2, axis=0))
    ridge = Ridge(fit_intercept=False).fit(terms / scale, train.acceleration)

    history = perform(Run("least-squares", RIRO, 0), train, test)

    assert terms.shape[1] == 16
    assert history.r2[-1] == pytest.approx(
        r2_score(test.acceleration, ridge.predict(test_terms / scale))
    )
    assert history.r2[-1] > 0.9


def test_the_reservoir_keeps_every_row_equally_often():
    rng, kept = np.random.default_rng(0), []
    for _ in range(3000):
        stored, reservoir = np.arange(2), Reservoir()
        for row in range(2, 8):
            if (slot := reservoir(SimpleNamespace(buffer=stored, rng=rng))) is not None:
                stored[slot] = row
        kept += list(stored)

    assert np.bincount(kept) / 3000 == pytest.approx([2 / 8] * 8, abs=0.025)


def test_space_filling_breaks_up_the_closest_pair_in_any_units():
    stored = np.array([[0, 0], [1, 1000], [0.5, 450], [0.5, 550]])

    def replaced_by(*inputs):
        return space_filling(SimpleNamespace(buffer=SimpleNamespace(inputs=stored), inputs=inputs))

    assert replaced_by(1, 0) in (2, 3)
    assert replaced_by(0.5, 0) in (2, 3)
    assert replaced_by(0.01, 0) is None


def test_space_filling_covers_the_inputs_better_than_a_reservoir(rows):
    filled, sampled = (
        perform(Run(method, RIRO, 0), *rows) for method in ("space-filling", "reservoir")
    )

    assert len(filled.stored) == len(sampled.stored) == 100
    inputs = rows[1].inputs
    assert buffer_distance(filled.stored, inputs) < buffer_distance(sampled.stored, inputs)
    assert filled.mse[-1] < filled.mse[100]
