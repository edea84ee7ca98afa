"""A model's coefficients as YAML."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from uncertain_dynamics.dynamics.export.coefficients import Coefficients, Names
from uncertain_dynamics.dynamics.faults.health import Health

_HEADING = """\
# A vehicle's dynamics, learnt by uncertain_dynamics. Forces are per unit of inertia, and `std` is
# one standard deviation. All but `health` and `current` describe the healthy vehicle.
"""
_SI_HEADING = """\
# `inertia` (with added mass), `linear_drag`, `quadratic_drag` and `fossen` are in SI units.
"""


class _Dumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        # Readers differ on whether 1e3 and y are text, so whatever might not be is quoted.
        if isinstance(data, str) and not re.fullmatch(r"(?![yYnN]$)[A-Za-z]\w*", data):
            return yaml.ScalarNode("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(float(f"{data:.7g}") if isinstance(data, float) else data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def to_yaml(
    coefficients: Coefficients, health: Health | None, names: Names, remarks: Sequence[str]
) -> str:
    """Return the document. Only rows with a time give a health."""
    document: dict[str, Any] = {"channels": names}
    if health:
        document["health"] = {
            "effectiveness": list(health.effectiveness),
            "effectiveness_std": list(health.effectiveness_std),
        } | {key: getattr(health, key) for key in ("drag", "drag_std", "buoyancy", "buoyancy_std")}
    heading = _HEADING + _SI_HEADING * bool(coefficients.inertia)
    heading += "".join(f"# {line}\n" for line in remarks)
    return heading + yaml.dump(
        document | coefficients.as_dict(),
        Dumper=_Dumper,
        allow_unicode=True,
        sort_keys=False,
        default_flow_style=None,
        width=200,
    )
