"""The Kalman filter on what acts on the vehicle now: the current, its condition and a disturbance.

It measures the error of a rollout over each second:

    error = H · (x - the x of the rollout) + white noise
    x     = current, condition, disturbance, waves, sensor noise, wobble, towing, model error

The current and the condition are random walks. The rest fade, and are there so that the first two
are not moved by what passes: a push, an error that swings to and fro, a thrust that varies about
its mean, a tether's drag that grows as it is paid out, and the model's own error along each of the
posterior's draws.

A reading ends one window and starts the next, so its noise is in both errors. As a state, it is no
news the second time. Otherwise the rollout's return from a noisy start, and an autopilot's answer
to the noise, would both be taken for evidence of a changed vehicle.
"""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from uncertain_dynamics.checkpoints.codec import given, shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.fitting.buffer import Stretches
from uncertain_dynamics.dynamics.fitting.fit import DRAWS
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.sea import USUAL_CURRENT
from uncertain_dynamics.dynamics.fitting.sensitivity import sensitivity
from uncertain_dynamics.dynamics.model.integrator import FADING
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY, healthy

WINDOW = (20,)  # The one horizon of a window, in ticks.
CURRENT = slice(0, 2)
LEAST_RESPONSE = 0.25  # s; what a window makes of an acceleration
_DRIFT = 0.05  # by which a thrust or the drag may change in an hour, as a share
_BUOYANCY_DRIFT = 0.01  # m/s² in an hour
_LEAST_WANDER = 0.01  # m/s, where there is a current at all
_WELL_KNOWN = 0.25  # relative_error; a vaguer part is held, as the model's errors would move it
_MODEL_ERROR = 2.0  # multiplies the posterior's deviation, which is a little optimistic
_SLOW_FADING = 30.0  # s, of the towing and the model's error
_TOWING = 3.0  # at full speed, in deviations of the disturbance
_WAVE_PERIODS = 3.0, 6.0, 6.5  # s: least, usual, greatest. A longer one would hide a fault's onset.
_WAVE_FADING = 9.5  # s
_WAVE_TUNING = 0.03  # by which a window moves the logarithm of the period
# The least, first and greatest level of the noise, the disturbance and the waves.
_LEVELS = np.array([[0.2, 0.05, 0.03], [0.5, 1.0, 0.03], [25.0, 25.0, 1e4]])[..., None]
_LEVEL_MEMORY = np.array([[100], [100], [2.5]])  # windows; waves come with a few metres' ascent
_MOST_MISREAD = 0.9  # of the noise; the rest is white
_PER_READING = 0.7  # of that; the start's has partly died away by the window's end
_WAVE_SIZE = 0.15  # how much the innovations' size counts for the waves, beside their phase
_OUTLIER = 18.0  # a window's χ², on up to six axes
_RIDGE = 0.05  # s²
_EXPECTATION = 0.5  # the variance with which each window also measures the expected condition


class Window(NamedTuple):
    """One second of motion against the model.

    Attributes:
        error: (velocities,), measured less predicted with no disturbance; 0 if not measured.
        slopes: (velocities, states), H.
        is_still: The vehicle did not move, which says nothing of its condition.
    """

    error: Floats
    slopes: Floats
    is_still: bool

    def with_model_error_of(self, other: "Window") -> "Window":
        """Return this window with another's slopes by the model's error."""
        return self._replace(slopes=np.hstack([self.slopes[:, :-DRAWS], other.slopes[:, -DRAWS:]]))


class Step(NamedTuple):
    """What the filter made of a window.

    Attributes:
        innovation: (velocities,), whitened.
        whitener: (velocities, velocities), the inverse root of its covariance.
        slopes: (velocities, states).
        gain: (states, velocities).
        transition: (states, states), F, from the window before.
        expected: The innovation's sum of squares if nothing has changed.
    """

    innovation: Floats
    whitener: Floats
    slopes: Floats
    gain: Floats
    transition: Floats
    expected: float


