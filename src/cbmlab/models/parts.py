"""The trained parts of a model, as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np

from cbmlab.encoders.encoder import unit_rows


@dataclass(frozen=True, eq=False)
class Linear:
    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray  # (outputs,)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weight.T + self.bias

    def after_standardising(self, mean: np.ndarray, spread: np.ndarray | float) -> "Linear":
        """The layer that does to raw inputs what this one does to (inputs - mean) / spread."""
        weight = self.weight / spread
        return Linear(weight, self.bias - weight @ mean)


@dataclass(frozen=True, eq=False)
class Extractor:
    """From a backbone's features to concept scores: linear layers with a ReLU between each two."""

    layers: tuple[Linear, ...]
    unit_inputs: bool = False  # scale each row of features to length 1 first

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = features.astype(np.float64)
        values = unit_rows(values) if self.unit_inputs else values
        for layer in self.layers[:-1]:
            values = layer(values).clip(min=0)
        return self.layers[-1](values)

    def keeping(self, concepts: np.ndarray) -> "Extractor":
        last = self.layers[-1]
        return self._ending_in(Linear(last.weight[concepts], last.bias[concepts]))

    def standardised_on(self, features: np.ndarray) -> "Extractor":
        """With outputs of mean 0 and standard deviation 1 on these rows."""
        scores, last = self(features), self.layers[-1]
        spread = scores.std(axis=0, ddof=1).clip(min=1e-12)
        bias = (last.bias - scores.mean(axis=0)) / spread
        return self._ending_in(Linear(last.weight / spread[:, None], bias))

    def _ending_in(self, layer: Linear) -> "Extractor":
        return replace(self, layers=(*self.layers[:-1], layer))
