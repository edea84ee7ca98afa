"""Runs a learner's training on a worker thread, while its owner keeps predicting."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from uncertain_dynamics.dynamics.interface import Install, Job, Update
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.signals.types import Sample


class BackgroundTrainer:
    """At most one job runs at a time; samples accepted meanwhile share the next one.

    One thread owns this object and the learner. Only `on_done` is called from the worker: it
    must make the owner call `collect`.

    Attributes:
        trainings: Jobs finished.
        merged: Accepted samples that shared a job with an earlier one.
        training_seconds: Wall time of the last job.
    """

    def __init__(self, learner: DynamicsLearner, on_done: Callable[[], None]) -> None:
        self.learner = learner
        self.busy = False
        self.trainings = 0
        self.merged = 0
        self.training_seconds = 0.0
        self._waiting = False
        self._on_done = on_done
        self._closing = threading.Lock()
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._results: SimpleQueue[tuple[Install | Exception, float]] = SimpleQueue()
        # A daemon, so that a long retraining cannot hold up a shutdown.
        threading.Thread(target=self._work, name="training", daemon=True).start()

    def observe(self, sample: Sample, learn: bool) -> Update:
        """Predict the sample and offer it to the buffer. Call `start` to train on it."""
        update = self.learner.observe(sample, learn)
        if update.accepted and self.busy:
            self.merged += self._waiting
            self._waiting = True
        return update

    def start(self) -> None:
        """Start the training that is due, unless some is running."""
        if not self.busy and (job := self.learner.take_job()):
            self.busy, self._waiting = True, False
            self._jobs.put(job)

    def collect(self) -> None:
        """Install a finished job's model, or raise its error."""
        if self._results.empty():
            return
        result, self.training_seconds = self._results.get()
        self.busy = False
        if isinstance(result, Exception):
            raise result
        result()
        self.trainings += 1

    def close(self) -> None:
        """Never call `on_done` again. A running job is abandoned."""
        with self._closing:
            self._on_done = lambda: None
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            started = time.perf_counter()
            result: Install | Exception
            try:
                result = job()
            except Exception as error:
                result = error
            self._results.put((result, time.perf_counter() - started))
            with self._closing:
                self._on_done()
