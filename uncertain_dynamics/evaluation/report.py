"""Writes a report: one self-contained HTML page, with its figures and numbers beside it."""

import base64
import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; display: block; overflow-x: auto }
th, td { border-bottom: 1px solid #ccc; padding: .2em .7em; text-align: right }
th:first-child, td:first-child, .facts td { text-align: left }
img { max-width: 100% }
"""


@dataclass(frozen=True)
class Table:
    """Becomes `name`.csv. Only one with a caption is short enough for the page and the JSON file.

    A column `x_std` is the spread of column `x`, and the page shows the two as one.
    """

    name: str
    rows: Sequence[Mapping[str, Any]]
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    """A PNG or GIF file."""

    file_name: str
    caption: str
    content: bytes

    @classmethod
    def of(cls, name: str, caption: str, figure: "Figure") -> "Picture":
        """Draw a figure as `name`.png."""
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=100)
        return cls(f"{name}.png", caption, content.getvalue())


@dataclass(frozen=True)
class Report:
    """`facts` say what was run, and head both the page and the JSON file."""

    title: str
    facts: Mapping[str, Any]
    tables: Sequence[Table]
    pictures: Sequence[Picture] = field(default_factory=list)

    def numbers(self) -> dict[str, Any]:
        """Return the facts and the short tables, fit for strict JSON."""
        tables = {table.name: table.rows for table in self.tables if table.caption}
        return dict(finite({**self.facts, **tables}))

    def write(self, folder: Path) -> Path:
        """Write every file into `folder`, and return the page's path."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "results.json").write_text(json.dumps(self.numbers(), indent=2) + "\n")
        for table in self.tables:
            _write_csv(folder / f"{table.name}.csv", table.rows)
        for picture in self.pictures:
            (folder / picture.file_name).write_bytes(picture.content)
        page = folder / "report.html"
        # A file name need not be valid Unicode.
        page.write_text(self._html(), encoding="utf-8", errors="replace")
        return page

    def _html(self) -> str:
        title = escape(self.title)
        facts = [[name, _text(value)] for name, value in finite(self.facts).items()]
        parts = ['<!doctype html><html lang="en"><meta charset="utf-8">', f"<title>{title}</title>"]
        parts += [f"<style>{_STYLE}</style>", f"<h1>{title}</h1>"]
        parts += ['<table class="facts">', *(_html_row("td", row) for row in facts), "</table>"]
        for table in self.tables:
            if table.caption and table.rows:
                header, *rows = readable(table.rows)
                parts += [_heading(table.name, table.caption), "<table>", _html_row("th", header)]
                parts += [*(_html_row("td", row) for row in rows), "</table>"]
        for picture in self.pictures:
            name, kind = picture.file_name.rsplit(".", 1)
            source = f"data:image/{kind};base64,{base64.b64encode(picture.content).decode()}"
            parts += [_heading(name, picture.caption), f'<img alt="{escape(name)}" src="{source}">']
        return "\n".join([*parts, "</html>\n"])


def finite(value: Any) -> Any:
    """Return a copy of nested maps and lists with None for NaN and infinity, which JSON lacks."""
    if isinstance(value, Mapping):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def readable(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Return a header and the rows as rounded text, each spread beside its mean."""
    names = [name for name in rows[0] if not name.endswith("_std")]

    def cell(row: Mapping[str, Any], name: str) -> str:
        spread = row.get(f"{name}_std")
        return _text(row[name]) + (f" ± {_rounded(spread, 2)}" if spread else "")

    return [names, *([cell(row, name) for name in names] for row in finite(rows))]


def _rounded(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_text(each)}" for key, each in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    return _rounded(value, 3) if isinstance(value, float) else "-" if value is None else str(value)


def _heading(name: str, caption: str) -> str:
    return f"<h2>{escape(name.replace('_', ' ').capitalize())}</h2><p>{escape(caption)}</p>"


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _write_csv(file: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with file.open("w", newline="", encoding="utf-8", errors="replace") as stream:
        writer = csv.writer(stream)
        for header in rows[:1]:
            writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, finite(row).values()) for row in rows)


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
