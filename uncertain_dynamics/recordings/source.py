"""Opens whatever the user names as a source."""

from pathlib import Path

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.recording import Recording
from uncertain_dynamics.simulation.mission import SENSOR_RATE, mission

_BAG_SUFFIXES = (".mcap", ".db3", ".bag", ".zstd", ".active")


def open_source(source: str, configuration: Configuration) -> tuple[Recording, Configuration]:
    """Open a bag, a CSV file, `simulated` or `dagon`.

    Returns the recording, and the configuration with what the source settles laid over it.
    """
    recording = _open(source, configuration)
    return recording, configuration.replace(**recording.implied)


def is_bag(path: Path) -> bool:
    """Tell a bag from a CSV file."""
    return path.is_dir() or path.name == "metadata.yaml" or path.suffix.lower() in _BAG_SUFFIXES


def _open(source: str, configuration: Configuration) -> Recording:
    if source == "simulated":
        return _simulated(configuration)
    if source == "simulated-rov":
        return _simulated_rov(configuration)
    # The readers are imported here, since each takes a while and a run needs only one.
    if source == "dagon":
        from uncertain_dynamics.recordings.dagon import find_dagon

        path = find_dagon()
    elif not source or not (path := Path(source).expanduser()).exists():
        raise InputError(f"no such source: '{source}'; give a bag, a CSV file, simulated or dagon")
    if is_bag(path):
        from uncertain_dynamics.recordings.bag.reader import open_bag

        return open_bag(path, configuration)
    from uncertain_dynamics.recordings.sheets.reader import open_csv

    return open_csv(path, configuration)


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
            "channels": {name: {"hold": True} for name in thrusters},
        },
        length=2 * round(duration * plan.rate),
        readings=lambda: readings(duration, plan, axes),
    )
