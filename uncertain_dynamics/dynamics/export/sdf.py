"""A model's twin for Gazebo 8, in SDF: one hull with added mass, drag, buoyancy and thrusters."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.export.coefficients import Names, in_si_units, rigid_body_of
from uncertain_dynamics.dynamics.export.rigid_body import RigidBody
from uncertain_dynamics.dynamics.fitting.posterior import Posterior
from uncertain_dynamics.dynamics.fitting.ties import thrusts
from uncertain_dynamics.dynamics.model.actuators import LOG_LAG, OFFSET
from uncertain_dynamics.dynamics.model.terms import AXES, Kind

_NAME, _DENSITY, _GRAVITY = "auv", 1000.0, 9.8  # Gazebo's own defaults
_RIGID_SHARE = 2 / 3  # of the least inertia of its kind; the rest is added mass
_PROPELLER_SHARE = 1e-6  # of the hull's inertia
_HELD = 5.0  # 1/s, the damping of an axis that was not modelled, and its righting's frequency
_WELL_KNOWN = 0.3  # an inertia's relative error
_TABLE = np.linspace(-1, 1, 9)  # scales


class Twin(NamedTuple):
    """The file's text, and what it assumes. Its first comment says that too."""

    text: str
    notes: list[str]


def to_sdf(posterior: Posterior, names: Names, frame: str | None) -> Twin:
    """Return the healthy vehicle, whose axes are those of `frame`, with z up."""
    body = _checked_body(posterior, names)
    layout, up = body.model.layout, np.array([1, -1, -1]) if frame == "frd" else np.ones(3)
    is_modelled = layout.slots >= 0
    inertia, linear, quadratic = (
        np.where(is_modelled, each[0, layout.slots], np.nan)
        for each in (body.inertia, body.linear_drag, body.quadratic_drag)
    )
    squares = np.repeat([1.0, body.size**2], 3)
    inertia = np.where(is_modelled, inertia, np.nanmean(inertia / squares) * squares)
    linear, quadratic = np.where(is_modelled, linear, _HELD * inertia), np.nan_to_num(quadratic)
    mass, moment = _RIGID_SHARE * inertia.reshape(2, 3).min(axis=1)
    lift, righting = _hydrostatics(body, inertia)
    displaced = mass + up[2] * lift / _GRAVITY
    side = (displaced / _DENSITY) ** (1 / 3)

    root = Element("sdf", version="1.10")
    model = _add(root, "model", {"name": _NAME})
    hull = _add(model, "link", {"name": "hull"})
    added = inertia - np.repeat([mass, moment], 3)
    _add(
        _inertial(hull, mass, moment),
        "fluid_added_mass",
        **dict(zip(("xx", "yy", "zz", "pp", "qq", "rr"), added, strict=True)),
    )
    for kind, height in (("collision", righting / (displaced * _GRAVITY)), ("visual", 0)):
        shape = _add(hull, kind, {"name": kind}, pose=[0, 0, height, 0, 0, 0])
        _add(_add(shape, "geometry"), "box", size=[side] * 3)
    drags: dict[str, float] = {}
    for force, axis, one, other in zip("xyzkmn", "UVWPQR", linear, quadratic, strict=True):
        drags |= {f"{force}{axis}": 0 - one, f"{force}{axis}abs{axis}": 0 - other}
    _plugin(model, "hydrodynamics", link_name="hull", **drags)
    _plugin(model, "odometry-publisher", dimensions=3, odom_publish_frequency=25)

    links = _link_names(body, names)
    for link, push in zip(links, layout.pushes.values(), strict=True):
        # A lever that tilts the hull on an axis that was not modelled is left out.
        position = up * push.position * [1, 1, is_modelled[3:5].any()]
        propeller = _add(model, "link", {"name": link}, pose=[*position, 0, 0, 0])
        _inertial(propeller, _PROPELLER_SHARE * mass, _PROPELLER_SHARE * moment)
        joint = {"name": f"{link}_joint", "type": "revolute"}
        _add(
            _add(model, "joint", joint, parent="hull", child=link), "axis", xyz=up * push.direction
        )
        most = 10 * body.newtons[push.thruster]  # The plugin's own limit is 1000 N.
        _plugin(
            model,
            "thruster",
            namespace=_NAME,
            joint_name=joint["name"],
            thrust_coefficient=0.5,
            propeller_diameter=side / 3,
            velocity_control="true",
            max_thrust_cmd=most,
            min_thrust_cmd=-most,
        )

    notes = [
        f"Motion shows only the sum of mass and added mass. The mass is taken as {mass:.3g} kg.",
        f"The world needs gravity, and the Buoyancy plugin with a density of {_DENSITY:g} kg/m³.",
        *_assumptions(body, names, frame),
        *_commands(body, names, links),
    ]
    lines = [
        textwrap.fill(note, 96, initial_indent="  ", subsequent_indent="    ") for note in notes
    ]
    comment = re.sub("-(?=-)", "- ", "\n".join(["A vehicle learnt by uncertain_dynamics.", *lines]))
    root.insert(0, ElementTree.Comment(f" {comment}\n  "))
    ElementTree.indent(root)
    return Twin(f'<?xml version="1.0"?>\n{ElementTree.tostring(root, "unicode")}\n', notes)


