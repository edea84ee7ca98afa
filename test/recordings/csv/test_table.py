"""Tables as people save them give the clean table's cells."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from properties import SEEDED
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.recordings.csv import lines
from uncertain_dynamics.recordings.csv.numerals import numeral
from uncertain_dynamics.recordings.csv.table import TextTable

CLEAN = "u,th1,mode\n0.5,1200.25,dive\n-1.125,3,hold depth\n"
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "aligned": 'u       th1      mode\n0.5     1200.25  dive\n-1.125  3        "hold depth"\n',
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted commas": '"u","th1","mode"\n"0,5","1.200,25",dive\n"-1,125",3,"hold depth"\n',
    "grouped digits": CLEAN.replace("1200.25", '"1,200.25"'),
    "typography": CLEAN.replace("-", "\u2212").replace("1200", "1\xa0200"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-be"),
    "Windows-1252": f"Prüfung\n{CLEAN}".encode("cp1252"),
    "case, spaces, units": CLEAN.replace("u,th1,mode", " U [m/s], Th 1 (rpm) ,MODE"),
    "units row": CLEAN.replace("mode\n", "mode\nm/s,rpm,-\n"),
    "units row of dashes": CLEAN.replace("mode\n", "mode\n-,,-\n"),
    "pasted": f"```csv\n{CLEAN}```\n".replace("0.5", "\uff10.\uff15"),
    "titles": f"sep=,\nBasin test,,\nRate,4,\nPilot,Ada,\n,,\n{CLEAN}",
    "numbers above": f"1,2,3,4,5,6,7,8\n1,2,3,4,5,6,7,8\n{CLEAN}",
    "comments": f"# one, two, three, four\n{CLEAN}// the end\n",
    "commented header": f"# {CLEAN}",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("dive\n", "dive\nu,th1,mode\n"),
    "index and order": ",mode,th1,u\n0,dive,1200.25,0.5\n1,hold depth,3,-1.125",
    "zeros after a power cut": CLEAN + "\0" * 50,
}


def table_of(folder, content, mark="auto"):
    path = folder / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return TextTable(path, mark)


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_table_reads_as_the_clean_one(tmp_path, content):
    table = table_of(tmp_path, content)
    u, th1, mode = map(table.find, ["u", "th1", "mode"])
    assert [
        (float(table.numeral(row, u)), float(table.numeral(row, th1)), row.cells[mode])
        for row in table.rows()
    ] == [(0.5, 1200.25, "dive"), (-1.125, 3.0, "hold depth")]


def test_a_quote_may_span_lines_but_a_stray_one_swallows_none(tmp_path):
    table = table_of(tmp_path, 'u,remark\n1,"two\nlines"\n2,"stray\n3\n')
    assert [(row.line, row.cells) for row in table.rows()] == [
        (2, ["1", "two\nlines"]),
        (4, ["2", "stray"]),
        (5, ["3", ""]),
    ]


def test_an_ambiguous_comma_needs_the_setting(tmp_path):
    def first_number(mark):
        table = table_of(tmp_path, "u;th1\n1,500;2\n", mark)
        return float(table.numeral(next(table.rows()), 0))

    assert (first_number("comma"), first_number("point")) == (1.5, 1500)
    with pytest.raises(InputError, match=r"line 2: '1,500'.*set decimal_mark"):
        first_number("auto")


@settings(SEEDED, max_examples=50)
@given(st.floats(allow_nan=False))
def test_any_float_survives_either_decimal_mark(value):
    assert float(numeral(repr(value), ".")) == value
    assert float(numeral(repr(value).replace(".", ","), ",")) == value


@pytest.mark.parametrize("cell", ["1_000", "1,2,3", "12,34.5", "1.2.3", "5 m", "e5", "."])
def test_near_numbers_are_refused(cell):
    assert (numeral(cell, "."), numeral(cell, ",")) == (None, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n\n", "is empty"),
        ("1\n2\n", "is no table"),
        (b"PK\x03\x04...", "workbook"),
        (bytes(range(256)), "not a text file"),
    ],
)
def test_a_file_that_is_no_table_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        TextTable(tmp_path / "absent.csv")


def cells_of(table):
    return [row.cells for row in table.rows()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("tail", [0, 52])
def test_a_tiny_file_keeps_its_special_characters(tmp_path, encoding, tail):
    table = table_of(tmp_path, "t [µs],r [°/s]\n1,1\xa0200\n".encode(encoding) + bytes(tail))
    assert (table.columns, cells_of(table)) == ([("t", "µs"), ("r", "°/s")], [["1", "1\xa0200"]])


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1,2\n1.5,3,4\n",
        " Basin test\n Zigzag\n  0.5  1  2\n  1.5  3  4\n",
        "0,5;1;2\n1,5;3;4\n",
    ],
)
def test_columns_without_a_header_are_numbered_from_zero(tmp_path, content):
    table = table_of(tmp_path, content)
    assert [column.name for column in table.columns] == ["0", "1", "2"]
    assert [float(table.numeral(row, 0)) for row in table.rows()] == [0.5, 1.5]


def test_a_unit_after_a_space_is_no_column(tmp_path):
    assert table_of(tmp_path, "t [s] u [m/s]\n1 2\n").columns == [("t", "s"), ("u", "m/s")]


def test_rows_under_a_later_header_follow_its_order(tmp_path):
    text = "a,b,c\ns,m,m\n1,2,3\n# C,A,B,d\n6,4,5,0\n6,4,5,0,0\nb,a\n8,7\na,b,c\ns,m,m\n9,10,11\n"
    rows = [cells for cells in cells_of(table_of(tmp_path, text)) if len(cells) == 3]
    assert rows == [["1", "2", "3"], ["4", "5", "6"], ["7", "8", ""], ["9", "10", "11"]]


def test_a_later_header_in_other_units_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 3: 'u' changes from m/s to cm/s"):
        cells_of(table_of(tmp_path, "t,u [m/s]\n1,2\nt,u [cm/s]\n2,200\n"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
def test_lines_survive_the_edges_of_blocks(tmp_path, monkeypatch, ending):
    rows = [[str(10**index), "2"] for index in range(20)]
    table = table_of(tmp_path, ending.join(["a,b", *map(",".join, rows)]))
    monkeypatch.setattr(lines, "_BLOCK", 3)
    step = 2 if ending == "\r\r\n" else 1  # An editor shows an empty line after each.
    expected = [(1 + step * number, row) for number, row in enumerate(rows, 1)]
    assert [(row.line, row.cells) for row in table.rows()] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"u,th1\n" + b"\n" * 10_000_001, "over 10,000,000 lines"),
        (b"u,th1\n" + b"1" * 2**21, "a line of over 1,048,576 characters"),
        (b"1," * 5001, "over 5,000 columns"),
    ],
    ids=["lines", "characters", "columns"],
)
def test_a_table_past_a_limit_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        table_of(tmp_path, content)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(InputError, match="over 2 GiB"):
        TextTable(tmp_path / "huge.csv")


def test_a_pipe_is_read_like_a_file():
    source, sink = os.pipe()
    os.write(sink, b"u,th1\n1,2\n")
    os.close(sink)
    assert cells_of(TextTable(Path(f"/dev/fd/{source}"))) == [["1", "2"]]
    os.close(source)
