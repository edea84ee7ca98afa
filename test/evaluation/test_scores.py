import numpy as np
import pytest
from sklearn.metrics import mean_squared_error, r2_score

from uncertain_dynamics.evaluation import scores
from uncertain_dynamics.evaluation.live_scores import LiveScores

MEASURED, NOISE = np.random.default_rng(0).normal(size=(2, 50, 3)) * [1, 2, 3]
PREDICTED = MEASURED + 0.3 * NOISE


def test_mse_is_summed_over_axes_and_r2_is_averaged():
    assert scores.mse(MEASURED, PREDICTED) == pytest.approx(
        3 * mean_squared_error(MEASURED, PREDICTED)
    )
    assert scores.r2(MEASURED, PREDICTED) == pytest.approx(r2_score(MEASURED, PREDICTED))
    assert scores.r2(np.full((7, 2), 0.1), np.zeros((7, 2))) == 0


def test_live_scores_cover_the_window_and_the_whole_stream():
    live = LiveScores(3, window=20)
    for measured, predicted in zip(MEASURED, PREDICTED, strict=True):
        live.score(measured, predicted, [1e-9, 1e9, 1e9], 0.5)

    assert live.recent()["r2"] == pytest.approx(r2_score(MEASURED[30:], PREDICTED[30:]))
    assert live.recent()["coverage"] == pytest.approx(2 / 3)
    assert live.overall.r2 == pytest.approx(r2_score(MEASURED, PREDICTED))
    assert live.overall.cumulative_mse == pytest.approx(np.sum((0.3 * NOISE) ** 2))

    live.score([0, 0, 0], [1e6, 0, 0], [1, 1, 1], 0.5)
    assert live.recent()["r2"] == live.recent()["axis_r2"][0] == -1


def test_an_axis_that_never_varies_is_left_out_of_the_mean():
    measured, predicted = (np.c_[rows, np.zeros(50)] for rows in (MEASURED, PREDICTED))

    assert scores.r2(measured, predicted) == pytest.approx(r2_score(MEASURED, PREDICTED))
