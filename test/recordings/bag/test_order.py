import pytest
from recordings.bags import ROS1, ROS2, expected, mission, read, record

FORMATS = [("mcap", "none"), ("mcap", "storage"), ("sqlite3", "message"), ("ros1", "lz4")]


def write(folder, storage, compression, seconds, order=list):
    messages = order(mission(seconds, store=ROS1 if storage == "ros1" else ROS2))
    return record(
        folder / ("dive.bag" if storage == "ros1" else "dive"), messages, storage, compression
    )


@pytest.mark.parametrize(("storage", "compression"), FORMATS)
def test_a_clock_that_was_set_back_does_not_shuffle_the_dive(tmp_path, storage, compression):
    seconds = [10, 12, 14, 11, 13, 15]

    recording, readings = read(write(tmp_path, storage, compression, seconds))

    assert readings == expected(seconds)
    assert "the clock goes back" in recording.notes[0]


@pytest.mark.parametrize(("storage", "compression"), FORMATS)
def test_a_bag_written_topic_by_topic_is_read_in_order_of_time(tmp_path, storage, compression):
    def by_topic(messages):
        return sorted(messages, key=lambda each: each[0])

    recording, readings = read(write(tmp_path, storage, compression, [1, 2, 3], by_topic))

    assert (readings, recording.notes) == (expected([1, 2, 3]), [])


@pytest.mark.parametrize("stray", [1, 99])
def test_one_stray_time_is_no_clock_that_was_set_back(tmp_path, stray):
    messages = sorted(mission([10, 11, 12, stray, 14, 15]), key=lambda each: each[0])

    readings = read(record(tmp_path / "dive", messages))[1]

    assert readings == expected(sorted([10, 11, 12, stray, 14, 15]))
