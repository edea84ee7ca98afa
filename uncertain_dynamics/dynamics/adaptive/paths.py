"""Lays a posterior out for the compiled rollouts. Sequences are the last index throughout."""

from functools import cached_property

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.adaptive.basis import Basis
from uncertain_dynamics.dynamics.compiled import euler
from uncertain_dynamics.dynamics.compiled.sums import kernel_table, padded
from uncertain_dynamics.dynamics.ranges import REACH


class Paths:
    """The mean `features · weights` of a basis, and `featuresᵀ · covariance · features`."""

    def __init__(self, basis: Basis, weights: Floats, covariance: Floats) -> None:
        self._basis, self._weights, self._covariance = basis, weights.T, covariance
        terms, stretch = basis.terms, np.sqrt(basis.rates)
        (a, c), (b, d) = terms.slopes.sum(axis=1), terms.offsets[:, 0]
        self._tables = euler.Tables(
            np.array([basis.centre, 1 / basis.spread, stretch]),
            padded(abs(terms.slopes).argmax(axis=1)).T.copy(),  # Each factor reads one input.
            padded(np.array([a, b, c, d, terms.absolute])).T.copy(),
            kernel_table(basis.scaled_points * stretch),
            self._padded(self._weights),
        )

    def advance(self, path: Floats, dt: float) -> None:
        """Fill in the velocities of (steps + 1, inputs, sequences), from those at its start."""
        euler.advance(self._tables, path, dt)

    def linearise(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Return the quadratic form and the slopes by velocity, at (steps, inputs, sequences).

        They are (steps, 1, sequences) and (steps, axes, axes, sequences).
        """
        basis, axes = self._basis, len(self._weights)
        form, sums = euler.linearise(self._tables, self._triangle, self._slope_weights, inputs)
        sums = sums.reshape(len(inputs), axes, axes + 1, inputs.shape[2])
        spread = basis.spread[:axes, None]
        scaled = (inputs[:, None, :axes] - basis.centre[:axes, None]) / spread
        slopes = sums[:, :, :axes] + sums[:, :, axes:] * (basis.rates[:axes, None] * scaled)
        return form, slopes * ((abs(scaled) < REACH) / spread)

    def _padded(self, columns: Floats) -> Floats:
        return padded(*np.split(columns, [self._basis.n_terms], axis=-1))

    @cached_property
    def _triangle(self) -> Floats:
        return euler.folded(self._padded(self._padded(self._covariance).T))

    @cached_property
    def _slope_weights(self) -> Floats:
        """A kernel's slope is 2·k²·rate·(p - x). The sum that x multiplies comes last."""
        basis, axes = self._basis, len(self._weights)
        on_terms, on_points = np.split(self._weights[:, None], [basis.n_terms], axis=2)
        first, second = np.pad(basis.terms.slopes[:, :axes], ((0, 0), (0, 1), (0, 0)))
        toward = np.vstack(
            [(basis.rates * basis.scaled_points).T[:axes], -np.ones(len(basis.points))]
        )
        weights = padded(on_terms * first, on_terms * second, 2 * on_points * toward)
        return weights.reshape(axes * (axes + 1), -1)
