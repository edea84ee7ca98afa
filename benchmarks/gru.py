"""The strongest peer on rollouts: an ensemble of recurrent networks, trained offline in JAX.

    h  ← GRU(h, x, commands)                warmed on the past commands, with x held
    ν' = W tanh(V (h, x, commands)) + A (x, x|x|)

x is the velocity and, where p and q are measured, the roll and the pitch that they integrate to.
Each member holds out another sixth of the log, and keeps the weights that do best on it.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.motion import Trial
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.evaluation.dynamics.rollout_score import HORIZON, Windows, find_windows

MEMBERS, UNITS, LAYER = 4, 32, 48
STEPS, BATCH, RATE, WEIGHT_DECAY = 800, 64, 0.006, 0.01
FOLDS, BLOCK = 6, 30.0  # s
_CHECK_EVERY, _CHECKED, _MOST_WINDOWS = 40, 128, 8000
_REACH = 10.0  # deviations, at which a runaway is stopped

Weights = dict[str, Any]


class Rollouts(NamedTuple):
    """Windows in deviations of the log: (n, x), and the rest (n, steps, commands or velocities)."""

    start: Any
    past: Any
    thrust: Any
    velocity: Any

    def picked(self, rows: Any) -> "Rollouts":
        return Rollouts(*(each[rows] for each in self))


class Units(NamedTuple):
    """What relates the scaled values.

    Attributes:
        period: Seconds per step.
        change: (velocities,), the error of holding, which scales ν' and the loss.
        tilting: (x + 1, angles), from x and 1 to the angles' rates.
    """

    period: float
    change: Any
    tilting: Any


def _first_weights(key: Any, states: int, commands: int, axes: int) -> Weights:
    """The outputs start at zero, which holds the velocity."""
    inputs, keys = states + commands + 1, jax.random.split(key, 3)
    shapes = {"in": (inputs, 3 * UNITS), "own": (UNITS, 3 * UNITS), "V": (UNITS + inputs, LAYER)}
    weights = {
        name: jax.random.normal(each, shape) / shape[0] ** 0.5
        for each, (name, shape) in zip(keys, shapes.items(), strict=True)
    }
    return weights | {"W": jnp.zeros((LAYER, axes)), "A": jnp.zeros((2 * states, axes))}


def _roll_out(weights: Weights, rollouts: Rollouts, units: Units) -> Any:
    one = jnp.ones((len(rollouts.start), 1))

    def remember(memory: Any, inputs: Any) -> Any:
        new, old = jnp.split(inputs @ weights["in"], 3, 1), jnp.split(memory @ weights["own"], 3, 1)
        reset, keep = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
        return keep * memory + (1 - keep) * jnp.tanh(new[2] + reset * old[2])

    def warm(memory: Any, command: Any) -> Any:
        return remember(memory, jnp.hstack([rollouts.start, command, one])), None

    def step(state: Any, command: Any) -> Any:
        memory, x = state
        memory = remember(memory, inputs := jnp.hstack([x, command, one]))
        rate = jnp.tanh(jnp.hstack([memory, inputs]) @ weights["V"]) @ weights["W"]
        rate += jnp.hstack([x, x * abs(x)]) @ weights["A"]
        rates = jnp.hstack([units.change * rate, jnp.hstack([x, one]) @ units.tilting])
        x = jnp.clip(x + units.period * rates, -_REACH, _REACH)
        return (memory, x), x[:, : len(units.change)]

    memory, _ = jax.lax.scan(warm, jnp.zeros((len(one), UNITS)), rollouts.past.swapaxes(0, 1))
    _, path = jax.lax.scan(step, (memory, rollouts.start), rollouts.thrust.swapaxes(0, 1))
    return path.swapaxes(0, 1)


def _loss(weights: Weights, rollouts: Rollouts, units: Units) -> Any:
    return jnp.mean(((_roll_out(weights, rollouts, units) - rollouts.velocity) / units.change) ** 2)


@jax.jit
def _train(key: Any, rollouts: Rollouts, batches: Any, held_out: Any, units: Units) -> Weights:
    """AdamW with cosine decay and clipped gradients. `batches` is (checks, steps, rows)."""

    def step(state: Any, rows: Any) -> Any:
        weights, first, second, count = state
        gradient, count = jax.grad(_loss)(weights, rollouts.picked(rows), units), count + 1
        norm = jnp.sqrt(sum(jnp.sum(each**2) for each in gradient.values()))
        gradient = jax.tree.map(lambda g: jnp.nan_to_num(g / jnp.maximum(norm, 1)), gradient)
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
        rate = RATE * (1 + jnp.cos(jnp.pi * count / STEPS)) / 2
        unbiased = jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        weights = jax.tree.map(
            lambda w, m, v: w - rate * (unbiased * m / (jnp.sqrt(v) + 1e-8) + WEIGHT_DECAY * w),
            *(weights, first, second),
        )
        return (weights, first, second, count), None

    def check(state: Any, batches: Any) -> Any:
        state, _ = jax.lax.scan(step, state, batches)
        return state, (state[0], _loss(state[0], rollouts.picked(held_out), units))

    sizes = rollouts.start.shape[1], rollouts.thrust.shape[2], len(units.change)
    weights = _first_weights(key, *sizes)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    _, (tried, losses) = jax.lax.scan(check, (weights, zeros, zeros, 0.0), batches)
    return jax.tree.map(lambda each: each[jnp.nanargmin(losses)], tried)


def _split(windows: Windows, member: int) -> tuple[Any, Any]:
    """Return the windows that lie wholly outside a member's held-out blocks, and wholly inside."""
    clock = np.cumsum(np.minimum(abs(np.diff(windows.time, prepend=windows.time[0])), HORIZON))
    block = min(BLOCK, clock[-1] / FOLDS)
    is_held = np.array([clock, clock + HORIZON]) // block % FOLDS == member
    return np.flatnonzero(~is_held.any(axis=0)), np.flatnonzero(is_held.all(axis=0))


