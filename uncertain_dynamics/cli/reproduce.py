"""`reproduce`: the papers' studies, on their data or on the user's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.progress import TimeRemainingColumn

from uncertain_dynamics.cli import common
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.extras import require

if TYPE_CHECKING:
    from uncertain_dynamics.evaluation.studies.runner import OnProgress

# Named here, so that `--help` loads no numerical library.
RECORDED_STUDIES = (
    "comparison",
    "first-comparison",
    "riro-p",
    "percentiles",
    "threshold-t",
    "buffer-size",
)
_NAMES = ", ".join((*RECORDED_STUDIES, "sine", "rotating-boundary"))

Jobs = Annotated[int | None, typer.Option(help="Local processes; one per core by default.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
]


def reproduce(
    study: Annotated[str, typer.Argument(help=f"One of {_NAMES}.")],
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="A log, a bag, a folder or `simulated`; else `dagon`."),
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(help="Seeds per method: 3, or 10 for rotating-boundary.")
    ] = None,
    methods: Annotated[
        str | None, typer.Option(metavar="A,B", help="Run only these of the study's methods.")
    ] = None,
    config: common.Config = None,
    settings: common.Set = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The report goes in DIR/STUDY, runs in DIR/runs.")
    ] = Path("output"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    as_json: common.Json = False,
) -> None:
    """Run a study and write its report. Finished runs are kept, and never done twice."""
    if study not in _NAMES.split(", "):
        raise InputError(f"unknown study '{study}'; use one of {_NAMES}")
    common.require_positive(seeds=seeds, jobs=jobs)
    require("matplotlib", "reproduce", "studies")
    if study not in RECORDED_STUDIES and any((data, config, settings, scheduler)):
        raise InputError(
            f"{study} makes its own data and runs in this process; leave out --data, --config, "
            "--set and --scheduler"
        )
    if study == "rotating-boundary" and methods:
        raise InputError(f"{study} always runs all of its methods; leave out --methods")
    from uncertain_dynamics.configuration import load_configuration
    from uncertain_dynamics.evaluation.classification import rotating_boundary
    from uncertain_dynamics.evaluation.report import ResultsPage, readable
    from uncertain_dynamics.evaluation.studies import catalogue, protocol, runner, sine, workers
    from uncertain_dynamics.evaluation.studies.methods import STRATEGIES

    folder = common.output_folder(out / study, "reproduce", *data or (), config)
    if study == "rotating-boundary":
        report = rotating_boundary.rotating_boundary_report(seeds or 10)
    elif study == "sine":
        report = sine.sine_report(_chosen(methods, STRATEGIES), seeds or 3)
    else:
        plan, flags = catalogue.STUDIES[study], common.overrides(settings)
        chosen = _chosen(methods, plan.methods)
        log, _, facts, _ = common.read_source(data or ["dagon"], load_configuration(config, flags))
        train, _, test = protocol.split(log.table)
        with workers.open_workers(jobs, scheduler) as pool, counting("runs") as on_progress:
            lab = catalogue.Lab(
                runner.Runner(train, test, out / "runs", pool, on_progress),
                lambda name: load_configuration(config, _as_method(name, flags)).learner,
                seeds or 3,
            )
            tables, pictures = plan.conduct(lab, chosen)
        facts = {"study": study, **facts, "seeds": lab.seeds, "config": config, "overrides": flags}
        report = ResultsPage(
            plan.title, facts | {"new_runs": lab.runner.performed}, tables, pictures
        )

    page = report.write(folder)
    if as_json:
        common.show(report.numbers() | {"report": str(page)}, as_json)
        return
    if report.tables[0].caption:
        print(*common.aligned(readable(report.tables[0].rows)), sep="\n")
    else:
        common.show(report.facts, as_json)
    common.note(f"report: {page}")


@contextmanager
def counting(unit: str) -> Iterator["OnProgress"]:
    """Show work done and time left: as a bar on a terminal, else as a line for each unit."""
    bar = common.progress_bar()
    # The units differ too much in cost for the bar's own estimate.
    bar.columns = tuple(each for each in bar.columns if not isinstance(each, TimeRemainingColumn))
    task = bar.add_task("starting", total=None)

    def on_progress(done: int, total: int, seconds_left: float | None) -> None:
        text = f"{done} of {total} {unit} done"
        if seconds_left:
            text += f", about {timedelta(seconds=round(seconds_left))} left"
        bar.update(task, completed=done, total=total, description=text)
        if bar.disable:
            common.note(text)

    with bar:
        yield on_progress


def _as_method(preset: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the overrides for one row of a study. A file must not make it another method."""
    from uncertain_dynamics.dynamics.settings import LearnerSettings

    own = LearnerSettings.parse({"preset": preset})
    kept = {f"learner.{key}": getattr(own, key) for key in ("model", "admission", "eviction")}
    return {**kept, **flags, "learner.preset": preset}


def _chosen(methods: str | None, offered: Sequence[str]) -> list[str]:
    wanted = [name.strip() for name in methods.split(",")] if methods else offered
    for name in wanted:
        if name not in offered:
            raise InputError(f"this study has no method '{name}'; use {', '.join(offered)}")
    return [name for name in offered if name in wanted]
