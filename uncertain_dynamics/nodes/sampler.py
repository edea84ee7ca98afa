"""The sampler node: the vehicle's topics in, `sample_with_motion` out."""

import json
import re
from collections import Counter, deque
from typing import Any

import numpy as np
from std_msgs.msg import String

from uncertain_dynamics import msg
from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.nodes.parts.inputs import Inputs
from uncertain_dynamics.nodes.parts.samples import motion_topic, to_message
from uncertain_dynamics.nodes.runtime.shell import LOSSLESS, REPLAY_MARK, Shell
from uncertain_dynamics.nodes.runtime.status import ORDER_TOPIC
from uncertain_dynamics.nodes.runtime.streams import ClockOnDemand
from uncertain_dynamics.signals.checks.clocks import other_clock
from uncertain_dynamics.signals.frames import mirror_notes
from uncertain_dynamics.signals.kinematics import Kinematics
from uncertain_dynamics.signals.sampler import Sampler
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import SECOND, Sample
from uncertain_dynamics.signals.wiring import Wiring

_PATIENCE = 5.0  # seconds before silence is worth a log line
_DROPOUT = 2 * SECOND  # without a sample, in ROS time, which stands still in a pause
_SAMPLES_FOR_AXES = 1200  # after which the axes are held against the motion, once


