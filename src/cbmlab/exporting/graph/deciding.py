"""From features and corrections to the graph's outputs."""

from typing import TYPE_CHECKING, cast

import numpy as np
from scipy.special import logit

from cbmlab.data.kinds import Grade
from cbmlab.data.target import Target
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.exporting.graph.operations import (
    constant,
    linear,
    log_odds_within,
    log_sigmoid,
    positions,
    sigmoid,
    times,
    where,
)
from cbmlab.models.calibration.concepts import ConceptCalibration
from cbmlab.models.calibration.outliers import OutlierDetector
from cbmlab.models.calibration.thresholds import Threshold
from cbmlab.models.cbm import CBM
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.heads.linear import LinearHead
from cbmlab.models.internals import parts_of, target_of
from cbmlab.models.layers.extractor import Extractor

if TYPE_CHECKING:
    from torch import Tensor

OUTPUTS = (
    "prediction",  # a class's position, or a grade or a number
    "probabilities",  # (classes,)
    "concepts",  # (k,) probabilities, or amounts in their own units
    "scores",  # (k,) what the head reads
    "unfamiliar",
)


def decide(
    model: ConceptModel, features: "Tensor", read_out: "Tensor", corrections: "Tensor"
) -> tuple["Tensor", ...]:
    """`OUTPUTS`, as in `ConceptModel._forward`. A graph cannot raise, so it refuses with NaN."""
    import torch

    cbm = parts_of(model)
    vocabulary = model.vocabulary
    settings = _with_groups_settled(corrections, vocabulary)
    scores = _extract(cast(Extractor, cbm.concept_layer), read_out)
    scores = _corrected(cbm, vocabulary, scores, settings)
    logits = linear(cast(LinearHead, cbm.head), scores)
    if cbm.side_channel is not None:
        logits = logits + linear(cbm.side_channel, features)
    answers = (
        _prediction(logits, target_of(model), cbm.threshold),
        logits.softmax(dim=0),
        where(vocabulary.is_ordered, scores, _presence(model, scores, settings)),
        scores,
    )
    is_refused = _is_refused(corrections, vocabulary) | ~logits.sum().isfinite()
    unfamiliar = _is_unfamiliar(cast(OutlierDetector, cbm.outliers), features)
    return *(torch.where(is_refused, constant(np.nan), own) for own in answers), unfamiliar


def _extract(layer: Extractor, values: "Tensor") -> "Tensor":
    """As `Extractor.__call__`."""
    import torch

    if layer.unit_inputs:
        values = values / values.square().sum().sqrt().clamp(min=1e-12)
    logits = values
    for place, own in enumerate(layer.layers):
        logits = linear(own, logits.clamp(min=0) if place else logits)
    if (term := layer.class_term) is not None:
        logits = logits + times(term.table, linear(term.classifier, values).softmax(dim=0))
    if (groups := layer.exclusive_groups) is not None and (groups >= 0).any():
        lone = groups.max() + 1 + np.arange(len(groups))
        choices = np.where(groups >= 0, groups, lone)
        within = log_odds_within(log_sigmoid(logits), choices, np.zeros(lone[-1] + 1, dtype=bool))
        logits = where(groups >= 0, within, logits)
    scores = {
        "linear": logits,
        "sigmoid": sigmoid(logits),
        "relu": logits.clamp(min=0),
        "step": (logits > 0).double(),
    }[layer.activation]
    if layer.ends is None:
        return scores
    low, high = layer.ends
    if unread := len(low) - len(scores):
        scores = torch.cat([scores, constant(np.full(unread, np.nan))])
    return constant(low) + constant(high - low) * scores


def _with_groups_settled(corrections: "Tensor", vocabulary: Vocabulary) -> "Tensor":
    """As `settings_of`: a 1 sets the rest of its exclusive group to 0."""
    import torch

    present = (corrections == 1).double()
    return torch.where(_group_totals(present, vocabulary) > 0, present, corrections)


