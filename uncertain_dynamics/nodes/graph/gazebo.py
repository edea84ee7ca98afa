"""The command that starts the installed Gazebo. Jazzy has gz-sim 8, and Kilted 9."""

import re
import subprocess

from uncertain_dynamics.core.errors import InputError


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