def _checked_body(posterior: Posterior, names: Names) -> RigidBody:
    layout, cure = posterior.model.layout, "state it, and pass that file as --config"
    if not any(each.rated for each in layout.geometry):
        raise InputError(f"a Gazebo model needs `geometry` with one `rated` force; {cure}")
    for push in layout.pushes.values():
        for key in ("direction", "position"):
            if np.isnan(getattr(push, key)).any():
                name = names["thrusters"][push.thruster]
                raise InputError(f"a Gazebo model needs geometry.{name}.{key}; {cure}")
    body = rigid_body_of(posterior)
    if body and (denied := list(body.contradictions(names["thrusters"]))):
        raise InputError(f"the motion contradicts {'. '.join(denied)}. Correct it in --config")
    if not (body and body.has_scale):
        raise InputError("the motion does not show what a `rated` thruster does; rate another")
    return body


def _hydrostatics(body: RigidBody, inertia: Floats) -> tuple[float, float]:
    """Return the net force along z, and the righting moment for each radian of tilt."""
    model, (heave, roll, pitch) = body.model, body.model.layout.slots[2:5]
    kinds = model.layout.kinds
    forces = model.equations.weights[:, : kinds.shape[1]] * body.inertia[0, :, None]
    lift = forces[heave, kinds[heave] == Kind.BIAS].sum() if heave >= 0 else 0.0
    tilts = [(axis, sign) for axis, sign in ((roll, -1), (pitch, 1)) if axis >= 0]
    # An inertia that was only guessed gives a guessed moment.
    tilts.sort(key=lambda tilt: body.tolerance[tilt[0]])
    moments = [sign * forces[axis, kinds[axis] == Kind.RESTORING].sum() for axis, sign in tilts]
    return float(lift), float(moments[0] if moments else _HELD**2 * inertia[3:5].min())


def _assumptions(body: RigidBody, names: Names, frame: str | None) -> Iterator[str]:
    axes = body.model.layout.axes or ()
    if missing := [axis for axis in AXES if axis not in axes]:
        yield f"Not modelled, and so held still by strong damping: {', '.join(missing)}."
    if vague := [
        axis for axis, error in zip(axes, body.tolerance, strict=True) if error > _WELL_KNOWN
    ]:
        yield f"No rated thruster shows the inertia of {', '.join(vague)}, so its size is a guess."
    growths = zip(axes, in_si_units(body, body.quadratic_drag), strict=True)
    if slow := [axis for axis, drag in growths if not drag.determined]:
        yield f"The quadratic drag of {', '.join(slow)} is undetermined. Keep to the speeds flown."
    if frame not in ("flu", "frd"):
        yield "The log's z is taken to point up. If it points down, state `frame: frd` in --config."
    yield "The current, any context, and the model's other terms and kernel are left out."


def _commands(body: RigidBody, names: Names, links: list[str]) -> Iterator[str]:
    model, layout = body.model, body.model.layout
    commands = model.neutral + np.outer(_TABLE, model.input_scale[: layout.n_thrusters])
    forces = np.array([thrusts(model, each) for each in commands]) * body.newtons
    delays = model.actuators[OFFSET] + np.exp(model.actuators[LOG_LAG])
    quoted = [json.dumps(name) for name in names["thrusters"]]
    for link, (index, part, *_) in zip(links, layout.pushes.values(), strict=True):
        pairs = zip(commands[:, index], forces[:, index], strict=True)
        yield (
            f"/model/{_NAME}/joint/{link}_joint/cmd_thrust takes newtons, and acts at once. "
            f"For {quoted[index]}, send it {delays[index]:.2f} s late what these (command, force) "
            f"give: {', '.join(f'({at:.4g}, {force:.3g})' for at, force in pairs)}"
            + (f", times {part}({quoted[layout.steering[index]]})." if part else ".")
        )


def _link_names(body: RigidBody, names: Names) -> list[str]:
    """Return a different one for each push, that SDF, Gazebo and ROS all accept in a topic."""
    links = ["hull", "world"]
    for push in body.model.layout.pushes.values():
        name = "_".join(
            re.findall("[A-Za-z0-9]+", f"{names['thrusters'][push.thruster]} {push.part}")
        )
        while not name[:1].isalpha() or name in links or name.endswith("_joint"):
            name = f"thruster_{name}_{len(links) - 2}".replace("__", "_")
        links.append(name)
    return links[2:]


def _add(
    parent: Element, tag: str, attributes: dict[str, str] | None = None, /, **children: Any
) -> Element:
    element = ElementTree.SubElement(parent, tag, attributes or {})
    for name, value in children.items():
        text = (
            value if isinstance(value, str) else " ".join(f"{x + 0:.6g}" for x in np.ravel(value))
        )
        ElementTree.SubElement(element, name).text = text
    return element


def _inertial(link: Element, mass: float, moment: float) -> Element:
    inertial = _add(link, "inertial", mass=mass)
    _add(inertial, "inertia", ixx=moment, iyy=moment, izz=moment)
    return inertial


def _plugin(model: Element, system: str, /, **settings: Any) -> None:
    name = f"gz::sim::systems::{system.title().replace('-', '')}"
    _add(model, "plugin", {"filename": f"gz-sim-{system}-system", "name": name}, **settings)
