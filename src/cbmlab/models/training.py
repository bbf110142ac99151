"""`train`: check what a method needs, hand it the train and val rows, and wrap what it learns."""

from dataclasses import replace
from typing import Any

import numpy as np

from cbmlab.annotators.annotating import annotate, check_has_concepts
from cbmlab.annotators.similarity import similarity_model_of
from cbmlab.data.annotations import Annotations, read_annotations
from cbmlab.data.dataset import Dataset, check_is_dataset
from cbmlab.data.names import absent
from cbmlab.data.splits import check_seed, codes_of, partition
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.errors import InputError, listing, warn
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.fitting import Lesson, Method
from cbmlab.models.methods import find_method
from cbmlab.storage import PathLike

_LEAST_VALIDATION_ROWS = 4
_VALIDATION_SHARES = (0.15, 0.45)  # the second for classes of two or three images


def train(
    data: Dataset,
    method: str,
    *,
    annotations: Annotations | PathLike | None = None,
    backbone: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    **options: Any,
) -> ConceptModel:
    """Train one CBM on the train rows, stopping by the val rows. Test rows take no part.

    Parameters
    ----------
    method : "cbm" learns from the data's true concepts; "labo" and "lf-cbm" never read them
    annotations : from `annotate`, or their file; by default the method's usual annotator runs
    backbone : the frozen network, by hub name or folder; by default the similarity model
    options : the method's settings, such as `lam=1e-3`
    """
    check_is_dataset(data)
    recipe, seed = find_method(method), check_seed(seed)
    settings = recipe.options.parse(options, method)
    if annotations is not None and not isinstance(annotations, Annotations):
        annotations = read_annotations(annotations)
    check_trainable(data, recipe, has_annotations=annotations is not None)

    data, is_train = _learning_rows(data)
    if recipe.annotator is not None:
        annotations = annotations or annotate(data, recipe.annotator, device=device)
        annotations = annotations.for_dataset(data)
    similarity_model = annotations and similarity_model_of(annotations)
    if recipe.reads_annotator_features and similarity_model:
        backbone = similarity_model
    encoder = open_encoder(backbone or similarity_model or DEFAULT_MODEL, device)

    annotations = annotations if recipe.annotator else None
    source = annotations or data
    vocabulary, concepts = _supervision(data, annotations, is_train, method)
    classes, codes = np.unique(data.labels, return_inverse=True)
    features = encoder.embed_images(data.images)
    annotations = annotations and replace(
        annotations, vocabulary=vocabulary, scores=concepts, boxes=None
    )
    fitted = recipe.fit(
        Lesson(encoder, features, codes, concepts, annotations, is_train, seed), settings
    )
    offered, vocabulary = source.vocabulary.names, vocabulary.take(fitted.kept)
    provenance = {
        "dropped": absent(offered, vocabulary.names),
        "label_aware": annotations is not None and annotations.label_aware,
        "seed": seed,
        "options": settings.model_dump(),
        "supervision": "true concepts" if annotations is None else annotations.provenance,
    }
    return ConceptModel(
        method,
        vocabulary,
        tuple(classes),
        fitted.scale,
        encoder.provenance,
        provenance,
        fitted.extractor,
        fitted.head,
        device,
    )


def check_trainable(data: Dataset, method: Method, has_annotations: bool) -> None:
    """Everything that can be refused before an image is encoded."""
    train = data.split == "train"
    if len(classes := set(data.labels[train])) < 2:
        raise InputError(
            f"Training needs two classes among the train rows, and {data.source} has "
            f"{listing(classes) or 'no train rows'}. Check its labels, its split and --limit."
        )
    if _learning_rows(data)[1].all():
        raise InputError(f"{data.source} has too few images to train on and to validate with.")
    if method.annotator is None and (data.truth is None or np.isnan(data.truth[train]).all()):
        raise InputError(
            f"'{method.name}' learns from true concepts, and the train rows of {data.source} have "
            "none. Add concept columns, or use a method that needs none, such as 'lf-cbm'."
        )
    if not has_annotations:
        check_has_concepts(data)


def _learning_rows(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """The train and val rows, and a mask of the first. Too few val rows are made up from train."""
    data = data.take(_in_classes_of(data, data.split == "train") & (data.split != "test"))
    is_train = data.split == "train"
    if (~is_train).sum() < _LEAST_VALIDATION_ROWS:
        for share in _VALIDATION_SHARES:
            is_train = partition(data.labels, (1 - share, share), data.subjects, seed=0) == 0
            if (~is_train).sum() >= _LEAST_VALIDATION_ROWS:
                break
        is_train |= ~_in_classes_of(data, is_train)
    return data, is_train


def _in_classes_of(data: Dataset, rows: np.ndarray) -> np.ndarray:
    classes = codes_of(data.labels)  # numbers, because np.isin is quadratic on strings
    return np.isin(classes, classes[rows])


def _supervision(
    data: Dataset, annotations: Annotations | None, is_train: np.ndarray, method: str
) -> tuple[Vocabulary, np.ndarray]:
    """The concepts that have labels on train rows, and those labels."""
    vocabulary, values = (
        (data.vocabulary, data.truth)
        if annotations is None
        else (annotations.vocabulary, annotations.scores)
    )
    assert values is not None
    labelled = ~np.isnan(values[is_train]).all(axis=0)
    if not labelled.any():
        raise InputError(
            f"'{method}' has nothing to learn from: every train row's concepts are blank."
        )
    if not labelled.all():
        left_out = vocabulary.take(np.flatnonzero(~labelled)).names
        warn(f"{method} leaves out {listing(left_out)}: no train row has a label for it.")
    return vocabulary.take(np.flatnonzero(labelled)), values[:, labelled]
