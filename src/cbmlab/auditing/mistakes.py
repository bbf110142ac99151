"""The test images that each concept gets most wrong, for the report to show."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.references import ScoreSet
from cbmlab.data.kinds import ConceptKind
from cbmlab.data.levels import sides_of
from cbmlab.metrics.concept_tests.within_folds import standardised_within
from cbmlab.report.content import Mistake

_OF_EACH_KIND = 3


def with_mistakes(audit: ModelAudit, model: ScoreSet) -> ModelAudit:
    images = model.sample.table.images
    if images is None or model.paired.ndim == 3:
        return audit
    comparable = standardised_within(model.paired, model.sample.folds)
    mistakes: dict[str, list[Mistake]] = {}
    shown = {}
    for column, (name, kind) in enumerate(zip(model.names, model.kinds, strict=True)):
        for row, mistake in _mistakes(model, column, kind, comparable[:, column]):
            mistakes.setdefault(name, []).append(mistake)
            shown[mistake.id] = images[row]
    return replace(audit, mistakes=mistakes, images=shown)


def _mistakes(
    model: ScoreSet, column: int, kind: ConceptKind, comparable: np.ndarray
) -> Iterator[tuple[int, Mistake]]:
    table = model.sample.table
    known = ~np.isnan(model.paired[:, column] + model.truth[:, column])
    rows = np.flatnonzero(model.sample.test & known)
    score, truth = comparable[rows], model.truth[rows, column]
    if len(np.unique(truth)) < 2:
        return
    amounts = truth
    is_exception = kind.exceptions(truth, model.sample.classes[rows]) & table.has_labels
    is_exception &= not kind.is_ordered
    truth = sides_of(truth[:, None])[:, 0]
    middle = (score[truth == 0].mean() + score[truth == 1].mean()) / 2
    error = np.where(truth == 1, middle - score, score - middle)
    order = np.argsort(-error, kind="stable")
    for value in (0, 1):
        others = score[truth != value]
        for place in order[(truth[order] == value) & (error[order] > 0)][:_OF_EACH_KIND]:
            row = rows[place]
            mistake = Mistake(
                table.ids[row] if table.ids else f"row {row}",
                bool(value),
                float(model.paired[row, column]),
                table.labels[row],
                bool(is_exception[place]),
                float(np.mean(others > score[place] if value else others < score[place])),
                None if kind.is_ordered else _probability(model.paired[row, column], model.scale),
                float(amounts[place]) if kind.is_ordered else None,
            )
            yield row, mistake


def _probability(score: float, scale: str) -> float | None:
    if scale in ("probabilities", "logits"):
        return float(expit(score) if scale == "logits" else score)
    return None
