"""The `paper` preset: the ensemble of Xing & Yau (2024), section 2.3."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.special import softmax

from uncertain_dynamics.checkpoints.codec import given, shaped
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


@dataclass
class PaperEnsemble:
    """Starts an expert with its own hyperparameters at each batch, and never drops one.

    Equation 1: p = Σ W p(· | the expert's batches), where W is proportional to the evidence for
    the latest batch given the expert's earlier ones.
    """

    settings: Annotated[ClassifierSettings, given("settings")]
    seed: Annotated[int, given("seed")]
    likelihood: Annotated[Likelihood, given("likelihood")]
    frame: Frame
    pool: RunLengths[GridGP]
    weights: Annotated[Floats, shaped("pool")]

    def __post_init__(self) -> None:
        origin = wiski.interpolate(np.zeros((1, len(self.frame.centre))))
        for expert in self.pool.experts:
            if expert.features(origin).shape[1] != expert.statistics.moment.shape[1]:
                raise ValueError("an expert's statistics are of other features")

    @classmethod
    def around(
        cls, inputs: Floats, likelihood: Likelihood, settings: ClassifierSettings, seed: int
    ) -> "PaperEnsemble":
        """Return an ensemble that has learnt nothing, with its grid over these inputs, (n, d)."""
        frame = grid_frame(inputs)
        return cls(settings, seed, likelihood, frame, RunLengths(settings), np.empty(0))

    def predict(self, inputs: Floats) -> Floats:
        """Return the probabilities, (n, classes), for inputs, (n, d)."""
        interpolation = wiski.interpolate(self.frame.standardise(inputs))
        mixture = np.zeros((len(inputs), self.likelihood.n_classes))
        for weight, expert in zip(self.weights, self.pool.experts, strict=True):
            if weight > _NEGLIGIBLE_WEIGHT:
                mixture += weight * expert.probabilities(interpolation)
        return np.asarray(mixture / mixture.sum(axis=1, keepdims=True))

    def learn(self, inputs: Floats, labels: Labels, log_prior: LogPrior | None) -> Report:
        """Update every expert with one batch, add a new one, and weigh them."""
        pool, likelihood = self.pool, self.likelihood
        if sum(expert.statistics.gram.nbytes for expert in pool.experts) > LARGEST_STATISTICS:
            raise InputError(
                f"the paper preset's {len(pool)} experts fill {LARGEST_STATISTICS >> 20} MiB, "
                "and it never drops one; use the adaptive preset"
            )
        log_priors = pool.log_priors(log_prior)
        points = np.clip(self.frame.standardise(inputs), -1, 1)
        interpolation = wiski.interpolate(points)
        features = wiski.fitted_features(points, labels, likelihood, self.seed)
        experts = [expert.updated(interpolation, labels, likelihood) for expert in pool.experts]
        experts.append(GridGP.of(features, interpolation, labels, likelihood, pool.batches))
        before = [*(expert.posterior.evidence() for expert in pool.experts), 0.0]
        after = [expert.posterior.evidence() for expert in experts]
        scores = self.settings.tempering * np.subtract(after, before)
        pool.advance(experts, scores, len(labels))
        self.weights = softmax(scores + log_priors)
        return pool.report(pool.alarm([True] * len(pool)), self.weights)

    def add_classes(self, count: int) -> None:
        """Append classes, as if they had been known from the start and had never occurred."""
        old, n_inputs = self.likelihood, len(self.frame.centre)
        self.likelihood = new = Likelihood(old.n_classes + count, self.settings.concentration)
        self.pool.experts = [
            replace(
                expert,
                statistics=new.carried_over(old, expert.statistics, expert.features.one(n_inputs)),
            )
            for expert in self.pool.experts
        ]
