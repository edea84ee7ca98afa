"""A bounded pool of experts, weighted by how well each has predicted."""

from typing import Generic, TypeVar

import numpy as np

from uncertain_dynamics.core.arrays import Floats

Member = TypeVar("Member")


class Pool(Generic[Member]):
    """`experts` in the order that they were added, and their `log_weights`, (experts,)."""

    def __init__(self) -> None:
        self.experts: list[Member] = []
        self.log_weights: Floats = np.empty(0)

    def __len__(self) -> int:
        return len(self.experts)

    @property
    def weights(self) -> Floats:
        """The weights, summing to 1."""
        return np.asarray(np.exp(self.log_weights - np.logaddexp.reduce(self.log_weights)))

    def copy(self) -> "Pool[Member]":
        """Return a pool of the same experts that can change without altering this one."""
        twin: Pool[Member] = Pool()
        twin.experts, twin.log_weights = list(self.experts), self.log_weights.copy()
        return twin

    def add(self, expert: Member, log_weight: float) -> None:
        """Append an expert."""
        self.experts.append(expert)
        self.log_weights = np.append(self.log_weights, log_weight)

    def reweigh(self, log_scores: Floats | float) -> None:
        """Apply Bayes's rule with each expert's log score, and normalise."""
        joint = self.log_weights + log_scores
        self.log_weights = joint - np.logaddexp.reduce(joint)

    def keep(self, indices: list[int]) -> None:
        """Drop every expert that is not listed."""
        self.experts = [self.experts[index] for index in indices]
        self.log_weights = self.log_weights[indices]
