"""The sequential CBM (Koh et al., 2020): expert labels, a concept classifier, a sparse head."""

import numpy as np
from pydantic import Field

from cbmlab.models.extractors import fit_concept_classifier
from cbmlab.models.fitting import Bottleneck, Lesson, Method
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head


class CbmOptions(SparseHeadOptions):
    hidden: int = Field(0, ge=0)
    balanced: bool = True
    lr: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.01, ge=0)
    batch_size: int = Field(64, ge=1)
    epochs: int = Field(300, ge=1)
    patience: int = Field(16, ge=1)


def fit(lesson: Lesson, options: CbmOptions) -> Bottleneck:
    extractor = fit_concept_classifier(
        lesson,
        hidden=(options.hidden,) if options.hidden else (),
        balanced=options.balanced,
        learning_rate=options.lr,
        weight_decay=options.weight_decay,
        batch_size=options.batch_size,
        epochs=options.epochs,
        patience=options.patience,
    )
    head = fit_sparse_head(extractor(lesson.features), lesson, options)
    return Bottleneck(extractor, head, np.arange(lesson.concepts.shape[1]), "logits")


METHOD = Method("cbm", CbmOptions, fit, annotator=None)
