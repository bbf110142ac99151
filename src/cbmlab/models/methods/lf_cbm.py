"""Label-free CBM (Oikarinen et al., 2023): a projection onto the similarities, a sparse head."""

import numpy as np
from pydantic import Field

from cbmlab.models.backbones import BackboneOptions
from cbmlab.models.extractors import cubed_cosines, filled, fit_cubed_cosine_projection
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head
from cbmlab.models.method import Bottleneck, Lesson, Method, passing

_TOP_IMAGES = 5


class LfCbmOptions(SparseHeadOptions, BackboneOptions):
    clip_cutoff: float = 0.0
    interpretability_cutoff: float = 0.0
    lr: float = Field(default=1e-3, gt=0)
    steps: int = Field(default=1000, ge=1)


def fit(lesson: Lesson, options: LfCbmOptions) -> Bottleneck:
    train, cutoff = lesson.train, options.clip_cutoff
    peaks = np.sort(filled(lesson)[train], axis=0)[-_TOP_IMAGES:].mean(axis=0)
    lesson = lesson.keeping(passing(peaks, peaks > cutoff, f"lf-cbm's clip_cutoff={cutoff:g}"))

    projection = fit_cubed_cosine_projection(lesson, learning_rate=options.lr, steps=options.steps)
    agreement = cubed_cosines(projection(lesson.features[~train]), filled(lesson)[~train])
    cutoff = options.interpretability_cutoff
    learned = passing(agreement, agreement > cutoff, f"lf-cbm's interpretability_cutoff={cutoff:g}")

    extractor = projection.keeping(learned).standardised_on(lesson.features[train])
    head = fit_sparse_head(extractor(lesson.features), lesson, options)
    return Bottleneck(lesson.keeping(learned), extractor, head)


METHOD = Method("lf-cbm", LfCbmOptions, fit, "similarity")
