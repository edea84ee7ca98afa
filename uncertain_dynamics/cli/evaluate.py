"""`evaluate`: from a recording to a model and a verdict on it."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uncertain_dynamics.cli import common
from uncertain_dynamics.core.errors import InputError

if TYPE_CHECKING:
    from uncertain_dynamics.configuration import Configuration
    from uncertain_dynamics.dynamics.hosted import HostedLearner
    from uncertain_dynamics.evaluation.dynamics.offline import Evaluation
    from uncertain_dynamics.evaluation.output_folder import OutputFolder

_HOLD_OUT = 0.2
_NAME_LISTS = ("velocities", "thrusters", "context")


def evaluate(
    sources: common.Sources,
    preset: common.Preset = None,
    config: common.Config = None,
    seed: common.Seed = None,
    settings: common.Set = None,
    hold_out: Annotated[
        float | None,
        typer.Option(
            metavar="FRACTION", help="The share at the end that is only scored; 0.2 by default."
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="Learn all of the sources, and score on this log."),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="CHECKPOINT", help="Score this saved model, and learn nothing."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report and learner.ckpt here.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Learn the first 80% of a recording in order, and judge the model on the last 20%."""
    from uncertain_dynamics.configuration import load_configuration
    from uncertain_dynamics.dynamics.hosted import HostedLearner
    from uncertain_dynamics.evaluation.dynamics import offline
    from uncertain_dynamics.evaluation.dynamics.verdict import judge
    from uncertain_dynamics.evaluation.report import finite

    if test and (model or hold_out is not None):
        other = "--model" if model else "--hold-out"
        raise InputError(f"--test and {other} each say what is scored; give only one")
    if model and preset:
        raise InputError("--model has its own preset; leave out --preset")
    given = load_configuration(config, common.overrides(settings, preset=preset, seed=seed))
    saved = _load(model) if model else None
    source = common.read_source(sources, _with_names(given, saved.signals if saved else None))
    configuration, facts = source.configuration, source.facts
    signals = configuration.signal_description()
    if saved and model:
        _require_fit(saved, model, signals)
        log = source.log if hold_out is None else offline.split(source.log, hold_out)[1]
        learner, train, scored = saved, log[:0], log
        facts |= {"model": str(model)}
    else:
        learner = HostedLearner.for_signals(signals, configuration.learner, configuration.seed)
        if test:
            other_source = common.read_source(test, _with_names(given, signals))
            train, scored = source.log, other_source.log
            dropped = Counter(facts["dropped"]) + Counter(other_source.facts["dropped"])
            facts |= {"test": other_source.facts["source"], "dropped": dict(dropped)}
        else:
            train, scored = offline.split(source.log, _HOLD_OUT if hold_out is None else hold_out)
    folder = common.output_folder(out, *sources, *test or (), config, model) if out else None
    with common.progress_bar() as bar:
        task = bar.add_task("scoring" if model else "learning", total=len(train) + len(scored))
        evaluation = offline.evaluate(
            learner,
            train,
            scored,
            separate_test=bool(test or model),
            with_curve=bool(out),
            on_sample=lambda: bar.advance(task),
        )
    verdict = judge(evaluation, configuration, facts["dropped"])
    points = {"reasons": verdict.reasons, "advice": verdict.advice}
    heading = {
        "source": facts["source"],
        "preset": learner.preset,
        "velocities": list(configuration.velocities),
    }
    numbers = finite(heading | evaluation.summary() | facts)
    result = {"verdict": verdict.grade} | points | numbers
    if as_json:
        common.show(result, as_json)
    else:
        _print_verdict(verdict.grade, points)
        common.show(numbers, as_json)
    if folder:
        _write(folder, evaluation, configuration, result)


def _load(file: Path) -> "HostedLearner":
    from uncertain_dynamics.dynamics.hosted import HostedLearner

    if not (learner := HostedLearner.load(file.expanduser())).ready:
        raise InputError(f"{file} holds a learner that is not ready, so there is nothing to score")
    return learner


def _with_names(given: "Configuration", signals: Mapping[str, Any] | None) -> "Configuration":
    """Read a model's signals, in its order, unless the user has listed others."""
    unset = [name for name in _NAME_LISTS if name not in given.model_fields_set]
    return given.replace(**{name: signals[name] for name in unset}) if signals else given


def _require_fit(learner: "HostedLearner", file: Path, signals: Mapping[str, Any]) -> None:
    """Refuse a log of other signals. Its units may differ, since its scales may undo that."""
    sizes = learner.n_velocities, learner.n_thrusters, learner.n_context
    for name, size in zip(_NAME_LISTS, sizes, strict=True):
        stored = learner.signals[name] if learner.signals else size
        if stored not in (signals[name], len(signals[name])):
            raise InputError(
                f"{file} was learnt with {name}: {stored}, but the source has {signals[name]}; "
                f"list the model's under `{name}`"
            )


def _print_verdict(grade: str, points: Mapping[str, Sequence[str]]) -> None:
    print(f"Verdict: {grade}")
    width = min(shutil.get_terminal_size((100, 0)).columns, 100)
    for title, sentences in (("", points["reasons"]), ("What to do:\n", points["advice"])):
        print(title if sentences else "", end="")
        for sentence in sentences:
            print(textwrap.fill(sentence, width, initial_indent="  - ", subsequent_indent="    "))
    print()


def _write(
    folder: "OutputFolder",
    evaluation: "Evaluation",
    configuration: "Configuration",
    result: dict[str, Any],
) -> None:
    from uncertain_dynamics.evaluation.dynamics.tables import evaluation_tables
    from uncertain_dynamics.evaluation.report import Opening, ResultsPage

    if len(evaluation.train) and evaluation.learner.ready:
        folder.write_model("learner.ckpt", evaluation.learner.to_bytes())
    pictures = []
    if find_spec("matplotlib"):
        from uncertain_dynamics.evaluation.dynamics.figures import evaluation_pictures

        pictures = evaluation_pictures(evaluation, configuration)
    else:
        common.note("the report has no figures; install this package with its [plots] extra")
    page = ResultsPage(
        f"Evaluation of {result['source']}",
        result | {"seed": configuration.seed},
        evaluation_tables(evaluation, configuration),
        pictures,
        Opening(
            f"Verdict: {result['verdict']}", {key: result[key] for key in ("reasons", "advice")}
        ),
    )
    common.note(f"report: {page.write(folder)}")
