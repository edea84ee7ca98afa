from concurrent.futures import ThreadPoolExecutor

import pytest

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.studies import tuning
from uncertain_dynamics.evaluation.studies.protocol import Run, perform, split
from uncertain_dynamics.evaluation.studies.tuning import Search, search_space
from uncertain_dynamics.evaluation.studies.workers import Workers


def small(preset, **changes):
    settings = {"preset": preset, "members": 2, "max_epochs": 2, **changes}
    return Run(preset, LearnerSettings.parse(settings), 0)


@pytest.fixture
def search(simulated_data, tmp_path):
    rows = split(simulated_data[:220])[:2]

    def run(start, trials):
        with ThreadPoolExecutor(1) as executor:
            each = Search(start, *rows, False, tmp_path / "journal")
            return each.run(trials, Workers(executor, 1), lambda *_: None)

    run.rows = rows
    return run


def test_the_search_prunes_and_its_loss_is_the_validation_cumulative_mse(search):
    start = small("riro", units=5, learning_rate=2e-5)

    result = search(start, 10)

    best = Run("riro", start.settings.replace(**result.best), 0)
    assert result.loss == pytest.approx(perform(best, *search.rows).cumulative_mse)
    assert result.starting_loss == pytest.approx(perform(start, *search.rows).cumulative_mse)
    assert result.loss < result.starting_loss
    assert 0 < result.pruned < result.trials == 10


def test_offline_is_tuned_on_its_validation_mse(search):
    start = small("offline")

    assert search(start, 1).loss == pytest.approx(perform(start, *search.rows).mse[-1])


def test_the_vehicle_model_tries_each_buffer_size_once(search):
    result = search(small("adaptive"), 60)

    assert (result.trials, list(result.best)) == (6, ["buffer_size"])
    assert search(small("adaptive"), 60).reused == 6


def test_an_interrupted_search_goes_on_with_the_trial_that_was_cut_short(search, monkeypatch):
    advance, begun = tuning._advance, []

    def interrupted_once(run, progress, *rows):
        if not progress.learner:
            begun.append(run)
            if len(begun) == 3:
                raise KeyboardInterrupt
        return advance(run, progress, *rows)

    monkeypatch.setattr(tuning, "_advance", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        search(small("riro"), 4)
    result = search(small("riro"), 4)

    assert (result.reused, result.trials) == (2, 4)
    assert begun[2] == begun[3]
    assert (len(begun), len(set(begun))) == (5, 4)
    assert search(small("firo"), 1).reused == 0


def test_half_a_line_in_the_journal_costs_no_trial(search, tmp_path):
    search(small("riro"), 2)
    with (tmp_path / "journal").open("a") as journal:
        journal.write('{"op_code": 4, "wor')

    assert [search(small("riro"), trials).reused for trials in (3, 4)] == [2, 3]


def test_a_damaged_journal_is_named(search, tmp_path):
    (tmp_path / "journal").write_text("not\na journal\n")

    with pytest.raises(InputError, match="journal is damaged"):
        search(small("riro"), 1)


@pytest.mark.parametrize(
    ("preset", "name"), [("riro", "probability"), ("threshold-greedy", "threshold")]
)
def test_selection_adds_p_or_t(simulated_data, preset, name):
    with_it, without = (
        search_space(small(preset).settings, simulated_data, selection)
        for selection in (True, False)
    )

    assert with_it.keys() - without.keys() == {name}
