"""`Linear`: an affine map, as the solvers fit it and the models hold it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Linear:
    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray  # (outputs,)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weight.T + self.bias

    @classmethod
    def without_bias(cls, weight: np.ndarray) -> Self:
        return cls(weight, np.zeros(len(weight)))

    def divided_by(self, divisor: float) -> Self:
        return replace(self, weight=self.weight / divisor, bias=self.bias / divisor)

    def blended(self, other: "Linear", shares: np.ndarray | float) -> "Linear":
        """Their outputs' weighted mean. It reads this one's inputs, and then the other's."""
        weight = np.vstack([shares * self.weight.T, (1 - shares) * other.weight.T]).T
        return Linear(weight, shares * self.bias + (1 - shares) * other.bias)

    def after_standardising(self, mean: np.ndarray, spread: np.ndarray | float) -> Self:
        """The layer that does to raw inputs what this one does to (inputs - mean) / spread."""
        weight = self.weight / spread
        return replace(self, weight=weight, bias=self.bias - weight @ mean)
