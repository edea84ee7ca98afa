"""`tune`: search for the learner's settings, and write them as a parameter file."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
import yaml

from uncertain_dynamics.cli import common
from uncertain_dynamics.cli.reproduce import Jobs, Scheduler, counting
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require
from uncertain_dynamics.core.outputs import require_replaceable, write_result
from uncertain_dynamics.core.paths import user_path

if TYPE_CHECKING:
    from uncertain_dynamics.configuration import Configuration

_USUAL_PRESET = "threshold"
_HEADING = "# Written by `uncertain-dynamics tune`, for config:= or --config.\n"


def tune(
    sources: common.Sources,
    preset: Annotated[
        str | None, typer.Option(help=f"The preset to tune; else the file's, or {_USUAL_PRESET}.")
    ] = None,
    config: common.Config = None,
    seed: common.Seed = None,
    settings: common.Set = None,
    trials: Annotated[int, typer.Option(help="Trials in all, earlier ones included.")] = 60,
    selection: Annotated[
        bool, typer.Option("--selection", help="Tune the preset's p or t as well.")
    ] = False,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The parameter file to write, or its folder.")
    ] = Path("tuned.yaml"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: common.Json = False,
) -> None:
    """Search for the settings with the lowest cumulative MSE on validation rows."""
    common.require_positive(trials=trials, jobs=jobs)
    require("optuna", "tune", "studies")
    from uncertain_dynamics.evaluation.report import finite
    from uncertain_dynamics.evaluation.studies.protocol import Run, split
    from uncertain_dynamics.evaluation.studies.tuning import Search
    from uncertain_dynamics.evaluation.studies.workers import open_workers

    given = common.configured(config, settings, preset=preset, seed=seed)
    unnamed = "preset" not in given.learner.model_fields_set
    if unnamed:
        given = common.configured(config, settings, preset=_USUAL_PRESET, seed=seed)
    file = out / "tuned.yaml" if out.is_dir() or not out.suffix else out
    # A parameter file is never taken for a log, so it may lie among the source's files.
    file = common.output_folder(file.parent, "tune", config).file(file.name)
    require_replaceable(file, "tune")
    log, _, facts, _ = common.read_source(sources, given)
    train, validation, _ = split(log.table)
    if not train.acceleration.std(axis=0).any():
        raise InputError(
            f"the accelerations in {facts['source']} never vary; give a recording with motion"
        )
    start = Run(given.learner.preset, given.learner, given.seed)
    search = Search(start, train, validation, selection, file.with_name(f"{file.name}.journal"))
    with open_workers(jobs, scheduler) as workers, counting("trials") as on_progress:
        tuning = search.run(trials, workers, on_progress)
    write_result(file, _parameter_file(given, tuning.best).encode(), "tune")
    if unnamed:
        common.note(f"tuned {_USUAL_PRESET}; compare it with the default preset by `evaluate`")
    result = facts | {"preset": start.method} | asdict(tuning) | {"file": str(file)}
    common.show(finite(result), as_json)


def _parameter_file(given: "Configuration", best: dict[str, Any]) -> str:
    """Return what the user set, with the tuned values over it, to be used from any folder."""
    from uncertain_dynamics.configuration import flattened, nested

    values = dict(flattened(given.model_dump(mode="json", exclude_unset=True)))
    values["message_files"] = [str(user_path(name).absolute()) for name in given.message_files]
    values |= flattened({"preset": given.learner.preset, **best}, "learner.")
    # ROS cannot hold an empty list.
    values = nested({name: value for name, value in values.items() if value != []})
    document = yaml.safe_dump({"/**": {"ros__parameters": values}})
    return _HEADING + document
