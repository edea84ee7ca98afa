"""A model's coefficients as tables of the report."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from uncertain_dynamics.dynamics.export.coefficients import Coefficients, Estimate
from uncertain_dynamics.evaluation.report import Table, Undetermined
from uncertain_dynamics.signals.settings import LINEAR

# Of the inertia, and of the linear and the quadratic drag.
_LINEAR_UNITS, _ANGULAR_UNITS = ("kg", "N s/m", "N s²/m²"), ("kg m²", "N m s", "N m s²")
_MEANINGS = ("inertia with added mass", "linear drag", "quadratic drag")


def coefficient_tables(coefficients: Coefficients) -> list[Table]:
    """Return the drag, the thrusters and the current for the page, and every term for a file."""
    drag = [
        {"axis": each.axis, "speed": each.speed, "explained": coefficients.explained[each.axis]}
        | _columns({"drag": each.rate, "under_way": each.under_way})
        for each in coefficients.damping
    ]
    effects = [
        {"thruster": each.name, "command": command} | _columns(effect, "d{}/dt")
        for each in coefficients.thrusters
        for command, effect in zip(each.commands, (each.astern, each.ahead), strict=True)
    ]
    responses = [
        {"thruster": each.name} | _columns(each.response)
        for each in coefficients.thrusters
        if each.response
    ]
    explained = ", ".join(f"{x:.0%} on {axis}" for axis, x in coefficients.explained_in_si.items())
    return [
        Table(
            "physical_coefficients",
            _in_si_units(coefficients),
            "The healthy vehicle in SI units, under Fossen's names and signs. With the geometry, "
            f"the thrust curves and the buoyancy, they explain the motion to {explained}.",
        ),
        Table(
            "drag",
            drag,
            "The healthy vehicle's drag per unit of inertia and of speed, in 1/s, at this speed "
            "in m/s or rad/s, with the other axes still. 'under way' is the same while it cruises "
            "ahead, with the lift of hull and fins. 'explained' is the share of the motion that "
            "the physical terms explain without the kernel. Error bars are one standard deviation. "
            "In all tables, a value in brackets is undetermined.",
        ),
        Table(
            "thruster_effects",
            effects,
            "The acceleration from rest, in m/s² or rad/s², under a large command astern and one "
            "ahead. An effect that cannot be told from 0 is undetermined.",
        ),
        Table(
            "thruster_responses",
            responses,
            "Lag and delay are in seconds, and sudden steps of the command settle them. Neutral "
            "and dead band are in the command's unit. A slow sweep through its whole range "
            "settles these and the curve.",
        ),
        Table(
            "current",
            [_columns(coefficients.current)] if coefficients.current else [],
            "That of the learnt dive when learning stopped, in the world frame, in m/s. The "
            "figure of health has that of the scored part.",
        ),
        Table("terms", [asdict(term) for term in coefficients.terms]),
    ]


def _in_si_units(coefficients: Coefficients) -> list[dict[str, Any]]:
    quantities = [
        {"axis": axis, "quantity": meaning, "unit": unit}
        for axis in coefficients.explained_in_si
        for meaning, unit in zip(
            _MEANINGS, _LINEAR_UNITS if axis in LINEAR else _ANGULAR_UNITS, strict=True
        )
    ]
    return [
        quantity | {"name": name} | _columns({"value": estimate})
        for quantity, (name, estimate) in zip(quantities, coefficients.fossen.items(), strict=True)
    ]


def _columns(estimates: Mapping[str, Estimate], heading: str = "{}") -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, estimate in estimates.items():
        value = estimate.value
        columns[heading.format(name)] = value if estimate.determined else Undetermined(value)
        columns[f"{heading.format(name)}_std"] = estimate.std
    undetermined = [name for name, estimate in estimates.items() if not estimate.determined]
    return columns | {"undetermined": ", ".join(undetermined)}
