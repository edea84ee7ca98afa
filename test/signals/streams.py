"""Readings whose true values are known, and what the sampler makes of them."""

import numpy as np

from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Motion, Reading
from uncertain_dynamics.signals.wiring import Wiring

COMMAND = {"th": {"topic": "thrusters", "field": "data"}}


def make(**values):
    one_axis = {"velocities": ["u"], "thrusters": ["th"]}
    return Sampler(Wiring(SignalSettings.parse(one_axis | values)))


def stream(topic, times, values):
    pairs = zip(times, values, strict=True)
    return [Reading(topic, round(time * 1e9), (float(value),)) for time, value in pairs]


def merged(*streams):
    return sorted((each for one in streams for each in one), key=lambda each: each.stamp)


def swaying(rate=20, change=lambda times, velocity: velocity, start=100):
    """A vehicle whose acceleration equals its thrust, cos t."""
    times = np.arange(start, start + 30, 1 / rate)
    velocity = change(times, 2 + np.sin(times))
    kept = ~np.isnan(velocity)
    return merged(
        stream("odom", times[kept], velocity[kept]),
        stream("thrusters", times + 0.011, np.cos(times + 0.011)),
    )


def table(samples):
    rows = [
        (s.stamp / 1e9, s.segment, s.velocity[0], s.thrust[0], s.acceleration[0]) for s in samples
    ]
    return np.array(rows).T


def motion_of(samples):
    """Join the samples' rows. Attitude is NaN where there is none."""
    parts = [
        each.motion._replace(attitude=np.full((len(each.motion.time), 3), np.nan))
        if each.motion.attitude is None
        else each.motion
        for each in samples
    ]
    return Motion(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def readings(topic, times, *columns):
    rows = np.column_stack(columns).tolist()
    return [Reading(topic, round(t * 1e9), tuple(row)) for t, row in zip(times, rows, strict=True)]
