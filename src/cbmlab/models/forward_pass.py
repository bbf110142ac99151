"""All that a model makes of some images."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class ForwardPass:
    features: np.ndarray  # (n, width)
    scores: np.ndarray  # (n, k), after any interventions
    intervened: np.ndarray  # (n, k) mask
    logits: np.ndarray  # (n, classes)
    predictions: np.ndarray  # (n,) class numbers
    presence: np.ndarray  # (n, k) probabilities; NaN from a model that was saved without them
    unfamiliar: np.ndarray  # (n,) mask of the images that are unlike the training images
