"""`local-cbm` and `local-vlm`, which read each concept at its region."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, PositiveInt

from cbmlab.data.vocabulary import is_exhaustive
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.errors import listing, warn
from cbmlab.locating.locator import Locator
from cbmlab.locating.training import fit_locator, warn_of_poor_pointing
from cbmlab.models.featurisers.base import Need
from cbmlab.models.heads.bottlenecks import concept_labels
from cbmlab.models.heads.linear import SparseHeadOptions, fit_sparse_head
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.local.attention import fit_queries
from cbmlab.models.local.readout import Pooling, Readout
from cbmlab.models.method import TRUTH, FittedCBM, Method, TrainingData
from cbmlab.names import positions
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.platt import fit_softmax_scaling
from cbmlab.solvers.ridge import fit_ridge

_POOLED_BYTES = 2**30  # held at once; more sites than fit take another pass over the cache


def _as_numbers(given: object) -> object:
    if isinstance(given, str):
        return given.split(",")
    return (given,) if isinstance(given, int) else given


class LocalOptions(SparseHeadOptions):
    layers: Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_numbers)] = Field(
        default=(),
        description="The layers to read, such as 6,12; else the last of each quarter. "
        "Early ones are more local, and late ones know the class better.",
    )
    steps: int = Field(
        default=300, ge=1, description="The most steps of learning attention, 32 images each."
    )
    lam: float = Field(
        default=1e-3,
        ge=0,
        description="The head's l1 penalty; more gives fewer concepts for each class.",
    )
    alpha: float = Field(
        default=0.02, gt=0, le=1, description="The l1 share of the head's penalty."
    )


def fit(data: TrainingData, options: LocalOptions) -> FittedCBM:
    """The head and the calibration learn from scores that were held out, as new images' are."""
    encoder = data.encoder
    assert isinstance(encoder, PatchEncoder)
    encoder.check_layers(options.layers)
    labels = concept_labels(data)
    choices = _choices(data)
    locator = _locator(data, encoder)
    sites, attended = _sites(data, locator, choices)
    queries = fit_queries(replace(data, concepts=labels), encoder, attended, options.steps)
    pooling = Pooling(tuple(sorted(set(options.layers))) or encoder.usual_layers, locator, queries)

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

    data = replace(data, features=readout.log_odds(values * slopes + intercepts))
    head = fit_sparse_head(data.features, data, options)
    return FittedCBM(data, Extractor(()), head, is_calibrated=True, readout=readout)


def _choices(data: TrainingData) -> list[list[int]]:
    """The columns of each exclusive group, and of each lone concept."""
    groups = list(data.vocabulary.groups.values())
    return groups + [[j] for j, concept in enumerate(data.vocabulary) if concept.group is None]


def _locator(data: TrainingData, encoder: PatchEncoder) -> Locator | None:
    if data.marked is None:
        return None
    locator = fit_locator(encoder, data.marked)
    warn_of_poor_pointing(locator)
    return locator


def _sites(
    data: TrainingData, locator: Locator | None, choices: Sequence[Sequence[int]]
) -> tuple[np.ndarray, list[list[int]]]:
    """Each concept's site, as `Pooling` numbers them; and the columns that each attention reads."""
    regions = () if locator is None else locator.regions
    wanted = [concept.region or "" for concept in data.vocabulary]
    sites = np.array([-1 if site is None else site for site in positions(wanted, regions)])
    if unmarked := dict.fromkeys(w for w, s in zip(wanted, sites, strict=True) if w and s < 0):
        warn(
            f"No train image has a mark for {listing(unmarked)}, so those concepts are read by "
            "attention, which may look anywhere. Give marks with --regions."
        )
    elif regions and (sites < 0).all():
        warn(
            "No concept names a region, so the marks change nothing. Give the concept list a "
            "column 'region'."
        )
    attended = [own for members in choices if (own := [j for j in members if sites[j] < 0])]
    for place, columns in enumerate(attended, len(regions)):
        sites[columns] = place
    return sites, attended


def _targets(data: TrainingData, labels: np.ndarray) -> np.ndarray:
    """An annotator's scores, which say more than their yes and no, scaled to run from 0 to 1."""
    targets = labels.copy()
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
    for site, pooled in _pooled_by_site(data, encoder, pooling, np.unique(sites)):
        columns = np.flatnonzero(sites == site)
        inputs = pooled[data.train].astype(np.float32)
        spread = inputs.std(axis=0)
        spread[spread < 1e-3] = np.inf  # float16's rounding, and nothing of the image
        inputs /= spread
        ridge = fit_ridge(inputs, targets[np.ix_(data.train, columns)], subjects)
        weight[columns] = ridge.weight / spread
        bias[columns] = ridge.bias
        values[np.ix_(data.train, columns)] = ridge.held_out
        values[np.ix_(~data.train, columns)] = pooled[~data.train] @ weight[columns].T + ridge.bias
    return Linear(weight, bias), values


def _pooled_by_site(
    data: TrainingData, encoder: PatchEncoder, pooling: Pooling, sites: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each site with its (n, layers * width) features, which the next pass overwrites."""
    shape = len(data.inputs), len(pooling.layers) * encoder.width
    at_once = int(np.clip(_POOLED_BYTES // (2 * np.prod(shape)), 1, len(sites)))
    held = np.empty((at_once, *shape), dtype=np.float16)
    for start in range(0, len(sites), at_once):
        some = sites[start : start + at_once]
        for rows, pooled in pooling.stream(encoder, data.inputs, some):
            held[: len(some), rows] = pooled.swapaxes(0, 1)
        yield from zip(some, held, strict=False)


CBM = Method("local-cbm", fit, LocalOptions, TRUTH, needs=(Need.PATCHES,))
VLM = Method("local-vlm", fit, LocalOptions, "crops", needs=(Need.PATCHES,))
