import pytest
from rich.console import Console

from uncertain_dynamics.cli.panel import line_of, live_panel, panel_of
from uncertain_dynamics.cli.run import _fitness
from uncertain_dynamics.nodes.main import require_ros

require_ros()

from uncertain_dynamics.nodes.graph.view import Glance  # noqa: E402

LEARNER = {"model_version": 3, "fault": None, "rollout_score": 0.2, "rollout_error": 0.031}


def drawn(glance):
    console = Console(width=100)
    with console.capture() as capture:
        console.print(panel_of(glance))
    return [" ".join(line.strip("│").split()) for line in capture.get().splitlines()]


def test_a_thruster_that_cannot_be_watched_is_not_shown_as_healthy():
    losses = {"detectable.[red]port": 0.2, "detectable.bow": 1.0, "detectable.aft": 0.67}
    shares = {"[red]port": 1.0, "bow": 1.0, "aft": 1.0}

    lines = drawn(Glance(LEARNER | losses, effectiveness=shares))

    assert lines[1:5] == [
        "Fault none found, but bow, aft cannot be watched well now",
        "Thrusters [red]port ██████████ 100%",
        "bow cannot be watched now",
        "aft ██████████ 100%, but a loss under 67% could go unseen",
    ]


def test_a_fault_is_shown_once_with_the_advice_and_its_reason():
    fault = "port: 30% of its thrust"
    values = LEARNER | {"fault": fault, "action": "SLOW", "speed_scale": 0.6, "age.dvl": 12.0}
    glance = Glance(values, [fault, "disk full"], reason="weak", effectiveness={"port": 0.3})

    lines = drawn(glance)

    assert lines[1:5] == [
        "Advice SLOW, at 60% of the planned speed: weak",
        f"Fault {fault}",
        "Thrusters port ███ 30%",
        "5 s error 0.031 m/s; in free motion, 0.20 times that of holding: good",
    ]
    assert lines[-3:-1] == ["Sensors dvl 12 s ago", "Problem disk full"]
    assert f"SLOW, at 60% of the planned speed: weak | Fault: {fault}" in line_of(glance)


@pytest.mark.parametrize(("std", "text"), [(0.3, "not known"), (0.01, "x +0.20, y -0.10 m/s")])
def test_a_current_is_shown_only_once_it_is_known(std, text):
    assert f"Current {text}" in str(drawn(Glance(LEARNER, current=(0.2, -0.1, std))))


@pytest.mark.parametrize("samples", [0, 100])
def test_a_run_without_samples_has_no_verdict_from_the_saved_score(samples):
    summary = LEARNER | {"samples": samples, "needs_motion": [], "detectable.port": 0.2}

    assert bool(_fitness(summary)) == bool(samples)


@pytest.mark.parametrize("enabled", [False, True])
def test_frozen_learning_is_shown(enabled):
    glance = Glance(LEARNER | {"learning_enabled": enabled})

    assert ("Learning frozen" in str(drawn(glance))) != enabled
    assert ("Learning: frozen" in line_of(glance)) != enabled


@pytest.mark.parametrize("armed", [False, True])
def test_a_disarmed_vehicle_is_shown(armed):
    assert ("disarmed" in line_of(Glance(LEARNER | {"armed": armed}))) != armed


def test_the_cursor_rests_below_the_panel_where_an_echo_cannot_wrap(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with live_panel() as show:
        show(Glance(LEARNER))
        assert capsys.readouterr().err.endswith("╯\n")
