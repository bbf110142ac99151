"""OIS: whether a score says more, or less, about other concepts than its own truth does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cbmlab.data import arrays
from cbmlab.data.levels import as_yes_no_questions, mean_by_concept
from cbmlab.data.splits import deal_folds
from cbmlab.metrics import base
from cbmlab.metrics.auc import rank_concept, relative_ranks
from cbmlab.metrics.base import Metric, Result
from cbmlab.metrics.published.probes import confidence, fitted
from cbmlab.metrics.reuse import reused
from cbmlab.solvers.runtime import in_threads

_BINS, _FOLDS, _HIDDEN_UNITS = 8, 5, 32
_NEVER_SCORED = -1


@dataclass(frozen=True, eq=False, kw_only=True)
class Impurity(Result):
    """What `metrics.ois` returns: a `Result`, with the two matrices that it compares.

    Attributes
    ----------
    purity : (k, k) held-out AUC for concept j from score i alone; NaN if undefined
    oracle : (k, k) the same from the truth of i

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> cbmlab.metrics.ois(truth, truth).purity.diagonal()
    array([1., 1., 1.])
    """

    purity: np.ndarray
    oracle: np.ndarray


@base.matching_rows
def ois(
    scores: Any,
    truth: Any,
    train: Any = None,
    *,
    probe: Any = None,
    subjects: Any = None,
    seed: int = 0,
) -> Impurity:
    """The Oracle Impurity Score (Espinosa Zarlenga et al., 2023): 2 |purity - oracle| / k.

    0 is pure. Sampling noise alone lifts it, so compare it with leak-free scores on equal rows.

    Parameters
    ----------
    scores : (n, k) or (n, k, d)
    truth : (n, k) of 0 and 1, grades or numbers, with NaN for unknown
    train : (n,) mask of the rows to fit on; without it, five folds score every row once
    probe : a scikit-learn classifier, in place of the concept's smoothed rate in eight quantile
        bins of the score (for vectors, ridge regression with 32 random ReLU features added)
    subjects, seed : decide the folds, keeping each subject's rows in one

    Returns
    -------
    Impurity

    Raises
    ------
    InputError : if shapes or names don't fit

    Examples
    --------
    >>> truth = np.random.default_rng(0).integers(2, size=(200, 3))
    >>> cbmlab.metrics.ois(truth, truth).value
    0.0
    """
    scores, truth, _ = base.checked(scores, truth, amounts=True)
    n, k = truth.shape
    rows = ~np.isnan(truth).all(axis=1)
    if train is not None:
        folds = np.where(arrays.as_mask(train, n)[rows], _NEVER_SCORED, 0)
        reason = base.too_few_rows(folds < 0, folds == 0)
    else:
        units = None if subjects is None else arrays.as_names(subjects, n, "subjects")[rows]
        folds = deal_folds(np.zeros(rows.sum()), _FOLDS, units, seed)
        reason = base.too_few_rows(folds > 0, folds >= 0)

    purity, oracle = np.full((2, k, k), np.nan)
    usable = base.varies(truth)
    if not reason and usable.any():
        scores, truth = (own[rows].compress(usable, axis=1) for own in (scores, truth))
        # Both probes of a cell see the same rows, so that their noise cancels.
        unknown = np.isnan(truth) | base.unknown_scores(scores)
        scores[unknown] = np.nan
        cells = np.ix_(usable, usable)
        questions, concepts = as_yes_no_questions(truth)
        for matrix, inputs in ((purity, scores), (oracle, np.where(unknown, np.nan, truth))):
            aucs = _auc_matrix(inputs, questions, folds, probe=probe)
            matrix[cells] = mean_by_concept(aucs, concepts)
        if probe is not None:  # as in the original, whose network can fail to copy its input
            np.fill_diagonal(oracle, np.where(np.isnan(oracle.diagonal()), np.nan, 1))
    value = 2 * np.sqrt(base.mean_of_defined((purity - oracle) ** 2))
    if np.isnan(value):
        reason = reason or "needs a concept with both true values among the scored rows"
    return Impurity(float(value), 0 if reason else len(folds), reason, purity=purity, oracle=oracle)


@reused
def _auc_matrix(inputs: np.ndarray, truth: np.ndarray, folds: np.ndarray, probe: Any) -> np.ndarray:
    """Pairs are compared within a fold only: each fold's probe has a scale of its own."""
    columns = np.moveaxis(inputs, 1, 0).copy()
    if probe is None and inputs.ndim == 2:
        outcomes = np.hstack([truth == 1, truth == 0]).astype(np.float32)
        return np.array(list(in_threads(lambda x: _binned_aucs(x, outcomes, folds), columns)))
    return np.array([_probed_aucs(x.reshape(len(x), -1), truth, folds, probe) for x in columns])


