"""What starts the installed Gazebo. Jazzy has gz-sim 8, and Kilted 9."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import yaml

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.yaml_text import read_yaml

_BUOYANCY = """<plugin filename="gz-sim-buoyancy-system" name="gz::sim::systems::Buoyancy">
  <uniform_fluid_density>1000</uniform_fluid_density>
</plugin>"""


def server_command(world: str) -> list[str]:
    """Return the command line that runs `world` without a window."""
    try:
        listing = subprocess.run(["gz", "sim", "--versions"], capture_output=True, text=True).stdout
    except OSError:
        listing = ""
    if not (majors := re.findall(r"^(\d+)\.\d+\.\d+", listing, re.MULTILINE)):
        raise InputError("`gz sim` is not installed; install and source ros-$ROS_DISTRO-ros-gz")
    # gz runs the newest. From 10 on, time would start before the vehicle exists.
    waiting = ["--wait-for-assets"] if max(map(int, majors)) >= 10 else []
    return ["gz", "sim", "-s", "-r", *waiting, world]


def with_vehicle(world: Path, bridge: Path, vehicle: Path, folder: Path) -> tuple[Path, Path]:
    """Write to `folder` the world and the bridge for an exported vehicle, and return them."""
    model, scene = _element(vehicle, "model"), _element(world, "world")
    for child in scene.findall("*"):
        if child.tag == "gravity" or (child.tag, child.get("name")) == ("model", model.get("name")):
            scene.remove(child)  # The default gravity is the one that it was exported for.
    if scene.find("plugin[@name='gz::sim::systems::Buoyancy']") is None:
        scene.append(ElementTree.fromstring(_BUOYANCY))
    scene.append(model)
    root = ElementTree.Element("sdf", version="1.10")
    root.append(scene)
    ElementTree.ElementTree(root).write(folder / "world.sdf", "utf-8")

    entries = [each for each in read_yaml(bridge) if "/cmd_thrust" not in str(each)]
    entries += [
        {
            "ros_topic_name": f"thrusters/{(joint.text or '').removesuffix('_joint')}",
            "gz_topic_name": f"/model/{model.get('name')}/joint/{joint.text}/cmd_thrust",
            "ros_type_name": "std_msgs/msg/Float64",
            "gz_type_name": "gz.msgs.Double",
            "direction": "ROS_TO_GZ",
        }
        for joint in model.findall("plugin[@name='gz::sim::systems::Thruster']/joint_name")
    ]
    (folder / "bridge.yaml").write_text(yaml.safe_dump(entries))
    return folder / "world.sdf", folder / "bridge.yaml"


def _element(file: Path, tag: str) -> ElementTree.Element:
    try:
        found = ElementTree.parse(file).find(tag)
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read {file} as SDF: {error}") from None
    if found is None:
        raise InputError(f"{file} has no <{tag}> at its top")
    return found
