"""Tables as people save them give the clean table's cells."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from properties import SEEDED
from uncertain_dynamics.core.errors import InputError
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
        ("1,2,3\n4,5,6\n", "no header row"),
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
