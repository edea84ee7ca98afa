"""Thruster commands as messages, in the form that a simulator or a driver takes."""

import re
import time
from collections.abc import Sequence
from functools import reduce
from typing import Any

from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.runtime.messages import message_class
from uncertain_dynamics.nodes.runtime.shell import Shell, set_stamp


class CommandOutput:
    """Publishes a number on a topic for each thruster, or an array on one topic for all.

    Without a `kind`, these are Float64 and Float64MultiArray. A field of integers is rounded, and
    an array of fixed length is filled from its start. A `header` and a list `name` are filled too.
    """

    def __init__(
        self, shell: Shell, topics: Sequence[str], kind: str = "", field: str = "data"
    ) -> None:
        self._node, self._names = shell.node, list(shell.configuration.thrusters)
        count, (*self._parents, self._field) = len(self._names), field.split(".")
        if len(topics) not in (1, count):
            raise InputError(f"set {shell.NAME}.topics to one topic or to {count}")
        self.type = kind = kind or "std_msgs/msg/Float64" + "MultiArray" * (len(topics) < count)
        try:
            self._kind = message_class(kind)
            blank = getattr(self._holder(self._kind()), self._field)
            self.publishers = [shell.publisher(self._kind, topic, 10) for topic in topics]
        except (ImportError, ValueError):
            cure = "write it like std_msgs/msg/Float64, and source the workspace that has it"
            raise InputError(f"the type '{kind}' is not installed; {cure}") from None
        except AttributeError:
            raise InputError(f"{kind} has no field '{field}'; set {shell.NAME}.field") from None
        except InvalidTopicNameException as error:
            raise InputError(" ".join(str(error).rstrip("^ ").split())) from None
        # rclpy holds a sequence of numbers as an `array`, and one of fixed length as numpy's.
        code = getattr(blank, "typecode", None) or getattr(getattr(blank, "dtype", ""), "char", "")
        self._is_array = bool(code)
        self._is_whole = code not in "fd" or type(blank) is int
        if self._is_array:
            fits = len(topics) == 1 and not 0 < len(blank) < count
        else:
            fits = len(topics) == count and type(blank) in (int, float)
        if not fits:
            raise InputError(
                f"'{field}' of {kind} cannot hold the commands; it must be an array of {count} "
                "numbers on one topic, or a number on a topic for each thruster"
            )
        self._require_same_places(shell, field)

    def _require_same_places(self, shell: Shell, field: str) -> None:
        """Refuse to write a command where the thrusters' channels read something else."""
        topics = [each.topic_name for each in self.publishers]
        for index, name in enumerate(self._names):
            channel = shell.configuration.channels.get(name)
            topic = channel and channel.topic and self._node.resolve_topic_name(channel.topic)
            if not channel or topic not in topics:
                continue
            slot = re.fullmatch(rf"{re.escape(field)}\[(\d+)\]", channel.field or "")
            if self._is_array and slot and int(slot[1]) != index:
                raise InputError(
                    f"{name} is read from {channel.field} of '{topic}', but {shell.NAME} would "
                    f"write it to {field}[{index}]; list `thrusters` in the array's order, or "
                    "publish on another topic and merge it with the other outputs"
                )
            if not self._is_array and topic != topics[index]:
                raise InputError(f"list {shell.NAME}.topics in the order of `thrusters`")

    def messages(self, commands: Floats) -> list[Any]:
        """Return a message for each topic, or raise InputError if its field is too narrow."""
        values = [round(each) if self._is_whole else each for each in commands.tolist()]
        messages = [self._kind(check_fields=True) for _ in self.publishers]
        for index, message in enumerate(messages):
            holder = self._holder(message)
            spare = [*getattr(holder, self._field)[len(values) :]] if self._is_array else []
            value = values + [each.item() for each in spare] if self._is_array else values[index]
            try:
                setattr(holder, self._field, value)
            except (AssertionError, OverflowError):
                raise InputError(f"the field '{self._field}' cannot hold {value}") from None
            if isinstance(getattr(message, "name", None), list):
                message.name = self._names
        return messages

    def publish(self, commands: Floats, stamp: int | None = None) -> None:
        """Send (thrusters,) commands. `stamp` is in nanoseconds, and by default now."""
        stamp = self._node.get_clock().now().nanoseconds if stamp is None else stamp
        for publisher, message in zip(self.publishers, self.messages(commands), strict=True):
            if hasattr(message, "header"):
                set_stamp(message.header.stamp, stamp)
            publisher.publish(message)

    def end_on(self, neutral: Floats) -> None:
        """Make sure that this arrives: simulators and many drivers hold the last for ever."""
        for _ in range(3):
            self.publish(neutral)
            time.sleep(0.02)
        for publisher in self.publishers:
            publisher.wait_for_all_acked(Duration(seconds=0.5))

    def _holder(self, message: Any) -> Any:
        return reduce(getattr, self._parents, message)
