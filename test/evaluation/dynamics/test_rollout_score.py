import numpy as np
import pytest

from uncertain_dynamics.evaluation.dynamics.rollout_score import find_windows, joined, on_grid
from uncertain_dynamics.signals.types import Motion


def exact_log(rows, period, start=1.7e9, offset=0.0):
    """A vehicle whose acceleration is its thrust."""
    thrust = np.random.default_rng(rows).normal(size=(rows, 1))
    velocity = offset + period * (thrust.cumsum(axis=0) - thrust)
    return Motion(start + period * np.arange(rows), velocity, thrust, thrust[:, :0], None)


def true_model(windows):
    return windows.start[:, None] + windows.period * windows.thrust.cumsum(axis=1)


def test_the_true_model_scores_0_and_holding_scores_1():
    windows = find_windows(exact_log(2000, 0.1))

    assert windows.seconds[[0, -1]] == pytest.approx([0.1, 5])
    assert len(windows.start) == 400
    assert windows.score(true_model(windows)) < 1e-4
    assert windows.score(windows.held) == 1
    assert windows.score((windows.held + windows.velocity) / 2) == pytest.approx(0.5)


def test_a_window_gets_the_two_seconds_of_commands_before_it():
    log = exact_log(100, 0.25, start=0)

    windows = find_windows(log)

    assert windows.time[0] == 2
    assert np.array_equal(windows.past[0], log.thrust[:8])
    assert np.array_equal(windows.thrust[0], log.thrust[8:28])


@pytest.mark.parametrize("second_start", [16.0, 3.0])
def test_no_window_crosses_a_gap_or_a_step_back(second_start):
    log = joined([exact_log(60, 0.25, 0.0), exact_log(40, 0.25, second_start, offset=100)])

    windows = find_windows(log)

    assert len(windows.start) == 32 + 12
    assert windows.rmse(true_model(windows)).max() < 1e-12


def test_the_grid_interpolates_velocities_and_angles_and_holds_commands():
    values = np.array([[0.0], [4.0], [2.0]])
    yaw = np.array([[0, 0, 3.0], [0, 0, 3.4 - 2 * np.pi], [0, 0, 3.6 - 2 * np.pi]])

    grid, _ = on_grid(Motion(np.array([0, 0.4, 0.6]), values, values, values[:, :0], yaw), 0.2)

    assert grid.velocity[:, 0] == pytest.approx([0, 2, 4, 2])
    assert grid.thrust[:, 0].tolist() == [0, 0, 4, 2]
    assert grid.attitude[:, 2] == pytest.approx([3, 3.2, 3.4, 3.6])


def test_a_slow_log_is_not_all_gaps():
    assert find_windows(exact_log(30, 2.0)).seconds[-1] == 5


def test_short_stretches_shorten_the_past_and_then_the_horizon():
    assert find_windows(exact_log(25, 0.25)).past.shape == (1, 4, 1)
    short = find_windows(exact_log(5, 0.25))
    assert (short.seconds[-1], short.past) == (1, None)
    assert find_windows(exact_log(1, 0.25)) is None


def test_an_axis_that_never_changes_is_not_scored_and_a_runaway_scores_infinity():
    log = exact_log(200, 0.25)
    windows = find_windows(log._replace(velocity=log.velocity * [1, 0]))

    assert windows.score(windows.held + np.array([0, 1])) == 1
    assert windows.score(windows.held * np.nan) == np.inf


def test_coverage_counts_the_ends_inside_the_band():
    windows = find_windows(exact_log(2000, 0.1))
    errors = np.random.default_rng(0).normal(size=windows.velocity.shape)

    coverage = windows.coverage(windows.velocity + errors, np.ones_like(errors))

    assert coverage == pytest.approx([0.9], abs=0.04)
