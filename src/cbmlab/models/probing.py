"""A model's answers on edited images, for the locality test."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from cbmlab.data.images.refs import ImageRef, Size
from cbmlab.data.views import View
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.views import views_of
from cbmlab.models.concept_model import ConceptModel

_IMAGES_AT_ONCE = 1024  # whose features are held together


def scores_and_probabilities(
    model: ConceptModel, images: Sequence[ImageRef]
) -> tuple[np.ndarray, np.ndarray]:
    """(n, k) and (n, classes)."""
    scores = []
    probabilities = []
    for start in range(0, len(images), _IMAGES_AT_ONCE):
        found = model._forward(images[start : start + _IMAGES_AT_ONCE])
        scores.append(found.scores)
        probabilities.append(found.probabilities)
    return np.concatenate(scores), np.concatenate(probabilities)


def view_of(model: ConceptModel, size: Size) -> View:
    """What the model sees of an image of this size."""
    if model._cbm.featuriser.readers:  # it squeezes the whole image into its square
        return View.whole(size)
    return views_of(cast(ImageEncoder, model._encoder), [size])[0]
