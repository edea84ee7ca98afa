"""What a dive did not determine, and the manoeuvre that would settle it."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

from uncertain_dynamics.dynamics.export.coefficients import Coefficients, Estimate, Term, Thruster
from uncertain_dynamics.dynamics.fitting.fit import Fit
from uncertain_dynamics.dynamics.fitting.neutral import found_neutral
from uncertain_dynamics.dynamics.learner import IDENTIFIED, DynamicsLearner
from uncertain_dynamics.evaluation.dynamics.log_checks import DITHER
from uncertain_dynamics.signals.commands import PWM_NEUTRAL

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
_STATE_NEUTRAL = "State each thruster's `neutral`, since `Controller` sends it to stop."
_INERT = (
    "Check whether such a thruster is dead, or drives an axis that is not among the velocities."
)
_NEGLIGIBLE = 0.1  # of the strongest thruster's effect


class Undetermined(NamedTuple):
    """A quantity of the axis or thruster `name`, which is empty for the current."""

    quantity: Literal["drag", "effect", "lag", "current", "neutral"]
    name: str
    manoeuvre: str

    @property
    def is_inert(self) -> bool:
        """Whether it is a thruster whose command varies, and moves nothing."""
        return self.manoeuvre == _INERT


def find_undetermined(
    learner: DynamicsLearner,
    coefficients: Coefficients,
    axes: Sequence[str],
    thrusters: Sequence[str],
) -> list[Undetermined]:
    """List what cannot be told from 0 or, where the model has time, is not known within 20%."""
    found, identified = [], learner.identified()

    def is_settled(estimates: Sequence[Estimate | Term], is_identified: bool) -> bool:
        if not learner.timed:
            return any(each.determined for each in estimates)
        # `identified` covers the whole range of motion, but only these have the lasting errors.
        return is_identified and any(each.std < IDENTIFIED * abs(each.value) for each in estimates)

    for name, drag, is_known in zip(axes, coefficients.damping, identified.axes, strict=True):
        if not is_settled([drag.rate, drag.under_way], is_known):
            how = _SPEED_CHANGES.get(name, "move at a low and a high speed, both ways")
            found.append(Undetermined("drag", name, f"For the drag on {name}, {how}."))
    for name, thruster, is_known in zip(
        thrusters, coefficients.thrusters, identified.thrusters, strict=True
    ):
        if not is_settled(effects := _effects(thruster, coefficients.terms), is_known):
            has_effect = any(each.determined for each in effects)
            is_inert = not has_effect and _is_negligible(thruster, coefficients)
            found.append(Undetermined("effect", name, _INERT if is_inert else DITHER))
        elif learner.timed and not thruster.response["lag"].determined:
            found.append(Undetermined("lag", name, _STEPS))
    if learner.forecaster:
        guessed = compress(thrusters, _guessed_neutrals(learner.forecaster.posterior.fit))
        found += [Undetermined("neutral", name, _STATE_NEUTRAL) for name in guessed]
    if learner.attitude is not None and not all(
        each.determined for each in coefficients.current.values()
    ):
        found.append(Undetermined("current", "", _CIRCLE))
    return found


def _guessed_neutrals(fit: Fit) -> list[bool]:
    """Tell whose neutral is no usual one, was not stated, and is left in doubt by the motion."""
    model = fit.model
    is_sure = found_neutral(model.layout, fit.stretches, fit.instants, model.neutral).is_sure
    pairs = zip(model.neutral, model.layout.stated_neutral, strict=True)
    return [not is_sure and taken not in (0, PWM_NEUTRAL, stated) for taken, stated in pairs]


def _effects(thruster: Thruster, terms: Sequence[Term]) -> list[Estimate | Term]:
    """A fin or a steering angle does nothing from rest, so it shows only in the terms."""
    factors = tuple(f"{form.format(thruster.name)}·" for form in ("{}", "sin({})", "cos({})"))
    products = [term for term in terms if term.name.startswith(factors)]
    return [*thruster.astern.values(), *thruster.ahead.values(), *products]


def _is_negligible(thruster: Thruster, coefficients: Coefficients) -> bool:
    """Whether the most that it could do is far less than the least that another does."""

    def effect(of: Thruster, deviations: float) -> float:
        return max(
            (abs(end[drag.axis].value) + deviations * end[drag.axis].std) / abs(drag.speed)
            for end in (of.astern, of.ahead)
            for drag in coefficients.damping
        )

    return effect(thruster, 3) < _NEGLIGIBLE * max(effect(e, -3) for e in coefficients.thrusters)
