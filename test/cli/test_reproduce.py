import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from uncertain_dynamics.cli.reproduce import RECORDED_STUDIES
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.evaluation.report import Picture, ResultsPage, Table
from uncertain_dynamics.evaluation.studies import workers
from uncertain_dynamics.evaluation.studies.catalogue import STUDIES

SMALL = ("simulation.duration=70", "learner.members=2", "learner.max_epochs=1")


@pytest.fixture
def reproduce(call, tmp_path):
    def run(study, *arguments):
        settings = [word for setting in SMALL for word in ("--set", setting)]
        return call(
            "reproduce", study, "--data", "simulated", "--out", tmp_path, *settings, *arguments
        )

    return run


@pytest.fixture
def quickly(monkeypatch):
    """Start no process, and build each figure without rendering it."""

    @contextmanager
    def one_thread(count):
        with ThreadPoolExecutor(1) as executor:
            yield workers.Workers(executor, 1)

    monkeypatch.setattr(workers, "_processes", one_thread)
    monkeypatch.setattr(Picture, "of", lambda name, caption, _: Picture(f"{name}.png", "", b""))


def test_the_command_offers_every_study():
    assert tuple(STUDIES) == RECORDED_STUDIES


def test_the_comparison_reports_every_method_with_its_spread(reproduce, tmp_path):
    result = reproduce("comparison", "--seeds", 2, "--jobs", 2)

    summary = {row["method"]: row for row in result["summary"]}
    assert summary.keys() >= {"fifo", "offline", "reservoir", "space-filling", "least-squares"}
    assert result["new_runs"] == 2 * len(summary)
    with (tmp_path / "comparison" / "runs.csv").open() as stream:
        runs = [row for row in csv.DictReader(stream) if row["method"] == "riro"]
    seeds = [float(row["cumulative_mse"]) for row in runs]
    assert summary["riro"]["cumulative_mse"] == pytest.approx(np.mean(seeds))
    assert 0 < summary["riro"]["cumulative_mse_std"] == pytest.approx(np.std(seeds, ddof=1))
    assert summary["riro"]["points_used"] < summary["fifo"]["points_used"]
    assert (tmp_path / "comparison" / "report.html").read_text().count('src="data:image/png') == 4


def test_methods_without_an_uncertainty_get_their_figures(reproduce, tmp_path):
    reproduce("comparison", "--seeds", 1, "--methods", "least-squares", "--jobs", 1)

    assert list(tmp_path.rglob("*.png"))


@pytest.mark.usefixtures("quickly")
def test_studies_share_their_runs(reproduce):
    first = reproduce("first-comparison", "--seeds", 1, "--methods", "riro,firo")["summary"]
    swept = reproduce("riro-p", "--seeds", 1)
    sizes = reproduce("buffer-size", "--seeds", 1, "--methods", "riro")

    by_p = {row["probability"]: row["cumulative_mse"] for row in swept["summary"]}
    by_size = {row["buffer_size"]: row["cumulative_mse"] for row in sizes["summary"]}
    assert (swept["new_runs"], sizes["new_runs"]) == (8, 3)
    assert by_p[0.7] == first[1]["cumulative_mse"] != by_p[0.2] == by_size[100]
    assert list(by_size) == [10, 20, 50, 100]  # A larger buffer would never fill on this log.


@pytest.mark.usefixtures("quickly")
def test_a_file_does_not_turn_one_method_into_another(reproduce, tmp_path):
    (file := tmp_path / "tuned.yaml").write_text("learner: {model: gp, admission: threshold}")
    options = "comparison", "--seeds", 1, "--methods", "riro,firo"

    assert reproduce(*options, "--config", file)["summary"] == reproduce(*options)["summary"]


@pytest.mark.usefixtures("quickly")
def test_t_is_swept_over_the_percentiles_of_the_users_data(reproduce):
    percentiles = reproduce("percentiles", "--seeds", 1)["summary"]
    swept = reproduce("threshold-t", "--seeds", 1, "--methods", "threshold")["summary"]

    expected = [(row["fifo"] + row["firo"]) / 2 for row in percentiles]
    assert [row["threshold"] for row in swept] == pytest.approx(expected, rel=0.005)
    assert len(swept) == 9


def test_the_sine_is_animated(call, tmp_path):
    result = call("reproduce", "sine", "--methods", "fifo,riro", "--seeds", 1, "--out", tmp_path)

    fifo, riro = result["summary"]
    assert riro["points_used"] < fifo["points_used"] == result["points"] - result["buffer_size"]
    with Image.open(tmp_path / "sine" / "animation.gif") as film:
        assert film.n_frames > 20


def test_the_rotating_boundary_gets_its_folder_and_ten_seeds(call, command, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "uncertain_dynamics.evaluation.classification.rotating_boundary.rotating_boundary_report",
        lambda seeds: ResultsPage("title", {"seeds": seeds}, [Table("accuracy", [{"batch": 1}])]),
    )
    (folder := tmp_path / "rotating-boundary").mkdir()
    (folder / "accuracy.csv").write_text("The note that this is kept must not spoil the JSON.")

    result = call("reproduce", "rotating-boundary", "--out", tmp_path)

    assert result == {"seeds": 10, "report": str(folder / "report.html")}
    assert command("reproduce", "rotating-boundary", "--out", tmp_path).stdout == "seeds  10\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["all"], "unknown study"),
        (["riro-p", "--seeds", 0], "at least 1"),
        (["riro-p", "--methods", "fifo"], "no method 'fifo'"),
        (["riro-p", "--set", "simulation.duration=30"], "needs 200 samples"),
        (["riro-p", "--jobs", 2, "--scheduler", "anywhere"], "only one"),
        (["percentiles", "--set", "learner.buffer_size=400"], "never had a model"),
        (["sine"], "its own data"),
    ],
)
@pytest.mark.usefixtures("quickly")
def test_a_mistake_is_named(reproduce, arguments, cause):
    with pytest.raises(InputError, match=cause):
        reproduce(*arguments)


def test_a_missing_library_is_named_before_any_work(reproduce, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)

    with pytest.raises(InputError, match=r"matplotlib.*\[studies\]"):
        reproduce("comparison")
