"""A channel reads the column that it names, and never another."""

import pytest
import yaml
from recordings.logs import read

from uncertain_dynamics.configuration import Configuration
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.survey import survey


def table(folder, headings, name="log.csv", cells="1,2,3"):
    rows = "".join(f"{1 + row / 10},0.{row},{cells}\n" for row in range(10))
    (folder / name).write_text(f"time,u,{headings}\n{rows}")
    return folder / name


def thrusts(path, **given):
    return [each.values for each in read(path, **given)[1] if each.topic == "thrusters"]


def by_field(*fields):
    names = list("abc")[: len(fields)]
    channels = {name: {"field": field} for name, field in zip(names, fields, strict=True)}
    return {"thrusters": names, "channels": channels}


@pytest.mark.parametrize(
    "headings",
    ["Fx+,Fx-,Fx", "thrust,thrust %,thrust*", "n [rpm],n (%),n", "a b,a_b,a-b", "x,x',X"],
)
def test_headings_that_differ_only_in_punctuation_are_different_columns(tmp_path, headings):
    assert thrusts(table(tmp_path, headings), **by_field(*headings.split(",")[::-1]))[0] == (
        3,
        2,
        1,
    )


def test_a_name_may_leave_out_punctuation_that_tells_no_columns_apart(tmp_path):
    path = table(tmp_path, "Fx+,Fx-,thrust %")
    assert thrusts(path, **by_field("fx -", "thrust"))[0] == (2, 3)
    assert thrusts(path, thrusters=["Fx-", "Fx+"])[0] == (2, 1)


@pytest.mark.parametrize(
    ("headings", "fields", "cause"),
    [
        ("Fx-,Fy,Fz", ["Fx+"], "no column for a"),
        ("Fx,Fy,Fz", ["Fx+"], "no column for a"),
        ("Fx+,Fx-,Fz", ["Fx"], "could be 'Fx\\+' or 'Fx-'"),
        ("Fx+,Fy,Fz", ["Fx+", "Fx"], "would both be read"),
    ],
)
def test_another_column_never_stands_in(tmp_path, headings, fields, cause):
    with pytest.raises(InputError, match=cause):
        read(table(tmp_path, headings), **by_field(*fields))


def test_nor_does_one_under_a_later_header(tmp_path):
    path = table(tmp_path, "Fx+,Fx-,Fz")
    path.write_text(path.read_text() + "time,u,Fx-,Fz\n2,1,8,9\n")
    assert set(thrusts(path, **by_field("Fx+"))) == {(1,)}


def test_a_draft_names_exact_headings(tmp_path):
    path = table(tmp_path, "rudder+,rudder-,depth")
    path.write_text(path.read_text() + "2,1,3,4,5\n")
    draft = yaml.safe_load(survey(path, Configuration()).draft)["/**"]["ros__parameters"]
    assert thrusts(path, **draft)[0] == (1, 2)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("/thrusters/bow_joint/velocity,/thrusters/port_joint/velocity", "1,2"),
        (
            "/thrusters/name[0],/thrusters/name[1],/thrusters/velocity[0],/thrusters/velocity[1]",
            "bow,port,1,2",
        ),
    ],
)
def test_exported_joints_are_found_by_name(tmp_path, headings, cells):
    recording, readings = read(table(tmp_path, headings, cells=cells), thrusters=["port", "bow"])
    assert readings[1].values == (2, 1)
    assert "port from '/thrusters/" in recording.notes[0]
