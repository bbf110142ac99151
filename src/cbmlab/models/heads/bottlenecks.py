"""What a head is allowed to read: logits, with or without the class, probabilities, or 0 and 1."""

from dataclasses import replace
from typing import Literal, cast

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from cbmlab.data.kinds import YES_NO
from cbmlab.errors import unknown_name
from cbmlab.models.heads.linear import SparseHeadOptions, fit_residual, fit_sparse_head
from cbmlab.models.layers.debiasing import debiased
from cbmlab.models.layers.extractor import Activation, Extractor
from cbmlab.models.method import FittedCBM, HeldOut, TrainingData
from cbmlab.models.training.yes_no import YesNoOptions, yes_no
from cbmlab.solvers.platt import fit_sigmoids

_ROWS_A_CLASS = 20
BottleneckKind = Literal["logits", "debiased", "probabilities", "hard"]
ACTIVATIONS: dict[BottleneckKind, Activation] = {
    "logits": "linear",
    "debiased": "linear",
    "probabilities": "sigmoid",
    "hard": "step",
}


def check_bottleneck(kind: str | None) -> None:
    if kind is not None and kind not in ACTIVATIONS:
        raise unknown_name("bottleneck", kind, ACTIVATIONS)


def with_bottleneck(
    fitted: FittedCBM, kind: BottleneckKind | None, options: SparseHeadOptions
) -> FittedCBM:
    """The same extractor on another scale, under a new sparse head."""
    if fitted.data.has_amounts:
        kind = "probabilities"
        options = options.model_copy(update={"signs": True})  # or a higher grade could reassure
    if kind is None or kind == fitted.scale:
        return fitted
    data = fitted.data
    extractor = replace(cast(Extractor, fitted.concept_layer), activation=ACTIVATIONS[kind])
    knows_0_and_1 = fitted.scale == "probabilities" and not fitted.is_correctable
    if kind == "hard" and knows_0_and_1:
        return replace(fitted, concept_layer=extractor, scale="hard")
    if not fitted.is_calibrated:
        extractor = extractor.rescaled(*calibration(data, extractor))
    if kind == "hard" and extractor.class_term is not None:
        extractor = _keeping_each_classes_rate(extractor, data)
    if kind == "debiased":
        extractor = replace(extractor, exclusive_groups=None)  # which would bring the class back
        extractor = debiased(extractor, data, fitted.held_out or _held_out(fitted, extractor))
    scale = "logits" if kind == "debiased" else kind
    scores = extractor(data.features)
    head = fit_sparse_head(scores, data, options)
    residual = fitted.side_channel and fit_residual(head(scores), data)
    return replace(
        fitted,
        concept_layer=extractor,
        head=head,
        scale=scale,
        side_channel=residual,
        is_calibrated=True,
        is_correctable=False,
    )


def _held_out(fitted: FittedCBM, extractor: Extractor) -> HeldOut:
    """The val rows, unless those are few or every row's score is held out."""
    data = fitted.data
    labels = concept_labels(data)
    enough = (~np.isnan(labels[~data.train])).sum(axis=0) >= _ROWS_A_CLASS * len(data.class_names)
    if fitted.readout is None:
        labels = np.where(data.train[:, None] & enough, np.nan, labels)
    return HeldOut(extractor(data.features), labels)


def _keeping_each_classes_rate(extractor: Extractor, data: TrainingData) -> Extractor:
    """Move the class term so that a class says yes as often as its probabilities expect.

    Cut at one half, a concept that a fifth of a class has would be off for all of it, and so tell
    more about the class than the truth does.
    """
    term = extractor.class_term
    assert term is not None
    extractor = replace(extractor, exclusive_groups=None)  # which would shift the rates again
    logits = pd.DataFrame(replace(extractor, activation="linear")(data.features))
    by_class = logits.groupby(data.classes)
    rates = expit(logits).groupby(data.classes).mean()
    wanted = by_class.std() * ndtri(rates.clip(1e-6, 1 - 1e-6))
    has_term = term.table.any(axis=1, keepdims=True)
    moves = has_term * (wanted - by_class.mean()).fillna(0).to_numpy().T
    return replace(extractor, class_term=replace(term, table=term.table + moves))


def calibration(data: TrainingData, extractor: Extractor) -> tuple[np.ndarray, np.ndarray]:
    """Slopes and intercepts that turn the extractor's outputs into logits of its own labels."""
    labels = concept_labels(data)[data.train]
    scores = replace(extractor, activation="linear")(data.features[data.train])
    absent, present = YES_NO.intervention_values(scores, labels, "logits")
    gap = np.where(present > absent, present - absent, 1)
    slopes, intercepts = fit_sigmoids((scores - absent) / gap, labels)
    return slopes / gap, intercepts - slopes * absent / gap


def concept_labels(data: TrainingData) -> np.ndarray:
    """(n, k) yes and no, as the method was taught them or would have been."""
    is_binary = YES_NO.admits(data.concepts).all()
    return data.concepts if is_binary else yes_no(data, YesNoOptions())
