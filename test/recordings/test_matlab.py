"""MATLAB files, whose vectors are columns."""

import h5py
import numpy as np
import pytest
from recordings.logs import assert_holds, flight, only
from scipy.io import savemat

from uncertain_dynamics import read_log
from uncertain_dynamics.core.errors import InputError

TRUTH = flight(30)
SLOW = flight(30, 5)
MATLAB = {
    "variables": (TRUTH, {}),
    "struct": ({"data": TRUTH, "gain": 2.0, "pilot": "Ada"}, {}),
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
