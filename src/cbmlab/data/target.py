"""`Target`: what a model predicts from its concepts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.splits import codes_of


@dataclass(frozen=True)
class Target:
    """A label of unordered classes."""

    classes: tuple[str, ...] = ()  # in the order of a head's outputs; none if no head is known

    @classmethod
    def of(cls, labels: np.ndarray) -> "Target":
        return cls(tuple(sorted(set(labels.tolist()))))

    def values(self, labels: np.ndarray) -> np.ndarray:
        """(n,) what a head learns: each label's place in `classes`."""
        return pd.Index(self.classes).get_indexer(labels)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """(n,) numbers from 0. The within-class test compares the rows that share one."""
        return codes_of(labels)

    def loss(self, functional: Any, logits: Any, values: Any) -> Any:
        """The mean, of tensors. The caller imports `torch.nn.functional`."""
        return functional.cross_entropy(logits, values)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(n, classes), from a head's outputs."""
        return softmax(logits, axis=1)
