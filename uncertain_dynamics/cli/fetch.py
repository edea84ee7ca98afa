"""`fetch`: download a published data set."""

from typing import Annotated, Literal

import typer

from uncertain_dynamics.cli import common


def fetch(
    name: Annotated[Literal["dagon"], typer.Argument(help="The data set.")],
    url: Annotated[str | None, typer.Option(help="A mirror of the same file.")] = None,
    as_json: common.Json = False,
) -> None:
    """Download the Dagon recording, check its SHA-256, cache it and print its path."""
    from uncertain_dynamics.recordings.dagon import ORIGIN, fetch_dagon

    path = fetch_dagon(url or ORIGIN)
    if as_json:
        common.show({"name": name, "path": str(path)}, as_json)
    else:
        print(path)
