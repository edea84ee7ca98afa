"""MATLAB files, whose vectors are columns."""

import h5py
import numpy as np
import pytest
from recordings.logs import assert_holds, flight, only
from scipy.io import savemat

from uncertain_dynamics import read_log
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.survey import survey

TRUTH = flight(30)
SLOW = flight(30, 5)
MATLAB = {
    "variables": (TRUTH, {}),
    "struct": ({"data": TRUTH, "gain": 2.0, "pilot": "Ada"}, {}),
    "struct array": ({"log": np.rec.fromarrays([*TRUTH.values()], names=[*TRUTH])}, {}),
    "unlike structs": (TRUTH | {"about": np.array([{"gain": 2.0}, {"mass": 9.0}], object)}, {}),
    "times as text": (
        TRUTH | {"time": np.array([f"00:00:{time:06.3f}" for time in TRUTH["time"]], object)},
        {},
    ),
    "own times": (
        {
            "log": {"DVL_time": SLOW["time"], "DVL_x": SLOW["u"]}
            | {"IMU_time": TRUTH["time"] - 0.05, "IMU_z": TRUTH["r"]}
            | {"PWM_time": TRUTH["time"], "PWM_1": TRUTH["th1"]}
        },
        {"velocities": ["u"], "thrusters": ["PWM_1"], "channels.u.field": "DVL_x"},
    ),
    "matrix": (
        {"t": TRUTH["time"], "nu": np.array([TRUTH["u"], TRUTH["v"]]), "th1": TRUTH["th1"]},
        {"velocities": ["v"], "channels.v.field": "nu[1]"},
    ),
}


@pytest.mark.parametrize(("variables", "settings"), MATLAB.values(), ids=MATLAB)
def test_matlab_vectors_are_columns(tmp_path, variables, settings):
    savemat(tmp_path / "log.mat", variables)
    log = read_log(tmp_path / "log.mat", settings)
    assert_holds(log, TRUTH, tolerance=0.001, least=0.45)
    assert log.thrusts[:, 0] == pytest.approx(np.sin(0.3 * (log.times - 1)), abs=0.03)


@pytest.mark.parametrize(
    "saved",
    [
        lambda values: np.c_[TRUTH["time"], values],
        lambda values: {"time": TRUTH["time"], "signals": {"values": values, "dimensions": 1}},
    ],
    ids=["time and value", "structure with time"],
)
def test_simulinks_signals_are_drafted(tmp_path, saved):
    names = ["u", "v", "r", "th1", "th2"]
    savemat(file := tmp_path / "log.mat", {name: saved(TRUTH[name]) for name in names})
    (draft := tmp_path / "draft.yaml").write_text(survey(file, Configuration()).draft)
    log = read_log(file, draft)
    assert log.axes + log.thrusters == names
    assert_holds(log, TRUTH, tolerance=0.001)


def test_a_time_of_another_length_is_named(tmp_path):
    savemat(tmp_path / "log.mat", TRUTH | {"time": TRUTH["time"][1:]})
    assert "no signal has its length: time" in read_log(tmp_path / "log.mat").notes[0]


def test_matlabs_hdf5_format_is_read(tmp_path):
    with h5py.File(tmp_path / "log.mat", "w", userblock_size=512) as file:
        for name, values in only(TRUTH, "time", "u", "th1").items():
            file.create_dataset(name, data=values[None]).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "log.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_holds(read_log(tmp_path / "log.mat"), TRUTH)


@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 4], ids=["empty", "noise"])
def test_what_is_no_matlab_file_is_named(tmp_path, content):
    (tmp_path / "log.mat").write_bytes(content)
    with pytest.raises(InputError, match="is no MATLAB") as error:
        read_log(tmp_path / "log.mat")
    assert str(error.value).isprintable()
