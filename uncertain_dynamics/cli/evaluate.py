"""`evaluate`: offline learning, scored on the end of a recording."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uncertain_dynamics.cli import common

if TYPE_CHECKING:
    from uncertain_dynamics.configuration import Configuration
    from uncertain_dynamics.evaluation.dynamics.offline import Evaluation
    from uncertain_dynamics.recordings.dataset import Dataset


def evaluate(
    source: common.Source,
    preset: common.Preset = None,
    config: common.Config = None,
    seed: common.Seed = None,
    settings: common.Set = None,
    hold_out: Annotated[
        float, typer.Option(metavar="FRACTION", help="The share at the end that is only scored.")
    ] = 0.2,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report and learner.ckpt here.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Learn the first 80% of a recording in order, and score the model on the last 20%."""
    from uncertain_dynamics.configuration import load_configuration
    from uncertain_dynamics.evaluation.dynamics import offline
    from uncertain_dynamics.evaluation.report import finite

    flags = common.overrides(settings, preset=preset, seed=seed)
    data, configuration, facts = read_source(source, load_configuration(config, flags))
    folder = common.output_folder(out, source, config) if out else None
    with common.progress_bar() as bar:
        task = bar.add_task("learning", total=1)
        evaluation = offline.evaluate(
            data, configuration, lambda done: bar.update(task, completed=done), hold_out
        )
    heading = {"source": facts["source"], "preset": configuration.learner.preset}
    result = finite(heading | evaluation.summary() | facts)
    if folder:
        _write(folder, evaluation, configuration, result)
    common.show(result, as_json)


def read_source(
    source: str, given: "Configuration"
) -> tuple["Dataset", "Configuration", dict[str, Any]]:
    """Return the samples, the settled configuration, and `source`, `samples` and `dropped`."""
    from uncertain_dynamics.recordings.dataset import read_dataset
    from uncertain_dynamics.recordings.source import open_source

    recording, configuration = open_source(source, given)
    data, dropped = read_dataset(recording, configuration)
    for line in recording.notes:
        common.note(line)
    facts = {"source": recording.name, "samples": len(data), "dropped": dict(dropped)}
    return data, configuration, facts


def _write(
    out: Any, evaluation: "Evaluation", configuration: "Configuration", result: dict[str, Any]
) -> None:
    from uncertain_dynamics.evaluation.dynamics.tables import evaluation_tables
    from uncertain_dynamics.evaluation.report import ResultsPage

    out.write_model("learner.ckpt", evaluation.learner.to_bytes())
    pictures = []
    if find_spec("matplotlib"):
        from uncertain_dynamics.evaluation.dynamics.figures import evaluation_pictures

        pictures = evaluation_pictures(evaluation, configuration.velocities)
    else:
        common.note("the report has no figures; install this package with its [plots] extra")
    facts = result | {"seed": configuration.seed, "velocities": list(configuration.velocities)}
    tables = evaluation_tables(evaluation, configuration.velocities)
    page = ResultsPage(f"Evaluation of {result['source']}", facts, tables, pictures).write(out)
    common.note(f"report: {page}")
