"""Appendix A: a Bayesian search for the settings with the lowest validation cumulative MSE."""

import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.studies.methods import Preset, new_learner
from uncertain_dynamics.evaluation.studies.protocol import WARM_UP, Run, follow, perform
from uncertain_dynamics.evaluation.studies.runner import OnProgress, fingerprint
from uncertain_dynamics.evaluation.studies.workers import Workers
from uncertain_dynamics.recordings.dataset import Dataset

_TABLE_A1: Mapping[str, Sequence[float]] = {
    "hidden_layers": [1, 2, 3, 4],
    "units": [4, 8, 16, 32, 64],
    "learning_rate": [1e-5, 1e-4, 1e-3, 1e-2],
    "batch_size": [1, 2, 4, 8, 16],
    "patience": [3, 5, 9],
}
_GP_BUFFER_SIZES = (50, 100, 200, 300, 400, 600)  # The vehicle model has no other setting.
_STAGES = 10  # A trial can be pruned after each.
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


@dataclass(frozen=True)
class Tuning:
    """A search's result, on the validation rows. `starting_loss` is that of the settings given."""

    best: dict[str, Any]
    loss: float
    starting_loss: float
    trials: int
    pruned: int
    reused: int


def search_space(
    start: LearnerSettings, train: Dataset, selection: bool
) -> dict[str, BaseDistribution]:
    """Return Table A.1 and, if `selection`, p or t, each widened to hold its value in `start`."""
    table = {"buffer_size": _GP_BUFFER_SIZES} if start.model == "gp" else _TABLE_A1
    space: dict[str, BaseDistribution] = {
        name: CategoricalDistribution(sorted({*choices, getattr(start, name)}))
        for name, choices in table.items()
    }
    if not selection:
        return space
    if start.admission == "random":
        space["probability"] = FloatDistribution(min(0.05, start.probability), 1)
    elif start.model == "networks" and start.admission == "threshold" and start.threshold > 0:
        # t has the accelerations' units, so their spread sets its range.
        spread = float(train.acceleration.std(axis=0).mean()) or start.threshold
        low, high = min(spread / 100, start.threshold), max(spread, start.threshold)
        space["threshold"] = FloatDistribution(low, high, log=True)
    else:
        raise InputError(
            f"{start.preset} has no p or positive t to tune; leave out --selection, or use the "
            "preset riro, threshold or threshold-greedy"
        )
    return space


class _Progress(NamedTuple):
    """A trial between stages. The learner travels as a checkpoint, so any worker can go on."""

    stages_left: int = _STAGES
    loss: float = 0.0
    learner: bytes = b""


def _advance(run: Run, progress: _Progress, train: Dataset, validation: Dataset) -> _Progress:
    if run.settings.admission == "none":  # Offline has no steps to add up.
        return _Progress(0, float(perform(run, train, validation).mse[-1]))
    edges = np.linspace(WARM_UP, len(train), _STAGES + 1).astype(int)
    stage = _STAGES - progress.stages_left
    if stage:
        learner, first = DynamicsLearner.load(progress.learner), edges[stage]
    else:
        learner, first = new_learner(run.settings, run.seed, train), 0
    history = follow(Preset(learner), train[first : edges[stage + 1]], validation)
    loss = progress.loss + float(history.mse[edges[stage] - first :].sum())
    return _Progress(progress.stages_left - 1, loss, learner.to_bytes())


class Search:
    """A search that is recorded in `journal`, and goes on from what it finds there."""

    def __init__(
        self, start: Run, train: Dataset, validation: Dataset, selection: bool, journal: Path
    ) -> None:
        self._start, self._data = start, (train, validation)
        self._space = search_space(start.settings, train, selection)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        name = fingerprint([start.settings.model_dump(), start.seed, selection], train, validation)
        if journal.is_file() and (end := journal.read_bytes().rfind(b"\n") + 1):
            os.truncate(journal, end)  # A full disk or a power cut may leave half a line.
        try:
            self._study = optuna.create_study(
                storage=JournalStorage(JournalFileBackend(str(journal))),
                pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=2),
                study_name=name,
                load_if_exists=True,
            )
        except (KeyError, ValueError):
            raise InputError(f"{journal} is damaged; delete it to search afresh") from None
        # A resumed search must not draw its first random trials again.
        seed = (start.seed + len(self._study.trials)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        self._first = {name: getattr(start.settings, name) for name in self._space}
        self._planned = [self._first]
        if start.settings.model == "gp":  # Few enough to try each once.
            sizes = [size for size in _GP_BUFFER_SIZES if size != start.settings.buffer_size]
            self._planned += [{"buffer_size": size} for size in sizes]
        for values in self._planned:
            self._study.enqueue_trial(values, skip_if_exists=True)
        for interrupted in self._study.get_trials(states=[TrialState.RUNNING]):
            self._study.tell(interrupted.number, state=TrialState.FAIL)
            self._study.enqueue_trial(interrupted.params)

    def run(self, trials: int, workers: Workers, on_progress: OnProgress) -> Tuning:
        """Search until `trials` have been completed or pruned, earlier ones included."""
        if self._start.settings.model == "gp":
            trials = min(trials, len(self._planned))
        done = reused = len(self._study.get_trials(states=_FINISHED))
        running: dict[Future[_Progress], optuna.Trial] = {}
        started = time.monotonic()

        def submit(trial: optuna.Trial, progress: _Progress) -> None:
            run = Run(
                self._start.method, self._start.settings.replace(**trial.params), self._start.seed
            )
            running[workers.executor.submit(_advance, run, progress, *self._data)] = trial

        on_progress(done, trials, None)
        while done < trials:
            while len(running) < min(workers.slots, trials - done):
                submit(self._study.ask(self._space), _Progress())
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                trial, progress = running.pop(future), future.result()
                if self._goes_on(trial, progress):
                    submit(trial, progress)
                    continue
                done += 1
                pace = (time.monotonic() - started) / (done - reused)
                on_progress(done, trials, pace * (trials - done))
        return self._result(reused)

    def _goes_on(self, trial: optuna.Trial, progress: _Progress) -> bool:
        stages = _STAGES - progress.stages_left
        # The pruner judges a trial by its lowest report, and a growing sum's is always its first.
        trial.report(progress.loss / stages, stages)
        if not progress.stages_left:
            self._study.tell(trial, progress.loss if np.isfinite(progress.loss) else np.inf)
        # The starting settings run to the end, as the mark to beat.
        elif trial.params != self._first and trial.should_prune():
            self._study.tell(trial, state=TrialState.PRUNED)
        else:
            return True
        return False

    def _result(self, reused: int) -> Tuning:
        finished = self._study.get_trials(states=_FINISHED)
        starting = [trial.values[0] for trial in finished if trial.params == self._first]
        return Tuning(
            best=self._study.best_params,
            loss=self._study.best_value,
            starting_loss=starting[0] if starting else float("nan"),
            trials=len(finished),
            pruned=sum(trial.state == TrialState.PRUNED for trial in finished),
            reused=reused,
        )
