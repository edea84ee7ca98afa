import numpy as np
import pytest
from signals.streams import make, merged, motion_of, readings

TIMES = np.arange(1000, 1900) / 10
NOISE = np.random.default_rng(0).normal(0, 0.003, (3, len(TIMES)))
SURGE = 0.5 + 0.2 * np.sin(TIMES / 5) + NOISE[0]
TURN = 0.2 * np.sin(TIMES / 7) + NOISE[1]
CHANCE = np.random.default_rng(1).random(len(TIMES))
PATTERNS = {
    "first rows": TIMES < 103,
    "long start": TIMES < 115,
    "burst": (TIMES > 130) & (TIMES < 131.5),
    "long burst": (TIMES > 130) & (TIMES < 160),
    "flicker": (TIMES > 130) & (TIMES < 140) & (CHANCE < 0.5),
    "scattered": CHANCE < 0.05,
    "scattered from the first row": (CHANCE < 0.2) | (TIMES == 100),
}


def run(surge=SURGE, thrust=TURN, matched=False, **settings):
    sampler = make(velocities=["u", "r"], **settings)
    given = [readings("odom", TIMES, surge, TURN), readings("thrusters", TIMES, thrust)]
    given += [readings("accel", TIMES, *NOISE[:2])] * matched
    return sampler, motion_of(sampler.run(merged(*given)))


@pytest.mark.parametrize(
    ("value", "matched"), [(-32.768, False), (9999.0, True), (-1.0, False), (7.25, True)]
)
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_sentinel_of_any_value_is_dropped_and_named(pattern, value, matched):
    bad = PATTERNS[pattern]

    sampler, motion = run(np.where(bad, value, SURGE), matched=matched)

    kept = ~np.isnan(motion.velocity[:, 0])
    truth = np.interp(motion.time[kept], TIMES, SURGE)
    assert motion.velocity[kept, 0] == pytest.approx(truth, abs=0.03)
    assert kept.sum() >= 0.96 * (~bad).sum()
    (note,) = sampler.notes
    assert f"channels.u.invalid_value: {value:g}" in note


@pytest.mark.parametrize("pattern", ["first rows", "long start", "burst", "long burst", "flicker"])
def test_zeros_from_a_sensor_without_lock_are_dropped(pattern):
    sampler, motion = run(np.where(PATTERNS[pattern], 0, SURGE))

    assert np.sum(motion.velocity[:, 0] < 0.25) <= 2
    assert "u read exactly 0" in sampler.notes[0]


@pytest.mark.parametrize("pattern", ["first rows", "long burst", "scattered"])
@pytest.mark.parametrize("value", [65535.0, -9999.0])
def test_a_thruster_has_sentinels_too(pattern, value):
    sampler, motion = run(thrust=np.where(PATTERNS[pattern], value, TURN))

    assert np.abs(motion.thrust).max() < 0.3
    assert "channels.th.invalid_value" in sampler.notes[0]


def test_the_note_gives_the_raw_value():
    sampler, _ = run(np.where(PATTERNS["burst"], -32.768, SURGE), channels={"u": {"scale": 0.001}})

    assert sampler.notes[0].endswith("invalid_value: -32768")
    assert not sampler.problems  # It is long over.


@pytest.mark.parametrize(
    "change",
    [
        {"thrust": np.where(TIMES % 20 < 17, NOISE[2] * 100, 40.0)},
        {"surge": np.maximum(TIMES - 105, 0) ** 2 / 3000},
        {"surge": np.full_like(TIMES, 1.5)},
        {"surge": 1000 * SURGE},
    ],
    ids=["saturating command", "from rest", "cruise", "mm/s"],
)
def test_real_values_are_kept(change):
    sampler, motion = run(**change)

    assert len(motion.time) >= 890
    assert (sampler.notes, sampler.dropped) == ([], {})


@pytest.mark.parametrize("pattern", ["long burst", "flicker"])
def test_a_sentinel_that_was_turned_into_another_frame_is_dropped(pattern):
    sampler, motion = run(np.where(PATTERNS[pattern], -32.768 * np.cos(TURN), SURGE))

    assert np.nanmin(motion.velocity[:, 0]) > 0.25
    assert len(motion.time) >= 0.95 * (~PATTERNS[pattern]).sum()
    assert "u jumped beyond 10" in sampler.notes[0]
