"""Kinds of concept: the values that one takes, how it is learned, and what a correction sets.

A kind's concordance is in `metrics/concordance.py`, since that needs the solvers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

_TAIL = 0.05


@dataclass(frozen=True)
class YesNo:
    """0 for absent and 1 for present. Arrays are (n, k), over concepts of this kind."""

    name: ClassVar[str] = "yes/no"  # in files and keys
    values_in_words: ClassVar[str] = "0 (absent) or 1 (present)"
    is_ordered: ClassVar[bool] = False
    low: ClassVar[float] = 0.0
    high: ClassVar[float] = 1.0

    def admits(self, values: np.ndarray) -> np.ndarray:
        """A mask of the values that it can take. NaN is one, for unknown."""
        return np.isnan(values) | (values == 0) | (values == 1)

    def exceptions(self, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """For one concept, the (n,) rows unlike most of their class; in a tie, those with it."""
        present = np.bincount(classes, truth == 1)
        absent = np.bincount(classes, truth == 0)
        is_usual = present > absent
        return truth == 1 - is_usual[classes]

    def balancing_weights(self, labels: np.ndarray, train_labels: np.ndarray) -> np.ndarray:
        """For each of `labels`, so that yes and no weigh the same among the train rows."""
        yes = np.nansum(train_labels, axis=0).clip(min=1)
        no = np.nansum(1 - train_labels, axis=0).clip(min=1)
        return np.where(labels > 0.5, 1 / yes, 1 / no) * (yes + no) / 2

    def loss(self, functional: Any, scores: Any, labels: Any, weights: Any) -> Any:
        """The weighted mean, of tensors. The caller imports `torch.nn.functional`."""
        return functional.binary_cross_entropy_with_logits(scores, labels, weights)

    def intervention_values(self, scores: np.ndarray, labels: np.ndarray, scale: str) -> np.ndarray:
        """(2, k): the scores that stand for absent and present, given the train rows.

        These are 0 and 1, or else Koh et al.'s 5th and 95th percentiles. The 95th of a concept with
        a share under 10% may be an image without it, so there the middle of that share is taken.
        """
        if scale in ("probabilities", "hard"):
            return np.repeat([[0.0], [1.0]], scores.shape[1], axis=1)
        shares = np.nanmean(np.where(np.isnan(labels).all(axis=0), 0.5, labels), axis=0)
        low = np.minimum(_TAIL, (1 - shares) / 2)
        high = 1 - np.minimum(_TAIL, shares / 2)
        columns = zip(scores.T, low, high, strict=True)
        return np.array([np.quantile(column, ends) for column, *ends in columns]).T

    def corrected(
        self, scores: np.ndarray, settings: np.ndarray, ends: np.ndarray, is_monotone: bool
    ) -> np.ndarray:
        """`settings` is NaN where a score is left alone, and `ends` the intervention values."""
        absent, present = ends
        if is_monotone:
            absent = np.minimum(absent, scores)
            present = np.maximum(present, scores)
        return np.select([settings == 1, settings == 0], [present, absent], scores)


@dataclass(frozen=True)
class Amount:
    """An ordered value, whose scores and corrections are in its own units.

    A method is given its share of the way from `low` to `high`, and learns that as it would a
    probability.
    """

    name: ClassVar[str]
    noun: ClassVar[str]
    is_ordered: ClassVar[bool] = True

    low: float = 0.0
    high: float = 1.0

    @property
    def values_in_words(self) -> str:
        return "a number"

    @property
    def has_scale(self) -> bool:
        """Whether its ends have been stated or found."""
        return self != type(self)()

    def spanning(self, values: np.ndarray) -> Self:
        low = float(np.nanmin(values))
        high = float(np.nanmax(values))
        return replace(self, low=low, high=high if high > low else low + 1)

    def admits(self, values: np.ndarray) -> np.ndarray:
        return ~np.isinf(values)

    def exceptions(self, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The rows without their class's commonest value; in a tie, the lowest is that."""
        rows = pd.DataFrame({"label": classes, "value": truth})
        counts = rows.groupby(["label", "value"]).size().sort_values(ascending=False, kind="stable")
        usual = counts.reset_index().drop_duplicates("label").set_index("label")["value"]
        return np.asarray(~np.isnan(truth) & (truth != usual.reindex(classes).to_numpy()))

    def balancing_weights(self, labels: np.ndarray, train_labels: np.ndarray) -> np.ndarray:
        return np.ones(labels.shape)

    def loss(self, functional: Any, scores: Any, labels: Any, weights: Any) -> Any:
        return YES_NO.loss(functional, scores, labels, weights)

    def intervention_values(self, scores: np.ndarray, labels: np.ndarray, scale: str) -> np.ndarray:
        return np.repeat([[self.low], [self.high]], scores.shape[1], axis=1)

    def corrected(
        self, scores: np.ndarray, settings: np.ndarray, ends: np.ndarray, is_monotone: bool
    ) -> np.ndarray:
        return np.where(np.isnan(settings), scores, settings)


class Grade(Amount):
    """Whole steps on a scale, or several readers' mean of those."""

    name = "grade"
    noun = "a grade"

    @property
    def values_in_words(self) -> str:
        return f"a grade from {self.low:g} to {self.high:g}"

    def spanning(self, values: np.ndarray) -> Self:
        return super().spanning(np.append(np.floor(values), np.ceil(values)))

    def admits(self, values: np.ndarray) -> np.ndarray:
        return ~((values < self.low) | (values > self.high))


class Number(Amount):
    name = "number"
    noun = "a number"


class Measured(Amount):
    """It is not read from the image: it is given, and goes straight to the head."""

    name = "measured"
    noun = "a measured value"


ConceptKind: TypeAlias = YesNo | Amount
Columns: TypeAlias = slice | np.ndarray
YES_NO = YesNo()
KINDS: dict[str, ConceptKind] = {
    kind.name: kind for kind in (YES_NO, Grade(), Number(), Measured())
}


def columns_by_kind(kinds: Sequence[ConceptKind]) -> dict[ConceptKind, Columns]:
    """A sole kind gets a slice, which copies nothing."""
    if len(set(kinds)) == 1:
        return {kinds[0]: slice(None)}
    return {kind: np.flatnonzero([own == kind for own in kinds]) for kind in dict.fromkeys(kinds)}


def per_kind(
    kinds: Sequence[ConceptKind], compute: Callable[[ConceptKind, Columns], np.ndarray]
) -> np.ndarray:
    """What `compute` makes of each kind and its columns, joined in the columns' order."""
    columns = columns_by_kind(kinds)
    parts = [compute(kind, own) for kind, own in columns.items()]
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.r_[tuple(columns.values())])
    return np.concatenate(parts, axis=1)[:, order]


def intervention_values_of(
    kinds: Sequence[ConceptKind], scores: np.ndarray, labels: np.ndarray, scale: str
) -> np.ndarray:
    return per_kind(
        kinds, lambda kind, own: kind.intervention_values(scores[:, own], labels[:, own], scale)
    )


def corrected_scores(
    kinds: Sequence[ConceptKind],
    scores: np.ndarray,
    settings: np.ndarray,
    ends: np.ndarray,
    is_monotone: bool = False,
) -> np.ndarray:
    def corrected(kind: ConceptKind, own: Columns) -> np.ndarray:
        return kind.corrected(scores[:, own], settings[:, own], ends[:, own], is_monotone)

    return per_kind(kinds, corrected)
