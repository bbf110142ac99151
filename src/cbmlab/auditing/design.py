"""`Design`: what an audit was given, and which rows judged it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.auditing.rows import AuditRows, held_out_rows, val_rows_judge
from cbmlab.data.dataset import content_hash
from cbmlab.data.score_tables import THRESHOLD, Outputs, ScoreTable
from cbmlab.readers.scores.class_columns import sorted_classes


@dataclass(frozen=True, kw_only=True)
class Design:
    """It is also the audit's provenance. The defaults are for audits stored without a field."""

    audit_seed: int
    scores: int
    embeddings: bool = False  # whether the head reads vectors
    has_labels: bool = True
    noun: str = "image"
    target: str = "class"
    concepts: int
    dropped: tuple[str, ...]
    rows: int
    labelled_rows: int = 0
    test_rows: int
    unjudged_rows: int = 0  # held out, but with a subject or a copy among the train rows
    has_copies: bool = False
    judged_on: str = "test"
    has_split: bool = True
    folds: tuple[str, ...] = ()
    subjects: int | None = None  # among the test rows
    positive: str | None = None
    threshold: float | None = None
    leak_fitted_on: str
    labels_hash: str
    split_hash: str
    black_box_hash: str | None = None
    truth_hash: str
    scores_hash: str


def design_of(sample: AuditRows) -> Design:
    table = sample.table
    judges = "val" if val_rows_judge(table) else "test"
    others = "train rows" if val_rows_judge(table) else "train and val rows"
    fitted_on = f"70% of the {judges} rows" if sample.fits_on_test_rows else others
    if table.folds is not None:
        fitted_on = "each fold's training rows" if table.fold_tables else "70% of each fold's rows"
    black_box = table.black_box
    return Design(
        audit_seed=sample.seed,
        scores=len(table.names),
        embeddings=table.embeddings is not None or table.scores.ndim == 3,
        has_labels=table.has_labels,
        noun=table.noun,
        target=table.target.kind,
        concepts=len(table.truth_names),
        dropped=table.dropped,
        rows=len(table.labels),
        labelled_rows=int((~np.isnan(table.truth)).any(axis=1).sum()),
        test_rows=int(sample.test.sum()),
        unjudged_rows=int((held_out_rows(table) & ~sample.test).sum()),
        has_copies=table.copies is not None,
        judged_on=judges,
        has_split=table.split is not None or table.folds is not None,
        folds=() if table.folds is None else tuple(sorted_classes(table.folds)),
        subjects=None if table.cases is None else sample.count(sample.test),
        positive=table.positive,
        threshold=_median_threshold(table),
        leak_fitted_on=fitted_on,
        labels_hash=content_hash(sample.classes),
        split_hash=content_hash(table.split if table.folds is None else table.folds),
        black_box_hash=None if black_box is None else _hash_of(black_box),
        truth_hash=content_hash(table.truth),
        scores_hash=content_hash(table.scores),
    )


def _hash_of(outputs: Outputs) -> str:
    chances = outputs.probabilities
    return content_hash(outputs.values if chances is None else chances.to_numpy())


def _median_threshold(table: ScoreTable) -> float | None:
    """Each fold has its own."""
    if not table.is_marked(THRESHOLD):
        return None
    return float(pd.to_numeric(pd.Series(table.meta[THRESHOLD]), errors="coerce").median())
