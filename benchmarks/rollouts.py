"""Time 1,024 rollouts of 20 steps beside the last release, jitted JAX and torch, on one thread.

Run `python -m benchmarks.rollouts [FOLDER]` from the root of a git checkout. FOLDER keeps the
learnt models between runs. It prints a Markdown table of CPU time, and fails if the contenders
disagree or if a required ratio is missed.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from benchmarks import release
from benchmarks.motion import print_head, print_row
from benchmarks.navigation import dagon, dagon_learner, rov_dive, rov_learner
from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.threads import one_blas_thread
from uncertain_dynamics.dynamics.forecast import subdivision
from uncertain_dynamics.dynamics.model import actuators
from uncertain_dynamics.simulation.dive import dive

SEQUENCES, STEPS, DT, ROUNDS = 1024, 20, 0.25, 7
MOST_OF_RELEASE, OVER_JAX = 1.15, 2
_RELEASED_PROGRAM = f"""
import pickle, sys, time, timeit
from uncertain_dynamics import DynamicsLearner
axes, log, request = pickle.load(sys.stdin.buffer)
learner = DynamicsLearner(len(axes), log["thrusts"].shape[1], axes=axes).fit(**log)
for std in (False, True):
    rollout = lambda: learner.rollout(*request, {DT}, std=std)
    print(1e3 * min(timeit.repeat(rollout, timer=time.process_time, repeat={ROUNDS}, number=1)))
"""

# A step takes a tuple of (sequences, ...) arrays, velocity first, and the commands.
Step = Callable[[tuple[Any, ...], Any], tuple[Any, ...]]


def _kernel(xp: Any, inputs: Any, cross: Any, norms: Any) -> Any:
    return 1 / (inputs @ cross + norms + xp.sum(inputs * inputs, 1)[:, None])


def _step(learner: DynamicsLearner, xp: Any, array: Callable[[Any], Any]) -> Step:
    """The model in a peer, which is spared the state's limits and all condition but the drag."""
    model, reach = learner.forecaster.posterior.model, actuators.REACH
    weights = model.equations.weights.copy()
    drag = learner.forecaster.condition[model.layout.drag]
    weights.flat[model.layout.drag_weights(weights.shape[1])] *= drag
    layout, points, (substeps, ticks) = model.layout, model.equations.points, subdivision(model, DT)
    span, tick = DT / substeps, DT / substeps / ticks
    neutral, dead_band, offset, log_lag, curvature, asymmetry = model.actuators
    stage_left = np.exp(-tick / np.array([actuators.delay_stage(each) for each in offset]))
    lag_left = np.exp(-tick / np.exp(log_lag))
    stage_mean, lag_mean = offset * (1 - stage_left) / tick, np.exp(log_lag) * (1 - lag_left) / tick
    stage_left, lag_left, stage_mean, lag_mean, neutral, dead_band, curvature, asymmetry = map(
        array,
        (stage_left, lag_left, stage_mean, lag_mean, neutral, dead_band, curvature, asymmetry),
    )
    twist = 1.0 * (layout.slots[:, None] == np.arange(layout.n_velocities))
    factor = np.eye(layout.first_drive + layout.n_drives)  # Products are quicker than gathers.
    left, right, to_kernel, cross, norms, on_terms, on_points, linear, angular, tilts = map(
        array,
        (
            *(factor[:, each] for each in layout.terms.T),
            factor[:, layout.kernel_factors] / model.lengthscales,
            *(-2 * points.T, 1 + np.sum(points**2, 1)),
            *np.split(weights.T, [len(layout.terms)]),
            *(twist[:3], twist[3:].T, [layout.slots[4] >= 0, layout.slots[3] >= 0, True]),
        ),
    )
    centre, scale, speed = map(array, (model.input_centre, model.input_scale, model.velocity_scale))

    def rates(velocity: Any, vertical: Any, flow: Any, drives: list[Any]) -> tuple[Any, ...]:
        z = xp.clip((velocity - flow @ linear) / speed, -reach, reach)
        u, turn = z[:, layout.surge, None], velocity @ angular
        factors = xp.concatenate([xp.ones_like(u), z, abs(z), u * abs(u), vertical, *drives], 1)
        total = (factors @ left) * (factors @ right) @ on_terms
        total += _kernel(xp, factors @ to_kernel, cross, norms) @ on_points
        turning = xp.linalg.cross(flow, turn)
        return total + turning @ linear, tilts * xp.linalg.cross(vertical, turn), turning

    def step(state: tuple[Any, ...], command: Any) -> tuple[Any, ...]:
        *motion, delayed, lagged = state
        centred = xp.clip((command - centre) / scale - neutral, -reach, reach)
        demand = centred - xp.clip(centred, -dead_band, dead_band)
        delayed, lagged = (xp.where(xp.isnan(each), demand, each) for each in (delayed, lagged))
        for _ in range(substeps):
            position = thrust = 0.0
            for _ in range(ticks):
                late = demand + stage_mean * (delayed - demand)
                x = late + lag_mean * (lagged - late)
                delayed = demand + stage_left * (delayed - demand)
                lagged = late + lag_left * (lagged - late)
                position += x / ticks
                thrust += (x + asymmetry * abs(x)) * (1 - curvature + curvature * abs(x)) / ticks
            now = motion
            for share in (0.5, 1.0):
                found = rates(*now, [position, thrust])
                now = [each + share * span * rate for each, rate in zip(motion, found, strict=True)]
            motion = now
        return (*motion, delayed, lagged)

    return step


