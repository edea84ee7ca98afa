"""`watch`: the panel of `run`, for a graph that is running already."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

from uncertain_dynamics.cli.panel import live_panel


def watch(
    namespace: Annotated[str, typer.Option(help="Namespace of the graph.")] = "",
) -> None:
    """Show the advice, the health and the error of a launched graph, until Ctrl-C."""
    from uncertain_dynamics.nodes.graph.description import describe
    from uncertain_dynamics.nodes.main import require_ros

    checked = describe({"namespace": namespace}).namespace
    require_ros()
    from uncertain_dynamics.nodes.graph.observer import observer
    from uncertain_dynamics.nodes.graph.view import GraphView

    for number in (signal.SIGINT, signal.SIGTERM):  # Either must give the terminal back.
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), observer("watch", checked) as node, live_panel() as show:
        view = GraphView(node)
        while True:
            show(view.listen())
