import json
from functools import partial

import numpy as np
import pytest

from uncertain_dynamics import ShiftClassifier
from uncertain_dynamics.evaluation.classification.labelled_table import read_labelled
from uncertain_dynamics.evaluation.classification.shift_streams import boundary, labelled, rotating

STREAM = labelled(rotating(boundary, 0, rows=150, batches=6, batches_per_step=3))


@pytest.fixture
def folder(tmp_path):
    lines = ["time,state,x,y"]
    for inputs, labels in STREAM:
        for (x, y), label in zip(inputs.tolist(), labels, strict=True):
            lines.append(f"{len(lines)},{['fault', 'none'][label]},{x!r},{y!r}")
    lines.insert(9, "9,fault,nan,0")
    (tmp_path / "stream.csv").write_text("\n".join(lines))
    return tmp_path


@pytest.fixture
def classify(command, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return partial(command, "classify", "stream.csv")


def read(tmp_path, text, **options):
    (tmp_path / "table.csv").write_text(text)
    return read_labelled(tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    ("heading", "numbers"), [("", [7, 2, 7, 40, 3]), ("index", [18, 170, 107, 3, 55])]
)
def test_the_row_numbers_of_a_sampled_table_are_no_feature(tmp_path, heading, numbers):
    rows = "".join(f"{number},0.{number},{'ab'[number > 10]}\n" for number in numbers)
    assert read(tmp_path, f"{heading},current,fault\n{rows}").features == ["current"]


def test_a_label_that_starts_like_a_comment_is_read_or_counted(tmp_path):
    stream = read(tmp_path, "label,x,y\nok,1,2\n#2 thruster,3,4\n# a remark\n#3,5,6\nok,1,3\n")
    assert (stream.classes, stream.dropped) == (["#2 thruster", "ok"], {"comment": 1})


def test_it_scores_each_batch_before_learning_it(classify, folder):
    options = ["--label", "state", "--batch-size", "150", "--set", "max_experts=3", "--json"]
    done = classify(*options)
    result = json.loads(done.stdout)

    classifier, hits = ShiftClassifier(max_experts=3), []
    for inputs, labels in STREAM:
        hits.append(classifier.predict_proba(inputs).argmax(axis=1) == labels)
        classifier.learn_many(inputs, labels)
    assert result["accuracy"] == np.mean(hits[1:])
    assert (result["samples"], result["scored"], result["alarm_batches"]) == (900, 750, [3])
    assert (result["classes"], result["features"]) == (["fault", "none"], ["x", "y"])
    assert result["dropped"] == {"non_finite": 1}
    assert "line 10" in done.stderr
    assert "left out the columns 'time'" in done.stderr

    out = folder / "output" / "classify"
    assert (out / "stream.png").read_bytes().startswith(b"\x89PNG")
    assert len((out / "batches.csv").read_text().splitlines()) == 7
    stored = ShiftClassifier.load(out / "classifier.ckpt")
    assert np.array_equal(stored.predict_proba(inputs), classifier.predict_proba(inputs))


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ([], "name the column of classes with --label"),
        (["--label", "state", "--batch-size", "900"], "use smaller batches"),
        (["--batch-size", "0"], "give at least 1"),
    ],
)
def test_a_mistake_gets_its_cure_and_no_traceback(classify, arguments, cure):
    done = classify(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    assert cure in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_the_reader_finds_the_label_and_the_features(tmp_path):
    text = ";Class;note;a\n0;10;x;0,5\n1;2;y;1,5\n2;2,0;z;2,5\n3;;z;1\n4;2;z;?\n5;2;z;1;9\n"
    stream = read(tmp_path, text)
    assert (stream.label_column, stream.features, stream.classes) == ("Class", ["a"], ["2", "10"])
    assert (stream.inputs.tolist(), stream.labels.tolist()) == ([[0.5], [1.5], [2.5]], [1, 0, 0])
    assert stream.dropped == {"missing_label": 1, "missing_value": 1, "wrong_size": 1}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n", {}, "no row"),
        ("a,b\n" + "".join(f"1,{n}.5\n" for n in range(30)), {}, "30 different values"),
        ("a,b\n1,0\n2,0\n", {}, "1 different labels"),
        ("a,b\n1,0\n2,0\n(3),1\n", {}, "1 different labels.*skipped 1 row as not_a_number"),
        ("a,label,class\n1,0,0\n2,1,1\n", {}, "may be label or class"),
        ("a,b\n1,0\n2,1\n", {"label": "c"}, "give --label one of a, b"),
        ("a,b\n1,0\n2,1\n", {"features": ["b"]}, "besides the label"),
        ("a,b,c\n1,x,0\n2,y,1\n", {"features": ["b"]}, "no usable row"),
    ],
)
def test_the_reader_explains_a_table_that_it_cannot_use(tmp_path, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text, **options)


