import numpy as np
import pytest
from signals.streams import make, merged, motion_of, readings

TIMES = np.arange(1000, 1600) / 10
PWM = np.round(1500 + 300 * np.sin([TIMES / 3, TIMES / 4]))
CHANNEL = {"topic": "thrusters", "offset": 1500, "scale": 0.0025}
DECLARED = {name: CHANNEL | {"field": f"data[{index}]"} for index, name in enumerate("ab")}


def run(raw, declared):
    sampler = make(thrusters=["a", "b"], channels=DECLARED if declared else {})
    thrust = (raw - 1500) * 0.0025 if declared else raw
    given = readings("odom", TIMES, np.sin(TIMES / 5) / 2), readings("thrusters", TIMES, *thrust)
    motion = motion_of(sampler.run(merged(*given)))
    return sampler, motion.time, motion.thrust / 0.0025 + 1500 if declared else motion.thrust


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(("start", "end"), [(100, 125), (120, 140), (150, 160)])
def test_a_disarmed_vehicle_gives_no_rows(declared, start, end):
    sampler, times, pwm = run(np.where((start <= TIMES) & (end > TIMES), 0, PWM), declared)

    assert pwm.min() >= 1199
    assert not np.any((times > start + 0.3) & (times < end))
    assert len(times) >= 590 - 10 * (end - start)
    (note,) = sampler.notes
    assert "disarmed" in note


def test_one_command_of_no_known_unit_that_drops_to_zero_stays_zero():
    sampler, times, kept = run(np.array([PWM[0], np.where(TIMES >= 130, 0, PWM[1])]), False)

    assert len(times) >= 590
    assert not kept[times >= 130, 1].any()
    assert "unit: pwm" in sampler.notes[0]


def test_an_unused_output_does_not_hide_that_the_vehicle_is_disarmed():
    _, times, _ = run(np.array([np.where(TIMES >= 130, 0, PWM[0]), 0 * TIMES]), declared=False)

    assert 129 < times[-1] < 130.5


def test_one_output_that_is_off_gives_no_thrust_and_is_named():
    sampler, times, pwm = run(np.array([PWM[0], np.where(TIMES >= 130, 0, PWM[1])]), True)

    assert len(times) >= 590
    assert pwm[times >= 130, 1] == pytest.approx(1500)
    assert pwm[:, 0] == pytest.approx(PWM[0, : len(times)])
    assert sampler.problems == sampler.notes
    assert "the output of b is off" in sampler.notes[0]


def test_shaft_speeds_that_reach_the_range_of_pwm_may_be_zero():
    speeds = np.maximum(1900 * np.sin([TIMES / 3, TIMES / 3]), 0)

    sampler, times, kept = run(speeds, declared=False)

    assert np.array_equal(kept, speeds.T[: len(times)])
    assert not sampler.notes
