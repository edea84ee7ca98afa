"""`run`: the node graph, without `ros2 launch`."""

import os
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from uncertain_dynamics.cli import common
from uncertain_dynamics.core.errors import InputError

_LINE_PERIOD = 5.0  # seconds between progress lines, where there is no terminal for a bar
_UNREPORTED = ("played", "length", "paused", "learning_enabled", "action", "speed_scale")


def run(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Logs or folders of them; `simulated`, `simulated-rov` or `dagon`; else live.",
        ),
    ] = None,
    rate: Annotated[
        str | None, typer.Option(help="Multiple of real time (default 20), or `max` for lockstep.")
    ] = None,
    preset: common.Preset = None,
    config: common.Config = None,
    namespace: Annotated[str, typer.Option(help="Namespace of every node and topic.")] = "",
    decision: Annotated[bool | None, typer.Option(help="Start the decision node.")] = None,
    controller: Annotated[bool | None, typer.Option(help="Start the controller node.")] = None,
    checkpoint_dir: Annotated[
        str | None, typer.Option(help="Where to save the models, and to resume them from.")
    ] = None,
    respawn: Annotated[bool | None, typer.Option(help="Start a crashed node again.")] = None,
    seed: common.Seed = None,
    settings: common.Set = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the run into this image file.")] = None,
    as_json: common.Json = False,
) -> None:
    """Start the nodes, show live scores, and stop when the source ends."""
    from uncertain_dynamics.nodes.graph.description import describe
    from uncertain_dynamics.nodes.graph.trace import Trace, prepare_plot
    from uncertain_dynamics.nodes.main import require_ros

    source = os.pathsep.join(sources) if sources else None
    graph = describe(
        {
            "config": config,
            "namespace": namespace,
            "decision": decision,
            "controller": controller,
            "checkpoint_dir": checkpoint_dir,
            "respawn": respawn,
        },
        common.overrides(settings, source=source, rate=rate, preset=preset, seed=seed),
    )
    if plot:
        prepare_plot(plot)
    require_ros()
    from uncertain_dynamics.nodes.graph.preparation import prepare
    from uncertain_dynamics.nodes.graph.supervisor import supervise

    graph, where_saved = prepare(graph)
    if where_saved:
        common.note(where_saved)
    trace, lined_at = Trace() if plot else None, time.monotonic()
    with common.progress_bar() as bar:
        task = bar.add_task("starting", total=None)

        def on_progress(state: dict[str, Any]) -> None:
            nonlocal lined_at
            length, text = state.get("length"), _scores(state)
            played = state.get("played", 0) % ((length or 0) + 1)
            bar.update(task, total=length, completed=played, description=text)
            if bar.disable and state["samples"] and time.monotonic() - lined_at > _LINE_PERIOD:
                lined_at = time.monotonic()
                common.note(f"{played / length:4.0%}  {text}" if length else text)

        summary, unclean = supervise(graph, on_progress, trace, log=common.note)
    common.show({key: each for key, each in summary.items() if key not in _UNREPORTED}, as_json)
    if where_saved:
        common.note(where_saved)
    if plot and trace:
        title = f"{summary.get('source', 'live topics')}, {summary['preset']} preset"
        trace.plot(plot, graph.configuration.velocities, title)
        common.note(f"plot: {plot}")
    elif plot:
        common.note("no plot: the learner never had enough samples to be ready")
    if unclean:
        raise InputError("; ".join(unclean) + "; its log above says why")


def _scores(state: dict[str, Any]) -> str:
    recent = state.get("recent_r2")
    return (
        f"{state['samples']} samples, {state['accepted']} accepted, "
        f"{sum(state['dropped'].values())} dropped"
        + ("" if recent is None else f", recent R² {recent:.2f}")
    )
