"""How samples travel: on `sample` for everybody, and with their motion for the learner.

The learner also listens to `sample`, for other publishers. So that it can skip the sampler's own
there, the sampler signs them in `header.frame_id`, with a word that is new at each start.
"""

import secrets
from collections.abc import Callable
from typing import Any

import numpy as np

from uncertain_dynamics import msg
from uncertain_dynamics.core.arrays import Floats, RejectedError
from uncertain_dynamics.nodes.runtime.messages import flat, rows, sample_from, sample_message
from uncertain_dynamics.nodes.runtime.shell import LOSSLESS, LOSSY, REPLAY_MARK, Shell, stamp_of
from uncertain_dynamics.nodes.runtime.streams import Streams
from uncertain_dynamics.signals.types import Motion, Sample

TOPIC = "sample"
SIGNATURE = "signature"  # its key among the sampler's status values


def _motion_topic(shell: Shell) -> str:
    """It follows a remapping of `sample`."""
    return f"{shell.node.resolve_topic_name(TOPIC)}_with_motion"


class SampleOutput:
    """Publishes each sample on both topics."""

    def __init__(self, shell: Shell) -> None:
        kind = REPLAY_MARK if shell.status.replaying else "sampler"
        self.signature = f"{kind}_{secrets.token_hex(4)}"
        self._plain = shell.publisher(msg.Sample, TOPIC)
        self._whole = shell.publisher(msg.SampleWithMotion, _motion_topic(shell))

    def publish(self, sample: Sample) -> None:
        """Send a sample that has its motion."""
        assert sample.motion is not None
        plain = sample_message(sample)
        plain.header.frame_id = self.signature
        whole = msg.SampleWithMotion(sample=plain)
        for name, values in sample.motion._asdict().items():
            if values is not None:
                setattr(whole, name, flat(values))
        self._whole.publish(whole)
        self._plain.publish(plain)


class SampleInput:
    """Calls back once for each sample, in order, with a message that `unpack` takes."""

    def __init__(self, shell: Shell, callback: Callable[[Any], None]) -> None:
        self._shell, self._callback = shell, callback
        self._signature: str | None = None  # of the latest sample with motion
        self._taken_plain: tuple[str, int] | None = None
        self._skipping = False
        streams = Streams(shell.node, self._on_loss)
        qos = LOSSLESS if shell.configuration.lockstep else LOSSY
        self._whole = streams.subscribe(
            msg.SampleWithMotion, _motion_topic(shell), self._on_whole, qos
        )
        self._plain = streams.subscribe(msg.Sample, TOPIC, self._on_plain, qos)

    @property
    def connected(self) -> bool:
        """Whether anybody publishes samples."""
        return bool(self._plain.get_publisher_count() or self._whole.get_publisher_count())

    def _on_whole(self, message: Any) -> None:
        header = message.sample.header
        if not self._shell.admits(header):
            return
        self._signature = header.frame_id
        header.frame_id = REPLAY_MARK if self._shell.status.replaying else ""
        if self._taken_plain is not None:
            # The two links come up at different moments, and `sample` was first.
            signature, stamp = self._taken_plain
            if signature == self._signature and stamp_of(header.stamp) <= stamp:
                return
            self._taken_plain = None
        self._callback(message)

    def _on_plain(self, message: Any) -> None:
        if not self._shell.admits(message.header):
            return
        signature = message.header.frame_id
        self._skipping = bool(signature) and self._comes_with_motion(signature)
        if not self._skipping:
            if signature.startswith("sampler_"):
                self._taken_plain = signature, stamp_of(message.header.stamp)
            self._callback(message)

    def _comes_with_motion(self, signature: str) -> bool:
        if signature == self._signature:
            return True
        sampler = self._shell.peers.get("sampler")
        is_live = sampler is not None and sampler.values.get(SIGNATURE) == signature
        return is_live and self._whole.get_publisher_count() > 0

    def _on_loss(self, topic: str, count: int) -> None:
        if topic != TOPIC or not self._skipping:
            self._shell.drop("shed", f"'{topic}' comes faster than it is handled", count)


def plain_message(message: Any) -> Any:
    """Return the Sample message in what `SampleInput` delivered."""
    return message.sample if isinstance(message, msg.SampleWithMotion) else message


def unpack(message: Any) -> Sample:
    """Convert what `SampleInput` delivered, or raise RejectedError."""
    sample = sample_from(plain_message(message))
    if not isinstance(message, msg.SampleWithMotion):
        return sample
    time = rows("time", message.time, 1)[:, 0]

    def table(name: str, width: int) -> Floats:
        values = np.array(getattr(message, name))
        if len(values) != len(time) * width:
            cause = f"the motion's {name} has {len(values)} values, not {len(time)} rows of {width}"
            raise RejectedError("wrong_size", cause)
        return values.reshape(len(time), width)

    motion = Motion(
        time,
        table("velocity", len(sample.velocity)),
        table("thrust", len(sample.thrust)),
        table("context", len(sample.context)),
        table("attitude", 3) if message.attitude else None,
    )
    return sample._replace(motion=motion)
