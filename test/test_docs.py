import re
from pathlib import Path

import pytest

from scripts.reference import render

ROOT = Path(__file__).parents[1]


def test_the_reference_is_current():
    assert (ROOT / "docs" / "reference.md").read_text() == render(), "run `make docs`"


def test_every_relative_link_leads_somewhere():
    links = [
        page.parent / target
        for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


@pytest.mark.filterwarnings("ignore:.*torch.jit:DeprecationWarning")
def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)

    exec("\n".join(blocks), {})

    assert {file.name for file in tmp_path.iterdir()} == {"model.ckpt", "model.pt"}
