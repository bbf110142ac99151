"""From a few expert labels to every image's concepts: a Gaussian process for each concept."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from cbmlab.models.parts import ClassTerm, Extractor, Linear
from cbmlab.repairing.feature_space import FeatureSpace, Kernel
from cbmlab.solvers.gaussian_process import LinearProcess
from cbmlab.solvers.rows import merge_equal_rows
from cbmlab.solvers.sigmoids import fit_sigmoids

# Each concept takes the pair under which its labels are likeliest.
_KERNELS = [Kernel(share, whitened) for share in (0.5, 0.03, 8.0) for whitened in (False, True)]
_NOISES = 2.0 ** np.arange(-9, 5)
_LEAST_LABELS = 4  # with fewer, or with one value alone, the evidence cannot choose
_LABELS_FOR_A_WHOLE_GROUP = 10


@dataclass(frozen=True, eq=False)
class Correction:
    extractor: Extractor  # to calibrated logits, for an image whose class is unknown
    probabilities: (
        np.ndarray
    )  # (n, k) of the feature space's rows, given their classes and the labels
    trust: np.ndarray  # (k,) the weight of the annotator's standardised score; 0 ignores it


@dataclass(frozen=True, eq=False)
class _Fit:
    """One concept's process, on the rows that have its label."""

    rows: np.ndarray
    targets: np.ndarray  # centred
    mean: float
    process: LinearProcess
    kernel: Kernel
    noise: float


def correct(
    space: FeatureSpace, labels: np.ndarray, prior: Linear, groups: Collection[Sequence[int]]
) -> Correction:
    """`labels` is (n, k), mostly NaN. `prior` gives the annotator's logits from unit features.

    A concept without any label keeps the annotator's logits.
    """
    k = labels.shape[1]
    m = space.classes.max() + 1
    guess = _contrasted(prior, space.units, groups)
    guesses = guess(space.units)
    fits = _choose_processes(space, labels)
    trust = _trust(fits, guesses, k)

    weight = trust[:, None] * guess.weight
    bias = trust * guess.bias
    table = np.zeros((k, m))
    errors = np.zeros(labels.shape)  # how far a row's own label pulled its prediction
    for j, fit in fits.items():
        rest = fit.targets - trust[j] * guesses[fit.rows, j]
        slope, intercept, table[j] = space.unpack(fit.process.weights(rest, fit.noise), fit.kernel)
        weight[j] += slope
        bias[j] += intercept + fit.mean
        errors[fit.rows, j] = fit.process.left_out_residuals(rest, fit.noise)
        errors[fit.rows, j] -= fit.process.residuals(rest, fit.noise)

    whole = [list(members) for members in groups if _is_whole(labels[:, members])]
    for members in whole:  # exactly one is true, so the predictions must sum to 1
        for part in (weight, table, errors.T, bias):
            part[members] -= part[members].mean(axis=0)
        bias[members] += 1 / len(members)
    values = Linear(weight, bias)(space.units) + table.T[space.classes]
    answered = ~np.isnan(labels).all(axis=1)
    slopes, intercepts = fit_sigmoids((values - errors)[answered], labels[answered])

    unlabelled = [j for j in range(k) if j not in fits]
    weight[unlabelled], bias[unlabelled] = prior.weight[unlabelled], prior.bias[unlabelled]
    values[:, unlabelled] = prior(space.units)[:, unlabelled]
    slopes[unlabelled], intercepts[unlabelled] = 1, 0
    term = ClassTerm(space.classifier, table) if fits else None
    exclusive_groups = np.full(k, -1)
    for number, members in enumerate(whole):
        exclusive_groups[members] = number
    extractor = Extractor(
        (Linear(weight, bias),), True, class_term=term, exclusive_groups=exclusive_groups
    )
    chances = _consistent(expit(values * slopes + intercepts), labels, groups, whole)
    return Correction(extractor.rescaled(slopes, intercepts), chances, trust)


