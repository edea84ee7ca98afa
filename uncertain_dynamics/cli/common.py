"""Options and output that the subcommands share."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.yaml_text import parse_yaml

if TYPE_CHECKING:
    from uncertain_dynamics.configuration import Configuration
    from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
    from uncertain_dynamics.evaluation.output_folder import OutputFolder
    from uncertain_dynamics.recordings.recording import Recording

Sources = Annotated[
    list[str],
    typer.Argument(
        metavar="SOURCE...",
        help="Logs, bags or folders of them; or `simulated`, `simulated-rov` or `dagon`.",
    ),
]
Preset = Annotated[str | None, typer.Option(help="The learner's preset.")]
Config = Annotated[str | None, typer.Option(help="A parameter file, or a shipped profile's name.")]
Seed = Annotated[int | None, typer.Option(help="The random seed; 0 by default.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Any setting, e.g. learner.buffer_size=400."),
]


def configured(config: str | None, assignments: list[str] | None, **flags: Any) -> "Configuration":
    """Return the configuration of `--config`, with `--set` and the named flags over it."""
    from uncertain_dynamics.configuration import load_configuration

    return load_configuration(config, overrides(assignments, **flags))


def require_positive(**options: int | None) -> None:
    """Refuse a count under one."""
    for name, value in options.items():
        if value is not None and value < 1:
            raise InputError(f"--{name.replace('_', '-')} is {value}; give at least 1")


def overrides(assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Return `--set` values and named flags as settings under their dotted names."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"cannot read --set {assignment}; write it as NAME=VALUE")
        values[name.strip()] = parse_yaml(text, f"the value of --set {name}")
    names = {"preset": "learner.preset"}
    return values | {names.get(key, key): flag for key, flag in flags.items() if flag is not None}


def note(text: str) -> None:
    """Tell the user something on standard error, which `--json` leaves free."""
    print(text, file=sys.stderr, flush=True)


class ReadSource(NamedTuple):
    """The samples, the settled configuration, and the facts `source`, `samples` and `dropped`."""

    log: "SampledLog"
    configuration: "Configuration"
    facts: dict[str, Any]
    recording: "Recording"


def read_source(
    sources: Sequence[str], given: "Configuration", model: Mapping[str, Any] | None = None
) -> ReadSource:
    """Read and sample the sources as one recording, and pass on the readers' notes."""
    from uncertain_dynamics.evaluation.dynamics.sampled_log import SampledLog
    from uncertain_dynamics.recordings.dataset import read_dataset
    from uncertain_dynamics.recordings.source import open_source
    from uncertain_dynamics.signals.types import Sample

    samples: list[Sample] = []
    with reading_progress() as progress:
        recording, configuration = open_source(sources, given, progress, model)
        table, dropped = read_dataset(recording.reporting(progress), configuration, samples.append)
    for line in recording.notes:
        note(line)
    facts = {"source": recording.name, "samples": len(table), "dropped": dict(dropped)}
    return ReadSource(SampledLog(samples, table), configuration, facts, recording)


def output_folder(path: Path, command: str, *inputs: str | Path | None) -> "OutputFolder":
    """Make the folder for `--out`. `inputs` are the command's sources and files, as given."""
    from uncertain_dynamics.evaluation.output_folder import OutputFolder
    from uncertain_dynamics.recordings.files import paths_of

    return OutputFolder(
        path, command, [file for each in inputs if each for file in paths_of(str(each))], note
    )


def progress_bar() -> Progress:
    """Return a bar that shows on a terminal only, and goes away at the end."""
    console = Console(file=sys.stderr)  # this very one, even while a reader's output is caught
    return Progress(
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


@contextmanager
def reading_progress() -> Iterator[Callable[[float], None]]:
    """Show a bar while a source is read. Each pass over it starts again from 0."""
    with progress_bar() as bar:
        task = bar.add_task("reading", total=1)
        yield lambda share: bar.update(task, completed=min(share, 0.99))


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a result as JSON, or as aligned lines."""
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        print(*aligned([(name, _text(value)) for name, value in result.items()]), sep="\n")


def show_summary(lines: Mapping[str, str], lists: Mapping[str, Sequence[str]]) -> None:
    """Print labelled lines, and then lists of sentences under their titles."""
    width = min(max(shutil.get_terminal_size((100, 0)).columns, 40), 100)
    margin = max(map(len, lines)) + 2

    def wrapped(lead: str, text: str) -> str:
        # A path must stay whole, to be copied.
        parts = textwrap.wrap(
            text, width - len(lead), break_long_words=False, break_on_hyphens=False
        )
        return lead + f"\n{' ' * len(lead)}".join(parts)

    for label, text in lines.items():
        print(wrapped(f"{label}:".ljust(margin), text))
    for title, sentences in lists.items():
        if sentences:
            print(f"\n{title}:")
        for sentence in sentences:
            print(wrapped("  - ", sentence))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a table, with its columns aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(each)}" for key, each in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)
