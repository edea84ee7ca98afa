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
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from properties import SEEDED
from uncertain_dynamics.checkpoints import archive as checkpoints
from uncertain_dynamics.checkpoints.archive import pack, read_checkpoint
from uncertain_dynamics.checkpoints.folder import CheckpointFolder, MismatchError, require_match
from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.output_folder import OutputFolder


def content(number, size=10):
    return pack("test", {"values": np.full(size, number)})


def load(file):
    return read_checkpoint(file, "test", lambda state: state["values"])


def test_the_last_few_are_kept_and_a_damaged_one_is_passed_over_and_spared(tmp_path):
    folder, warnings = CheckpointFolder(tmp_path, "learner", keep=2), []
    folder.save_as("mine", content(0))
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


@contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_runs_out_of_room_keeps_the_last_model(tmp_path):
    folder = CheckpointFolder(tmp_path, "learner", keep=1)
    folder.save(content(1))
    with file_size_limit(2**20), pytest.raises(InputError, match=r"cannot save .*too large"):
        folder.save(content(2, size=10**6))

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


def test_the_last_good_checkpoint_outlives_any_number_of_bad_ones(tmp_path):
    def save_all(shares, first):
        folder = CheckpointFolder(tmp_path, "learner", keep=1)
        for number, share in enumerate(shares, first):
            folder.save(content(number), error_share=share)
        folder.close()
        return load(tmp_path / "last-good.ckpt")[0]

    # A fair model is kept for want of a good one.
    assert save_all([np.inf, 0.8, 0.7, 0.85], first=0) == 1
    # Number 12 looked good when it was saved, but the harm showed by the next save.
    assert save_all([0.2, 0.3, 0.2, 1.4, 0.7, 0.7, 0.7, np.nan, np.nan], first=10) == 11
    assert save_all([0.7, 0.7, 0.7], first=20) == 11
    assert save_all([0.4, 0.4], first=30) == 30

    (latest,) = tmp_path.glob("auto-*")
    latest.write_bytes(b"")
    assert CheckpointFolder(tmp_path, "learner", keep=1).resume(load, print)[0][0] == 30


@pytest.mark.parametrize(
    ("outgoing", "incoming", "kept", "resumed"),
    [(10, 10, 2, 3), (10**6, 10, 1, 3), (10**6, 10**6, 1, None)],
    ids=["room for both", "room for the new one", "no room"],
)
def test_a_replaced_model_is_kept_and_never_resumed(tmp_path, outgoing, incoming, kept, resumed):
    folder = CheckpointFolder(tmp_path, "learner", keep=1)
    folder.save(content(1))
    with file_size_limit(2**20):
        file, failure = folder.replace(content(2, outgoing), content(3, incoming))

    assert (failure is None) == (kept == 2)
    found = folder.resume(load, pytest.fail)
    assert (found and found[0][0]) == resumed
    folder.save(content(4))
    assert load(file)[0] == kept


def test_a_folder_that_cannot_be_written_to_can_still_be_read(tmp_path):
    (tmp_path / "learner.ckpt").write_bytes(content(5))
    (tmp_path / ".learner.lock").mkdir()  # Unlike permissions, this stops root too.

    with pytest.raises(InputError, match="set learning_enabled to false"):
        CheckpointFolder(tmp_path, "learner", keep=1)
    folder = CheckpointFolder(tmp_path, "learner", keep=1, may_be_read_only=True)

    assert folder.read_only
    assert folder.resume(load, pytest.fail)[0][0] == 5


@pytest.mark.parametrize(("owner", "suffix"), [("learner", ""), ("decision", ".decision")])
def test_a_second_save_of_a_name_keeps_the_first(tmp_path, owner, suffix):
    folder = CheckpointFolder(tmp_path, owner, keep=1)
    assert folder.save_as("dive", content(1))[1] is None

    file, kept = folder.save_as("dive", content(2))
    with file_size_limit(2**20), pytest.raises(InputError, match="cannot save"):
        folder.save_as("dive", content(3, size=10**6))

    assert kept.name == f"replaced-00000001{suffix}.ckpt"
    assert (load(kept)[0], load(file)[0]) == (1, 2)


def dive(path, *saved, owner="learner", **options):
    """Start a node, let it save some models, and return what it resumed and its warnings."""
    folder, warnings = CheckpointFolder(path, owner, keep=2, **options), []
    resumed = folder.resume(load, warnings.append)
    for number in saved:
        folder.save(content(number), error_share=0.1)
    folder.close()
    return resumed and resumed[0][0], " ".join(warnings)


