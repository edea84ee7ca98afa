"""What launch and `run` do between describing a graph and starting it."""

import atexit
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import Graph
from uncertain_dynamics.nodes.graph.observer import observer
from uncertain_dynamics.nodes.runtime.run_folder import (
    how_to_resume,
    needs_run_folder,
    new_run_folder,
)
from uncertain_dynamics.nodes.runtime.shell import listen_to_statuses
from uncertain_dynamics.nodes.runtime.status import STATUS_TOPIC, Status, namespace_is_taken

_DISCOVERY = 1.0  # seconds. If DDS takes longer, the new nodes give way by themselves.


def prepare(graph: Graph) -> tuple[Graph, str | None]:
    """Refuse a graph beside another, and give a live one a folder to save in.

    Returns the graph to start, and what to tell the user about a new folder. The nodes share that
    folder, and find it again when they are respawned.
    """
    if _is_taken(graph):
        raise InputError(namespace_is_taken(graph.namespace, "another graph"))
    if needs_run_folder(graph.configuration):
        with suppress(InputError):  # The learner then tries too, and reports it on /diagnostics.
            saving = new_run_folder(graph.configuration, graph.namespace)
            atexit.register(_remove_if_empty, str(saving["checkpoint_dir"]))
            nodes = {name: parameters | saving for name, parameters in graph.nodes.items()}
            return replace(graph, nodes=nodes), how_to_resume(str(saving["checkpoint_dir"]))
    return graph, None


def _is_taken(graph: Graph) -> bool:
    """A replay gives way to any node, and a live graph to a working twin of one of its own."""
    heard: list[Status] = []
    with observer("scout", graph.namespace) as node:
        if graph.configuration.source:  # Publishers count, since a node that compiles is silent.
            time.sleep(_DISCOVERY)
            return bool(node.count_publishers(node.resolve_topic_name(STATUS_TOPIC)))
        listen_to_statuses(node, heard.append, past=False)  # The last run may still be leaving.
        until = time.monotonic() + _DISCOVERY
        while time.monotonic() < until:
            node.executor.spin_once(timeout_sec=0.05)
    return any(each.node in graph.nodes and not each.replaying for each in heard)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        Path(folder).rmdir()
