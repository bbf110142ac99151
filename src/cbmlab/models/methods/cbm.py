"""The CBM of Koh et al. (2020), which learns from expert labels, in its three ways of training."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from cbmlab.models.classifiers import ClassifierOptions, ConceptClassifier, fit_concept_classifier
from cbmlab.models.extractors import filled
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head
from cbmlab.models.method import TRUTH, Bottleneck, Lesson, Method
from cbmlab.models.parts import Linear
from cbmlab.models.train_loop import descend, random_weights

if TYPE_CHECKING:
    from torch import Tensor


class CbmOptions(ClassifierOptions, SparseHeadOptions):
    pass


class JointOptions(ClassifierOptions):
    concept_weight: float = Field(default=0.01, ge=0)  # of each concept's loss, against the label's


def fit_sequential(lesson: Lesson, options: CbmOptions) -> Bottleneck:
    """The head learns from the predicted logits."""
    lesson, extractor = fit_concept_classifier(lesson, options)
    return Bottleneck(
        lesson, extractor, fit_sparse_head(extractor(lesson.features), lesson, options)
    )


def fit_independent(lesson: Lesson, options: CbmOptions) -> Bottleneck:
    """The head learns from the truth, and is then given probabilities."""
    lesson, extractor = fit_concept_classifier(lesson, options)
    labelled = replace(lesson, train=lesson.train & ~np.isnan(lesson.concepts).all(axis=1))
    if set(lesson.classes[labelled.train]) != set(lesson.classes):
        labelled = lesson  # a class without any truth still needs its row of weights
    head = fit_sparse_head(filled(lesson), labelled, options)
    return Bottleneck(lesson, replace(extractor, ending="sigmoid"), head, "probabilities")


def fit_joint(lesson: Lesson, options: JointOptions) -> Bottleneck:
    """The extractor and the head learn together, so the label's loss shapes the concepts."""
    from torch.nn.functional import cross_entropy, linear

    classifier, classes = (
        ConceptClassifier.configured(lesson, options),
        lesson.tensor(lesson.classes),
    )
    m, k = len(lesson.class_names), len(lesson.vocabulary)
    head = [lesson.parameter(random_weights(classifier.rng, m, k)), lesson.parameter(np.zeros(m))]
    share = options.concept_weight * k

    def loss(rows: "Tensor") -> "Tensor":
        logits = classifier.logits(rows)
        on_label = cross_entropy(linear(logits, *head), classes[rows])
        return (on_label + share * classifier.loss(logits, rows)) / (1 + share)

    best = descend([*head, *classifier.parameters], loss, lesson, options, tail=classifier.tail)
    return Bottleneck(*classifier.trained(best[2:]), Linear(*best[:2]))


SEQUENTIAL = Method("cbm", CbmOptions, fit_sequential, TRUTH)
INDEPENDENT = Method("cbm-independent", CbmOptions, fit_independent, TRUTH)
JOINT = Method("cbm-joint", JointOptions, fit_joint, TRUTH)
