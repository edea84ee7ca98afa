"""What can change all at once, and by how much. Each cause is a prior δ = L · N(0, I)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.faults.condition import CURRENT, ConditionFilter
from uncertain_dynamics.dynamics.faults.onsets import Onsets
from uncertain_dynamics.dynamics.model.terms import Layout
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY

USUAL_CHANGE, _USUAL_BUOYANCY, _USUAL_CURRENT = 0.5, 0.3, 0.1  # share, m/s², m/s
_REVERSAL, _USUAL_FOULING = 2.0, 1.0  # of a thrust, and of the drag
_USUAL_FORCE = 0.3  # scales per second
_USUAL_PAYLOAD = 0.25, 0.2, 0.1  # of the mobility: on all axes, on the linear ones, and on each
_LEAST_SHOWN = 2.0  # J of an axis's drag in a window. Noise alone gives less than 1.


class Cause(NamedTuple):
    """One kind of change.

    Attributes:
        log_odds: In its favour, before any evidence.
        least_factor: On each part that it changes. With less, something holds the vehicle.
        feedback: The log odds that an autopilot lends it for each window and axis. Its commands
            cancel what disturbs it, and so seem to do too little on every axis.
    """

    name: str
    log_odds: float = 0.0
    least_factor: float = -np.inf
    feedback: float = 0.0


HARMLESS = ("current", "force")  # no fault of the vehicle
COMMON_CAUSES = (
    Cause("supply", -1.0, least_factor=0.4, feedback=0.02),  # It would tie with a lone thruster.
    Cause("inertia", least_factor=0.4, feedback=0.02),
    *[Cause("drag", least_factor=0.0, feedback=0.02)] * 2,  # fouling, and a tow
    Cause("buoyancy"),
    *map(Cause, HARMLESS),
)


def causes_of(layout: Layout) -> list[Cause]:
    """Return one for each thruster, and then the common ones."""
    return [*[Cause("thruster")] * layout.n_thrusters, *COMMON_CAUSES]


def priors(
    onsets: Onsets, before: ConditionFilter, velocity_scale: Floats, is_reversed: NDArray[np.bool_]
) -> Floats:
    """Return each cause's L at each onset, (onsets, causes, components, ranks)."""
    layout, lasting = before.layout, before.lasting
    count, axes = layout.n_thrusters, layout.n_velocities
    roots = np.zeros((len(onsets.born), count + len(COMMON_CAUSES), lasting + axes, axes + 1))
    thrusts, parts = slice(2, 2 + count), slice(2, lasting)
    supply, inertia, fouling, tow, buoyancy, current, force = roots.swapaxes(0, 1)[count:]

    sizes = np.where(is_reversed, _REVERSAL, USUAL_CHANGE)
    roots[:, :count, thrusts, 0] = sizes[..., None] * np.eye(count)
    supply[:, thrusts, 0] = USUAL_CHANGE * before.condition[:count] * (count > 1)
    linear, (every, some, each) = layout.places[0].sum(axis=1), np.square(_USUAL_PAYLOAD)
    payload = every + some * np.outer(linear, linear) + each * np.eye(axes)
    inertia[:, parts][:, layout.mobility, :axes] = np.linalg.cholesky(payload)
    fouling[:, parts][:, layout.drag, axes] = _USUAL_FOULING
    # A tow shows only on an axis that moves by more than its sensor's noise.
    is_shown = onsets.shown[:, layout.drag] > _LEAST_SHOWN * onsets.ages[:, None]
    tow[:, parts][:, layout.drag, :axes] = USUAL_CHANGE * is_shown[..., None] * np.eye(axes)
    buoyancy[:, lasting + BUOYANCY, 0] = _USUAL_BUOYANCY
    current[:, CURRENT, :2] = _USUAL_CURRENT * np.eye(2)
    force[:, lasting:, :axes] = np.diag(_USUAL_FORCE * velocity_scale)
    # Roll and pitch are too quick to show a tow's drag on them. But drag acts off the centre of
    # mass, and so any change of it tilts the hull like a force.
    tilts = [slot for slot in layout.slots[3:5] if slot >= 0]
    fouling[..., tilts] = tow[..., tilts] = force[..., tilts]
    return roots


def seems_reversed(onsets: Onsets, layout: Layout) -> NDArray[np.bool_]:
    """Tell which thrusters get a wider prior, (onsets, thrusters).

    A reversal's errors are so wild that each window keeps under half of its weight. With the
    usual prior, they would never add up to so large a change.
    """
    thrusts = np.s_[:, : layout.n_thrusters]
    likeliest = onsets.gradient[:, 2:][thrusts] / (onsets.shown[thrusts] + 1e-9)
    is_wild = onsets.expected < onsets.ages * layout.n_velocities / 2
    return np.asarray(is_wild[:, None] & (abs(likeliest) > _REVERSAL - USUAL_CHANGE))
