"""What a model is fit for: to predict, to steer, and to watch the thrusters."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

Grade = Literal["good", "fair", "poor"]

GOOD_UP_TO, POOR_FROM = 0.5, 0.9  # rollout scores
WELL_WATCHED = 0.5  # the loss of thrust that must be detectable


class Fitness(NamedTuple):
    """A grade for each use of a model."""

    predict: Grade
    steer: Grade
    watch: Grade

    def __str__(self) -> str:
        return (
            f"{self.predict} to predict, {self.steer} to steer, {self.watch} to watch the thrusters"
        )


def grade_of(score: float) -> Grade:
    """Return the grade of a rollout score. NaN is poor."""
    return "good" if score <= GOOD_UP_TO else "fair" if score < POOR_FROM else "poor"


def fitness_of(
    predict: Grade, undetermined: Collection[str] | None, detectable: Mapping[str, float]
) -> Fitness:
    """Grade the other two uses. Neither is any good where the model does not predict.

    `undetermined` names the axes and thrusters whose drag or effect is unknown, and is None if the
    model cannot tell. `detectable` is each thruster's least loss that would be named.
    """
    if predict == "poor":
        return Fitness("poor", "poor", "poor")
    unknown = sum(name in (undetermined or ()) for name in detectable)
    unwatched = sum(loss >= 1 for loss in detectable.values())
    steer: Grade = "fair" if undetermined is None or undetermined else predict
    watch: Grade = "good" if max(detectable.values()) <= WELL_WATCHED else "fair"
    half = len(detectable) / 2
    return Fitness(
        predict, "poor" if unknown > half else steer, "poor" if unwatched > half else watch
    )
