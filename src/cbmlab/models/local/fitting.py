"""Fitting a `Readout`: where each concept is read, and how."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cbmlab.data.vocabulary import is_exhaustive
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.transfers import fetch, send
from cbmlab.errors import listing, warn
from cbmlab.locating.locator import Locator
from cbmlab.locating.training import fit_locator, warn_of_poor_pointing
from cbmlab.models.heads.bottlenecks import concept_labels
from cbmlab.models.local.attention import fit_queries
from cbmlab.models.local.readout import Pooling, Readout
from cbmlab.models.method import TrainingData
from cbmlab.names import positions
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.platt import fit_softmax_scaling
from cbmlab.solvers.ridge import Arrays, fit_ridge

if TYPE_CHECKING:
    from torch import Tensor

ATTENTION_STEPS = 300
_POOLED_BYTES = 2**30  # held at once; more sites than fit take another pass over the patches


def locator_for(data: TrainingData, encoder: PatchEncoder) -> Locator | None:
    """None without marks. It warns of regions and marks that go unused."""
    locator = None if data.marked is None else fit_locator(encoder, data.marked)
    regions = () if locator is None else locator.regions
    wanted = [concept.region or "" for concept in data.vocabulary]
    sites = positions(wanted, regions)
    if locator is not None:
        warn_of_poor_pointing(locator)
    if unmarked := dict.fromkeys(w for w, s in zip(wanted, sites, strict=True) if w and s is None):
        warn(
            f"No train image has a mark for {listing(unmarked)}, so those concepts may be read "
            "anywhere. Give marks with --regions."
        )
    elif regions and not any(wanted):
        warn(
            "No concept names a region, so the marks change nothing. Give the concept list a "
            "column 'region'."
        )
    return locator


def fit_readout(
    data: TrainingData,
    encoder: PatchEncoder,
    locator: Locator | None,
    layers: Sequence[int] = (),
    steps: int = ATTENTION_STEPS,
) -> tuple[Readout, np.ndarray]:
    """With each row's calibrated log odds, (n, k), from a readout that didn't learn from it."""
    labels = concept_labels(data)
    choices = data.vocabulary.choices
    sites, attended = _sites(data, locator, choices)
    queries = fit_queries(replace(data, concepts=labels), encoder, attended, steps)
    pooling = Pooling(tuple(sorted(set(layers))) or encoder.usual_layers, locator, queries)

    layer, values = _regress(data, encoder, pooling, sites, _targets(data, labels))
    slopes = np.empty(len(sites))
    intercepts = np.empty(len(sites))
    choice_of = np.empty(len(sites), dtype=np.int64)
    may_be_none = np.empty(len(choices), dtype=bool)
    for choice, members in enumerate(choices):
        cells = np.ix_(data.train, np.array(members))
        may_be_none[choice] = not is_exhaustive(labels[cells], least_rows=0)
        scaling = fit_softmax_scaling(values[cells], labels[cells], may_be_none[choice])
        slopes[members], intercepts[members] = scaling
        choice_of[members] = choice
    weight = (layer.weight * slopes[:, None]).astype(np.float32)
    bias = layer.bias * slopes + intercepts
    readout = Readout(pooling, sites, weight, bias, choice_of, may_be_none)
    return readout, readout.log_odds(values * slopes + intercepts)


def _sites(
    data: TrainingData, locator: Locator | None, choices: Sequence[Sequence[int]]
) -> tuple[np.ndarray, list[list[int]]]:
    """Each concept's site, as `Pooling` numbers them; and the columns that each attention reads."""
    regions = () if locator is None else locator.regions
    found = positions((concept.region or "" for concept in data.vocabulary), regions)
    sites = np.array([-1 if site is None else site for site in found])
    attended = [own for members in choices if (own := [j for j in members if sites[j] < 0])]
    for place, columns in enumerate(attended, len(regions)):
        sites[columns] = place
    return sites, attended


def _targets(data: TrainingData, labels: np.ndarray) -> np.ndarray:
    """An annotator's scores, which say more than their yes and no, scaled to run from 0 to 1."""
    targets = labels.copy()
    if data.annotations is None:
        return targets
    for column, scores in enumerate(data.concepts.T):
        no, yes = (scores[data.train & (labels[:, column] == value)] for value in (0, 1))
        if len(no) and len(yes) and yes.mean() > no.mean():
            targets[:, column] = (scores - no.mean()) / (yes.mean() - no.mean())
    return targets


def _regress(
    data: TrainingData,
    encoder: PatchEncoder,
    pooling: Pooling,
    sites: np.ndarray,
    targets: np.ndarray,
) -> tuple[Linear, np.ndarray]:
    """A layer from each concept's site to its target, and every row's held-out value, (n, k)."""
    weight = np.empty((len(sites), len(pooling.layers) * encoder.width))
    bias = np.empty(len(sites))
    values = np.empty(targets.shape)
    subjects = None if data.subjects is None else data.subjects[data.train]
    train, others = (data.tensor(np.flatnonzero(side)) for side in (data.train, ~data.train))
    arrays = Arrays(partial(send, device=data.device), fetch, _eigh)
    for site, pooled in _pooled_by_site(data, encoder, pooling, np.unique(sites)):
        columns = np.flatnonzero(sites == site)
        inputs = pooled[train].float()
        spread = inputs.std(dim=0, correction=0)
        spread = spread.where(spread >= 1e-3, np.inf)  # else it is only float16's rounding
        inputs /= spread
        ridge = fit_ridge(inputs, targets[np.ix_(data.train, columns)], subjects, arrays=arrays)
        weight[columns] = ridge.weight / fetch(spread)
        bias[columns] = ridge.bias
        values[np.ix_(data.train, columns)] = ridge.held_out
        of_others = pooled[others].float() @ data.tensor(weight[columns].T)
        values[np.ix_(~data.train, columns)] = fetch(of_others) + ridge.bias
    return Linear(weight, bias), values


def _eigh(matrix: "Tensor") -> tuple["Tensor", "Tensor"]:
    import torch

    values, vectors = torch.linalg.eigh(matrix.cpu() if matrix.is_mps else matrix)  # MPS has none
    return values, vectors.to(matrix.device)


def _pooled_by_site(
    data: TrainingData, encoder: PatchEncoder, pooling: Pooling, sites: np.ndarray
) -> Iterator[tuple[int, "Tensor"]]:
    """Each site with its (n, layers * width) features, which the next pass overwrites."""
    import torch

    shape = len(data.inputs), len(pooling.layers) * encoder.width
    room = encoder.hardware.spare_bytes(in_memory=_POOLED_BYTES)
    at_once = int(np.clip(room // (2 * np.prod(shape)), 1, len(sites)))
    held = torch.empty(at_once, *shape, dtype=torch.float16, device=data.device)
    for start in range(0, len(sites), at_once):
        some = sites[start : start + at_once]
        for rows, pooled in pooling.stream(encoder, data.inputs, some):
            held[: len(some), rows] = pooled.swapaxes(0, 1)
        yield from zip(some, held, strict=False)
