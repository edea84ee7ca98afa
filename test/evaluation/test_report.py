import csv
import json
from html.parser import HTMLParser

import pytest

from uncertain_dynamics.evaluation.output_folder import OutputFolder
from uncertain_dynamics.evaluation.report import (
    Opening,
    Picture,
    ResultsPage,
    Table,
    Undetermined,
    readable,
)


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_text_stays_text_in_html(tmp_path):
    text = '<script>"R&D"</script>'
    report = ResultsPage(
        text,
        {text: text},
        [Table("t", [{text: text}], text)],
        [Picture("p.png", text, b"")],
        Opening(text, {"reasons": [text]}),
    )

    page = Page(report.write(OutputFolder(tmp_path, "evaluate")))

    assert "script" not in page.tags
    assert page.texts.count(text) == 10


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1"])
def test_text_stays_text_in_csv(tmp_path, text):
    ResultsPage("", {}, [Table("t", [{text: text, "number": -1.5}])]).write(
        OutputFolder(tmp_path, "evaluate")
    )

    with (tmp_path / "t.csv").open(newline="") as stream:
        assert list(csv.reader(stream)) == [[f"'{text}", "number"], [f"'{text}", "-1.5"]]


def test_json_has_null_for_what_is_not_finite(tmp_path):
    ResultsPage("", {"a": [float("inf")]}, [Table("t", [{"b": float("nan")}], "shown")]).write(
        OutputFolder(tmp_path, "evaluate")
    )

    assert json.loads((tmp_path / "results.json").read_text()) == {"a": [None], "t": [{"b": None}]}


def test_an_undetermined_value_is_marked_on_the_page_and_stays_a_number_in_files(tmp_path):
    table = Table("t", [{"x": Undetermined(0.5), "x_std": 0.4}], "shown")

    page = ResultsPage("", {}, [table]).write(OutputFolder(tmp_path, "evaluate"))

    assert '<td class="faint">(0.5 ± 0.4)</td>' in page.read_text()
    assert (tmp_path / "t.csv").read_text().split() == ["x,x_std", "0.5,0.4"]


def test_a_spread_is_shown_beside_its_mean():
    rows = [{"x": 1948.4, "x_std": 105.0, "y": 0.12345, "y_std": None}]

    assert readable(rows) == [["x", "y"], ["1948 ± 105", "0.123"]]
