"""`probe-cbm`: ridge regression from any features to the true concepts."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor, exclusive_groups_of
from cbmlab.models.method import TRUTH, FittedCBM, HeldOut, Method, TrainingData
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.platt import fit_sigmoids
from cbmlab.solvers.ridge import fit_ridge


def fit(data: TrainingData, options: CorrectableHeadOptions) -> FittedCBM:
    """The head and the calibration learn from scores that were held out, as new images' are."""
    train = data.train
    inputs = data.features[train].astype(np.float64)
    spread = inputs.std(axis=0)
    spread[spread <= 1e-9 * np.abs(inputs).max(axis=0)] = np.inf
    subjects = None if data.subjects is None else data.subjects[train]
    ridge = fit_ridge(inputs / spread, data.concepts[train], subjects)
    layer = Linear(ridge.weight / spread, ridge.bias)
    values = layer(data.features)
    values[train] = ridge.held_out

    slopes, intercepts = fit_sigmoids(values[train], data.concepts[train])
    groups = exclusive_groups_of(data.concepts, data.vocabulary)
    extractor = Extractor((layer,), exclusive_groups=groups).rescaled(slopes, intercepts)
    logits = values * slopes + intercepts
    probabilities = expit(Extractor((), exclusive_groups=groups)(logits))
    fitted = correctable_cbm(data, extractor, options, probabilities, data.concepts)
    return replace(fitted, held_out=HeldOut(logits, data.concepts))


METHOD = Method("probe-cbm", fit, CorrectableHeadOptions, TRUTH, takes_amounts=True)
