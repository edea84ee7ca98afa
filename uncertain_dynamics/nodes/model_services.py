"""The learner's services that hand its model to a controller."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node

from uncertain_dynamics import srv
from uncertain_dynamics.dynamics.learner import DynamicsLearner
from uncertain_dynamics.errors import InputError
from uncertain_dynamics.nodes.messages import flat, rows


def serve(node: Node, kind: Any, name: str, handler: Callable[[Any, Any], None]) -> None:
    """Serve `~/name`. The handler fills the response, or raises InputError to refuse."""

    def on_request(request: Any, response: Any) -> Any:
        try:
            handler(request, response)
            response.success = True
        except InputError as error:
            response.success, response.message = False, str(error)
        return response

    node.create_service(kind, f"~/{name}", on_request)


class ModelServices:
    """Answers from the last complete model of whichever learner `current` returns."""

    def __init__(self, node: Node, current: Callable[[], DynamicsLearner]) -> None:
        self._current = current
        serve(node, srv.Predict, "predict", self._predict)

    def _predict(self, request: Any, response: Any) -> None:
        learner = self._current()
        velocity = rows("velocity", request.velocity, learner.n_velocities)
        if learner.n_context or request.context:
            context = rows("context", request.context, learner.n_context or len(request.context))
        else:
            context = np.empty((len(velocity), 0))
        thrust = rows("thrust", request.thrust, learner.n_thrusters)
        prediction = learner.predict(velocity, thrust, context=context)
        response.acceleration = flat(prediction.mean)
        response.epistemic_std = flat(prediction.epistemic_std)
        response.std = flat(prediction.std)
        response.model_version = learner.model_version
        if not learner.ready:
            raise InputError("the learner is not ready: it has not seen enough samples yet")
