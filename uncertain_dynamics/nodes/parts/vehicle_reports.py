"""What the learner tells an operator: `health`, `current` and `model_quality`."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from geometry_msgs.msg import TwistWithCovarianceStamped
from std_srvs.srv import Trigger

from uncertain_dynamics import msg
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.decision.health_text import describe_fault, describe_unwatched
from uncertain_dynamics.dynamics.faults.health import Health
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.runtime.messages import flat
from uncertain_dynamics.nodes.runtime.services import serve
from uncertain_dynamics.nodes.runtime.shell import LATCHED, Shell, set_stamp
from uncertain_dynamics.signals.types import SECOND, nanoseconds

_PERIOD = 0.5  # seconds
_WORST_SCORE = 2.0  # A plot's y axis only grows.


class VehicleReports:
    """The three topics, from start-up on, with the wall-clock stamps that rqt_plot needs."""

    def __init__(
        self, shell: Shell, learner: Callable[[], DynamicsLearner], on_change: Callable[[], None]
    ) -> None:
        self._shell, self._learner, self._on_change = shell, learner, on_change
        self._names, self._sampled_at = shell.configuration, -math.inf
        self._health = shell.publisher(msg.Health, "health", LATCHED)
        self._current = shell.publisher(TwistWithCovarianceStamped, "current", 10)
        self._quality = shell.publisher(msg.ModelQuality, "model_quality", LATCHED)
        serve(shell.node, Trigger, "acknowledge_fault", self._acknowledge)
        serve(shell.node, Trigger, "accept_as_healthy", self._accept)
        shell.every(_PERIOD, self.publish)
        self.introduce_model()

    @property
    def fault(self) -> str:
        """The standing fault in words; empty without one."""
        return describe_fault(self._learner().health(), self._names.thrusters)

    @property
    def unwatched(self) -> str:
        """The thrusters whose failure could go unseen now, in words; empty if there are none."""
        return describe_unwatched(self._present_health(), self._names.thrusters)

    def values(self) -> dict[str, Any]:
        """Return the same facts for `/diagnostics`, and for the summary of a run."""
        learner, names = self._learner(), self._names
        known, score = np.concatenate(learner.identified()), learner.rollout_score
        signals = zip(names.velocities + names.thrusters, known, strict=True)
        detectable = zip(names.thrusters, self._present_health().detectable.tolist(), strict=True)
        return {
            "rollout_score": score if math.isfinite(score) else None,
            "fault": self.fault or None,
            "needs_motion": [name for name, is_known in signals if not is_known],
        } | {f"detectable.{name}": round(loss, 2) for name, loss in detectable}

    def note_sample(self) -> None:
        """Call it for each sample, since nothing is watched without them."""
        self._sampled_at = self._shell.uptime

    def introduce_model(self) -> None:
        """Report on a model that has just come into use. No alarm will tell of its fault."""
        self.publish()
        if fault := self.fault:
            self._shell.log.warning(
                f"this model comes with a standing fault, and predicts with it: {fault}"
            )

    def publish(self) -> None:
        """Publish all three now."""
        learner, names, now = self._learner(), self._names, time.time_ns()
        for publisher, message in (
            (self._health, _health_message(self._present_health(), names.thrusters)),
            (self._current, _current_message(learner)),
            (self._quality, _quality_message(learner, names.velocities, names.thrusters)),
        ):
            set_stamp(message.header.stamp, now)
            publisher.publish(message)

    def _present_health(self) -> Health:
        health, settings = self._learner().health(), self._shell.configuration
        if settings.source or self._shell.uptime - self._sampled_at < settings.sample_timeout:
            return health
        return replace(health, detectable=np.ones_like(health.detectable))

    async def _acknowledge(self, request: Any, response: Any) -> None:
        if not self.fault:
            raise InputError("no fault stands, so there is nothing to acknowledge")
        self._learner().acknowledge_fault()
        response.message = self._announce(self.fault)

    async def _accept(self, request: Any, response: Any) -> None:
        self._learner().accept_as_healthy()
        response.message = self._announce("the vehicle as it is now counts as healthy")

    def _announce(self, news: str) -> str:
        self._on_change()
        self.publish()
        self._shell.log.info(news)
        return news


def _health_message(health: Health, thrusters: Sequence[str]) -> Any:
    words = describe_fault(health, thrusters), describe_unwatched(health, thrusters)
    message = msg.Health(
        thrusters=list(thrusters),
        effectiveness=flat(health.effectiveness),
        effectiveness_std=flat(health.effectiveness_std),
        least_effectiveness=float(health.effectiveness.min()),
        drag=float(health.drag),
        drag_std=float(health.drag_std),
        buoyancy=float(health.buoyancy),
        buoyancy_std=float(health.buoyancy_std),
        fault=health.cause is not None,
        cause=health.cause or "",
        thruster=-1 if health.thruster is None else int(health.thruster),
        suspects=[int(index) for index in health.suspects],
        acknowledged=bool(health.acknowledged),
        summary="; ".join(filter(None, words)),
        faults=len(health.faults),
    )
    # A model from a log may be on a clock that a Time cannot hold.
    set_stamp(message.since, min(max(nanoseconds(health.since or 0.0), 0), (2**31 - 1) * SECOND))
    return message


def _current_message(learner: DynamicsLearner) -> Any:
    message, current = TwistWithCovarianceStamped(), learner.current
    linear = message.twist.twist.linear
    linear.x, linear.y, linear.z = current.mean.tolist()
    message.twist.covariance = np.diag([*current.std**2, 0, 0, 0]).ravel()
    return message


def _quality_message(
    learner: DynamicsLearner, velocities: Sequence[str], thrusters: Sequence[str]
) -> Any:
    score, identified = learner.rollout_score, learner.identified()
    return msg.ModelQuality(
        has_rollout_score=not math.isnan(score),
        rollout_score=1.0 if math.isnan(score) else float(min(score, _WORST_SCORE)),
        velocities=list(velocities),
        axes_identified=identified.axes.tolist(),
        thrusters=list(thrusters),
        thrusters_identified=identified.thrusters.tolist(),
        identified=bool(identified.axes.all() and identified.thrusters.all()),
    )
