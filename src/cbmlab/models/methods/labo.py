"""LaBo (Yang et al., 2023): the similarities are the concepts, under a softmax-weighted head."""

import numpy as np
from pydantic import Field

from cbmlab.annotators.similarity import directions_behind
from cbmlab.models.extractors import fit_linear_copy
from cbmlab.models.fitting import Bottleneck, Lesson, Method
from cbmlab.models.heads import fit_softmax_head
from cbmlab.models.parts import Extractor, Linear
from cbmlab.options import Options

# The original multiplies by 100 the products of embeddings that are each about 10 long.
_TEMPERATURES = {"cosines": 10_000, "logits": 100}


class LaboOptions(Options):
    temperature: float | None = Field(None, gt=0)
    lr: float = Field(0.01, gt=0)
    batch_size: int = Field(256, ge=1)
    epochs: int = Field(2000, ge=1)
    patience: int = Field(100, ge=1)


def fit(lesson: Lesson, options: LaboOptions) -> Bottleneck:
    assert lesson.annotations is not None
    directions = directions_behind(lesson.annotations, lesson.encoder, lesson.features)
    if directions is None:
        extractor = fit_linear_copy(lesson)
    else:
        extractor = Extractor((Linear(directions, np.zeros(len(directions))),), unit_inputs=True)
    scale = "cosines" if lesson.annotations.scale == "cosines" else "logits"
    head = fit_softmax_head(
        extractor(lesson.features),
        lesson,
        temperature=options.temperature or _TEMPERATURES[scale],
        learning_rate=options.lr,
        batch_size=options.batch_size,
        epochs=options.epochs,
        patience=options.patience,
    )
    return Bottleneck(extractor, head, np.arange(lesson.concepts.shape[1]), scale)


METHOD = Method("labo", LaboOptions, fit, annotator="similarity", reads_annotator_features=True)
