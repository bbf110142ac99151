"""Post-hoc CBM (Yuksekgonul et al., 2023): features projected onto a bank of concept vectors."""

from typing import Literal

import numpy as np
from pydantic import Field

from cbmlab.encoders.encoder import unit_rows
from cbmlab.errors import InputError
from cbmlab.models.heads.linear import SparseHeadOptions, fit_residual, fit_sparse_head
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.layers.projections import fit_activation_vectors, text_directions
from cbmlab.models.method import TRUTH, FittedCBM, Method, TrainingData
from cbmlab.models.training.backbones import BackboneOptions
from cbmlab.models.training.yes_no import YesNoOptions, with_yes_no
from cbmlab.solvers.linear import Linear


class PhCbmOptions(SparseHeadOptions, YesNoOptions, BackboneOptions):
    bank: Literal["text", "examples"] = Field(
        default="text", description="Concept vectors from 'text', or from true 'examples'."
    )
    examples: int = Field(
        default=50, ge=1, description="Images with each concept, and as many without."
    )
    svm_c: float = Field(default=0.1, gt=0, description="The C of each concept's SVM.")
    residual: bool = Field(
        default=False, description="Add a head on the features, which bypasses the concepts."
    )
    lam: float = Field(
        default=2e-4,
        ge=0,
        description="The head's l1 penalty; more gives fewer concepts for each class.",
    )


def fit(data: TrainingData, options: PhCbmOptions) -> FittedCBM:
    if (directions := text_directions(data)) is not None:
        extractor = Extractor((Linear.without_bias(unit_rows(directions)),))
    else:
        data = _with_both_kinds_of_example(with_yes_no(data, options))
        extractor = fit_activation_vectors(data, examples=options.examples, c=options.svm_c)
    scores = extractor(data.features)
    head = fit_sparse_head(scores, data, options)
    residual = fit_residual(head(scores), data) if options.residual else None
    return FittedCBM(data, extractor, head, side_channel=residual)


def _with_both_kinds_of_example(data: TrainingData) -> TrainingData:
    labels = data.concepts[data.train]
    if not (both := (labels == 1).any(axis=0) & (labels == 0).any(axis=0)).any():
        raise InputError("ph-cbm needs train rows with a concept and without it, and finds none.")
    return data.keeping(np.flatnonzero(both))


def _supervision(options: PhCbmOptions) -> str:
    return "similarity" if options.bank == "text" else TRUTH


METHOD = Method("ph-cbm", fit, PhCbmOptions, _supervision, compares_with_text=True)
