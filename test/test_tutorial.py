import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
COMMAND = f"{shlex.quote(sys.executable)} -m uncertain_dynamics.cli.main"


def wording(text):
    """Return the lines without their numbers, which differ a little between machines."""
    return [" ".join(re.sub(r"[\d.]+", "", line).split()) for line in text.splitlines()]


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    printed = []
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.S):
        if kind in ("sh", "python"):
            script = block.replace("uncertain-dynamics", COMMAND)
            words = ["sh", "-ec", script] if kind == "sh" else [sys.executable, "-c", block]
            done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed.append(done.stdout)
            print(done.stdout)
        elif kind == "text":
            assert set(wording(block)) - {""} <= set(wording(printed[-1]))

    (steered,) = (re.findall(r"[\d.]+", text) for text in printed if text.startswith("u "))
    assert list(map(float, steered)) == pytest.approx([0.4, 0.2], abs=0.04)
    assert {"motion.png", "drift.png", "drag.csv"} < {f.name for f in tmp_path.glob("report/*")}
    assert (tmp_path / "check" / "health.png").exists()
    assert "model_step" in (tmp_path / "model.h").read_text()
    launched = re.search(r"checkpoint_dir:=(\w+)", PAGE.read_text())[1]
    assert [file.name for file in tmp_path.glob(f"{launched}/*.ckpt")] == ["learner.ckpt"]
