"""The replay node: plays a source as the sampler's inputs, under its own name."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial

from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.links import unmatched_topics
from uncertain_dynamics.nodes.runtime.messages import message_class
from uncertain_dynamics.nodes.runtime.run_memory import replay_is_held
from uncertain_dynamics.nodes.runtime.shell import LOSSLESS, Shell, set_stamp
from uncertain_dynamics.nodes.runtime.status import ORDER_TOPIC, Status
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.checks.outputs import Outputs
from uncertain_dynamics.signals.standard import outlets
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.signals.wiring import Wiring

_TICK = 0.01  # seconds
_SETTLING = 0.5  # seconds, for other people's subscribers, which do not report their links
_LONGEST_WAIT = 5 * SECOND  # for one gap in the source
_LONGEST_CATCH_UP = 0.1  # seconds
_BURST = 192  # messages, and as many sample periods
_STEPS_IN_FLIGHT = 2
_CLOCK_IS_TAKEN = (
    "another node publishes /clock; replay without use_sim_time and replay.clock, or in another "
    "ROS_DOMAIN_ID"
)


class ReplayNode(Shell):
    """Plays a recording. Nothing goes out on a recorded topic, so no thruster can move."""

    NAME = "replay"
    SETTINGS = ("source", "rate", "replay", "sample_period", "simulation")

    def __init__(self) -> None:
        super().__init__()
        settings = self.configuration.replay
        wiring = Wiring(self.configuration)
        self._outputs = Outputs(wiring)
        self._lead, self._outlets = wiring.lead, outlets(wiring)
        self._publishers = {
            topic: self.node.create_publisher(
                message_class(outlet.type), f"~/{outlet.topic}", LOSSLESS
            )
            for topic, outlet in self._outlets.items()
        }
        self._optional = {topic for topic, each in wiring.inputs.items() if each.only_accelerations}
        self._sent_in_step: list[int] = []
        self._order = self.node.create_publisher(String, ORDER_TOPIC, LOSSLESS)
        self._clock = self.node.create_publisher(Clock, "/clock", 10) if settings.clock else None
        self._paused = settings.paused
        self._notes_logged = 0
        self._readings = self._passes()
        self._next: Reading | None = next(self._readings)
        self._source_time: int | None = None
        self._credit = 0.0  # nanoseconds of the source that are due
        self._ticked_at = self._connected_at = time.monotonic()
        self._trial = None
        if self.configuration.controller.enabled:
            # Imported here, since numba takes a while.
            from uncertain_dynamics.nodes.parts.track_trial import TrackTrial

            self._trial = TrackTrial(self, self._send, self._end_lockstep)
        # A trial is woken by the answers that it waits for.
        self._timer = self.every(5 * _TICK if self._trial else _TICK, self._tick)

    def settled(self, given: Configuration) -> Configuration:
        self._recording, configuration = open_source(given.source, given)
        if configuration.controller.enabled:
            configuration.command_range()  # It refuses a recording.
        return configuration

    def switches(self) -> dict[str, Callable[[bool], None]]:
        return {"replay.paused": partial(setattr, self, "_paused")}

    def refresh_status(self) -> None:
        for note in self._recording.notes[self._notes_logged :]:
            self.log.info(note)
        self._notes_logged = len(self._recording.notes)
        self.status.dropped = dict(self.dropped + self._recording.dropped)
        self.status.values = {
            "source": self._recording.name,
            "played": self.sent,
            "length": self._recording.length,
            "paused": self._paused,
        } | (self._trial.scores if self._trial else {})

    def on_peer(self, status: Status) -> None:
        if self._trial and self.status.ready and not self._paused:
            self._trial.resume()

    def _passes(self) -> Iterator[Reading]:
        while True:
            empty = True
            for reading in self._outputs.after_arming(self._recording.readings()):
                empty = False
                yield reading
            if empty:
                raise InputError(f"{self._recording.name} has no usable message")
            if not self.configuration.replay.loop:
                return

    def _tick(self) -> None:
        now = time.monotonic()
        elapsed, self._ticked_at = now - self._ticked_at, now
        if self._yields_the_clock():
            return
        if not self.status.ready:
            self._await_subscribers(now)
        elif self._paused:
            return
        elif self._trial:
            self._trial.resume()
        elif self.configuration.rate == "max":
            self._play_step()
        else:
            self._play_due(min(elapsed, _LONGEST_CATCH_UP) * self.configuration.rate * SECOND)

    def _yields_the_clock(self) -> bool:
        """`/clock` is in no namespace, and a second source would upset a simulator's nodes."""
        clock = self._clock
        contested = clock is not None and self.node.count_publishers(clock.topic_name) > 1
        if contested and not self.status.ready:
            raise InputError(_CLOCK_IS_TAKEN)
        if self.status.ready:
            self.status.problems = [f"playback is held: {_CLOCK_IS_TAKEN}"] * contested
        if contested:
            self.warn("clock", self.status.problems[0])
        return contested

    def _await_subscribers(self, now: float) -> None:
        missing = [
            publisher.topic_name
            for topic, publisher in self._publishers.items()
            if not publisher.get_subscription_count() and topic not in self._optional
        ]
        awaited = self.configuration.replay.wait_for
        ready = {name: peer for name, peer in self.peers.items() if name in awaited and peer.ready}
        missing += [f"the {name} node" for name in awaited if name not in ready]
        missing += self._trial.missing if self._trial else []
        missing += ["the plot"] * replay_is_held()
        if not missing:
            # In lockstep, one lost message would leave every node waiting for ever.
            missing = unmatched_topics([each.links for each in (self.status, *ready.values())])
        if missing:
            self._connected_at = now
            self.status.problems = [f"waiting for subscribers: {', '.join(missing)}"]
            if self.uptime > 10:
                self.warn("waiting", self.status.problems[0])
        elif now - self._connected_at > _SETTLING:
            self.status.ready, self.status.problems = True, []
            rate = self.configuration.rate
            pace = "in lockstep" if rate == "max" else f"at {rate:g} times real time"
            self.log.info(f"playing {self._recording.name} {pace}")

    def _play_due(self, elapsed: float) -> None:
        self._credit += elapsed
        for _ in range(_BURST):
            if self._next is None:
                return self._end_step(finished=True)
            if (wait := self._wait_before(self._next)) > self._credit:
                return self._publish_clock(int(self._credit))
            self._credit -= wait
            self._publish(self._next)
        self._credit = 0  # It cannot keep this rate, and must not rush later.
        return self._publish_clock(0)

    def _play_step(self) -> None:
        steps = [self.peers[name].step for name in self.configuration.replay.wait_for]
        if steps and self.status.step - min(steps) >= _STEPS_IN_FLIGHT:
            return
        periods = 0.0
        while self._next is not None and max(len(self._sent_in_step), periods) < _BURST:
            periods += self._wait_before(self._next) / SECOND * self.configuration.sample_rate
            self._publish(self._next)
        self._end_lockstep(finished=self._next is None)

    def _end_lockstep(self, finished: bool) -> None:
        # DDS keeps order within a topic but not across topics, and the sampler needs both.
        self._order.publish(String(data=json.dumps(self._sent_in_step)))
        self._sent_in_step.clear()
        self._publish_clock(0)
        self._end_step(finished)

    def _wait_before(self, reading: Reading) -> int:
        if reading.topic != self._lead or self._source_time is None:
            return 0
        return min(max(reading.stamp - self._source_time, 0), _LONGEST_WAIT)

    def _publish(self, reading: Reading) -> None:
        self._send(reading)
        self._next = next(self._readings, None)

    def _send(self, reading: Reading) -> None:
        if self.configuration.lockstep:
            self._sent_in_step.append(list(self._outlets).index(reading.topic))
        publisher = self._publishers[reading.topic]
        message = publisher.msg_type()
        self._outlets[reading.topic].fill(message, reading)
        publisher.publish(message)
        self.sent += 1
        if reading.topic == self._lead:
            self._source_time = reading.stamp

    def _publish_clock(self, ahead: int) -> None:
        if self._clock is not None and self._source_time is not None:
            message = Clock()
            set_stamp(message.clock, self._source_time + ahead)
            self._clock.publish(message)

    def _end_step(self, finished: bool) -> None:
        self.status.step += 1
        self.status.sent, self.status.finished = self.sent, finished
        if self.status.finished:
            self._timer.cancel()
            self.log.info(f"{self._recording.name} has ended")
        self.publish_status()
