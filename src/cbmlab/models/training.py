"""`train`: check what a method needs, hand it the train and val rows, and wrap what it learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmlab.annotators.api import annotate
from cbmlab.annotators.similarity import similarity_model_of
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_is_dataset
from cbmlab.data.splits import check_seed
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.metrics.intervention import find_intervention_values
from cbmlab.models.backbones import BackboneOptions, pretrained_on_classes
from cbmlab.models.bottlenecks import check_bottleneck, concept_labels, with_bottleneck
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.heads import SparseHeadOptions
from cbmlab.models.method import IMAGES_ALONE, TRUTH, FittedCBM, Method
from cbmlab.models.methods import find_method
from cbmlab.models.parts import Parts
from cbmlab.models.training_data import (
    check_trainable,
    learning_rows,
    make_training_data,
    without_blank_concepts,
)
from cbmlab.names import absent
from cbmlab.options import Options
from cbmlab.readers.annotations import read_annotations
from cbmlab.storage import PathLike


def train(
    data: Dataset,
    method: str,
    *,
    annotations: Annotations | PathLike | None = None,
    backbone: PathLike | None = None,
    bottleneck: str | None = None,
    seed: int = 0,
    device: str | None = None,
    **options: Any,
) -> ConceptModel:
    """Train one CBM on the train rows, stopping by the val rows. Test rows take no part.

    Parameters
    ----------
    method : "cbm", "cbm-independent" and "cbm-joint" learn from the data's true concepts;
        "naive", "labo", "lf-cbm", "vlg-cbm", "ph-cbm" and "dn-cbm" never read them
    annotations : from `annotate`, or their file; by default the method's usual annotator runs
    backbone : the network, by hub name or folder; by default the similarity model
    bottleneck : "logits", "probabilities" or "hard": what the head reads, if not the method's own
    options : the method's settings, such as `lam=1e-3` or `unfreeze=5`
    """
    check_bottleneck(bottleneck)
    return fit_method(data, method, annotations, backbone, seed, device, options).model(bottleneck)


@dataclass(frozen=True, eq=False)
class Trained:
    """A method's result, from which a model with any bottleneck can be made."""

    method: str
    fitted: FittedCBM
    provenance: Mapping[str, Any]
    device: str | None

    def model(self, bottleneck: str | None = None) -> ConceptModel:
        given = self.provenance["options"]
        head = SparseHeadOptions(
            **{k: given[k] for k in SparseHeadOptions.model_fields if k in given}
        )
        fitted = with_bottleneck(self.fitted, bottleneck or self.fitted.scale, head)
        training, encoder = fitted.data, fitted.data.encoder
        scores = fitted.extractor(training.features[training.train])
        intervention_values = find_intervention_values(
            scores, np.nanmean(concept_labels(training), axis=0), fitted.scale
        )
        return ConceptModel(
            self.method,
            training.vocabulary,
            training.class_names,
            fitted.scale,
            encoder.provenance,
            self.provenance,
            Parts(
                fitted.extractor, fitted.head, intervention_values, fitted.residual, encoder.tuned
            ),
            None if encoder.checkpoint.is_downloaded else encoder.checkpoint.folder,
            self.device,
        )


def fit_method(
    data: Dataset,
    method: str,
    annotations: Annotations | PathLike | None,
    backbone: PathLike | None,
    seed: int,
    device: str | None,
    options: Mapping[str, Any],
) -> Trained:
    check_is_dataset(data)
    recipe, seed = find_method(method), check_seed(seed)
    settings = recipe.options.parse(options, method)
    source = recipe.learns_from(settings)
    if annotations is not None and not isinstance(annotations, Annotations):
        annotations = read_annotations(annotations)
    check_trainable(data, recipe, settings, has_annotations=annotations is not None)
    backbone = choose_backbone(recipe, settings, backbone, similarity_model_of(annotations))
    encoder = open_encoder(backbone, device, image_size=getattr(settings, "image_size", None))

    data, is_train = learning_rows(data)
    if annotations is None and source not in (TRUTH, IMAGES_ALONE):
        own: dict[str, Any] = {}
        if recipe.compares_with_text and encoder.reads_text:
            own["model"] = encoder.checkpoint.name
        annotations = annotate(data, source, device=device, **own)
    annotations = None if source == TRUTH else annotations and annotations.for_dataset(data)
    training = make_training_data(data, is_train, encoder, annotations, source, seed)
    offered = training.vocabulary.names
    if source != IMAGES_ALONE:
        training = without_blank_concepts(training, method)
    if isinstance(settings, BackboneOptions) and settings.pretrain:
        training = training.seen_by(pretrained_on_classes(training, settings))

    fitted = recipe.fit(training, settings)
    discovered = source == IMAGES_ALONE
    provenance = {
        "dropped": [] if discovered else absent(offered, fitted.data.vocabulary.names),
        "discovered": discovered,
        "label_aware": annotations is not None and annotations.label_aware,
        "seed": seed,
        "options": settings.model_dump(),
        "supervision": source if annotations is None else annotations.provenance,
    }
    return Trained(method, fitted, provenance, device)


def choose_backbone(
    method: Method, settings: Options, backbone: PathLike | None, similarity_model: str | None
) -> str:
    """The user's, unless the method must use the model that made its similarities."""
    if method.compares_with_text and method.learns_from(settings) != TRUTH:
        return str(similarity_model or backbone or DEFAULT_MODEL)
    return str(backbone or similarity_model or DEFAULT_MODEL)