class SamplerNode(Shell):
    """A thin shell around signals.Sampler."""

    NAME = "sampler"
    UPSTREAM = "replay"
    NEEDS_CLOCK = True
    SETTINGS = tuple(SignalSettings.model_fields)

    def __init__(self) -> None:
        super().__init__()
        self._clock = ClockOnDemand(self.node)
        self._wiring = Wiring(self.configuration)
        self._kinematics = Kinematics(self._wiring, from_messages=True)
        self._sampler = Sampler(self._wiring)
        self._publisher = self.publisher(msg.SampleWithMotion, motion_topic(self.node))
        self._inputs = Inputs(self, self._wiring, self._on_message)
        self._announced = False
        self._heard_at: dict[str, float] = {}
        self._noted: set[str] = set()
        self._causes: dict[str, str] = {}  # the latest of each reason to drop a message
        self._reported = self._dropped_before = self._recent_drops = Counter[str]()
        self._sent_before, self._sending_at, self._was_fed = 0, 0.0, False
        self._sampled_at = 0  # in ROS time
        self._first: list[Sample] = []
        self._queues: dict[str, deque[Any]] = {topic: deque() for topic in self._wiring.inputs}
        self._order: deque[str] = deque()
        if self.configuration.lockstep:
            self.node.create_subscription(String, ORDER_TOPIC, self._on_order, LOSSLESS)
        self.every(1.0, self._report_problems)

    def refresh_status(self) -> None:
        now = self._clock.catch_up()  # The other nodes take the time from this status.
        in_dropout = abs(now - self._sampled_at) > _DROPOUT
        self.status.attitude = self._sampler.attitude(now) if in_dropout else None
        self.status.ready = self._inputs.connected(self._sampler.required_topics)
        self.status.dropped = dict(self.dropped + self._sampler.dropped)
        self.status.values = {
            "samples": self.sent,
            "delay_seconds": self._sampler.delay,
            "method": self._sampler.method or "not chosen yet",
        } | {f"age.{topic}": round(self.uptime - at, 1) for topic, at in self._heard_at.items()}
        if self._wiring.arming.armed is not None:
            self.status.values["armed"] = self._wiring.arming.armed

    def on_end(self) -> None:
        self._publish(self._sampler.flush())
        self._log_notes()

    def _on_order(self, message: Any) -> None:
        topics = list(self._queues)
        self._order.extend(topics[index] for index in json.loads(message.data))
        self._handle_in_order()

    def _on_message(self, topic: str, message: Any) -> None:
        if self.configuration.lockstep:
            self._queues[topic].append(message)
            self._handle_in_order()
        else:
            self._handle(topic, message)

    def _handle_in_order(self) -> None:
        while self._order and self._queues[self._order[0]]:
            topic = self._order.popleft()
            self._handle(topic, self._queues[topic].popleft())

    def _handle(self, topic: str, message: Any) -> None:
        self._was_fed, self._heard_at[topic] = True, self.uptime
        try:
            reading = self._wiring.read(topic, message, self._clock.catch_up())
            self._wiring.require_armed(topic)
        except RejectedError as error:
            self._sampler.reject(error.reason, self._wiring.last_stamp)
            self._causes[error.reason] = cause = f" on '{topic}': {error}"
            if error.reason != "disarmed":
                self.warn(error.reason, f"dropped ({error.reason}){cause}")
        else:
            for each in self._kinematics.push(reading) if reading else ():
                self._publish(self._sampler.push(each))
        self.count_handled()

    def _publish(self, samples: list[Sample]) -> None:
        for message in map(to_message, samples):
            message.sample.header.frame_id = REPLAY_MARK if self.status.replaying else ""
            self._publisher.publish(message)
            self._sampled_at = self.node.get_clock().now().nanoseconds
        self._first += samples[: max(_SAMPLES_FOR_AXES - self.sent, 0)]
        self.sent += len(samples)
        if self.sent and self._sampler.method and not self._announced:
            self._announced = True
            self.log.info(self._sampler.method)

    def _report_problems(self) -> None:
        dropped = self._sampler.dropped
        if dropped != self._reported:
            counts = ", ".join(f"{count} {reason}" for reason, count in dropped.most_common())
            if self.warn("dropped", f"dropped so far: {counts}"):
                self._reported = dropped
        # A replay may pause, end, or wait for a slower node. That is no silence of the vehicle's.
        is_idle = self.configuration.source and not self._was_fed
        is_disarmed = self._wiring.arming.armed is False
        if self.sent > self._sent_before or is_idle or is_disarmed:
            self._sending_at = self.uptime
        self._recent_drops = dropped - self._dropped_before or self._recent_drops
        self._sent_before, self._dropped_before, self._was_fed = self.sent, dropped, False
        quiet = self.uptime - (0.0 if is_disarmed else self._sending_at)
        silence = [] if quiet <= 2 else self._miswired() if is_disarmed else self._why_no_samples()
        self.status.problems = silence + self._sampler.problems
        if silence and quiet >= _PATIENCE:
            self.warn("silence", "; ".join(silence))
        self._log_notes()
        if len(self._first) == _SAMPLES_FOR_AXES:
            self._check_axes()

    def _check_axes(self) -> None:
        first, self._first = self._first, []
        inputs = np.array([np.concatenate([s.velocity, s.thrust, s.context]) for s in first])
        for note in mirror_notes(
            self.configuration, inputs, np.array([s.acceleration for s in first])
        ):
            self.log.warning(note)

    def _log_notes(self) -> None:
        """Log each note once, though the counts in it go on rising."""
        for note in self._sampler.notes:
            if (kind := re.sub(r"(^| )[-+.\d]+", "", note)) not in self._noted:
                self._noted.add(kind)
                self.log.warning(note)

    def _miswired(self) -> list[str]:
        """Return what can be told on deck, where sensors and commands may well fall silent."""
        unheard = (topic for topic in self._sampler.required_topics if topic not in self._heard_at)
        wrong = (reason for reason in self._recent_drops if reason.startswith("wrong"))
        return [*self._inputs.problems(unheard), *map(self._loss, wrong)]

    def _loss(self, reason: str) -> str:
        return f"no sample comes out; most drops are '{reason}'{self._causes.get(reason, '')}"

    def _why_no_samples(self) -> list[str]:
        problems = self._inputs.problems(self._sampler.required_topics)
        problems += [
            other_clock(topic, self._wiring.lead, offset)
            for topic, offset in self._sampler.clock_offsets.items()
        ]
        if self._kinematics.problem:
            problems.append(self._kinematics.problem)
        if not self._inputs.heard_any and not self.configuration.source:
            problems.append("to try it without a vehicle, launch with source:=simulated")
        return problems or [self._loss(reason) for reason, _ in self._recent_drops.most_common(1)]