def _binned_aucs(score: np.ndarray, outcomes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Every concept's AUC from one score, all from one table of counts."""
    known = ~np.isnan(score)
    bins = np.zeros(len(score), dtype=int)
    bins[known] = relative_ranks(score[known]) * _BINS
    cells = (folds + 1) * _BINS + bins
    shape = ((folds.max() + 2) * _BINS, len(score))
    members = sparse.csc_array((known.astype(np.float32), cells, np.arange(len(score) + 1)), shape)
    counts = (members @ outcomes).reshape(-1, _BINS, 2, outcomes.shape[1] // 2)
    counts = counts[:, np.flatnonzero(np.bincount(bins))]  # a yes/no score fills two
    yes, no = np.moveaxis(counts, 2, 0).astype(float, order="C")  # each (fold, bin, concept)
    fit_yes = yes.sum(axis=0) - yes[1:]
    fit = fit_yes + (no.sum(axis=0) - no[1:])
    prior = fit_yes.sum(axis=1) / fit.sum(axis=1).clip(min=1)
    rate = ((fit_yes + prior[:, None]) / (fit + 1)).round(12)
    yes, no = yes[1:], no[1:]
    pairs = (yes.sum(axis=1) * no.sum(axis=1)).sum(axis=0)
    lead = np.zeros(len(pairs))  # of the pairs in the right order over those in the wrong one
    for gap in range(1, rate.shape[1]):
        signs = np.sign(rate[:, gap:] - rate[:, :-gap])
        lead += np.einsum("fak,fak,fak->k", signs, yes[:, gap:], no[:, :-gap])
        lead -= np.einsum("fak,fak,fak->k", signs, yes[:, :-gap], no[:, gap:])
    return base.share((pairs + lead) / 2, pairs)


def _probed_aucs(
    inputs: np.ndarray, truth: np.ndarray, folds: np.ndarray, probe: Any
) -> np.ndarray:
    known = ~np.isnan(inputs).any(axis=1)
    wins, pairs = np.zeros((2, truth.shape[1]))
    for fold in range(folds.max() + 1):
        fit, scored = known & (folds != fold), known & (folds == fold)
        if not (fit.any() and scored.any()):
            continue
        if probe is None:
            guesses = _random_feature_ridge(inputs[fit], truth[fit], inputs[scored])
        else:
            guesses = np.zeros(truth[scored].shape)
            for concept in np.flatnonzero(base.varies(truth[fit])).tolist():
                rows = fit & ~np.isnan(truth[:, concept])
                model = fitted(probe, inputs[rows], truth[rows, concept].astype(int))
                guesses[:, concept] = confidence(model, inputs[scored])
        for concept, ranking in enumerate(map(rank_concept, guesses.T, truth[scored].T)):
            if count := ranking.positives * ranking.negatives:
                wins[concept] += ranking.auc * count
                pairs[concept] += count
    return base.share(wins, pairs)


def _random_feature_ridge(fit: np.ndarray, truth: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """A closed-form stand-in for the original's network, for all concepts at once."""
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import StandardScaler

    rng = np.random.default_rng(0)
    width = fit.shape[1]
    weights = rng.normal(0, width**-0.5, (width, _HIDDEN_UNITS))
    bias = rng.normal(size=_HIDDEN_UNITS)
    scaler = StandardScaler().fit(fit)

    def expand(vectors: np.ndarray) -> np.ndarray:
        plain = scaler.transform(vectors)
        return np.hstack([plain, (plain @ weights + bias).clip(min=0)])

    known = ~np.isnan(truth)
    targets = np.where(known, truth, np.nansum(truth, axis=0) / known.sum(axis=0).clip(min=1))
    guesses = Ridge(alpha=10).fit(expand(fit), targets).predict(expand(scored))
    return guesses.reshape(len(scored), -1).round(9)


METRIC = Metric(
    "ois",
    ois,
    "lower",
    label="OIS",
    reading="How far each score's knowledge of the other concepts strays from what its own truth "
    "would give. Few test rows alone lift it, so read it against leak-free.",
    rows="test",
    takes_vectors=True,
    judges_embeddings=True,
    most_concepts=5000,
)