def _is_refused(corrections: "Tensor", vocabulary: Vocabulary) -> "Tensor":
    """As `settings_of` would: a value that its concept cannot take, or two of one group."""
    is_bounded = [not kind.is_ordered or isinstance(kind, Grade) for kind in vocabulary.kinds]
    low, high = np.where(is_bounded, vocabulary.ends, [[-np.inf], [np.inf]])
    is_outside = (corrections < constant(low)) | (corrections > constant(high))
    is_between = (corrections > 0) & (corrections < constant(~vocabulary.is_ordered))
    clashes = _group_totals((corrections == 1).double(), vocabulary) > 1
    return (is_outside | is_between | clashes).any()


def _corrected(cbm: CBM, vocabulary: Vocabulary, scores: "Tensor", settings: "Tensor") -> "Tensor":
    """As `corrected_scores`, and then the groups that were told something are made consistent."""
    import torch

    absent, present = map(constant, cbm.intervention_values)
    if cbm.is_monotone:
        absent = absent.minimum(scores)
        present = present.maximum(scores)
    told = where(vocabulary.is_ordered, settings, torch.where(settings == 1, present, absent))
    scores = torch.where(settings.isnan(), scores, told)
    if not cbm.is_correctable:
        return scores
    is_told = _group_totals((~settings.isnan()).double(), vocabulary) > 0
    return torch.where(is_told, _consistent(cbm, vocabulary, scores), scores)


def _presence(model: ConceptModel, scores: "Tensor", settings: "Tensor") -> "Tensor":
    """As `ConceptCalibration.probabilities`, for the concepts that are yes or no."""
    import torch

    cbm = parts_of(model)
    calibration = cast(ConceptCalibration, cbm.calibration)
    if model.scale == "probabilities":
        scores = scores.maximum(constant(1e-6)).minimum(constant(1 - 1e-6))
        scores = (scores / (1 - scores)).log()
    chances = sigmoid(scores * constant(calibration.slopes) + constant(calibration.intercepts))
    return _consistent(cbm, model.vocabulary, torch.where(settings.isnan(), chances, settings))


def _consistent(cbm: CBM, vocabulary: Vocabulary, chances: "Tensor") -> "Tensor":
    """As `ConceptCalibration.consistent`."""
    least = np.where(cast(ConceptCalibration, cbm.calibration).is_exhaustive, 1e-300, 1)
    return chances / _group_totals(chances, vocabulary).maximum(constant(least))


def _group_totals(values: "Tensor", vocabulary: Vocabulary) -> "Tensor":
    """(k,): the sum over each concept's exclusive group; 0 for one that has none."""
    members = np.zeros((max(1, len(vocabulary.groups)), len(vocabulary)))
    for group, columns in enumerate(vocabulary.groups.values()):
        members[group, columns] = 1
    return times(members.T, times(members, values))


def _prediction(logits: "Tensor", target: Target, threshold: Threshold | None) -> "Tensor":
    """As `Target.predicted_values`, or `thresholds.decide`."""
    import torch

    if target.is_ordered:
        centres = np.array(target.centres)
        fit = np.linalg.pinv(np.vander(centres - centres.mean(), 3))
        square, slope, _ = times(fit, logits)
        peak = constant(centres.mean()) - slope / (2 * square)
        if target.kind == "grade":
            return peak.maximum(constant(centres[0])).minimum(constant(centres[-1]))
        return peak
    if threshold is None:
        return logits.argmax(dim=0).double()
    column = target.classes.index(threshold.positive)
    others = logits[positions(np.delete(np.arange(len(logits)), column))]
    is_positive = logits[column] - others.logsumexp(dim=0) >= constant(logit(threshold.probability))
    best = others.argmax(dim=0).double()
    return torch.where(is_positive, constant(column), best + (best >= column))


def _is_unfamiliar(outliers: OutlierDetector, features: "Tensor") -> "Tensor":
    """As `OutlierDetector.is_unfamiliar`. Its fingerprints of the training images stay behind."""
    centred = features - constant(outliers.mean)
    along = times(outliers.directions, centred).square()
    rest = centred.square().sum() - along.sum()
    variances = outliers.variances
    distance = (along / constant(variances[:-1])).sum() + rest / constant(variances[-1])
    return distance > constant(outliers.limit[0])