def gru_ensemble(trial: Trial) -> Floats:
    """Train on a trial's first part, and return the members' mean path for its windows."""
    learnt, axes = find_windows(trial.learnt, trial.windows.period, _MOST_WINDOWS), len(trial.axes)
    tilts = [name for name in "pq" if name in trial.axes and learnt.attitude is not None]

    def states(windows: Windows) -> Floats:
        angles = [windows.attitude[:, "pq".index(name)] for name in tilts]
        return np.column_stack([windows.start, *angles])

    (centre, scale), (neutral, size) = (
        (each.mean(axis=0), each.std(axis=0) + 1e-9)
        for each in (states(learnt), trial.learnt.thrust)
    )

    def scaled(windows: Windows) -> Rollouts:
        commands = ((each - neutral) / size for each in (windows.past, windows.thrust))
        velocity = (windows.velocity - centre[:axes]) / scale[:axes]
        parts = (states(windows) - centre) / scale, *commands, velocity
        return Rollouts(*map(partial(jnp.asarray, dtype=jnp.float32), parts))

    unscaled = np.vstack([np.diag(scale), centre])
    tilting = unscaled[:, [trial.axes.index(name) for name in tilts]] / scale[axes:]
    units = Units(learnt.period, learnt.rmse(learnt.held)[-1] / scale[:axes] + 1e-9, tilting)
    rollouts, rng, paths = scaled(learnt), np.random.default_rng(0), []
    for member in range(MEMBERS):
        fitted, held_out = _split(learnt, member)
        batches = rng.choice(fitted, (STEPS // _CHECK_EVERY, _CHECK_EVERY, BATCH))
        checked = held_out[np.linspace(0, len(held_out) - 1, _CHECKED).astype(int)]
        weights = _train(jax.random.key(member), rollouts, batches, checked, units)
        paths.append(jax.jit(_roll_out)(weights, scaled(trial.windows), units))
    return centre[:axes] + scale[:axes] * np.mean(paths, axis=0)
