"""Whether the true concepts can carry the task: what they predict, and where they cannot."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.arrays import filled_with_median
from cbmlab.data.levels import is_yes_no
from cbmlab.data.splits import deal_folds
from cbmlab.metrics.base import too_few_rows
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.named_f1 import logistic_layer
from cbmlab.metrics.published.leak_score import whole_rows
from cbmlab.metrics.reuse import reused
from cbmlab.solvers.regression import fit_regression
from cbmlab.solvers.rows import merge_equal_rows

_Fit = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]
_FOLDS = 5
_MOST_ROWS = 5000  # to fit on
_MOST_CELLS = 10**8  # rows times concepts times classes, in one fit
_NEARLY_ALL = 0.97  # the F1 past which trees are not tried
_MOST_CLASSES_FOR_TREES = 30
_MOST_PATTERNS = 100
_EXAMPLES = 5


def predict_from_truth(
    truth: np.ndarray, outcomes: np.ndarray, test: np.ndarray, cases: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the `test` rows with most of their concepts, and the label that those predict.

    `outcomes` are class numbers from 0, or floats for a grade or a number. The better of a linear
    model and trees counts, since a ceiling that is too low would accuse an honest model.
    """
    is_class = outcomes.dtype.kind == "i"

    def tried(probe: _Fit) -> tuple[float, np.ndarray]:
        found = _held_out(truth, outcomes, test, cases, probe=probe)[1]
        if is_class:
            predicted = found.argmax(axis=1)
            return class_counts(outcomes[judged], predicted).macro_f1, predicted
        return -float(np.abs(found[:, 0] - outcomes[judged]).mean()), found[:, 0]

    judged, _ = predict_from_values(truth, outcomes, test, cases)
    if not judged.any():
        return judged, outcomes[judged]
    best = tried(_linear)
    if not is_class or (best[0] < _NEARLY_ALL and outcomes.max() < _MOST_CLASSES_FOR_TREES):
        best = max(best, tried(_trees), key=lambda pair: pair[0])
    return judged, best[1]


def predict_from_values(
    values: np.ndarray, outcomes: np.ndarray, test: np.ndarray, cases: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """As `predict_from_truth`, by the linear model alone: (rows, classes) probabilities, or
    (rows, 1) values.
    """
    return _held_out(values, outcomes, test, cases, probe=_linear)


@reused
def _held_out(
    inputs: np.ndarray,
    outcomes: np.ndarray,
    test: np.ndarray,
    cases: np.ndarray | None,
    probe: _Fit,
) -> tuple[np.ndarray, np.ndarray]:
    """No row is predicted by a fit to it or to its case. None is where the rows are too few."""
    is_class = outcomes.dtype.kind == "i"
    width = outcomes.max() + 1 if is_class else 1
    labelled = whole_rows(np.isnan(inputs))
    judged = labelled & test
    folds = np.where(judged, 0, -1)
    if (labelled & ~test).sum() < judged.sum() / 2:
        strata = outcomes[judged] if is_class else np.zeros(judged.sum())
        folds[judged] = deal_folds(strata, _FOLDS, None if cases is None else cases[judged], seed=0)
    fits = {fold: labelled & (folds != fold) for fold in np.unique(folds[judged])}
    if not fits or any(too_few_rows(fit, judged) for fit in fits.values()):
        return np.zeros(len(test), dtype=bool), np.empty((0, width))

    inputs = filled_with_median(inputs)
    most = int(np.clip(_MOST_CELLS // (inputs.shape[1] * width), 500, _MOST_ROWS))
    shuffled = np.random.default_rng(0).permutation(len(outcomes))
    found = np.empty((len(outcomes), width))
    for fold, fit in fits.items():
        rows = shuffled[fit[shuffled]][:most]
        found[folds == fold] = probe(inputs[rows], outcomes[rows], inputs[folds == fold], width)
    return judged, found[judged]


def _linear(fit: np.ndarray, outcomes: np.ndarray, new: np.ndarray, width: int) -> np.ndarray:
    if outcomes.dtype.kind == "i":
        return np.asarray(softmax(logistic_layer(fit, outcomes, width)(new), axis=1))
    spread = fit.std(axis=0).clip(min=1e-12)
    return fit_regression(fit / spread, outcomes, 1 / len(fit))(new / spread)


def _trees(fit: np.ndarray, outcomes: np.ndarray, new: np.ndarray, width: int) -> np.ndarray:
    """For a label that hangs on how concepts combine. A class is a column of 0 and 1 to them."""
    from sklearn.ensemble import ExtraTreesRegressor

    wanted = np.eye(width)[outcomes] if outcomes.dtype.kind == "i" else outcomes
    forest = ExtraTreesRegressor(20, min_samples_leaf=2, max_features=0.5, random_state=0)
    return np.asarray(forest.fit(fit, wanted.squeeze()).predict(new).reshape(len(new), width))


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

    is_plain = is_yes_no(truth)

    def records() -> Iterator[tuple[Any, ...]]:
        for number, pattern in enumerate(errors.index[errors > 0][:_MOST_PATTERNS], start=1):
            own = rows["label"][rows["pattern"] == pattern]
            values = truth[own.index[0]]
            present = [
                names[j] if is_plain[j] else f"{names[j]}: {values[j]:g}"
                for j in columns.tolist()
                if values[j] == 1 or not is_plain[j]
            ]
            for label, count in own.value_counts().items():
                first = own.index[own == label][:_EXAMPLES]
                examples = [ids[row] if ids else f"row {row}" for row in first]
                yield number, " | ".join(present), label, count, " | ".join(examples)

    table = pd.DataFrame(records(), columns=["pattern", "concepts", "label", "cases", "examples"])
    return table.set_index("pattern"), len(rows), len(known)
