"""Whether the true concepts can carry the task: what they predict, and where they cannot."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.arrays import filled_with_median
from cbmlab.data.splits import deal_folds
from cbmlab.metrics.base import too_few_rows
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.named_f1 import logistic_probe
from cbmlab.metrics.published.leak_score import whole_rows
from cbmlab.metrics.reuse import reused
from cbmlab.solvers.rows import merge_equal_rows

_FOLDS = 5
_MOST_ROWS = 5000  # to fit on
_MOST_CELLS = 10**8  # rows times concepts times classes, in one fit
_NEARLY_ALL = 0.97  # the F1 past which trees are not tried
_MOST_CLASSES_FOR_TREES = 30
_MOST_PATTERNS = 100
_EXAMPLES = 5


def predict_from_truth(
    truth: np.ndarray, classes: np.ndarray, test: np.ndarray, cases: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the `test` rows with most of their concepts, and the class that those predict.

    No row is predicted by a classifier that learned from it or from its case. The mask is empty
    where the rows are too few. `classes` and `cases` are numbers from 0.
    """
    return _held_out_predictions(truth, classes, test, cases)


@reused
def _held_out_predictions(
    truth: np.ndarray, classes: np.ndarray, test: np.ndarray, cases: np.ndarray | None, probe: Any
) -> tuple[np.ndarray, np.ndarray]:
    labelled = whole_rows(np.isnan(truth))
    judged = labelled & test
    folds = np.where(judged, 0, -1)
    if (labelled & ~test).sum() < judged.sum() / 2:
        own_cases = None if cases is None else cases[judged]
        folds[judged] = deal_folds(classes[judged], _FOLDS, own_cases, seed=0)
    fits = {fold: labelled & (folds != fold) for fold in np.unique(folds[judged])}
    if not fits or any(too_few_rows(fit, judged) for fit in fits.values()):
        return np.zeros(len(test), dtype=bool), np.empty(0, dtype=int)

    values = filled_with_median(truth)
    most = int(np.clip(_MOST_CELLS // (values.shape[1] * (classes.max() + 1)), 500, _MOST_ROWS))
    shuffled = np.random.default_rng(0).permutation(len(classes))

    def predictions_of(classifier: Any) -> np.ndarray:
        predicted = np.empty(len(classes), dtype=int)
        for fold, fit in fits.items():
            rows = shuffled[fit[shuffled]][:most]
            predicted[folds == fold] = classifier(values[rows], classes[rows])(
                values[folds == fold]
            )
        return predicted[judged]

    def f1_of(predicted: np.ndarray) -> float:
        return class_counts(classes[judged], predicted).macro_f1

    # The better of the two counts, since a ceiling that is too low would accuse an honest model.
    tried = [predictions_of(logistic_probe)]
    if f1_of(tried[0]) < _NEARLY_ALL and classes.max() < _MOST_CLASSES_FOR_TREES:
        tried.append(predictions_of(_trees))
    return judged, max(tried, key=f1_of)


def _trees(values: np.ndarray, classes: np.ndarray) -> Any:
    """For a class that hangs on how concepts combine."""
    from sklearn.ensemble import ExtraTreesClassifier

    forest = ExtraTreesClassifier(20, min_samples_leaf=2, max_features=0.5, random_state=0)
    return forest.fit(values, classes).predict


def ambiguous_cases(
    truth: np.ndarray, names: Sequence[str], labels: np.ndarray, ids: Sequence[str] | None
) -> tuple[pd.DataFrame, int, int]:
    """The rows whose true concepts are all known, and the same as those of another class's row.

    Returns a table with a row for each such pattern of concepts and each of its labels, the
    patterns that cost the most errors first; the number of those rows; and that of the known rows.
    """
    columns = np.flatnonzero(~np.isnan(truth).all(axis=0))
    known = np.flatnonzero(~np.isnan(truth[:, columns]).any(axis=1) & bool(len(columns)))
    patterns = merge_equal_rows(truth[np.ix_(known, columns)])[1] if len(known) else known
    rows = pd.DataFrame({"pattern": patterns, "label": labels[known]}, known)
    counts = rows.value_counts(sort=False).groupby("pattern")
    errors = (counts.sum() - counts.max()).sort_values(ascending=False, kind="stable")
    rows = rows[rows["pattern"].isin(errors.index[errors > 0])]

    def records() -> Iterator[tuple[Any, ...]]:
        for number, pattern in enumerate(errors.index[errors > 0][:_MOST_PATTERNS], start=1):
            own = rows["label"][rows["pattern"] == pattern]
            present = [names[j] for j in columns.tolist() if truth[own.index[0], j] == 1]
            for label, count in own.value_counts().items():
                first = own.index[own == label][:_EXAMPLES]
                examples = [ids[row] if ids else f"row {row}" for row in first]
                yield number, " | ".join(present), label, count, " | ".join(examples)

    table = pd.DataFrame(records(), columns=["pattern", "concepts", "label", "cases", "examples"])
    return table.set_index("pattern"), len(rows), len(known)
