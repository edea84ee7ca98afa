"""Which column of which sheet holds a signal."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from uncertain_dynamics.core.arrays import RejectedError
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.sheets.headings import Column, listed, may_mean, plain
from uncertain_dynamics.recordings.sheets.sheet import Sheet
from uncertain_dynamics.signals.fields import as_heading
from uncertain_dynamics.signals.reading.joint_names import JointNames
from uncertain_dynamics.signals.reading.signal import LOCK_FLAGS, Signal
from uncertain_dynamics.signals.settings import ANGLES
from uncertain_dynamics.signals.wiring import Wiring

_QUATERNIONS = ("q", "quat", "quaternion", "orientation")


class Place(NamedTuple):
    """One column, or the four of a quaternion (w first) and which of its angles is meant."""

    sheet: Sheet
    columns: tuple[int, ...]
    angle: int | None = None

    @property
    def name(self) -> str:
        """The heading of its first column."""
        return self.sheet.names[self.columns[0]]

    @property
    def field(self) -> str:
        """What a channel calls it: its name, with the unit if another column has that name too."""
        column = self.sheet.columns[self.columns[0]]
        return column.heading if self.sheet.names.count(column.name) > 1 else column.name or "_"

    @property
    def unit(self) -> str:
        """The unit that the file states, if any."""
        return "rad" if self.angle is not None else self.sheet.columns[self.columns[0]].unit


def named_by(sheet: Sheet, topic: str) -> bool:
    """Whether a channel's topic means this sheet, or the file that it is in."""
    return plain(topic) in (plain(sheet.name), plain(sheet.path.stem), plain(sheet.path.name))


def locate(sheets: Sequence[Sheet], wiring: Wiring, signal: Signal) -> Place | None:
    """Look in the sheets that the signal's topic names, and otherwise in all."""
    named = [sheet for sheet in sheets if named_by(sheet, signal.topic)] or [
        # A sensor with a rate of its own has its sheet's topic, numbered.
        sheet
        for sheet in sheets
        if named_by(sheet, re.sub(r"_\d+$", "", signal.topic))
    ]
    given = wiring.settings.channels.get(signal.name)
    scopes = [named] if named and given and given.topic else [named, sheets]
    for scope in scopes:
        found = [p for s in scope if (p := _in_sheet(s, wiring, signal, s in named))]
        if len(found) > 1:
            raise InputError(
                f"'{found[0].name}' is in {listed([place.sheet.name for place in found])}; "
                f"set channels.{signal.name}.topic to one of them"
            )
        if found:
            return found[0]
    return None


def locate_all(
    sheets: Sequence[Sheet], wiring: Wiring, optional: Collection[str], notes: list[str]
) -> dict[Signal, Place]:
    """Return the places of the signals and the attitude. Only `optional` roles may have none."""
    found = {signal: locate(sheets, wiring, signal) for signal in wiring.signals}
    if absent := [s.name for s, place in found.items() if not place and s.role not in optional]:
        raise _missing(sheets, absent)
    others = wiring.settings.velocities + wiring.settings.thrusters
    for extra in (s for s in (*wiring.attitude, wiring.arming.signal) if s.name not in others):
        lack = "no armed state" if extra.role == "armed" else f"the attitude has no {extra.name}"
        try:
            found[extra] = locate(sheets, wiring, extra)
            if extra.channel.field and not found[extra]:
                notes.append(f"{lack}: no column '{extra.channel.field}'")
        except InputError as error:
            notes.append(f"{lack}: {error}")
    places = {signal: place for signal, place in found.items() if place}
    _require_distinct(places)
    if inferred := [
        f"{signal.name} from '{place.name}'"
        for signal, place in places.items()
        if signal.joint
        and plain(place.name) != plain(signal.name)
        and not plain(place.name).endswith(plain(signal.joint + signal.field.text))
    ]:
        notes.append(f"joints are read from columns of other names: {', '.join(inferred)}")
    used = {place.sheet.path for place in places.values()}
    if unused := list(dict.fromkeys(str(s.path) for s in sheets if s.path not in used)):
        notes.append(f"left out: {', '.join(unused)}: no signal is read from there")
    return places


def _require_distinct(places: Mapping[Signal, Place]) -> None:
    """Refuse names such as `Fx` and `Fx+` if they have come to the same column."""
    asked: dict[tuple[Place, str], str] = {}
    for signal, place in places.items():
        name = as_heading(signal.joint or signal.channel.field or signal.name)
        if (other := asked.setdefault((place, plain(name)), name)).lower() != name.lower():
            raise InputError(
                f"{place.sheet.path}: '{other}' and '{name}' would both be read from the column "
                f"'{place.name}'; give each its exact heading as `field`"
            )


def _missing(sheets: Sequence[Sheet], names: Sequence[str]) -> InputError:
    files = list(dict.fromkeys(sheet.path for sheet in sheets))
    where = str(files[0]) if len(files) == 1 else f"the run of {listed([f.name for f in files])}"
    contents = [f"{sheet.name}: " * (len(sheets) > 1) + sheet.contents() for sheet in sheets[:10]]
    return InputError(
        f"{where} has no column for {', '.join(names)}; it has {'; '.join(contents)}; name them "
        "under velocities, thrusters and channels in the configuration, which `inspect` drafts"
    )


