"""Opens whatever the user names as a source."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.autopilot.fleet import share_parameters, without_copies
from uncertain_dynamics.recordings.dagon import find_dagon
from uncertain_dynamics.recordings.files import Found, find_runs, paths_of
from uncertain_dynamics.recordings.recording import Progress, Recording
from uncertain_dynamics.recordings.runs import open_found
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.simulation.mission import SENSOR_RATE, mission

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def open_source(
    source: Source,
    configuration: Configuration,
    progress: Progress | None = None,
    model: Mapping[str, Any] | None = None,
) -> tuple[Recording, Configuration]:
    """Open logs, folders of them, `simulated`, `simulated-rov` or `dagon`.

    Returns the recording, and the configuration with what the source settles laid over it.
    `model` describes a model's signals, for a log that does not state its own scaling.
    """
    # The frame of a vehicle's live topics also holds for its autopilot's log.
    if configuration.frame == "auto" and configuration.model_frame:
        configuration = configuration.replace(frame=configuration.model_frame)
    found = find_source(source, configuration, progress, model)
    if found is None:
        recording = _SIMULATIONS[_names(source)[0]](configuration)
    else:
        recording = open_found(found, configuration)
    return recording, configuration.replace(**recording.implied)


def find_source(
    source: Source,
    settings: SignalSettings,
    progress: Progress | None,
    model: Mapping[str, Any] | None = None,
) -> Found | None:
    """Return a source's runs, or None if it is a simulation."""
    names, paths = _names(source), []
    if len(names) == 1 and names[0] in _SIMULATIONS:
        return None
    for name in names or [""]:
        if not (named := [find_dagon()] if name == "dagon" else paths_of(name)):
            raise InputError(
                f"no such source: '{name}'; give logs or their folder, or one of "
                f"{', '.join(_SIMULATIONS)} and dagon"
            )
        paths += named
    found = find_runs(paths, settings, progress)
    share_parameters(found.runs, model or {})
    found.runs = without_copies(found.runs, found.notes)
    return found


def _names(source: Source) -> list[str]:
    parts = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(parts, Sequence) or not all(isinstance(p, str | os.PathLike) for p in parts):
        raise InputError(f"a source is a path or a list of paths, not {type(source).__name__}")
    return [os.fspath(part) for part in parts]


def _simulated(configuration: Configuration) -> Recording:
    if (
        configuration.velocities != ("u", "v", "r")
        or len(configuration.thrusters) != 3
        or configuration.context
    ):
        raise InputError(
            "the simulated vehicle has velocities [u, v, r], three thrusters and no context; "
            "leave those settings out to play it"
        )
    settings = configuration.simulation
    return Recording(
        name="the simulated vehicle",
        implied={"acceleration": "differentiate", "channels": {}},
        length=2 * round(settings.duration * SENSOR_RATE),
        readings=lambda: mission(settings, configuration.seed),
    )


def _simulated_rov(configuration: Configuration) -> Recording:
    # Imported here, since numba takes a while.
    from uncertain_dynamics.simulation.rov import AXES, THRUSTERS
    from uncertain_dynamics.simulation.rov_source import dive_plan, readings

    given, duration = configuration.model_fields_set, configuration.simulation.duration
    axes = configuration.velocities if "velocities" in given else AXES
    thrusters = configuration.thrusters if "thrusters" in given else THRUSTERS
    if set(axes) - set(AXES) or len(thrusters) != len(THRUSTERS) or configuration.context:
        raise InputError(
            f"the simulated ROV has the velocities {', '.join(AXES)}, eight thrusters and no "
            "context; leave those settings out to play it"
        )
    plan = dive_plan(configuration.simulation, configuration.seed)
    return Recording(
        name="the simulated ROV",
        implied={
            "velocities": axes,
            "thrusters": thrusters,
            "acceleration": "differentiate",
            "channels": {name: {"hold": True, "neutral": 0.0} for name in thrusters},
        },
        length=2 * round(duration * plan.rate),
        readings=lambda: readings(duration, plan, axes),
    )


_SIMULATIONS = {"simulated": _simulated, "simulated-rov": _simulated_rov}
