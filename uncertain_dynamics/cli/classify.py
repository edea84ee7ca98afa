"""`classify`: any labelled stream, scored one batch ahead."""

import io
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from uncertain_dynamics.cli import common

if TYPE_CHECKING:
    from uncertain_dynamics.configuration import Configuration
    from uncertain_dynamics.evaluation.classification.prequential import StreamResult
    from uncertain_dynamics.evaluation.output_folder import OutputFolder


def classify(
    file: Annotated[Path, typer.Argument(help="A CSV file with a header, in time order.")],
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="By default label, class or target; else the last."),
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="By default all other numbers but times and row numbers."),
    ] = None,
    batch_size: Annotated[int, typer.Option(help="Rows in a batch.")] = 200,
    warm_up: Annotated[
        int, typer.Option(help="Batches that fix the features, and are learnt but not scored.")
    ] = 1,
    preset: Annotated[str | None, typer.Option(help="`adaptive`, the default, or `paper`.")] = None,
    extractor: Annotated[str, typer.Option(help="`none`, `pca` or `vae`.")] = "none",
    config: common.Config = None,
    seed: common.Seed = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any setting, e.g. tempering=0.25."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Write the plot, a report and classifier.ckpt here.")
    ] = Path("output/classify"),
    as_json: common.Json = False,
) -> None:
    """Predict each batch of a labelled stream before learning it, and plot the result."""
    from uncertain_dynamics.classifier.shift_classifier import ShiftClassifier
    from uncertain_dynamics.evaluation.classification.labelled_table import read_labelled
    from uncertain_dynamics.evaluation.classification.prequential import in_batches, score_stream

    common.require_positive(batch_size=batch_size, warm_up=warm_up)
    configuration = _configuration(config, settings, preset, seed)
    chosen = [name.strip() for name in (features or "").split(",") if name.strip()]
    stream = read_labelled(file, label, chosen, configuration.decimal_mark)
    for line in stream.notes:
        common.note(line)
    classifier = ShiftClassifier(
        stream.classes,
        seed=configuration.seed,
        extractor=extractor,
        **configuration.decision.classifier.model_dump(),
    )
    batches = in_batches(stream.inputs, stream.labels, batch_size)
    folder = common.output_folder(out, "classify", file, config)
    with common.progress_bar() as bar:
        task = bar.add_task("classifying", total=len(batches))
        run = score_stream(classifier, batches, warm_up, lambda: bar.advance(task))
    baseline, better = run.against_baseline(batches)
    if not better:
        common.note(
            "within chance, the classifier does no better than guessing the commonest label of "
            f"the batch before, which scores {baseline:.3f}"
        )
    result = {
        "source": str(file),
        "preset": classifier.preset,
        "label": stream.label_column,
        "classes": stream.classes,
        "features": stream.features,
        "samples": len(stream.labels),
        "dropped": stream.dropped,
        "batches": len(batches),
        "scored": sum(map(len, run.labels)),
        "beats_baseline": better,
        "baseline_accuracy": baseline,
        **run.scores(),
        "alarms": len(run.alarms),
        "alarm_batches": run.alarms,
    }
    classifier.save(checkpoint := io.BytesIO())
    folder.write_model("classifier.ckpt", checkpoint.getvalue())
    _write(folder, run, result)
    common.show(result, as_json)


def _configuration(
    config: str | None, settings: list[str] | None, preset: str | None, seed: int | None
) -> "Configuration":
    from uncertain_dynamics.classifier.settings import ClassifierSettings
    from uncertain_dynamics.configuration import load_configuration

    flags = common.overrides(settings, seed=seed) | ({"preset": preset} if preset else {})
    own = ClassifierSettings.model_fields
    named = {f"decision.classifier.{k}" if k in own else k: value for k, value in flags.items()}
    # The trust task's defaults are for a vehicle's samples, not for the user's stream.
    return load_configuration(config, named | {"decision.task": "external"})


def _write(out: "OutputFolder", run: "StreamResult", result: dict[str, Any]) -> None:
    from uncertain_dynamics.evaluation.report import Picture, ResultsPage, Table

    pictures = []
    if find_spec("matplotlib"):
        from uncertain_dynamics.evaluation.classification.figure import stream_figure

        caption = "Accuracy, the experts' weights, and alarms."
        pictures.append(Picture.of("stream", caption, stream_figure(run)))
    else:
        common.note("the report has no plot; install this package with its [plots] extra")
    tables = [Table("batches", run.rows())]
    page = ResultsPage(f"Classification of {result['source']}", result, tables, pictures).write(out)
    common.note(f"report: {page}")
