"""Turning an annotator's scores into yes and no, to compare them with an expert's labels."""

from collections.abc import Iterable

import numpy as np

from cbmlab.metrics.base import varies


def decisions(
    scores: np.ndarray, truth: np.ndarray, train: np.ndarray, groups: Iterable[list[int]]
) -> np.ndarray:
    """(n, k) of 0, 1 and NaN: the arg max within a group, else a logistic fit on the train rows.

    The fit reads the truth, so its result serves to judge an annotator, never to train on. It is
    class-balanced: on a rare concept and a weak score, a plain one would never say yes.
    """
    from sklearn.linear_model import LogisticRegression

    decided, alone = np.full(scores.shape, np.nan), np.ones(scores.shape[1], dtype=bool)
    for members in groups:
        # An arg max needs one member to be true, which a part of a group doesn't promise.
        sums = truth[train][:, members].sum(axis=1)
        if len(members) > 1 and not (sums == 0).any():
            answered = np.flatnonzero(~np.isnan(scores[:, members]).any(axis=1))
            cells = np.ix_(answered, np.array(members))
            decided[cells] = np.eye(len(members))[scores[cells].argmax(axis=1)]
            alone[members] = False
    for column in np.flatnonzero(alone):
        score, answered = scores[:, column], ~np.isnan(scores[:, column])
        rows = train & answered & ~np.isnan(truth[:, column])
        if varies(truth[rows, column]):
            standard = ((score - score[rows].mean()) / (score[rows].std() or 1))[:, None]
            fit = LogisticRegression(class_weight="balanced").fit(
                standard[rows], truth[rows, column]
            )
            decided[answered, column] = fit.predict(standard[answered])
    return decided
