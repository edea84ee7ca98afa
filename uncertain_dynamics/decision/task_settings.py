"""The decision node's settings."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from uncertain_dynamics.classifier.settings import ClassifierSettings
from uncertain_dynamics.core.settings import Settings

Cost = Annotated[float, Field(ge=0)]


class TrustSettings(Settings):
    """When the model counts as right, and what each action costs."""

    relative_tolerance: float = Field(
        0.6,
        gt=0,
        description="Allowed error of a rollout, as a share of each axis's RMS change in motion, "
        "on average over the axes.",
    )
    absolute_tolerance: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (),
        description="Allowed error of a rollout's mean acceleration, one per velocity or one for "
        "all. It must hold on every axis, and replaces the relative one.",
    )
    proceed_cost: tuple[Cost, Cost] = Field(
        (0.0, 10.0), description="Cost of proceeding if the model is right, and if it is wrong."
    )
    slow_cost: tuple[Cost, Cost] = Field((2.0, 7.0), description="The same for slowing down.")
    stop_cost: tuple[Cost, Cost] = Field((6.0, 6.0), description="The same for stopping.")
    hysteresis: float = Field(
        0.1, ge=0, le=0.5, description="How far the probability must pass a change of action."
    )
    slow_scale: float = Field(0.6, gt=0, le=1, description="`speed_scale` for `SLOW`.")
    floor_scale: float = Field(
        0.3,
        gt=0,
        le=1,
        description="`speed_scale` for `STOP` and `UNKNOWN`. A vehicle at rest would never learn.",
    )
    alarm_samples: int = Field(
        120, ge=0, description="Samples after the learner's alarm in which it never says proceed."
    )
    batch_size: int = Field(
        20, ge=1, le=10_000, description="Samples per update of the classifier."
    )
    timeout: float = Field(
        2.0, gt=0, description="Seconds without input, and at least 3 samples, before `UNKNOWN`."
    )

    @model_validator(mode="after")
    def _check_scales(self) -> "TrustSettings":
        if self.floor_scale > self.slow_scale:
            raise ValueError("floor_scale must not be above slow_scale")
        return self


class DecisionSettings(Settings):
    """The decision node."""

    enabled: bool = Field(True, description="Whether the graph starts the node.")
    task: Literal["trust", "external"] = Field(
        "trust", description="Judge the dynamics model, or learn `labeled_batch`."
    )
    classes: tuple[str, ...] = Field(
        (), description="Labels of the external task; by default those of its first batches."
    )
    trust: TrustSettings = Field(default_factory=lambda: TrustSettings.parse({}))
    classifier: ClassifierSettings = Field(default_factory=lambda: ClassifierSettings.parse({}))

    @model_validator(mode="before")
    @classmethod
    def _temper_trust(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("task", "trust") == "trust":
            classifier = values.get("classifier", {})
            if isinstance(classifier, dict):
                # Neighbouring samples are nearly equal, so each is worth a fraction of a row.
                return values | {"classifier": {"tempering": 0.25} | classifier}
        return values
