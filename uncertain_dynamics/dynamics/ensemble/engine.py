"""The thesis's learner: an ensemble of MLPs, retrained on a bounded buffer of chosen samples."""

import logging
import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import LARGEST_VALUE, Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.engine import Along, Install, Job, Prediction, Update
from uncertain_dynamics.dynamics.ensemble.buffer import Buffer
from uncertain_dynamics.dynamics.ensemble.networks import Networks, Scaling
from uncertain_dynamics.dynamics.ensemble.selection import Offer, select
from uncertain_dynamics.dynamics.export.expression import Vector
from uncertain_dynamics.dynamics.export.untimed import networks_mean
from uncertain_dynamics.dynamics.mlp import Ensemble, Training, runnable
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


class GatedEnsemble:
    """An Engine. The first `buffer_size` samples fill the buffer and train the first model."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        settings: LearnerSettings,
        seed: int,
        select: Callable[[Offer], int | None] = select,
    ) -> None:
        self.version = self.rollbacks = 0
        self._settings, self._select = settings, select
        self._rng = np.random.default_rng(seed)
        self._buffer = Buffer(settings.buffer_size, n_inputs, n_outputs)
        sizes = (n_inputs, *[settings.units] * settings.hidden_layers, n_outputs)
        try:
            ensemble = Ensemble(
                sizes, settings.members, self._rng, backend=settings.backend, device=settings.device
            )
        except (AssertionError, ImportError, RuntimeError, ValueError) as error:
            # torch has all of these for a device that is absent.
            cause = str(error).splitlines()[0]
            raise InputError(
                f"cannot use {settings.backend} on '{settings.device}': {cause}"
            ) from None
        self._networks = Networks(ensemble, Scaling.identity(n_inputs), Scaling.identity(n_outputs))
        self._training = Training(
            settings.learning_rate,
            settings.batch_size,
            settings.max_epochs,
            settings.patience,
            settings.weight_decay,
        )
        self._error_variance = np.zeros(n_outputs)
        self._uncertainties: Floats = np.empty(0)
        self._due = self._job_is_out = False

    @property
    def persistence(self) -> Floats:
        # With so few samples to learn from, the networks' own error outweighs the noise.
        return np.ones_like(self._error_variance)

    @property
    def stored(self) -> Floats:
        return self._buffer.inputs

    def predict(self, inputs: Floats) -> Prediction:
        if not self.version:
            shape = (len(inputs), len(self._error_variance))
            return Prediction(np.zeros(shape), np.full(shape, np.inf), np.full(shape, np.inf))
        mean, spread = self._networks.predict(inputs)
        return Prediction(mean, spread, np.sqrt(spread**2 + self._error_variance))

    def gradient(self, inputs: Floats) -> Floats:
        return self._networks.gradient(inputs)

    def expression(self, inputs: Vector) -> Vector:
        return networks_mean(self._networks, inputs)

    def advance(self, path: Floats, dt: float) -> None:
        axes = len(self.persistence)
        for now, then in pairwise(path):
            velocity = now[:axes] + dt * self.predict(np.ascontiguousarray(now.T)).mean.T
            then[:axes] = np.clip(velocity, -LARGEST_VALUE, LARGEST_VALUE)

    def along(self, inputs: Floats) -> Along:
        axes, steps = len(self.persistence), []
        for rows in np.ascontiguousarray(inputs.transpose(0, 2, 1)):
            found, slopes = self.predict(rows), self.gradient(rows)[:, :, :axes]
            doubt = found.epistemic_std.T**2
            steps.append((doubt, found.std.T**2 - doubt, slopes.transpose(1, 2, 0)))
        return Along(*map(np.array, zip(*steps, strict=True)))

    def observe(self, inputs: Floats, target: Floats, learn: bool) -> Update:
        rows = self.predict(inputs[None])
        prediction = Prediction(rows.mean[0], rows.epistemic_std[0], rows.std[0])
        uncertainty = float((prediction.epistemic_std / self._networks.outputs.spread).mean())
        threshold = self._threshold()
        accepted = learn and self._store(inputs, target, uncertainty, threshold)
        if learn and math.isfinite(uncertainty):
            surprise = (target - prediction.mean) ** 2 - self._error_variance
            self._error_variance = self._error_variance + surprise / _ERROR_MEMORY
            if self._settings.admission == "quantile":
                self._uncertainties = np.append(self._uncertainties, uncertainty)[-_GATE_MEMORY:]
        return Update(accepted, uncertainty, threshold, False, prediction)

    def take_job(self) -> Job | None:
        if not self._due:
            return None
        self._due, self._job_is_out = False, True
        return self._job(self._buffer.inputs, self._buffer.targets)

    def fit(self, inputs: Floats, targets: Floats) -> None:
        self._job(inputs, targets, afresh=True)()()
        # A random subset lets online learning carry on without forgetting the rest at once.
        kept = np.sort(self._rng.permutation(len(inputs))[: self._buffer.capacity])
        self._buffer.inputs, self._buffer.targets = inputs[kept], targets[kept]
        self._due = False

    def state(self) -> State:
        return {
            "version": self.version,
            "rollbacks": self.rollbacks,
            "generator": self._rng.bit_generator.state,
            "inputs": self._buffer.inputs,
            "targets": self._buffer.targets,
            "ensemble": self._networks.ensemble.state(),
            "input_scaling": np.array(self._networks.inputs),
            "output_scaling": np.array(self._networks.outputs),
            "error_variance": self._error_variance,
            "uncertainties": self._uncertainties,
            "due": self._due or self._job_is_out,
        }

    def restore(self, state: State) -> None:
        buffer, ensemble = self._buffer, self._networks.ensemble
        n_inputs, n_outputs = buffer.inputs.shape[1], buffer.targets.shape[1]
        self.version, self.rollbacks = int(state["version"]), int(state["rollbacks"])
        self._rng.bit_generator.state = state["generator"]
        buffer.inputs = stored_array(state, "inputs", None, n_inputs)
        buffer.targets = stored_array(state, "targets", len(buffer), n_outputs)
        ensemble.restore(state["ensemble"])
        inputs = Scaling(*stored_array(state, "input_scaling", 2, n_inputs))
        outputs = Scaling(*stored_array(state, "output_scaling", 2, n_outputs))
        self._networks = Networks(ensemble, inputs, outputs)
        self._error_variance = stored_array(state, "error_variance", n_outputs)
        self._uncertainties = stored_array(state, "uncertainties", None)
        self._due = bool(state["due"])
        if not ensemble.finite() or len(buffer) > buffer.capacity:
            raise ValueError("the networks are not finite, or the buffer is overfull")

    def _threshold(self) -> float:
        if recent := len(self._uncertainties):
            rank = round(self._settings.quantile * (recent - 1))
            return float(np.partition(self._uncertainties, rank)[rank])
        return self._settings.threshold if self._settings.admission == "threshold" else 0.0

    def _store(self, inputs: Floats, target: Floats, uncertainty: float, threshold: float) -> bool:
        evict = None
        if self._buffer.full:
            evict = self._select(
                Offer(
                    inputs,
                    uncertainty,
                    threshold,
                    self._buffer,
                    self._uncertainty_at,
                    self._settings,
                    self._rng,
                )
            )
            if evict is None:
                return False
        self._buffer.add(inputs, target, evict)
        self._due = self._buffer.full or self.version > 0
        return True

    def _uncertainty_at(self, inputs: Floats) -> Floats:
        return np.asarray(
            (self._networks.predict(inputs)[1] / self._networks.outputs.spread).mean(1)
        )

    def _job(self, inputs: Floats, targets: Floats, afresh: bool = False) -> Job:
        current, seed = self._networks, int(self._rng.integers(2**31))
        measure_error = afresh or not self.version

        def job() -> Install:
            scalings = current.inputs, current.outputs
            if self._settings.scaled:
                scalings = Scaling.of(inputs), Scaling.of(targets)
            trained = Networks(current.ensemble.copy(), *scalings)
            trained.ensemble.train(
                trained.inputs(inputs), trained.outputs(targets), self._training, seed
            )
            if not trained.ensemble.finite():
                return self._roll_back
            errors = targets - trained.predict(inputs)[0] if measure_error else None

            def install() -> None:
                self._networks, self._job_is_out = trained, False
                self.version += 1
                if errors is not None:
                    self._error_variance = np.mean(errors**2, axis=0)

            return install

        return job

    def _roll_back(self) -> None:
        _LOG.warning("training diverged; the last good model stays")
        self.rollbacks += 1
        self._job_is_out = False
