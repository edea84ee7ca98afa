"""The scales and kernel points that a buffer gives, and the prior that goes with them."""

from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.rollouts import with_longest_stride
from uncertain_dynamics.dynamics.model.terms import Kind


def with_velocities(fit, factors):
    buffer = fit.stretches
    start, targets = buffer.start * factors[:, 0], buffer.targets * factors
    return replace(
        fit, stretches=replace(buffer, start=start, targets=targets, current=0 * buffer.current)
    )


def test_one_wild_stretch_does_not_set_the_scale(fit):
    factors = np.ones((len(fit.stretches), 1, 1))
    usual = with_velocities(fit, factors).rebased().model.velocity_scale
    factors[7] = 100

    assert with_velocities(fit, factors).rebased().model.velocity_scale == pytest.approx(
        usual, rel=0.1
    )


def test_an_axis_that_is_held_still_keeps_a_scale_near_the_others_of_its_unit(fit):
    surge, sway, _ = with_velocities(fit, np.array([[[1, 1e-4, 1]]])).rebased().model.velocity_scale

    assert sway == pytest.approx(0.2 * surge)


def test_motion_that_repeats_gets_no_second_kernel_point(fit):
    repeated = fit.stretches[np.tile([5, 30, 60], 10)]
    jitter = np.random.default_rng(0).normal(0, 1e-3, repeated.start.shape)
    repeated = replace(repeated, start=repeated.start + jitter)

    assert len(replace(fit, stretches=repeated).rebased().model.points) == 3


def test_new_scales_free_the_drag_and_thrust_but_nothing_else(fit):
    idle = replace(fit.model, weights=0 * fit.model.weights)
    narrow = replace(fit.prior, terms=np.full_like(fit.prior.terms, 1e-6))

    variances = replace(fit, model=idle, prior=narrow).rebased().prior.terms

    assert np.array_equal(variances > 1, np.isin(idle.layout.kinds, [Kind.DRAG, Kind.THRUST]))


def test_only_a_large_buffer_can_vouch_for_the_longest_stride(fit):
    idle = replace(fit, model=replace(fit.model, weights=0 * fit.model.weights))
    still = replace(fit.stretches, current=0 * fit.stretches.current)

    strides = [
        with_longest_stride(replace(idle, stretches=still[np.arange(count) % 50])).model.stride
        for count in (50, 150)
    ]

    assert strides == [2, 5]


def test_the_first_turn_after_a_straight_run_does_not_make_the_yaw_stiff(fit):
    before, after = (
        with_velocities(fit, np.array([[[1, 1, turning]]])).rebased().model for turning in (1, 100)
    )

    assert after.weights[2, 2] == pytest.approx(before.weights[2, 2])
    assert 0 < after.weights[2, 5] / before.weights[2, 5] < 10
