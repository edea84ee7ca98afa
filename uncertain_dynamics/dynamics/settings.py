"""The learner's settings, and the presets that fill them in."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from uncertain_dynamics.core.settings import Settings

DEFAULT_PRESET = "adaptive"
_LARGEST_GP_BUFFER = 2000  # Its memory grows with the square, and its time with the cube.
_MOST_WEIGHTS = 90_000_000  # With Adam's moments, more would not fit in a checkpoint.


def _network(layers: int, units: int, rate: float, batch: int, patience: int) -> dict[str, Any]:
    return {
        "hidden_layers": layers,
        "units": units,
        "learning_rate": rate,
        "batch_size": batch,
        "patience": patience,
    }


PRESETS: dict[str, dict[str, Any]] = {
    "adaptive": {"model": "gp", "buffer_size": 300},
    "quantile": _network(1, 32, 3e-3, 16, 5)
    | {"admission": "quantile", "eviction": "most-crowded", "scaled": True, "weight_decay": 0.02},
    # The thesis's tuned values: Table A.2 for the networks, section 5.4 for p and t.
    "fifo": _network(3, 64, 1e-4, 2, 5) | {"admission": "all", "eviction": "oldest"},
    "firo": _network(4, 32, 1e-4, 1, 5) | {"admission": "all"},
    "riro": _network(1, 16, 1e-3, 4, 5) | {"admission": "random", "probability": 0.2},
    "greedy": _network(1, 16, 1e-3, 1, 9) | {"admission": "all", "eviction": "most-certain"},
    "threshold": _network(1, 16, 1e-3, 8, 5) | {"admission": "threshold", "threshold": 0.0156},
    "threshold-greedy": _network(1, 32, 1e-2, 16, 5)
    | {"admission": "threshold", "threshold": 0.0228, "eviction": "most-certain"},
    "offline": _network(3, 64, 1e-4, 1, 9) | {"admission": "none", "max_epochs": 1_000_000},
}


class LearnerSettings(Settings):
    """A preset, and whatever overrides it."""

    preset: str = Field(DEFAULT_PRESET, description=f"One of {', '.join(PRESETS)}.")
    model: Literal["gp", "networks"] = Field(
        "networks",
        description="The vehicle model, whose only setting is `buffer_size`, or the MLP ensemble.",
    )
    buffer_size: int = Field(
        100,
        ge=1,
        le=100_000,
        description="Most samples kept. The vehicle model counts 5 s stretches, and keeps "
        "ten times as many rows that have no time.",
    )
    admission: Literal["all", "random", "threshold", "quantile", "none"] = Field(
        "threshold", description="Which samples may enter a full buffer."
    )
    eviction: Literal["oldest", "random", "most-certain", "most-crowded"] = Field(
        "random",
        description="Which stored sample makes room. `most-certain` yields only to a sample that "
        "is more uncertain than itself, and `most-crowded` to one that spreads the buffer out.",
    )
    probability: float = Field(0.2, ge=0, le=1, description="p, for `random` admission.")
    threshold: float = Field(
        0.0156, ge=0, description="t, for `threshold` admission, in units of acceleration."
    )
    quantile: float = Field(
        0.7, ge=0, le=1, description="Of recent uncertainties, for `quantile` admission to exceed."
    )
    scaled: bool = Field(False, description="Standardise the networks' inputs and outputs.")
    members: int = Field(10, ge=1, le=256, description="Networks in the ensemble.")
    hidden_layers: int = Field(1, ge=1, le=32, description="Hidden layers of each network.")
    units: int = Field(16, ge=1, le=1024, description="Units in each hidden layer.")
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size.")
    weight_decay: float = Field(0.0, ge=0, description="Decoupled, as in AdamW.")
    batch_size: int = Field(8, ge=1, le=100_000, description="Samples per Adam step.")
    max_epochs: int = Field(100, ge=1, le=10**9, description="Most epochs in one retraining.")
    patience: int = Field(
        5, ge=1, le=10**9, description="Epochs without a lower loss before a member stops."
    )
    backend: Literal["numba", "torch"] = Field(
        "numba", description="What trains the networks. `torch` is far slower, even on a GPU."
    )
    device: str = Field("cpu", description="The torch back end's device, such as `cuda`.")

    def unused(self) -> list[str]:
        """Return the settings of the networks that were changed, if the model is the GP."""
        changed = self.model_dump(exclude_defaults=True, exclude={"preset", "model", "buffer_size"})
        return list(changed) if self.model == "gp" else []

    @model_validator(mode="wrap")
    @classmethod
    def _lay_over_preset(cls, values: Any, validate: Callable[[Any], Any]) -> Any:
        if not isinstance(values, Mapping):
            return validate(values)
        preset = values.get("preset", DEFAULT_PRESET)
        if not isinstance(preset, str) or preset not in PRESETS:
            raise ValueError(f"unknown preset {preset!r}; use one of {', '.join(PRESETS)}")
        settings = validate(PRESETS[preset] | dict(values))
        # What the preset fills in is not the user's choice, and must not override another preset.
        settings.model_fields_set.intersection_update(values)
        return settings

    @model_validator(mode="after")
    def _bound_the_size(self) -> "LearnerSettings":
        weights = self.members * (self.hidden_layers - 1) * self.units**2
        if self.model == "networks" and weights > _MOST_WEIGHTS:
            raise ValueError(
                f"the networks have {weights:,} hidden weights, over the limit of "
                f"{_MOST_WEIGHTS:,}; use fewer members, hidden_layers or units"
            )
        if self.model == "gp" and self.buffer_size > _LARGEST_GP_BUFFER:
            raise ValueError(f"the GP's buffer_size must be at most {_LARGEST_GP_BUFFER}")
        return self
