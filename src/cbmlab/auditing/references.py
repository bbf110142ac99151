"""Scores with known properties, audited like the model's so that its figures mean something."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cbmlab.auditing.rows import AuditRows
from cbmlab.data.kinds import ConceptKind
from cbmlab.data.levels import levels_of
from cbmlab.data.score_tables import Scale
from cbmlab.data.splits import codes_of

MEANINGS = {
    "perfect": "The true concepts themselves: the best that this data allows.",
    "leak-free": "Each score shuffled among images with the same true value: the model's AUC and "
    "no other information. It is one shuffle, so a small gap to it proves nothing.",
    "class-only": "Each concept's usual value in the image's true class: what recognising the "
    "class earns without ever looking at the concept.",
    "random": "Each score shuffled: the floor.",
}
BLACK_BOX = "black-box"
MEASURED_ONLY = "measured-only"
READER = "reader"
# Only models that cbmlab trains have it, so a user's own model may bear its name.
ALL_MEANINGS = {
    BLACK_BOX: "A linear probe on all that the model's concepts are read from. No "
    "network was tuned on the label for it, and one that was might do better.",
    MEASURED_ONLY: "A regression on the measured values, with no look at the image.",
    READER: "Each reader against the consensus of the others, who are one fewer than the model's.",
    **MEANINGS,
}
_UNKNOWN = 99  # as a level
FROM_MODEL_SCORES = ("leak-free", "random")


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """Scores to be measured."""

    paired: np.ndarray  # column j stands for column j of `truth`
    truth: np.ndarray
    names: tuple[str, ...]
    scale: Scale
    sample: AuditRows
    # Only where scores and concepts were matched: every score, to go with every true concept.
    unpaired: np.ndarray | None = None
    whole_sample: AuditRows | None = None
    embeddings: np.ndarray | None = None  # (n, k, d): what the head reads, if not `paired`
    is_reference: bool = False

    @property
    def kinds(self) -> list[ConceptKind]:
        return self.sample.table.kinds_of(self.names)

    @property
    def is_ordered(self) -> np.ndarray:
        return np.array([kind.is_ordered for kind in self.kinds], dtype=bool)

    @property
    def test_scores(self) -> np.ndarray:
        """(test rows, k); all NaN where the scores are vectors."""
        test = self.sample.test
        return (
            self.paired[test] if self.paired.ndim == 2 else np.full_like(self.truth[test], np.nan)
        )


def reference_sets(model: ScoreSet, spare: np.ndarray | None) -> Iterator[tuple[str, ScoreSet]]:
    """One at a time, to bound memory. `spare` holds the scores that were matched to no concept."""
    sample = model.sample
    rng = np.random.default_rng(model.sample.seed)
    model = replace(model, is_reference=True)
    split = np.zeros(len(model.truth)) if sample.table.split is None else sample.table.split
    sides = codes_of(split).astype(np.int8) if sample.folds is None else sample.folds

    def from_scores(keeping: np.ndarray | None) -> ScoreSet:
        embeddings = model.embeddings
        if embeddings is not None:  # by the same draws, so that each stays with its score
            embeddings = _shuffled(embeddings, sides, keeping, copy.deepcopy(rng))
        scores = _shuffled(model.paired, sides, keeping, rng)
        if spare is None:
            return replace(model, paired=scores, embeddings=embeddings)
        unpaired = np.hstack([scores, _shuffled(spare, sides, None, rng)])
        return replace(model, paired=scores, unpaired=unpaired)

    perfect = replace(model, paired=model.truth, scale="hard", embeddings=None)
    yield "perfect", replace(perfect, unpaired=None if spare is None else model.truth)
    yield "leak-free", from_scores(keeping=model.truth)
    if sample.table.has_labels:
        yield "class-only", class_only(model)
    yield "random", from_scores(keeping=None)


def class_only(model: ScoreSet) -> ScoreSet:
    sample = model.sample
    means = _class_means(model.truth, sample)
    return ScoreSet(
        means,
        model.truth,
        model.names,
        "probabilities",
        sample.scored_only() if sample.folds is None else sample,
        unpaired=None if model.unpaired is None else means,
        is_reference=True,
    )


def _shuffled(
    scores: np.ndarray, sides: np.ndarray, truth: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Each column permuted within a split and, given `truth`, among rows with the same value."""
    columns = np.swapaxes(scores, 0, 1).copy()
    values = (
        None
        if truth is None
        else np.nan_to_num(levels_of(truth).T, nan=_UNKNOWN).astype(np.int8, order="C")
    )
    for index, column in enumerate(columns):
        strata = sides if values is None else (_UNKNOWN + 1) * sides.astype(int) + values[index]
        for stratum in np.flatnonzero(np.bincount(strata)):
            rows = np.flatnonzero(strata == stratum)
            column[rows] = column[rng.permutation(rows)]
    return np.swapaxes(columns, 0, 1)


def _class_means(truth: np.ndarray, sample: AuditRows) -> np.ndarray:
    """From the fit rows, or from the other folds."""
    if sample.folds is None:
        return _means_over(sample.fit, truth, sample.classes)[sample.classes]
    folds = range(sample.folds.max() + 1)
    means = np.array([_means_over(sample.folds != f, truth, sample.classes) for f in folds])
    return means[sample.folds, sample.classes]


def _means_over(rows: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(classes, k). A class with no truth among the rows gets the concept's overall mean."""
    known = pd.DataFrame(truth[rows])
    means = known.groupby(classes[rows]).mean().reindex(range(classes.max() + 1))
    return np.where(means.isna(), known.mean(), means)
