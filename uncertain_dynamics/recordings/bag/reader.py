"""Vehicle logs in rosbags: the configured topics, found in the bag and read as signals."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from uncertain_dynamics.core.arrays import MOST_CHANNELS, RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag import converted
from uncertain_dynamics.recordings.bag.storage import BagStorage
from uncertain_dynamics.recordings.bag.types import Decoder
from uncertain_dynamics.recordings.recording import Recording, note_once
from uncertain_dynamics.recordings.sheets.headings import natural_order
from uncertain_dynamics.signals.kinematics import in_body_frame
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import JOINT_STATE, Reading
from uncertain_dynamics.signals.wiring import Input, Wiring

_STATES_FOR_NAMES = 200


def open_bag(path: Path, settings: SignalSettings) -> Recording:
    """Open a ROS 2 or ROS 1 bag, and check that each configured topic has a usable message."""
    storage = BagStorage(path)
    bag = _Bag(storage, Decoder(storage, settings.message_files))
    implied, applied = converted.recall(storage.custom_data, settings)
    implied |= (own_names := bag.implied_thrusters(settings.replace(**implied)))
    implied["acceleration"] = bag.acceleration_source(settings.replace(**implied))
    settings = settings.replace(**implied)
    routes = bag.routes(checked := Wiring(settings))
    if told := {
        name: channel.replace(axes=axes)
        for name, channel in settings.channels.items()
        if not channel.axes and (axes := checked.heard_axes.get(channel.topic or ""))
    }:
        implied["channels"] = settings.channels | told
    state = bag.armed_topic(checked)
    dropped: Counter[str] = Counter()

    def note_joints(wiring: Wiring) -> None:
        if not own_names:  # Names that were made from the joints cannot be mistaken.
            note_once(storage.notes, *wiring.notes)

    def readings() -> Iterator[Reading]:
        wiring = Wiring(settings)  # it remembers the clock, so each pass has its own
        return in_body_frame(wiring, read(wiring), from_messages=True)

    def read(wiring: Wiring) -> Iterator[Reading]:
        dropped.clear()
        wiring.arming.armed = checked.arming.armed  # The first state also stands before.
        for raw in storage.messages({*routes, *state}):
            if raw.stream.topic in state:
                with suppress(RejectedError):  # The last state stands.
                    wiring.arming.read(bag.decoder.decode(raw))
            for topic in routes.get(raw.stream.topic, ()):
                try:
                    reading = wiring.read(topic, bag.decoder.decode(raw), raw.time)
                    wiring.require_armed(topic)
                except RejectedError as error:
                    dropped[error.reason] += 1
                else:
                    if reading is not None:
                        yield reading
        note_joints(wiring)

    note_joints(checked)
    length = sum(bag.counts[recorded] * len(topics) for recorded, topics in routes.items())
    name = storage.path.absolute().name
    recorded = {topic: name for name, topics in routes.items() for topic in topics}
    places = {
        s.name: f"{recorded[s.topic]}: {s.field.text}" + f" of {s.joint}" * bool(s.joint)
        for s in (*checked.signals, *(angle for angle in checked.attitude if angle.channel.field))
    }
    notes = storage.notes
    return Recording(name, implied, length, readings, notes, dropped, (), [], applied, places)


class _Bag:
    """A bag's topics, held against the inputs that the settings ask for."""

    def __init__(self, storage: BagStorage, decoder: Decoder) -> None:
        self.storage, self.decoder = storage, decoder
        self.counts: Counter[str] = Counter()
        self.types: dict[str, set[str]] = {}
        for stream, count in storage.streams.items():
            if count:
                self.counts[stream.topic] += count
                self.types.setdefault(stream.topic, set()).add(stream.type)

    def implied_thrusters(self, settings: SignalSettings) -> dict[str, Any]:
        """Take the names in the first JointStates, unless the user has named or placed any."""
        if "thrusters" in settings.model_fields_set:
            return {}
        signals = [signal for signal in Wiring(settings).signals if signal.role == "thrust"]
        placed = any(s.channel.field or s.channel.joint for s in signals)
        recorded = self._find(signals[0].topic)
        if placed or len({s.topic for s in signals}) > 1 or recorded is None:
            return {}
        if self.types[recorded] != {JOINT_STATE}:
            return {}
        states = []
        for raw in islice(self.storage.messages([recorded]), _STATES_FOR_NAMES):
            with suppress(RejectedError, AttributeError):  # the check of its topic names either
                message = self.decoder.decode(raw)
                if 0 < len(message.velocity) <= MOST_CHANNELS:
                    states.append((list(message.name), len(message.velocity)))
        return _thruster_names(states, settings) if states else {}

    def acceleration_source(self, settings: SignalSettings) -> str:
        """Settle `auto` by whether the bag has the accelerations' messages."""
        if settings.acceleration != "auto":
            return settings.acceleration
        wiring = Wiring(settings)
        if all(signal.role != "acceleration" for signal in wiring.signals):
            return "differentiate"
        for source in wiring.inputs.values():
            if not source.only_accelerations:
                continue
            recorded = self._find(source.topic)
            configured = any(signal.channel.topic for signal in source.signals)
            if recorded is None:
                if configured:
                    self.storage.notes.append(f"no '{source.topic}': velocities are differentiated")
                return "differentiate"
            # Another sensor's topic may just happen to be called accel.
            if not configured and (mismatch := self._type_mismatch(source, recorded)):
                self.storage.notes.append(f"{mismatch}: velocities are differentiated")
                return "differentiate"
        return "topic"

    def routes(self, wiring: Wiring) -> dict[str, list[str]]:
        """Return the wiring's topics that each recorded topic feeds."""
        found = {topic: name for topic in wiring.inputs if (name := self._find(topic)) is not None}
        if absent := [f"'{topic}'" for topic in wiring.inputs if topic not in found]:
            present = ", ".join(
                f"{t} ({', '.join(sorted(self.types[t]))})" for t in sorted(self.types)
            )
            raise InputError(
                f"{self.storage.path} has no messages on {', '.join(absent)}; it has "
                f"{present or 'none at all'}{''.join(f'; {n}' for n in self.storage.notes)}; "
                "name the topics and fields under `channels` in the configuration"
            )
        routes: dict[str, list[str]] = {}
        for topic, recorded in found.items():
            self._check(wiring, topic, recorded)
            routes.setdefault(recorded, []).append(topic)
            if recorded.lstrip("/") != topic.lstrip("/"):
                self.storage.notes.append(f"'{topic}' is read from {recorded}")
        return routes

    def armed_topic(self, wiring: Wiring) -> list[str]:
        """Return the recorded topic that tells the armed state, if there is a usable one."""
        topic, problem = wiring.arming.topic, "the bag has no such topic"
        if recorded := topic and self._find(topic):
            for raw in self.storage.messages([recorded]):
                try:
                    wiring.arming.read(self.decoder.decode(raw))
                    return [recorded]
                except RejectedError as error:
                    problem = str(error)
        if topic:
            self.storage.notes.append(f"'{topic}' tells no armed state, so all is used: {problem}")
        return []

    def _find(self, topic: str) -> str | None:
        """Return the recorded topic of that name, or the only one in a namespace."""
        found = [name for name in self.counts if name.lstrip("/") == topic.lstrip("/")]
        if not found and not topic.startswith("/"):
            found = sorted(name for name in self.counts if name.endswith(f"/{topic}"))
        if len(found) > 1:
            raise InputError(
                f"{self.storage.path}: '{topic}' could be {' or '.join(found)}; "
                "give its full name under `channels` in the configuration"
            )
        return found[0] if found else None

    def _type_mismatch(self, source: Input, recorded: str) -> str | None:
        if source.type is None or source.type in self.types[recorded]:
            return None
        return f"{recorded} is {', '.join(sorted(self.types[recorded]))}, not {source.type}"

    def _check(self, wiring: Wiring, topic: str, recorded: str) -> None:
        if mismatch := self._type_mismatch(wiring.inputs[topic], recorded):
            raise InputError(
                f"{self.storage.path}: {mismatch}; give its channels a `field` of that type"
            )
        problem = "they are damaged"
        for raw in self.storage.messages([recorded]):
            try:
                reading = wiring.read(topic, self.decoder.decode(raw), raw.time)
                if reading is not None or not wiring.inputs[topic].signals:
                    return
            except RejectedError as error:
                if error.reason == "no_attitude" and _has_other_attitude(wiring, topic):
                    return
                problem = str(error)
                if error.reason == "wrong_field":
                    break
        cure = "" if ";" in problem else "; check its channels in the configuration"
        raise InputError(f"{self.storage.path}: no usable message on {recorded}: {problem}{cure}")


def _has_other_attitude(wiring: Wiring, topic: str) -> bool:
    """Whether another topic may hold the attitude that this one's world frame needs."""
    velocities = [signal for signal in wiring.signals if signal.role == "velocity"]
    return any(signal.topic != topic for signal in (*wiring.attitude, *velocities))


def _thruster_names(
    states: list[tuple[list[str], int]], settings: SignalSettings
) -> dict[str, Any]:
    """Return the joints' names, or else numbers, whichever the settings accept.

    `states` are the names and the number of velocities of each message.
    """
    joints, count = max(states, key=lambda state: state[1])
    # Drivers of one kind publish alike. A message of another size is some other device's.
    alike = {tuple(names) for names, size in states if size == len(names) == count}
    if len({frozenset(names) for names in alike}) > 1:
        joints = sorted({name for names in alike for name in names}, key=natural_order)
        count = len(joints)
    for names in (joints, [f"th{index + 1}" for index in range(count)]):
        with suppress(InputError):
            if len(names) == count:
                return {"thrusters": settings.replace(thrusters=names).thrusters}
    return {}
