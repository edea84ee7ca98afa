"""`convert`: any source to a standard rosbag2."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uncertain_dynamics.cli import common


def convert(
    sources: common.Sources,
    bag: Annotated[Path, typer.Argument(help="The bag's folder, which must not exist yet.")],
    storage: Annotated[Literal["mcap", "sqlite3"], typer.Option(help="The bag's format.")] = "mcap",
    config: common.Config = None,
    settings: common.Set = None,
    as_json: common.Json = False,
) -> None:
    """Write a recording as a bag on the default topics, for `ros2 bag play`."""
    from uncertain_dynamics.recordings.bag.writer import write_bag
    from uncertain_dynamics.recordings.source import open_source

    given = common.configured(config, settings)
    with common.reading_progress() as progress:
        recording, configuration = open_source(sources, given, progress)
        messages = write_bag(recording.reporting(progress), configuration, bag, storage)
    for line in recording.notes:
        common.note(line)
    common.show({"bag": str(bag), "messages": messages, "dropped": recording.dropped}, as_json)
