"""The kernel as compiled code: the GIL, the disk cache and other processors."""

import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

from uncertain_dynamics.dynamics import mlp
from uncertain_dynamics.dynamics.mlp import Ensemble, Training, numba_backend, warm_up

TRAIN = """
import numpy as np
rng = np.random.default_rng(0)
ensemble = mlp.Ensemble((5, 19, 33, 3), 2, rng)
inputs = rng.normal(size=(23, 5))
ensemble.train(inputs, np.sin(inputs[:, :3]), mlp.Training(1e-3, 7, 5, 5), 0)
prediction = np.array(ensemble.predict(inputs)).tolist()
"""
REPORT = """
import json, sys
kernels = mlp.kernel.train_members, mlp.kernel.predict_members, mlp.shuffle.shuffle
print(json.dumps({
    "loaded": sum(len(kernel.stats.cache_hits) for kernel in kernels),
    "compiled": sum(len(kernel.stats.cache_misses) for kernel in kernels),
    "imported_torch": "torch" in sys.modules,
    "prediction": prediction,
}))
"""


def install(folder):
    """Copy the sub-package, with no cache, to where `run` imports it."""
    return shutil.copytree(
        Path(mlp.__file__).parent, folder / "mlp", ignore=shutil.ignore_patterns("__pycache__")
    )


def run(folder, script, **variables):
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    home = {"HOME": str(folder / "home"), "XDG_CACHE_HOME": str(folder / "home" / "cache")}
    process = subprocess.run(
        [sys.executable, "-c", f"import mlp\n{script}{REPORT}"],
        cwd=folder,
        env=inherited | home | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout) | {"stderr": process.stderr}


@pytest.fixture(scope="module")
def two_starts(tmp_path_factory):
    """Two processes on an install that takes no cache, compiled for the plainest processor."""
    folder = tmp_path_factory.mktemp("install")
    (install(folder) / "__pycache__").touch()  # unlike permissions, a file stops root too
    return [run(folder, TRAIN, NUMBA_CPU_NAME="generic") for _ in range(2)]


def test_a_second_process_loads_the_kernel_from_the_users_cache(two_starts):
    first, second = two_starts
    assert (first["loaded"], first["compiled"]) == (0, 3)
    assert (second["loaded"], second["compiled"]) == (2, 0)  # the shuffle is linked into training
    assert second["prediction"] == first["prediction"]


def test_the_kernel_does_not_import_torch(two_starts):
    assert not two_starts[0]["imported_torch"]


def test_a_processor_without_wide_vectors_gets_the_same_result(two_starts):
    native = {"mlp": mlp}
    exec(TRAIN, native)
    np.testing.assert_allclose(two_starts[0]["prediction"], native["prediction"], atol=1e-5)


def test_nothing_compiles_or_loads_after_warm_up():
    warm_up()
    read_only = np.ones((9, 3), np.float32)
    read_only.flags.writeable = False
    training = Training(np.float32(0.01), np.int32(2), np.int16(2), np.uint8(1), weight_decay=1)
    with event.install_recorder("numba:compiler_lock") as recorder:
        for sizes in [(3, 5, 3), (3, 40, 17, 3)]:
            ensemble = Ensemble(sizes, 2, np.random.default_rng(0))
            for rows in (read_only, np.ones((3, 9)).T, np.ones((9, 6), int)[:, ::2], [[1, 2, 3]]):
                ensemble.train(rows, rows, training, np.uint64(2**63 + 1))
                ensemble.copy().predict(rows)
    assert not recorder.buffer


@pytest.mark.parametrize(
    ("kernel", "progress"),
    [("train_members", 6), ("predict_members", 4)],  # where `epochs` and `mean` are passed
)
def test_python_runs_while_the_kernel_does(monkeypatch, kernel, progress):
    """Only a kernel without the GIL lets another thread see its output half written."""
    warm_up()
    compiled, outputs = getattr(numba_backend, kernel), []

    def spy(*arguments):
        outputs.append(arguments[progress].reshape(-1))
        compiled(*arguments)

    monkeypatch.setattr(numba_backend, kernel, spy)
    ensemble = Ensemble((3, 64, 64, 3), 20, np.random.default_rng(0))
    rows = np.random.default_rng(0).normal(size=(100_000, 3))

    def work():
        if kernel == "train_members":
            ensemble.train(rows[:1000], rows[:1000], Training(1e-3, 1, 10, 10), 0)
        else:
            ensemble.predict(rows)

    worker = threading.Thread(target=work)
    worker.start()
    seen_half_written = False
    while worker.is_alive() and not seen_half_written:
        seen_half_written = bool(outputs) and outputs[0][0] != 0 and outputs[0][-1] == 0
    worker.join()
    assert seen_half_written
