"""What launch and `run` do between describing a graph and starting it."""

import time
from contextlib import suppress
from dataclasses import replace

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.description import Graph
from uncertain_dynamics.nodes.graph.observer import observer
from uncertain_dynamics.nodes.runtime.run_folder import (
    how_to_resume,
    needs_run_folder,
    new_run_folder,
)
from uncertain_dynamics.nodes.runtime.status import STATUS_TOPIC, namespace_is_taken

_DISCOVERY = 1.0  # seconds. If DDS takes longer, the replay's nodes give way by themselves.


def prepare(graph: Graph) -> tuple[Graph, str | None]:
    """Refuse a replay beside another graph, and give a live one a folder to save in.

    Returns the graph to start, and what to tell the user about a new folder. The nodes share that
    folder, and find it again when they are respawned.
    """
    if graph.configuration.source and _is_taken(graph.namespace):
        raise InputError(namespace_is_taken(graph.namespace, "a live graph or another replay"))
    if needs_run_folder(graph.configuration):
        with suppress(InputError):  # The learner then tries too, and reports it on /diagnostics.
            saving = new_run_folder(graph.configuration, graph.namespace)
            nodes = {name: parameters | saving for name, parameters in graph.nodes.items()}
            return replace(graph, nodes=nodes), how_to_resume(str(saving["checkpoint_dir"]))
    return graph, None


def _is_taken(namespace: str) -> bool:
    """Look for publishers and not for messages, since a node that compiles sends none."""
    with observer("scout", namespace) as node:
        time.sleep(_DISCOVERY)
        return bool(node.count_publishers(node.resolve_topic_name(STATUS_TOPIC)))
