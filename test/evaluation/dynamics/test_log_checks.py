from dataclasses import replace

import numpy as np
import pytest

from uncertain_dynamics.configuration import load_configuration
from uncertain_dynamics.evaluation.dynamics.log_checks import check_log
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import open_source


def reasons(data, axes="uvr"):
    thrusters = [f"th{index + 1}" for index in range(data.thrust.shape[1])]
    return [reason.text for reason in check_log(data, list(axes), thrusters)]


def scaled(data, factors):
    return replace(data, velocity=data.velocity * factors, acceleration=data.acceleration * factors)


def in_world_frame(data, r, sign=1):
    rate = sign * data.velocity[:, r]
    turn = np.exp(1j * (1 + 0.25 * (np.cumsum(rate) - rate / 2)))
    body = data.velocity[:, :2] @ [1, 1j]
    world = body * turn, (data.acceleration[:, :2] @ [1, 1j] + 1j * rate * body) * turn
    velocity, acceleration = (
        np.column_stack([planar.real, planar.imag, rest[:, 2:]])
        for planar, rest in zip(world, (data.velocity, data.acceleration), strict=True)
    )
    return replace(data, velocity=velocity, acceleration=acceleration)


@pytest.fixture(scope="module")
def dive():
    """The six-axis vehicle under its autopilot, in a current."""
    configuration = load_configuration(None, {"simulation.duration": 300})
    return read_dataset(*open_source("simulated-rov", configuration))[0]


def test_a_sound_log_has_no_finding(simulated_data, dive):
    assert reasons(simulated_data) == reasons(dive, "uvwpqr") == []
    assert reasons(scaled(simulated_data, [1, -1, -1])) == []  # z down


@pytest.mark.parametrize("name", ["blueboat", "kvlcc2", "nps_usv"])
def test_no_real_log_is_suspected_of_a_mistake(data_dir, name):
    log = data_dir / "vehicles" / f"{name}.csv"
    recording, signals = open_source(str(log), load_configuration(log.with_suffix(".yaml")))

    found = reasons(read_dataset(recording, signals)[0], signals.velocities)

    assert [reason for reason in found if "never changes" not in reason] == []


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([1, 1, 57.3], "degrees per second"),
        ([1000, 1, 1], "mm/s"),
        ([1, 1, -1], "wrong sign"),
        ([1, -1, 1], "wrong sign"),
    ],
)
def test_a_wrong_unit_or_sign_is_named(simulated_data, factors, expected):
    (reason,) = reasons(scaled(simulated_data, factors))

    assert expected in reason


@pytest.mark.parametrize("sign", [1, -1])
def test_velocities_in_the_world_frame_are_named(simulated_data, sign):
    assert "world frame" in reasons(in_world_frame(simulated_data, 2, sign))[0]


def test_the_world_frame_is_found_on_survey_lines_too(dive):
    assert "world frame" in reasons(in_world_frame(dive[:900], 5), "uvwpqr")[0]


@pytest.mark.parametrize(("rows", "words"), [(40, "10 s earlier"), (-20, "5 s later")])
def test_commands_on_another_clock_are_named(simulated_data, rows, words):
    shifted = replace(simulated_data, thrust=np.roll(simulated_data.thrust, rows, axis=0))

    assert words in reasons(shifted)[-1]


def test_thrusters_that_move_together_or_never_are_named(simulated_data):
    thrust = simulated_data.thrust
    more = np.column_stack([thrust, 3 - 2 * thrust[:, 1], np.full(len(thrust), 1500)])

    idle, tied = reasons(replace(simulated_data, thrust=more))

    assert "th5 never changes" in idle
    assert "each of th2 and th4 is always a mix" in tied