def validity_column(sheet: Sheet, signal: Signal) -> int | None:
    """Return the column of the signal's `valid_field`, or else of a DVL's lock flag."""
    field = signal.channel.valid_field
    if field is None:
        flags = (*LOCK_FLAGS, "dvl_valid", "dvl_lock") if signal.needs_lock else ()
        found = (_in_topic(sheet, signal.topic, flag, bare=True) for flag in flags)
        return next((column for column in found if column is not None), None)
    if (column := _in_topic(sheet, signal.topic, field, bare=True)) is None:
        raise InputError(
            f"{sheet.path} has no column '{field}'; add it or remove "
            f"channels.{signal.name}.valid_field"
        )
    return column


def _in_sheet(sheet: Sheet, wiring: Wiring, signal: Signal, is_its_topic: bool) -> Place | None:
    """Try a field that the user gave, the signal's name, and then its topic and field."""
    channel = signal.channel
    own_field = channel.field is not None and signal.joint is None
    # In a configuration for live topics, every thruster's field may be `data`.
    shared = any(
        other.field.text == signal.field.text and other.topic != signal.topic
        for other in wiring.signals
    )
    names = [signal.name]
    if channel.differentiate and channel.field is None:
        names = [signal.field.text.rpartition(".")[2]]
    if signal.role == "attitude":
        names += [f"{signal.name}_{unit}" for unit in ("rad", "deg")]

    def look(field: str) -> int | None:
        return _in_topic(sheet, signal.topic, field, bare=own_field or is_its_topic)

    def candidates() -> Iterator[int | None]:
        if own_field and not shared:
            yield _by_field(sheet, signal.field.text)
        yield from map(sheet.find_or_count, names)
        yield from map(look, _fields(sheet, wiring, signal, is_its_topic))

    if (column := next((each for each in candidates() if each is not None), None)) is not None:
        return Place(sheet, (column,))
    stem, _, angle = signal.field.text.rpartition(".")
    if angle not in ANGLES:
        return None
    for parts in (["w", "x", "y", "z"], ["0", "1", "2", "3"]):
        options = [[look(f"{stem}.{part}") for part in parts]]
        if not own_field:
            stems = (channel.orientation, *_QUATERNIONS[: 4 if parts[0] == "w" else 0])
            options += [[sheet.find(f"{each}.{part}") for part in parts] for each in stems]
        for columns in options:
            if len(found := tuple(each for each in columns if each is not None)) == 4:
                return Place(sheet, found, ANGLES.index(angle))
    return None


def _fields(sheet: Sheet, wiring: Wiring, signal: Signal, is_its_topic: bool) -> list[str]:
    """Return the paths that the signal may have in an export of its topic."""
    field = signal.field.text
    if signal.joint is None:
        return [field]
    signals = [each for each in wiring.inputs[signal.topic].signals if each.joint is not None]
    if not (joints := _joints(sheet, signal, is_its_topic)):
        in_order = [f"{field}[{signals.index(signal)}]"] * (signal.channel.joint is None)
        return [f"{signal.joint}/{field}", *in_order]
    names = JointNames(signals)
    try:
        names.learn(joints)
    except RejectedError as error:
        raise InputError(f"{sheet.path}: {error}") from None
    if (joint := names.pairs.get(signal.joint)) is None:
        return [f"{signal.joint}/{field}"]
    return [f"{joint}/{field}", f"{field}[{joints.index(joint)}]"]


def _joints(sheet: Sheet, signal: Signal, is_its_topic: bool) -> list[str]:
    """Return the names of a topic's joints: from its headings, or else from its `name` columns."""
    topic, field = re.escape(signal.topic.strip("/")), re.escape(signal.field.text)
    matches = (re.fullmatch(rf"(?:.*/)?{topic}/(.+)/{field}", name) for name in sheet.names)
    joints = [match[1] for match in matches if match]
    for index in () if joints else count():
        column = _in_topic(sheet, signal.topic, f"name[{index}]", bare=is_its_topic)
        if column is None or not (names := set(sheet.preview(column)) - {""}):
            break
        if len(names) > 1:
            raise InputError(
                f"{sheet.path}: the joint in '{sheet.names[column]}' changes from row to row; "
                "give the bag that it was exported from"
            )
        joints += names
    return joints


def _by_field(sheet: Sheet, field: str) -> int | None:
    field = as_heading(field)
    exact = [index for index, each in enumerate(sheet.columns) if each == Column.of(field)]
    column = exact[0] if len(exact) == 1 else sheet.find_or_count(field)
    # `rostopic echo -p` starts every heading with `field`.
    return sheet.find(f"field.{field}") if column is None else column


def _in_topic(sheet: Sheet, topic: str, field: str, bare: bool) -> int | None:
    """Find a column such as /auv/odom/twist/twist/linear/x, or else, if `bare`, the field's own."""
    wanted = _path(f"{topic}/{field}")
    paths = [_path(name) if may_mean(as_heading(field), name) else "" for name in sheet.names]
    found = [index for index, path in enumerate(paths) if path == wanted]
    if not found and not topic.startswith("/"):
        found = [index for index, path in enumerate(paths) if path.endswith(wanted)]
    if len(found) > 1:
        names = " and ".join(sheet.names[index] for index in found[:5])
        raise InputError(
            f"{sheet.path}: {names} all match the topic '{topic}'; give its full name in `channels`"
        )
    return found[0] if found else _by_field(sheet, field) if bare else None


@lru_cache(maxsize=2**14)
def _path(text: str) -> str:
    path = "".join(f"/{part}" for part in re.findall(r"\w+", text.casefold()))
    # Some exports flatten twist.twist and pose.pose.
    return re.sub(r"(/twist|/pose)\1(?=/)", r"\1", path)
