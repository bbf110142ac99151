"""LEAK: how much better the scores predict the label than the true concepts do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import xlogy

from cbmlab.data import arrays
from cbmlab.data.levels import is_yes_no, sides_of
from cbmlab.data.splits import codes_of
from cbmlab.errors import unknown_name, warn
from cbmlab.metrics.base import (
    Metric,
    Result,
    checked,
    matching_rows,
    share,
    too_few_rows,
    unknown_scores,
)
from cbmlab.metrics.f1_y import class_counts, f1_influences
from cbmlab.metrics.outliers import describe_outliers, tame_outliers
from cbmlab.metrics.published.probes import fitted
from cbmlab.metrics.reuse import reused
from cbmlab.names import name_key
from cbmlab.readers.scores.class_columns import sorted_classes
from cbmlab.solvers.svm.grid import predict_at_widths
from cbmlab.solvers.svm.path import predict_along_path

MOST_EXACT_COLUMNS, GRID_POINTS = 160, 40


@dataclass(frozen=True, eq=False, kw_only=True)
class Leak(Result):
    """What `metrics.leak` returns: a `Result`, with the curve behind it.

    Attributes
    ----------
    gaps : (k,) entry l is the macro F1 from the first l + 1 scores, less that from their truth
    errors : (k,) their standard errors, if rows are independent
    order : (k,) column indices, least related to the label first

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> cbmlab.metrics.leak(truth, truth, truth[:, 0], np.arange(200) < 140).gaps
    array([0., 0., 0.])
    """

    gaps: np.ndarray
    errors: np.ndarray
    order: np.ndarray


@matching_rows
def leak(
    scores: Any,
    truth: Any,
    labels: Any,
    train: Any,
    *,
    probe: Any = None,
    order: Literal["correlation-ratio", "pearson"] = "correlation-ratio",
    names: Sequence[str] | None = None,
) -> Leak:
    """Equation 1 of Debole et al. (2025): 0 is no leakage, 1 the most that there could be.

    Concepts are taken from the least to the most related to the label. After each, a probe
    predicts the label from the scores so far, and another from their truth. LEAK is the mean
    advantage of the first, as a share of what the second leaves to gain.

    Parameters
    ----------
    scores : (n, k) or (n, k, d), as the head reads them
    truth : (n, k) of 0 and 1, grades or numbers, with NaN for unknown
    labels : (n,) classes
    train : (n,) mask of the rows to fit on; the others are scored
    probe : a scikit-learn classifier, in place of a fast `LinearSVC(class_weight="balanced")`
    order : "pearson" correlates with the sorted classes' numbers, as the paper does literally
    names : break ties in the order, so that the columns' positions don't

    Returns
    -------
    Leak

    Raises
    ------
    InputError : if shapes or names don't fit

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> truth, labels = rng.integers(2, size=(200, 3)), rng.integers(2, size=200)
    >>> cbmlab.metrics.leak(truth + 4 * labels[:, None], truth, labels, np.arange(200) < 140).value
    1.0
    """
    if order not in ("correlation-ratio", "pearson"):
        raise unknown_name("order", order, ("correlation-ratio", "pearson"))
    scores, truth, column_names = checked(scores, truth, amounts=True)
    tamed, wild = tame_outliers(scores)
    if wild.any():
        warn(describe_outliers(scores, wild))
        scores = tamed
    labels = arrays.as_names(labels, len(scores), "labels")
    train = arrays.as_mask(train, len(scores))

    unknown = np.isnan(truth) | unknown_scores(scores)
    whole = whole_rows(unknown)
    columns = np.flatnonzero(~unknown[whole & train].all(axis=0))
    reason = too_few_rows(whole & train, whole & ~train)
    if not reason and len(set(labels[whole & train])) < 2:
        reason = "needs two classes among the rows that it fits on"
    if reason:
        return Leak(
            np.nan, 0, reason, gaps=np.empty(0), errors=np.empty(0), order=np.empty(0, dtype=int)
        )

    if not whole.all():
        scores, truth, unknown, labels, train = (
            array[whole] for array in (scores, truth, unknown, labels, train)
        )
    classes = codes_of(labels)
    relation, information = _relation_to_label(truth[train], classes[train])
    if order == "pearson":
        relation = _pearson(truth[train], labels[train])
    names = column_names if names is None else names
    keys = [name_key(str(name)) for name in names] if names is not None else [""] * len(relation)
    columns = np.array(sorted(columns, key=lambda j: (relation[j], information[j], keys[j], j)))

    (from_scores, of_scores), (from_truth, of_truth) = (
        _f1_curve(table, unknown, columns, classes, train, probe=probe) for table in (scores, truth)
    )
    gaps = from_scores - from_truth
    counts = np.arange(1, len(gaps) + 1)
    shared = sorted(of_scores.keys() & of_truth.keys())
    errors = [np.linalg.norm(of_scores[count] - of_truth[count]) for count in shared]
    room = 1 - from_truth.mean()
    value = float(gaps.clip(min=0).mean() / room) if room > 0 else 0.0
    details = {"probe_f1": from_scores[-1], "truth_f1": from_truth[-1]}
    return Leak(
        value,
        int(whole.sum()),
        gaps=gaps,
        errors=np.interp(counts, shared, errors),
        order=columns,
        details=details,
    )


def whole_rows(unknown: np.ndarray) -> np.ndarray:
    """The rows that are not mostly unknown, going by the concepts that are known anywhere."""
    known_anywhere = (~unknown.all(axis=0)).sum()
    known = (~unknown).sum(axis=1)
    return (2 * known >= known_anywhere) & (known > 0)


def _relation_to_label(truth: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each concept's correlation ratio and mutual information with the class, rounded for ties."""
    members = sparse.csr_array((np.ones(len(classes)), classes, np.arange(len(classes) + 1)))
    amounts = np.flatnonzero(~is_yes_no(truth))
    sides = sides_of(truth) if len(amounts) else truth
    counts = np.array([(members.T @ (sides == value)).T for value in (0, 1)])
    joint = np.nan_to_num(share(counts, counts.sum(axis=(0, 2), keepdims=True)))
    expected = joint.sum(axis=0, keepdims=True) * joint.sum(axis=2, keepdims=True)
    lift = np.nan_to_num(share(joint, expected))
    # For a yes/no variable, the squared correlation ratio is the mean square contingency.
    ratio = np.sqrt((expected * (lift - 1) ** 2).sum(axis=(0, 2)))
    if len(amounts):
        own = pd.DataFrame(truth[:, amounts])
        means = own.groupby(classes).transform("mean").where(own.notna())
        ratio[amounts] = (means.std() / own.std()).fillna(0)
    return ratio.round(9), xlogy(joint, lift).sum(axis=(0, 2)).round(9)


