"""VLG-CBM (Srivastava et al., 2024): a detector's labels and crops, an MLP, a sparse head."""

import numpy as np
from pydantic import Field

from cbmlab.data.annotations import overlaps
from cbmlab.data.images import Crop
from cbmlab.models.backbones import BackboneOptions
from cbmlab.models.classifiers import ConceptClassifier, Extras
from cbmlab.models.heads import SparseHeadOptions, fit_sparse_head
from cbmlab.models.method import Bottleneck, Lesson, Method, passing
from cbmlab.models.train_loop import Schedule
from cbmlab.models.yes_no import YesNoOptions, threshold_of, with_yes_no, yes_no

_LEAST_WIDTH = 32  # narrower hidden layers lose concepts to dead units
_SAME_REGION, _LEAST_SIDE = 0.5, 4
_EPOCHS_OF_CROPS = 10  # are encoded beforehand, and then drawn again and again


class VlgCbmOptions(Schedule, YesNoOptions, SparseHeadOptions, BackboneOptions):
    hidden_layers: int = Field(default=3, ge=0)
    crop_probability: float = Field(default=0.01, ge=0, lt=1)
    balanced: bool = False
    weight_decay: float = Field(default=1e-5, ge=0)
    batch_size: int = Field(default=32, ge=1)


def fit(lesson: Lesson, options: VlgCbmOptions) -> Bottleneck:
    peaks = np.nanmax(lesson.concepts[lesson.train], axis=0)
    detected = (yes_no(lesson, options)[lesson.train] == 1).any(axis=0)
    lesson = with_yes_no(lesson.keeping(passing(peaks, detected, "vlg-cbm's threshold")), options)

    hidden = (max(len(lesson.vocabulary), _LEAST_WIDTH),) * options.hidden_layers
    crops = crops_to_concepts(lesson, options)
    _, extractor = ConceptClassifier(lesson, hidden, options.balanced, extras=crops).fit(options)
    extractor = extractor.standardised_on(lesson.features[lesson.train])
    return Bottleneck(
        lesson, extractor, fit_sparse_head(extractor(lesson.features), lesson, options)
    )


def crops_to_concepts(lesson: Lesson, options: VlgCbmOptions) -> Extras | None:
    """Boxes of present concepts, each labelled with the concepts that have a box in that place."""
    if lesson.annotations is None or lesson.annotations.boxes is None:
        return None
    scores, corners = lesson.annotations.boxes[..., 0], lesson.annotations.boxes[..., 1:]
    threshold = threshold_of(lesson.annotations, options)
    found = (lesson.concepts == 1)[..., None] & (
        (scores == scores[..., :1]) | (scores > (np.inf if threshold is None else threshold))
    )
    usable = found & ((corners[..., 2:] - corners[..., :2]).min(axis=-1) >= _LEAST_SIDE)
    rows = np.flatnonzero(lesson.train & usable.any(axis=(1, 2)))
    count = int(np.ceil(len(rows) * min(1, _EPOCHS_OF_CROPS * options.crop_probability)))
    if not count:
        return None

    rng = np.random.default_rng(0)  # the same crops for every seed, so that they are encoded once
    crops, labels = [], []
    for row in rng.permutation(rows)[:count]:
        concept = rng.choice(np.flatnonzero(usable[row].any(axis=1)))
        box = rng.choice(corners[row, concept, usable[row, concept]])
        crops.append(Crop(lesson.images[row], tuple(box.round().astype(int).tolist())))
        labels.append((found[row] & (overlaps(corners[row], box) > _SAME_REGION)).any(axis=1))
    features = lesson.encoder.embed_images(crops)
    return Extras(features, np.array(labels, dtype=float), options.crop_probability)


METHOD = Method("vlg-cbm", VlgCbmOptions, fit, "detector")
