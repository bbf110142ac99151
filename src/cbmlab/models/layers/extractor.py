"""`Extractor`: the built-in methods' concept layer, as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from cbmlab.data.vocabulary import Vocabulary, is_exhaustive
from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.parts import ConceptLayer
from cbmlab.solvers.linear import Linear

Activation = Literal["linear", "sigmoid", "relu", "step"]
_ACTIVATIONS: dict[Activation, Callable[[np.ndarray], np.ndarray]] = {
    "linear": lambda values: values,
    "sigmoid": expit,
    "relu": lambda values: values.clip(min=0),
    "step": lambda values: 1.0 * (values > 0),
}


@dataclass(frozen=True, eq=False)
class ClassTerm:
    """What each class adds to each concept, weighted by a classifier's belief in that class."""

    classifier: Linear
    table: np.ndarray  # (k, classes)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return softmax(self.classifier(inputs), axis=1) @ self.table.T


@dataclass(frozen=True, eq=False)
class Extractor(ConceptLayer):
    """From a backbone's features to concept scores: linear layers with a ReLU between each two.

    One that follows a `Readout` has no layers.
    """

    kind = "layers"

    layers: tuple[Linear, ...]
    unit_inputs: bool = False  # scale each row of features to length 1 first
    activation: Activation = "linear"  # what follows the last layer
    class_term: ClassTerm | None = None  # added to the last layer's output
    # (k,) numbers the groups of which exactly one is true; -1 for no such group.
    exclusive_groups: np.ndarray | None = None
    # (2, concepts) what 0 and 1 stand for. Those past its outputs are measured, and get NaN.
    ends: np.ndarray | None = None

    def __call__(self, features: np.ndarray) -> np.ndarray:
        values = features.astype(np.float64)
        values = unit_rows(values) if self.unit_inputs else values
        added = self.class_term(values) if self.class_term else 0
        for layer in self.layers[:-1]:
            values = layer(values).clip(min=0)
        logits = self.layers[-1](values) + added if self.layers else values
        if self.exclusive_groups is not None:
            logits = _within_groups(logits, self.exclusive_groups)
        scores = _ACTIVATIONS[self.activation](logits)
        if self.ends is None:
            return scores
        low, high = self.ends
        unread = np.full((len(scores), len(low) - scores.shape[1]), np.nan)
        return low + (high - low) * np.hstack([scores, unread])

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


def exclusive_groups_of(labels: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """For an `Extractor`, from the (n, k) labels that it learns from."""
    groups = np.full(len(vocabulary), -1)
    for number, members in enumerate(vocabulary.groups.values()):
        if is_exhaustive(labels[:, members]):
            groups[members] = number
    return groups


def _within_groups(logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The log odds of each group's chances, once those are scaled to sum to 1."""
    chances = log_expit(logits)
    normalised = logits.copy()
    for column in np.flatnonzero(groups >= 0):
        others = (groups == groups[column]) & (np.arange(len(groups)) != column)
        normalised[:, column] = chances[:, column] - logsumexp(chances[:, others], axis=1)
    return normalised
