import numpy as np
import pytest

from uncertain_dynamics.dynamics.fitting.buffer import HORIZONS, PAST
from uncertain_dynamics.dynamics.fitting.recorder import Recorder
from uncertain_dynamics.dynamics.interface import Observation
from uncertain_dynamics.dynamics.model.terms import Layout

SECONDS = 0.05 * np.array(HORIZONS)


def recorded(times, velocities, commands, axes=None):
    recorder = Recorder.empty(Layout(1, 1, 0, axes))
    for index, time in enumerate(times):
        recorder.add(time, Observation(velocities[[index]], commands[[index]]))
    return recorder


def cut(times, velocities, commands, start):
    return recorded(times, velocities, commands).cut(start, HORIZONS, np.zeros(2), np.ones(4))


def test_a_tick_holds_the_mean_of_uneven_commands():
    times = np.array([0, 0.9, 1.01, 1.03, 1.5, 2.4, 3.3, 4.2, 5.1, 6.0, 6.5])
    stretch = cut(times, times, np.array([7, 1, 2, 4, *[0] * 7], float), start=1.0)
    assert stretch.inputs[0, 0, 0] == 7  # The first command has long been held.
    assert stretch.inputs[0, PAST : PAST + 2, 0] == pytest.approx([0.2 + 0.8 + 1.6, 4])


def test_a_slow_sensor_is_read_between_its_readings_not_held():
    times = np.arange(400) / 50
    stretch = cut(times, np.arange(400) // 10 / 5, times, start=2.1)
    assert stretch.start[0, 0] == pytest.approx(2.1)
    assert stretch.targets[0, :, 0] == pytest.approx(2.1 + SECONDS)


@pytest.mark.parametrize("repeats", [6, 8, 10, 20])
def test_a_sensor_of_about_a_fix_a_second_is_read_up_to_its_last_fix(repeats):
    times = np.arange(78) / 10
    fixes = np.arange(78) // repeats * repeats / 10
    stretch = cut(times, fixes, times, start=2.35)
    seen = stretch.seen[0, :, 0] == 1
    assert seen.tolist() == (fixes[-1] >= 2.35 + SECONDS).tolist()
    assert stretch.start[0, 0] == pytest.approx(2.35)
    assert stretch.targets[0, seen, 0] == pytest.approx(2.35 + SECONDS[seen])


@pytest.mark.parametrize(("repeats", "start", "moved"), [(10, 6.4, 6), (10, 5.9, 5.9), (20, 6, 6)])
def test_a_window_moves_back_to_the_last_fix_unless_that_was_the_window_before(
    repeats, start, moved
):
    times = np.arange(78) / 10
    recorder = recorded(times, np.arange(78) // repeats * repeats / 10, times)
    window = recorder.cut(start, (20,), np.zeros(2), np.ones(4))
    assert window.clock[0] == pytest.approx(moved)
    assert window.seen.all() == (repeats == 10)


def test_a_rounded_value_that_flickers_now_and_then_is_no_slow_sensor():
    times = np.arange(78) / 10
    rounded = 0.01 * (np.searchsorted([1, 2, 2.2, 3.5, 4.5, 5.5], times) % 2)
    assert cut(times, rounded, times, start=2.35).seen.all()


def test_a_value_that_sticks_during_a_dropout_is_not_a_measurement():
    times = np.arange(80) / 10
    stuck = np.where((times > 3.5) & (times < 5.5), 3.5, times)
    seen = cut(times, stuck, times, start=2.0).seen[0, :, 0]
    assert SECONDS[seen == 0].tolist() == [1.6, 1.8, 2, 3]
    assert cut(np.arange(100) / 10, np.append(stuck, 8 + times[:20]), np.zeros(100), 4.0) is None


@pytest.mark.parametrize("rate", [10, 50])
def test_a_rounded_value_that_rests_is_a_measurement(rate):
    times = np.arange(10 * rate) / rate
    rounded = (0.01 * (times - 4) ** 3).round(2)
    stretch = cut(times, rounded, times, start=3.5)
    assert stretch.start[0, 0] == 0
    assert stretch.seen[0, :, 0].all()
    assert stretch.targets[0, :, 0] == pytest.approx(0.01 * (SECONDS - 0.5) ** 3, abs=0.01)


@pytest.mark.parametrize(
    ("speed", "noise", "axes", "is_still"),
    [
        (0.0, 5.0, None, True),
        (20.0, 5.0, None, False),
        (0.01, 0.0, None, False),
        (0.01, 0.0, ("u",), True),
        (0.05, 0.0, ("u",), False),
    ],
)
def test_noise_about_zero_is_no_motion_in_any_unit(speed, noise, axes, is_still):
    times = np.arange(80) / 20
    velocities = speed + noise * np.random.default_rng(0).standard_normal(80)
    assert recorded(times, velocities, times, axes).is_still() == is_still


@pytest.mark.parametrize("rate", [1, 2])
@pytest.mark.parametrize(("speed", "is_still"), [(0.0, True), (0.2, False)])
@pytest.mark.parametrize("is_held", [True, False])
def test_a_slow_noisy_dvl_shows_rest_too(rate, speed, is_still, is_held):
    times = np.arange(100) / 10
    readings = speed + 0.05 * np.random.default_rng(0).standard_normal(10 * rate)
    rows = slow_sensor(times, readings, 10 // rate, is_held)
    assert recorded(times, rows, times, ("u",)).is_still() == is_still


def slow_sensor(times, readings, every, is_held):
    held = readings.repeat(every)[: len(times)]
    return held if is_held else np.interp(times, times[::every], held[::every])


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize(
    ("every", "start", "horizons"),
    [(2, 2.3, HORIZONS), (5, 2.0, (10, 20, 28, 40, 60, 80, 100)), (10, 2.0, (20, 40, 60, 80, 100))],
)
def test_the_fit_sees_a_slow_sensor_only_at_its_readings(every, start, horizons, is_held):
    times = 1.7e9 + np.arange(81) / 10
    rows = slow_sensor(times, np.random.default_rng(0).normal(size=81), every, is_held)

    stretch, after_a_pause = (
        recorded(times, rows, times).stretch_from(times[23], earliest, np.zeros(2), np.ones(4))
        for earliest in times[[0, 21]]
    )

    seen = np.array(HORIZONS)[stretch.seen[0, :, 0] == 1]
    assert stretch.clock[0] == pytest.approx(start, abs=1e-6)
    assert after_a_pause.clock[0] == pytest.approx(2.3, abs=1e-6)
    # 1.5 s is as near to 32 ticks as to 28.
    assert seen.tolist() in (list(horizons), [32 if each == 28 else each for each in horizons])


@pytest.mark.parametrize("interval", [0.0, 1e-5, 0.05])
def test_memory_is_bounded_however_densely_rows_come(interval):
    recorder, row = Recorder.empty(Layout(1, 1, 0, None)), np.zeros(1)
    for index in range(20_000):
        recorder.add(index * interval, Observation(row, row))
    assert len(recorder.copied().rows) < 300
