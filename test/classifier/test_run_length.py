from types import SimpleNamespace

import numpy as np
import pytest

from uncertain_dynamics.classifier.run_length import RunLengths
from uncertain_dynamics.classifier.settings import ClassifierSettings


def advance(pool, *scores):
    experts = [*pool.experts, SimpleNamespace(start=pool.batches)]
    pool.advance(experts, np.array(scores), rows=20)
    return pool.alarm([True] * len(pool)).raised


def test_the_newest_expert_is_kept_however_improbable():
    pool = RunLengths(ClassifierSettings())
    for scores in [(0,), (0, 0), (0, 0, -50)]:
        advance(pool, *scores)

    assert pool.drop_least_probable() == 1
    assert pool.ages == (2, 0)
    assert np.exp(pool.log_weights).sum() == pytest.approx(1)


def test_one_shift_raises_one_alarm():
    pool = RunLengths(ClassifierSettings())
    alarms = [advance(pool, *scores) for scores in [(0,), (-50, 0), (-50, 0, 0)]]
    assert alarms == [False, True, False]
