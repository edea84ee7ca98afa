"""The learner's services that hand its model to a controller."""

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from uncertain_dynamics import srv
from uncertain_dynamics.core.arrays import Floats
from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.nodes.runtime.messages import flat, rows
from uncertain_dynamics.nodes.runtime.services import Lanes, serve
from uncertain_dynamics.nodes.runtime.shell import Shell
from uncertain_dynamics.signals.reading.signal import Signal
from uncertain_dynamics.signals.types import Triple

_LONGEST_STEP = 100  # seconds; the longest sample period


class ModelServices:
    """`~/predict`, `~/rollout`, `~/thrust_for` and `~/get_model`, of the learner in use.

    Each answers from a snapshot of the last complete model, at the latest attitude, through which
    the model's current acts. A rollout also starts from the present disturbance and commands, but
    in a dropout those are unknown.
    """

    def __init__(self, shell: Shell, current: Callable[[], DynamicsLearner]) -> None:
        self._current, self._peers, settings = current, shell.peers, shell.configuration
        self._thrusters = [
            Signal(name, "thrust", column, settings.channels[name])
            for column, name in enumerate(settings.thrusters)
            if name in settings.channels
        ]
        self._predictions, self._rollouts = Lanes(shell.worker), Lanes(shell.worker)
        serve(shell.node, srv.Predict, "predict", self._predict, overlap=True)
        serve(shell.node, srv.Rollout, "rollout", self._rollout, overlap=True)
        self._inverses = shell.worker()
        serve(shell.node, srv.ThrustFor, "thrust_for", self._thrust_for)
        serve(shell.node, srv.GetModel, "get_model", self._get_model)

    async def _predict(self, request: Any, response: Any) -> None:
        model = self._current().snapshot()
        velocity = rows("velocity", request.velocity, model.n_velocities)
        thrust = self._as_sampled(rows("thrust", request.thrust, model.n_thrusters))
        context, attitude = _context(request, model), self._attitude(model)
        prediction = await self._predictions.run(
            len(thrust),
            lambda: model.predict(velocity, thrust, context=context, attitude=attitude),
        )
        response.acceleration = flat(prediction.mean)
        response.epistemic_std = flat(prediction.epistemic_std)
        response.std = flat(prediction.std)
        _conclude(response, model)

    async def _rollout(self, request: Any, response: Any) -> None:
        model, sequences = self._current().snapshot(), max(request.n_sequences, 1)
        if not 0 < request.dt <= _LONGEST_STEP:
            raise InputError(f"dt is {request.dt}; give above 0, and at most {_LONGEST_STEP} s")
        thrusts = self._as_sampled(rows("thrusts", request.thrusts, model.n_thrusters))
        if not len(thrusts) or len(thrusts) % sequences:
            raise InputError(f"{len(thrusts)} rows of thrusts do not make {sequences} sequences")
        present: dict[str, Any] = {"attitude": self._attitude(model)}
        if not self._attitude_in_dropout:
            present |= {"past": model.past_commands(request.dt), "disturbance": model.disturbance}
        context = _context(request, model)
        if context is not None and len(context) not in (1, len(thrusts)):
            raise InputError(f"context has {len(context)} rows; give 1 or {len(thrusts)}")
        thrusts = thrusts.reshape(sequences, -1, model.n_thrusters)
        if context is not None:
            context = context[0] if len(context) == 1 else context.reshape(*thrusts.shape[:2], -1)
        path = await self._rollouts.run(
            sequences * thrusts.shape[1],
            lambda: model.rollout(request.velocity, thrusts, request.dt, context, **present),
        )
        assert path.std is not None
        response.velocity, response.std = flat(path.mean), flat(path.std)
        _conclude(response, model)

    async def _thrust_for(self, request: Any, response: Any) -> None:
        model = self._current().snapshot()
        _conclude(response, model)
        if not {len(request.low), len(request.high)} <= {1, model.n_thrusters}:
            raise InputError("give `low` and `high`, each one command or one for each thruster")
        context = request.context if _context(request, model) is not None else None
        attitude = self._attitude(model)
        found = await self._inverses.run(
            lambda: model.thrust_for(
                request.velocity,
                request.acceleration,
                (request.low, request.high),
                attitude=attitude,
                context=context,
            )
        )
        response.thrust, response.acceleration = flat(found.thrust), flat(found.acceleration)
        response.reached = bool(found.reached)
        response.message = f"gave up {', '.join(found.lost)}" if found.lost else ""

    async def _get_model(self, request: Any, response: Any) -> None:
        response.model = array("B", self._current().to_bytes())
        response.model_version = self._current().model_version

    @property
    def _attitude_in_dropout(self) -> Triple | None:
        """The sampler's, since the vehicle goes on turning while its DVL has no lock."""
        return sampler.attitude if (sampler := self._peers.get("sampler")) else None

    def _attitude(self, model: DynamicsLearner) -> Triple | Floats | None:
        return self._attitude_in_dropout or model.attitude

    def _as_sampled(self, thrusts: Floats) -> Floats:
        """Take an output that is off for neutral, as in the samples that the model learnt."""
        thrusts = np.array(thrusts)
        for each in self._thrusters:
            if each.disabled is not None and each.neutral is not None:
                thrusts[thrusts[:, each.column] == each.disabled, each.column] = each.neutral
        return thrusts


def _context(request: Any, model: DynamicsLearner) -> Floats | None:
    if len(request.context) and not model.n_context:
        raise InputError("this learner has no context inputs; leave context empty")
    return rows("context", request.context, model.n_context) if model.n_context else None


def _conclude(response: Any, model: DynamicsLearner) -> None:
    response.model_version = model.model_version
    if not model.ready:
        raise InputError("the learner is not ready: it has not seen enough samples yet")
