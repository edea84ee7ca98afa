"""Whatever comes, the sampler's output is well formed, and the learner takes it."""

import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals.streams import COMMAND

from properties import SEEDED
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.signals.kinematics import in_body_frame
from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.types import Reading
from uncertain_dynamics.signals.wiring import Wiring

VALUES = st.floats() | st.sampled_from([0.0, -1.0, -32.768, 1500.0, 1e12, 1e-300])
STEPS = st.integers(-(2**61), 2**61) | st.integers(-5 * 10**9, 5 * 10**9)
# An episode: how many rows, how far apart, on which topics, a clock's step, and a bad value.
EPISODES = st.tuples(
    st.integers(1, 60),
    st.sampled_from([0, 1, 5 * 10**6, 10**8, 10**8, 25 * 10**7, 3 * 10**9]),
    st.sampled_from([(0, 1), (0, 1), (0, 1, 2), (1, 0), (0,), (1,)]),
    st.none() | st.tuples(st.sampled_from([(0,), (1,), (0, 1, 2)]), STEPS),
    st.none() | st.tuples(st.integers(0, 7), VALUES, st.integers(1, 4)),
)
CHANNELS = st.sampled_from(
    [
        {},
        COMMAND,
        {"th": COMMAND["th"] | {"offset": 1500, "timeout": 0.5}},
        {"u": {"differentiate": True}, "r": {"differentiate": True, "frame": "world"}},
    ]
)


def play(episodes):
    rng, clocks, now = np.random.default_rng(0), [10**11] * 3, 0
    for count, interval, topics, jump, spoilt in episodes:
        for topic in jump[0] if jump else ():
            clocks[topic] += jump[1]
        for row in range(count):
            now += interval
            values = (np.sin(now / 3e9 + np.arange(8)) + rng.normal(0, 0.003, 8)).tolist()
            if spoilt and row % spoilt[2] == 0:
                values[spoilt[0]] = spoilt[1]
            u, r, thrust, udot, rdot, pitch, yaw, north = values
            each = [
                Reading("odom", clocks[0] + now, (u, r), (0.0, pitch, yaw), (north, 0.0, 0.0)),
                Reading("thrusters", clocks[1] + now, (thrust,)),
                Reading("accel", clocks[2] + now, (udot, rdot)),
            ]
            yield from (each[topic] for topic in topics)


@pytest.fixture(scope="module")
def learner():
    """One for all streams, since a first fit is slow. It must outlast them all, as on a vehicle."""
    return DynamicsLearner(2, 1, axes=["u", "r"])


@settings(SEEDED, max_examples=50)
@given(st.lists(EPISODES, min_size=1, max_size=8), CHANNELS)
def test_any_stream_gives_samples_that_the_learner_takes(learner, episodes, channels):
    configuration = Configuration.parse(
        {"velocities": ["u", "r"], "thrusters": ["th"], "channels": channels}
    )
    wiring = Wiring(configuration)
    sampler, samples = Sampler(wiring), []

    with suppress(InputError):  # There may be no attitude to turn the rate by.
        samples += sampler.run(in_body_frame(wiring, play(episodes)))

    assert all(isinstance(note, str) for note in sampler.notes + sampler.problems)
    last = -math.inf
    for sample in samples:
        motion = sample.motion
        assert np.isfinite(np.concatenate(sample[2:6])).all()
        assert np.isfinite(motion.thrust).all()
        assert motion.attitude is None or np.isfinite(motion.attitude).all()
        for time, velocity in zip(motion.time, motion.velocity, strict=True):
            # Rows that no break parts are in order, and less than a second apart.
            assert last == -math.inf or 0 < time - last < 1
            last = -math.inf if np.isnan(velocity).any() else time
        prediction = learner.learn_sample(sample).prediction
        assert np.isfinite(prediction.mean).all()
        assert (prediction.std >= 0).all()
