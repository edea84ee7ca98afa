"""The six-axis plant against the laws that it must obey."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from uncertain_dynamics.simulation.rov import ALLOCATION, INERTIA, Fault, Rov

SURGE = np.array([0.6] * 4 + [0.0] * 4)
TUMBLING = np.array([0.3, -0.2, 0.1, 0.5, -0.3, 0.8])


def to_world(rov):
    return Rotation.from_euler("xyz", rov.attitude).as_matrix()


def test_without_drag_it_keeps_its_energy_and_its_momentum():
    rov = Rov(velocity=TUMBLING, drag_factor=0, net_buoyancy=0)

    def invariants():
        potential = 9.0 * (1 - to_world(rov)[2, 2])
        momentum = INERTIA @ rov.velocity
        return [rov.velocity @ momentum / 2 + potential, *to_world(rov) @ momentum[:3]]

    before = invariants()
    rov.step(np.zeros(8), 5.0)

    assert abs(rov.velocity - TUMBLING).max() > 0.3
    assert invariants() == pytest.approx(before, abs=5e-3)


def test_a_current_only_carries_it_along():
    current, command = np.array([0.3, -0.2, 0.05]), np.linspace(-0.3, 0.5, 8)
    still, carried = Rov(), Rov(current=current, velocity=np.r_[current, 0, 0, 0])

    for rov in (still, carried):
        rov.step(command, 10.0)

    assert abs(still.attitude[2]) > 1
    assert carried.attitude == pytest.approx(still.attitude, abs=1e-3)
    assert carried.position - still.position == pytest.approx(10 * current, abs=1e-3)


def test_the_thrusters_reach_every_axis():
    assert np.linalg.matrix_rank(ALLOCATION) == 6


def test_a_shaft_lags_and_stands_still_in_the_dead_band():
    rov = Rov(lag=0.4, dead_band=0.1)

    rov.step([1, -1, 0.09, -0.09, 0.55, 7, 0, 0], 0.4)

    assert rov.shafts == pytest.approx((1 - np.exp(-1)) * np.array([1, -1, 0, 0, 0.5, 1, 0, 0]))


def test_the_acceleration_is_that_of_a_step_without_lag():
    rov = Rov(lag=0, velocity=TUMBLING, current=np.array([0.2, 0.1, 0]), shafts=np.zeros(8))
    rov.attitude = np.array([0.2, -0.3, 2.0])
    expected = rov.acceleration(TUMBLING, SURGE, rov.attitude)

    assert (rov.step(SURGE, 1e-6) - TUMBLING) / 1e-6 == pytest.approx(expected, abs=1e-4)


def test_each_fault_has_its_own_effect_and_can_be_repaired():
    def acceleration(velocity, command, *faults):
        rov = Rov(net_buoyancy=0)
        for fault in faults:
            rov.apply(fault)
        return rov.acceleration(velocity, command)

    rest, one, sinking = np.zeros(6), np.eye(8)[2], -0.4 * np.eye(6)[2]
    weak = Fault(0, thruster=2, gain=0.4)
    assert acceleration(rest, one, weak) == pytest.approx(0.4 * acceleration(rest, one))
    assert acceleration(rest, one, weak, Fault(0, 2, 1.0)) == pytest.approx(acceleration(rest, one))
    assert acceleration(sinking, 0 * one, Fault(0, drag=1.5)) == pytest.approx(
        1.5 * acceleration(sinking, 0 * one)
    )
    assert acceleration(rest, 0 * one, Fault(0, buoyancy=4.7))[2] == pytest.approx(0.1)
    assert acceleration(rest, 0 * one, Fault(0, current=(0, 0, 0.4))) == pytest.approx(
        acceleration(sinking, 0 * one)
    )
