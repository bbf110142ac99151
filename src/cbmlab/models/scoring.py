"""A model's output on a data set, as the table that an audit reads."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import (
    BYPASSED,
    DISCOVERED,
    LABEL_AWARE,
    THRESHOLD,
    UNFAMILIAR,
    Head,
    ScoreTable,
)
from cbmlab.errors import warn
from cbmlab.metrics.base import LEAST_FIT_ROWS
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.parts import Parts
from cbmlab.models.presence import fit_presence


def score_table(
    model: ConceptModel, data: Dataset, with_images: bool = True, interventions: object = None
) -> ScoreTable:
    """The model's own bottleneck on every row, beside whatever truth the data has for it."""
    found = model._forward(data, interventions)
    parts = model._parts
    linear = parts if isinstance(parts, Parts) else None
    is_bypassed = linear is not None and linear.residual is not None
    judged = data.vocabulary if model.discovered and data.truth is not None else model.vocabulary
    marks = {LABEL_AWARE: model.label_aware, DISCOVERED: model.discovered, BYPASSED: is_bypassed}
    chances = pd.DataFrame(softmax(found.logits, axis=1), columns=list(model.classes))
    # A plain head reads no features, which would be most of the table's memory.
    features = found.features if linear is None or is_bypassed else found.features[:, :0].copy()

    meta = {**data.meta, **{mark: np.full(len(data), "yes") for mark in marks if marks[mark]}}
    if model.threshold is not None:
        meta[THRESHOLD] = np.full(len(data), model.threshold)

    def rerun(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return parts.logits(features[rows], scores)

    return ScoreTable(
        scores=found.scores,
        names=model.vocabulary.names,
        truth=data.truth_for(judged.names),
        truth_names=judged.names,
        labels=data.labels,
        scale=model.scale,
        predictions=np.array(model.classes, dtype=object)[found.predictions],
        probabilities=chances.reindex(
            columns=list(dict.fromkeys(model.classes + data.classes)), fill_value=0.0
        ),
        split=data.split,
        subjects=data.subjects,
        copies=data.copies,
        groups=tuple(concept.group for concept in judged),
        weights=None if linear is None else linear.head.weight,
        weight_classes=model.classes,
        head=Head(model.classes, rerun, intervention_values=parts.intervention_values),
        embeddings=None if isinstance(parts, Parts) else parts.embeddings(features, found.scores),
        ids=data.ids,
        images=data.images if with_images and data.has_images else None,
        meta=meta,
        backbone=_backbone_title(model),
        dropped=model.dropped,
    )


def with_true_presence(model: ConceptModel, learned: Dataset) -> ConceptModel:
    """Give a model that an annotator taught the true concepts' probabilities, where the rows that
    it `learned` from have enough labels. No score or prediction changes.
    """
    presence = model._presence
    truth = learned.truth_for(model.vocabulary.names)
    if presence is None or presence.is_from_truth.all():
        return model
    if not (has_labels := (~np.isnan(truth)).sum(axis=0) >= LEAST_FIT_ROWS).any():
        return model
    scores = model._forward(learned).scores
    never_seen = np.ones(len(learned), dtype=bool)
    true = fit_presence(scores, model.scale, model.vocabulary, truth, never_seen, True)
    return replace(model, _presence=presence.replacing(has_labels, true))


def cohort_table(model: ConceptModel, data: Dataset, interventions: object) -> ScoreTable:
    """For data that the model may or may not have learned from, whatever its split says."""
    if model._familiarity is None:
        warn(
            "This model was saved without a record of its training images, so DATA's own split "
            "says which rows are test rows. Check it, or train the model again."
        )
        return score_table(model, data, interventions=interventions)
    data = replace(data, split=model._familiarity.split_of(model._inputs(data)))
    table = score_table(model, data, interventions=interventions)
    unfamiliar = model._checked_forward(data, interventions).unfamiliar
    return replace(table, meta={**table.meta, UNFAMILIAR: unfamiliar})


def _backbone_title(model: ConceptModel) -> str:
    title = model.backbone["model"]
    if "image_size" in model.backbone:
        title += f" at {model.backbone['image_size']} pixels"
    return f"{title}, fine-tuned" if "tuned" in model.backbone else title
