"""Writes docs/reference.md from the declarations: `make docs`. A test checks that it is current."""

import json
from pathlib import Path
from typing import Any

from scripts.interfaces import interface_list
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.settings import Settings, subgroup
from uncertain_dynamics.dynamics.settings import PRESETS
from uncertain_dynamics.nodes.graph.description import ARGUMENTS

ROOT = Path(__file__).parents[1]
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "maxItems": "length ≤"}


def _values(schema: dict[str, Any], has_default: bool) -> list[str]:
    """Return a setting's choices, or its bounds and any type that its default does not show."""
    if "anyOf" in schema:
        options = [each for each in schema["anyOf"] if each["type"] != "null"]
        return [" or ".join(", ".join(_values(each, has_default=False)) for each in options)]
    if choices := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return [f"`{choice}`" for choice in choices]
    bounds = [f"{sign}{schema[key]:g}" for key, sign in _BOUNDS.items() if key in schema]
    return bounds if has_default else [schema["type"].replace("array", "list"), *bounds]


def _settings(group: type[Settings], prefix: str) -> list[str]:
    properties, defaults = group.model_json_schema()["properties"], group.parse({})
    lines, later = [], []
    for name, field in group.model_fields.items():
        if inner := subgroup(field.annotation):
            path = f"{name}.NAME." if name in ("channels", "geometry") else f"{prefix}{name}."
            later += ["", f"### `{prefix}{name}`", "", field.description or inner.__doc__, ""]
            later += _settings(inner, path)
            continue
        default = getattr(defaults, name)
        has_default = default not in (None, "", ())
        shown = json.dumps(default, separators=(",", ":")).replace('"', "")
        setting = f"{prefix}{name}={shown}" if has_default else f"{prefix}{name}"
        values = ", ".join(_values(properties[name], has_default))
        lines.append(f"- `{setting}`{f' ({values})' if values else ''}: {field.description}")
    return lines + later


def render() -> str:
    lines = ["# Reference", "", "Look up names and defaults here. `make docs` generates this page."]
    lines += ["", "## Launch arguments", ""]
    lines += [f"- `{name}`: {text}" for name, (_, text) in ARGUMENTS.items()]
    lines += ["", "## Topics and services", "", "With the default wiring.", "", *interface_list()]
    lines += ["", "## Settings", ""]
    lines += ["Each is a ROS parameter, a key of the configuration file and a `--set` name.", ""]
    lines += _settings(Configuration, "")
    lines += ["", "## Learner presets", ""]
    for name, values in PRESETS.items():
        lines.append(f"- `{name}`: {', '.join(f'`{k}={v}`' for k, v in values.items())}")
    for title, folder in (("Messages", "msg"), ("Services", "srv")):
        lines += ["", f"## {title}"]
        for file in sorted((ROOT / folder).iterdir()):
            lines += ["", f"### {file.stem}", "", "```", file.read_text().strip(), "```"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (ROOT / "docs" / "reference.md").write_text(render())
