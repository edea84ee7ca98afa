"""Saving, resuming, snapshots and rollbacks."""

import io

import numpy as np
import pytest

from uncertain_dynamics.checkpoints.archive import pack
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.settings import PRESETS
from uncertain_dynamics.signals.types import Sample

ONLINE = [name for name in PRESETS if name != "offline"]


def learn(learner, rows):
    for row in rows:
        learner.learn_one(row[:3], row[3:6], row[6:])
    return learner


def saved(learner):
    file = io.BytesIO()
    learner.save(file)
    return file.getvalue()


def outputs(learner, rows):
    prediction = learner.predict(rows[:, :3], rows[:, 3:6])
    path = learner.rollout(rows[0, :3], rows[:5, 3:6])
    return np.concatenate([prediction.mean, prediction.std, path.std])


@pytest.mark.parametrize("preset", ONLINE)
def test_resuming_equals_never_stopping(preset, simulated_rows):
    steady, resumed = (DynamicsLearner(preset=preset, seed=3, max_epochs=3) for _ in range(2))
    for rows in np.split(simulated_rows[:170], [0, 7, 100, 133]):
        learn(steady, rows)
        resumed = DynamicsLearner.load(saved(learn(resumed, rows)))

    assert np.array_equal(outputs(steady, simulated_rows), outputs(resumed, simulated_rows))
    assert saved(steady) == saved(resumed)


def test_a_path_a_file_and_bytes_all_load_with_the_signals(simulated_rows, tmp_path):
    learner = learn(DynamicsLearner(), simulated_rows[:120])
    learner.signals = {"thrusters": ["left", "right", "bow"], "sample_rate": 4.0}
    learner.save(tmp_path / "model")

    for source in (tmp_path / "model", io.BytesIO(saved(learner)), saved(learner)):
        loaded = DynamicsLearner.load(source)
        assert loaded.signals == learner.signals
        assert np.array_equal(outputs(loaded, simulated_rows), outputs(learner, simulated_rows))


@pytest.mark.parametrize("preset", ONLINE)
def test_a_training_that_was_running_is_due_again(preset, simulated_rows):
    learner = DynamicsLearner(preset=preset, max_epochs=3)
    for row in simulated_rows[:100]:
        learner.observe(Sample(0, 0, row[:3], row[3:6], row[:0], row[6:]), learn=True)
    job = learner.take_job()

    loaded = DynamicsLearner.load(saved(learner))
    loaded.take_job()()()
    job()()

    assert loaded.model_version == learner.model_version == 1
    assert DynamicsLearner.load(saved(learner)).take_job() is None


@pytest.mark.parametrize("preset", ONLINE)
def test_learning_alters_neither_a_snapshot_nor_a_taken_state(preset, simulated_rows):
    learner = learn(DynamicsLearner(preset=preset, max_epochs=3), simulated_rows[:105])
    snapshot, state = learner.snapshot(), learner._state()
    before, content = outputs(learner, simulated_rows), saved(learner)

    learn(learner, simulated_rows[105:160])

    assert not np.array_equal(outputs(learner, simulated_rows), before)
    assert np.array_equal(outputs(snapshot, simulated_rows), before)
    assert pack("learner", state) == content


def arrays_in(node):
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        if isinstance(value, np.ndarray) and value.size and value.dtype.kind == "f":
            yield node, key, value
        elif isinstance(value, dict | list):
            yield from arrays_in(value)


@pytest.mark.parametrize("preset", ONLINE)
def test_every_damaged_array_is_refused(preset, simulated_rows):
    state = learn(DynamicsLearner(preset=preset, max_epochs=3), simulated_rows[:105])._state()
    arrays = list(arrays_in(state))
    assert len(arrays) > 5
    for node, key, array in arrays:
        for node[key] in (array * np.nan, array[..., None], None):
            with pytest.raises(ValueError, match="cannot load"):
                DynamicsLearner.load(pack("learner", state))
        node[key] = array


def test_a_diverged_training_is_rolled_back_and_counted(simulated_rows):
    learner = learn(DynamicsLearner(preset="fifo", learning_rate=1e30), simulated_rows[:102])

    assert (learner.ready, learner.rollbacks) == (False, 3)
    assert DynamicsLearner.load(saved(learner)).rollbacks == 3
