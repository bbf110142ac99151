"""DIS: whether each score serves one true concept, from the DCI framework."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import entropy

from cbmlab.data import arrays
from cbmlab.data.levels import as_yes_no_questions, mean_by_concept
from cbmlab.errors import InputError
from cbmlab.metrics import base
from cbmlab.metrics.base import Metric, Result
from cbmlab.metrics.published.probes import fitted
from cbmlab.metrics.reuse import reused
from cbmlab.solvers.boosting import Boosted, boost


@dataclass(frozen=True, eq=False, kw_only=True)
class DCI(Result):
    """What `metrics.dci` returns: a `Result`, whose value is the disentanglement.

    Attributes
    ----------
    importance : (scores, concepts); NaN for a concept with a single true value
    completeness : whether each concept is read from one score
    informativeness : the probes' mean held-out accuracy

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> cbmlab.metrics.dci(truth, truth, np.arange(200) < 140).informativeness
    1.0
    """

    importance: np.ndarray
    completeness: float
    informativeness: float


@base.matching_rows
def dci(scores: Any, truth: Any, train: Any, *, probe: Any = None) -> DCI:
    """Disentanglement (Eastwood and Williams, 2018): 1 if each score matters to one concept.

    A probe predicts each true concept from all scores. A score's disentanglement is one minus the
    entropy of its importances; the value is their mean, weighted by total importance.

    Parameters
    ----------
    scores : (n, any number of scores)
    truth : (n, k) of 0 and 1, grades or numbers, with NaN for unknown
    train : (n,) mask of the rows to fit on; the others give the informativeness
    probe : a scikit-learn classifier with `feature_importances_` or `coef_`, in place of a fast
        default `GradientBoostingClassifier`

    Returns
    -------
    DCI

    Raises
    ------
    InputError : if shapes or names don't fit

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> round(cbmlab.metrics.dci(truth, truth, np.arange(200) < 140).value, 2)
    1.0
    """
    scores, truth, _ = base.checked(scores, truth, paired=False, amounts=True)
    if scores.ndim != 2:
        raise InputError(f"DIS needs one number for each score, not the shape {scores.shape}.")
    rows = ~(np.isnan(truth).all(axis=1) | np.isnan(scores).all(axis=1))
    scores = scores[rows]
    truth = truth[rows]
    train = arrays.as_mask(train, len(rows))[rows]
    usable = base.varies(truth[train])
    importance = np.full((scores.shape[1], truth.shape[1]), np.nan)
    reason = base.too_few_rows(train, ~train)
    if not reason and usable.sum() < 2:
        reason = "needs two concepts that have both true values"
    if reason:
        return DCI(
            np.nan, 0, reason, importance=importance, completeness=np.nan, informativeness=np.nan
        )

    targets, concepts = as_yes_no_questions(truth[:, usable])
    is_askable = base.varies(targets[train])
    targets = targets[:, is_askable]
    asked, concepts = np.unique(concepts[is_askable], return_inverse=True)
    usable = np.flatnonzero(usable)[asked]
    probes = _fit_probes(arrays.filled_with_median(scores), targets, train, probe=probe)
    used = mean_by_concept(probes.importance, concepts)
    importance[:, usable] = used
    held_out = targets[~train]
    accuracy = base.share((probes.predictions == held_out).sum(0), (~np.isnan(held_out)).sum(0))
    complete = _concentration(used.T)
    informative = base.mean_of_defined(mean_by_concept(accuracy, concepts))
    return DCI(
        _concentration(used),
        len(truth),
        importance=importance,
        completeness=complete,
        informativeness=informative,
        details={"completeness": complete, "informativeness": informative},
    )


def _concentration(importance: np.ndarray) -> float:
    """1 if each row has a single entry, 0 if every row is flat or nothing matters."""
    if importance.shape[1] < 2:
        return np.nan
    spread = entropy(importance + 1e-11, base=importance.shape[1], axis=1)
    weight = importance.sum(axis=1)
    return float((1 - spread) @ weight / weight.sum()) if weight.any() else 0.0


@reused
def _fit_probes(scores: np.ndarray, targets: np.ndarray, train: np.ndarray, probe: Any) -> Boosted:
    if probe is None:
        return boost(scores, targets, train)
    importance, predictions = [], []
    for target in targets.T:
        rows = train & ~np.isnan(target)
        model = fitted(probe, scores[rows], target[rows].astype(int))
        found = getattr(model, "feature_importances_", getattr(model, "coef_", None))
        if found is None:
            raise InputError(
                f"DIS needs a probe with feature_importances_ or coef_, not {probe!r}."
            )
        importance.append(np.abs(found).ravel() / (np.abs(found).sum() or 1))
        predictions.append(model.predict(scores[~train]) >= 0.5)
    return Boosted(np.column_stack(importance), np.column_stack(predictions))


METRIC = Metric(
    "dis",
    dci,
    "higher",
    label="DIS",
    reading="Whether each score is used to read one true concept only. Even perfect scores stay "
    "under 1 where true concepts duplicate each other.",
    rows=0.7,
    needs_pairs=False,
    most_concepts=2000,
)
