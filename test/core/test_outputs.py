import os

import pytest

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.core.outputs import may_replace, write_result


def test_each_result_stays_its_command_s_own_when_the_folder_moves(tmp_path):
    names = ["a.csv", "a.csv 2", "new\nline", os.fsdecode(b"\xff.csv")]
    for content in (b"first", b"second"):
        for name in names:
            write_result(tmp_path / "new" / name, content, "export")
    moved = (tmp_path / "new").rename(tmp_path / "moved")

    assert all(may_replace(moved / name, "export") for name in names)
    assert not any(may_replace(moved / name, "tune") for name in names)


@pytest.mark.parametrize("content", [b"SECOND", b"first"], ids=["edited", "put back"])
def test_a_result_that_the_user_has_changed_is_refused(tmp_path, content):
    for result in (b"first", b"second"):
        write_result(file := tmp_path / "a.h", result, "export")
    file.write_bytes(content)

    with pytest.raises(InputError, match=r"a\.h exists already"):
        write_result(file, b"third", "export")
    assert file.read_bytes() == content


def test_only_an_empty_file_may_be_replaced_without_being_listed(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "mine").write_text("a dive")
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("unplugged")

    assert [path.name for path in tmp_path.iterdir() if may_replace(path, "run")] == ["empty"]
