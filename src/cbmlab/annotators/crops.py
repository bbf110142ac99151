"""The `crops` annotator: a similarity model's cosines on the crop around each concept's region."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from cbmlab.annotators.prompts import PromptOptions, PromptSpec, Scored
from cbmlab.annotators.similarity import Similarity, SimilarityOptions
from cbmlab.data.images.refs import Crop, ImageRef, upright_size
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder, unit_rows
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, open_patch_encoder
from cbmlab.errors import InputError, listing, warn
from cbmlab.locating.boxes import around_area, around_point
from cbmlab.locating.locator import Locator
from cbmlab.locating.training import Marked, fit_locator, warn_of_poor_pointing
from cbmlab.names import positions
from cbmlab.options import Role

TEMPLATES = ("{concept}",)
# What a close crop may show. The one that is most like the marked images is used.
NOUNS = (
    *("feathers", "fur", "hair", "skin", "scales", "shell", "tissue", "cells"),
    *("leaves", "petals", "bark", "fruit", "food", "liquid", "ground"),
    *("fabric", "leather", "paint", "metal", "plastic", "wood", "stone", "glass", "paper"),
)
_IMAGES_FOR_A_NOUN = 30
_WHOLE_IMAGE = -1
_ANY_CROP = "a close-up photo"  # what a region's only concept is weighed against


class CropsOptions(PromptOptions):
    model: Annotated[str, Role.MODEL] = Field(
        default=DEFAULT_MODEL, description="A CLIP or SigLIP model; else the similarity model."
    )
    locator: Annotated[str, Role.MODEL] = Field(
        default=DEFAULT_PATCH_MODEL,
        description="The vision transformer that finds regions; else a local method's backbone.",
    )
    side: float = Field(
        default=0.16,
        gt=0,
        le=1,
        description="Of the crop around a point, as a share of the image's shorter side.",
    )


class Crops:
    def __init__(self, options: CropsOptions, compute: Compute) -> None:
        self.options = options
        self.encoder = open_encoder(options.model, compute)
        self.encoder.check_reads_text()
        self.patch_encoder = open_patch_encoder(options.locator, compute)

    def score(self, images: Sequence[ImageRef], prompt_specs: Sequence[PromptSpec]) -> Scored:
        """A concept is unknown where its region isn't visible."""
        vocabulary = prompt_specs[0].vocabulary
        marked = prompt_specs[0].marked
        assert marked is not None
        sites = sites_of(vocabulary, marked)
        # The texts come before the crops, so that a bad prompt stops no long work.
        noun = "" if self.options.templates else self._noun(marked)
        directions = self._directions(vocabulary, sites, noun)
        locator = fit_locator(self.patch_encoder, marked)
        warn_of_poor_pointing(locator)
        if unmarked := marked.lacking(vocabulary):
            warn(
                f"No train image has a mark for {listing(unmarked)}, so those concepts are asked "
                "of the whole image."
            )

        crops = self._crops(images, locator, np.unique(sites))
        cells = list(crops)
        scores = np.full((len(images), len(vocabulary)), np.nan)
        for position, embedding in self.encoder.stream(list(crops.values())):
            row, site = cells[position]
            scores[row, sites == site] = directions[sites == site] @ unit_rows(
                embedding.astype(float)
            )
        used = self.options.model_dump() | self.encoder.provenance
        used["noun"] = noun
        used["templates"] = self.options.templates or TEMPLATES
        used["locator"] = self.patch_encoder.provenance | {"pointing": locator.counts}
        return Scored(scores, "cosines", used)

    def _noun(self, marked: Marked) -> str:
        images = [marked.images[row] for row in np.flatnonzero(marked.train)[:_IMAGES_FOR_A_NOUN]]
        typical = unit_rows(self.encoder.embed(images)).mean(axis=0)
        return NOUNS[np.argmax(unit_rows(self.encoder.embed_texts(NOUNS)) @ typical)]

    def _directions(self, vocabulary: Vocabulary, sites: np.ndarray, noun: str) -> np.ndarray:
        """(k, width). Centring a region's directions centres its scores on every crop."""
        directions: dict[int, np.ndarray] = {}
        for site in np.unique(sites):
            columns = np.flatnonzero(sites == site)
            concepts = vocabulary.take(columns)
            options = SimilarityOptions(templates=self.options.templates)
            if site != _WHOLE_IMAGE:
                concepts = Vocabulary(tuple(worded_for_a_crop(c, noun) for c in concepts))
                options = SimilarityOptions(
                    templates=self.options.templates or TEMPLATES,
                    contrast=_ANY_CROP if len(columns) == 1 else None,
                )
            asked = PromptSpec(concepts, np.ones(len(columns), dtype=bool))
            found = Similarity(options, self.encoder).directions(asked)
            if len(columns) > 1:
                found -= found.mean(axis=0)
            directions |= dict(zip(columns, found, strict=True))
        return np.array([directions[column] for column in range(len(vocabulary))])

    def _crops(
        self, images: Sequence[ImageRef], locator: Locator, sites: np.ndarray
    ) -> dict[tuple[int, int], ImageRef]:
        """By row and site, for the regions that are visible."""
        crops: dict[tuple[int, int], ImageRef] = {}
        for row, places in enumerate(locator.find_each(self.patch_encoder, images)):
            size = upright_size(images[row])
            for site in sites:
                if site == _WHOLE_IMAGE:
                    crops[row, site] = images[row]
                elif places.visible[site]:
                    if locator.is_point[site]:
                        box = around_point(places.centres[site], size, self.options.side)
                    else:
                        box = around_area(places.windows[site], size)
                    crops[row, site] = Crop(images[row], box)
        return crops


def sites_of(vocabulary: Vocabulary, marked: Marked) -> np.ndarray:
    """(k,) each concept's position among the marked regions."""
    found = positions((concept.region or "" for concept in vocabulary), marked.names)
    if all(site is None for site in found):
        raise InputError(
            f"No concept has one of the marked regions {listing(marked.names)}, so there is "
            "nothing to crop. Name each concept's region in the 'region' column of a concept list."
        )
    return np.array([_WHOLE_IMAGE if site is None else site for site in found])


def worded_for_a_crop(concept: Concept, noun: str) -> Concept:
    """`brown wing` becomes `brown feathers`: a crop seldom looks like the part it was cut from.

    Prompts from the concept list stay as they were written.
    """
    if concept.prompts:
        return concept
    assert concept.region is not None
    part = re.escape(concept.region.replace("_", " "))
    (name,) = concept.phrasings
    rest = re.sub(rf"(\b\w+-)?\b{part}s?\b", " ", name, flags=re.IGNORECASE)
    rest = " ".join(rest.split()).strip(":,- ") or name
    return replace(concept, prompts=(f"{rest} {noun}".strip(),))
