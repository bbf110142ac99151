"""`prompt-cbm`: a similarity model's scores, less what each prompt shares with its rivals."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.heads.bottlenecks import calibration, concept_labels
from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.layers.projections import filled, text_directions
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.training.yes_no import with_standard_cosines
from cbmlab.solvers.linear import Linear

# Directions in which the images vary less than this many times the mean hold mostly noise.
_FAINT = 5.0
_LIKENESS = 0.3  # the temperature of a lone concept's choice of rivals


def fit(data: TrainingData, options: CorrectableHeadOptions) -> FittedCBM:
    from sklearn.linear_model import Ridge

    assert data.annotations is not None
    scores = filled(data)
    if data.annotations.scale == "cosines":
        scores = _contrasted(scores, data)
    units = unit_rows(data.features[data.train].astype(np.float64))
    penalty = _FAINT * len(units) * units.var(axis=0).mean()
    ridge = Ridge(penalty or 1.0).fit(units, scores[data.train])
    layer = Linear(np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_))
    extractor = Extractor((layer,), unit_inputs=True)
    if data.annotations.scale == "cosines":
        data = with_standard_cosines(replace(data, concepts=extractor(data.features)))
    data = replace(data, concepts=concept_labels(data))
    extractor = extractor.rescaled(*calibration(data, extractor))
    return correctable_cbm(data, extractor, options, expit(extractor(data.features)), data.concepts)


def _contrasted(scores: np.ndarray, data: TrainingData) -> np.ndarray:
    """A group's members are each other's rivals. A lone concept's are those worded like it."""
    k = scores.shape[1]
    rivals = np.zeros((k, k))
    if k > 2 and (directions := text_directions(data)) is not None:  # two would mirror each other
        own = unit_rows(directions - directions.mean(axis=0))
        rivals = softmax(np.where(np.eye(k), -np.inf, own @ own.T) / _LIKENESS, axis=1)
    for members in data.vocabulary.groups.values():
        if len(members) > 1:
            rivals[members] = np.isin(np.arange(k), members) / len(members)
    return scores - scores @ rivals.T


METHOD = Method("prompt-cbm", fit, CorrectableHeadOptions, "similarity", compares_with_text=True)
