"""Real logs of each format, as their owners saved them."""

import numpy as np
import pytest
from recordings.logs import open_table

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.recordings.source import open_source
from uncertain_dynamics.signals.settings import SignalSettings
from uncertain_dynamics.signals.wiring import Wiring


def fields(**columns):
    return {name: {"field": column} for name, column in columns.items()}


KVLCC2 = fields(u=4, v=5, prop=9) | {
    name: entry | {"degrees": True} for name, entry in fields(r=6, rudder=8, yaw=3).items()
}
VT_AUV = fields(u="v_x", v="v_y", w="v_z", elevator="elevator_angle_output", yaw="yaw_input")
SIX = list("uvwpqr")
# The settings; then the axes, the number of thrusters, and the mean of the first axis in the file.
AS_SAVED = {
    "ardusub/small.BIN": ({}, SIX[2:], 6, 0.0),
    "ardusub/small.tlog": ({}, SIX, 8, 0.02),  # while it is armed
    "px4/sample_log_small.ulg": ({}, SIX[2:], 8, 0.07),  # Its first axis is w.
    "blueboat": (
        {
            "thrusters": ["thr_left", "thr_right"],
            "channels": fields(u="surge", v="sway", r="yaw_rate"),
        },
        ["u", "v", "r"],
        2,
        0.225,
    ),
    "kvlcc2": ({"thrusters": ["prop", "rudder"], "channels": KVLCC2}, ["u", "v", "r"], 2, 1.0),
    "nps_usv.mat": (
        {"velocities": ["u", "r"], "thrusters": ["RCOU_C1", "RCOU_C3"]}
        | {"channels": fields(u="GPS_Spd", r="IMU_GyrZ")},
        ["u", "r"],
        2,
        0.465,
    ),
    "vt_auv": (
        {"velocities": ["u", "v", "w"], "thrusters": ["elevator"], "channels": VT_AUV},
        ["u", "v", "w"],
        1,
        1.447,
    ),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_real_logs_are_read_as_their_owners_saved_them(data_dir, name):
    given, axes, thrusters, speed = AS_SAVED[name]
    recording, settings = open_source(data_dir / "as-saved" / name, Configuration.parse(given))
    assert (list(settings.velocities), len(settings.thrusters)) == (axes, thrusters)
    topic = Wiring(settings).lead
    lead = [reading for reading in recording.readings() if reading.topic == topic]
    assert np.mean([reading.values[0] for reading in lead]) == pytest.approx(speed, abs=0.02)
    assert recording.dropped.total() - recording.dropped["disarmed"] < 0.01 * recording.length
    oriented = np.mean([reading.attitude is not None for reading in lead])
    assert oriented == 0 if name == "nps_usv.mat" else oriented > 0.9


def test_blueboats_accelerometer_columns_are_no_derivatives(data_dir):
    given = AS_SAVED["blueboat"][0]
    channels = given["channels"] | fields(udot="surge_dot", vdot="sway_dot", rdot="yaw_acc")
    settings = SignalSettings.parse(given | {"channels": channels})
    recording = open_table(data_dir / "as-saved" / "blueboat", settings)
    assert recording.implied["acceleration"] == "differentiate"
    assert "'sway_dot' is not the derivative of 'sway'" in " ".join(recording.notes)
