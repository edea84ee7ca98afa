"""Nonlinear MPC of the simulated six-axis vehicle in a current, with `to_casadi(dt=)` and IPOPT.

It needs the `casadi` extra, and no ROS. It learns from five simulated minutes of piloting, or takes
a checkpoint of that vehicle. Then it speeds up into a climbing turn, and keeps the vehicle level.
"""

import argparse
import json
import time

import casadi
import numpy as np

from uncertain_dynamics import DynamicsLearner
from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.rov import AXES, Rov

DT, HORIZON, LIMIT = 0.2, 5, 0.8  # s, steps, and the largest command
CURRENT = (0.16, -0.12, 0.0)  # m/s; the controller is not told it
WANTED = np.array([0.4, 0.0, 0.1, 0.0, 0.0, 0.3])  # m/s and rad/s
VELOCITY_WEIGHTS = np.array([10.0, 10.0, 10.0, 1.0, 1.0, 3.0])
TILT_WEIGHT, EFFORT_WEIGHT, CHANGE_WEIGHT = 5.0, 0.02, 0.3
ROUNDING = 0.002  # of the largest force


class Controller:
    """Plans `HORIZON` steps by single shooting, and applies the first.

    A command has no slope in its dead band, nor has a propeller at rest, so a solver that varies
    commands leaves idle thrusters idle. This one varies forces, as shares of the largest.
    """

    def __init__(self, learner: DynamicsLearner) -> None:
        self.step = learner.to_casadi(dt=DT)
        self.actuators = np.zeros(self.step.size1_in("actuators"))  # at rest
        self.plan = np.full((HORIZON, 8), 0.05)  # At exactly 0 there is still no slope.

        thrusters = learner.coefficients().thrusters
        neutral, dead_band = (
            casadi.DM([each.response[name].value for each in thrusters])
            for name in ("neutral", "dead_band")
        )
        force = casadi.SX.sym("force", 8)
        size = casadi.sqrt(force**2 + ROUNDING**2)
        command = force / size * (dead_band + (LIMIT - dead_band) * casadi.sqrt(size))
        self.command_for = casadi.Function("command_for", [force], [neutral + command])

        plan = casadi.MX.sym("plan", 8, HORIZON)
        sizes = {"velocity": 6, "attitude": 3, "actuators": len(self.actuators), "last": 8}
        given = [casadi.MX.sym(name, size) for name, size in sizes.items()]
        (velocity, attitude, actuators, last), cost = given, 0
        for force in casadi.horzsplit(plan):
            velocity, attitude, actuators = self.step(
                velocity, self.command_for(force), attitude, learner.current.mean, actuators
            )
            cost += casadi.dot(VELOCITY_WEIGHTS, (velocity - WANTED) ** 2)
            cost += TILT_WEIGHT * casadi.sumsqr(attitude[:2])
            cost += EFFORT_WEIGHT * casadi.sumsqr(force)
            cost += CHANGE_WEIGHT * casadi.sumsqr(force - last)
            last = force
        # Dead bands put kinks in the gradient, so it stops once the cost no longer falls.
        ipopt = {
            "hessian_approximation": "limited-memory",
            "limited_memory_max_history": 20,
            "acceptable_obj_change_tol": 1e-4,
            "acceptable_tol": 1.0,
            "acceptable_iter": 3,
            "max_iter": 200,
            "print_level": 0,
            "sb": "yes",
        }
        problem = {"x": casadi.vec(plan), "p": casadi.vertcat(*given), "f": cost}
        self.solver = casadi.nlpsol("mpc", "ipopt", problem, {"ipopt": ipopt, "print_time": False})

    def command(self, velocity: np.ndarray, attitude: np.ndarray) -> np.ndarray:
        """Return the commands for the next `DT` seconds."""
        given = np.concatenate([velocity, attitude, self.actuators, self.plan[0]])
        guess = np.vstack([self.plan[1:], self.plan[-1]])
        solution = self.solver(x0=guess.ravel(), p=given, lbx=-1, ubx=1)
        self.plan = solution["x"].full().reshape(HORIZON, 8)
        command = self.command_for(self.plan[0]).full().ravel()
        # Nothing measures the actuators' state, so the model carries it along.
        after = self.step(thrust=command, actuators=self.actuators)
        self.actuators = after["next_actuators"].full().ravel()
        return command


def track(learner: DynamicsLearner, seconds: float) -> dict[str, object]:
    """Close the loop, and measure the second half of the run."""
    controller, rov = Controller(learner), Rov(current=np.array(CURRENT))
    errors, tilts, solved, started = [], [], [], time.process_time()
    for _ in range(round(seconds / DT)):
        rov.step(controller.command(rov.velocity, rov.attitude), DT)
        errors.append(rov.velocity - WANTED)
        tilts.append(abs(rov.attitude[:2]).max())
        solved.append(controller.solver.stats()["success"])
    half = len(errors) // 2
    rms = np.sqrt(np.mean(np.square(errors[half:]), axis=0))
    return {
        "rms_error": dict(zip(AXES, rms.round(4).tolist(), strict=True)),
        "largest_tilt": round(float(max(tilts[half:])), 4),
        "share_solved": float(np.mean(solved)),
        "seconds_per_plan": round((time.process_time() - started) / len(errors), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", help="a model of the simulated vehicle")
    parser.add_argument("--seconds", type=float, default=20.0, help="how long to track")
    arguments = parser.parse_args()
    if arguments.checkpoint:
        learner = DynamicsLearner.load(arguments.checkpoint)
    else:
        log = dive(300, mission="piloting", current=CURRENT, dither=0.2)
        learner = DynamicsLearner(6, 8, axes=AXES)
        learner.fit(log.velocity, log.commands, times=log.time, attitudes=log.attitude)
    print(json.dumps(track(learner, arguments.seconds)))


if __name__ == "__main__":
    main()
