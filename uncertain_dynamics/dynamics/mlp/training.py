"""The training settings, and the Adam constants that both back ends share."""

import math
from dataclasses import dataclass

FIRST_MOMENT_DECAY = 0.9
SECOND_MOMENT_DECAY = 0.999
EPSILON = 1e-7  # as in Keras: added to the root of the second moment before bias correction


@dataclass(frozen=True)
class Training:
    """How to run Adam on the mean squared error over rows and outputs.

    A member stops after `max_epochs`, or once its training loss has failed to beat its best for
    `patience` epochs in a row. `weight_decay` is decoupled (AdamW): each step first multiplies the
    weights, but not the biases, by `1 - learning_rate * weight_decay`.
    """

    learning_rate: float
    batch_size: int
    max_epochs: int
    patience: int
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {self.batch_size}")
        for name in ("learning_rate", "max_epochs", "patience", "weight_decay"):
            value = getattr(self, name)
            if not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and not negative, not {value}")
