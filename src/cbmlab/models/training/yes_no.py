"""Yes/no labels from an annotator's scores, for the methods that need them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pydantic import Field

from cbmlab.data.annotations import BOX_THRESHOLD, Annotations
from cbmlab.errors import InputError, warn
from cbmlab.models.method import TrainingData
from cbmlab.options import Options


class YesNoOptions(Options):
    threshold: float | None = Field(
        default=None,
        description="The score above which an annotation is a yes; else the scale's own.",
    )
    quantile: float = Field(
        default=0.75,
        gt=0,
        lt=1,
        description="Without a threshold, the train rows' quantile that serves.",
    )


def yes_no(data: TrainingData, options: YesNoOptions) -> np.ndarray:
    """(n, k) of 0, 1 and NaN."""
    if data.annotations is None:
        return data.concepts
    threshold = threshold_of(data.annotations, options)
    if threshold is None:
        return _by_rank(data, options.quantile)
    return np.where(np.isnan(data.concepts), np.nan, data.concepts > threshold)


def with_yes_no(data: TrainingData, options: YesNoOptions) -> TrainingData:
    """With labels for its scores. A threshold that divides nothing gives way to ranks."""
    labels = yes_no(data, options)
    on_train = labels[data.train]
    if data.annotations and not ((on_train == 1).any(0) & (on_train == 0).any(0)).any():
        if options.threshold is not None:
            raise InputError(
                f"The threshold {options.threshold:g} gives no concept both a yes and a no. Choose "
                "one among the annotations' scores, or leave it out."
            )
        warn(
            "The annotations give no concept both a yes and a no, so each concept's scores above "
            f"its {options.quantile:g} quantile count as yes. The threshold option sets the line."
        )
        labels = _by_rank(data, options.quantile)
    return replace(data, concepts=labels)


def with_standard_cosines(data: TrainingData) -> TrainingData:
    """A cosine's level depends on its words, so else one member of a group would always win."""
    if data.annotations is None or data.annotations.scale != "cosines":
        return data
    on_train = pd.DataFrame(data.concepts[data.train])
    spread = on_train.std(ddof=0).clip(lower=1e-12).to_numpy()
    return replace(data, concepts=(data.concepts - on_train.mean().to_numpy()) / spread)


def threshold_of(annotations: Annotations, options: YesNoOptions) -> float | None:
    if options.threshold is not None:
        return options.threshold
    if annotations.traits.ranks_only:
        return None
    likely = 0.5 if annotations.boxes is None else BOX_THRESHOLD
    return {"hard": 0.5, "probabilities": likely, "logits": 0.0}.get(annotations.scale)


def _by_rank(data: TrainingData, quantile: float) -> np.ndarray:
    """The best of each exclusive group; for other concepts, the scores above a train quantile."""
    scores = data.concepts
    labels = scores > pd.DataFrame(scores[data.train]).quantile(quantile).to_numpy()
    for members in data.vocabulary.groups.values():
        if len(members) > 1:
            rivals = np.nan_to_num(scores[:, members], nan=-np.inf)
            best = rivals == rivals.max(axis=1, keepdims=True)
            labels[:, members] = best & (best.sum(axis=1, keepdims=True) == 1)
    return np.where(np.isnan(scores), np.nan, labels)
