"""A model's output on a data set, as the table that an audit reads."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import BYPASSED, DISCOVERED, LABEL_AWARE, Head, ScoreTable
from cbmlab.models.concept_model import ConceptModel


def score_table(
    model: ConceptModel, data: Dataset, with_images: bool = True, interventions: object = None
) -> ScoreTable:
    """The model's own bottleneck on every row, beside whatever truth the data has for it."""
    found, about = model._forward(data, interventions), model.provenance
    judged = data.vocabulary if about["discovered"] and data.truth is not None else model.vocabulary
    marks = {LABEL_AWARE: about["label_aware"], DISCOVERED: about["discovered"]}
    marks[BYPASSED] = model._parts.residual is not None
    chances = pd.DataFrame(softmax(found.logits, axis=1), columns=list(model.classes))

    def rerun(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return model._parts.head(scores) + found.bypass[rows]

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
        weights=model.weights.to_numpy(),
        head=Head(model.classes, rerun, intervention_values=model._parts.intervention_values),
        ids=data.ids,
        images=data.images if with_images else None,
        meta={**data.meta, **{mark: np.full(len(data), "yes") for mark in marks if marks[mark]}},
        backbone=_backbone_title(model),
        dropped=tuple(about["dropped"]),
    )


def _backbone_title(model: ConceptModel) -> str:
    backbone = model.backbone
    size = f" at {backbone['image_size']} pixels" if "image_size" in backbone else ""
    return f"{backbone['model']}{size}{', fine-tuned' * ('tuned' in backbone)}"
