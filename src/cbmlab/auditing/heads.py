"""What the checks of a model's head share: its inputs' truth, and running it again."""

import numpy as np
import pandas as pd

from cbmlab.data.score_tables import Head, ScoreTable
from cbmlab.metrics.published.matching import Matching

HEAD_FIGURES = ("nec", "anec_5", "anec_avg")
MOST_WORK = 10**9  # train rows times concepts times classes: ten times CUB
TOO_LONG = "would take hours for so many rows, concepts and classes"


def truth_of_scores(table: ScoreTable, matching: Matching | None, unmatched: float) -> np.ndarray:
    """(n, scores). A score that runs against its concept gets the opposite truth."""
    if matching is None:
        return table.truth
    truth = np.full(table.scores.shape[:2], unmatched)
    truth[:, matching.scores] = np.abs(table.truth[:, matching.concepts] - (matching.signs < 0))
    return truth


def class_numbers(table: ScoreTable, head: Head) -> np.ndarray:
    """The labels as the head's columns; one that it lacks comes after those."""
    names = pd.Index(list(dict.fromkeys([*head.classes, *pd.unique(table.labels)])))
    return names.get_indexer(table.labels)


def rerun(head: Head, inputs: np.ndarray, rows: np.ndarray, scale: str) -> np.ndarray:
    """A shuffled probability can pass 0 or 1, where a head that takes its logarithm fails."""
    with np.errstate(invalid="ignore", divide="ignore"):
        logits = head.forward(inputs, rows)
    if scale in ("probabilities", "hard") and not np.isfinite(logits).all():
        return head.forward(inputs.clip(1e-6, 1 - 1e-6), rows)
    return logits
