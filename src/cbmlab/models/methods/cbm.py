"""The CBM of Koh et al. (2020), which learns from expert labels, in its three ways of training."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from cbmlab.models.heads.linear import (
    LinearHead,
    SignOptions,
    SparseHeadOptions,
    allowed_signs,
    fit_sparse_head,
)
from cbmlab.models.layers.classifiers import (
    ClassifierOptions,
    ConceptClassifier,
    fit_concept_classifier,
)
from cbmlab.models.layers.projections import filled
from cbmlab.models.method import TRUTH, FittedCBM, Method, TrainingData
from cbmlab.models.training.loop import as_array, random_weights, train_loop

if TYPE_CHECKING:
    from torch import Tensor


class CbmOptions(ClassifierOptions, SparseHeadOptions):
    pass


class JointOptions(ClassifierOptions, SignOptions):
    concept_weight: float = Field(
        default=0.01, ge=0, description="Of each concept's loss, against the label's."
    )


def fit_sequential(data: TrainingData, options: CbmOptions) -> FittedCBM:
    """The head learns from the predicted logits."""
    data, extractor = fit_concept_classifier(data, options)
    return FittedCBM(data, extractor, fit_sparse_head(extractor(data.features), data, options))


def fit_independent(data: TrainingData, options: CbmOptions) -> FittedCBM:
    """The head learns from the truth, and is then given probabilities."""
    data, extractor = fit_concept_classifier(data, options)
    labelled = replace(data, train=data.train & ~np.isnan(data.concepts).all(axis=1))
    if set(data.classes[labelled.train]) != set(data.classes):
        labelled = data  # a class without any truth still needs its row of weights
    head = fit_sparse_head(filled(data), labelled, options)
    return FittedCBM(data, replace(extractor, activation="sigmoid"), head, "probabilities")


def fit_joint(data: TrainingData, options: JointOptions) -> FittedCBM:
    """The extractor and the head learn together, so the label's loss shapes the concepts."""
    from torch.nn import functional

    classifier = ConceptClassifier.configured(data, options)
    classes = data.tensor(data.classes)
    m = len(data.class_names)
    k = len(data.vocabulary)
    head = [data.parameter(random_weights(classifier.rng, m, k)), data.parameter(np.zeros(m))]
    share = options.concept_weight * k

    signs = allowed_signs(data, options)
    allowed = data.tensor(np.zeros((m, k)) if signs is None else signs)

    def signed(weight: "Tensor") -> "Tensor":
        return weight.where(allowed == 0, allowed * weight.abs())

    def loss(rows: "Tensor") -> "Tensor":
        logits = classifier.logits(rows)
        outputs = functional.linear(logits, signed(head[0]), head[1])
        on_label = data.target.loss(functional, outputs, classes[rows])
        return (on_label + share * classifier.loss(logits, rows)) / (1 + share)

    best = train_loop([*head, *classifier.parameters], loss, data, options, tuner=classifier.tuner)
    weight = as_array(signed(data.tensor(best[0])))
    return FittedCBM(*classifier.trained(best[2:]), LinearHead(weight, best[1]))


SEQUENTIAL = Method("cbm", fit_sequential, CbmOptions, TRUTH, takes_amounts=True)
INDEPENDENT = Method("cbm-independent", fit_independent, CbmOptions, TRUTH, takes_amounts=True)
JOINT = Method("cbm-joint", fit_joint, JointOptions, TRUTH, takes_amounts=True)
