"""Checks of the install. They must run on a broken one, so heavy imports come late."""

import os
import platform
from collections.abc import Iterator
from importlib import import_module

from uncertain_dynamics import __version__
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import unmet
from uncertain_dynamics.core.paths import PACKAGE, share_directory
from uncertain_dynamics.nodes.doctor.result import CheckResult
from uncertain_dynamics.nodes.main import require_ros

_EXTRAS = {"logs": "autopilot and MATLAB 7.3 logs", "plots": "figures"}
_STANDARD = ("diagnostic_msgs.msg", "nav_msgs.msg", "sensor_msgs.msg", "std_srvs.srv")


def check_ros(needed: bool) -> CheckResult:
    """Check rclpy, and that every message is built. The offline commands need neither."""
    try:
        require_ros()
    except InputError as error:
        return CheckResult("problem" if needed else "warning", str(error))
    from rclpy.type_support import check_for_type_support
    from rclpy.utilities import get_rmw_implementation_identifier

    try:
        for module in _STANDARD:
            import_module(module)
        for kind in ("msg", "srv"):
            for file in (share_directory() / kind).glob(f"*.{kind}"):
                check_for_type_support(getattr(import_module(f"{PACKAGE}.{kind}"), file.stem))
    except Exception as error:  # rosidl has errors of its own for a missing library.
        cure = "run rosdep, then build and source this package again"
        return CheckResult("problem", f"a message type cannot be loaded ({error}); {cure}")
    middleware, domain = get_rmw_implementation_identifier(), os.getenv("ROS_DOMAIN_ID") or 0
    return CheckResult("ok", f"ROS 2 and the messages load, with {middleware} in domain {domain}")


def check_install() -> Iterator[CheckResult]:
    """Check the libraries' versions, and that compiled code can be cached."""
    if lacking := _lacking(None):
        yield CheckResult("problem", f"the package needs {lacking}")
    else:
        python = platform.python_version()
        yield CheckResult("ok", f"{PACKAGE} {__version__} has what it needs, on Python {python}")
    for extra, purpose in _EXTRAS.items():
        if lacking := _lacking(extra):
            yield CheckResult("warning", f"{purpose} need {lacking}")
    try:
        from uncertain_dynamics.core.compiler import cache_folder
        from uncertain_dynamics.dynamics.learner import DynamicsLearner
    except Exception as error:  # A library of the wrong version can raise anything.
        cure = "install the package's dependencies again, as docs/install.md says"
        yield CheckResult("problem", f"the learner cannot be imported ({error!r}); {cure}")
        return
    if folder := cache_folder(DynamicsLearner.rollout):
        yield CheckResult("ok", f"compiled code can be cached, as in {folder}")
    else:
        cure = "set NUMBA_CACHE_DIR to a writable folder"
        yield CheckResult(
            "warning", f"compiled code cannot be cached, so every start is slow; {cure}"
        )


def _lacking(extra: str | None) -> str:
    found = list(unmet(extra))
    present = ", ".join(f"{each} (found {version or 'none'})" for each, version in found)
    wanted = " ".join(f"'{each.name}{each.specifier}'" for each, _ in found)
    return f"{present}; pip install {wanted}" if found else ""
