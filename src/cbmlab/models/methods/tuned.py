"""`tuned-cbm`: a whole backbone tuned on the true concepts, under a head that takes corrections."""

from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy.special import expit

from cbmlab.encoders.patches import PatchEncoder
from cbmlab.models.featurisers.base import Need
from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor, exclusive_groups_of
from cbmlab.models.local.fitting import fit_readout, locator_for
from cbmlab.models.method import TRUTH, FittedCBM, HeldOut, Method, TrainingData
from cbmlab.models.tuning.fitting import tune
from cbmlab.models.tuning.options import TuningOptions
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.platt import fit_rescaling


class TunedOptions(TuningOptions, CorrectableHeadOptions):
    frozen_share: float = Field(
        default=0.5,
        ge=0,
        lt=1,
        description="Of local-cbm's log odds in each concept's. With none, it is more local.",
    )


def fit(data: TrainingData, options: TunedOptions) -> FittedCBM:
    """The network fits its own train images too well, so the other rows calibrate it."""
    encoder = data.encoder
    assert isinstance(encoder, PatchEncoder)
    is_taught = data.train & ~np.isnan(data.concepts).all(axis=1)
    share = options.frozen_share
    locator = locator_for(data, encoder)
    network = tune(data, locator, options, encodes_all=bool(share or locator))
    features = network(encoder, data.inputs)

    k = len(data.vocabulary)
    unseen_labels = np.where(is_taught[:, None], np.nan, data.concepts)
    slopes, intercepts = fit_rescaling(features[:, :k], unseen_labels)
    layer = Linear(slopes[:, None] * np.eye(k, features.shape[1]), intercepts)
    groups = exclusive_groups_of(data.concepts, data.vocabulary)

    readout = None
    if share:
        readout, frozen = fit_readout(data, encoder, locator)
        features = np.hstack([frozen, features])
        layer = Linear.without_bias(np.eye(k)).blended(layer, share)
    extractor = Extractor((layer,), exclusive_groups=groups)
    probabilities = expit(extractor(features))
    is_held_out = ~is_taught
    if share:  # the readout's are held out in every row, and nearly as good as the blend's
        probabilities[is_taught] = expit(frozen[is_taught])
        is_held_out[:] = True
    data = replace(data, features=features)
    fitted = correctable_cbm(data, extractor, options, probabilities, data.concepts, is_held_out)
    held_out = HeldOut(layer(features), unseen_labels)
    return replace(fitted, readout=readout, network=network, held_out=held_out)


METHOD = Method("tuned-cbm", fit, TunedOptions, TRUTH, needs=(Need.PATCHES, Need.TUNING))
