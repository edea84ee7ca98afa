"""The thesis's learner: an ensemble of MLPs, retrained on a bounded buffer of chosen samples."""

import copy
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from uncertain_dynamics.checkpoints.codec import Generator, given, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.ensemble.buffer import Buffer
from uncertain_dynamics.dynamics.ensemble.networks import Networks, Scaling
from uncertain_dynamics.dynamics.ensemble.selection import Offer, select
from uncertain_dynamics.dynamics.interface import Install, Job, Observation, Prediction, Update
from uncertain_dynamics.dynamics.mlp import Training, runnable
from uncertain_dynamics.dynamics.settings import LearnerSettings

_LOG = logging.getLogger(__name__)
_ERROR_MEMORY = 200  # samples
_GATE_MEMORY = 200  # samples


def for_this_machine(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's settings, with the CPU in place of a device or back end that is absent.

    The weights are the same on all of them.
    """
    wanted = stored["backend"], stored["device"]
    if stored["model"] != "networks" or (found := runnable(*wanted)) == wanted:
        return stored
    _LOG.warning("cannot use %s on '%s' here, so the model runs with %s on '%s'", *wanted, *found)
    return stored | {"backend": found[0], "device": found[1]}


@dataclass
class GatedEnsemble:
    """A deep ensemble on a bounded buffer. The first `buffer_size` samples train the first model.

    Attributes:
        uncertainties: Those of the latest samples, for `quantile` admission.
        version: Counts the models installed; 0 until ready.
        rollbacks: Counts the trainings that diverged and were discarded.
        due: The buffer has changed since the last job was taken.
        training: A job has been taken, and not yet installed.
    """

    settings: Annotated[LearnerSettings, given("settings")]
    generator: Generator
    buffer: Buffer
    networks: Networks
    uncertainties: Annotated[Floats, shaped(None)] = field(default_factory=lambda: np.empty(0))
    version: int = 0
    rollbacks: int = 0
    due: bool = False
    training: bool = False

    @classmethod
    def untrained(
        cls, n_inputs: int, n_outputs: int, settings: LearnerSettings, seed: int
    ) -> "GatedEnsemble":
        """Return one with random weights and an empty buffer."""
        generator = np.random.default_rng(seed)
        buffer = Buffer(np.empty((0, n_inputs)), np.empty((0, n_outputs)))
        return cls(
            settings, generator, buffer, Networks.random(n_inputs, n_outputs, settings, generator)
        )

    @property
    def predictor(self) -> Networks | None:
        """The model, once ready."""
        return self.networks if self.version else None

    @property
    def stored(self) -> Floats:
        """The velocities and inputs in the buffer, side by side."""
        return self.buffer.inputs

    def snapshot(self) -> "GatedEnsemble":
        """Return a copy that later learning does not alter, in which a running job is due again."""
        generator = copy.deepcopy(self.generator)
        return replace(self, generator=generator, due=self.due or self.training, training=False)

    def observe(
        self, row: Observation, learn: bool, select: Callable[[Offer], int | None] = select
    ) -> Update:
        """Predict a row and, if `learn`, offer it to the buffer under the rule `select`."""
        assert row.acceleration is not None
        prediction, networks = Prediction.unknown(row.velocity.shape), self.networks
        if self.version:
            prediction = networks.predict(row.picked(None)).first()
        uncertainty = float((prediction.epistemic_std / networks.outputs.spread).mean())
        inputs, threshold = np.append(row.velocity, row.inputs), self._threshold()
        evict, is_full = None, len(self.buffer) >= self.settings.buffer_size
        if learn and is_full:
            evict = select(
                Offer(
                    inputs,
                    uncertainty,
                    threshold,
                    self.buffer,
                    networks.uncertainty,
                    self.settings,
                    self.generator,
                )
            )
        if accepted := learn and (evict is not None or not is_full):
            self.buffer = self.buffer.with_sample(inputs, row.acceleration, evict)
            self.due = len(self.buffer) >= self.settings.buffer_size or self.version > 0
        if learn and math.isfinite(uncertainty):
            excess = (row.acceleration - prediction.mean) ** 2 - networks.error_variance
            variance = networks.error_variance + excess / _ERROR_MEMORY
            self.networks = replace(networks, error_variance=variance)
            if self.settings.admission == "quantile":
                self.uncertainties = np.append(self.uncertainties, uncertainty)[-_GATE_MEMORY:]
        return Update(accepted, uncertainty, threshold, False, prediction)

    def take_job(self) -> Job | None:
        """Return the training that is due, if any. Install each before taking the next."""
        if not self.due:
            return None
        self.due, self.training = False, True
        return self._job(self.buffer.inputs, self.buffer.targets)

    def fit(self, rows: Observation) -> None:
        """Train on (n, ...) rows at once."""
        assert rows.acceleration is not None
        inputs = np.hstack([rows.velocity, rows.inputs])
        self._job(inputs, rows.acceleration, afresh=True)()()
        # A random subset lets online learning carry on without forgetting the rest at once.
        kept = np.sort(self.generator.permutation(len(inputs))[: self.settings.buffer_size])
        self.buffer, self.due = Buffer(inputs[kept], rows.acceleration[kept]), False

    def _threshold(self) -> float:
        if recent := len(self.uncertainties):
            rank = round(self.settings.quantile * (recent - 1))
            return float(np.partition(self.uncertainties, rank)[rank])
        return self.settings.threshold if self.settings.admission == "threshold" else 0.0

    def _job(self, inputs: Floats, targets: Floats, afresh: bool = False) -> Job:
        current, settings, seed = self.networks, self.settings, int(self.generator.integers(2**31))
        measure_error = afresh or not self.version
        training = Training(
            settings.learning_rate,
            settings.batch_size,
            settings.max_epochs,
            settings.patience,
            settings.weight_decay,
        )

        def job() -> Install:
            trained = replace(current, ensemble=current.ensemble.copy())
            if settings.scaled:
                trained = replace(trained, inputs=Scaling.of(inputs), outputs=Scaling.of(targets))
            trained.ensemble.train(trained.inputs(inputs), trained.outputs(targets), training, seed)
            if not trained.ensemble.finite():
                return self._roll_back
            errors = targets - trained.members(inputs)[0] if measure_error else None

            def install() -> None:
                latest = self.networks.error_variance
                variance = latest if errors is None else np.mean(errors**2, axis=0)
                self.networks, self.training = replace(trained, error_variance=variance), False
                self.version += 1

            return install

        return job

    def _roll_back(self) -> None:
        _LOG.warning("training diverged; the last good model stays")
        self.rollbacks += 1
        self.training = False