def _pearson(truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
    number = {name: index for index, name in enumerate(sorted_classes(labels))}
    every = np.ones(len(labels), dtype=bool)
    target = np.array([number[name] for name in labels], dtype=float)
    concepts = _standardised(truth.copy(), np.isnan(truth), every)[:, :, 0]
    return np.abs((target - target.mean()) @ concepts / (len(target) * target.std())).round(9)


def _standardised(table: np.ndarray, unknown: np.ndarray, train: np.ndarray) -> np.ndarray:
    """(n, k, d), in place: mean 0 and variance 1 on the train rows, and the mean in each gap."""
    table = table.reshape(*unknown.shape, -1)
    share_of_fit = train / train.sum()
    table[unknown] = 0
    mean = np.einsum("n,nkd->kd", share_of_fit, table)
    mean /= (1 - unknown[train].mean(axis=0)).clip(min=1e-300)[:, None]
    table -= mean
    table[unknown] = 0
    spread = np.sqrt(np.einsum("n,nkd,nkd->kd", share_of_fit, table, table))
    table /= np.where(spread > 1e-10 * np.abs(mean), spread, np.inf)
    return table


@reused
def _f1_curve(
    table: np.ndarray,
    unknown: np.ndarray,
    columns: np.ndarray,
    classes: np.ndarray,
    train: np.ndarray,
    probe: Any,
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Held-out macro F1 from the first 1, 2, ... of `columns`, and the rows' influences."""
    table = _standardised(table.take(columns, axis=1), unknown.take(columns, axis=1), train)
    _, k, width = table.shape
    fit, held_out = (table[rows].reshape(-1, k * width) for rows in (train, ~train))
    if probe is not None:
        counts = np.arange(1, k + 1)
        predictions = [
            fitted(probe, fit[:, :end], classes[train]).predict(held_out[:, :end])
            for end in counts * width
        ]
    else:
        counts = fitted_prefixes(k, width)
        predictions = _predictions(fit, classes[train], held_out, counts * width, width)
    actual = classes[~train]
    found = [class_counts(actual, predicted).macro_f1 for predicted in predictions]
    influences = [f1_influences(actual, predicted).astype(np.float32) for predicted in predictions]
    curve = np.interp(np.arange(1, k + 1), counts, found)
    return curve, dict(zip(counts.tolist(), influences, strict=True))


def fitted_prefixes(k: int, width: int) -> np.ndarray:
    """How many concepts each probe reads. A grid is finer at its start, where curves bend most."""
    if k * width <= MOST_EXACT_COLUMNS or k <= GRID_POINTS:
        return np.arange(1, k + 1)
    return np.unique((np.linspace(1, k ** (2 / 3), GRID_POINTS) ** 1.5).round().astype(int))


def _predictions(
    fit: np.ndarray, classes: np.ndarray, held_out: np.ndarray, ends: np.ndarray, width: int
) -> list[np.ndarray]:
    if fit.shape[1] <= MOST_EXACT_COLUMNS:
        return list(predict_along_path(fit, classes, held_out)[width - 1 :: width])
    return list(predict_at_widths(fit, classes, held_out, ends.tolist()))


METRIC = Metric(
    "leak",
    leak,
    "lower",
    label="LEAK",
    reading="How much better the scores predict the label than the true concepts do. Scores near "
    "chance get a low one whatever they carry, so read it beside named F1.",
    rows="split",
    takes_vectors=True,
    judges_embeddings=True,
    most_concepts=2000,
)
