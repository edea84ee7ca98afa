"""The panel, on a real terminal and through a pipe."""

import os
import pty
import re
import signal
import subprocess
from contextlib import suppress

import pytest

from ros_harness import CLI


@pytest.fixture
def terminal(bench):
    """Start `watch` on a pseudo-terminal. Gives it, and a function that returns what is new."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    process = subprocess.Popen(
        [*CLI, "watch", "--namespace", bench.namespace],
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "200"},
    )

    def frame_with(text):
        shown = b""

        def found():
            nonlocal shown
            with suppress(BlockingIOError):
                shown += os.read(ours, 1 << 16)
            plain = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode(errors="replace"))
            return next((each for each in re.findall("╭[^╭]*╯", plain) if text in each), None)

        return " ".join(bench.wait(found).replace("│", " ").split())

    yield process, frame_with
    process.kill()
    process.wait()
    os.close(ours)
    os.close(theirs)


def test_watch_follows_another_s_graph_from_its_start_to_its_loss(bench, terminal):
    watching, frame_with = terminal
    frame_with("waiting for the graph")
    config = bench.config(checkpoint_period=2.0, checkpoint_dir=str(bench.folder / "models"))
    graph = bench.run("simulated", "--rate", "10", "--config", config)

    frame_with("the learner node is compiling")
    frame_with("m/s; ")
    frame = frame_with("ago, as")

    assert re.search(r"Advice [A-Z]+, at \d+% of the planned speed: \w", frame)
    assert re.search(r"Thrusters th1 .* th2 .* th3 .* 5 s error [\d.]+ m/s", frame)
    assert re.search(r"Saved [\d.]+ s ago, as \S+/models/auto-\d+.ckpt Sensors replay/", frame)
    bench.wait(lambda: "| Advice: " in graph.log)
    assert graph.stop() == 0
    assert "\x1b[?" not in graph.log
    labels = re.findall(r"^(\w+):", graph.output, re.MULTILINE)
    assert labels == ["Verdict", "Faults", "Model", "Why"]
    assert re.match(r"Verdict: \w+ to predict, \w+ to steer, \w+ to watch", graph.output)
    assert "Thrusters" not in frame_with("no word from the learner")
    watching.send_signal(signal.SIGINT)
    assert watching.wait(60) == 0
