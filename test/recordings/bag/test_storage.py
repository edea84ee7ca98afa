"""Every way in which a bag is stored, whole or damaged."""

import shutil
import sqlite3
import tempfile
import tracemalloc
from contextlib import closing

import pytest
from recordings.bags import ROS1, ROS2, expected, message, mission, read, record

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.bag.reader import open_bag
from uncertain_dynamics.recordings.bag.salvage import salvage
from uncertain_dynamics.recordings.bag.storage import BagStorage
from uncertain_dynamics.signals.settings import SignalSettings

FORMATS = [
    *((s, c) for s in ("mcap", "sqlite3") for c in ("none", "file", "message")),
    ("mcap", "storage"),
    *(("ros1", compression) for compression in ("none", "lz4", "bz2")),
]


def recorded(folder, seconds, storage, compression="none"):
    """Return a new bag's storage file."""
    if storage == "ros1":
        return record(folder / "run.bag", mission(seconds, ROS1), storage, compression)
    return next(record(folder / "run", mission(seconds), storage, compression).glob("run.*"))


@pytest.mark.parametrize(("storage", "compression"), FORMATS)
def test_every_format_reads_as_folder_or_file(tmp_path, storage, compression):
    file = recorded(tmp_path, [1, 2, 3], storage, compression)
    recording, readings = read(file.parent)
    assert (readings, recording.notes) == (expected([1, 2, 3]), [])
    (file.parent / "metadata.yaml").unlink(missing_ok=True)
    assert read(file)[1] == readings


@pytest.mark.parametrize("metadata", [None, "", "rosbag2_bagfile_information: {version: 9"])
def test_split_files_are_in_numerical_order_without_metadata(tmp_path, metadata):
    folder = tmp_path / "split"
    folder.mkdir()
    for second in (2, 9, 10):
        recorded(tmp_path / str(second), [second], "mcap").rename(folder / f"run_{second}.mcap")
    if metadata is not None:
        (folder / "metadata.yaml").write_text(metadata)
    recording, readings = read(folder)
    assert readings == expected([2, 9, 10])
    assert "metadata.yaml" in recording.notes[0]


def test_a_lost_part_is_noted(tmp_path):
    metadata = recorded(tmp_path, [1], "mcap").with_name("metadata.yaml")
    metadata.write_text(metadata.read_text().replace("- run.mcap", "- run.mcap\n  - lost.mcap"))
    recording, readings = read(metadata)
    assert readings == expected([1])
    assert "lost.mcap" in recording.notes[0]


# The small bags' single bz2 block cannot be read in part.
@pytest.mark.parametrize(("storage", "compression"), FORMATS[:-1])
def test_a_truncated_bag_yields_its_start(tmp_path, storage, compression):
    seconds = range(1, 901)
    file = recorded(tmp_path, seconds, storage, compression)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    recording, readings = read(file.parent)
    assert len(readings) > 300
    assert readings == expected(seconds)[: len(readings)]
    assert f"truncated or damaged; {len(readings)} messages are readable" in recording.notes[0]


def test_reading_goes_on_after_a_damaged_chunk(tmp_path):
    file = recorded(tmp_path, range(1, 3001), "mcap", "storage")
    content, magic = file.read_bytes(), b"\x28\xb5\x2f\xfd"
    second_chunk = content.index(magic, content.index(magic) + 1)
    file.write_bytes(content[:second_chunk] + b"oops" + content[second_chunk + 4 :])
    recording, readings = read(file)
    intact = expected(range(1, 3001))
    lost = next(i for i, reading in enumerate(readings) if reading != intact[i])
    assert readings == intact[:lost] + intact[lost - len(readings) :]
    assert "is damaged" in recording.notes[0]


def test_salvage_follows_sqlite_overflow_pages(tmp_path):
    texts = ["".join(map(str, range(size))) for size in (1, 1280, 1300, 2300, 9000)]
    messages = [("/log", 1, message("std_msgs/msg/String", 1, data=text)) for text in texts]
    raws = salvage(record(tmp_path / "run", messages, "sqlite3") / "run.db3")
    assert [ROS2.deserialize_cdr(raw.data, raw.stream.type).data for raw in raws] == texts


def test_messages_in_a_write_ahead_log_are_read(tmp_path):
    file = recorded(tmp_path, [1], "sqlite3")
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages SELECT NULL, topic_id, 2e9 + id, data FROM messages")
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert read(crashed)[1] == expected([1, 1])
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_a_path_with_uri_characters_reads(tmp_path):
    folder = recorded(tmp_path, [1], "sqlite3").parent.rename(tmp_path / "dive #2, 50%25?")
    recording, readings = read(folder)
    assert (readings, recording.notes) == (expected([1]), [])


def test_an_unpacked_copy_goes_with_its_bag(tmp_path, monkeypatch):
    file, scratch = recorded(tmp_path, [1], "mcap", "file"), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    storage = BagStorage(file)
    assert list(scratch.iterdir())
    del storage
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("files", "target", "text"),
    [
        ([], "absent", "No such file"),
        ([], ".", "has no .mcap, .db3 or .bag file"),
        (["a.mcap", "b.mcap"], ".", r"several bags \(a.mcap, b.mcap\)"),
        (["a.txt"], "a.txt", "is no bag"),
        *(([name], name, "no message is readable") for name in ("a.mcap", "a.db3", "a.bag")),
        (["a.db3.zstd"], "a.db3.zstd", "no message is readable"),
    ],
)
def test_what_is_no_bag_is_named(tmp_path, files, target, text):
    for name in files:
        (tmp_path / name).write_text("not what its name says\n" * 9)
    with pytest.raises(InputError, match=text):
        BagStorage(tmp_path / target)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_memory_does_not_grow_with_the_bag(tmp_path, storage):
    def peak(seconds):
        file = recorded(tmp_path / str(seconds), range(1, seconds), storage)
        recording = open_bag(file, SignalSettings())
        tracemalloc.start()
        try:
            assert sum(1 for _ in recording.readings()) == 2 * (seconds - 1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(7000) < peak(3000) + 500_000


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("name", ["talker", "split", "no_metadata"])
def test_rosbag2s_own_bags_read_alike_with_and_without_their_index(data_dir, storage, name):
    folder = data_dir / "rosbag2" / storage / name
    bag = BagStorage(folder)
    messages = list(bag.messages())
    assert len(messages) == bag.streams.total() >= 20
    files = sorted(set(folder.iterdir()) - {folder / "metadata.yaml"})
    assert sorted(raw for file in files for raw in salvage(file)) == sorted(messages)
    with pytest.raises(InputError, match="no messages on 'odom', 'thrusters'; it has"):
        read(folder)
