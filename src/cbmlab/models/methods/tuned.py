"""`tuned-cbm`: a whole backbone tuned on the true concepts, under a head that takes corrections."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field
from scipy.special import expit

from cbmlab.encoders.sentences import SentenceEncoder
from cbmlab.errors import InputError
from cbmlab.models.featurisers.base import Need
from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor, exclusive_groups_of
from cbmlab.models.local.fitting import fit_readout, locator_for
from cbmlab.models.method import TRUTH, FittedCBM, HeldOut, Method, TrainingData
from cbmlab.models.tuning.fitting import tune
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.models.tuning.options import TuningOptions
from cbmlab.models.tuning.text_fitting import tune_on_texts
from cbmlab.models.tuning.text_network import TunedTextNetwork
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.platt import fit_rescaling

_SHARES = (0.5, 0.25, 0.0)
_ROWS_TO_CHOOSE_BY = 100
_CLEAR = 2.0  # standard errors


class TunedOptions(TuningOptions, CorrectableHeadOptions):
    frozen_share: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        description="Of local-cbm's log odds in each concept's; else half, unless less is clearly "
        "better. With none, it is more local.",
    )


def fit(data: TrainingData, options: TunedOptions) -> FittedCBM:
    """The network fits its own train images too well, so the other rows calibrate it."""
    encoder: Any = data.encoder
    is_taught = data.train & ~np.isnan(data.concepts).all(axis=1)
    share = _SHARES[0] if options.frozen_share is None else options.frozen_share
    network: TunedNetwork | TunedTextNetwork
    if isinstance(encoder, SentenceEncoder):
        if options.frozen_share:
            raise InputError("frozen_share blends in local-cbm, which needs images. Leave it out.")
        share = 0
        network = tune_on_texts(data, options)
    else:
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
        if options.frozen_share is None:
            share = _best_share(frozen, layer(features), unseen_labels)
    if share:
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
    return replace(fitted, readout=readout if share else None, network=network, held_out=held_out)


def _best_share(frozen: np.ndarray, tuned: np.ndarray, labels: np.ndarray) -> float:
    """By the log loss of the rows that have `labels`. Both others are log odds."""
    rows = ~np.isnan(labels).all(axis=1)

    def losses(share: float) -> np.ndarray:
        log_odds = (share * frozen + (1 - share) * tuned)[rows]
        return np.nansum(np.logaddexp(0, log_odds) - labels[rows] * log_odds, axis=1)

    if rows.sum() < _ROWS_TO_CHOOSE_BY:
        return _SHARES[0]
    best = min(_SHARES, key=lambda share: losses(share).sum())
    gains = losses(_SHARES[0]) - losses(best)
    return best if gains.mean() > _CLEAR * gains.std() / np.sqrt(len(gains)) else _SHARES[0]


METHOD = Method("tuned-cbm", fit, TunedOptions, TRUTH, needs=(Need.NETWORK,), takes_amounts=True)