def copy_in(path, number):
    (path / "learner.ckpt").write_bytes(content(number))
    os.utime(path / "learner.ckpt", (0, 0))  # as under a clock that starts anew at each boot


@pytest.mark.parametrize("had_one", [True, False])
def test_a_new_warm_start_is_taken_up_once_and_the_earlier_models_stay(tmp_path, had_one):
    if had_one:
        copy_in(tmp_path, 0)
    dive(tmp_path, 1, 2)
    copy_in(tmp_path, 10)

    resumed, warning = dive(tmp_path)
    assert resumed == 10
    assert load(warning.split()[-1])[0] == 2
    assert dive(tmp_path, 11, 12, 13) == (10, "")
    os.utime(tmp_path / "learner.ckpt", (2**32, 2**32))
    assert dive(tmp_path) == (13, "")
    assert [load(file)[0] for file in sorted(tmp_path.glob("replaced-*"))] == [1, 1, 2]


@pytest.mark.parametrize(("independent", "resumed"), [(False, None), (True, 1)])
def test_a_new_warm_start_outdates_what_was_learnt_about_the_old(tmp_path, independent, resumed):
    dive(tmp_path, 1, owner="decision", independent=independent)
    copy_in(tmp_path, 10)

    assert dive(tmp_path, 2, 3, owner="decision", independent=independent)[0] == resumed
    assert dive(tmp_path, owner="decision", independent=independent) == (3, "")
    assert len(list(tmp_path.glob("replaced-*.decision.ckpt"))) == (not independent)


def test_a_new_warm_start_that_is_damaged_costs_nothing(tmp_path):
    dive(tmp_path, 1)
    (tmp_path / "learner.ckpt").write_bytes(content(10)[:-30])

    for number in (1, 2):
        resumed, warning = dive(tmp_path, number + 1)
        assert resumed == number
        assert "learner.ckpt: it is truncated" in warning


def test_a_new_warm_start_is_taken_up_from_a_read_only_folder(tmp_path):
    dive(tmp_path, 1)
    copy_in(tmp_path, 10)
    (tmp_path / ".learner.lock").unlink()
    (tmp_path / ".learner.lock").mkdir()

    assert dive(tmp_path, may_be_read_only=True)[0] == 10
    assert (tmp_path / "auto-00000001.ckpt").exists()


@pytest.mark.parametrize("action", ["save", "load"])
def test_a_warm_start_that_a_running_node_has_used_is_not_new(tmp_path, action):
    folder = CheckpointFolder(tmp_path, "learner", keep=1)
    if action == "save":
        folder.save_as("learner", content(10))
    else:
        copy_in(tmp_path, 10)
        folder.replace(content(1), content(10))
    folder.save(content(11))
    folder.close()

    assert dive(tmp_path) == (11, "")


def test_a_checkpoint_without_an_origin_is_resumed_until_evaluate_writes_a_model(tmp_path):
    copy_in(tmp_path, 0)
    (tmp_path / "auto-00000001.ckpt").write_bytes(content(1))

    resumed, warning = dive(tmp_path)
    assert resumed == 1
    assert "learner.ckpt" in warning
    OutputFolder(tmp_path, "evaluate").write_model("learner.ckpt", content(10))
    assert dive(tmp_path)[0] == 10


def wired(**channels):
    return Configuration.parse({"channels": channels}).signal_description()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"field": "a"}, {"field": "c"}),
        ({"joint": "a"}, {"joint": "c"}),
        ({"topic": "port", "field": "data"}, {"topic": "bow", "field": "data"}),
    ],
)
def test_two_thrusters_that_swap_places_are_caught(one, other):
    require_match("f", wired(th1=one, th3=other), wired(th1=one, th3=other))
    with pytest.raises(MismatchError, match="as 'th3', but the configuration has it as 'th1'"):
        require_match("f", wired(th1=one, th3=other), wired(th1=other, th3=one))


@pytest.mark.parametrize(
    "swap", [{"th1": {"field": "th2"}}, {"u": {"field": "twist.twist.linear.y"}}]
)
def test_so_is_a_swap_with_a_default_place(swap):
    with pytest.raises(MismatchError):
        require_match("f", wired(), wired(**swap))


def test_a_model_from_a_log_or_an_earlier_release_fits_the_live_vehicle():
    log = wired(th1={"field": "left"}, th2={"field": "right"})
    live = wired(th1={"topic": "pwm", "field": "data[1]"}, th2={"topic": "pwm", "field": "data[0]"})
    require_match("f", log, live)
    del log["places"]
    require_match("f", log, live)
