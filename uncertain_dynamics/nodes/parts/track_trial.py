"""The replay node's part when the simulated vehicle takes the controller's commands."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseArray, TwistStamped
from sensor_msgs.msg import JointState

from uncertain_dynamics.control.controller import Controller
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.parts.model_feed import ModelFeed
from uncertain_dynamics.nodes.parts.requests import eased
from uncertain_dynamics.nodes.runtime.shell import LOSSLESS, Shell, set_stamp, stamp_of
from uncertain_dynamics.nodes.runtime.status import advised_speed_scale
from uncertain_dynamics.signals.types import SECOND, Reading
from uncertain_dynamics.simulation.excitation import Sinusoids
from uncertain_dynamics.simulation.mission import SENSOR_RATE
from uncertain_dynamics.simulation.track import Flight
from uncertain_dynamics.simulation.vehicle import MAX_SHAFT_SPEED

_LEARNING_STEP, _TRACKING_STEP = 6, 2  # simulated seconds, after which the nodes catch up
_HELD = 2  # readings for each command


class TrackTrial:
    """Plays sinusoids to learn from, and then asks for a track on `~/cmd_vel`.

    The vehicle waits for the command that answers each request, so load changes nothing. A twin
    flies beside it, at the same advised speed, on the model as it was when the track began. It
    meets a fault in the vehicle's own state, since the heading is free and the power depends on it.
    """

    def __init__(
        self, shell: Shell, send: Callable[[Reading], None], end_step: Callable[[bool], None]
    ) -> None:
        self._shell, self._send, self._end_step = shell, send, end_step
        self._requests = shell.publisher(TwistStamped, "~/cmd_vel")
        self._places = shell.publisher(PoseArray, "~/places")
        self._commands = shell.node.create_subscription(
            JointState, "~/commands", self._on_command, LOSSLESS
        )
        self._models = ModelFeed(shell, self._on_model)
        self._frozen: DynamicsLearner | None = None
        self._answer: tuple[int, Floats] = -1, np.zeros(3)
        self._sums = np.zeros((3, 2))
        self._story = self._fly()

    @property
    def missing(self) -> list[str]:
        """What it still lacks to begin."""
        return [] if self._commands.get_publisher_count() else ["the controller's commands"]

    @property
    def scores(self) -> dict[str, float]:
        """Each one's RMS distance from the track in m, and their powers' ratio, since any fault."""
        if not self._sums.all():
            return {}
        counts, squares, powers = self._sums
        errors = np.sqrt(squares / counts)
        return {
            "track_error": float(errors[0]),
            "frozen_track_error": float(errors[1]),
            "power_over_frozen": float(powers[0] / powers[1]),
        }

    def resume(self) -> None:
        """Go on as far as the other nodes allow."""
        next(self._story, None)

    def _on_command(self, message: Any) -> None:
        self._answer = stamp_of(message.header.stamp), np.array(message.velocity)
        self.resume()

    def _on_model(self, learner: DynamicsLearner) -> None:
        self._frozen = self._frozen or learner

    def _fly(self) -> Iterator[None]:
        """Yield whenever there is something to wait for."""
        configuration = self._shell.configuration
        settings, seed = configuration.simulation, configuration.seed
        flight, waves = Flight(settings, seed), Sinusoids(3, MAX_SHAFT_SPEED, seed)
        learnt = min(settings.learning_time, settings.duration)
        while (left := learnt - flight.seconds) > 0:
            for _ in range(math.ceil(SENSOR_RATE * min(left, _LEARNING_STEP))):
                self._send(odometry := flight.odometry())
                self._obey(flight, odometry.stamp, waves(flight.seconds))
            yield from self._catch_up(flight, min(left, _LEARNING_STEP))
        while not self._frozen and flight.seconds < settings.duration:
            self._models.ask()
            yield
        yield from self._follow_track(flight)

    def _follow_track(self, flight: Flight) -> Iterator[None]:
        twin, pilot = deepcopy(flight), None
        scale, period = advised_speed_scale(self._shell.peers), _HELD / SENSOR_RATE
        while flight.seconds < self._shell.configuration.simulation.duration:
            was_damaged, advised = flight.is_damaged, advised_speed_scale(self._shell.peers)
            pilot = pilot or self._frozen_controller()
            for _ in range(round(_TRACKING_STEP / period)):
                self._send(odometry := flight.odometry())
                self._request(odometry.stamp, flight.request())
                self._steer_twin(twin, pilot, scale := eased(scale, advised, period))
                while self._answer[0] != odometry.stamp:
                    yield
                for index in range(_HELD):
                    if index:
                        self._send(odometry := flight.odometry())
                    self._obey(flight, odometry.stamp, self._answer[1])
                self._sums += np.transpose([(1, f.error**2, f.power) for f in (flight, twin)])
            if flight.is_damaged != was_damaged:
                self._sums[:], twin, pilot = 0, deepcopy(flight), None
            self._publish_places(odometry.stamp, flight.goal, flight.place, twin.place)
            yield from self._catch_up(flight, _TRACKING_STEP)

    def _obey(self, flight: Flight, stamp: int, thrust: Floats) -> None:
        self._send(Reading("thrusters", stamp, tuple(thrust.tolist())))
        flight.advance(thrust)

    def _request(self, stamp: int, wanted: Floats) -> None:
        message = TwistStamped()
        set_stamp(message.header.stamp, stamp)
        message.twist.linear.x, message.twist.linear.y, message.twist.angular.z = wanted.tolist()
        self._requests.publish(message)

    def _frozen_controller(self) -> Controller:
        assert self._frozen
        low, _, high = self._shell.configuration.command_range()
        return Controller(self._frozen, (low, high))

    def _steer_twin(self, twin: Flight, pilot: Controller, speed_scale: float) -> None:
        (_, stamp, velocity, attitude, _), wanted = twin.odometry(), twin.request() * speed_scale
        command = pilot.step(wanted, velocity, time=stamp / SECOND, attitude=attitude)
        for _ in range(_HELD):
            twin.advance(command.thrust)

    def _publish_places(self, stamp: int, *places: complex) -> None:
        message = PoseArray(poses=[Pose(position=Point(x=at.real, y=at.imag)) for at in places])
        set_stamp(message.header.stamp, stamp)
        self._places.publish(message)

    def _catch_up(self, flight: Flight, seconds: float) -> Iterator[None]:
        """End a step, and wait for the nodes, and for as long as the step takes at the rate."""
        shell, configuration = self._shell, self._shell.configuration
        self._end_step(flight.seconds >= configuration.simulation.duration)
        due = shell.uptime + (0 if configuration.rate == "max" else seconds / configuration.rate)
        followers = configuration.replay.wait_for
        while shell.uptime < due or any(shell.peers[n].step < shell.status.step for n in followers):
            yield
