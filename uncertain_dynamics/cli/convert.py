"""`convert`: a CSV file to a standard rosbag2."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from uncertain_dynamics.cli import common


def convert(
    csv: Annotated[str, typer.Argument(help="A CSV file, or any other source.")],
    bag: Annotated[Path, typer.Argument(help="The bag's folder, which must not exist yet.")],
    storage: Annotated[Literal["mcap", "sqlite3"], typer.Option(help="The bag's format.")] = "mcap",
    config: common.Config = None,
    settings: common.Set = None,
    as_json: common.Json = False,
) -> None:
    """Write a recording as a bag on the default topics, for `ros2 bag play`."""
    from uncertain_dynamics.configuration import load_configuration
    from uncertain_dynamics.recordings.bag.writer import write_bag
    from uncertain_dynamics.recordings.source import open_source

    recording, configuration = open_source(
        csv, load_configuration(config, common.overrides(settings))
    )
    messages = write_bag(recording, configuration, bag, storage)
    for line in recording.notes:
        common.note(line)
    common.show({"bag": str(bag), "messages": messages, "dropped": recording.dropped}, as_json)
