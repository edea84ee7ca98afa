import numpy as np
import pytest
from matplotlib.figure import Figure

from uncertain_dynamics.nodes.graph.trace import Trace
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
