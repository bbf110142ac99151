"""The trained parts of a model, as plain arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from cbmlab.encoders.encoder import unit_rows

_ENDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda values: values,
    "sigmoid": expit,
    "relu": lambda values: values.clip(min=0),
}


@dataclass(frozen=True, eq=False)
class Linear:
    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray  # (outputs,)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.weight.T + self.bias

    @classmethod
    def without_bias(cls, weight: np.ndarray) -> "Linear":
        return cls(weight, np.zeros(len(weight)))

    def after_standardising(self, mean: np.ndarray, spread: np.ndarray | float) -> "Linear":
        """The layer that does to raw inputs what this one does to (inputs - mean) / spread."""
        weight = self.weight / spread
        return Linear(weight, self.bias - weight @ mean)


@dataclass(frozen=True, eq=False)
class Extractor:
    """From a backbone's features to concept scores: linear layers with a ReLU between each two."""

    layers: tuple[Linear, ...]
    unit_inputs: bool = False  # scale each row of features to length 1 first
    ending: str = "linear"  # what follows the last layer

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = features.astype(np.float64)
        values = unit_rows(values) if self.unit_inputs else values
        for layer in self.layers[:-1]:
            values = layer(values).clip(min=0)
        return _ENDINGS[self.ending](self.layers[-1](values))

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


@dataclass(frozen=True, eq=False)
class Parts:
    extractor: Extractor
    head: Linear
    levels: np.ndarray  # (2, k): the scores that stand for absent and for present
    residual: Linear | None = None  # from the features straight to the logits
    tuned: Mapping[str, np.ndarray] = field(default_factory=dict)  # the backbone's changed weights

    def bypass(self, features: np.ndarray) -> np.ndarray:
        """(n, classes): the part of the logits that goes round the concepts."""
        if self.residual is None:
            return np.zeros((len(features), len(self.head.bias)))
        return self.residual(features.astype(np.float64))

    def as_tensors(self) -> dict[str, np.ndarray]:
        layers = {f"extractor.{i}": layer for i, layer in enumerate(self.extractor.layers)}
        layers |= {"head": self.head} | ({"residual": self.residual} if self.residual else {})
        tensors = {f"{name}.weight": layer.weight for name, layer in layers.items()}
        tensors |= {f"{name}.bias": layer.bias for name, layer in layers.items()}
        tensors |= {f"backbone.{name}": values for name, values in self.tuned.items()}
        # safetensors scrambles an array that isn't contiguous, without a word.
        return {k: np.ascontiguousarray(v) for k, v in (tensors | {"levels": self.levels}).items()}

    @classmethod
    def from_tensors(
        cls, tensors: Mapping[str, np.ndarray], layers: int, unit_inputs: bool, ending: str
    ) -> "Parts":
        def layer(name: str) -> Linear:
            return Linear(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

        return cls(
            Extractor(tuple(layer(f"extractor.{i}") for i in range(layers)), unit_inputs, ending),
            layer("head"),
            tensors["levels"],
            layer("residual") if "residual.weight" in tensors else None,
            {
                k.removeprefix("backbone."): v
                for k, v in tensors.items()
                if k.startswith("backbone.")
            },
        )
