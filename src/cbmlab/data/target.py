"""`Target`: what a model predicts from its concepts."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.splits import codes_of
from cbmlab.errors import InputError

TargetKind = Literal["class", "grade", "number"]
LEAST_LEVELS = 3
_RANGES = 5  # of a number
_MOST_GRADES = 21


@dataclass(frozen=True)
class Target:
    """Unordered classes; or a grade or a number, whose classes are its levels in rising order.

    For those, a head's logits are a normal density's at the levels: a parabola, whose peak is the
    prediction.
    """

    classes: tuple[str, ...] = ()  # in the order of a head's outputs; none if no head is known
    kind: TargetKind = "class"
    centres: tuple[float, ...] = ()  # each level's value

    @classmethod
    def of(
        cls, labels: np.ndarray, kind: TargetKind = "class", values: np.ndarray | None = None
    ) -> "Target":
        if values is None:
            return cls(tuple(sorted(set(labels.tolist()))))
        centres = pd.Series(values).groupby(labels).mean().sort_values()
        if kind == "grade":
            centres = centres.index.to_series().astype(float)
        return cls(tuple(centres.index), kind, tuple(centres))

    @property
    def is_ordered(self) -> bool:
        return self.kind != "class"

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

    def peaks(self, logits: np.ndarray) -> np.ndarray:
        """(n,) where each row's parabola is highest, which is linear in a head's inputs."""
        centres = np.array(self.centres)
        middle = centres.mean()
        square, slope, _ = np.polyfit(centres - middle, logits.T, 2)
        return np.asarray(middle - slope / (2 * square))

    def predicted_values(self, logits: np.ndarray) -> np.ndarray | None:
        """(n,) grades or numbers; None for classes."""
        if not self.is_ordered:
            return None
        peaks = self.peaks(logits)
        return peaks.clip(self.centres[0], self.centres[-1]) if self.kind == "grade" else peaks


def levels_of_label(values: np.ndarray, kind: TargetKind) -> np.ndarray:
    """(n,) names: the nearest whole grade, or which fifth of the numbers each lies in."""
    if kind == "grade":
        levels = np.floor(values + 0.5).astype(int).astype(str).astype(object)
    else:
        ranks = pd.Series(values).rank(pct=True) - 0.5 / len(values)
        fifths = pd.Series(values).groupby((ranks * _RANGES).astype(int))
        ends = zip(fifths.transform("min"), fifths.transform("max"), strict=True)
        levels = np.array([f"{low:.10g} to {high:.10g}" for low, high in ends], dtype=object)
    count = len(set(levels))
    if count < LEAST_LEVELS:
        raise InputError(
            f"A label that is a {kind} needs {LEAST_LEVELS} levels, and this has {count}. Leave "
            "out the target, to read its values as classes."
        )
    if count > _MOST_GRADES:
        raise InputError(f'The label has {count:,} grades. Give target = "number" instead.')
    return levels
