import numpy as np

from uncertain_dynamics.dynamics.fitting.selection import survivors, threshold, worth

CLOCKS = 2.5 * np.arange(1000)
UNCERTAINTIES = np.where(np.arange(1000) < 100, 1.0, 0.05**0.5)


def test_uncertain_stretches_stay_and_common_and_new_ones_keep_some_places():
    kept = survivors(UNCERTAINTIES, CLOCKS, 100)
    assert len(kept) == 100
    assert 55 < np.sum(kept < 100) < 80
    assert np.sum((kept >= 100) & (kept < 990)) > 15
    assert set(range(996, 1000)) <= set(kept)


def test_the_gate_opens_for_just_those_that_would_last():
    kept = survivors(UNCERTAINTIES, CLOCKS, 100)
    stored = UNCERTAINTIES[kept], CLOCKS[kept]
    assert threshold(*stored, 101, np.array([5000.0])) == 0
    (bar,) = threshold(*stored, 100, np.array([5000.0]))
    for uncertainty, lasts in ((0.5 * bar, False), (1.01 * bar, True)):
        uncertainties = np.concatenate([[uncertainty], stored[0]])
        assert (0 in survivors(uncertainties, np.append(5000.0, stored[1]), 100)) == lasts


def test_a_new_piece_is_worth_its_leverage_in_stored_ones_within_limits():
    worths = [worth(np.array([each]), np.array([0.1, 0.3])) for each in (0.0, 0.4, 1e6)]
    assert np.allclose(worths, [0.8, 2, 3])
