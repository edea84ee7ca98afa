"""The `adaptive` preset: a bounded pool of experts on one basis, calibrated online."""

import copy
import math

import numpy as np

from uncertain_dynamics.checkpoints.archive import stored_array
from uncertain_dynamics.checkpoints.codec import State
from uncertain_dynamics.classifier.adaptive import latents, packed
from uncertain_dynamics.classifier.adaptive.basis import GridBasis
from uncertain_dynamics.classifier.adaptive.calibration import Calibrator
from uncertain_dynamics.classifier.adaptive.experts import DirichletExpert, posterior
from uncertain_dynamics.classifier.dirichlet import (
    LARGEST_STATISTICS,
    ClassPosteriors,
    Labels,
    Likelihood,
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


class AdaptiveEnsemble:
    """Weighs the experts by run length and by recent score, and lets the labels blend the two.

    Beside the pool, a lasting expert learns through every shift: what a new concept keeps of the
    old ones need not be learnt again.
    """

    def __init__(
        self, n_classes: int, inputs: Floats, settings: ClassifierSettings, seed: int
    ) -> None:
        self._settings, self._seed = settings, seed
        self._likelihood = Likelihood(n_classes, settings.concentration)
        self._basis = GridBasis.suited_to(inputs.shape[1], n_classes)
        self._require_room(n_classes)
        self._moments = Moments.empty(inputs.shape[1]).updated(inputs)
        self._frame = self._moments.frame
        self._prior_precision: Floats = 1 / self._basis.variances
        self._pool: RunLengths[DirichletExpert] = RunLengths(settings)
        self._lasting = DirichletExpert.blank(0, n_classes, self._basis.size)
        self._views: Floats = np.zeros((3, n_classes, self._basis.size))
        self._dispersion = 1.0
        self._calibrator = Calibrator(self._likelihood, settings.tempering)

    def predict(self, inputs: Floats) -> Floats:
        """Return the probabilities, (n, classes), for inputs, (n, d)."""
        return self._calibrator.probabilities(self._views @ self._features(inputs).T)

    def learn(self, inputs: Floats, labels: Labels, log_prior: LogPrior | None) -> Report:
        """Update every expert with one batch, add a new one, and drop the least probable."""
        pool = self._pool
        log_priors = pool.log_priors(log_prior)  # First, since the user's function may fail.
        features = self._features(inputs)
        foreseen = self._views @ features.T
        if self._follow(inputs):
            features = self._features(inputs)
        batch = self._statistics(features, labels)
        self._lasting.learn(batch, self._prior_precision, math.exp(-len(labels) / _LASTING_ROWS))

        if pool.batches:
            alarm = self._advance(features, labels, batch, foreseen[-1])
            onset = math.exp(pool.log_weights[-1])
            self._calibrator.learn(foreseen, labels, onset)
            share = max(1 / pool.batches, -math.expm1(-len(labels) / _DISPERSION_ROWS))
            dispersion = self._scatter(foreseen[0], labels)
            self._dispersion += (1 - onset) * share * (dispersion - self._dispersion)
        else:
            alarm = ShiftAlarm(False, 0.0)
            pool.advance([copy.deepcopy(self._lasting)], np.zeros(1), len(labels))
            self._dispersion = self._scatter(self._lasting.posterior.mean @ features.T, labels)
        self._calibrator.count(labels)

        if len(pool) > self._settings.max_experts:
            del log_priors[pool.drop_least_probable()]
        if pool.batches < _REFIT_BATCHES or pool.batches % _REFIT_BATCHES == 0:
            self._refit_prior()
        return pool.report(alarm, self._update_views(log_priors if log_prior else None))

    def add_classes(self, count: int) -> None:
        """Append classes, as if they had been known from the start and had never occurred."""
        old, one = self._likelihood, np.eye(self._basis.size)[self._basis.constant]
        self._require_room(old.n_classes + count)
        self._likelihood = new = Likelihood(old.n_classes + count, self._settings.concentration)
        for expert in self._experts:
            statistics = new.carried_over(old, expert.unpacked(), one)
            expert.condition_on(statistics, self._prior_precision)
        self._calibrator.add_classes(new)
        self._views = np.zeros((3, new.n_classes, self._basis.size))
        if self._pool.batches:
            self._update_views(None)

    def _require_room(self, n_classes: int) -> None:
        needed = 8 * (self._settings.max_experts + 1) * n_classes * self._basis.size**2
        if needed > LARGEST_STATISTICS:
            raise InputError(
                f"{n_classes} classes of {self._basis.constant} features need {needed >> 20} MiB, "
                f"over the limit of {LARGEST_STATISTICS >> 20}; lower max_experts or use an "
                "extractor"
            )

    @property
    def _experts(self) -> list[DirichletExpert]:
        return [self._lasting, *self._pool.experts]

    def _update_views(self, log_priors: list[float] | None) -> Floats:
        """Mix the experts' means for the next predictions, and return the run-length weights."""
        experts = self._pool.experts
        recent = np.array([expert.recent_score for expert in experts])
        means = np.array([expert.posterior.mean for expert in (*experts, self._lasting)])
        bias = np.array(log_priors) if log_priors else np.zeros(len(experts))
        self._views, steady = latents.views(means, self._pool.log_weights, recent, bias)
        if log_priors:  # The lasting expert has no age, so it would get round the user's prior.
            self._views[2] = self._views[0]
        return steady

    def _advance(
        self, features: Floats, labels: Labels, batch: Floats, lasting: Floats
    ) -> ShiftAlarm:
        """Score the experts and a new one on a batch, update them, and judge the shift.

        `lasting` is what the lasting expert foresaw, (classes, n).
        """
        pool, precision, likelihood = self._pool, self._prior_precision, self._likelihood
        incumbent = pool.incumbent()
        foreseen = incumbent.posterior.mean @ features.T
        kept = math.exp(-len(labels) / _RECENT_ROWS)
        past = [kept * expert.recent_score for expert in pool.experts]
        past.append(float(np.logaddexp.reduce(pool.log_weights + past)))
        experts = [*pool.experts, DirichletExpert.blank(pool.batches, *self._views.shape[1:])]
        before = unscored = [expert.posterior for expert in experts]

        # Where the incumbent has seen little, its errors show new inputs and not a new concept.
        # Every expert is given such rows, and is scored on the rest.
        novel = incumbent.novel(features, self._basis, precision)
        n_novel = int(np.count_nonzero(novel))
        if n_novel / len(labels) > _TOLERATED_NOVELTY:
            given = self._statistics(features[novel], labels[novel])
            unscored = [posterior(expert.statistics + given, precision) for expert in experts]
        for expert in experts:
            expert.learn(batch, precision)

        # Noisy labels scatter more than the Gaussian allows, which would pass for shifts.
        scores = _evidence_gained(experts, unscored, max(self._dispersion, 1.0))
        gains = _evidence_gained(experts, before, 1.0)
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
        least = self._settings.least_shift**2
        return pool.alarm([expert.distance > least * expert.compared for expert in experts])

    def _scatter(self, means: Floats, labels: Labels) -> float:
        return latents.dispersion(means, labels, self._likelihood.targets, self._likelihood.noise)

    def _features(self, inputs: Floats) -> Floats:
        return self._basis(self._frame.standardise(inputs))

    def _statistics(self, features: Floats, labels: Labels) -> Floats:
        likelihood = self._likelihood
        precisions = self._settings.tempering / likelihood.noise
        return packed.of_batch(
            features, labels, likelihood.n_classes, likelihood.targets, precisions
        )

    def _follow(self, inputs: Floats) -> bool:
        """Move the grid if the inputs have left it, and say whether it moved."""
        self._moments = self._moments.updated(inputs)
        frame = self._frame.following(self._moments.frame)
        if frame is None:
            return False
        translation = self._basis.translation(self._frame, frame, self._seed)
        self._frame = frame
        for expert in self._experts:
            expert.condition_on(expert.unpacked().transformed(translation), self._prior_precision)
        return True

    def _refit_prior(self) -> None:
        leader = self._pool.experts[int(self._pool.log_weights.argmax())]
        self._prior_precision = leader.likelier_prior(self._basis, self._prior_precision)
        for expert in self._experts:
            expert.posterior = posterior(expert.statistics, self._prior_precision)

    def state(self) -> State:
        """Return everything that `restore` needs."""
        return {
            "basis": dict(vars(self._basis)),
            "moments": self._moments._asdict(),
            "frame": self._frame._asdict(),
            "prior_precision": self._prior_precision,
            "pool": self._pool.state(),
            "experts": [expert.state() for expert in self._experts],
            "views": self._views,
            "dispersion": self._dispersion,
            "calibrator": self._calibrator.state(),
        }

    def restore(self, state: State) -> None:
        """Take up a stored state."""
        n_classes, n_inputs = self._likelihood.n_classes, len(self._frame.centre)
        self._basis = GridBasis.stored(state["basis"], n_inputs)
        self._moments = Moments.stored(state["moments"], n_inputs)
        self._frame = Frame.stored(state["frame"], n_inputs)
        self._prior_precision = stored_array(state, "prior_precision", self._basis.size)
        self._lasting, *experts = (
            DirichletExpert.stored(each, n_classes, self._prior_precision)
            for each in state["experts"]
        )
        self._pool.restore(state["pool"], experts)
        self._views = stored_array(state, "views", 3, n_classes, self._basis.size)
        self._dispersion = float(state["dispersion"])
        self._calibrator.restore(state["calibrator"])


def _evidence_gained(
    experts: list[DirichletExpert], before: list[ClassPosteriors], dispersion: float
) -> list[float]:
    return [
        each.evidence_gained(old, dispersion) for each, old in zip(experts, before, strict=True)
    ]
