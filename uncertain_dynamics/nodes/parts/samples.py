"""Samples as messages. The sampler's go on `sample_with_motion`, and a user's on `sample`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from uncertain_dynamics import msg
from uncertain_dynamics.core.arrays import Floats, RejectedError
from uncertain_dynamics.nodes.runtime.messages import flat, rows
from uncertain_dynamics.nodes.runtime.run_memory import remember, remembered
from uncertain_dynamics.nodes.runtime.shell import Shell, set_stamp, stamp_of
from uncertain_dynamics.signals.types import Motion, Sample

PLAIN_TOPIC = "sample"
_ARRAYS = ("velocity", "thrust", "context", "acceleration")


def motion_topic(node: Any) -> str:
    """Return the full name of `sample_with_motion`, which follows a remapping of `sample`."""
    return f"{node.resolve_topic_name(PLAIN_TOPIC)}_with_motion"


class SampleInput:
    """The learner's subscriptions to both topics, with one callback for either type."""

    def __init__(self, shell: Shell, callback: Callable[[Any], None]) -> None:
        self._shell, self._callback = shell, callback
        self._motion_frame = ""
        # After a respawn, the samples that it has missed are those that it has learnt.
        subject = f"{shell.node.get_name()}.{PLAIN_TOPIC}"
        missed = partial(shell.drop, "not_linked", "samples came before DDS had linked the learner")
        subscribe = partial(shell.subscribe, on_missed=None if remembered(subject) else missed)
        remember(subject, "subscribed", True)
        self._subscriptions = [
            subscribe(msg.SampleWithMotion, motion_topic(shell.node), self._on_motion),
            subscribe(msg.Sample, PLAIN_TOPIC, self._on_plain),
        ]

    @property
    def connected(self) -> bool:
        """Whether anybody publishes samples."""
        return any(each.get_publisher_count() for each in self._subscriptions)

    def _on_motion(self, message: Any) -> None:
        if self._shell.admits(message.sample.header):
            self._motion_frame = message.sample.header.frame_id
            self._callback(message)

    def _on_plain(self, message: Any) -> None:
        # Bags of the release hold each sample on both topics, under one `sampler_*` frame.
        frame = message.header.frame_id
        is_copy = frame == self._motion_frame and frame.startswith("sampler_")
        if not is_copy and self._shell.admits(message.header):
            self._callback(message)


def to_message(sample: Sample) -> Any:
    """Return the SampleWithMotion of a sample that has its motion."""
    assert sample.motion is not None
    arrays = {name: flat(getattr(sample, name)) for name in _ARRAYS}
    motion = {
        name: flat(each) for name, each in sample.motion._asdict().items() if each is not None
    }
    plain = msg.Sample(segment=sample.segment % 2**32, **arrays)
    set_stamp(plain.header.stamp, sample.stamp)
    return msg.SampleWithMotion(sample=plain, **motion)


def plain_part(message: Any) -> Any:
    """Return the Sample in a message of either type."""
    return message.sample if isinstance(message, msg.SampleWithMotion) else message


def from_message(message: Any) -> Sample:
    """Return the sample in a message of either type, or raise RejectedError."""
    plain = plain_part(message)
    arrays = {name: np.array(getattr(plain, name)) for name in _ARRAYS}
    motion = None if plain is message else _motion(message)
    return Sample(stamp_of(plain.header.stamp), plain.segment, **arrays, motion=motion)


def _motion(message: Any) -> Motion:
    time = rows("time", message.time, 1)[:, 0]

    def table(name: str, width: int) -> Floats:
        values = np.array(getattr(message, name))
        if len(values) != len(time) * width:
            cause = f"the motion's {name} has {len(values)} values, not {len(time)} rows of {width}"
            raise RejectedError("wrong_size", cause)
        return values.reshape(len(time), width)

    return Motion(
        time,
        table("velocity", len(message.sample.velocity)),
        table("thrust", len(message.sample.thrust)),
        table("context", len(message.sample.context)),
        table("attitude", 3) if message.attitude else None,
    )
