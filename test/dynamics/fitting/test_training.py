"""One job: what the buffer keeps, the bounds of the fit, and the way out of a bad optimum."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.loss import FEW
from uncertain_dynamics.dynamics.fitting.rollouts import improved
from uncertain_dynamics.dynamics.fitting.sensitivity import predicted
from uncertain_dynamics.dynamics.fitting.training import Revision, trained
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET
from uncertain_dynamics.dynamics.model.terms import Kind


def after_job(fit, capacity=300, revisions=()):
    return trained(fit, fit.stretches[:0], fit.instants, list(revisions), capacity)


def error(fit):
    buffer = fit.stretches
    return np.sqrt(np.mean(buffer.seen * (buffer.targets - predicted(fit.model, buffer)) ** 2))


def test_a_full_buffer_keeps_the_stretches_that_the_model_is_least_sure_of(fit):
    uncertain = np.arange(len(fit.stretches)) % 7 == 3
    buffer = replace(fit.stretches, leverage=np.where(uncertain, 1.0, 1e-4))

    kept = after_job(replace(fit, stretches=buffer), capacity=30).stretches

    assert len(kept) == 30
    assert set(buffer.clock[uncertain]) <= set(kept.clock)


def test_drag_never_adds_energy_even_where_the_data_asks_for_it(fit):
    buffer = fit.stretches
    growing = buffer.start[:, None] * np.exp(0.1 * np.arange(buffer.targets.shape[1]))[:, None]
    fit = replace(fit, stretches=replace(buffer, targets=growing)[::4])

    for _ in range(8):
        fit = improved(fit)

    weights = fit.model.weights
    assert weights.ravel()[fit.model.layout.drag_weights(weights.shape[1])].max() == 0


def test_a_sluggish_axis_regains_its_pace_in_one_job(fit):
    weights, terms = fit.model.weights * [[1], [1], [0.02]], fit.prior.terms * [[1], [1], [0.02**2]]
    sluggish = replace(fit.model, weights=weights), replace(fit.prior, terms=terms)

    learnt = after_job(replace(fit, model=sluggish[0], prior=sluggish[1]))

    assert error(learnt) < 2 * error(fit)


def test_the_prior_never_rules_a_thruster_out_of_an_axis_that_another_drives(fit):
    thrusts = np.flatnonzero(fit.model.layout.kinds[0] == Kind.THRUST)
    weights = fit.model.weights.copy()
    weights[0, thrusts] = 10, 0
    unchanged = [np.diag(each) for each in fit.prior.terms]

    prior = fit.prior.revised(
        replace(fit.model, weights=weights[:, : len(unchanged[0])], points=fit.model.points[:0]),
        unchanged,
    )

    assert np.sqrt(prior.terms[0, thrusts]) == pytest.approx(6, rel=0.1)


def test_kernel_points_that_the_evidence_has_no_use_for_go_in_the_next_job(fit):
    idle = replace(fit.prior, kernel=np.full(3, 0.005**2))
    wide = replace(fit, prior=replace(idle, kernel=np.full(3, 0.01))).rebased()

    learnt = after_job(replace(wide, prior=idle))

    assert len(wide.model.points) > 2 * len(learnt.model.points)


def test_a_few_stretches_leave_the_actuators_timing_alone(fit):
    early = fit.model.actuators - [[0], [0], [0], [1], [0], [0]]
    fit = replace(fit, model=replace(fit.model, actuators=early))

    few, more = (improved(replace(fit, stretches=fit.stretches[:n])) for n in (FEW - 1, FEW))

    assert (few.model.actuators[[OFFSET, LOG_LAG]] == early[[OFFSET, LOG_LAG]]).all()
    assert (more.model.actuators[LOG_LAG] > early[LOG_LAG]).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("size", [2, 30], ids=["in a poor optimum", "overflowing"])
def test_a_model_that_is_worse_than_holding_is_fitted_anew(fit, size):
    wild = np.random.default_rng(0).normal(0, size, fit.model.weights.shape)

    learnt = after_job(replace(fit, model=replace(fit.model, weights=wild)))

    assert error(learnt) < 2 * error(fit)


@pytest.mark.parametrize("forget", [False, True])
def test_a_revision_relabels_later_stretches_and_drops_those_across_it(fit, forget):
    condition = np.array([0.5, *[1] * 7, 0])

    buffer = after_job(fit, revisions=[Revision(150.0, condition, forget, False)]).stretches

    later = buffer.clock >= 150
    assert (buffer.condition[later] == condition).all()
    assert (buffer.condition[~later, 0] > 0.9).all()
    assert later.all() == forget
    assert not np.any((buffer.clock > 145) & ~later)


def test_errors_that_one_model_can_mend_make_it_forget_nothing(fit):
    poor = replace(fit, model=replace(fit.model, weights=0.7 * fit.model.weights))

    learnt = after_job(poor, revisions=[Revision(150.0, fit.stretches.condition[-1], forget=True)])

    assert learnt.stretches.clock[0] == fit.stretches.clock[0]
    assert error(learnt) < 2 * error(fit)
