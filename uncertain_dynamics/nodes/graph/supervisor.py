"""Runs the graph as child processes, where `ros2 launch` is absent."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseArray

from uncertain_dynamics import msg
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import RESPAWN_DELAY, Graph, is_worth_respawning
from uncertain_dynamics.nodes.graph.observer import observer
from uncertain_dynamics.nodes.graph.trace import Trace
from uncertain_dynamics.nodes.graph.view import Glance, GraphView
from uncertain_dynamics.nodes.runtime.leaving import STUCK_LEAVING
from uncertain_dynamics.nodes.runtime.links import links_of, unmatched_topics
from uncertain_dynamics.nodes.runtime.run_memory import (
    RUN_VARIABLE,
    hold_replay,
    new_run,
    statuses_left,
)
from uncertain_dynamics.nodes.runtime.shell import LOSSLESS, stamp_of
from uncertain_dynamics.nodes.runtime.status import Status

_INFORMED_STD = 0.5  # A learner that knows nothing of any thruster has no health to draw.
_STOP_TIMEOUT = 15.0  # seconds


def supervise(
    graph: Graph,
    on_progress: Callable[[Glance], None],
    trace: Trace | None,
    log: Callable[[str], None],
) -> tuple[dict[str, Any], list[str]]:
    """Run until the source ends, Ctrl-C or SIGTERM. Return the summary, and each unclean stop.

    Raises InputError if a node dies. Each line that a node prints goes to `log`.
    """
    processes: dict[str, subprocess.Popen[bytes]] = {}
    stop_requests: list[int] = []
    last_words: list[Status] = []

    def is_ours(status: Status) -> bool:
        return status.node in processes and status.process == processes[status.node].pid

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, lambda received, _: stop_requests.append(received))
            stack.callback(signal.signal, number, before)
        folder = stack.enter_context(new_run())
        relays = stack.enter_context(ThreadPoolExecutor(len(graph.nodes)))
        stack.callback(lambda: last_words.extend(statuses_left(folder)))
        stack.callback(_stop, processes)

        def start(name: str) -> None:
            processes[name] = _start(graph, name, folder)
            relays.submit(_relay, processes[name], log)

        hold_replay(folder, trace is not None)
        for name in graph.nodes:
            start(name)
        node = stack.enter_context(observer("run", graph.namespace))
        view = GraphView(node, is_ours)
        if trace is not None:
            _record(node, trace)
        while not stop_requests:
            traced = trace.added if trace else 0
            on_progress(view.listen())
            if view.statuses.keys() == processes.keys():
                heard = view.statuses.values()
                if not unmatched_topics([links_of(node), *(each.links for each in heard)]):
                    hold_replay(folder, False)
                # The last statuses overtake predictions that still wait in their queue.
                if all(each.finished for each in heard) and not (trace and trace.added > traced):
                    break
            for name, process in processes.items():
                if process.poll() is None or stop_requests:
                    continue
                death = f"the {name} node died ({_cause(process.returncode)})"
                if name not in graph.respawned or not is_worth_respawning(process.returncode):
                    raise InputError(death)
                log(f"{death}; starting it again")
                time.sleep(RESPAWN_DELAY)
                start(name)
    view.statuses |= {each.node: each for each in last_words if is_ours(each)}
    # A node that is still loading Python has no handler for SIGTERM yet, and nothing to lose.
    unclean = [
        f"the {name} node did not stop cleanly ({_cause(process.returncode)})"
        for name, process in processes.items()
        if process.returncode not in (0, -signal.SIGTERM, STUCK_LEAVING)
    ]
    return view.summary(), unclean


def _record(node: Any, trace: Trace) -> None:
    def on_prediction(message: Any) -> None:
        if message.ready:
            measured = message.sample.acceleration
            trace.add(stamp_of(message.header.stamp), measured, message.acceleration, message.std)

    def on_decision(message: Any) -> None:
        if message.action != msg.Decision.UNKNOWN:
            trusted = message.probabilities[-1]
            trace.add_advice(stamp_of(message.header.stamp), trusted, message.speed_scale)

    def on_shift(message: Any) -> None:
        if message.source == "learner":
            trace.add_alarm(stamp_of(message.header.stamp))

    def on_health(message: Any) -> None:
        if min(message.effectiveness_std) < _INFORMED_STD:
            shares = zip(message.thrusters, message.effectiveness, strict=True)
            trace.add_health(dict(shares), message.summary)

    def on_places(message: Any) -> None:
        trace.add_places([complex(each.position.x, each.position.y) for each in message.poses])

    node.create_subscription(PoseArray, "replay/places", on_places, LOSSLESS)
    node.create_subscription(msg.Health, "health", on_health, LOSSLESS)
    node.create_subscription(msg.Prediction, "prediction", on_prediction, LOSSLESS)
    node.create_subscription(msg.Decision, "decision", on_decision, LOSSLESS)
    node.create_subscription(msg.Shift, "shift", on_shift, LOSSLESS)


def _start(graph: Graph, name: str, folder: Path) -> "subprocess.Popen[bytes]":
    file = graph.write_parameters(name, folder)
    command = [sys.executable, "-c", "from uncertain_dynamics.nodes.main import main; main()", name]
    command += ["--ros-args", "--params-file", str(file), "-r", f"__ns:={graph.namespace}"]
    # In a session of its own, so that Ctrl-C reaches this process alone and it sets the order.
    return subprocess.Popen(
        command,
        env=os.environ | {RUN_VARIABLE: str(folder), "PYTHONSAFEPATH": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def _relay(process: "subprocess.Popen[bytes]", log: Callable[[str], None]) -> None:
    for line in process.stdout or ():
        log(line.decode(errors="replace").rstrip())


def _stop(processes: dict[str, "subprocess.Popen[bytes]"]) -> None:
    for process in processes.values():
        process.terminate()
    deadline = time.monotonic() + _STOP_TIMEOUT
    for process in processes.values():
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _cause(status: int) -> str:
    return f"killed by {signal.Signals(-status).name}" if status < 0 else f"exit status {status}"
