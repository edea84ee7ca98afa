"""The `adaptive` preset: a bounded pool of experts on one basis, calibrated online."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from uncertain_dynamics.arrays import Floats
from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.checkpoints import State, stored_array
from uncertain_dynamics.decision import dirichlet
from uncertain_dynamics.decision.basis import Basis
from uncertain_dynamics.decision.calibration import Calibration, log_softmax
from uncertain_dynamics.decision.dirichlet import Labels, Posterior
from uncertain_dynamics.decision.run_length import LogPrior, Report, RunLengths
from uncertain_dynamics.decision.scaling import Frame, Moments
from uncertain_dynamics.decision.settings import ClassifierSettings

_LASTING_ROWS = 10_000
_RATE_ROWS = np.array([[30.0], [300.0]])
_CALIBRATION_ROWS = 5000
_RECENT_ROWS = 100
_REFIT_BATCHES = 8
_HYPER = 2.0
_PM = [1.0, 0.5, 0, 0, 0, 0]
_PP = [1.0, 4, 10, 10, 10, 10]
_SCORE = 1.0
_MOVE = 0.5
_GROW = 1.4


class _Expert(NamedTuple):
    start: int
    statistics: Statistics
    posterior: Posterior
    recent_score: float


class AdaptiveEnsemble:
    """See docs/classifier.md for the method."""

    def __init__(self, n_classes: int, inputs: Floats, settings: ClassifierSettings, seed: int):
        self._settings, self._seed = settings, seed
        self._likelihood = dirichlet.Likelihood(n_classes, settings.concentration)
        self._basis = Basis.suited_to(inputs.shape[1])
        self._moments = Moments.empty(inputs.shape[1]).updated(inputs)
        self._frame = self._moments.frame
        self._prior_precision = 1 / self._basis.variances
        self._pool: RunLengths[_Expert] = RunLengths(settings)
        size = self._basis.size
        self._lasting = Statistics(
            np.zeros((n_classes, size, size)), np.zeros((n_classes, size, 1))
        )
        self._views = np.zeros((3, n_classes, size))
        self._counts = np.zeros((len(_RATE_ROWS), n_classes))
        self._first = Calibration(np.array(_PM, float), np.diag(np.array(_PP, float)))
        self._calibration = self._first

    def predict(self, inputs: Floats) -> Floats:
        opinions = self._opinions(self._basis(self._frame.standardise(inputs)))
        return np.exp(log_softmax(self._calibration.logits(opinions))).T

    def learn(self, inputs: Floats, labels: Labels, log_prior: LogPrior | None) -> Report:
        pool, rows, tempering = self._pool, len(labels), self._settings.tempering
        log_priors = pool.log_priors(log_prior)
        features = self._basis(self._frame.standardise(inputs))
        if pool.batches:
            faded = self._calibration.faded(self._first, np.exp(-rows / _CALIBRATION_ROWS))
            self._calibration = faded.updated(self._opinions(features), labels, tempering)
        self._moments = self._moments.updated(inputs)
        if self._follow_inputs():
            features = self._basis(self._frame.standardise(inputs))
        batch = self._likelihood.statistics(features * tempering**0.5, labels)
        batch = Statistics(batch.gram, batch.moment * tempering**0.5)

        experts, scores = [], []
        kept = np.exp(-rows / _RECENT_ROWS)
        for old in pool.experts:
            statistics = old.statistics + batch
            fit = dirichlet.posterior(statistics, self._prior_precision)
            scores.append(_SCORE * (fit.evidence - old.posterior.evidence))
            experts.append(
                _Expert(old.start, statistics, fit, kept * old.recent_score + scores[-1])
            )
        fit = dirichlet.posterior(batch, self._prior_precision)
        scores.append(_SCORE * fit.evidence)
        inherited = (
            np.logaddexp.reduce(pool.log_weights + [kept * e.recent_score for e in pool.experts])
            if len(pool)
            else 0.0
        )
        experts.append(_Expert(pool.batches, batch, fit, inherited + scores[-1]))
        pool.advance(experts, np.array(scores), rows)
        if len(pool) > self._settings.max_experts:
            dropped = int(pool.log_weights[:-1].argmin())
            pool.keep([index for index in range(len(pool)) if index != dropped])
            pool.reweigh(np.zeros(len(pool)))
            log_priors = np.delete(log_priors, dropped)
        kept = np.exp(-rows / _LASTING_ROWS)
        self._lasting = Statistics(kept * self._lasting.gram, kept * self._lasting.moment) + batch
        if pool.batches < _REFIT_BATCHES or pool.batches % _REFIT_BATCHES == 0:
            self._refit_prior()
        decay = np.exp(-np.arange(rows)[::-1] / _RATE_ROWS)
        self._counts = self._counts * np.exp(-rows / _RATE_ROWS) + [
            np.bincount(labels, each, self._likelihood.n_classes) for each in decay
        ]
        means = np.array([expert.posterior.mean for expert in pool.experts])
        steady = softmax(pool.log_weights + log_priors)
        recent = softmax(np.array([e.recent_score for e in pool.experts]) + log_priors)
        self._views = np.array(
            [
                np.tensordot(steady, means, 1),
                np.tensordot(recent, means, 1),
                dirichlet.posterior(self._lasting, self._prior_precision).mean,
            ]
        )
        return pool.report(steady)

    def _opinions(self, features: Floats) -> Floats:
        steady, recent, lasting = self._views @ features.T
        shape = np.log(self._likelihood.frequencies(steady) + 0.02) - steady
        rates = np.log(self._counts + 1 / self._likelihood.n_classes)[..., None] + np.zeros_like(
            steady
        )
        return np.array([steady, recent - steady, lasting - steady, shape, *rates])

    def _follow_inputs(self) -> bool:
        old, new = self._frame, self._moments.frame
        stale = (
            (np.abs(new.centre - old.centre) > _MOVE * new.scale) & (new.scale > 0)
            | (new.scale > _GROW * old.scale)
            | (old.scale > _GROW * new.scale)
        )
        if not stale.any():
            return False
        self._frame = Frame(*np.where(stale, new, old))
        draws = np.random.default_rng(self._seed).normal(size=(8 * self._basis.size, len(stale)))
        probes = old.centre + 1.2 * old.scale * draws
        before, after = (self._basis(frame.standardise(probes)) for frame in (old, self._frame))
        ridge = 1e-6 * len(probes) * np.eye(self._basis.size)
        matrix = np.linalg.solve(before.T @ before + ridge, before.T @ after)
        self._lasting = self._lasting.transformed(matrix)
        self._pool.experts = [
            e._replace(statistics=e.statistics.transformed(matrix)) for e in self._pool.experts
        ]
        self._condition()
        return True

    def _condition(self) -> None:
        self._pool.experts = [
            e._replace(posterior=dirichlet.posterior(e.statistics, self._prior_precision))
            for e in self._pool.experts
        ]

    def _refit_prior(self) -> None:
        leader = self._pool.experts[int(self._pool.log_weights.argmax())]
        basis = self._basis
        variances = (dirichlet.whiteners(leader.statistics, self._prior_precision) ** 2).sum(axis=1)
        determined = np.bincount(basis.groups, (1 - variances * self._prior_precision).mean(axis=0))
        energy = np.bincount(basis.groups, (leader.posterior.mean**2).mean(0) / basis.variances)
        gains = (energy + _HYPER) / (determined + _HYPER)
        self._prior_precision = np.sqrt(
            self._prior_precision / (basis.variances * gains[basis.groups])
        )
        self._condition()

    def state(self) -> State:
        """Return everything that `restore` needs."""
        experts = [
            vars(expert.statistics) | {"start": expert.start, "recent_score": expert.recent_score}
            for expert in self._pool.experts
        ]
        return {
            "basis": vars(self._basis),
            "moments": self._moments._asdict(),
            "frame": self._frame._asdict(),
            "prior_precision": self._prior_precision,
            "pool": self._pool.state(),
            "experts": experts,
            "lasting": vars(self._lasting),
            "views": self._views,
            "counts": self._counts,
            "calibration": self._calibration._asdict(),
        }

    def restore(self, state: State) -> None:
        """Take up a stored state."""
        n_classes, n_inputs = self._likelihood.n_classes, len(self._frame.centre)
        self._basis = Basis.stored(state["basis"], n_inputs)
        size = self._basis.size
        self._moments = Moments.stored(state["moments"], n_inputs)
        self._frame = Frame.stored(state["frame"], n_inputs)
        self._prior_precision = stored_array(state, "prior_precision", size)
        experts = []
        for each in state["experts"]:
            statistics = dirichlet.stored_statistics(each, n_classes, size)
            fit = dirichlet.posterior(statistics, self._prior_precision)
            experts.append(
                _Expert(int(each["start"]), statistics, fit, float(each["recent_score"]))
            )
        self._pool.restore(state["pool"], experts)
        self._lasting = dirichlet.stored_statistics(state["lasting"], n_classes, size)
        self._views = stored_array(state, "views", 3, n_classes, size)
        self._counts = stored_array(state, "counts", len(_RATE_ROWS), n_classes)
        self._calibration = Calibration.stored(state["calibration"], len(self._first.mean))
