"""The `similarity` annotator: CLIP's or SigLIP's cosine between an image and a concept's text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cbmlab.data.annotations import Annotations
from cbmlab.data.images import ImageRef
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import DEFAULT_MODEL, Encoder, unit_rows
from cbmlab.options import Options

_PRECISION_GAP = 0.02  # between cosines computed in bfloat16 and in float32


class SimilarityOptions(Options):
    model: str = DEFAULT_MODEL


class Similarity:
    scale = "cosines"

    def __init__(self, options: SimilarityOptions, encoder: Encoder) -> None:
        self.options, self.encoder = options, encoder

    @property
    def provenance(self) -> dict[str, Any]:
        return {"annotator": "similarity", **self.options.model_dump(), **self.encoder.provenance}

    def directions(self, vocabulary: Vocabulary) -> np.ndarray:
        """(k, width). A score is the product of one of these with the image's unit embedding."""
        texts = [text for concept in vocabulary for text in concept.phrasings]
        vectors = unit_rows(self.encoder.embed_texts(texts).astype(np.float64))
        ends = np.cumsum([len(concept.phrasings) for concept in vocabulary])
        return unit_rows(np.array([part.mean(axis=0) for part in np.split(vectors, ends[:-1])]))

    def score(self, images: Sequence[ImageRef], vocabulary: Vocabulary) -> np.ndarray:
        directions = self.directions(vocabulary)  # first, so that a bad prompt stops no long work
        return unit_rows(self.encoder.embed_images(images).astype(np.float64)) @ directions.T


def similarity_model_of(annotations: Annotations) -> str | None:
    made = annotations.provenance
    return made.get("model") if made.get("annotator") == "similarity" else None


def directions_behind(
    annotations: Annotations, encoder: Encoder, features: np.ndarray
) -> np.ndarray | None:
    """The directions that give these annotations from the encoder's `features`, if there are any.

    There are none for another annotator or model, or for scores that were edited afterwards.
    """
    made = annotations.provenance
    if not similarity_model_of(annotations) or made.get("revision") != encoder.checkpoint.revision:
        return None
    given = {key: made[key] for key in SimilarityOptions.model_fields if key in made}
    options = SimilarityOptions.parse(given, "similarity")
    directions = Similarity(options, encoder).directions(annotations.vocabulary)
    same = np.allclose(unit_rows(features) @ directions.T, annotations.scores, atol=_PRECISION_GAP)
    return directions if same else None
