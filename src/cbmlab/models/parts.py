"""The trained parts of a model, as plain arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from cbmlab.encoders.encoder import unit_rows

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda values: values,
    "sigmoid": expit,
    "relu": lambda values: values.clip(min=0),
    "step": lambda values: 1.0 * (values > 0),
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

    def divided_by(self, divisor: float) -> "Linear":
        return Linear(self.weight / divisor, self.bias / divisor)

    def after_standardising(self, mean: np.ndarray, spread: np.ndarray | float) -> "Linear":
        """The layer that does to raw inputs what this one does to (inputs - mean) / spread."""
        weight = self.weight / spread
        return Linear(weight, self.bias - weight @ mean)


@dataclass(frozen=True, eq=False)
class ClassTerm:
    """What each class adds to each concept, weighted by a classifier's belief in that class."""

    classifier: Linear
    table: np.ndarray  # (k, classes)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return softmax(self.classifier(inputs), axis=1) @ self.table.T


@dataclass(frozen=True, eq=False)
class Extractor:
    """From a backbone's features to concept scores: linear layers with a ReLU between each two.

    One that follows a `Readout` has no layers.
    """

    layers: tuple[Linear, ...]
    unit_inputs: bool = False  # scale each row of features to length 1 first
    activation: str = "linear"  # what follows the last layer
    class_term: ClassTerm | None = None  # added to the last layer's output
    exclusive_groups: np.ndarray | None = (
        None  # (k,) numbers groups of which one is true; -1 for no group
    )

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = features.astype(np.float64)
        values = unit_rows(values) if self.unit_inputs else values
        added = self.class_term(values) if self.class_term else 0
        for layer in self.layers[:-1]:
            values = layer(values).clip(min=0)
        logits = self.layers[-1](values) + added if self.layers else values
        return _ACTIVATIONS[self.activation](
            logits
            if self.exclusive_groups is None
            else _within_groups(logits, self.exclusive_groups)
        )

    def keeping(self, concepts: np.ndarray) -> "Extractor":
        last = self.layers[-1]
        return self._ending_in(Linear(last.weight[concepts], last.bias[concepts]))

    def standardised_on(self, features: np.ndarray) -> "Extractor":
        """With outputs of mean 0 and standard deviation 1 on these rows."""
        scores = self(features)
        spread = scores.std(axis=0, ddof=1).clip(min=1e-12)
        return self.rescaled(1 / spread, -scores.mean(axis=0) / spread)

    def rescaled(self, slopes: np.ndarray, intercepts: np.ndarray) -> "Extractor":
        """Each output times its slope plus its intercept, before the activation."""
        last, term = self.layers[-1], self.class_term
        scaled = self._ending_in(
            Linear(last.weight * slopes[:, None], last.bias * slopes + intercepts)
        )
        return replace(
            scaled, class_term=term and replace(term, table=term.table * slopes[:, None])
        )

    def _ending_in(self, layer: Linear) -> "Extractor":
        return replace(self, layers=(*self.layers[:-1], layer))


def _within_groups(logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The log odds of each group's chances, once those are scaled to sum to 1."""
    chances = log_expit(logits)
    normalised = logits.copy()
    for column in np.flatnonzero(groups >= 0):
        others = (groups == groups[column]) & (np.arange(len(groups)) != column)
        normalised[:, column] = chances[:, column] - logsumexp(chances[:, others], axis=1)
    return normalised


@dataclass(frozen=True, eq=False)
class Terms:
    """One image's logit for one class: `contributions.sum() + bias + residual`."""

    weights: np.ndarray  # (k,)
    contributions: np.ndarray  # (k,)
    bias: float
    residual: float


@dataclass(frozen=True, eq=False)
class Parts:
    extractor: Extractor
    head: Linear
    intervention_values: np.ndarray  # (2, k): the scores that stand for absent and for present
    residual: Linear | None = None  # from the features straight to the logits
    tuned: Mapping[str, np.ndarray] = field(default_factory=dict)  # the backbone's changed weights

    def scores(self, features: np.ndarray) -> np.ndarray:
        return self.extractor(features)

    def logits(self, features: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.residual is None:
            return self.head(scores)
        return self.head(scores) + self.residual(features.astype(np.float64))

    @property
    def weights(self) -> np.ndarray | None:
        return self.head.weight

    @property
    def side_channel(self) -> Linear | None:
        return self.residual

    @property
    def reads_features(self) -> bool:
        return self.residual is not None

    def embeddings(self, features: np.ndarray, scores: np.ndarray) -> None:
        return None

    def at_temperature(self, temperature: float) -> "Parts":
        residual = self.residual and self.residual.divided_by(temperature)
        return replace(self, head=self.head.divided_by(temperature), residual=residual)

    def terms(self, features: np.ndarray, scores: np.ndarray, label: int) -> Terms:
        weights = self.head.weight[label]
        residual = self.residual(features.astype(np.float64))[label] if self.residual else 0.0
        return Terms(weights, weights * scores, self.head.bias[label], residual)

    def as_json(self) -> dict[str, Any]:
        """These keys, like the tensors' names, are fixed by the saved format."""
        described = {
            "layers": len(self.extractor.layers),
            "unit_inputs": self.extractor.unit_inputs,
            "ending": self.extractor.activation,
        }
        return {"extractor": described}

    def as_tensors(self) -> dict[str, np.ndarray]:
        layers = {f"extractor.{i}": layer for i, layer in enumerate(self.extractor.layers)}
        layers |= {"head": self.head} | ({"residual": self.residual} if self.residual else {})
        tensors = (
            {}
            if self.extractor.exclusive_groups is None
            else {"rivals": self.extractor.exclusive_groups}
        )
        if term := self.extractor.class_term:
            layers["class_term"], tensors["class_term.table"] = term.classifier, term.table
        tensors |= {f"{name}.weight": layer.weight for name, layer in layers.items()}
        tensors |= {f"{name}.bias": layer.bias for name, layer in layers.items()}
        tensors |= {f"backbone.{name}": values for name, values in self.tuned.items()}
        # safetensors scrambles an array that isn't contiguous, without a word.
        return {
            k: np.ascontiguousarray(v)
            for k, v in (tensors | {"levels": self.intervention_values}).items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], saved: Mapping[str, Any]) -> "Parts":
        """Raises `KeyError` where the description `saved` doesn't fit the tensors."""
        layers, activation = saved["layers"], saved["ending"]
        if activation not in _ACTIVATIONS or f"extractor.{layers}.weight" in tensors:
            raise KeyError("extractor")

        def layer(name: str) -> Linear:
            return Linear(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

        table = tensors.get("class_term.table")
        term = None if table is None else ClassTerm(layer("class_term"), table)
        own = tuple(layer(f"extractor.{i}") for i in range(layers))
        return cls(
            Extractor(own, saved["unit_inputs"], activation, term, tensors.get("rivals")),
            layer("head"),
            tensors["levels"],
            layer("residual") if "residual.weight" in tensors else None,
            {
                k.removeprefix("backbone."): v
                for k, v in tensors.items()
                if k.startswith("backbone.")
            },
        )
