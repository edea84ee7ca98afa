import io
import os
import pickle
import random
import resource
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from properties import SEEDED
from uncertain_dynamics.checkpoints import archive as checkpoints
from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
from uncertain_dynamics.checkpoints.folder import CheckpointFolder
from uncertain_dynamics.core.errors import InputError


def content(number, size=10):
    return pack("test", {"values": np.full(size, number)})


def load(file):
    return read_checkpoint(file, "test", lambda state: state["values"])


def test_the_last_few_are_kept_and_a_damaged_one_is_passed_over_and_spared(tmp_path):
    folder, warnings = CheckpointFolder(tmp_path, "learner", keep=2), []
    folder.save(content(0), "mine")
    newest = [folder.save(content(number)) for number in (1, 2, 3)][-1]
    newest.write_bytes(newest.read_bytes()[:-30])

    values, _ = folder.resume(load, warnings.append)
    for number in (4, 5, 6):
        folder.save(content(number))

    assert values[0] == 2
    assert newest.name in warnings[0]
    assert "truncated" in warnings[0]
    names = sorted(file.name for file in tmp_path.glob("*.ckpt"))
    assert names == [*(f"auto-0000000{n}.ckpt" for n in (3, 5, 6)), "mine.ckpt"]


def test_two_nodes_share_a_folder_but_two_vehicles_do_not(tmp_path):
    learner, decision = (CheckpointFolder(tmp_path, name, 1) for name in ("learner", "decision"))
    for number in range(3):
        learner.save(content(number))
        decision.save(content(-number))

    assert [each.resume(load, print)[0][0] for each in (learner, decision)] == [2, -2]
    with pytest.raises(InputError, match="another learner"):
        CheckpointFolder(tmp_path, "learner", 1)


WRITER = """
import os, sys
import numpy as np
from uncertain_dynamics.checkpoints.folder import CheckpointFolder
from uncertain_dynamics.checkpoints.archive import pack
for line in sys.stdin:  # A fork per kill saves starting Python fifty times.
    if child := os.fork():
        os.waitpid(child, 0)
        print("dead", flush=True)
        continue
    folder = CheckpointFolder(sys.argv[1], "learner", keep=1)
    content = pack("test", {"values": np.full(500_000, int(line))})
    folder.save(content)
    print(os.getpid(), flush=True)
    while True:
        folder.save(content)
"""


def test_sigkill_during_saves_never_loses_the_model(tmp_path):
    command, pipe = [sys.executable, "-c", WRITER, tmp_path], subprocess.PIPE
    rng, interrupted = random.Random(0), 0
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as writer:
        for number in range(50):
            print(number, file=writer.stdin, flush=True)
            child = int(writer.stdout.readline())
            time.sleep(rng.uniform(0, 0.02))
            os.kill(child, signal.SIGKILL)
            assert writer.stdout.readline() == "dead\n"
            interrupted += any(tmp_path.glob(".*.partial"))

            folder = CheckpointFolder(tmp_path, "learner", keep=1)
            values, _ = folder.resume(load, pytest.fail)
            folder.close()
            assert (len(values), set(values[::1000])) == (500_000, {number})
            assert not any(tmp_path.glob(".*.partial"))
    assert interrupted, "no kill landed inside a save"


def test_a_write_that_runs_out_of_room_keeps_the_last_model(tmp_path):
    folder = CheckpointFolder(tmp_path, "learner", keep=1)
    folder.save(content(1))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(InputError, match=r"cannot save .*too large"):
            folder.save(content(2, size=10**6))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert folder.resume(load, pytest.fail)[0][0] == 1
    assert not any(tmp_path.glob(".*.partial"))


FULL_DISK = """
import sys
import numpy as np
from uncertain_dynamics.checkpoints.folder import CheckpointFolder
from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
folder = CheckpointFolder(sys.argv[1], "learner", keep=1)
folder.save(pack("test", {"values": np.full(80_000, 1)}))
try:
    folder.save(pack("test", {"values": np.full(80_000, 2)}))
except ValueError as error:
    print(error)
print(folder.resume(lambda file: read_checkpoint(file, "test", dict), print)[0]["values"][0])
"""


def test_a_full_disk_keeps_the_last_model(tmp_path):
    mount = 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"'
    on_small_disk = ["unshare", "-rm", "sh", "-c", mount, tmp_path]
    if subprocess.run([*on_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, to make a small disk")

    command = [*on_small_disk, sys.executable, "-c", FULL_DISK, tmp_path]
    message, survivor = subprocess.check_output(command, text=True).splitlines()

    assert "No space left on device" in message
    assert survivor == "1"


def archive(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        for name, member in members.items():
            file.writestr(name, member)
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no checkpoint"),
        (pickle.dumps([1]), "no checkpoint"),
        (archive(other="x"), "no checkpoint of uncertain_dynamics"),
        (pack("classifier", {}), "holds a classifier"),
        (archive(**{"header.json": '{"kind": "test", "version": 99}'}), "newer release"),
    ],
    ids=["empty", "pickle", "zip", "kind", "version"],
)
def test_a_foreign_file_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        load(data)


def test_an_oversized_checkpoint_is_refused(monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGEST_CHECKPOINT", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        load(content(1, size=200_000))


@settings(SEEDED, max_examples=500)
@given(st.integers(0, len(content(7)) - 1), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(place, flip):
    data = bytearray(content(7))
    data[place] ^= flip
    try:
        values = load(bytes(data))
    except InputError:
        return
    assert list(values) == [7] * 10
