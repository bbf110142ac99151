"""Label-free CBM (Oikarinen et al., 2023): a projection onto the similarities, a sparse head."""

import numpy as np
from pydantic import Field

from cbmlab.models.heads.linear import SparseHeadOptions, fit_sparse_head
from cbmlab.models.layers.projections import cubed_cosines, filled, fit_cubed_cosine_projection
from cbmlab.models.method import FittedCBM, Method, TrainingData, passing
from cbmlab.models.training.backbones import BackboneOptions

_TOP_IMAGES = 5


class LfCbmOptions(SparseHeadOptions, BackboneOptions):
    clip_cutoff: float = Field(
        default=0.0, description="Drop a concept whose five best images score no more than this."
    )
    interpretability_cutoff: float = Field(
        default=0.0, description="Drop one that the projection copies no better than this."
    )
    lr: float = Field(default=1e-3, gt=0, description="The learning rate.")
    steps: int = Field(default=1000, ge=1, description="The most steps of fitting the projection.")


def fit(data: TrainingData, options: LfCbmOptions) -> FittedCBM:
    train, cutoff = data.train, options.clip_cutoff
    peaks = np.sort(filled(data)[train], axis=0)[-_TOP_IMAGES:].mean(axis=0)
    data = data.keeping(passing(peaks, peaks > cutoff, f"lf-cbm's clip_cutoff={cutoff:g}"))

    projection = fit_cubed_cosine_projection(data, learning_rate=options.lr, steps=options.steps)
    agreement = cubed_cosines(projection(data.features[~train]), filled(data)[~train])
    cutoff = options.interpretability_cutoff
    learned = passing(agreement, agreement > cutoff, f"lf-cbm's interpretability_cutoff={cutoff:g}")

    extractor = projection.keeping(learned).standardised_on(data.features[train])
    data = data.keeping(learned)
    return FittedCBM(data, extractor, fit_sparse_head(extractor(data.features), data, options))


METHOD = Method("lf-cbm", fit, LfCbmOptions, "similarity")
