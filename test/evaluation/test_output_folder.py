import pytest

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.output_folder import OutputFolder


def contents(folder):
    return {file.name: file.read_text() for file in folder.glob("[!.]*") if file.is_file()}


@pytest.mark.parametrize("reached", ["directly", "through a link", "through its folder's link"])
def test_an_input_is_never_overwritten(tmp_path, reached):
    (log := tmp_path / "scores.csv").write_text("a dive")
    (tmp_path / "logs").mkdir()
    (link := tmp_path / "logs" / "dive.csv").symlink_to(log)
    given = {"directly": log, "through a link": link}.get(reached, link.parent)
    notes = []

    OutputFolder(tmp_path, "evaluate", [given], notes.append).write("scores.csv", b"scores")

    assert contents(tmp_path) == {"scores.csv": "a dive", "scores-1.csv": "scores"}
    assert "is an input" in notes[0]


def test_results_stay_out_of_a_source_folder(tmp_path):
    with pytest.raises(InputError, match="another folder"):
        OutputFolder(tmp_path, "evaluate", [tmp_path / "." / ".." / tmp_path.name])
    with pytest.raises(InputError, match="another folder"):
        OutputFolder(tmp_path / "monday", "evaluate", [tmp_path, tmp_path / "monday" / "dive.csv"])
    assert OutputFolder(
        tmp_path / "report", "evaluate", [tmp_path, tmp_path / "dive.csv"]
    ).path.is_dir()


def test_each_displaced_model_is_kept_once(tmp_path):
    folder = OutputFolder(tmp_path, "evaluate")

    for model in (b"first", b"second", b"second", b"third"):
        folder.write_model("learner.ckpt", model)

    assert contents(tmp_path) == {
        "replaced-00000001.ckpt": "first",
        "replaced-00000002.ckpt": "second",
        "learner.ckpt": "third",
    }


def test_a_rerun_replaces_its_own_results_and_keeps_every_other_file(tmp_path):
    (tmp_path / "current.csv").write_text("a recording")
    notes = []
    folder = OutputFolder(tmp_path, "evaluate", note=notes.append)

    folder.write("current.csv", b"first")
    folder.write("current.csv", b"second").write_text("second, with remarks")
    folder.write("current.csv", b"third")

    assert contents(tmp_path) == {
        "current.kept-1.csv": "a recording",
        "current.kept-2.csv": "second, with remarks",
        "current.csv": "third",
    }
    assert [note.split()[-1] for note in notes] == ["current.kept-1.csv", "current.kept-2.csv"]
