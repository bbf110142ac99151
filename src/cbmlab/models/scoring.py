"""A model's output on a data set, as the table that an audit reads."""

from dataclasses import replace

import numpy as np
import pandas as pd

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
from cbmlab.errors import InputError, warn
from cbmlab.models.cbm import CBM, ForwardPass
from cbmlab.models.concept_model import ConceptModel, split_of
from cbmlab.models.explanations import in_label_units

_TRIED_ROWS = 64


def score_table(
    model: ConceptModel, data: Dataset, with_images: bool = True, interventions: object = None
) -> ScoreTable:
    """The model's own bottleneck on every row, beside whatever truth the data has for it."""
    if data.target_kind != model._target.kind:
        raise InputError(
            f"This model predicts a {model._target.kind}, and DATA's label is read as a "
            f"{data.target_kind}. Give --recipe target={model._target.kind}."
        )
    model._check_is_measured(data, interventions, len(data))
    found = model._forward(data, interventions)
    cbm = model._cbm
    is_bypassed = _is_bypassed(cbm, found)
    judged = data.vocabulary if model.discovered and data.truth is not None else model.vocabulary
    marks = {LABEL_AWARE: model.label_aware, DISCOVERED: model.discovered, BYPASSED: is_bypassed}
    chances = pd.DataFrame(found.probabilities, columns=list(model.classes))
    # A plain head reads no features, which would be most of the table's memory.
    features = found.features if cbm.reads_features else found.features[:, :0].copy()

    meta = {**data.meta, **{mark: np.full(len(data), "yes") for mark in marks if marks[mark]}}
    if model.threshold is not None:
        meta[THRESHOLD] = np.full(len(data), model.threshold)

    def rerun(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return cbm.logits(features[rows], scores)

    is_class = found.values is None
    classes = list(dict.fromkeys(model.classes + data.classes))
    table = ScoreTable(
        scores=found.scores,
        names=model.vocabulary.names,
        truth=data.truth_for(judged.names),
        truth_names=judged.names,
        labels=data.labels,
        scale=model.scale,
        predictions=np.array(model.classes, dtype=object)[found.predictions] if is_class else None,
        probabilities=chances.reindex(columns=classes, fill_value=0.0) if is_class else None,
        label_values=data.label_values,
        predicted_values=found.values,
        ratings=data.ratings_for(judged.names),
        split=data.split,
        subjects=data.subjects,
        copies=data.copies,
        edits=data.edits,
        groups=tuple(concept.group for concept in judged),
        kinds={concept.name: concept.kind for concept in judged},
        target=model._target,
        weights=_weights(model),
        weight_classes=model.classes,
        head=Head(model.classes, rerun, intervention_values=cbm.intervention_values),
        embeddings=cbm.embeddings(features, found.scores),
        ids=data.ids,
        images=(with_images and data.inputs.previews) or None,
        noun=data.inputs.noun_in_reports,
        meta=meta,
        backbone=_backbone_title(model),
        dropped=model.dropped,
    )
    return table.with_measured_aside()


def _weights(model: ConceptModel) -> np.ndarray | None:
    """For an ordered label, one row in the label's own units."""
    cbm = model._cbm
    if cbm.weights is None or not model._target.is_ordered:
        return cbm.weights
    return in_label_units(model)[0][None]


def _is_bypassed(cbm: CBM, found: ForwardPass) -> bool:
    """A plugin's head is handed the features too, and only a trial shows whether it uses them."""
    if cbm.side_channel is not None or not cbm.reads_features:
        return cbm.side_channel is not None
    features = found.features[:_TRIED_ROWS]
    scores = found.scores[:_TRIED_ROWS]
    swapped = cbm.logits(np.roll(features, 1, axis=0), scores)
    return not np.allclose(swapped, cbm.logits(features, scores), atol=1e-5)


def cohort_table(model: ConceptModel, data: Dataset, interventions: object) -> ScoreTable:
    """For data that the model may or may not have learned from, whatever its split says."""
    split = split_of(model, data)
    if split is None:
        warn(
            "This model was saved without a record of its training images, so DATA's own split "
            "says which rows are test rows. Check it, or train the model again."
        )
        return score_table(model, data, interventions=interventions)
    data = replace(data, split=split)
    table = score_table(model, data, interventions=interventions)
    unfamiliar = model._checked_forward(data, interventions).unfamiliar
    return replace(table, meta={**table.meta, UNFAMILIAR: unfamiliar})


def _backbone_title(model: ConceptModel) -> str:
    title = model.backbone["model"]
    if "image_size" in model.backbone:
        title += f" at {model.backbone['image_size']} pixels"
    if model._cbm.featuriser.network is not None:
        return f"{title}, tuned on the concepts"
    return f"{title}, fine-tuned" if "tuned" in model.backbone else title
