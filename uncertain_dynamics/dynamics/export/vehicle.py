"""The equations of `model/`, as expressions. The tests hold the two together."""

from functools import partial

import numpy as np

from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.export.expression import Vector, argument, each, join, repeat
from uncertain_dynamics.dynamics.forecast import Forecaster, subdivision
from uncertain_dynamics.dynamics.model.actuators import (
    ASYMMETRY,
    CURVATURE,
    DEAD_BAND,
    LOG_LAG,
    NEUTRAL,
    OFFSET,
    REACH,
    delay_stage,
    position_share,
)
from uncertain_dynamics.dynamics.model.vehicle import BUOYANCY

_NEXT, _LAST = [1, 2, 0], [2, 0, 1]  # for a cross product


class VehicleEquations:
    """The vehicle model in its present condition.

    The motion is the velocity and then, if the axes are known, the world's z axis and the current
    in the body frame.
    """

    def __init__(self, forecaster: Forecaster) -> None:
        self._model = model = forecaster.posterior.model
        self._layout = layout = model.layout
        self._condition, self._current = forecaster.condition, np.append(forecaster.current, 0)
        self._linear, self._angular = layout.places

    def acceleration(
        self, velocity: Vector, thrust: Vector, context: Vector, attitude: Vector, current: Vector
    ) -> Vector:
        """Return the acceleration under a command that has long been held."""
        demand, context = self._demand(thrust, context)
        positions, thrusts = self._effects(demand, thrust)
        motion = self._motion(velocity, attitude, current)
        return self._rates(motion, join(positions, context, thrusts))[: velocity.size]

    def step(
        self,
        dt: float,
        velocity: Vector,
        thrust: Vector,
        context: Vector,
        attitude: Vector,
        current: Vector,
        actuators: Vector,
    ) -> tuple[Vector, Vector, Vector]:
        """Return the velocity, the attitude and the actuators' state after `dt` seconds."""
        demand, context = self._demand(thrust, context)
        actuators = actuators + (1 - argument("has_actuators", 1)) * join(demand, demand)
        motion = self._motion(velocity, attitude, current)
        # No speed grows past the reach of the model.
        reach = velocity * 0 + REACH * self._model.velocity_scale
        if attitude.size:
            flow = abs(motion[-3:]) @ np.ones((3, 1))
            reach = join(reach + flow, attitude * 0 + 1, flow[[0, 0, 0]])
        substeps, ticks = subdivision(self._model, dt)
        state = repeat(
            substeps,
            partial(self._substep, dt / substeps, ticks),
            join(actuators, attitude[2:], motion),
            join(thrust, demand, context, each("max", reach, abs(motion))),
        )
        actuators, yaw, velocity, vertical = state.split(
            actuators.size, attitude.size // 3, velocity.size
        )
        return velocity, _attitude(vertical, attitude[0], yaw) if yaw.size else attitude, actuators

    def _demand(self, thrust: Vector, context: Vector) -> tuple[Vector, Vector]:
        """Return the command beyond its dead band, and the context, in scales."""
        model, dead_band = self._model, self._model.actuators[DEAD_BAND]
        centres, scales = (
            np.split(values, [thrust.size]) for values in (model.input_centre, model.input_scale)
        )
        centred = ((thrust - centres[0]) / scales[0] - model.actuators[NEUTRAL]).clip(-REACH, REACH)
        return (
            centred - centred.clip(-dead_band, dead_band),
            ((context - centres[1]) / scales[1]).clip(-REACH, REACH),
        )

    def _effects(self, x: Vector, command: Vector) -> tuple[Vector, Vector]:
        """Return the position and the thrust that the terms read, in the present condition."""
        curvature, asymmetry = self._model.actuators[[CURVATURE, ASYMMETRY]]
        effectiveness, size = self._condition[: x.size], abs(x)
        curve = (x + size * asymmetry) * (size * curvature + (1 - curvature))
        positions, thrusts = x * position_share(effectiveness, curvature), curve * effectiveness
        if not (angles := self._layout.angles):
            return positions, thrusts
        order = np.arange(x.size)
        order[angles] += x.size
        sines, cosines = each("sin", command), each("cos", command)
        return join(positions, sines)[order], join(thrusts, cosines)[order]

    def _motion(self, velocity: Vector, attitude: Vector, current: Vector) -> Vector:
        if not attitude.size:
            return velocity
        learnt = argument("has_attitude", 1) * (1 - argument("has_current", 1))
        current = current + learnt * self._current
        sin_roll, sin_pitch, sin_yaw = each("sin", attitude).split(1, 1)
        cos_roll, cos_pitch, cos_yaw = each("cos", attitude).split(1, 1)
        ahead = current[0] * cos_yaw + current[1] * sin_yaw
        aside = current[1] * cos_yaw - current[0] * sin_yaw
        tilted = ahead * sin_pitch + current[2] * cos_pitch
        return join(
            velocity,
            *(0 - sin_pitch, cos_pitch * sin_roll, cos_pitch * cos_roll),
            ahead * cos_pitch - current[2] * sin_pitch,
            tilted * sin_roll + aside * cos_roll,
            tilted * cos_roll - aside * sin_roll,
        )

    def _rates(self, motion: Vector, drive: Vector) -> Vector:
        """Return the derivative of the motion."""
        layout, equations = self._layout, self._model.equations
        axes, weights = layout.n_velocities, equations.weights.copy()
        weights.ravel()[layout.drag_weights(weights.shape[1])] *= self._condition[layout.drag]
        if layout.axes:
            velocity, vertical, flow = motion.split(axes, 3)
            relative = velocity - flow @ self._linear.T
        else:
            relative, vertical = motion, motion[[0, 0, 0]] * 0 + np.array([0.0, 0.0, 1.0])
        z = (relative / equations.scale).clip(-REACH, REACH)
        surge = z[layout.surge]
        factors = join(surge * 0 + 1, z, abs(z), surge * abs(surge), vertical, drive)
        features = factors[layout.terms[:, 0]] * factors[layout.terms[:, 1]]
        if len(equations.points):
            inputs = factors[layout.kernel_factors] * equations.inverse_lengthscales
            features = join(features, cauchy_kernel(inputs, equations.points))
        mobility = self._condition[layout.mobility]
        rates = features @ (mobility[:, None] * weights).T
        if not layout.axes:
            return rates
        spin = velocity @ self._angular
        tilting, turning, carried = (
            y[_NEXT] * spin[_LAST] - y[_LAST] * spin[_NEXT]
            for y in (vertical, flow, velocity @ self._linear)
        )
        # Pitch is held unless q is modelled, and roll unless p is.
        moves = np.append(layout.slots[[4, 3]] >= 0, 1.0)
        pushed = (turning + vertical * self._condition[BUOYANCY]) @ self._linear.T
        rates = rates + pushed * mobility + (carried @ self._linear.T) * (1 - mobility)
        return join(rates, tilting * moves, turning)

    def _substep(self, seconds: float, ticks: int, state: Vector, held: Vector) -> Vector:
        """Advance the actuators by some ticks, and the motion by one midpoint step."""
        layout, parameters, tick = self._layout, self._model.actuators, seconds / ticks
        count = layout.n_thrusters
        delayed, lagged, yaw, motion = state.split(count, count, int(bool(layout.axes)))
        command, demand, context, limits = held.split(count, count, layout.n_context)

        offset, lag = parameters[OFFSET], np.exp(parameters[LOG_LAG])
        stage_left = np.exp(-tick / np.array([delay_stage(value) for value in offset]))
        lag_left, drives = np.exp(-tick / lag), []
        for _ in range(ticks):
            late = demand + (delayed - demand) * (offset * (1 - stage_left) / tick)
            delayed = demand + (delayed - demand) * stage_left
            positions, thrusts = self._effects(
                late + (lagged - late) * (lag * (1 - lag_left) / tick), command
            )
            lagged = late + (lagged - late) * lag_left
            drives.append(join(positions, context, thrusts))
        drive = sum(drives[1:], drives[0]) / ticks

        middle = motion + self._rates(motion, drive) * (seconds / 2)
        motion = (motion + self._rates(middle, drive) * seconds).clip(0 - limits, limits)
        if yaw.size:
            # yaw' = (q sin(roll) + r cos(roll)) / cos(pitch)
            velocity, _, upright, _ = middle.split(layout.n_velocities, 1, 2)
            about_z = ((velocity @ self._angular[:, 1:]) * upright) @ np.ones((2, 1))
            yaw = yaw + about_z * seconds / ((upright * upright) @ np.ones((2, 1)) + 1e-12)
        return join(delayed, lagged, yaw, motion)


def cauchy_kernel(inputs: Vector, points: Floats) -> Vector:
    """Return 1 / (1 + |inputs - point|²) for each of (n, inputs) points."""
    square = (inputs * inputs) @ np.ones((inputs.size, 1))
    return each("div", 1.0, inputs @ (-2 * points.T) + (1 + np.sum(points**2, axis=1)) + square)


def _attitude(vertical: Vector, last_roll: Vector, yaw: Vector) -> Vector:
    """Return roll, pitch and yaw. Roll goes on from the last one, so no angle ever wraps."""
    x, y, z = vertical[0], vertical[1], vertical[2]
    sin, cos = each("sin", last_roll), each("cos", last_roll)
    roll = last_roll + each("atan2", y * cos - z * sin, z * cos + y * sin)
    return join(roll, each("atan2", 0 - x, each("sqrt", y * y + z * z)), yaw)
