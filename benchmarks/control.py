"""The inverse and the coefficients against the true simulated vehicle, after a dithered dive."""

import argparse
import json

import numpy as np

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import AXES, Rov

SPEEDS = np.array([0.5, 0.3, 0.2, 0.05, 0.05, 0.3])  # m/s and rad/s
WISHES = np.array([0.4, 0.4, 0.4, 0.5, 0.5, 1.0])  # m/s² and rad/s²


def inverse_errors(learner, true_acceleration, count=200):
    """How far the true vehicle misses each random wish, as a share of it."""
    rng, errors = np.random.default_rng(0), []
    for velocity, wanted in rng.uniform(-1, 1, (count, 2, 6)) * [SPEEDS, WISHES]:
        thrust = learner.thrust_for(velocity, wanted, (-1, 1)).thrust
        missed = true_acceleration(velocity, thrust) - wanted
        errors.append(np.linalg.norm(missed) / np.linalg.norm(wanted))
    return np.array(errors)


def damping_errors(learner, true_acceleration):
    """Each axis's error as a share of the true damping, and in its own error bars."""
    rest, errors = np.zeros(8), {}
    for unit, found in zip(np.eye(6), learner.coefficients().damping, strict=True):
        change = true_acceleration(found.speed * unit, rest) - true_acceleration(0 * unit, rest)
        true = float(-change @ unit / found.speed)
        error = found.rate.value - true
        errors[found.axis] = round(error / true, 3), round(error / found.rate.std, 1)
    return errors


def measure(learner, true_acceleration):
    inverse = np.quantile(inverse_errors(learner, true_acceleration), [0.5, 0.9]).round(3)
    return {
        "inverse_median_and_90%": inverse.tolist(),
        "damping": damping_errors(learner, true_acceleration),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    for seed in parser.parse_args().seeds:
        log = dive(900, mission="mixed", seed=seed, dither=0.2)
        learner = DynamicsLearner(6, 8, axes=AXES)
        learner.fit(log.velocity, log.commands, times=log.time, attitudes=log.attitude)
        print(json.dumps({"seed": seed} | measure(learner, Rov().acceleration)), flush=True)


if __name__ == "__main__":
    main()
