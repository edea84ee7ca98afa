"""All that the adaptive learner knows of the vehicle, and how a batch of rows changes it."""

import copy
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.bayes.linear import Statistics
from uncertain_dynamics.bayes.pool import Pool
from uncertain_dynamics.checkpoints.archive import State, stored_array
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.basis import LEAST_SPACING, Basis, Hyperparameters
from uncertain_dynamics.dynamics.adaptive.expert import Expert, log_score
from uncertain_dynamics.dynamics.adaptive.intake import Calibration
from uncertain_dynamics.dynamics.adaptive.posterior import Posterior
from uncertain_dynamics.dynamics.ranges import REACH, Range, Tails, running_median
from uncertain_dynamics.dynamics.spacing import farthest_apart, thinned

if TYPE_CHECKING:
    from typing import Self

WINDOW = 400  # recent rows, which are also the length of a trial
_MOST_EXPERTS = 3
_RESCALE_AT = 1.15  # half-ranges
_STRETCHED = 4.0  # times the range of the bulk of the rows
_SPIKE = 5.0  # standard deviations
_DOUBTFUL_ROWS = 20  # before the onset; they may belong to either state
_HANDICAP = 0.005  # log weight per row that a challenger must gain to win
_TRIAL_MEMORY = 200  # rows
_FIT_BATCHES, _FIT_ROWS = 24, (32, 4000)  # batches, and the fewest and most rows in one


