"""Discover-then-Name (Rao et al., 2024): an autoencoder's units, named by their nearest words."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.encoders.encoder import unit_rows
from cbmlab.models.featurisers.base import Need
from cbmlab.models.heads.linear import SparseHeadOptions, fit_sparse_head
from cbmlab.models.layers.autoencoder import AutoencoderOptions, Dictionary, fit_dictionary
from cbmlab.models.layers.projections import filled, text_directions
from cbmlab.models.method import IMAGES_ALONE, FittedCBM, Method, TrainingData
from cbmlab.options import Role
from cbmlab.readers.concepts.concept_lists import read_concept_list


class DnCbmOptions(AutoencoderOptions, SparseHeadOptions):
    words: Annotated[str | None, Role.FILE] = Field(
        default=None, description="A file of names to choose from; by default the data's concepts."
    )


def fit(data: TrainingData, options: DnCbmOptions) -> FittedCBM:
    dictionary = fit_dictionary(data, options)
    scores = dictionary.extractor(data.features)
    names = _names(dictionary, data, options)
    # Words may repeat, and a unit is not the concept that it is named after.
    units = Vocabulary(tuple(Concept(f"{name} (unit {j})") for j, name in enumerate(names)))
    data = replace(data, vocabulary=units, concepts=1.0 * (scores > 0), annotations=None)
    return FittedCBM(data, dictionary.extractor, fit_sparse_head(scores, data, options))


def _names(dictionary: Dictionary, data: TrainingData, options: DnCbmOptions) -> list[str]:
    """By the words' embeddings; given another annotator's scores, by correlation with those."""
    words = _words(options) or data.vocabulary
    texts = text_directions(data)
    if options.words or data.annotations is None:
        texts = data.image_encoder.embed_texts([word.phrasings[0] for word in words])
    if texts is None:
        ours, theirs = (
            unit_rows((values[data.train] - values[data.train].mean(axis=0)).T)
            for values in (dictionary.extractor(data.features), filled(data))
        )
    else:
        ours = dictionary.directions
        theirs = unit_rows(texts)
    return [words.concepts[best].name for best in (ours @ theirs.T).argmax(axis=1)]


def _words(options: DnCbmOptions) -> Vocabulary | None:
    if options.words is None:
        return None
    return Vocabulary(tuple(entry.concept for entry in read_concept_list(options.words)))


METHOD = Method(
    "dn-cbm",
    fit,
    DnCbmOptions,
    IMAGES_ALONE,
    compares_with_text=True,
    own_names=_words,
    needs=(Need.TEXT_ENCODER,),
)
