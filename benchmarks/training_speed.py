"""Time the compiled kernel beside batched torch and jitted JAX, on one thread.

Run `python -m benchmarks.training_speed` from the repository's root. It prints a Markdown table,
and fails if the three disagree or if the kernel misses a required ratio.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import torch

from benchmarks import baselines
from benchmarks.baselines import Array, Job
from uncertain_dynamics.dynamics.mlp import Ensemble, Training
from uncertain_dynamics.dynamics.mlp.shuffle import shuffle

MEMBERS, INPUTS, OUTPUTS, EPOCHS, SEED = 10, 6, 3, 10, 0
SECONDS_PER_CONTENDER = 1.0
LEAST_ROUNDS = 5


class Case(NamedTuple):
    """One row of the table. Each contender (kernel, torch, JAX) sets up a fresh job, untimed."""

    name: str
    contenders: list[Callable[[], Job]]
    required_over_torch: float = 1.0
    required_over_jax: float = 0.0


def _ensemble(depth: int, width: int) -> Ensemble:
    return Ensemble((INPUTS, *[width] * depth, OUTPUTS), MEMBERS, np.random.default_rng(SEED))


def _inputs(rows: int) -> Array:
    return np.random.default_rng(SEED).normal(size=(rows, INPUTS)).astype(np.float32)


def _training_case(depth: int, width: int, batch_size: int, rows: int) -> Case:
    ensemble, inputs = _ensemble(depth, width), _inputs(rows)
    targets = np.sin(inputs[:, :OUTPUTS])
    # With this patience no member stops early, so all contenders take the same steps.
    training = Training(1e-4, batch_size, max_epochs=EPOCHS, patience=EPOCHS)
    orders = np.zeros((EPOCHS, MEMBERS, rows), np.int64)
    for epoch, member in np.ndindex(EPOCHS, MEMBERS):
        shuffle(orders[epoch, member], SEED, member, epoch)

    def kernel() -> Job:
        fresh = ensemble.copy()

        def train() -> Ensemble:
            fresh.train(inputs, targets, training, SEED)
            return fresh

        return train

    problem = ensemble.layers(), inputs, targets, orders, training
    return Case(
        f"Train {depth}x{width}, batch {batch_size}, {rows} rows",
        [
            kernel,
            partial(baselines.torch_training, *problem),
            partial(baselines.jax_training, *problem),
        ],
    )


def _prediction_case(depth: int, width: int, rows: int) -> Case:
    ensemble, inputs = _ensemble(depth, width), _inputs(rows)
    return Case(
        f"Predict {depth}x{width}, {rows:,} row{'s' * (rows > 1)}",
        [
            lambda: lambda: ensemble.predict(inputs)[0],
            partial(baselines.torch_prediction, ensemble.layers(), inputs),
            partial(baselines.jax_prediction, ensemble.layers(), inputs),
        ],
    )


def _cases() -> Iterator[Case]:
    yield _training_case(1, 16, 8, rows=96)._replace(required_over_torch=15, required_over_jax=2)
    for shape in [(3, 64, 1), (3, 64, 2), (4, 32, 1), (1, 16, 4), (1, 16, 1), (1, 32, 16)]:
        yield _training_case(*shape, rows=100)
    for rows in (1, 2313):
        yield _prediction_case(1, 16, rows)
        yield _prediction_case(3, 64, rows)


def _check_agreement(case: Case) -> None:
    """Make sure that the contenders do the same work. This also compiles them."""
    ours, *others = (prepare()() for prepare in case.contenders)
    if isinstance(ours, Ensemble):
        ours = ours.layers()[-1][0]
    for theirs in others:
        # A mean, because rounding can flip a ReLU, and torch's Adam scales epsilon differently.
        if not np.abs(ours - np.asarray(theirs)).mean() < 2e-4:
            sys.exit(f"{case.name}: the implementations disagree")


def _best_milliseconds(prepare: Callable[[], Job]) -> float:
    times: list[float] = []
    deadline = time.process_time() + SECONDS_PER_CONTENDER
    while len(times) < LEAST_ROUNDS or time.process_time() < deadline:
        job = prepare()
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def _use_one_thread() -> None:
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    for option, value in (("jax_platforms", "cpu"), ("jax_cpu_enable_async_dispatch", False)):
        jax.config.update(option, value)  # type: ignore[no-untyped-call]
    torch.set_num_threads(1)
    if sys.platform == "linux":  # XLA sizes its thread pools by the cores it may use
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def main() -> None:
    """Print the table."""
    _use_one_thread()
    print("| Case | Kernel, ms | torch, ms | JAX, ms | torch / kernel | JAX / kernel |")
    print("|---|--:|--:|--:|--:|--:|")
    missed = []
    for case in _cases():
        _check_agreement(case)
        ours, with_torch, with_jax = map(_best_milliseconds, case.contenders)
        over_torch, over_jax = with_torch / ours, with_jax / ours
        print(
            f"| {case.name} | {ours:.3g} | {with_torch:.3g} | {with_jax:.3g} "
            f"| {over_torch:.1f} | {over_jax:.1f} |",
            flush=True,
        )
        if over_torch < case.required_over_torch or over_jax < case.required_over_jax:
            missed.append(case.name)
    if missed:
        sys.exit(f"Slower than required: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
