"""YAML as users write it, read within limits; and YAML that ROS reads back unchanged."""

import re
from pathlib import Path
from typing import Any

import yaml

from uncertain_dynamics.core.errors import InputError

LARGEST_FILE = 2**20  # bytes
MOST_VALUES = 100_000  # with aliases expanded
DEEPEST_NESTING = 32  # with aliases expanded
_LONGEST_NUMBER = 100  # characters; Python is slow on, or refuses, far longer ones
_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path) -> Any:
    """Return a file's document, or raise an InputError that names the line at fault."""
    try:
        with path.open("rb") as stream:
            content = stream.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path} is over the limit of {LARGEST_FILE >> 20} MiB for settings")
    # Text in an older encoding can only be in comments: names are ASCII.
    encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return parse_yaml(content.decode(encoding, errors="replace"), str(path))


def parse_yaml(text: str, origin: str) -> Any:
    """Return the document in `text`. `origin` starts an error's message."""
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f", line {mark.line + 1}" if mark else ""
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "\N{NO-BREAK SPACE}" in text:
            cause += " (it has no-break spaces; replace them with plain ones)"
        raise InputError(f"{origin}{place} is not valid YAML: {cause}") from None


def dump_for_ros(document: Any) -> str:
    """Return YAML with every string quoted, lest ROS take "y" or "1e3" for another type."""
    return yaml.dump(document, Dumper=_QuotingDumper)


class _QuotingDumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(f"{_TAG}str", data, style='"')


_QuotingDumper.add_representer(str, _QuotingDumper.represent_str)


def _refusal(problem: str, mark: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys and documents that expand without bound, and keeps names as typed."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = 0
        self._values = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # values and levels within each node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.peek_event(), self._values  # type: ignore[no-untyped-call]
        self._check_limits(1, event.start_mark)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._values += 1
            below = max((self._extents[child][1] for child in _children(node)), default=0)
            self._extents[node] = self._values - before, below + 1
        elif node in self._extents:
            self._values += self._extents[node][0]
        else:
            raise _refusal(f"the alias *{event.anchor} refers to itself", event.start_mark)
        self._check_limits(self._extents[node][1], event.start_mark)
        return node

    def _check_limits(self, levels: int, mark: Any) -> None:
        if self._depth + levels > DEEPEST_NESTING:
            raise _refusal(f"it is nested beyond the limit of {DEEPEST_NESTING} levels", mark)
        if self._values > MOST_VALUES:
            raise _refusal(f"it expands beyond the limit of {MOST_VALUES:,} values", mark)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # PyYAML keeps the last of two equal keys, which silently loses a block of settings.
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise _refusal(f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if not isinstance(node, yaml.ScalarNode):
            return super().construct_object(node, deep)
        if re.search("[\0\ud800-\udfff]", node.value):
            raise _refusal("a value has a character that is not text", node.start_mark)
        if _is_better_as_text(node.tag.removeprefix(_TAG), node.value):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            problem = f"{node.value!r} is no {node.tag.removeprefix(_TAG)}"
            raise _refusal(problem, node.start_mark) from None


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _is_better_as_text(kind: str, text: str) -> bool:
    """A name such as `on`, `007` or `2024-02-30` must stay as typed. Settings convert the rest."""
    if kind == "bool":
        return text.lower() not in ("true", "false")
    if kind in ("int", "float"):
        has_padding = re.fullmatch(r"0\d+|\d+\.\d+0", text, re.ASCII)
        return len(text) > _LONGEST_NUMBER or bool(has_padding)
    return kind == "timestamp"
