"""The table of concepts: each one's figures, verdict, reason and worst mistakes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.metrics.base import share
from cbmlab.metrics.concept_leakage import class_leaks, confusions, residual_ranks
from cbmlab.metrics.intervals import auc_interval
from cbmlab.metrics.ranking import Ranking
from cbmlab.quality.records import Mistake
from cbmlab.quality.references import Candidate

VERDICTS = ("keep", "leaky", "unreliable", "inverted", "too few labels")
DOUBTFUL = ("leaky", "unreliable", "inverted")
LEAST_OF_EACH_VALUE = 10
INVERTED_BELOW, RELIABLE_FROM = 0.4, 0.75
_MISTAKES_OF_EACH_KIND = 3


def decided_by_class(truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which concepts vary, yet never within a class that has two labelled rows to show it."""
    by_class = pd.DataFrame(truth).groupby(classes)
    lowest, highest = by_class.min(), by_class.max()
    steady = ~(lowest < highest).any() & (by_class.count() > 1).any()
    return (steady & (lowest.min() < highest.max())).to_numpy()


def concept_table(model: Candidate, rankings: Sequence[Ranking]) -> pd.DataFrame:
    sample = model.sample
    table = pd.DataFrame(
        {
            "positives": [ranking.positives for ranking in rankings],
            "negatives": [ranking.negatives for ranking in rankings],
            "auc": [ranking.auc for ranking in rankings],
        },
        index=pd.Index(model.names, name="concept"),
    )
    table[["auc_low", "auc_high"]] = [auc_interval(ranking) for ranking in rankings]
    table["ap"] = [ranking.average_precision for ranking in rankings]
    table["within_class_auc"] = [float(share(r.class_wins, r.class_pairs)) for r in rankings]
    table["decided_by_class"] = decided_by_class(model.truth, sample.classes)

    enough = table[["positives", "negatives"]].min(axis=1) >= LEAST_OF_EACH_VALUE
    tested = (enough & table["auc"].notna() & ~table["decided_by_class"]).to_numpy()
    truth = model.truth[sample.test]
    scores = model.paired[sample.test] if model.paired.ndim == 2 else np.full(truth.shape, np.nan)
    residuals = residual_ranks(scores, truth)
    classes, subjects = sample.classes[sample.test], sample.subjects(sample.test)
    leaks = class_leaks(residuals, truth, classes, tested, subjects, sample.seed)
    table["leak_size"], table["leak_q"] = leaks.size, leaks.q_value
    table["leaky"] = pd.arrays.BooleanArray(leaks.leaky, ~tested)
    table["confused_with"] = [
        " | ".join(model.names[other] for other in others)
        for others in confusions(residuals, truth)
    ]
    table[["verdict", "reason"]] = [_verdict(concept) for concept in table.itertuples()]
    return table


def worst_mistakes(model: Candidate, table: pd.DataFrame) -> dict[str, list[Mistake]]:
    """For each doubtful concept, the test images furthest on the wrong side of the ranking."""
    source, mistakes = model.sample.table, {}
    if source.images is None:
        return {}
    for column in np.flatnonzero(table["verdict"].isin(DOUBTFUL)):
        score, truth = model.paired[:, column], model.truth[:, column]
        rows = np.flatnonzero(model.sample.test & ~np.isnan(score + truth))
        rows = rows[np.argsort(score[rows], kind="stable")]
        no, yes = rows[truth[rows] == 0], rows[truth[rows] == 1]
        seen = no[score[no] >= score[yes[0]]][::-1][:_MISTAKES_OF_EACH_KIND]
        missed = yes[score[yes] <= score[no[-1]]][:_MISTAKES_OF_EACH_KIND]
        mistakes[model.names[column]] = [
            Mistake(
                source.images[row],
                source.ids[row] if source.ids else f"row {row}",
                bool(truth[row]),
                float(score[row]),
            )
            for row in (*seen, *missed)
        ]
    return mistakes


def _verdict(concept: Any) -> tuple[str | None, str]:
    """The first rule that applies."""
    if min(concept.positives, concept.negatives) < LEAST_OF_EACH_VALUE:
        return "too few labels", (
            f"The test rows have {concept.positives} with it and {concept.negatives} without; "
            f"a verdict needs {LEAST_OF_EACH_VALUE} of each."
        )
    if np.isnan(concept.auc):
        return None, "A vector has no AUC. Audit the concept's probability for a verdict."
    auc = f"AUC {concept.auc:.2f}"
    if concept.auc < INVERTED_BELOW and concept.auc_high < 0.5:
        return "inverted", f"It scores higher where the concept is absent ({auc})."
    if concept.auc < RELIABLE_FROM:
        by_chance = concept.auc_low <= 0.5 or concept.auc < 0.5
        finding = "is no better than chance" if by_chance else "ranks too many images wrongly"
        return "unreliable", f"It {finding} ({auc}; {RELIABLE_FROM} is needed)."
    if concept.leaky is not pd.NA and concept.leaky:
        return "leaky", (
            f"It says more about the class than its label does: the class explains "
            f"{concept.leak_size:.0%} of its ranking where its truth is the same."
        )
    if concept.decided_by_class:
        return "keep", f"It is accurate ({auc}), but recognising the class would score as well."
    return "keep", f"It is accurate ({auc}), with no sizeable leak found."
