"""From commands to actuators' positions and thrusts, compiled. `vehicle.py` has the equations."""

import math
from typing import Any

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.compiler import entry_point, inlined

# The rows of a (6, thrusters) array of parameters. The lag is stored as its logarithm.
NEUTRAL, DEAD_BAND, OFFSET, LOG_LAG, CURVATURE, ASYMMETRY = range(6)
N_PARAMETERS = 6
TICK = 0.05  # s; the finest detail of a command that the model sees
REACH = 4.0  # scales; inputs are clipped here, since products extrapolate wildly


@entry_point
def delay_stage(offset: float) -> float:
    """Return b, in s: half of a positive offset, and smoothly about 0.01 for a negative one."""
    return 0.01 + (offset + math.sqrt(offset**2 + 0.002)) / 4


@inlined
def position_share(effectiveness: Any, curvature: Any) -> Any:
    """Return the factor on a position that gives this share of the thrust, kept smooth at 0."""
    return effectiveness * (1.1 / (abs(effectiveness) + 0.1)) ** (curvature / (1 + curvature))


@entry_point
def actuate(
    inputs: Floats,
    centre: Floats,
    scale: Floats,
    parameters: Floats,
    effectiveness: Floats,
    state: Floats,
    tick: float,
    ticks_per_command: int,
    ticks_per_step: int,
    drives: Floats,
) -> None:
    """Advance `state`, and write each step's mean position and thrust.

    The sequences are independent of one another.

    Args:
        inputs: (n, inputs, sequences), the commands first. Each holds for `ticks_per_command`.
        centre: (inputs,).
        scale: (inputs,).
        parameters: (6, thrusters).
        effectiveness: (thrusters, sequences). It scales the thrust, and the position to match.
        state: (2, thrusters, sequences): the delay stage and the lag. NaN means that the first
            command has long been held.
        tick: Seconds.
        ticks_per_command: See `inputs`.
        ticks_per_step: Ticks that make one row of the results.
        drives: (steps, drives, sequences), zeroed. The positions come first and the thrusts last.
            Earlier commands only advance the state.
    """
    (count, first_thrust, lanes), channels = inputs.shape, len(effectiveness)
    ticks = count * ticks_per_command
    skipped = ticks - len(drives) * ticks_per_step
    demand, travel = np.empty(lanes), np.empty(lanes)
    for channel in range(channels):
        neutral = centre[channel] + scale[channel] * parameters[NEUTRAL, channel]
        per_scale, dead_band = 1 / scale[channel], parameters[DEAD_BAND, channel]
        offset, lag = parameters[OFFSET, channel], math.exp(parameters[LOG_LAG, channel])
        curvature, asymmetry = parameters[CURVATURE, channel], parameters[ASYMMETRY, channel]
        stage = delay_stage(offset)
        stage_left, lag_left = math.exp(-tick / stage), math.exp(-tick / lag)
        # The mean over a tick of each stage's distance from its input, per unit at the start.
        stage_mean, lag_mean = offset * (1 - stage_left) / tick, lag * (1 - lag_left) / tick
        delayed, lagged, share = state[0, channel], state[1, channel], effectiveness[channel]
        for lane in range(lanes):
            travel[lane] = 1.0 if share[lane] == 1 else position_share(share[lane], curvature)
        for now in range(ticks):
            if now % ticks_per_command == 0:
                command = inputs[now // ticks_per_command, channel]
                for lane in range(lanes):
                    centred = min(max((command[lane] - neutral) * per_scale, -REACH), REACH)
                    demand[lane] = centred - min(max(centred, -dead_band), dead_band)
            if now == 0:
                for lane in range(lanes):
                    if math.isnan(lagged[lane]):
                        delayed[lane] = lagged[lane] = demand[lane]
            if now < skipped:
                for lane in range(lanes):
                    late = demand[lane] + stage_mean * (delayed[lane] - demand[lane])
                    delayed[lane] = demand[lane] + stage_left * (delayed[lane] - demand[lane])
                    lagged[lane] = late + lag_left * (lagged[lane] - late)
                continue
            step, part = (now - skipped) // ticks_per_step, 1 / ticks_per_step
            position, thrust = drives[step, channel], drives[step, first_thrust + channel]
            for lane in range(lanes):
                late = demand[lane] + stage_mean * (delayed[lane] - demand[lane])
                delayed[lane] = demand[lane] + stage_left * (delayed[lane] - demand[lane])
                x = late + lag_mean * (lagged[lane] - late)
                lagged[lane] = late + lag_left * (lagged[lane] - late)
                curve = (x + asymmetry * abs(x)) * (1 - curvature + curvature * abs(x))
                position[lane] += part * travel[lane] * x
                thrust[lane] += part * share[lane] * curve