class Memory:
    """A row is (inputs, accelerations), averaged over a few samples.

    Rows wait in a window before they join an expert's statistics. By then the buffer has points
    near them, and it is known whether the vehicle had changed. `after` returns a new Memory and
    alters none.

    Attributes:
        covered: The range of the rows.
        tails: Their extremes, which show how many rows the range rests on.
        recent: The window, (n, columns).
        pool: One expert per state of the vehicle, the most recently used last.
        on_trial: Whether the last expert is a challenger, and all of them compete.
        target_spread: Each acceleration's half-range.
    """

    basis: Basis
    covered: Range
    tails: Tails
    recent: Floats
    pool: Pool[Expert]
    on_trial: bool
    posterior: Posterior
    target_spread: Floats

    @classmethod
    def first(
        cls, rows: Floats, points: Floats, axes: int, capacity: int, covered: Range | None = None
    ) -> "Memory":
        """Learn the first rows. There is no model yet to tell spikes by, only the range."""
        memory = cls()
        memory.covered, memory.on_trial = covered or Range.of(rows), False
        memory.tails, of_inputs = Tails.of(rows), _of_inputs(memory.covered, axes)
        if not _in_reach(of_inputs, points).any():
            points = of_inputs.centre[None]
        hyperparameters = Hyperparameters.default(points.shape[1], axes)
        memory.basis = _basis(of_inputs, points, axes, capacity, hyperparameters)
        memory.pool = Pool()
        memory.pool.add(Expert.blank(memory.basis, axes), 0.0)
        rows = rows[_in_reach(of_inputs, rows[:, :-axes])]
        centre, spread = memory.covered.centre, memory.covered.spread
        memory.recent = np.clip(rows, centre - REACH * spread, centre + REACH * spread)
        memory._archive(len(rows) - WINDOW)
        memory._solve()
        return memory

    @classmethod
    def fitted(cls, rows: Floats, axes: int, capacity: int) -> tuple["Memory", Calibration]:
        """Learn all rows on one basis, in batches, so that each scores the priors first.

        The calibration is on the later half's errors from before they were learnt.
        """
        covered = Range.of(rows)
        of_inputs = _of_inputs(covered, axes)
        inputs = rows[_in_reach(of_inputs, rows[:, :-axes]), :-axes]
        points = inputs[farthest_apart((inputs - of_inputs.centre) / of_inputs.spread, capacity)]
        size = int(np.clip(len(rows) // _FIT_BATCHES, *_FIT_ROWS))
        first, *others = np.array_split(rows, max(len(rows) // size, 1))
        memory, errors = cls.first(first, points, axes, capacity, covered), []
        for batch in others:
            mean, variance = memory.posterior.predict(batch[:, :-axes])
            errors.append((batch[:, -axes:] - mean) / np.sqrt(1 + variance) / memory.target_spread)
            memory = memory.after(batch, points[:0], Calibration.of(errors[-1]), None, capacity)
        return memory, Calibration.of(
            np.concatenate([np.empty((0, axes)), *errors[len(errors) // 2 :]])
        )

    def after(
        self,
        rows: Floats,
        points: Floats,
        calibration: Calibration,
        onset: int | None,
        capacity: int,
    ) -> "Self":
        """Learn more rows, and offer `points` to the buffer.

        After an alarm, `onset` counts the newest rows, these included, that follow the change.
        """
        memory: Self = copy.copy(self)
        memory.pool = self.pool.copy()
        memory.covered, memory.tails = self.covered.including(rows), self.tails.including(rows)
        rows = memory._without_spikes(rows, calibration.noise * self.target_spread)
        if len(rows):
            memory._score(rows, calibration.persistence)
        memory._rebase(points, capacity)
        memory.recent = np.concatenate([self.recent, rows])
        if memory.on_trial and (onset is not None or len(memory.recent) > WINDOW):
            memory._end_trial()
        if onset is not None:
            memory._start_trial(min(onset, WINDOW // 2))
        memory._archive(len(memory.recent) - WINDOW)
        memory._solve()
        return memory

    def washed_out(self, calibration: Calibration, capacity: int) -> tuple["Memory", bool]:
        """Undo a burst of bad data, and return whether that meant starting again.

        Such a burst stretches the range and spoils the statistics, which cannot give rows back.
        Once it has left the window, a model of the window alone takes over if it predicts better.
        If it does not, the excursion was real, and is not questioned again.
        """
        if not self.settled:
            return self, False
        recent = Range(self.recent.min(axis=0), self.recent.max(axis=0))
        if np.all(self.covered.spread <= _STRETCHED * recent.joined(self.tails.bulk).spread):
            return self, False
        fresh, its_calibration = Memory.fitted(self.recent, self.basis.n_velocities, capacity)
        ratios = its_calibration.noise * fresh.target_spread / calibration.noise
        if np.log(ratios / self.target_spread).mean() < 0:
            return fresh, True
        kept = copy.copy(self)
        kept.tails = Tails.vouching_for(self.covered)
        return kept, False

    @property
    def settled(self) -> bool:
        """Whether the model is old enough that a few more rows barely change it."""
        return not self.on_trial and len(self.recent) >= WINDOW

    def state(self) -> State:
        """Return all that `from_state` needs."""
        return {
            "basis": self.basis.state(),
            "covered": np.array(self.covered),
            "tails": np.array(self.tails),
            "recent": self.recent,
            "experts": [expert.state() for expert in self.pool.experts],
            "log_weights": self.pool.log_weights,
            "on_trial": self.on_trial,
        }

    @classmethod
    def from_state(cls, state: State, n_inputs: int, axes: int) -> "Memory":
        """Rebuild a `state()`. The posterior follows from the rest."""
        memory = cls()
        memory.basis = Basis.from_state(state["basis"], n_inputs, axes)
        memory.covered = Range(*stored_array(state, "covered", 2, n_inputs + axes))
        memory.tails = Tails(*stored_array(state, "tails", 2, None, n_inputs + axes))
        memory.recent = stored_array(state, "recent", None, n_inputs + axes)
        memory.pool, memory.on_trial = Pool(), bool(state["on_trial"])
        log_weights = stored_array(state, "log_weights", len(state["experts"]))
        for expert, log_weight in zip(state["experts"], log_weights, strict=True):
            memory.pool.add(Expert.from_state(expert, memory.basis, axes), log_weight)
        memory._solve()
        return memory

    def _split(self, rows: Floats) -> tuple[Floats, Floats]:
        return rows[:, : -self.basis.n_velocities], rows[:, -self.basis.n_velocities :]

    def _statistics(self, rows: Floats) -> Statistics:
        inputs, targets = self._split(rows)
        return Statistics.of(self.basis.features(inputs), targets)

    def _without_spikes(self, rows: Floats, noise: Floats) -> Floats:
        """Clip errors that dwarf their neighbours', and drop rows that are out of reach."""
        inputs, targets = self._split(rows)
        mean, variance = self.posterior.predict(inputs)
        errors = targets - mean
        limit = _SPIKE * np.maximum(noise * np.sqrt(1 + variance), running_median(abs(errors)))
        clipped = np.concatenate([inputs, mean + np.clip(errors, -limit, limit)], axis=1)
        return clipped[_in_reach(self.covered, rows)]

    def _score(self, rows: Floats, persistence: Floats) -> None:
        inputs, targets = self._split(rows)
        features, pool = self.basis.features(inputs), self.pool
        if self.on_trial:
            errors = targets - features @ np.array([expert.weights for expert in pool.experts])
            scores = log_score(errors, persistence).sum(axis=1)
            scores[-1] -= _HANDICAP * len(rows)
            pool.log_weights = pool.log_weights * np.exp(-len(rows) / _TRIAL_MEMORY)
            pool.reweigh(scores)
        for index in self._competing():
            pool.experts[index] = pool.experts[index].scored(features, targets, persistence)

    def _competing(self) -> range:
        return range(0 if self.on_trial else len(self.pool) - 1, len(self.pool))

    def _rebase(self, points: Floats, capacity: int) -> None:
        """Follow the range and take in the points, carrying the statistics over."""
        old, axes = self.basis, self.basis.n_velocities
        covered = _of_inputs(self.covered, axes)
        if abs(old.scaled(np.array(covered))).max() <= _RESCALE_AT:
            if not len(points):
                return
            covered = old.covered
        points = np.concatenate([old.points, points])
        self.basis = _basis(covered, points, axes, capacity, old.hyperparameters)
        mapping = old.map_to(self.basis, self._split(self.recent)[0])
        self.pool.experts = [expert.mapped(mapping) for expert in self.pool.experts]

    def _archive(self, count: int) -> None:
        """Move the oldest rows of the window to the expert in use."""
        if count > 0:
            rows, experts = self._statistics(self.recent[:count]), self.pool.experts
            experts[-1] = experts[-1].absorbing(rows, count, self.basis.n_terms)
            self.recent = self.recent[count:]

    def _start_trial(self, onset: int) -> None:
        self._archive(len(self.recent) - onset - _DOUBTFUL_ROWS)
        self.recent = self.recent[-onset:]
        pool, holder = self.pool, self.pool.experts[-1]
        pool.log_weights = np.where(np.arange(len(pool)) == len(pool) - 1, 0.0, -2.0)
        pool.add(holder.challenger(self.basis.n_terms), 0.0)
        self.on_trial = True

    def _end_trial(self) -> None:
        """Put the winner last. A challenger that lost is dropped; the window goes to the winner."""
        winner = int(self.pool.log_weights.argmax())
        others = [index for index in range(len(self.pool) - 1) if index != winner]
        self.pool.keep([*others, winner][-_MOST_EXPERTS:])
        self.on_trial = False

    def _solve(self) -> None:
        recent, pool = self._statistics(self.recent), self.pool
        for index in self._competing():
            pool.experts[index] = pool.experts[index].solved(self.basis, recent)
        leader, weights = pool.experts[-1], pool.experts[-1].weights
        if self.on_trial:
            leader = pool.experts[pool.log_weights.argmax()]
            weights = np.tensordot(pool.weights, [expert.weights for expert in pool.experts], 1)
        gram = leader.archive.gram + recent.gram
        self.posterior = Posterior.of(self.basis, weights, gram, leader.prior_precision(self.basis))
        self.target_spread = self.covered.spread[-self.basis.n_velocities :]
        if not np.isfinite(weights).all() or not np.isfinite(self.posterior.covariance).all():
            raise np.linalg.LinAlgError("the posterior is not finite")


def _of_inputs(covered: Range, axes: int) -> Range:
    return Range(covered.low[:-axes], covered.high[:-axes])


def _in_reach(covered: Range, rows: Floats) -> NDArray[np.bool_]:
    return np.asarray(covered.reaches(rows).all(axis=1))


def _basis(
    covered: Range, points: Floats, axes: int, capacity: int, hyperparameters: Hyperparameters
) -> Basis:
    points = points[_in_reach(covered, points)]
    kept = thinned((points - covered.centre) / covered.spread, capacity, LEAST_SPACING)
    return Basis(covered, points[kept], axes, hyperparameters)
