"""The `similarity` annotator: the cosine between an input's embedding and a prompt's."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cbmlab.annotators.prompts import PromptOptions, PromptSpec, Scored, plain_template
from cbmlab.data.annotations import Annotations
from cbmlab.encoders.encoder import DEFAULT_MODEL, ImageEncoder, open_encoder, unit_rows
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.sentences import SentenceEncoder, open_sentence_encoder
from cbmlab.options import Role

_PRECISION_GAP = 0.02  # between cosines computed in bfloat16 and in float32


class SimilarityOptions(PromptOptions):
    model: Annotated[str, Role.MODEL] = Field(
        default=DEFAULT_MODEL,
        description="A CLIP or SigLIP model, or for texts a sentence encoder.",
    )
    contrast: str | None = Field(
        default=None, description="A prompt whose cosine is subtracted; a concept's own wins."
    )


class Similarity:
    def __init__(self, options: SimilarityOptions, encoder: ImageEncoder | SentenceEncoder) -> None:
        self.options, self.encoder = options, encoder

    def score(self, images: Sequence[Any], prompt_specs: Sequence[PromptSpec]) -> Scored:
        # The texts come first, so that a bad prompt stops no long work.
        directions = {
            prompt_spec: self.directions(prompt_spec) for prompt_spec in dict.fromkeys(prompt_specs)
        }
        scores = np.full((len(images), len(prompt_specs[0].asked)), -1.0)
        for row, embedding in self.encoder.stream(images):
            if (prompt_spec := prompt_specs[row]).asked.any():
                scores[row, prompt_spec.asked] = directions[prompt_spec] @ unit_rows(
                    embedding.astype(float)
                )
        used = {**self.options.model_dump(), "templates": self._templates(prompt_specs[0])}
        return Scored(scores, "cosines", used | self.encoder.provenance)

    def directions(self, prompt_spec: PromptSpec) -> np.ndarray:
        """A row for each asked concept. Its product with an image's unit embedding is the score."""
        wordings, contrasts = [], []
        for concept, prompts in zip(
            prompt_spec.vocabulary, prompt_spec.prompts(self._templates(prompt_spec)), strict=True
        ):
            if prompts:
                contrast = concept.contrast or self.options.contrast
                wordings.append(prompts)
                contrasts.append(
                    [prompt_spec.fill(contrast, p) for p in concept.phrasings] if contrast else []
                )
        texts = list(dict.fromkeys(text for group in wordings + contrasts for text in group))
        if not texts:
            return np.empty(0)
        vectors = dict(
            zip(texts, unit_rows(self.encoder.embed_texts(texts).astype(float)), strict=True)
        )

        def centre(group: list[str]) -> np.ndarray | int:
            return unit_rows(np.mean([vectors[text] for text in group], axis=0)) if group else 0

        return np.array([centre(a) - centre(b) for a, b in zip(wordings, contrasts, strict=True)])

    def _templates(self, prompt_spec: PromptSpec) -> tuple[str, ...]:
        return self.options.templates or (plain_template(prompt_spec.label is not None),)


def make_similarity(options: SimilarityOptions, compute: Compute) -> Similarity:
    return Similarity(options, open_encoder(options.model, compute))


def make_text_similarity(options: SimilarityOptions, compute: Compute) -> Similarity:
    return Similarity(options, open_sentence_encoder(options.model, compute))


def directions_behind(
    annotations: Annotations, encoder: ImageEncoder, features: np.ndarray
) -> np.ndarray | None:
    """The directions that give these annotations from the encoder's `features`, if there are any.

    There are none for another annotator or model, for prompts that held the class, or for scores
    that were edited afterwards.
    """
    source = annotations.traits.similarity
    vocabulary = annotations.vocabulary
    if (
        source is None
        or source.revision != encoder.provenance["revision"]
        or annotations.label_aware
    ):
        return None
    options = SimilarityOptions(templates=source.templates, contrast=source.contrast)
    annotator = Similarity(options, encoder)
    directions = annotator.directions(PromptSpec(vocabulary, np.ones(len(vocabulary), dtype=bool)))
    same = np.allclose(unit_rows(features) @ directions.T, annotations.scores, atol=_PRECISION_GAP)
    return directions if same else None
