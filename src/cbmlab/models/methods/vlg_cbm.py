"""VLG-CBM (Srivastava et al., 2024): a detector's labels and crops, an MLP, a sparse head."""

import numpy as np
from pydantic import Field

from cbmlab.data.annotations import overlaps
from cbmlab.data.images.refs import Crop
from cbmlab.errors import warn
from cbmlab.models.heads.linear import SparseHeadOptions, fit_sparse_head
from cbmlab.models.layers.classifiers import ConceptClassifier, CropAugmentation
from cbmlab.models.method import FittedCBM, Method, TrainingData, passing
from cbmlab.models.training.backbones import BackboneOptions
from cbmlab.models.training.loop import OptimiserOptions
from cbmlab.models.training.yes_no import YesNoOptions, threshold_of, with_yes_no, yes_no

_LEAST_WIDTH = 32  # narrower hidden layers lose concepts to dead units
_SAME_REGION, _LEAST_SIDE = 0.5, 4
_EPOCHS_OF_CROPS = 10  # are encoded beforehand, and then drawn again and again


class VlgCbmOptions(OptimiserOptions, YesNoOptions, SparseHeadOptions, BackboneOptions):
    hidden_layers: int = Field(default=3, ge=0, description="Of the concept classifier.")
    crop_probability: float = Field(
        default=0.01,
        ge=0,
        lt=1,
        description="The chance that a detected box takes an image's place.",
    )
    balanced: bool = Field(default=False, description="Weigh each concept's yes and no equally.")
    weight_decay: float = Field(default=1e-5, ge=0, description="AdamW's weight decay.")
    batch_size: int = Field(default=32, ge=1, description="Rows in each step.")


def fit(data: TrainingData, options: VlgCbmOptions) -> FittedCBM:
    peaks = np.nanmax(data.concepts[data.train], axis=0)
    detected = (yes_no(data, options)[data.train] == 1).any(axis=0)
    data = with_yes_no(data.keeping(passing(peaks, detected, "vlg-cbm's threshold")), options)

    hidden = (max(len(data.vocabulary), _LEAST_WIDTH),) * options.hidden_layers
    crops = crops_to_concepts(data, options)
    _, extractor = ConceptClassifier(data, hidden, options.balanced, crops=crops).fit(options)
    extractor = extractor.standardised_on(data.features[data.train])
    return FittedCBM(data, extractor, fit_sparse_head(extractor(data.features), data, options))


def crops_to_concepts(data: TrainingData, options: VlgCbmOptions) -> CropAugmentation | None:
    """Boxes of present concepts, each labelled with the concepts that have a box in that place."""
    if data.annotations is None or data.annotations.boxes is None:
        return None
    if not data.inputs.images:
        warn("vlg-cbm learns without its crops of the boxes, since there are no images to crop.")
        return None
    scores, corners = data.annotations.boxes[..., 0], data.annotations.boxes[..., 1:]
    threshold = threshold_of(data.annotations, options)
    found = (data.concepts == 1)[..., None] & (
        (scores == scores[..., :1]) | (scores > (np.inf if threshold is None else threshold))
    )
    usable = found & ((corners[..., 2:] - corners[..., :2]).min(axis=-1) >= _LEAST_SIDE)
    rows = np.flatnonzero(data.train & usable.any(axis=(1, 2)))
    count = int(np.ceil(len(rows) * min(1, _EPOCHS_OF_CROPS * options.crop_probability)))
    if not count:
        return None

    rng = np.random.default_rng(0)  # the same crops for every seed, so that they are encoded once
    crops, labels = [], []
    for row in rng.permutation(rows)[:count]:
        concept = rng.choice(np.flatnonzero(usable[row].any(axis=1)))
        box = rng.choice(corners[row, concept, usable[row, concept]])
        crops.append(Crop(data.inputs[row], tuple(box.round().astype(int).tolist())))
        labels.append((found[row] & (overlaps(corners[row], box) > _SAME_REGION)).any(axis=1))
    features = data.encoder.embed(crops)
    return CropAugmentation(features, np.array(labels, dtype=float), options.crop_probability)


METHOD = Method("vlg-cbm", fit, VlgCbmOptions, "detector")
