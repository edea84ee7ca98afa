"""The `adaptive` preset: a bounded pool of experts on one basis, calibrated online."""

import numpy as np
from scipy.special import softmax

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.classifier.adaptive.basis import GridBasis
from uncertain_dynamics.classifier.adaptive.calibration import Calibrator
from uncertain_dynamics.classifier.adaptive.experts import DirichletExpert
from uncertain_dynamics.classifier.dirichlet import LARGEST_STATISTICS, Labels, Likelihood
from uncertain_dynamics.classifier.run_length import Alarm, LogPrior, Report, RunLengths
from uncertain_dynamics.classifier.scaling import Frame, Moments
from uncertain_dynamics.classifier.settings import ClassifierSettings
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError

# Memories are counted in rows, so that they mean the same for any batch size.
_RECENT_ROWS = 100
_DISPERSION_ROWS = 500
_LASTING_ROWS = 10_000
_REFIT_BATCHES = 8
_RUN_ROWS, _RUN_ACCURACY = 10, 0.8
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
        kept = float(np.exp(-len(labels) / _LASTING_ROWS))
        lasting = self._lasting.statistics.scaled(kept) + batch
        self._lasting = self._lasting.given(lasting, self._prior_precision)

        if pool.batches:
            alarm = self._advance(features, labels, batch, foreseen[-1])
            onset = float(pool.weights[-1])
            self._calibrator.learn(foreseen, labels, onset)
            share = max(1 / pool.batches, -float(np.expm1(-len(labels) / _DISPERSION_ROWS)))
            dispersion = self._likelihood.dispersion(foreseen[0], labels)
            self._dispersion += (1 - onset) * share * (dispersion - self._dispersion)
        else:
            alarm = Alarm(False, 0.0)
            pool.advance([self._lasting], np.zeros(1), len(labels))
            fitted = self._lasting.posterior.mean @ features.T
            self._dispersion = self._likelihood.dispersion(fitted, labels)
        self._calibrator.count(labels)

        if len(pool) > self._settings.max_experts:
            log_priors = np.delete(log_priors, pool.drop_least_probable())
        if pool.batches < _REFIT_BATCHES or pool.batches % _REFIT_BATCHES == 0:
            self._refit_prior()
        return pool.report(alarm, self._update_views(log_priors if log_prior else None))

    def add_classes(self, count: int) -> None:
        """Append classes, as if they had been known from the start and had never occurred."""
        old, one = self._likelihood, np.eye(self._basis.size)[self._basis.constant]
        self._require_room(old.n_classes + count)
        self._likelihood = new = Likelihood(old.n_classes + count, self._settings.concentration)
        self._lasting, *self._pool.experts = (
            expert.given(new.carried_over(old, expert.statistics, one), self._prior_precision)
            for expert in (self._lasting, *self._pool.experts)
        )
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

    def _update_views(self, log_priors: Floats | None) -> Floats:
        """Mix the experts' means for the next predictions, and return the run-length weights."""
        pool, bias = self._pool, 0.0 if log_priors is None else log_priors
        steady = softmax(pool.log_weights + bias)
        recent = softmax(np.array([expert.recent_score for expert in pool.experts]) + bias)
        means = np.array([expert.posterior.mean for expert in pool.experts])
        views = np.tensordot([steady, recent], means, 1)
        # The lasting expert has no age, so it would get round the user's prior.
        lasting = self._lasting.posterior.mean if log_priors is None else views[0]
        self._views = np.array([*views, lasting])
        return np.asarray(steady)

    def _advance(
        self, features: Floats, labels: Labels, batch: Statistics, lasting: Floats
    ) -> Alarm:
        """Score the experts and a new one on a batch, update them, and judge the shift.

        `lasting` is what the lasting expert foresaw, (classes, n).
        """
        pool, precision = self._pool, self._prior_precision
        incumbent = pool.incumbent()
        kept = float(np.exp(-len(labels) / _RECENT_ROWS))
        past = [kept * expert.recent_score for expert in pool.experts]
        past.append(float(np.logaddexp.reduce(pool.log_weights + past)))
        before = [
            *pool.experts,
            DirichletExpert.blank(pool.batches, *incumbent.posterior.mean.shape),
        ]
        after = [expert.given(expert.statistics + batch, precision) for expert in before]

        # Where the incumbent has seen little, its errors show new inputs and not a new concept.
        # Every expert is given such rows, and is scored on the rest.
        novel = incumbent.novel(features, self._basis, precision)
        unscored = before
        if novel.mean() > _TOLERATED_NOVELTY:
            given = self._statistics(features[novel], labels[novel])
            unscored = [expert.given(expert.statistics + given, precision) for expert in before]
        # Noisy labels scatter more than the Gaussian allows, which would pass for shifts.
        dispersion = max(self._dispersion, 1.0)
        scores = _evidence(after, dispersion) - _evidence(unscored, dispersion)
        gains = _evidence(after, 1.0) - _evidence(before, 1.0)
        if _is_a_known_run(labels, incumbent.posterior.mean @ features.T, lasting):
            # An expert that has met no other class fits such a run best, and fails on the next.
            place = [expert.start for expert in before].index(incumbent.start)
            scores[place:] = np.minimum(scores[place:], scores[place])
            gains[place:] = np.minimum(gains[place:], gains[place])
        recent = past + gains

        familiar = features[~novel]
        means = np.array([expert.posterior.mean for expert in (incumbent, *after)])
        frequencies = self._likelihood.frequencies(means @ familiar.T)
        distances = 0.5 * ((frequencies[1:] - frequencies[0]) ** 2).sum(axis=(1, 2))
        experts = [
            expert._replace(
                recent_score=float(score),
                distance=expert.distance + float(distance),
                compared=expert.compared + len(familiar),
            )
            for expert, score, distance in zip(after, recent, distances, strict=True)
        ]
        pool.advance(experts, scores, len(labels))
        least = self._settings.least_shift**2
        return pool.alarm([expert.distance > least * expert.compared for expert in experts])

    def _features(self, inputs: Floats) -> Floats:
        return self._basis(self._frame.standardise(inputs))

    def _statistics(self, features: Floats, labels: Labels) -> Statistics:
        return self._likelihood.statistics(features, labels).scaled(self._settings.tempering)

    def _follow(self, inputs: Floats) -> bool:
        """Move the grid if the inputs have left it, and say whether it moved."""
        self._moments = self._moments.updated(inputs)
        frame = self._frame.following(self._moments.frame)
        if frame is None:
            return False
        translation = self._basis.translation(self._frame, frame, self._seed)
        self._frame = frame
        self._lasting, *self._pool.experts = (
            expert.given(expert.statistics.transformed(translation), self._prior_precision)
            for expert in (self._lasting, *self._pool.experts)
        )
        return True

    def _refit_prior(self) -> None:
        leader = self._pool.experts[int(self._pool.log_weights.argmax())]
        self._prior_precision = leader.likelier_prior(self._basis, self._prior_precision)
        self._lasting, *self._pool.experts = (
            expert.given(expert.statistics, self._prior_precision)
            for expert in (self._lasting, *self._pool.experts)
        )

    def state(self) -> State:
        """Return everything that `restore` needs."""
        return {
            "basis": dict(vars(self._basis)),
            "moments": self._moments._asdict(),
            "frame": self._frame._asdict(),
            "prior_precision": self._prior_precision,
            "pool": self._pool.state(),
            "experts": [expert.state() for expert in (self._lasting, *self._pool.experts)],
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


def _is_a_known_run(labels: Labels, *latents: Floats) -> bool:
    """Whether a batch lacks a class, and one of the latents, (classes, n), classifies it well."""
    if len(labels) < _RUN_ROWS or len(np.unique(labels)) == len(latents[0]):
        return False
    return any(np.mean(each.argmax(axis=0) == labels) >= _RUN_ACCURACY for each in latents)


def _evidence(experts: list[DirichletExpert], dispersion: float) -> Floats:
    return np.array([expert.posterior.evidence(dispersion) for expert in experts])
