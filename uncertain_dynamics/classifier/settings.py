"""The classifier's settings."""

from typing import Final, Literal

from pydantic import Field

from uncertain_dynamics.core.settings import Settings

DEFAULT_PRESET: Final = "adaptive"


class ClassifierSettings(Settings):
    """A preset, and whatever overrides it."""

    preset: Literal["adaptive", "paper"] = Field(
        DEFAULT_PRESET, description="Which ensemble to use."
    )
    concentration: float = Field(
        0.1, ge=1e-4, le=10, description="c, the Dirichlet prior's count for each class."
    )
    tempering: float = Field(
        1.0,
        ge=1e-3,
        le=1,
        description="What a row counts for as evidence. Lower it for autocorrelated rows: 0.25 "
        "counts four rows as one.",
    )
    rows_between_shifts: float = Field(
        4000.0, ge=1, le=1e12, description="How many rows a concept is expected to last."
    )
    alarm_probability: float = Field(
        0.9, gt=0, le=1, description="The probability of a shift above which an alarm is raised."
    )
    least_shift: float = Field(
        0.15,
        ge=0,
        le=1,
        description="The root-mean-square change in the class probabilities below which "
        "`adaptive` follows a shift without an alarm.",
    )
    max_experts: int = Field(8, ge=3, le=64, description="Most experts that `adaptive` keeps.")
    new_classes: bool = Field(
        False, description="Take a label that is not among the classes as a new class."
    )
    components: int = Field(
        3, ge=1, le=128, description="Features that the `pca` and `vae` extractors give."
    )
