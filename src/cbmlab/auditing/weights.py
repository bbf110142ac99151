"""Each concept's part in a linear head: its weight, its influence, and whether it makes sense."""

import numpy as np
import pandas as pd

from cbmlab.auditing.rows import AuditRows
from cbmlab.data.arrays import filled_with_median
from cbmlab.data.cases import one_of_each
from cbmlab.data.score_tables import ScoreTable
from cbmlab.metrics.associations import class_associations, contrary_weights
from cbmlab.metrics.base import share


def weights_by_class(table: ScoreTable) -> pd.DataFrame | None:
    """(classes, k). A lone row of weights is the second class's, against zeros for the first."""
    weights, classes = table.weights, table.weight_classes
    if weights is None or classes is None:
        return None
    if len(weights) == 1 and len(classes) == 2:
        weights = np.vstack([np.zeros_like(weights), weights])
    return pd.DataFrame(weights, list(classes)) if len(weights) == len(classes) else None


def influence(table: ScoreTable) -> np.ndarray:
    """Each score's share of what moves the head. Unlike a weight, it has no units."""
    if table.weights is None or table.scores.ndim == 3:
        return np.full(len(table.names), np.nan)
    pull = np.ptp(table.weights, axis=0) if len(table.weights) > 1 else np.abs(table.weights[0])
    effect = pull * _spreads(table)
    return share(effect, effect.sum())


def contrary_notes(sample: AuditRows) -> pd.DataFrame:
    """For each score whose weight runs against its true concept's association with a class: that
    class, and a sentence. Every labelled row counts, since this judges no prediction.
    """
    table = sample.table
    notes = pd.DataFrame(None, list(table.names), ["contrary_to", "contrary_note"], dtype=object)
    weights = weights_by_class(table)
    if weights is None or table.scores.ndim == 3 or not table.is_paired or not table.has_labels:
        return notes
    classes = pd.unique(table.labels)
    once = one_of_each(np.ones(len(table.labels), dtype=bool), table.copies)
    truths = np.where(once[:, None], table.truth, np.nan)
    associations = class_associations(truths, sample.classes)
    known = pd.Index(classes).isin(weights.index)
    classes = classes[known]
    own = weights.loc[classes].to_numpy()
    for found in contrary_weights(own, _spreads(table), associations[known]):
        name = classes[found.favoured_by_data]
        truth = truths[:, found.concept]
        is_of_class = table.labels == name
        notes.iloc[found.concept] = [
            name,
            f"counts against '{name}', though {np.sum(is_of_class & (truth == 1)):,} of the "
            f"{np.sum(truth == 1):,} images with it are of that class, against "
            f"{is_of_class[truth == 0].mean():.0%} of those without",
        ]
    return notes


def _spreads(table: ScoreTable) -> np.ndarray:
    return filled_with_median(table.scores).std(axis=0)
