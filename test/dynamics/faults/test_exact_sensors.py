"""A simulator's vehicle: no noise, and thrusters that are commanded in newtons."""

import numpy as np

from uncertain_dynamics import Controller, DynamicsLearner
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.vehicle import Vehicle

DT = 0.04
MOUNTINGS = ([-0.4, 0.12, 0], [1, 0, 0]), ([-0.4, -0.12, 0], [1, 0, 0]), ([0.15, 0, 0], [0, 1, 0])
GEOMETRY = [{"position": at, "direction": along, "rated": [5, 5]} for at, along in MOUNTINGS]


def test_a_thruster_that_dies_under_a_small_steady_command_is_named():
    # Linear thrust leaves its neutral and the bias undetermined but for their sum. That doubt
    # appears only once the thruster is dead, and must not excuse the healthy vehicle.
    learner = DynamicsLearner(3, 3, axes=list("uvr"), geometry=GEOMETRY)
    vehicle = Vehicle(inertia=(80.3, 105.3, 11.03), thrust_coefficient=1.0)
    waves, controller = Sinusoids(3, 7.0, 3), Controller(learner, (-7, 7))
    force, yaw = np.zeros(3), 0.0
    for step in range(round(315 / DT)):
        time, attitude, acting = step * DT, [0, 0, yaw], force
        wanted = [0.2, 0, 0.05] if time < 298 else [0.15, 0.05, np.nan]
        if step % 2 == 0 and time > 291.5:
            force = controller.step(wanted, vehicle.velocity, time=time, attitude=attitude).thrust
        elif step % 2 == 0:
            force = waves(time) * (time < 281)
        if not 281 <= time <= 286:
            learner.learn_one(vehicle.velocity, force, time=time, attitude=attitude)
        vehicle.thruster_gain[0] = time < 298
        yaw += DT * vehicle.step(np.sign(acting) * np.sqrt(abs(acting)), DT)[2]

    assert [(alarm.cause, alarm.thruster) for alarm in learner.health().faults] == [("thruster", 0)]
