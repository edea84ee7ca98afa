"""A parameter file in the making, with a remark beside each guess."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from uncertain_dynamics.signals.settings import ANGLES, ARMED, NAME_LISTS


@dataclass
class Draft:
    """`remarks` are keyed by a setting's name, or a channel's as `channels.u`."""

    parameters: dict[str, Any] = field(default_factory=dict)
    channels: dict[str, dict[str, Any]] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def guess(self, name: str, value: Any, reason: str) -> None:
        """Set a setting, or a channel's whole entry."""
        if name.startswith("channels."):
            self.channels[name.removeprefix("channels.")] = value
        else:
            self.parameters[name] = value
        self.remarks[name] = f"guess: {reason}"

    def ask(self, name: str, request: str) -> None:
        """Leave a setting open. Every command then refuses the file, and quotes the request."""
        self.parameters[name] = f"unknown; {request}"
        self.remarks.pop(name, None)

    def keep(self, given: Mapping[str, Any]) -> None:
        """Lay the user's own settings over the guesses."""
        for name, value in given.items():
            if name != "channels":
                self.parameters[name] = value
                self.remarks.pop(name, None)
        for name, entry in given.get("channels", {}).items():
            if entry.get("field"):
                self.channels.pop(name, None)
                self.remarks.pop(f"channels.{name}", None)
            self.channels[name] = self.channels.get(name, {}) | entry
        names = {n for key in NAME_LISTS for n in self.parameters.get(key, ())}
        names |= {*ANGLES, ARMED, *given.get("channels", {})}
        self.channels = {name: entry for name, entry in self.channels.items() if name in names}

    def values(self) -> dict[str, Any]:
        """Return the settings."""
        return self.parameters | ({"channels": self.channels} if self.channels else {})

    def text(self) -> str:
        """Return the file."""
        lines = ["/**:", "  ros__parameters:"]
        # ROS refuses a section with no parameter.
        lines += [self._line(2, k, v, k) for k, v in (self.parameters or {"seed": 0}).items()]
        lines += ["    channels:"] * bool(self.channels)
        lines += [self._line(3, k, v, f"channels.{k}") for k, v in self.channels.items()]
        return "\n".join(lines) + "\n"

    def _line(self, depth: int, key: str, value: Any, name: str) -> str:
        entry = yaml.dump(
            {key: value}, Dumper=_OneLine, sort_keys=False, width=2**30, default_flow_style=True
        )
        remark = "".join(filter(str.isprintable, self.remarks.get(name, "")))
        return "  " * depth + entry.strip()[1:-1] + f"  # {remark}" * bool(remark)


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_OneLine.add_representer(str, _OneLine.represent_text)
