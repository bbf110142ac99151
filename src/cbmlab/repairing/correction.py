"""From a few expert labels to every image's concepts: a Gaussian process for each concept."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from cbmlab.data.vocabulary import is_exhaustive
from cbmlab.models.layers.extractor import ClassTerm, Extractor
from cbmlab.models.method import HeldOut
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.repairing.processes import LEAST_LABELS, Choice, ConceptProcess, fit_processes
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.platt import fit_sigmoids

_LABELS_FOR_A_WHOLE_GROUP = 10

_REPEATS_TO_CHOOSE_A_PART = 10  # labelled images beyond the first of each class


@dataclass(frozen=True, eq=False)
class Correction:
    extractor: Extractor  # to calibrated logits, for an image whose class is unknown
    probabilities: np.ndarray  # (n, k) of the space's rows, given their classes and the labels
    trust: np.ndarray  # (k,) the weight of the annotator's standardised score; 0 ignores it
    held_out: HeldOut  # before a group's chances are made to sum to 1


def correct(
    space: FeatureSpace,
    labels: np.ndarray,
    prior: Linear,
    groups: Collection[Sequence[int]],
    sites: Mapping[int, int] | None = None,
    is_local: bool = False,
) -> Correction:
    """`labels` is (n, k), mostly NaN. `prior` gives the annotator's logits from the space's inputs.

    A concept without any label keeps those. One that `sites` places is read only at that site,
    beside the class and the annotator's score, or if `is_local` without them.
    """
    k = labels.shape[1]
    sites = sites or {}
    answered = np.flatnonzero(~np.isnan(labels).all(axis=1))
    coordinates = space.coordinates(answered)
    guess = _contrasted(prior, space.inputs, groups)
    guesses = guess(space.inputs[answered])
    # With one image of each class, some part would fit any concept by luck.
    repeats = len(answered) - len(np.unique(space.classes[answered]))
    choices = _choices(space, k, groups, sites, is_local, repeats >= _REPEATS_TO_CHOOSE_A_PART)
    fits = fit_processes(space, coordinates, labels[answered], choices)
    trust = _trust(fits, guesses, k)
    if is_local:
        trust[list(sites)] = 0

    weight = trust[:, None] * guess.weight
    bias = trust * guess.bias
    table = np.zeros((k, space.classes.max() + 1))
    errors = np.zeros(labels.shape)  # how far a row's own label pulled its prediction
    for j, fit in fits.items():
        rest = fit.targets - trust[j] * guesses[fit.rows, j]
        slope, intercept, table[j] = space.unpack(fit.weights(rest, space, coordinates[fit.rows]))
        weight[j] += slope
        bias[j] += intercept + fit.mean
        errors[answered[fit.rows], j] = fit.left_out_residuals(rest) - fit.residuals(rest)

    whole = [
        list(members)
        for members in groups
        if is_exhaustive(labels[:, members], least_rows=_LABELS_FOR_A_WHOLE_GROUP, exactly_one=True)
    ]
    for members in whole:  # exactly one is true, so the predictions must sum to 1
        for part in (weight, table, errors.T, bias):
            part[members] -= part[members].mean(axis=0)
        bias[members] += 1 / len(members)
    values = Linear(weight, bias)(space.inputs) + table.T[space.classes]
    slopes, intercepts = fit_sigmoids((values - errors)[answered], labels[answered])

    unlabelled = [j for j in range(k) if j not in fits]
    weight[unlabelled] = prior.weight[unlabelled]
    bias[unlabelled] = prior.bias[unlabelled]
    values[:, unlabelled] = prior(space.inputs)[:, unlabelled]
    slopes[unlabelled] = 1
    intercepts[unlabelled] = 0
    term = ClassTerm(space.classifier, table) if table.any() else None
    extractor = Extractor((Linear(weight, bias),), space.unit_inputs, class_term=term)
    extractor = extractor.rescaled(slopes, intercepts)
    held_out = HeldOut(extractor(space.features) - errors * slopes, labels)
    exclusive_groups = np.full(k, -1)
    for number, members in enumerate(whole):
        exclusive_groups[members] = number
    chances = _consistent(expit(values * slopes + intercepts), labels, groups, whole)
    extractor = replace(extractor, exclusive_groups=exclusive_groups)
    return Correction(extractor, chances, trust, held_out)


def _choices(
    space: FeatureSpace,
    k: int,
    groups: Collection[Sequence[int]],
    sites: Mapping[int, int],
    is_local: bool,
    by_part: bool,
) -> list[Choice]:
    """A group's members are about one thing, so those with one site choose together."""
    group_of = {j: members[0] for members in groups for j in members}
    together: dict[tuple[int, int | None], list[int]] = {}
    for j in range(k):
        together.setdefault((group_of.get(j, j), sites.get(j)), []).append(j)
    return [
        (own, space.kernels(site, not is_local, by_part)) for (_, site), own in together.items()
    ]


def _contrasted(prior: Linear, units: np.ndarray, groups: Collection[Sequence[int]]) -> Linear:
    """Standardised scores, less their group's mean, which holds what the prompts share."""
    weight = prior.weight / (units @ prior.weight.T).std(axis=0).clip(min=1e-12)[:, None]
    for members in (list(members) for members in groups if len(members) > 1):
        weight[members] -= weight[members].mean(axis=0)
    scores = units @ weight.T
    spread = np.where(scores.std(axis=0) > 1e-9, scores.std(axis=0), np.inf)
    return Linear(weight / spread[:, None], -scores.mean(axis=0) / spread)


def _trust(fits: dict[int, ConceptProcess], guesses: np.ndarray, k: int) -> np.ndarray:
    """Each concept's slope on its guess, drawn towards the slope of all, and never negative."""
    slopes = np.zeros(k)
    doubts = np.full(k, np.inf)
    for j, fit in fits.items():
        guess = guesses[fit.rows, j]
        weighted = fit.residuals(guess)
        if len(guess) >= LEAST_LABELS and fit.targets.any() and (size := weighted @ guess) > 1e-12:
            slopes[j] = weighted @ fit.targets / size
            rest = fit.targets - slopes[j] * guess
            doubts[j] = max(rest @ fit.residuals(rest) / len(rest) / size, 1e-8)
    if not (tested := np.isfinite(doubts)).any():
        return np.full(k, 0.01)  # nothing speaks for or against it, so it only breaks ties
    usual = np.average(slopes, weights=1 / (doubts + np.median(doubts[tested])))
    spread = max(np.mean(((slopes - usual) ** 2 - doubts)[tested]), usual**2 / 4)
    return (usual + (slopes - usual) * spread / (spread + doubts)).clip(min=0)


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
