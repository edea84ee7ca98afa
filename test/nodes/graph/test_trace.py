import numpy as np
import pytest
from matplotlib.figure import Figure

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.nodes.graph.trace import Trace, prepare_plot
from uncertain_dynamics.signals.types import SECOND

LAP = range(61)  # One minute, at a sample a second.


def predict(trace, second):
    trace.add(second * SECOND, [np.sin(second)], [np.sin(second)], [0.1])


@pytest.fixture
def bottom_lines(monkeypatch, tmp_path):
    """Gives a function that plots a trace, and returns its last panel's minutes by label."""

    def plot(trace):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
        trace.plot(tmp_path / "plot.png", ["u"], "title")
        return {line.get_label(): line.get_xdata() for line in figures[0].axes[-1].lines}

    return plot


@pytest.mark.parametrize("lap", [0, 1, 2])
@pytest.mark.parametrize("heard_at", [27, 30, 33])
def test_an_alarm_is_drawn_in_its_own_lap_of_a_looped_bag(bottom_lines, lap, heard_at):
    trace = Trace()
    for each in range(3):
        for second in LAP:
            predict(trace, second)
            if (each, second) == (lap, heard_at):  # Two topics need not keep their order.
                trace.add_alarm(30 * SECOND)

    assert bottom_lines(trace)["alarm: the vehicle has changed"][0] == pytest.approx(lap + 0.5)


def test_advice_runs_on_through_a_reset(bottom_lines):
    trace = Trace()
    for second in [*LAP, *LAP]:
        predict(trace, second)
        trace.add_advice(second * SECOND, 0.9, 1.0)

    expected = np.concatenate([np.linspace(0, 1, 61), np.linspace(1, 2, 61)])
    assert bottom_lines(trace)["advised speed scale"] == pytest.approx(expected)


def test_an_alarm_is_forgotten_with_its_row(bottom_lines, monkeypatch):
    monkeypatch.setattr("uncertain_dynamics.nodes.graph.trace._MOST_ROWS", len(LAP))
    trace = Trace()
    for alarm in (10, 45):
        for second in LAP:
            predict(trace, second)
            if second == alarm:
                trace.add_alarm(second * SECOND)

    assert bottom_lines(trace)["alarm: the vehicle has changed"][0] == pytest.approx(0.75)


def test_names_are_drawn_as_text(tmp_path):
    trace = Trace()
    predict(trace, 0)
    trace.plot(tmp_path / "plot.png", [r"$\surge$"], r"$\log$")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("first", "minute"), [(15, 0.75), (1_700_000_000, 0.5)])
def test_time_counts_as_in_the_label_of_a_fault_unless_it_is_a_date(bottom_lines, first, minute):
    trace = Trace()
    for second in LAP:
        predict(trace, first + second)
    trace.add_alarm((first + 30) * SECOND)

    assert bottom_lines(trace)["alarm: the vehicle has changed"][0] == pytest.approx(minute)


def test_a_weak_thruster_is_drawn_from_when_it_was_heard_and_is_named(monkeypatch, tmp_path):
    trace, figures = Trace(), []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    trace.add_health({"port": 1.0, "bow": 1.0}, "")  # Before any prediction.
    for second in LAP:
        predict(trace, second)
        if second in (15, 45):
            weak = second == 45
            trace.add_health({"port": 0.3 if weak else 1.0, "bow": 1.0}, "port: 30%" * weak)

    trace.plot(tmp_path / "plot.png", ["u"], "title")

    panel = figures[0].axes[-1]
    assert panel.lines[0].get_xydata() == pytest.approx(np.array([[0.25, 1], [0.75, 0.3]]))
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["port", "bow"]
    assert panel.get_title(loc="right") == "port: 30%"


def test_a_plot_replaces_an_earlier_plot_but_no_other_file(tmp_path):
    trace, plot, photo = Trace(), tmp_path / "run.png", tmp_path / "photo.png"
    photo.write_bytes(b"a photo")
    for second in LAP:
        predict(trace, second)
    trace.plot(plot, ["u"], "title")

    prepare_plot(plot)
    with pytest.raises(InputError, match="exists already"):
        prepare_plot(photo)
