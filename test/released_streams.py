"""The simulated rows that the classifiers and tasks of format 2 learnt, and then learn on from."""

import numpy as np

CLASSES = np.array(["low", "middle", "high"])


def batch(seed):
    """Two columns with one cause. From seed 4 on, the classes are reversed."""
    cause = np.random.default_rng(seed).uniform(-1, 1, 30)
    labels = np.digitize(cause if seed < 4 else -cause, [-0.3, 0.3])
    return np.column_stack([cause, 1 - 2 * cause]), CLASSES[labels].tolist()


def observe(task, seed):
    """Give a trust task 30 samples, in which the model is wrong for forward thrust."""
    rows = np.random.default_rng(seed).uniform(-1, 1, (30, 2))
    return [task.observe([u], [thrust], [0.0], [float(thrust > 0)])[0] for u, thrust in rows]
