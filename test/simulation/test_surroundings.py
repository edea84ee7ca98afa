"""The waves and the tether against the laws that they must obey."""

import numpy as np
import pytest

from uncertain_dynamics.simulation.dive import dive
from uncertain_dynamics.simulation.mission import SimulationSettings
from uncertain_dynamics.simulation.rov import Rov
from uncertain_dynamics.simulation.rov_source import dive_plan
from uncertain_dynamics.simulation.surroundings import SURFACE, Tether, Waves


def test_waves_have_their_height_and_fade_with_depth():
    def rises(z):
        waves, place = Waves(0.8), np.array([0, 0, z])
        return np.cumsum([waves.water(time, place)[0][2] for time in np.arange(0, 900, 0.2)]) * 0.2

    assert 4 * rises(SURFACE).std() == pytest.approx(0.8, rel=0.1)
    assert rises(SURFACE - 20).std() < 0.15 * 0.8 / 4


def test_the_water_keeps_its_volume_and_accelerates_as_stated():
    waves, place, nudge = Waves(1.0), np.array([3.0, -2.0, 1.0]), 1e-6
    velocity, acceleration = waves.water(5.0, place)

    slopes = np.array([waves.water(5.0, place + nudge * way)[0] - velocity for way in np.eye(3)])
    later = waves.water(5.0 + nudge, place)[0]

    assert abs(np.trace(slopes)) < 1e-3 * abs(slopes).max()
    assert (later - velocity) / nudge == pytest.approx(acceleration, abs=1e-5)


def test_a_neutral_vehicle_moves_with_the_waves():
    waves = Waves(0.3)
    rov = Rov(waves=waves, net_buoyancy=0, attitude=np.array([0, 0, np.pi / 2]))
    rov.step(np.zeros(8), 30)

    for _ in range(10):
        ahead, left, up = rov.step(np.zeros(8), 0.73)[:3]
        assert [-left, ahead, up] == pytest.approx(
            waves.water(rov.time, rov.position)[0], abs=0.008
        )


def test_a_tether_pulls_by_its_tension_and_its_drag_and_never_pushes():
    def mean_pull(current):
        tether, pulls = Tether(3.0), []
        for time in np.arange(0, 200, 0.05):
            tether.advance(time, np.zeros(3), np.array(current), 0.05)
            pulls.append(tether.pull(np.zeros(3)))
        return np.mean(pulls, axis=0)

    still, dragged = mean_pull([0, 0, 0]), mean_pull([-0.5, 0, 0])

    assert np.linalg.norm(still) == pytest.approx(3, rel=0.1)
    assert dragged - still == pytest.approx([-8 * 0.5**2, 0, 0], abs=0.3)
    assert not Tether(3.0).pull(np.array([-1.0, 0.5, 0.3])).any()


def test_a_tether_tows_an_idle_vehicle_stern_first():
    rov = Rov(tether=Tether(5.0), net_buoyancy=0, attitude=np.array([0, 0, 2.0]))

    surge, sway = rov.step(np.zeros(8), 30)[:2]

    assert surge < -0.1
    assert abs(sway) < abs(surge) / 2


@pytest.mark.parametrize("option", ["tether", "waves"])
def test_each_is_off_until_a_dive_asks_for_it(option):
    asked = dive_plan(SimulationSettings.parse({"rov": {option: 1.0}}), seed=0)
    calm, off, on = (
        dive(10),
        dive(10, **{option: 0.0}),
        dive(10, **{option: getattr(asked, option)}),
    )

    assert np.array_equal(calm.true_velocity, off.true_velocity)
    assert abs(on.true_velocity - calm.true_velocity).max() > 0.005
    with pytest.raises(ValueError, match=option):
        dive(10, **{option: -1.0})
