"""A model's output on a data set, as the table that an audit reads."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import BYPASSED, DISCOVERED, LABEL_AWARE, Head, ScoreTable
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.parts import Parts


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

    def rerun(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return parts.logits(features[rows], scores)

    return ScoreTable(
        scores=found.scores,
        names=model.vocabulary.names,
        truth=data.truth_for(judged.names),
        truth_names=judged.names,
        labels=data.labels,
        scale=model.scale,
        predictions=np.array(model.classes, dtype=object)[found.logits.argmax(axis=1)],
        probabilities=chances.reindex(
            columns=list(dict.fromkeys(model.classes + data.classes)), fill_value=0.0
        ),
        split=data.split,
        subjects=data.subjects,
        groups=tuple(concept.group for concept in judged),
        weights=None if linear is None else linear.head.weight,
        head=Head(model.classes, rerun, intervention_values=parts.intervention_values),
        embeddings=None if isinstance(parts, Parts) else parts.embeddings(features, found.scores),
        ids=data.ids,
        images=data.images if with_images else None,
        meta={**data.meta, **{mark: np.full(len(data), "yes") for mark in marks if marks[mark]}},
        backbone=_backbone_title(model),
        dropped=model.dropped,
    )


def _backbone_title(model: ConceptModel) -> str:
    title = model.backbone["model"]
    if "image_size" in model.backbone:
        title += f" at {model.backbone['image_size']} pixels"
    return f"{title}, fine-tuned" if "tuned" in model.backbone else title
