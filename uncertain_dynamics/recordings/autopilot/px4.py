"""PX4's ULog files, read by pyulog."""

from pathlib import Path

import numpy as np

from uncertain_dynamics.recordings.autopilot.flight import (
    SURFACE_TYPES,
    Flight,
    Messages,
    damage_noted,
    named_topics,
)
from uncertain_dynamics.recordings.recording import Progress
from uncertain_dynamics.recordings.sheets.sheet import Workbook
from uncertain_dynamics.signals.attitude import attitude_of
from uncertain_dynamics.signals.settings import ANGLES, SignalSettings

_USUAL = (
    "vehicle_local_position",
    "vehicle_angular_velocity",
    "vehicle_attitude",
    "actuator_outputs",
)
_OUTPUTS_PER_INSTANCE = 16


def read_ulog(path: Path, settings: SignalSettings, progress: Progress | None) -> Workbook:
    """Read a .ulg file. A later instance of a topic is called `actuator_outputs_1` and so on."""
    from pyulog import ULog

    named = named_topics(settings)
    wanted = [*_USUAL, *named, *(name.rpartition("_")[0] for name in named)]
    notes: list[str] = []
    with damage_noted(path, notes), path.open("rb") as file:
        log = ULog(file, wanted)
    found = {
        each.name + (f"_{each.multi_id}" if each.multi_id else ""): Messages(
            each.data["timestamp"], {k: v for k, v in each.data.items() if k != "timestamp"}
        )
        for each in log.data_list
    }
    on_surface = log.initial_parameters.get("MAV_TYPE") in SURFACE_TYPES
    flight = Flight(path, found, log.message_formats, on_surface=on_surface, notes=notes)
    if log.file_corruption and not notes:
        flight.notes.append(f"{path.name} is damaged; what could be read is used")
    if estimate := found.get("vehicle_local_position"):
        times, fields = estimate.renamed("xyz", ("vx", "vy", "vz"))
        valid = estimate.fields.get("v_xy_valid", np.ones(1)) != 0
        if valid.any():
            fields = {name: np.where(valid, each, np.nan) for name, each in fields.items()}
        else:
            flight.notes.append("the autopilot marks all its horizontal velocities as invalid")
        flight.velocity = Messages(times, fields)
    if turn := found.get("vehicle_attitude"):
        quaternions = np.column_stack([turn.fields[f"q[{index}]"] for index in range(4)])
        angles = np.array([attitude_of(*row) for row in quaternions.tolist()])
        flight.attitude = Messages(turn.microseconds, dict(zip(ANGLES, angles.T, strict=True)))
    if gyro := found.get("vehicle_angular_velocity"):
        flight.rates = gyro.renamed("pqr", ("xyz[0]", "xyz[1]", "xyz[2]"))
    elif turn and "yawspeed" in turn.fields:  # before PX4 1.10
        flight.rates = turn.renamed("pqr", ("rollspeed", "pitchspeed", "yawspeed"))
    flight.outputs = _outputs(found)
    return flight.workbook(settings)


def _outputs(found: dict[str, Messages]) -> Messages | None:
    """Join the instances, held at the first one's times. Those of the second start at output17."""
    names = ["actuator_outputs", *(f"actuator_outputs_{index}" for index in (1, 2, 3))]
    instances = {index: found[name] for index, name in enumerate(names) if name in found}
    if not instances:
        return None
    times, fields = max((each.microseconds for each in instances.values()), key=len), {}
    for instance, (own_times, own) in instances.items():
        latest = (np.searchsorted(own_times, times, side="right") - 1).clip(min=0)
        for index in range(_OUTPUTS_PER_INSTANCE):
            if (values := own.get(f"output[{index}]")) is not None:
                number = instance * _OUTPUTS_PER_INSTANCE + index + 1
                fields[f"output{number}"] = np.nan_to_num(values[latest])
    return Messages(times, fields)
