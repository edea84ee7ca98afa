"""`evaluate`: from a recording to a model and a verdict on it."""

from collections import Counter
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uncertain_dynamics.cli import common
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.paths import user_path

if TYPE_CHECKING:
    from uncertain_dynamics.configuration import Configuration
    from uncertain_dynamics.dynamics.learner import DynamicsLearner
    from uncertain_dynamics.evaluation.dynamics.offline import Evaluation
    from uncertain_dynamics.evaluation.output_folder import OutputFolder
    from uncertain_dynamics.evaluation.report import Opening
    from uncertain_dynamics.recordings.recording import Recording

_HOLD_OUT = 0.2
_DROPOUTS = 8  # Each takes about half a second to simulate.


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
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="CHECKPOINT", help="Go on learning from this saved model."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report and learner.ckpt here.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Learn the first 80% of a recording in order, and judge the model on the last 20%."""
    from uncertain_dynamics.dynamics.learner import DynamicsLearner
    from uncertain_dynamics.evaluation.dynamics import offline
    from uncertain_dynamics.evaluation.dynamics.saved_model import require_same_unit
    from uncertain_dynamics.evaluation.dynamics.verdict import judge
    from uncertain_dynamics.evaluation.report import Opening, finite

    if test and (model or hold_out is not None):
        option = "--model" if model else "--hold-out"
        raise InputError(f"--test and {option} each say what is scored; give only one")
    if model and start_from:
        raise InputError("--model learns nothing, and --start-from learns on; give only one")
    if preset and (model or start_from):
        saved = "--model" if model else "--start-from"
        raise InputError(f"{saved} has its own preset; leave out --preset")
    given = common.configured(config, settings, preset=preset, seed=seed)
    if file := model or start_from:
        read_for = _read_to_score if model else _read_to_resume
        learner, read = read_for(DynamicsLearner.load(user_path(file)), file, sources, given)
        log, configuration, facts, recording = read
        facts["model" if model else "start_from"] = str(file)
    else:
        log, configuration, facts, recording = read = common.read_source(sources, given)
        described = configuration.signal_description()
        learner = DynamicsLearner.for_signals(described, configuration.learner, configuration.seed)

    recordings = [recording]
    if test:
        other = _read_like(first := _described(read), test, given)
        _compare_scales(other, first, facts["source"])
        require_same_unit(log.table.thrust, other.log.table.thrust, facts["source"])
        dropped = Counter(facts["dropped"]) + Counter(other.facts["dropped"])
        facts |= {"test": other.facts["source"], "dropped": dict(dropped)}
        train, scored, recordings = log, other.log, [recording, other.recording]
    elif model:
        train, scored = log[:0], log if hold_out is None else offline.split(log, hold_out)[1]
    else:
        train, scored = offline.split(log, _HOLD_OUT if hold_out is None else hold_out)
    files = [each for recording in recordings for each in recording.files]
    inputs = *sources, *(test or ()), *files, config, model, start_from
    folder = common.output_folder(out, "evaluate", *inputs) if out else None
    with common.progress_bar() as bar:
        task = bar.add_task("scoring" if model else "learning", total=len(train) + len(scored))
        evaluation = offline.evaluate(
            learner,
            configuration,
            train,
            scored,
            separate_test=bool(test or model),
            with_curve=bool(out),
            on_sample=lambda: bar.advance(task),
        )
    problems = [problem for recording in recordings for problem in recording.problems]
    verdict = judge(evaluation, facts["dropped"], problems)
    notes = [note for recording in recordings for note in recording.notes]
    signals = [line for recording in recordings for line in _signals(recording, configuration)]
    points = {"reasons": verdict.reasons, "advice": verdict.advice, "notes": notes}
    points["signals"] = list(dict.fromkeys(signals))
    heading = {
        "source": facts["source"],
        "preset": learner.preset,
        "velocities": list(configuration.velocities),
    }
    numbers = finite(heading | evaluation.summary() | facts)
    result = (
        {"verdict": verdict.fitness.predict, "fit_to": verdict.fitness._asdict()} | points | numbers
    )
    lines = {"Verdict": str(verdict.fitness), "Faults": verdict.faults}
    lines["Model"] = str(model or "not saved; give --out DIR to keep it, with a report")
    if folder and not model:
        lines["Model"] = "none was learnt"
        if learner.ready:
            lines["Model"] = f"saved as {folder.write_model('learner.ckpt', learner.to_bytes())}"
    lists = {"Why": verdict.reasons, "What to do": verdict.advice, "Signals": points["signals"]}
    if as_json:
        common.show(result, as_json)
    else:
        common.show_summary(lines, lists)
    if folder:
        about = {"faults": [verdict.faults]} | points
        opening = Opening(f"Verdict: {verdict.fitness}", about)
        _write_report(folder, evaluation, result | {"seed": configuration.seed}, opening)


def _read_to_resume(
    learner: "DynamicsLearner", file: Path, sources: list[str], given: "Configuration"
) -> tuple["DynamicsLearner", common.ReadSource]:
    """Prepare to teach a model further. Like the node, refuse any signal or scale of another."""
    if learner.settings.admission == "none":
        raise InputError(f"{file} has the offline preset, which cannot go on learning")
    if "learner" in given.model_fields_set and given.learner != learner.settings:
        common.note(f"{file} keeps its own learner settings ({learner.preset} preset)")
    read = _read_for(learner, file, sources, given)
    learner.require_signals(signals := _described(read, learner.signals), file)
    learner = learner.restated(signals)
    learner.signals = signals
    return learner, read


def _read_to_score(
    learner: "DynamicsLearner", file: Path, sources: list[str], given: "Configuration"
) -> tuple["DynamicsLearner", common.ReadSource]:
    if not learner.ready:
        raise InputError(f"{file} holds a learner that is not ready, so there is nothing to score")
    read = _read_for(learner, file, sources, given)
    _compare_scales(read, learner.signals or {}, file)
    return learner, read


def _compare_scales(read: common.ReadSource, stored: Mapping[str, Any], file: Path | str) -> None:
    for key, value in _described(read, stored).items():
        # This is no error, since another log may need other scales to give the same units.
        if key.startswith(("scale", "offset")) and stored.get(key, value) != value:
            _warn(read, f"the {key} is {value:g}, but was {stored[key]:g} when {file} was learnt")


def _described(read: common.ReadSource, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Describe a converted bag by its source's scales, unless the model was learnt from a bag."""
    from uncertain_dynamics.signals.settings import Channel

    signals = read.configuration.signal_description()
    for name, entry in read.recording.applied.items():
        keys, channel = (f"scale of {name}", f"offset of {name}"), Channel.parse(entry)
        if [*map(signals.get, keys)] == [1, 0] != [*map((stored or {}).get, keys)]:
            signals |= zip(keys, (channel.factor, channel.offset), strict=True)
    return signals


