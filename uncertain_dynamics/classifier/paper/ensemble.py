"""The `paper` preset: the ensemble of Xing & Yau (2024), section 2.3."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from uncertain_dynamics.checkpoints.archive import stored_array
from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier.dirichlet import LARGEST_STATISTICS, Labels, Likelihood
from uncertain_dynamics.classifier.paper import wiski
from uncertain_dynamics.classifier.paper.wiski import GridGP
from uncertain_dynamics.classifier.run_length import LogPrior, Report, RunLengths
from uncertain_dynamics.classifier.scaling import Frame, Moments
from uncertain_dynamics.classifier.settings import ClassifierSettings
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError

_GRID_STDS = 3.0
_NEGLIGIBLE_WEIGHT = 1e-12


def grid_frame(inputs: Floats) -> Frame:
    """Return the frame that maps initial rows, (n, d), onto the grid's [-1, 1]."""
    centre, scale = Moments.empty(inputs.shape[1]).updated(inputs).frame
    # The grid never moves, so a feature that has not varied yet gets room around its value.
    return Frame(centre, _GRID_STDS * np.where(scale > 0, scale, np.maximum(np.abs(centre), 1)))


class PaperEnsemble:
    """Starts an expert with its own hyperparameters at each batch, and never drops one.

    Equation 1: p = Σ W p(· | the expert's batches), where W is proportional to the evidence for
    the latest batch given the expert's earlier ones.
    """

    def __init__(
        self, n_classes: int, inputs: Floats, settings: ClassifierSettings, seed: int
    ) -> None:
        self._settings, self._seed = settings, seed
        self._likelihood = Likelihood(n_classes, settings.concentration)
        self._frame = grid_frame(inputs)
        self._pool: RunLengths[GridGP] = RunLengths(settings)
        self._weights: Floats = np.empty(0)

    def predict(self, inputs: Floats) -> Floats:
        """Return the probabilities, (n, classes), for inputs, (n, d)."""
        interpolation = wiski.interpolate(self._frame.standardise(inputs))
        mixture = np.zeros((len(inputs), self._likelihood.n_classes))
        for weight, expert in zip(self._weights, self._pool.experts, strict=True):
            if weight > _NEGLIGIBLE_WEIGHT:
                mixture += weight * expert.probabilities(interpolation)
        return np.asarray(mixture / mixture.sum(axis=1, keepdims=True))

    def learn(self, inputs: Floats, labels: Labels, log_prior: LogPrior | None) -> Report:
        """Update every expert with one batch, add a new one, and weigh them."""
        pool, likelihood = self._pool, self._likelihood
        if sum(expert.statistics.gram.nbytes for expert in pool.experts) > LARGEST_STATISTICS:
            raise InputError(
                f"the paper preset's {len(pool)} experts fill {LARGEST_STATISTICS >> 20} MiB, "
                "and it never drops one; use the adaptive preset"
            )
        log_priors = pool.log_priors(log_prior)
        points = np.clip(self._frame.standardise(inputs), -1, 1)
        interpolation = wiski.interpolate(points)
        features = wiski.fitted_features(points, labels, likelihood, self._seed)
        experts = [expert.updated(interpolation, labels, likelihood) for expert in pool.experts]
        experts.append(GridGP.of(features, interpolation, labels, likelihood, pool.batches))
        before = [*(expert.posterior.evidence() for expert in pool.experts), 0.0]
        after = [expert.posterior.evidence() for expert in experts]
        scores = self._settings.tempering * np.subtract(after, before)
        pool.advance(experts, scores, len(labels))
        self._weights = softmax(scores + log_priors)
        return pool.report(pool.alarm([True] * len(pool)), self._weights)

    def add_classes(self, count: int) -> None:
        """Append classes, as if they had been known from the start and had never occurred."""
        old, n_inputs = self._likelihood, len(self._frame.centre)
        self._likelihood = new = Likelihood(old.n_classes + count, self._settings.concentration)
        self._pool.experts = [
            replace(
                expert,
                statistics=new.carried_over(old, expert.statistics, expert.features.one(n_inputs)),
            )
            for expert in self._pool.experts
        ]

    def state(self) -> State:
        """Return everything that `restore` needs."""
        return {
            "frame": self._frame._asdict(),
            "pool": self._pool.state(),
            "experts": [expert.state() for expert in self._pool.experts],
            "weights": self._weights,
        }

    def restore(self, state: State) -> None:
        """Take up a stored state."""
        n_classes, n_inputs = self._likelihood.n_classes, len(self._frame.centre)
        self._frame = Frame.stored(state["frame"], n_inputs)
        experts = [GridGP.stored(each, n_classes, n_inputs) for each in state["experts"]]
        self._pool.restore(state["pool"], experts)
        self._weights = stored_array(state, "weights", len(experts))
