"""A source as arrays, for Python users."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np

from uncertain_dynamics.configuration import flattened, load_configuration
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.recordings.dataset import read_dataset
from uncertain_dynamics.recordings.source import Source, open_source
from uncertain_dynamics.signals.types import Motion, Sample


@dataclass(frozen=True)
class Log:
    """Unfiltered rows in recorded order. A gap or a step back in time starts a new segment.

    Attributes:
        times: (n,), s. A row's command holds from its time on.
        velocities: (n, axes), in the body frame.
        thrusts: (n, thrusters).
        attitudes: (n, 3) roll, pitch and yaw in rad, or None if the source has none.
        context: (n, context inputs).
        axes: The names of the velocities.
        thrusters: The names of the thrusters.
        frame: `flu` or `frd`, or None where nothing tells which way the axes point.
        neutral: Each thruster's command for no thrust, or None where nothing tells it.
        notes: What was assumed or left out, one line each.
        dropped: How many rows, messages and samples were left out, by reason.
    """

    times: Floats
    velocities: Floats
    thrusts: Floats
    attitudes: Floats | None
    context: Floats
    axes: list[str]
    thrusters: list[str]
    frame: str | None
    neutral: list[float | None] | None
    notes: list[str]
    dropped: dict[str, int]


def read_log(source: Source, config: str | PathLike[str] | Mapping[str, Any] | None = None) -> Log:
    """Read what `evaluate` reads: logs of any format, folders of them, or a simulation.

    `config` is a parameter file, a shipped profile's name, or a dictionary of settings.
    """
    if isinstance(config, Mapping):
        given = load_configuration(None, dict(flattened(config)))
    else:
        given = load_configuration(None if config is None else fspath(config))
    recording, settings = open_source(source, given)
    samples: list[Sample] = []
    _, dropped = read_dataset(recording, settings, samples.append)
    pieces = [sample.motion for sample in samples if sample.motion is not None]
    if (rows := measured_rows(pieces)).attitude is not None:
        dropped += Counter(no_attitude=sum(len(p.time) > 0 for p in pieces if p.attitude is None))
    return Log(
        times=rows.time,
        velocities=rows.velocity,
        thrusts=rows.thrust,
        attitudes=rows.attitude,
        context=rows.context,
        axes=list(settings.velocities),
        thrusters=list(settings.thrusters),
        frame=settings.model_frame,
        neutral=settings.signal_description()["neutral"],
        notes=recording.notes,
        dropped=dict(dropped),
    )


def measured_rows(pieces: Sequence[Motion]) -> Motion:
    """Join the samples' motions, less the rows that only mark a break.

    Where most rows have an attitude the others are left out, and otherwise the attitude is.
    """
    oriented = [piece for piece in pieces if piece.attitude is not None]
    if 2 * len(oriented) > len(pieces):
        pieces = oriented
    measured = np.concatenate([np.isfinite(piece.velocity).all(axis=1) for piece in pieces])
    time, velocity, thrust, context = (
        np.concatenate(part)[measured] for part in zip(*(each[:4] for each in pieces), strict=True)
    )
    angles = [piece.attitude for piece in pieces if piece.attitude is not None]
    attitude = np.concatenate(angles)[measured] if len(angles) == len(pieces) else None
    return Motion(time, velocity, thrust, context, attitude)
