"""Adding a tuned network to a repair, once there are enough labels for it to learn from."""

from dataclasses import dataclass, replace

import numpy as np

from cbmlab.encoders.patches import PatchEncoder
from cbmlab.locating.locator import Locator
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import TrainingData
from cbmlab.models.tuning.fitting import tune
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.models.tuning.options import TuningOptions
from cbmlab.solvers.linear import Linear

LEAST_LABELS = 100  # of a concept. With half as many, tuning gains nothing


@dataclass(frozen=True, eq=False)
class Blend:
    network: TunedNetwork
    features: np.ndarray  # the Gaussian processes', and then the network's outputs
    extractor: Extractor  # from those to the mean of the two's log odds


def blend_with_tuning(
    data: TrainingData,
    extractor: Extractor,
    labels: np.ndarray,
    is_tuned: np.ndarray,
    locator: Locator | None,
    options: TuningOptions,
) -> Blend:
    """Every label teaches the network, and it has a say in the mask of concepts `is_tuned`."""
    assert isinstance(data.encoder, PatchEncoder)
    taught = replace(data, concepts=labels, train=np.ones_like(data.train))
    network = tune(taught, locator, options)
    outputs = network(data.encoder, data.inputs)
    log_odds = Linear.without_bias(np.eye(len(is_tuned), outputs.shape[1]))
    shares = np.where(is_tuned, 0.5, 1.0)
    (layer,) = extractor.layers
    term = extractor.class_term
    if term is not None:
        weight = np.pad(term.classifier.weight, ((0, 0), (0, outputs.shape[1])))
        classifier = replace(term.classifier, weight=weight)
        term = replace(term, classifier=classifier, table=shares[:, None] * term.table)
    extractor = replace(extractor, layers=(layer.blended(log_odds, shares),), class_term=term)
    return Blend(network, np.hstack([data.features, outputs]), extractor)
