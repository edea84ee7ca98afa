"""Performs each run once: a finished one is kept on disk, for any study that needs it again."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import as_completed
from pathlib import Path
from statistics import fmean
from typing import Any, TypeAlias

from uncertain_dynamics.checkpoints.archive import read_checkpoint, write_checkpoint
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.studies.protocol import History, Run, perform
from uncertain_dynamics.evaluation.studies.workers import Workers, code_digest
from uncertain_dynamics.recordings.dataset import Dataset

# Takes the work done, the work in all, and the seconds left once they can be estimated.
OnProgress: TypeAlias = Callable[[int, int, float | None], None]
_KIND = "study run"


def fingerprint(description: Any, *datasets: Dataset) -> str:
    """Name a result after all that decides it: a JSON description, the data and the code."""
    shapes = [[part.shape for part in vars(data).values()] for data in datasets]
    digest = hashlib.sha256(json.dumps([description, shapes, code_digest()]).encode())
    for data in datasets:
        digest.update(data.inputs.tobytes() + data.acceleration.tobytes())
    return digest.hexdigest()[:24]


class Runner:
    """Trains on `train` and scores on `test`.

    Attributes:
        performed: How many runs were not found in `folder`.
    """

    def __init__(
        self, train: Dataset, test: Dataset, folder: Path, workers: Workers, on_progress: OnProgress
    ) -> None:
        self.train, self.test, self.performed = train, test, 0
        self._folder, self._workers, self._on_progress = folder, workers, on_progress
        folder.mkdir(parents=True, exist_ok=True)

    def histories(self, runs: Sequence[Run]) -> dict[Run, History]:
        """Return each run's history. Those that are missing are started in the order given."""
        runs = list(dict.fromkeys(runs))
        done = {run: history for run in runs if (history := self._load(run))}
        waiting = {
            self._workers.executor.submit(perform, run, self.train, self.test): run
            for run in runs
            if run not in done
        }
        self._on_progress(len(done), len(runs), None)
        for future in as_completed(list(waiting)):
            run = waiting.pop(future)
            done[run] = future.result()
            write_checkpoint(self._file(run), _KIND, vars(done[run]))
            self.performed += 1
            left = seconds_left(done, waiting.values(), self._workers.slots)
            self._on_progress(len(done), len(runs), left)
        return done

    def _file(self, run: Run) -> Path:
        key = fingerprint([run.method, run.settings.model_dump(), run.seed], self.train, self.test)
        return self._folder / f"{run.method}-{key}.run"

    def _load(self, run: Run) -> History | None:
        try:
            return read_checkpoint(self._file(run), _KIND, lambda state: History(**state))
        except InputError:  # absent or damaged
            return None


def seconds_left(done: Mapping[Run, History], waiting: Collection[Run], workers: int) -> float:
    """Costs differ a hundredfold, so price each run by its method and the size of its buffer."""
    per_point = defaultdict(list)
    for run, history in done.items():
        per_point[run.method].append(history.cpu_seconds / run.settings.buffer_size)
    usual = [price for prices in per_point.values() for price in prices]
    total = sum(
        fmean(per_point.get(run.method, usual)) * run.settings.buffer_size for run in waiting
    )
    return total / max(1, min(workers, len(waiting)))
