"""What `convert` has done to a signal's values, so that no channel entry does it again.

A converted bag's values have been through the channels of that conversion. Its messages say so in
`header.frame_id`, since that is all that reaches a node from `ros2 bag play`.
"""

import json
from collections.abc import Mapping
from typing import Any

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.signals.settings import Channel

Entry = dict[str, Any]  # a channel's settings, less those at their defaults

PLACE = ("topic", "type", "field", "joint", "differentiate", "orientation")
_SCALING = ("offset", "scale", "degrees")
_SAMPLING = ("stamp", "hold", "sampled", "timeout", "latency", "axes")  # for the sampler to apply
_MARK = "converted:"


def entry_of(channel: Channel) -> Entry:
    """Return the settings of a channel that differ from the defaults."""
    return channel.model_dump(exclude_defaults=True)


def mark(applied: Mapping[str, Entry]) -> str:
    """Return the frame_id for a message whose signals have been through these entries."""
    unmarked = ("topic", "type", *_SAMPLING)
    kept = {name: {k: v for k, v in e.items() if k not in unmarked} for name, e in applied.items()}
    kept = {name: entry for name, entry in kept.items() if entry}
    return _MARK + json.dumps(kept, separators=(",", ":")) if kept else ""


def mark_of(message: Any) -> str:
    """Return a message's mark, which is empty unless it is from a converted bag."""
    frame = getattr(getattr(message, "header", None), "frame_id", "")
    return frame if isinstance(frame, str) and frame.startswith(_MARK) else ""


def applied_in(mark: str) -> dict[str, Entry]:
    """Return the entries that a mark holds."""
    try:
        entries = json.loads(mark.removeprefix(_MARK) or "{}")
        return {name: entry_of(Channel.parse(entry)) for name, entry in entries.items()}
    except (ValueError, AttributeError, TypeError):
        raise RejectedError("wrong_field", "its frame_id is damaged; convert it again") from None


def unspent(name: str, entry: Entry, applied: Entry) -> Entry:
    """Return what is left to do of an entry. What is new in it applies to the converted values."""
    spent = {key for key in entry.keys() & applied.keys() if _same(key, entry[key], applied[key])}
    if not entry.keys() & PLACE <= spent:
        spent -= set(PLACE)
    scaling = entry.keys() & _SCALING
    if scaling & spent and scaling - spent:
        then, now = ({key: e[key] for key in _SCALING if key in e} for e in (applied, entry))
        raise RejectedError(
            "wrong_field",
            f"{name} was converted with {then}, but its channel has {now}; convert the source "
            "again, or leave these settings out",
        )
    return {key: value for key, value in entry.items() if key not in spent or key in _SAMPLING}


def _same(key: str, given: Any, applied: Any) -> bool:
    if key not in ("field", "valid_field"):
        return bool(given == applied)
    # A table's heading may be stored in quotes, or with underscores for its punctuation.
    return [*filter(str.isalnum, given)] == [*filter(str.isalnum, applied)]
