"""F1(C): how often the concepts' yes, no and choices are right, as papers on WBCAtt report it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cbmlab.data.vocabulary import is_exhaustive
from cbmlab.metrics.base import Result, undefined, varies
from cbmlab.metrics.f1_y import ClassCounts, class_counts

THRESHOLDS = {"logits": 0.0, "probabilities": 0.5, "hard": 0.5}


def concept_f1(
    scores: np.ndarray, truth: np.ndarray, groups: Sequence[str | None], scale: str
) -> Result:
    """Macro F1 over a group's values or a lone concept's yes and no, averaged over both kinds.

    A group answers by its highest score. One that is not always true of some member cannot, so
    its members count as lone. Without a threshold on the `scale`, lone concepts are left out.
    """
    known = ~np.isnan(scores + truth)
    lone = varies(np.where(known, truth, np.nan))
    figures = []
    names = pd.Series(groups, dtype=object)
    for members in names.groupby(names).indices.values():
        rows = known[:, members].all(axis=1)
        true = truth[np.ix_(rows, members)]
        if is_exhaustive(true, exactly_one=True):
            if lone[members].any():
                answers = scores[np.ix_(rows, members)].argmax(axis=1)
                figures.append(class_counts(true.argmax(axis=1), answers).macro_f1)
            lone[members] = False
    if scale in THRESHOLDS:
        answers = known & (scores > THRESHOLDS[scale])
        present = known & (truth == 1)
        sums = np.array([own.sum(axis=0) for own in (known, present, answers, present & answers)])
        for rows, yes, said, both in sums.T[lone]:
            counts = [[rows - yes - said + both, both], [rows - yes, yes], [rows - said, said]]
            figures.append(ClassCounts(*np.array(counts)).macro_f1)
    left_out = 0 if scale in THRESHOLDS else int(lone.sum())
    if not figures:
        no_threshold = f"needs groups or a threshold between yes and no, and {scale} have none"
        return undefined(no_threshold if left_out else "needs a concept with both true values")
    details = {"f1_c_left_out": left_out}
    return Result(float(np.mean(figures)), int(known.any(axis=1).sum()), details=details)
