"""What a dive did not determine, and the manoeuvre that would settle it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from uncertain_dynamics.dynamics.export.coefficients import Coefficients, Term, Thruster
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.evaluation.dynamics.log_checks import DITHER

_SPEED_CHANGES = {
    "u": "run ahead at a low and a high speed, and coast to a stop from each",
    "v": "move sideways both ways at two speeds, or else turn hard at speed",
    "w": "dive and climb at two speeds",
    "p": "roll both ways, gently and briskly",
    "q": "pitch up and down, gently and briskly",
    "r": "turn both ways, slowly and fast",
}
_STEPS = "For the lag, change each command in sudden steps, and hold each for a few seconds."
_CIRCLE = "For the current, drive a full circle."


class Undetermined(NamedTuple):
    """A quantity of the axis or thruster `name`, which is empty for the current."""

    quantity: Literal["drag", "effect", "lag", "current"]
    name: str
    manoeuvre: str


def find_undetermined(
    learner: DynamicsLearner,
    coefficients: Coefficients,
    axes: Sequence[str],
    thrusters: Sequence[str],
) -> list[Undetermined]:
    """List what cannot be told from 0 or, where the model has time, is not known within 20%."""
    found, identified = [], learner.identified()
    for name, drag, is_known in zip(axes, coefficients.damping, identified.axes, strict=True):
        if not drag.rate.determined or (learner.timed and not is_known):
            how = _SPEED_CHANGES.get(name, "move at a low and a high speed, both ways")
            found.append(Undetermined("drag", name, f"For the drag on {name}, {how}."))
    for name, thruster, is_known in zip(
        thrusters, coefficients.thrusters, identified.thrusters, strict=True
    ):
        if not _has_effect(thruster, coefficients.terms) or (learner.timed and not is_known):
            found.append(Undetermined("effect", name, DITHER))
        elif learner.timed and not thruster.response["lag"].determined:
            found.append(Undetermined("lag", name, _STEPS))
    if learner.attitude is not None and not all(
        each.determined for each in coefficients.current.values()
    ):
        found.append(Undetermined("current", "", _CIRCLE))
    return found


def _has_effect(thruster: Thruster, terms: Sequence[Term]) -> bool:
    """A fin or a steering angle does nothing from rest, so it shows only in the terms."""
    products = [
        term
        for term in terms
        if term.kind in ("fin", "other") and term.name.startswith(f"{thruster.name}·")
    ]
    from_rest = [*thruster.astern.values(), *thruster.ahead.values()]
    return any(each.determined for each in from_rest) or any(each.determined for each in products)