def test_labels_that_look_mistyped_are_kept_and_pointed_out(tmp_path):
    labels = ["ok", "ok", "OK", "ok.", "fouled", "fouled", "fuoled", "-1", "-1", "1", "1"]
    stream = read(tmp_path, "x,label\n" + "".join(f"0.5,{label}\n" for label in labels))

    assert set(stream.classes) == set(labels)
    assert stream.notes == [
        "the classes 'OK', 'ok', 'ok.' differ only in case or punctuation, and are kept apart",
        "classes with one row each, perhaps mistyped: 'fuoled'",
    ]


def columns(**cells):
    rows = [cells, *zip(*cells.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


NOISE = np.random.default_rng(0).normal(size=60).round(3)
ROWS = np.arange(60)


@pytest.mark.parametrize(
    ("labels", "baseline", "better"),
    [(ROWS // 24, 12 / 40, False), (ROWS % 20 == 0, 0.95, False), (NOISE > 0, 17 / 40, True)],
    ids=["sorted", "rare", "learnable"],
)
def test_the_accuracy_is_judged_against_the_batch_before(
    classify, folder, labels, baseline, better
):
    (folder / "stream.csv").write_text(columns(x=NOISE, label=labels))
    done = classify("--batch-size", "20", "--json")
    result = json.loads(done.stdout)
    assert (result["baseline_accuracy"], result["beats_baseline"]) == (baseline, better)
    assert ("does no better than" in done.stderr) != better


@pytest.mark.parametrize(
    ("name", "cells", "kept"),
    [
        ("timestamp_ms", 1_750_000_000_000 + 100 * ROWS, False),
        ("time_s", ROWS % 20 / 10, False),
        ("T", -ROWS / 10, False),
        ("date", 20250101 + ROWS // 20, False),
        ("sample_id", ROWS, False),
        ("record_no", 5 * ROWS, False),
        ("Unnamed: 0", NOISE.argsort(), False),
        ("T", 20 + NOISE, True),
        ("Id", NOISE, True),
        ("rise_time", NOISE**2, True),
        ("error_count", ROWS // 20, True),
        ("growth", ROWS / 100, True),
        ("depth", ROWS, True),
    ],
)
def test_a_time_or_row_number_is_known_by_its_name_and_its_values(tmp_path, name, cells, kept):
    stream = read(tmp_path, columns(x=NOISE, **{name: cells}, label=ROWS % 2))
    assert stream.features == ["x", name][: 1 + kept]


@pytest.mark.parametrize("features", [[], ["x", "wet"]])
def test_true_and_false_are_numbers(tmp_path, features):
    stream = read(tmp_path, "x,wet,label\n5,True,a\n3,FALSE,b\n", features=features)
    assert stream.inputs.tolist() == [[5, 1], [3, 0]]


def test_the_note_on_text_columns_gives_a_cure_that_works(tmp_path):
    stream = read(tmp_path, columns(x=NOISE, mode=["hold"] * 60, label=ROWS % 2))
    assert stream.notes == ["left out the columns 'mode' as text; write numbers to use them"]


def test_a_class_that_loses_most_of_its_rows_is_named(tmp_path):
    text = "x,label\n1,ok\n2,ok\n,ok\n,fouled\nnan,fouled\n"
    with pytest.raises(ValueError, match="'fouled' lost 2 of its 2 rows"):
        read(tmp_path, text)
    notes = read(tmp_path, text + "3,slow\n,slow\n,slow\n").notes
    assert [note.partition(";")[0] for note in notes if " lost " in note] == [
        "the class 'fouled' lost 2 of its 2 rows",
        "the class 'slow' lost 2 of its 3 rows",
    ]


def test_the_checkpoint_takes_labels_as_numbers_or_as_text(classify, folder):
    (folder / "stream.csv").write_text(columns(x=NOISE, label=ROWS % 2))
    classify("--batch-size", "30")
    found = []
    for labels in (["1", "0"], [1, 0], np.array([1.0, 0.0])):
        stored = ShiftClassifier.load(folder / "output" / "classify" / "classifier.ckpt")
        stored.learn_many([[-1], [1]], labels)
        found.append((stored.classes, stored.predict_proba([[1]]).tolist()))
    assert found == [(["0", "1"], found[0][1])] * 3
    with pytest.raises(ValueError, match="unknown label 2;"):
        stored.learn_many([[0]], [2])
