"""Taking the class out of concept scores, while keeping their order within each class."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.layers.extractor import ClassTerm, Extractor
from cbmlab.models.method import HeldOut, TrainingData
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.linear_probe import fit_class_probe

# Ridge penalty on the class's coefficients. Where class and concept are collinear, the concept
# keeps the credit.
_PENALTY = 1.0
_LEAST_VARIANCE = 1e-3  # of a direction that counts as varying, against the mean


def debiased(extractor: Extractor, data: TrainingData, held_out: HeldOut) -> Extractor:
    """`extractor` gives logits, with no activation and no exclusive groups.

    Each held-out logit is regressed on its label and on a classifier's class probabilities. The
    second part is subtracted, which a new image allows since it needs no label.
    """
    inputs = data.features.astype(np.float64)
    inputs = unit_rows(inputs) if extractor.unit_inputs else inputs
    term = extractor.class_term
    if term is None:
        classifier = fit_class_probe(inputs, data.classes, data.train)
        term = ClassTerm(classifier, np.zeros((held_out.labels.shape[1], len(classifier.bias))))
    chances = softmax(term.classifier(inputs), axis=1)
    pairs = zip(held_out.logits.T, held_out.labels.T, strict=True)
    class_parts = np.array([_class_part(logits, labels, chances) for logits, labels in pairs])
    class_parts = _where_scores_vary(class_parts, extractor(data.features))
    class_parts -= (class_parts @ chances.mean(axis=0))[:, None]  # the mean logit stays
    table = term.table - class_parts
    # After a readout there is no layer to add the term to.
    layers = extractor.layers or (Linear.without_bias(np.eye(len(table))),)
    return replace(extractor, layers=layers, class_term=replace(term, table=table))


def _class_part(logits: np.ndarray, labels: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """(classes,): what each adds to the logits of images with the same label.

    The labelled rows show what the label adds. The classes' parts then come from all the rows,
    with an unknown label taken at its probability, since those of a few rows would be noise.
    """
    present, absent = labels == 1, labels == 0
    centred = np.zeros_like(chances)
    for rows in filter(np.any, (present, absent)):
        centred[rows] = chances[rows] - chances[rows].mean(axis=0)
    rough = _ridge(centred, logits)
    if not (present.any() and absent.any()):
        return rough
    rest = logits - chances @ rough
    of_label = rest[present].mean() - rest[absent].mean()
    is_known = present | absent
    # A probability need not be right for each class, and the labelled rows show by how much.
    misses = _ridge(chances[is_known], (labels - expit(logits))[is_known])
    expected = np.where(is_known, labels, expit(logits) + chances @ misses)
    return _ridge(chances - chances.mean(axis=0), logits - of_label * expected)


def _where_scores_vary(class_parts: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """A group's scores may have a constant sum. A term added to that would be the class, bare."""
    covariance = np.atleast_2d(np.cov(scores.T))
    floor = _LEAST_VARIANCE * covariance.diagonal().mean() or 1
    return np.linalg.solve(covariance + floor * np.eye(len(covariance)), covariance @ class_parts)


def _ridge(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    gram = inputs.T @ inputs + _PENALTY * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ targets)
