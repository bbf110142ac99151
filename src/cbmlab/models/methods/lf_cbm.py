"""Label-free CBM (Oikarinen et al., 2023): a projection onto the similarities, a sparse head."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from cbmlab.errors import warn
from cbmlab.models.extractors import cubed_cosines, filled, fit_cubed_cosine_projection
from cbmlab.models.fitting import Bottleneck, Lesson, Method
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head

_TOP_IMAGES = _BEST_FEW = 5


class LfCbmOptions(SparseHeadOptions):
    clip_cutoff: float = 0.0
    interpretability_cutoff: float = 0.0
    lr: float = Field(1e-3, gt=0)
    steps: int = Field(1000, ge=1)


def fit(lesson: Lesson, options: LfCbmOptions) -> Bottleneck:
    train, scores = lesson.train, filled(lesson)
    peaks = np.sort(scores[train], axis=0)[-_TOP_IMAGES:].mean(axis=0)
    seen = _passing(peaks, options.clip_cutoff, "clip_cutoff")

    lesson = replace(lesson, concepts=scores[:, seen])
    projection = fit_cubed_cosine_projection(lesson, learning_rate=options.lr, steps=options.steps)
    agreement = cubed_cosines(projection(lesson.features[~train]), lesson.concepts[~train])
    learned = _passing(agreement, options.interpretability_cutoff, "interpretability_cutoff")

    extractor = projection.keeping(learned).standardised_on(lesson.features[train])
    head = fit_sparse_head(extractor(lesson.features), lesson, options)
    return Bottleneck(extractor, head, seen[learned], "logits")


def _passing(merit: np.ndarray, cutoff: float, option: str) -> np.ndarray:
    if (merit > cutoff).any():
        return np.flatnonzero(merit > cutoff)
    warn(
        f"lf-cbm: no concept passes {option}={cutoff:g} "
        f"(the best has {merit.max():.3g}), so the best few stay."
    )
    return np.sort(np.argsort(-merit)[:_BEST_FEW])


METHOD = Method("lf-cbm", LfCbmOptions, fit, annotator="similarity")