def _read_for(
    learner: "DynamicsLearner", file: Path, sources: list[str], given: "Configuration"
) -> common.ReadSource:
    """Read the signals of the model in `file`, and refuse a log that has others."""
    from uncertain_dynamics.evaluation.dynamics import saved_model
    from uncertain_dynamics.signals.settings import NAME_LISTS

    # A model that was made in Python has no names but its axes.
    stored = learner.signals or ({"velocities": learner.axes} if learner.axes else {})
    read = _read_like(stored, sources, given)
    signals = read.configuration.signal_description()
    learner.require_signals({key: signals[key] for key in (*NAME_LISTS, "frame")}, file)
    if learner.ready and learner.settings.model == "gp":
        saved_model.require_same_unit(
            saved_model.learnt_commands(learner), read.log.table.thrust, file
        )
    if mirrored := saved_model.mirror_note(learner, read.log.table, read.configuration):
        _warn(read, mirrored)
    return read


def _warn(read: common.ReadSource, note: str) -> None:
    """Say it now, and again in the result."""
    common.note(note)
    read.recording.notes.append(note)


def _read_like(
    signals: Mapping[str, Any], sources: list[str], given: "Configuration"
) -> common.ReadSource:
    """Read a model's signals, in its order, frame and rate, unless the user has set others."""
    from uncertain_dynamics.signals.settings import NAME_LISTS

    unset = {*NAME_LISTS, "sample_rate"} - given.model_fields_set
    like = given.replace(**{key: signals[key] for key in unset & signals.keys()})
    return common.read_source(sources, like.in_frame_of(signals), signals)


def _signals(recording: "Recording", configuration: "Configuration") -> list[str]:
    """Say which column or field fed each signal."""
    derived = {name for name, channel in configuration.channels.items() if channel.differentiate}
    return [
        f"{name} from {place}" + ", differentiated" * (name in derived)
        for name, place in recording.places.items()
    ]


def _write_report(
    folder: "OutputFolder", evaluation: "Evaluation", facts: dict[str, Any], opening: "Opening"
) -> None:
    from uncertain_dynamics.evaluation.dynamics.tables import evaluation_tables
    from uncertain_dynamics.evaluation.report import ResultsPage
    from uncertain_dynamics.navigation.drift import measure_drift

    drift = measure_drift(evaluation.learner, evaluation.test.motion, most_dropouts=_DROPOUTS)
    pictures = []
    if find_spec("matplotlib"):
        from uncertain_dynamics.evaluation.dynamics.figures import evaluation_pictures

        pictures = evaluation_pictures(evaluation, drift)
    else:
        common.note("the report has no figures; install this package with its [plots] extra")
    tables = evaluation_tables(evaluation, drift)
    page = ResultsPage(f"Evaluation of {facts['source']}", facts, tables, pictures, opening)
    common.note(f"report: {page.write(folder)}")