def _peers(learner: DynamicsLearner, velocity: Floats, thrusts: Floats) -> list[Callable[[], Any]]:
    """Return JAX in float64, JAX in float32 and torch in float32. Their inputs are set up here."""
    vertical, flow = np.zeros((2, SEQUENCES, 3))
    vertical[:, 2], unset = 1.0, np.full_like(thrusts[:, 0], np.nan)
    start, commands = (velocity, vertical, flow, unset, unset), thrusts.transpose(1, 0, 2).copy()
    build = partial(_step, learner)

    def with_jax(dtype: Any) -> Callable[[], Any]:
        array = partial(jnp.asarray, dtype=dtype)
        step, given = build(jnp, array), (tuple(map(array, start)), array(commands))
        scan = jax.jit(partial(jax.lax.scan, lambda *now: (after := step(*now), after[0])))
        return lambda: scan(*given)[1].block_until_ready()

    def tensor(values: Any) -> torch.Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32)

    step, states, sequence = build(torch, tensor), tuple(map(tensor, start)), tensor(commands)

    @torch.inference_mode()
    def with_torch() -> torch.Tensor:
        state = states
        return torch.stack([(state := step(state, command))[0] for command in sequence])

    return [with_jax(jnp.float64), with_jax(jnp.float32), with_torch]


def _multiply_adds(learner: DynamicsLearner) -> int:
    """Count those of the features and their sums. Divisions and actuators count as free."""
    model = learner.forecaster.posterior.model
    weights, points, calls = model.weights, model.points, 2 * subdivision(model, DT)[0]
    return SEQUENCES * STEPS * calls * (weights.size + points.size + weights.shape[1] - len(points))


def _best(jobs: list[Callable[[], Any]]) -> list[float]:
    """Take turns, so that all feel the same load. Return each one's least CPU time, in ms."""
    times = np.empty((ROUNDS, len(jobs)))
    for turn, index in np.ndindex(times.shape):
        start = time.process_time()
        jobs[index]()
        times[turn, index] = time.process_time() - start
    return list(1e3 * times.min(axis=0))


def _released(axes: Any, log: dict[str, Floats], request: Any) -> Floats:
    """Return the ms that the release's own model of `log` takes, without `std` and with it."""
    printed = release.run(release.released(), _RELEASED_PROGRAM, (axes, log, request))
    return np.array(printed.split(), float)


def compare(learner: DynamicsLearner, request: tuple[Floats, Floats]) -> list[float]:
    """Return the ms of the mean, with `std`, of the three peers, and of a bound on the mean."""
    ours = [partial(learner.rollout, *request, DT, std=std) for std in (False, True)]
    peers, path = _peers(learner, *request), ours[0]().mean.transpose(1, 0, 2)
    for peer in peers:
        # They take the thrusters as healthy, which they nearly are.
        assert np.std(np.asarray(peer()) - path) < 0.1 * path.std()
    square = np.ones((384, 384))
    *times, product = _best([*ours, *peers, lambda: square @ square])
    return [*times, _multiply_adds(learner) * product / len(square) ** 3]  # at BLAS's float64 rate


def _requests(velocities: Floats, thrusts: Floats) -> tuple[Floats, Floats]:
    starts = np.random.default_rng(0).integers(len(thrusts) - STEPS, size=SEQUENCES)
    return velocities[starts], thrusts[starts[:, None] + np.arange(STEPS)]


@one_blas_thread
def main() -> None:
    """Print the table."""
    # Before JAX starts its threads, which then share one core.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    jax.config.update("jax_enable_x64", True)
    torch.set_num_threads(1)
    (rows, times, _), learnt = dagon(), rov_dive()
    flown = dive(300, mission="piloting", seed=1, rate=4, dither=0.2)
    planar = {"velocities": rows[:, :3], "thrusts": rows[:, 3:6], "times": times}
    spatial = {"velocities": learnt.velocity, "thrusts": learnt.commands, "times": learnt.time}
    spatial["attitudes"] = learnt.attitude
    others = "Release", "JAX float64", "JAX float32", "torch float32"
    titles = *(f"{name} / mean" for name in others), "Release / `std`", "Mean / bound"
    print_head("Model", "Mean, ms", "With `std`, ms", *titles)
    missed = []
    for name, learner, log, request in (
        ("Dagon", dagon_learner(timed=True), planar, _requests(rows[:, :3], rows[:, 3:6])),
        ("Six axes", rov_learner(), spatial, _requests(flown.velocity, flown.commands)),
    ):
        released, released_std = _released(learner.axes, log, request)
        mean, with_std, *peers, bound = compare(learner, request)
        ratios = np.divide([released, *peers], mean)
        print_row(name, mean, with_std, *ratios, released_std / with_std, mean / bound)
        if mean > MOST_OF_RELEASE * released:
            missed.append(f"{name}, against the release")
        if peers[0] < OVER_JAX * mean:  # at the same precision
            missed.append(f"{name}, against JAX")
    if missed:
        sys.exit(f"Slower than required: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
