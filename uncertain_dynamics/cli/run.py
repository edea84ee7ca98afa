"""`run`: the node graph, without `ros2 launch`."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from uncertain_dynamics.cli import common
from uncertain_dynamics.cli.panel import live_panel, named, no_fault
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.fitness import Fitness, fitness_of, grade_of

# These describe a moment, and not a run.
_UNREPORTED = ("played", "length", "paused", "learning_enabled", "action", "speed_scale")
_UNREPORTED_STARTS = ("age.", "checkpoint")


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
    """Start the nodes, show a live panel, and stop when the source ends."""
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
    from uncertain_dynamics.nodes.runtime.run_folder import latest_save

    graph, where_saved = prepare(graph)
    if where_saved:
        common.note(where_saved)
    trace, began = Trace() if plot else None, time.monotonic()
    with live_panel() as show:
        summary, unclean = supervise(graph, show, trace, log=common.note)
    folder = str(graph.nodes["learner"].get("checkpoint_dir", ""))
    save = latest_save(folder) if folder else None
    file = str(save[0]) if save and save[1] <= time.monotonic() - began else None
    fitness = _fitness(summary)
    if as_json:
        grades = {"verdict": fitness and fitness.predict, "fit_to": fitness and fitness._asdict()}
        kept = {
            key: each
            for key, each in summary.items()
            if key not in _UNREPORTED and not key.startswith(_UNREPORTED_STARTS)
        }
        common.show(grades | {"checkpoint": file} | kept, as_json)
        if where_saved:
            common.note(where_saved)
    else:
        lines = {"Verdict": str(fitness or "none, since no 5 s rollout was scored")}
        lines |= {"Faults": _faults(summary), "Model": _model(file, folder)}
        common.show_summary(lines, {"Why": list(_reasons(summary))})
    if plot and trace:
        title = f"{summary.get('source', 'live topics')}, {summary['preset']} preset"
        trace.plot(plot, graph.configuration.velocities, title, summary)
        common.note(f"plot: {plot}")
    elif plot:
        common.note("no plot: the learner never had enough samples to be ready")
    if unclean:
        raise InputError("; ".join(unclean) + "; its log above says why")


def _fitness(summary: dict[str, Any]) -> Fitness | None:
    # A resumed model comes with the score of its last dive.
    if (score := summary.get("rollout_score")) is None or not summary["samples"]:
        return None
    return fitness_of(grade_of(score), summary["needs_motion"], named(summary, "detectable"))


def _faults(summary: dict[str, Any]) -> str:
    if "fault" not in summary:
        return "not known, since the learner never started"
    if fault := summary["fault"]:
        return str(fault)
    ended = f"; alarms that have since ended: {summary['alarms']}" if summary["alarms"] else ""
    return no_fault(summary).text + ended


def _model(file: str | None, folder: str) -> str:
    if file:
        return f"saved as {file}"
    return f"nothing new was saved in {folder}" if folder else "not saved; give --checkpoint-dir"


def _reasons(summary: dict[str, Any]) -> Iterator[str]:
    if _fitness(summary):
        score, error = summary["rollout_score"], summary["rollout_error"]
        worse = " That is worse than holding the velocity." if score > 1 else ""
        yield (
            f"In the model's last minute of free motion, a 5 s prediction had {score:.2f} times "
            f"the error of assuming that nothing changes.{worse}"
        )
        if error is not None:
            yield f"In this run's last minute, it was off by {error:.3f} m/s."
        if names := summary["needs_motion"]:
            yield (
                f"The motion does not yet determine {', '.join(names)}. `evaluate` names the "
                "manoeuvres that would, and any thruster that does nothing."
            )
    elif summary["r2"] is not None:
        yield (
            f"The accelerations were predicted with an R² of {summary['r2']:.2f}. A rollout score "
            "takes the adaptive preset, and timed motion; `evaluate` gives one for any preset."
        )
    if "track_error" in summary:
        yield (
            f"It kept within {1000 * summary['track_error']:.0f} mm RMS of its track, and a copy "
            f"with a frozen model within {1000 * summary['frozen_track_error']:.0f} mm. It took "
            f"{summary['power_over_frozen']:.0%} of the copy's power. After a fault, these figures "
            "count from the fault."
        )
    dropped = ", ".join(f"{count:,} as `{why}`" for why, count in summary["dropped"].items())
    yield f"{summary['samples']:,} samples came in." + (f" Dropped: {dropped}." if dropped else "")
