"""A workbook gives the rows of the same table as text."""

from xml.sax.saxutils import escape
from zipfile import ZipFile

import numpy as np
import pytest
from recordings.logs import flight, only, read, write_table

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.classification.labelled_table import read_labelled

CLEAN = {name: values.round(3) for name, values in flight(3).items()}
MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


class Date(float):
    """Days since 1899, in a cell that is formatted as a date."""


def rows_of(columns):
    return [list(columns), *np.column_stack([*columns.values()]).tolist()]


def cell_xml(place, cell):
    if isinstance(cell, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(cell)}</t></is></c>' * bool(cell)
    return f'<c r="{place}" s="{int(isinstance(cell, Date))}"><v>{cell!r}</v></c>'


def write_workbook(path, **sheets):
    def relations(*entries):
        each = "".join(
            f'<Relationship Id="{i}" Type="{OFFICE}/{k}" Target="{t}"/>' for i, k, t in entries
        )
        return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{each}</Relationships>'

    with ZipFile(path, "w") as book:
        listed = "".join(
            f'<sheet name="{n}" sheetId="{i + 1}" r:id="{n}"/>' for i, n in enumerate(sheets)
        )
        book.writestr("_rels/.rels", relations(("book", "officeDocument", "xl/workbook.xml")))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook {MAIN} xmlns:r="{OFFICE}"><sheets>{listed}</sheets></workbook>',
        )
        book.writestr(
            "xl/_rels/workbook.xml.rels",
            relations(*((n, "worksheet", f"worksheets/{n}.xml") for n in sheets)),
        )
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
        book.writestr("xl/styles.xml", f"<styleSheet {MAIN}>{styles}</styleSheet>")
        for name, rows in sheets.items():
            data = "".join(
                f'<row r="{at}">'
                + "".join(cell_xml(f"{chr(65 + i)}{at}", c) for i, c in enumerate(row))
                + "</row>"
                for at, row in enumerate(rows, 1)
            )
            book.writestr(
                f"xl/worksheets/{name}.xml",
                f"<worksheet {MAIN}><sheetData>{data}</sheetData></worksheet>",
            )
    return path


ROWS = rows_of(CLEAN)
BOOKS = {
    "plain": {"log": ROWS},
    "a title, and a margin": {"log": [[], ["", "Basin, day 2"], *(["", *row] for row in ROWS)]},
    "numbers as text": {"log": [[str(cell).replace(".", ",") for cell in row] for row in ROWS]},
    "a remark beside it": {"log": [*ROWS[:5], [*ROWS[5], "", "waves"], *ROWS[6:]]},
    "remarks first": {"about": [["Calm water"]], "empty": [], "log": ROWS},
    "continued": {"one": ROWS[:12], "two": [["Continued"], ROWS[0], *ROWS[12:]]},
    "continued in capitals, with remarks": {
        "one": ROWS[:12],
        "two": [[*map(str.upper, ROWS[0]), "note"], *ROWS[12:]],
    },
    "continued, with a column that starts late": {
        "one": [[*ROWS[0], "altitude"], *ROWS[1:12]],
        "two": [[*ROWS[0], "altitude"], *([*row, 2.0] for row in ROWS[12:])],
    },
    "a worksheet per topic": {
        "nav": rows_of(only(CLEAN, "time", "u", "v", "r", "yaw")),
        "drive": rows_of(only(CLEAN, "time", "th1", "th2")),
    },
}


@pytest.fixture
def expected(tmp_path):
    return read(write_table(tmp_path / "log.csv", CLEAN))[1]


@pytest.mark.parametrize("sheets", BOOKS.values(), ids=BOOKS)
def test_a_workbook_reads_as_its_table(tmp_path, expected, sheets):
    assert read(write_workbook(tmp_path / "log.xlsx", **sheets))[1] == expected


def test_the_decimal_mark_is_for_text_only(tmp_path, expected):
    path = write_workbook(tmp_path / "log.xlsx", log=ROWS)
    assert read(path, decimal_mark="comma")[1] == expected


def test_classify_reads_a_workbooks_first_table(tmp_path):
    rows = [["current", "fault"], [0.5, "none"], [1.5, "fouled"], [0.25, "none"]]
    stream = read_labelled(write_workbook(tmp_path / "faults.xlsx", one=rows, two=ROWS))
    assert (stream.inputs.ravel().tolist(), stream.labels.tolist()) == ([0.5, 1.5, 0.25], [1, 0, 1])
    assert "left out: the worksheet 'two'" in stream.notes


def test_dates_pass_midnight(tmp_path):
    rows = [[Date(45_000 + k / 4 / 86_400), 0.5, 1.0] for k in range(-2, 3)]
    _, readings = read(write_workbook(tmp_path / "log.xlsx", log=[["time", "u", "th1"], *rows]))
    assert np.diff([reading.stamp for reading in readings[::2]]).tolist() == [250_000_000] * 4


def test_a_workbook_beside_its_export_counts_once(tmp_path, expected):
    write_workbook(tmp_path / "log.xlsx", log=ROWS)
    recording, readings = read(tmp_path)
    assert readings == expected
    assert "log.xlsx: taken for a copy" in recording.notes[0]


def test_a_bad_cell_is_named_by_its_row(tmp_path):
    rows = [[], ["time", "u", "th1"], [1.0, 0.5, 1.0], [1.1, "lost", 1.0], [1.2, 0.5, 1.0]]
    recording, _ = read(write_workbook(tmp_path / "log.xlsx", log=rows))
    assert "line 4 (u is 'lost')" in recording.notes[-1]


def test_a_damaged_workbook_is_named(tmp_path):
    path = write_workbook(tmp_path / "log.xlsx", log=ROWS)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"log\.xlsx is damaged or is no workbook"):
        read(path)


def test_a_workbook_without_a_table_says_what_its_worksheet_lacks(tmp_path):
    path = write_workbook(tmp_path / "log.xlsx", dive=[["Pool test"], ["see the other file"]])
    with pytest.raises(InputError, match=r"worksheet 'dive'.*no columns of numbers"):
        read(path)
