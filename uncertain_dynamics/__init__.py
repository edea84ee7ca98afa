"""Online learning of an underwater vehicle's dynamics, with uncertainty."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uncertain_dynamics.classifier.shift_classifier import ShiftClassifier
    from uncertain_dynamics.control.controller import Controller
    from uncertain_dynamics.dynamics.learner import DynamicsLearner
    from uncertain_dynamics.navigation.navigator import Navigator
    from uncertain_dynamics.recordings.log import read_log

# Lets a checkout's code sit beside the generated messages of an installed copy.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"
__all__ = ["Controller", "DynamicsLearner", "Navigator", "ShiftClassifier", "read_log"]

_HOMES = {
    "Controller": "control.controller",
    "DynamicsLearner": "dynamics.learner",
    "Navigator": "navigation.navigator",
    "ShiftClassifier": "classifier.shift_classifier",
    "read_log": "recordings.log",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that importing a message type does not load the numerical libraries.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
