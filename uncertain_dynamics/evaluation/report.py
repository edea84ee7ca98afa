"""Writes a report: one self-contained HTML page, with its figures and numbers beside it."""

import base64
import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from uncertain_dynamics.evaluation.output_folder import OutputFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Undetermined(float):
    """A value that the data does not determine. The page shows it grey, in brackets."""


@dataclass(frozen=True)
class Table:
    """Rows for `name`.csv. Only a table with a caption also goes in the page and the JSON file.

    A column `x_std` is the spread of column `x`, and the page shows the two as one. A `folded`
    table is of little use to most readers, and opens on a click.
    """

    name: str
    rows: Sequence[Mapping[str, Any]]
    caption: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    """A PNG or GIF file. One that `leads` comes before the tables."""

    file_name: str
    caption: str
    content: bytes
    leads: bool = False

    @classmethod
    def of(cls, name: str, caption: str, figure: "Figure", leads: bool = False) -> "Picture":
        """Draw a figure as `name`.png."""
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=100)
        return cls(f"{name}.png", caption, content.getvalue(), leads)

    @property
    def name(self) -> str:
        """The file's name without its suffix."""
        return Path(self.file_name).stem

    @property
    def data_url(self) -> str:
        """The content, in the form that a page embeds."""
        kind = Path(self.file_name).suffix[1:]
        return f"data:image/{kind};base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Opening:
    """What a reader should see first: a headline, and lists of sentences by their titles."""

    headline: str
    points: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class ResultsPage:
    """A report's content. `facts` say what was run: they head the JSON file, and end the page."""

    title: str
    facts: Mapping[str, Any]
    tables: Sequence[Table]
    pictures: Sequence[Picture] = field(default_factory=list)
    opening: Opening | None = None

    def numbers(self) -> dict[str, Any]:
        """Return the facts and the short tables, fit for strict JSON."""
        tables = {table.name: table.rows for table in self.tables if table.caption}
        return dict(finite({**self.facts, **tables}))

    def write(self, folder: OutputFolder) -> Path:
        """Write every file into `folder`, and return the page's path."""
        folder.write("results.json", _encoded(json.dumps(self.numbers(), indent=2) + "\n"))
        for table in self.tables:
            folder.write(f"{table.name}.csv", _encoded(_csv(table.rows)))
        for picture in self.pictures:
            folder.write(picture.file_name, picture.content)
        return folder.write("report.html", _encoded(self._html()))

    def _html(self) -> str:
        templates = Environment(
            loader=FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            trim_blocks=True,
            undefined=StrictUndefined,
        )
        shown = {table.name for table in self.tables} | set(
            self.opening.points if self.opening else ()
        )
        facts = {name: _text(x) for name, x in finite(self.facts).items() if name not in shown}
        template = templates.get_template("report.html.jinja")
        return template.render(page=self, facts=facts, readable=readable)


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
        text = _text(row[name]) + (f" ± {_rounded(spread, 2)}" if spread else "")
        return f"({text})" if isinstance(row[name], Undetermined) else text

    return [names, *([cell(row, name) for name in names] for row in finite(rows))]


def _rounded(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{key}: {_text(each)}" for key, each in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    return _rounded(value, 3) if isinstance(value, float) else "-" if value is None else str(value)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # A file name need not be valid Unicode.


def _csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for header in rows[:1]:
        writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, finite(row).values()) for row in rows)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from taking text for a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