def _contrasted(prior: Linear, units: np.ndarray, groups: Collection[Sequence[int]]) -> Linear:
    """Standardised scores, less their group's mean, which holds what the prompts share."""
    weight = prior.weight / (units @ prior.weight.T).std(axis=0).clip(min=1e-12)[:, None]
    for members in (list(members) for members in groups if len(members) > 1):
        weight[members] -= weight[members].mean(axis=0)
    scores = units @ weight.T
    spread = np.where(scores.std(axis=0) > 1e-9, scores.std(axis=0), np.inf)
    return Linear(weight / spread[:, None], -scores.mean(axis=0) / spread)


def _choose_processes(space: FeatureSpace, labels: np.ndarray) -> dict[int, _Fit]:
    """By concept. Those that are labelled on the same rows share their decompositions."""
    known = ~np.isnan(labels)
    fits = {}
    firsts, patterns = merge_equal_rows(known.T.astype(float))
    for pattern, first in enumerate(firsts):
        if not len(rows := np.flatnonzero(known[:, first])):
            continue
        processes = [LinearProcess(space.design(rows, kernel)) for kernel in _KERNELS]
        for j in np.flatnonzero(patterns == pattern).tolist():
            targets = labels[rows, j] - (mean := labels[rows, j].mean())
            best = 0
            noise = int(np.searchsorted(_NOISES, 1))
            if len(rows) >= _LEAST_LABELS and targets.any():
                neg_log_evidence = np.array(
                    [process.neg_log_evidence(targets, _NOISES) for process in processes]
                )
                best, noise = divmod(int(neg_log_evidence.argmin()), len(_NOISES))
            fits[j] = _Fit(rows, targets, mean, processes[best], _KERNELS[best], _NOISES[noise])
    # With a few yeses, a real concept looks like noise, so none counts as noisier than the median.
    most = float(np.median([fit.noise for fit in fits.values()] or [1]))
    return {j: replace(fit, noise=min(fit.noise, most)) for j, fit in fits.items()}


def _trust(fits: dict[int, _Fit], guesses: np.ndarray, k: int) -> np.ndarray:
    """Each concept's slope on its guess, drawn towards the slope of all, and never negative."""
    slopes = np.zeros(k)
    doubts = np.full(k, np.inf)
    for j, fit in fits.items():
        guess = guesses[fit.rows, j]
        weighted = fit.process.residuals(guess, fit.noise)
        if len(guess) >= _LEAST_LABELS and fit.targets.any() and (size := weighted @ guess) > 1e-12:
            slopes[j] = weighted @ fit.targets / size
            rest = fit.targets - slopes[j] * guess
            doubts[j] = max(rest @ fit.process.residuals(rest, fit.noise) / len(rest) / size, 1e-8)
    if not (tested := np.isfinite(doubts)).any():
        return np.full(k, 0.01)  # nothing speaks for or against it, so it only breaks ties
    usual = np.average(slopes, weights=1 / (doubts + np.median(doubts[tested])))
    spread = max(np.mean(((slopes - usual) ** 2 - doubts)[tested]), usual**2 / 4)
    return (usual + (slopes - usual) * spread / (spread + doubts)).clip(min=0)


def _is_whole(labels: np.ndarray) -> bool:
    """Whether the labels show a group of which one member is always true."""
    sums = labels.sum(axis=1)[~np.isnan(labels).any(axis=1)]
    return (
        labels.shape[1] > 1 and len(sums) >= _LABELS_FOR_A_WHOLE_GROUP and bool((sums == 1).all())
    )


def _consistent(
    chances: np.ndarray,
    labels: np.ndarray,
    groups: Collection[Sequence[int]],
    whole: Collection[Sequence[int]],
) -> np.ndarray:
    """The labels where there are any, and a group's chances summing to 1 at most."""
    chances = np.where(np.isnan(labels), chances, labels)
    for members in map(list, groups):
        total = chances[:, members].sum(axis=1, keepdims=True)
        chances[:, members] /= total.clip(min=1e-12 if members in whole else 1)
    return chances
