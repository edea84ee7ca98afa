"""What a command means: its unit, and the values for no thrust and for an output that is off."""

import re

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.names import words
from uncertain_dynamics.signals.settings import Channel, Unit

PWM_NEUTRAL = 1500.0  # µs
PWM = {"offset": PWM_NEUTRAL, "scale": 0.0025}  # 1100 to 1900 µs becomes -1 to 1
_HIGHEST_STOP = 1200.0  # µs, of a forward-only ESC
_TRIM = 25.0  # µs, by which a reversible ESC's neutral may differ from the usual
_SPELLINGS: dict[Unit, str] = {
    "pwm": "[uµμ]s(ec)?|microseconds?",
    "rpm": "rpm|(1|r|rev)/min",
    "rev/s": "rps|rev/s",
    "rad/s": "rad/s(ec)?",
    "newton": "n|newtons?",
}


def is_pulse(value: float, margin: float = 0.0) -> bool:
    """Whether a value could be a servo's pulse width in µs, or is within `margin` of one."""
    return 800 - margin <= value <= 2200 + margin


def may_be_one_way(pulses: Floats) -> bool:
    """Whether pulse widths rest at their lowest, as a forward-only ESC's do, and not at 1500.

    A reversible one that is often at full astern still begins or ends a log at 1500.
    """
    if not len(on := pulses[pulses > 0]) or (abs(on[[0, -1]] - PWM_NEUTRAL) <= _TRIM).any():
        return False
    values, counts = np.unique(on, return_counts=True)
    at_neutral = counts[abs(values - PWM_NEUTRAL) <= _TRIM].max(initial=1)
    return bool(values[0] <= _HIGHEST_STOP and counts[0] > at_neutral)


def stated_unit(name: str, unit: str = "") -> Unit | None:
    """Return the unit that a column or a field states, beside its name or in it."""
    found = (each for each, text in _SPELLINGS.items() if re.fullmatch(text, unit.strip().lower()))
    return next(found, "rpm" if "rpm" in words(name) else None)


def is_rc_out(channel: Channel) -> bool:
    """Whether it holds an autopilot's outputs, as MAVROS streams them."""
    return (channel.topic or "").endswith("rc/out") or "RCOut" in (channel.type or "")


def neutral_and_off(channel: Channel) -> tuple[float | None, float | None]:
    """Return the raw commands for no thrust and for an output that is off, where they are known."""
    unit = channel.unit or stated_unit(channel.field or "")
    is_pwm = unit == "pwm" if unit else is_rc_out(channel) or 1000 <= channel.offset <= 2000
    usual = channel.offset or (PWM_NEUTRAL if is_pwm else 0.0 if unit else None)
    return (
        usual if channel.neutral is None else channel.neutral,
        0.0 if is_pwm and channel.disabled_value is None else channel.disabled_value,
    )
