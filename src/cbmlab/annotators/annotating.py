"""`annotate`: a score for every image and concept of a data set."""

from typing import Any

from cbmlab.annotators.similarity import Similarity, SimilarityOptions
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_is_dataset
from cbmlab.encoders.encoder import open_encoder
from cbmlab.errors import InputError, unknown_name


def annotate(
    data: Dataset, annotator: str = "similarity", *, device: str | None = None, **options: Any
) -> Annotations:
    """Ask a vision-language model about each concept of each image. It never sees the class.

    `model=` takes any CLIP or SigLIP model, by hub name or folder.
    """
    check_is_dataset(data)
    if annotator != "similarity":
        raise unknown_name("annotator", annotator, ["similarity"])
    check_has_concepts(data)
    settings = SimilarityOptions.parse(options, annotator)
    scorer = Similarity(settings, open_encoder(settings.model, device))
    scores = scorer.score(data.images, data.vocabulary)
    return Annotations(data.ids, data.vocabulary, scores, scorer.scale, scorer.provenance)


def check_has_concepts(data: Dataset) -> None:
    if not data.vocabulary:
        raise InputError(
            f"{data.source} names no concepts. Give a concept list (--concepts), one name a line."
        )
