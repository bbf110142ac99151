"""LaBo (Yang et al., 2023): the similarities are the concepts, under a softmax-weighted head."""

import numpy as np
import pandas as pd
from pydantic import Field

from cbmlab.data.score_tables import Scale
from cbmlab.encoders.encoder import unit_rows
from cbmlab.errors import InputError, listing
from cbmlab.models.heads.linear import fit_softmax_head
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.layers.projections import fit_linear_copy, text_directions
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.training.loop import OptimiserOptions
from cbmlab.names import name_key
from cbmlab.solvers.linear import Linear

# The original multiplies by 100 the products of embeddings that are each about 10 long.
_TEMPERATURES = {"cosines": 10_000, "logits": 100}
_PER_CLASS = 50


class LaboOptions(OptimiserOptions):
    per_class: int | None = Field(
        default=None,
        ge=1,
        description="Concepts to select for each class; 50 if they name their classes.",
    )
    discriminability: float = Field(
        default=1e7, ge=0, description="In that selection, the weight of telling classes apart."
    )
    coverage: float = Field(
        default=0.1, ge=0, description="In that selection, the weight of covering the candidates."
    )
    temperature: float | None = Field(
        default=None, gt=0, description="Multiplies the scores; 10,000 for cosines, else 100."
    )
    lr: float = Field(default=0.01, gt=0, description="The learning rate.")
    batch_size: int = Field(default=256, ge=1, description="Rows in each step.")
    epochs: int = Field(default=2000, ge=1, description="The most passes over the train rows.")
    patience: int = Field(
        default=100, ge=1, description="Validations without a gain, after which training stops."
    )


def fit(data: TrainingData, options: LaboOptions) -> FittedCBM:
    assert data.annotations is not None
    scale: Scale = "cosines" if data.annotations.scale == "cosines" else "logits"
    if (directions := text_directions(data)) is None:
        extractor = fit_linear_copy(data)
    else:
        extractor = Extractor((Linear.without_bias(directions),), unit_inputs=True)

    priors = _class_priors(data)
    if priors.any() or options.per_class:
        chosen = _selected(data, extractor, priors, options)
        data = data.keeping(chosen)
        extractor = extractor.keeping(chosen)
        priors = priors[:, chosen]
    noise = np.random.default_rng(data.seed).normal(0, np.sqrt(2 / priors.shape[1]), priors.shape)
    start = priors.astype(float) if priors.any() else noise
    temperature = options.temperature or _TEMPERATURES[scale]
    head = fit_softmax_head(extractor(data.features), data, start, temperature, options)
    return FittedCBM(data, extractor, head, scale)


def _class_priors(data: TrainingData) -> np.ndarray:
    """(classes, k): whether the concept was proposed for the class."""
    named = [set(map(name_key, concept.classes)) for concept in data.vocabulary]
    classes = [name_key(name) for name in data.class_names]
    proposed = set[str]().union(*named)
    unknown = sorted(proposed.difference(classes))
    without = [name for name in data.class_names if name_key(name) not in proposed]
    if unknown and without:  # else they are only classes that this sample lacks
        raise InputError(
            f"labo: the concept list has concepts for {listing(unknown)}, which no train row has, "
            f"and none for {listing(without)}. Spell its column 'classes' as the labels are."
        )
    return np.array([[name in proposers for proposers in named] for name in classes])


def _selected(
    data: TrainingData, extractor: Extractor, priors: np.ndarray, options: LaboOptions
) -> np.ndarray:
    """For each class, greedily, concepts that tell classes apart and that cover its candidates.

    Without priors every concept is every class's candidate. With them, one that names no class
    stays.
    """
    scores = pd.DataFrame(extractor(data.features[data.train]))
    merit = options.discriminability * _information(scores.groupby(data.classes[data.train]).mean())
    directions = unit_rows(extractor.layers[-1].weight)
    pools = priors if priors.any() else np.ones_like(priors[:1])
    chosen = pools.sum(axis=0) == 0
    for pool in map(np.flatnonzero, pools):
        likeness = directions[pool] @ directions[pool].T
        covered = np.zeros(len(pool))
        own_merit = merit[pool]
        for _ in range(min(options.per_class or _PER_CLASS, len(pool))):
            best = np.argmax(own_merit + options.coverage * np.maximum(likeness, covered).sum(1))
            chosen[pool[best]], own_merit[best] = True, -np.inf
            covered = np.maximum(covered, likeness[best])
    return np.flatnonzero(chosen)


def _information(class_means: pd.DataFrame) -> np.ndarray:
    """What each concept tells of the class. LaBo's formula needs scores above zero."""
    means = class_means.to_numpy()
    if means.min() <= 0:
        means = means - means.min() + (np.ptp(means) or 1)
    joint = means / means.sum(axis=1, keepdims=True) / len(means)
    return (joint * np.log(len(means) * joint / joint.sum(axis=0))).sum(axis=0)


METHOD = Method("labo", fit, LaboOptions, "similarity", compares_with_text=True)
