"""Vehicle logs in rosbags."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from uncertain_dynamics.arrays import RejectedError
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.types import Reading
from uncertain_dynamics.signals.wiring import Wiring


def open_bag(path: Path, settings: SignalSettings) -> Recording:
    """Open a ROS 2 or ROS 1 bag."""
    store = get_typestore(Stores.LATEST)
    with AnyReader([path], default_typestore=store) as reader:
        counts = {topic: info.msgcount for topic, info in reader.topics.items()}
    measured = "/accel" in counts and settings.acceleration != "differentiate"
    implied = {"acceleration": "topic" if measured else "differentiate"}
    settings = settings.replace(**implied)
    topics = {"/" + topic.lstrip("/"): topic for topic in Wiring(settings).inputs}
    dropped: Counter[str] = Counter()

    def readings() -> Iterator[Reading]:
        wiring = Wiring(settings)
        dropped.clear()
        with AnyReader([path], default_typestore=store) as reader:
            for connection, time, data in reader.messages():
                if connection.topic in topics:
                    message = reader.deserialize(data, connection.msgtype)
                    try:
                        yield wiring.read(topics[connection.topic], message, time)
                    except RejectedError as error:
                        dropped[error.reason] += 1

    length = sum(counts.get(topic, 0) for topic in topics)
    return Recording(path.name, implied, length, readings, [], dropped)
