"""An ensemble of ReLU networks, trained by a compiled kernel or by its torch reference."""

from .ensemble import Ensemble, runnable, warm_up
from .training import Training

__all__ = ["Ensemble", "Training", "runnable", "warm_up"]
