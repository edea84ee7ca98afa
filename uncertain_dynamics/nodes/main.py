"""The process of one node: `uncertain-dynamics-node NAME [--ros-args ...]`."""

import os
import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any

from uncertain_dynamics.core.errors import InputError

REFUSED = 2  # exit status for a user's mistake
_TOO_OLD = ("foxy", "galactic", "humble", "iron")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def require_ros() -> None:
    """Make rclpy and the messages usable with no sourced environment, or say what is missing."""
    if (Path(sys.prefix) / "share" / "ament_index").is_dir():
        os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
    if (distribution := os.getenv("ROS_DISTRO", "")) in _TOO_OLD:
        raise InputError(
            f"ROS 2 {distribution.title()} is not supported, since its rclpy lacks what the nodes "
            "use; they need Jazzy or later, but `evaluate` works on bags from any"
        )
    try:
        import_module("rclpy")
        import_module("uncertain_dynamics.msg")
    except ImportError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the nodes need ROS 2 ({cause}); source a distribution and this package's colcon "
            "install, or run `make setup`"
        ) from None


def start_ros(args: list[str] | None = None, context: Any = None) -> None:
    """Initialise rclpy with `args`, or with those of the command line."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    try:
        # rclpy's own handlers would end the context in the middle of a callback.
        rclpy.init(args=args, context=context, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        if "initialize logging" in cause:
            cure = "set ROS_HOME to a folder that can be written"
            raise InputError(f"ROS cannot keep its log ({cause}); {cure}") from None
        raise InputError(f"bad ROS arguments: {cause}") from None


def main() -> None:
    """Run the node until Ctrl-C or SIGTERM. A user's mistake ends it with one line."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))  # Nothing is worth keeping yet.
    # The models are tiny, and thread pools only slow them.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # A training thread must hand back the GIL sooner than the default 5 ms.
    sys.setswitchinterval(0.0002)
    name, status = sys.argv[1] if len(sys.argv) > 1 else "", 1
    try:
        require_ros()
        status = _spin(name)
    except InputError as error:
        print(f"{name}: {error}", file=sys.stderr)
        status = REFUSED
    except MemoryError:
        print(f"{name}: out of memory; use a smaller model or buffer", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    # Python's own exit would wait for a training that is still running.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _spin(name: str) -> int:
    import rclpy
    from rclpy.executors import SingleThreadedExecutor

    from uncertain_dynamics.configuration import NODE_NAMES
    from uncertain_dynamics.nodes.runtime.run_memory import stop_with_run

    if name not in NODE_NAMES:
        raise InputError(f"not a node; give one of {', '.join(NODE_NAMES)}")
    stop_with_run()
    start_ros()
    shell = getattr(import_module(f"uncertain_dynamics.nodes.{name}"), f"{name.title()}Node")()
    running = True

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal running
        running = False

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    # Under MultiThreadedExecutor a message takes a hundred times longer.
    executor = SingleThreadedExecutor()
    executor.add_node(shell.node)
    try:
        while running:
            executor.spin_once()  # The status timer wakes it.
    finally:
        shell.close()
        executor.shutdown()  # Left to the garbage collector, it can print a traceback.
    rclpy.shutdown()
    return int(shell.exit_status)


if __name__ == "__main__":
    main()
