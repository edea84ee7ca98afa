"""The sums from which a sudden change is tested, for each moment at which it may have begun.

A change δ at some onset adds μ δ to each later innovation of the filter, where μ allows for what
the filter has absorbed since. The sums are J = Σ μᵀμ and g = Σ μᵀ · innovation.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from uncertain_dynamics.checkpoints.codec import shaped
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.condition import ConditionFilter, Step

OLDEST = 64  # windows since an onset


@dataclass(frozen=True)
class Onsets:
    """The sums for some recent onsets, oldest first. The older they are, the fewer are kept.

    A change has a component for each of the filter's lasting states, and then a steady force.

    Attributes:
        born: The number of the window at which each begins.
        absorbed: By how much a unit change has moved the filter's state.
        information: J.
        gradient: g.
        expected: The innovations' sum of squares if nothing has changed.
        excess: By how much it is greater.
    """

    born: Annotated[Floats, shaped(None)]
    absorbed: Annotated[Floats, shaped("born", None, lambda n: 2 + n["parts"] + n["velocities"])]
    information: Annotated[Floats, shaped("born", *[lambda n: n["absorbed"].shape[2]] * 2)]
    gradient: Annotated[Floats, shaped("born", lambda n: n["absorbed"].shape[2])]
    expected: Annotated[Floats, shaped("born")]
    excess: Annotated[Floats, shaped("born")]

    @classmethod
    def none(cls, estimate: ConditionFilter) -> "Onsets":
        """Return those before any window."""
        states, size = len(estimate.mean), estimate.lasting + estimate.layout.n_velocities
        return cls(
            *(np.empty((0, *n)) for n in ((), (states, size), (size, size), (size,), (), ()))
        )

    def after(self, step: Step, likeliest: int) -> tuple["Onsets", Floats]:
        """Take in a window. Also return what it adds to the diagonal of the oldest one's J.

        The onset of the `likeliest` age stays, since a large change fits no neighbour of its own.
        """
        now = self.born.max(initial=-1) + 1
        age = now - self.born
        is_regular = self.born % 2 ** np.floor(np.log2(np.maximum(age / 4, 1))) == 0
        kept = (age < OLDEST) & (is_regular | (age == likeliest))
        born, absorbed, information, gradient, expected, excess = (
            np.concatenate([each[kept], np.zeros((1, *each.shape[1:]))])
            for each in vars(self).values()
        )
        born[-1], absorbed = now, step.transition @ absorbed
        shown = step.slopes[:, : gradient.shape[1]] - step.slopes @ absorbed
        signature = step.whitener @ shown
        later = Onsets(
            born,
            absorbed + step.gain @ shown,
            information + signature.transpose(0, 2, 1) @ signature,
            gradient + step.innovation @ signature,
            expected + step.expected,
            excess + step.innovation @ step.innovation - step.expected,
        )
        return later, np.sum(signature[0] ** 2, axis=0)

    def log_odds(self, change: Floats) -> float:
        """Return those of a known change at the oldest onset, against none."""
        return float(change @ (self.gradient[0] - self.information[0] @ change / 2))

    def changed(
        self, before: ConditionFilter, change: Floats, doubt: Floats | None = None, onset: int = 0
    ) -> ConditionFilter:
        """Return the filter's state after a change at an onset, known to a covariance `doubt`."""
        moved = np.eye(*self.absorbed.shape[1:]) - self.absorbed[onset]
        added = 0.0 if doubt is None else moved @ doubt @ moved.T
        mean, covariance = before.mean + moved @ change, before.covariance + added
        return replace(before, mean=mean, covariance=covariance)

    @property
    def ages(self) -> Floats:
        """(onsets,), in windows."""
        return np.asarray(self.born[-1] + 1 - self.born)

    @property
    def shown(self) -> Floats:
        """The diagonal of each onset's J for the parts of the condition, and then the force."""
        return self.information.diagonal(axis1=1, axis2=2)[:, 2:]
