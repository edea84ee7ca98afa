"""Training on a thread."""

import copy
import threading

import pytest

from flights import AXES, fly, score, teach
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.dynamics import engine


@pytest.mark.parametrize("loaded", [False, True])
def test_rows_are_taken_while_a_fit_is_held_up_and_are_learnt_afterwards(monkeypatch, loaded):
    learner = DynamicsLearner(3, 2, axes=AXES, background=not loaded)
    if loaded:
        learner = DynamicsLearner.load(learner.to_bytes(), background=True)
    flight, released, trained = fly(70), threading.Event(), engine.trained

    def held_up(*arguments):
        assert released.wait(20), "learn_one waited for the fit"
        return trained(*arguments)

    monkeypatch.setattr(engine, "trained", held_up)
    teach(learner, flight.rows(slice(600)))
    twin = copy.deepcopy(learner)
    assert not learner.ready
    released.set()

    for each in (learner, twin):
        for row in range(600, 700):
            teach(each, flight.rows(slice(row, row + 1)))
            each._worker._thread.submit(int).result()  # Waits for the job, and leaves it there.
        assert score(each, fly(60, seed=1)) < 0.2
