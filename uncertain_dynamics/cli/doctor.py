"""`doctor`: checks the install and, given a configuration, the vehicle's live topics."""

import json
from typing import Annotated

import typer

from uncertain_dynamics.cli import common


def doctor(
    config: Annotated[
        str | None, typer.Option(help="Check the live topics of this file or profile too.")
    ] = None,
    namespace: Annotated[str, typer.Option(help="Namespace of the vehicle's topics.")] = "",
    seconds: Annotated[float, typer.Option(min=1, max=600, help="How long to listen.")] = 10,
    settings: common.Set = None,
    as_json: common.Json = False,
) -> None:
    """Check the install and the live topics. Each finding comes with its cure."""
    from uncertain_dynamics.nodes.doctor.install import check_install, check_ros

    ros = check_ros(needed=bool(config or settings))
    findings = [ros, *check_install()]
    if (config or settings) and all(each.level != "problem" for each in findings):
        from uncertain_dynamics.nodes.doctor.topics import check_vehicle
        from uncertain_dynamics.nodes.graph.description import describe

        live = common.overrides(settings, source="")
        graph = describe({"config": config, "namespace": namespace}, live)
        common.note(f"listening for {seconds:g} s")
        findings += check_vehicle(graph, seconds)
    healthy = all(each.level != "problem" for each in findings)
    if as_json:
        print(json.dumps({"ok": healthy, "findings": [each._asdict() for each in findings]}))
    else:
        for finding in findings:
            print(f"{finding.level:<8} {finding.text}")
    raise typer.Exit(0 if healthy else 1)
