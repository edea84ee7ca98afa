"""The `adaptive` preset: a bounded pool of experts on one basis, calibrated online."""

import copy
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.classifier.adaptive import latents
from uncertain_dynamics.classifier.adaptive.basis import GridBasis
from uncertain_dynamics.classifier.adaptive.calibration import Calibrator
from uncertain_dynamics.classifier.adaptive.experts import DirichletExpert
from uncertain_dynamics.classifier.dirichlet import (
    LARGEST_STATISTICS,
    Labels,
    Likelihood,
    Statistics,
    posterior,
)
from uncertain_dynamics.classifier.run_length import LogPrior, Report, RunLengths, ShiftAlarm
from uncertain_dynamics.classifier.scaling import Frame, Moments
from uncertain_dynamics.classifier.settings import ClassifierSettings
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError

# Memories are counted in rows, so that they mean the same for any batch size.
_RECENT_ROWS = 100
_DISPERSION_ROWS = 500
_LASTING_ROWS = 10_000
_REFIT_BATCHES = 8
_TOLERATED_NOVELTY = 0.1  # Share of a batch. Below it, setting rows aside is not worth its cost.


@dataclass
class AdaptiveEnsemble:
    """Weighs the experts by run length and by recent score, and lets the labels blend the two.

    Beside the pool, a lasting expert learns through every shift: what a new concept keeps of the
    old ones need not be learnt again.

    Attributes:
        views: The three mixtures of the experts' means that the calibrator pools.
        dispersion: How much more the labels scatter than the likelihood says.
    """

    settings: Annotated[ClassifierSettings, given("settings")]
    seed: Annotated[int, given("seed")]
    likelihood: Annotated[Likelihood, given("likelihood")]
    basis: GridBasis
    moments: Moments
    frame: Frame
    prior_precision: Annotated[Floats, shaped(None)]
    pool: RunLengths[DirichletExpert]
    lasting: DirichletExpert
    views: Annotated[Floats, shaped(3, "classes", "prior_precision")]
    calibrator: Calibrator
    dispersion: float = 1.0

    def __post_init__(self) -> None:
        sizes = len(self.frame.centre), len(self.prior_precision)
        if (self.basis.constant, self.basis.size) != sizes:
            raise ValueError("the basis is for another number of features")
        self._condition_experts()

    @classmethod
    def around(
        cls, inputs: Floats, likelihood: Likelihood, settings: ClassifierSettings, seed: int
    ) -> "AdaptiveEnsemble":
        """Return an ensemble that has learnt nothing, with its grid over these inputs, (n, d)."""
        n_classes, n_inputs = likelihood.n_classes, inputs.shape[1]
        basis = GridBasis.suited_to(n_inputs, n_classes)
        _require_room(n_classes, basis, settings)
        moments = Moments.empty(n_inputs).updated(inputs)
        return cls(
            settings,
            seed,
            likelihood,
            basis,
            moments,
            moments.frame,
            prior_precision=1 / basis.variances,
            pool=RunLengths(settings),
            lasting=DirichletExpert.blank(0, n_classes, basis.size),
            views=np.zeros((3, n_classes, basis.size)),
            calibrator=Calibrator.blank(likelihood),
        )

    def predict(self, inputs: Floats) -> Floats:
        """Return the probabilities, (n, classes), for inputs, (n, d)."""
        return self.calibrator.probabilities(self.views @ self._features(inputs).T)

    def learn(self, inputs: Floats, labels: Labels, log_prior: LogPrior | None) -> Report:
        """Update every expert with one batch, add a new one, and drop the least probable."""
        pool = self.pool
        log_priors = pool.log_priors(log_prior)  # First, since the user's function may fail.
        features = self._features(inputs)
        foreseen = self.views @ features.T
        if self._follow(inputs):
            features = self._features(inputs)
        batch = self._statistics(features, labels)
        self.lasting.learn(batch, self.prior_precision, math.exp(-len(labels) / _LASTING_ROWS))

        if pool.batches:
            alarm = self._advance(features, labels, batch, foreseen[-1])
            onset = math.exp(pool.log_weights[-1])
            self.calibrator.learn(foreseen, labels, onset, self.settings.tempering)
            share = max(1 / pool.batches, -math.expm1(-len(labels) / _DISPERSION_ROWS))
            dispersion = self._scatter(foreseen[0], labels)
            self.dispersion += (1 - onset) * share * (dispersion - self.dispersion)
        else:
            alarm = ShiftAlarm(False, 0.0)
            pool.advance([copy.deepcopy(self.lasting)], np.zeros(1), len(labels))
            self.dispersion = self._scatter(self.lasting.posterior.mean @ features.T, labels)
        self.calibrator.count(labels)

        if len(pool) > self.settings.max_experts:
            del log_priors[pool.drop_least_probable()]
        if pool.batches < _REFIT_BATCHES or pool.batches % _REFIT_BATCHES == 0:
            self._refit_prior()
        return pool.report(alarm, self._update_views(log_priors if log_prior else None))

    def add_classes(self, count: int) -> None:
        """Append classes, as if they had been known from the start and had never occurred."""
        old, one = self.likelihood, np.eye(self.basis.size)[self.basis.constant]
        _require_room(old.n_classes + count, self.basis, self.settings)
        self.likelihood = new = Likelihood(old.n_classes + count, self.settings.concentration)
        for expert in self._experts:
            statistics = new.carried_over(old, expert.statistics, one)
            expert.condition_on(statistics, self.prior_precision)
        self.calibrator.add_classes(new)
        self.views = np.zeros((3, new.n_classes, self.basis.size))
        if self.pool.batches:
            self._update_views(None)

    @property
    def _experts(self) -> list[DirichletExpert]:
        return [self.lasting, *self.pool.experts]

    def _update_views(self, log_priors: list[float] | None) -> Floats:
        """Mix the experts' means for the next predictions, and return the run-length weights."""
        experts = self.pool.experts
        recent = np.array([expert.recent_score for expert in experts])
        means = np.array([expert.posterior.mean for expert in (*experts, self.lasting)])
        bias = np.array(log_priors) if log_priors else np.zeros(len(experts))
        self.views, steady = latents.views(means, self.pool.log_weights, recent, bias)
        if log_priors:  # The lasting expert has no age, so it would get round the user's prior.
            self.views[2] = self.views[0]
        return steady

    def _advance(
        self, features: Floats, labels: Labels, batch: Statistics, lasting: Floats
    ) -> ShiftAlarm:
        """Score the experts and a new one on a batch, update them, and judge the shift.

        `lasting` is what the lasting expert foresaw, (classes, n).
        """
        pool, precision, likelihood = self.pool, self.prior_precision, self.likelihood
        incumbent = pool.incumbent()
        foreseen = incumbent.posterior.mean @ features.T
        kept = math.exp(-len(labels) / _RECENT_ROWS)
        past = [kept * expert.recent_score for expert in pool.experts]
        past.append(float(np.logaddexp.reduce(pool.log_weights + past)))
        experts = [*pool.experts, DirichletExpert.blank(pool.batches, *self.views.shape[1:])]
        before = unscored = [expert.posterior for expert in experts]

        # Where the incumbent has seen little, its errors show new inputs and not a new concept.
        # Every expert is given such rows, and is scored on the rest.
        novel = incumbent.novel(features, self.basis, precision)
        n_novel = int(np.count_nonzero(novel))
        if n_novel / len(labels) > _TOLERATED_NOVELTY:
            unfamiliar = self._statistics(features[novel], labels[novel])
            unscored = [posterior(expert.statistics + unfamiliar, precision) for expert in experts]
        for expert in experts:
            expert.learn(batch, precision)

        # Noisy labels scatter more than the Gaussian allows, which would pass for shifts.
        dispersion = max(self.dispersion, 1.0)
        scores, gains = [], []
        for expert, old, baseline in zip(experts, before, unscored, strict=True):
            scores.append(expert.posterior.evidence(dispersion) - baseline.evidence(dispersion))
            gains.append(expert.posterior.evidence() - old.evidence())
        if latents.is_a_known_run(foreseen, labels) or latents.is_a_known_run(lasting, labels):
            # An expert that has met no other class fits such a run best, and fails on the next.
            place = [expert.start for expert in experts].index(incumbent.start)
            for values in (scores, gains):
                values[place:] = [min(value, values[place]) for value in values[place:]]

        fitted = np.array([expert.posterior.mean for expert in experts]) @ features.T
        distances = latents.distances(fitted, foreseen, novel, likelihood.targets, likelihood.noise)
        for index, expert in enumerate(experts):
            expert.recent_score = past[index] + gains[index]
            expert.distance += float(distances[index])
            expert.compared += len(labels) - n_novel
        pool.advance(experts, np.array(scores), len(labels))
        least = self.settings.least_shift**2
        return pool.alarm([expert.distance > least * expert.compared for expert in experts])

    def _scatter(self, means: Floats, labels: Labels) -> float:
        return latents.dispersion(means, labels, self.likelihood.targets, self.likelihood.noise)

    def _features(self, inputs: Floats) -> Floats:
        return self.basis(self.frame.standardise(inputs))

    def _statistics(self, features: Floats, labels: Labels) -> Statistics:
        return self.likelihood.statistics(features, labels, self.settings.tempering)

    def _follow(self, inputs: Floats) -> bool:
        """Move the grid if the inputs have left it, and say whether it moved."""
        self.moments = self.moments.updated(inputs)
        frame = self.frame.following(self.moments.frame)
        if frame is None:
            return False
        translation = self.basis.translation(self.frame, frame, self.seed)
        self.frame = frame
        for expert in self._experts:
            expert.condition_on(expert.statistics.transformed(translation), self.prior_precision)
        return True

    def _refit_prior(self) -> None:
        leader = self.pool.experts[int(self.pool.log_weights.argmax())]
        self.prior_precision = leader.likelier_prior(self.basis, self.prior_precision)
        self._condition_experts()

    def _condition_experts(self) -> None:
        for expert in self._experts:
            expert.condition_on(expert.statistics, self.prior_precision)


def _require_room(n_classes: int, basis: GridBasis, settings: ClassifierSettings) -> None:
    needed = 8 * (settings.max_experts + 1) * n_classes * basis.size**2
    if needed > LARGEST_STATISTICS:
        raise InputError(
            f"{n_classes} classes of {basis.constant} features need {needed >> 20} MiB, "
            f"over the limit of {LARGEST_STATISTICS >> 20}; lower max_experts or use an extractor"
        )
