"""What the data may say of the prior, the noise and the sea."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting import sea
from uncertain_dynamics.dynamics.fitting.loss import RolloutLoss
from uncertain_dynamics.dynamics.fitting.prior import Prior
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted
from uncertain_dynamics.dynamics.model.terms import Kind


def prior_after(model, weights, is_determined):
    first = Prior.first_guess(model.layout)
    covariances = [np.diag(each) for each in first.terms * ~is_determined]
    return first.revised(replace(model, weights=weights, points=model.points[:0]), covariances)


def loss_of(model, buffer):
    return RolloutLoss(model, buffer, np.zeros(len(buffer), int))


def test_a_term_that_early_data_has_ruled_out_can_come_back(fit):
    kinds = fit.model.layout.kinds

    prior = prior_after(fit.model, np.zeros(kinds.shape), np.ones(kinds.shape, bool))

    assert (prior.terms > 0.05 * Prior.first_guess(fit.model.layout).terms).all()


def test_an_undetermined_weight_is_given_the_variance_of_the_others_of_its_kind(fit):
    kinds, rng = fit.model.layout.kinds, np.random.default_rng(0)
    is_coupling = kinds == Kind.COUPLING
    unknown = 0, np.flatnonzero(is_coupling[0])[0]
    is_coupling[unknown] = False

    variances = [
        prior_after(fit.model, rng.normal(0, 0.1, kinds.shape) * is_coupling, is_coupling).terms
        for _ in range(30)
    ]

    assert np.mean(variances, axis=0)[unknown] == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("rare", [1, 3], ids=["as with a slow sensor", "as in an old checkpoint"])
def test_horizons_that_are_seldom_seen_take_the_noise_of_the_next_that_is_not(fit, rare):
    seen = fit.stretches.seen.copy()
    seen[1:, :rare] = 0

    noise = loss_of(fit.model, replace(fit.stretches, seen=seen)).noise

    assert (noise[:rare] == noise[rare]).all()


def test_errors_that_are_all_one_offset_still_count_as_a_little_independent(fit):
    buffer = fit.stretches[np.arange(400) % 50]
    offsets = np.random.default_rng(0).normal(0, 0.02, (400, 1, 3))

    loss = loss_of(fit.model, replace(buffer, targets=predicted(fit.model, buffer) + offsets))

    assert np.linalg.eigvalsh(loss.correlation).min() > 1e-3


@pytest.mark.parametrize(("deviations", "flows"), [(3.5, False), (6, True)])
def test_a_current_needs_strong_evidence(deviations, flows):
    information = 400 * np.eye(2)

    found = sea.likeliest(np.zeros(1), information, np.array([20.0 * deviations, 0]))

    assert found.flows == flows


@pytest.mark.parametrize(
    ("shown", "seeming", "std"), [(10, 0, 0.3), (0.1, 0.36, 0.34), (0.003, 0, 0.02)]
)
def test_a_current_that_was_not_found_is_as_unsure_as_the_data_leaves_it(
    boat_learner, shown, seeming, std
):
    information, posterior = np.eye(2) / shown**2, boat_learner.forecaster.posterior
    found = sea.likeliest(np.zeros(1), information, information @ [seeming, 0])

    current = boat_learner._monitor.current(
        replace(posterior, fit=replace(posterior.fit, sea=found))
    )

    assert not found.flows
    assert current.std[:2] == pytest.approx([std, std], rel=0.15)
