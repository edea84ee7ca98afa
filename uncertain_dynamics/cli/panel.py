"""The operator's view of a running graph: a live panel on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from uncertain_dynamics.cli import common
from uncertain_dynamics.dynamics.faults.health import KNOWN_CURRENT
from uncertain_dynamics.evaluation.fitness import WELL_WATCHED, grade_of

if TYPE_CHECKING:
    from uncertain_dynamics.nodes.graph.view import Glance

_LINE_PERIOD = 5.0  # seconds
_MAIN_ROWS = ("Nodes", "Advice", "Learning", "Fault", "5 s error")
_STYLES = {"PROCEED": "bold green", "STOP": "bold red", "good": "green", "poor": "red"}
_BAR = 10  # characters for the healthy thrust
_WEAK = 0.7  # of the healthy thrust
_OLD = 2.0  # seconds since a sensor's last message


class Row(NamedTuple):
    """One line of the panel. A row with no label belongs to the one above."""

    label: str
    text: str
    style: str = ""


@contextmanager
def live_panel() -> Iterator[Callable[["Glance"], None]]:
    """Give a function that shows a glance on standard error. The panel goes away at the end."""
    console, lined_at = Console(file=sys.stderr), time.monotonic()

    def print_line(glance: "Glance") -> None:
        nonlocal lined_at
        if time.monotonic() - lined_at > _LINE_PERIOD:
            lined_at = time.monotonic()
            common.note(line_of(glance))

    if not console.is_interactive:
        yield print_line
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        # The cursor rests on an empty line. After the border, an echoed ^C would wrap.
        yield lambda glance: live.update(Group(panel_of(glance), ""), refresh=True)


def panel_of(glance: "Glance") -> Panel:
    """Draw a glance. The vehicle's names stay text, and are never read as markup."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for row in _rows(glance):
        table.add_row(row.label, Text(row.text, row.style))
    return Panel(table, title=Text(_progress(glance.values)), title_align="left")


def line_of(glance: "Glance") -> str:
    """Return the panel's main rows as one line. The nodes log their problems themselves."""
    rows = [row for row in _rows(glance) if row.label in _MAIN_ROWS]
    return " | ".join([_progress(glance.values), *(f"{row.label}: {row.text}" for row in rows)])


def named(values: Mapping[str, Any], quantity: str) -> dict[str, Any]:
    """Return the values whose keys are `quantity.NAME`, by their names."""
    lead = f"{quantity}."
    return {key.removeprefix(lead): x for key, x in values.items() if key.startswith(lead)}


def no_fault(values: Mapping[str, Any]) -> Row:
    """Say that no fault stands, without implying that all is well."""
    losses = named(values, "detectable")
    if not (hidden := [name for name, loss in losses.items() if loss > WELL_WATCHED]):
        return Row("Fault", "none")
    which = "no thruster can" if len(hidden) == len(losses) else f"{', '.join(hidden)} cannot"
    return Row("Fault", f"none found, but {which} be watched well now", "yellow")


def _progress(values: Mapping[str, Any]) -> str:
    samples = f"{values['samples']:,} samples" if "samples" in values else "no samples"
    if length := values.get("length"):
        return f"{values['played'] % (length + 1) / length:.0%} of {values['source']}, {samples}"
    return samples


def _rows(glance: "Glance") -> Iterator[Row]:
    values = glance.values
    for name in glance.compiling:
        yield Row("Nodes", f"the {name} node is compiling, for a minute at a first start", "yellow")
    for name, age in glance.silent.items():
        yield Row("Nodes", f"no word from the {name} node for {_duration(age)}", "bold red")
    if not (values or glance.compiling or glance.silent):
        yield Row("Nodes", "waiting for the graph to start", "yellow")
    if action := values.get("action"):
        text = f"{action}, at {values['speed_scale']:.0%} of the planned speed"
        reason = f": {glance.reason}" if glance.reason else ""
        yield Row("Advice", text + reason, _STYLES.get(action, "bold yellow"))
    if values.get("armed") is False:
        yield Row("Learning", "paused, since the vehicle is disarmed", "yellow")
    elif values.get("learning_enabled") is False:
        yield Row("Learning", "frozen, since learning_enabled is false", "yellow")
    if "model_version" in values and "fault" in values:
        yield Row("Fault", values["fault"], "bold red") if values["fault"] else no_fault(values)
        yield from _thrusters(glance)
        yield _error(values)
        yield _current(glance.current)
        yield _saved(values)
    if ages := named(values, "age"):
        text = ", ".join(f"{topic} {_duration(age)} ago" for topic, age in ages.items())
        yield Row("Sensors", text, "yellow" if max(ages.values()) > _OLD else "")
    for problem in glance.problems:
        if problem != values.get("fault"):
            yield Row("Problem", problem, "yellow")


def _thrusters(glance: "Glance") -> Iterator[Row]:
    losses, label = named(glance.values, "detectable"), "Thrusters"
    width = max(map(len, glance.effectiveness), default=0)
    for name, share in glance.effectiveness.items():
        loss, is_weak = losses.get(name, 1.0), share < _WEAK
        text = f"{'█' * round(_BAR * min(max(share, 0), 1)):<{_BAR}} {share:4.0%}"
        if loss >= 1 and not is_weak:  # Its estimate is then only the prior's.
            text = "cannot be watched now"
        elif loss > WELL_WATCHED and not is_weak:
            text += f", but a loss under {loss:.0%} could go unseen"
        style = "red" if is_weak else "yellow" if loss > WELL_WATCHED else ""
        yield Row(label, f"{name:<{width}}  {text}", style)
        label = ""


def _error(values: Mapping[str, Any]) -> Row:
    if (score := values["rollout_score"]) is None:
        return Row("5 s error", "not known yet")
    speed = "" if (error := values.get("rollout_error")) is None else f"{error:.3f} m/s; "
    text = f"{speed}in free motion, {score:.2f} times that of holding: {grade_of(score)}"
    return Row("5 s error", text, _STYLES.get(grade_of(score), "yellow"))


def _current(current: tuple[float, float, float] | None) -> Row:
    if current is None or current[2] > KNOWN_CURRENT:
        return Row("Current", "not known; it takes an attitude, and turns")
    return Row("Current", "x {:+.2f}, y {:+.2f} m/s in the world frame, ± {:.2f}".format(*current))


def _saved(values: Mapping[str, Any]) -> Row:
    if file := values.get("checkpoint"):
        return Row("Saved", f"{_duration(values['checkpoint_age'])} ago, as {file}")
    return Row("Saved", "not yet" if "checkpoint" in values else "never, with no checkpoint_dir")


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"