@dataclass(frozen=True)
class ConditionFilter:
    """The filter's state.

    Attributes:
        levels: The variances of the noise, the disturbance and the waves, in units of that of the
            fit's errors after a second. They follow the innovations' size and correlation.
        periods: The waves' on each axis, in s. They follow the innovations' phase.
        previous: The last innovation on each axis, in deviations.
    """

    layout: Annotated[Layout, given("layout")]
    mean: Annotated[Floats, shaped(lambda n: 2 + 2 * n["parts"] + 6 * n["velocities"] + DRAWS)]
    covariance: Annotated[Floats, shaped("mean", "mean")]
    levels: Annotated[Floats, shaped(3, "velocities")]
    periods: Annotated[Floats, shaped("velocities")]
    previous: Annotated[Floats, shaped("velocities")]

    @classmethod
    def first(cls, layout: Layout) -> "ConditionFilter":
        """Return a healthy vehicle in an unknown current."""
        axes, condition = layout.n_velocities, healthy(layout)
        mean = np.concatenate([np.zeros(2), condition, np.zeros(6 * axes + len(condition) + DRAWS)])
        covariance, levels = np.zeros((len(mean), len(mean))), np.tile(_LEVELS[1], axes)
        periods = np.full(axes, _WAVE_PERIODS[1])
        return cls(layout, mean, covariance, levels, periods, np.zeros(axes)).in_new_water()

    @property
    def lasting(self) -> int:
        """The number of states that do not fade, which come first."""
        return 2 + self.layout.sizes["parts"]

    @property
    def push(self) -> slice:
        """The states of the disturbance."""
        return slice(self.lasting, self.lasting + self.layout.n_velocities)

    @property
    def _waves(self) -> slice:
        """The states of the waves' error on each axis, and then of the same a quarter turn on."""
        return slice(self.push.stop, self.push.stop + 2 * self.layout.n_velocities)

    @property
    def _misreadings(self) -> slice:
        """The states of the sensors' noise at the window's start, and then at its end."""
        return slice(self._waves.stop, self._waves.stop + 2 * self.layout.n_velocities)

    @property
    def _levelled(self) -> slice:
        """The states whose variance is one of the `levels`. The later ones have a variance of 1."""
        return slice(self.push.start, self._misreadings.stop)

    @property
    def _slow(self) -> slice:
        """The states of the towing and the model's error."""
        return slice(-self.layout.n_velocities - DRAWS, None)

    @property
    def current(self) -> Floats:
        """(2,), in the world frame."""
        return self.mean[CURRENT]

    @property
    def condition(self) -> Floats:
        """(parts,); see `model/vehicle.py`."""
        return self.mean[2 : self.lasting]

    @property
    def condition_variance(self) -> Floats:
        """(parts,)."""
        return self.covariance.diagonal()[2 : self.lasting]

    def told(
        self, states: list[int] | slice, mean: Floats, covariance: Floats
    ) -> "ConditionFilter":
        """Replace what is known of some states."""
        index = np.arange(len(self.mean))[states]
        means, joint = self.mean.copy(), self.covariance.copy()
        joint[index], joint[:, index] = 0.0, 0.0
        means[index], joint[np.ix_(index, index)] = mean, covariance
        return replace(self, mean=means, covariance=joint)

    def in_new_water(self) -> "ConditionFilter":
        """Forget the current and all that fades."""
        fading = np.arange(self.lasting, len(self.mean))
        variances = np.diag(1.0 * (fading >= self._levelled.stop))
        calm = self.told(fading.tolist(), np.zeros(len(fading)), variances)
        return calm.told(CURRENT, np.zeros(2), USUAL_CURRENT**2 * np.eye(2))

    def recharged(self, expected: Floats) -> "ConditionFilter":
        """Allow that the thrusts are back at an `expected` condition, as with a fresh battery."""
        sag, thrusts = np.zeros(len(self.mean)), slice(self.layout.n_thrusters)
        lost = (expected - self.condition)[thrusts]
        sag[2:][thrusts] = lost * (lost[lost != 0] > 0).all()  # A battery weakens all sound ones.
        return replace(self, covariance=self.covariance + np.outer(sag, sag))

    def for_new_model(self) -> "ConditionFilter":
        """Forget the model's error, since a new fit has other draws."""
        return self.told(np.s_[-DRAWS:], np.zeros(DRAWS), np.eye(DRAWS))

    def eased_toward(self, expected: Floats) -> "ConditionFilter":
        """Move thrusts and drag toward an `expected` condition, as far as they are in doubt.

        Commands that only answer the sea seem to do too little. That always pushes the same way,
        and in an hour would show a sound thruster as half dead.
        """
        parts = np.r_[: self.layout.n_thrusters, self.layout.drag]
        alike = np.where(parts < self.layout.n_thrusters, 1, self.layout.n_velocities)
        mean, doubt = self.mean.copy(), self.covariance[np.ix_(2 + parts, 2 + parts)]
        total = doubt + _EXPECTATION * np.diag(alike)  # The drags drift as one, and count as one.
        mean[2 + parts] += doubt @ np.linalg.solve(total, (expected - self.condition)[parts])
        return replace(self, mean=mean)

    def measured(self, posterior: Posterior, stretch: Stretches, is_still: bool) -> Window:
        """Roll the model out over one window, in this current and condition."""
        stretch = replace(stretch, current=self.current[None], condition=self.condition[None])
        found, seen = sensitivity(posterior.model, stretch, WINDOW), stretch.seen[0, 0]
        wobble = posterior.fit.scatter * (np.arange(self.lasting - 2) < self.lasting - 3)
        slopes = [
            # Until it has turned, the model has the current in it and cannot tell it apart.
            found.by_current[0] * posterior.has_turned,
            found.by_condition[0] * (not is_still),
            found.by_force[0],
            np.eye(len(seen), 2 * len(seen)),
            -found.by_start[0],
            np.eye(len(seen)),
            found.by_condition[0] * wobble,
            found.by_force[0] * self._towing(posterior, stretch),
            found.by_model[0] @ posterior.fit.draws[:, :-2].T * (_MODEL_ERROR / np.sqrt(DRAWS)),
        ]
        error = stretch.targets[0, 0] - found.predicted[0, 0]
        return Window(seen * error, seen[:, None] * np.hstack(slopes), is_still)

    def shifted(self, window: Window, measured_by: "ConditionFilter") -> Window:
        """Return another's window as if it had been rolled out in this current and condition."""
        change = (self.mean - measured_by.mean)[: self.lasting]
        return window._replace(error=window.error - window.slopes[:, : self.lasting] @ change)

    def swing(self, window: Window) -> Floats:
        """Return what the waves and the sensors' noise add to the latest window's error."""
        states = slice(self._waves.start, self._misreadings.stop)
        return window.slopes[:, states] @ self.mean[states]

    def usual_error(self, posterior: Posterior, window: Window) -> Floats:
        """Return the deviation of a window's error in motion like the buffer's, (velocities,)."""
        known = window.slopes[:, : self.lasting] ** 2 @ self.covariance.diagonal()[: self.lasting]
        slow = np.sum(window.slopes[:, self._slow] ** 2, axis=1)
        noise = posterior.noise_at(seconds=1) ** 2
        # Waves that heave the hull flow across it as fast, and so turn it as a current would.
        heaving = (self.levels[2] * noise) @ self.layout.places[0][:, 2]
        of_waves = heaving * np.sum(window.slopes[:, CURRENT] ** 2, axis=1)
        return np.asarray(np.sqrt(noise + known + slow + of_waves))

    def disturbance(self, window: Window) -> tuple[Floats, Floats]:
        """Return the steady acceleration that does what the fading states do, and its deviation.

        The waves are left out, since they will have turned before a rollout or a command is over.
        """
        slopes, axes = window.slopes, len(window.error)
        size = np.sqrt(np.maximum(self.covariance.diagonal()[self.push], 1e-24))[:, None]
        response = slopes[:, self.push] * size.T / size
        # An axis that swings may come back within the window, and an exact inverse would blow up.
        damped = response.T @ response + _RIDGE * np.eye(axes)
        into = size * np.linalg.solve(damped, response.T @ (slopes / size))
        into[:, : self._misreadings.stop], into[:, self.push] = 0, np.eye(axes)
        variance = np.sum(into @ self.covariance * into, axis=1)
        return into @ self.mean, np.sqrt(np.maximum(variance, 0))

    def after(
        self, posterior: Posterior, window: Window, holds: bool, adapts: bool
    ) -> tuple["ConditionFilter", Step]:
        """Take in one window. It `holds` the current and the condition, or `adapts` the levels."""
        (error, slopes, is_still), lasting = window, self.lasting
        transition, mean, covariance = self._predicted(posterior, is_still)
        innovation, shared = error - slopes[:, lasting:] @ mean[lasting:], slopes @ covariance
        of_waves = covariance.diagonal()[self._waves][: len(error)]
        white = np.diag(self._noise(posterior)[0])
        total, count = shared @ slopes.T + white, np.count_nonzero(error)
        whitener = np.linalg.inv(np.linalg.cholesky(total))
        # A wild error is given the variance that would make it only just an outlier.
        inflation = max(np.sum((whitener @ innovation) ** 2) / (_OUTLIER * max(count / 6, 1)), 1)
        whitener /= np.sqrt(inflation)
        gain = shared.T @ whitener.T @ whitener
        gain[:lasting] *= not holds
        if (yaw := self.layout.slots[5]) >= 0:
            # On the other axes a tether adds drag as it is paid out, which is no fouling.
            drags = gain[2:][self.layout.drag]
            drags -= drags[yaw] * (np.arange(len(error)) != yaw)
        kept = np.eye(len(gain)) - gain @ slopes
        covariance = kept @ covariance @ kept.T + gain @ (white + (inflation - 1) * total) @ gain.T

        latest = np.clip(innovation / np.sqrt(total.diagonal()), -2, 2) * (error != 0)
        levels, periods = self._adapted(
            latest, mean[self._waves], of_waves / total.diagonal(), adapts and not is_still
        )
        mean += gain @ innovation
        step = Step(whitener @ innovation, whitener, slopes, gain, transition, count / inflation)
        return ConditionFilter(self.layout, mean, covariance, levels, periods, latest), step

    def _adapted(
        self, latest: Floats, swing: Floats, wave_share: Floats, adapts: bool
    ) -> tuple[Floats, Floats]:
        """Return the levels and periods that would have made the `latest` innovation likelier.

        `swing` is the waves' predicted states, and `wave_share` their share of its variance.
        """
        size, persistence = (latest**2 - 0.92) * (latest != 0), latest * self.previous
        swing = swing.reshape(2, -1)
        in_phase, late = latest * swing / np.maximum(np.hypot(*swing), 1e-30)
        trend = np.array([size - persistence, size + persistence, in_phase])
        trend[:2] *= adapts
        trend[2] += _WAVE_SIZE * size * wave_share
        levels = np.clip(self.levels * np.exp(trend / _LEVEL_MEMORY), _LEVELS[0], _LEVELS[2])
        least, usual, greatest = _WAVE_PERIODS
        periods = self.periods * np.exp(_WAVE_TUNING * (late + np.log(usual / self.periods)))
        return levels, periods.clip(least, greatest)

    def _noise(self, posterior: Posterior) -> Floats:
        """Return the variances of the white noise and then of the levelled states, (6, velocities).

        An error that is there after a moment is the sensors', at the start and at the end.
        """
        second, moment = posterior.noise_at(seconds=1) ** 2, posterior.noise_at(seconds=0.2) ** 2
        misread = np.minimum(moment, _MOST_MISREAD * second)
        shares = [second - misread, second, second, second, *[_PER_READING * misread] * 2]
        return np.asarray(self.levels[[0, 1, 2, 2, 0, 0]] * shares)

    def _predicted(self, posterior: Posterior, is_still: bool) -> tuple[Floats, Floats, Floats]:
        """Return F, and the mean and covariance a second later."""
        axes, lasting, sea = self.layout.n_velocities, self.lasting, posterior.fit.sea
        fading = np.full(len(self.mean), FADING)
        fading[:lasting], fading[self._waves] = np.inf, _WAVE_FADING
        fading[self._misreadings] = np.repeat([np.inf, 1e-9], axes)  # Only the end's is new.
        fading[self._slow] = _SLOW_FADING
        transition, turn = np.diag(np.exp(-1 / fading)), 2 * np.pi / self.periods
        cosine, sine = np.diag(np.cos(turn)), np.diag(np.sin(turn))
        transition[self._waves, self._waves] @= np.block([[cosine, -sine], [sine, cosine]])
        transition[self._misreadings, self._misreadings] = np.eye(2 * axes, k=axes)

        variances = np.ones(len(self.mean))
        variances[self._levelled] = self._noise(posterior)[1:].ravel()
        is_new = self.covariance.diagonal()[lasting:] == 0
        renewed = np.where(is_new, 1, 1 - np.exp(-2 / fading[lasting:])) * variances[lasting:]
        covariance = transition @ self.covariance @ transition.T
        covariance[CURRENT, CURRENT] += sea.drift(_LEAST_WANDER * sea.flows) * np.eye(2)
        covariance[2:lasting, 2:lasting] += self._drift(posterior) * (not is_still)
        covariance[lasting:, lasting:] += np.diag(renewed)
        return transition, transition @ self.mean, covariance

    def _towing(self, posterior: Posterior, stretch: Stretches) -> Floats:
        """Return the acceleration from a usual change in a tether's drag, (velocities,).

        It follows the flow, and pulls off centre just as a weak thruster would. The flow along
        y gives roll and yaw, and that along z gives pitch.
        """
        linear, angular = self.layout.places
        middle = (stretch.start[0] + stretch.targets[0, 0]) / 2
        relative = middle - linear @ stretch.state[0, -3:]
        flow = (relative / posterior.model.velocity_scale) @ linear
        drag = flow * np.linalg.norm(flow)
        pulls = linear @ drag + angular @ drag[[1, 2, 1]]
        usual = np.sqrt(self.levels[1]) * posterior.noise_at(seconds=1)
        return np.asarray(_TOWING * usual * pulls)

    def _drift(self, posterior: Posterior) -> Floats:
        """Return the covariance that the condition gains in a second of motion."""
        thrusts, drags = slice(self.layout.n_thrusters), self.layout.drag
        errors, hourly = posterior.relative_error, np.zeros((self.lasting - 2,) * 2)
        # A battery weakens all thrusters alike, and fouling slows all axes.
        is_known, supply = errors[thrusts] < _WELL_KNOWN, self.condition[thrusts]
        hourly[thrusts, thrusts] = np.diag(is_known) + np.outer(supply, supply) * is_known.any()
        hourly[drags, drags] = np.median(errors[drags]) < _WELL_KNOWN
        hourly *= _DRIFT**2
        hourly[BUOYANCY, BUOYANCY] = _BUOYANCY_DRIFT**2
        return hourly / 3600
