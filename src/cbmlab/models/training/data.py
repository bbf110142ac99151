"""From a data set to a `TrainingData`: the rows and the labels that a method may see."""

from typing import cast

import numpy as np

from cbmlab.annotators.api import check_has_concepts
from cbmlab.data.annotations import Annotations
from cbmlab.data.cases import in_cases_of
from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import VALIDATION_SHARES, codes_of, partition
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.protocol import Encoder
from cbmlab.errors import InputError, listing, warn
from cbmlab.locating.training import Marked
from cbmlab.models.method import TRUTH, Method, TrainingData
from cbmlab.options import Options

_LEAST_VALIDATION_ROWS = 4


def check_trainable(
    data: Dataset, method: Method, settings: Options, has_annotations: bool
) -> None:
    """Everything that can be refused before an image is encoded."""
    check_has_classes(data)
    train = data.split == "train"
    is_expert = method.learns_from(settings) == TRUTH
    if is_expert and (data.truth is None or np.isnan(data.truth[train]).all()):
        raise InputError(
            f"'{method.name}' learns from true concepts, and the train rows of {data.source} have "
            "none. Add concept columns, or use a method that needs none, such as 'lf-cbm'."
        )
    has_own_names = method.own_names is not None and method.own_names(settings) is not None
    if not has_own_names and not has_annotations:
        check_has_concepts(data)


def check_has_classes(data: Dataset) -> None:
    train = data.split == "train"
    if len(classes := set(data.labels[train])) < 2:
        raise InputError(
            f"Training needs two classes among the train rows, and {data.source} has "
            f"{listing(classes) or 'no train rows'}. Check its labels, its split and --limit."
        )
    if learning_rows(data)[1].all():
        raise InputError(f"{data.source} has too few images to train on and to validate with.")


def learning_rows(data: Dataset) -> tuple[Dataset, np.ndarray]:
    """The train and val rows, and a mask of the first. Too few val rows are made up from train."""
    data = data.take(_in_classes_of(data, data.split == "train") & (data.split != "test"))
    is_train = in_cases_of(data.split == "train", data.cases)  # else val rows would flatter it
    if (~is_train).sum() < _LEAST_VALIDATION_ROWS:
        for share in VALIDATION_SHARES:
            is_train = partition(data.labels, (1 - share, share), data.cases, seed=0) == 0
            if (~is_train).sum() >= _LEAST_VALIDATION_ROWS:
                break
        is_train |= ~_in_classes_of(data, is_train)
    return data, is_train


def _in_classes_of(data: Dataset, rows: np.ndarray) -> np.ndarray:
    classes = codes_of(data.labels)  # numbers, because np.isin is quadratic on strings
    return np.isin(classes, classes[rows])


def make_training_data(
    data: Dataset,
    is_train: np.ndarray,
    encoder: Encoder,
    annotations: Annotations | None,
    knows_truth: bool,
    seed: int,
    with_features: bool = True,
) -> TrainingData:
    """The only way by which the truth can reach a method."""
    vocabulary = data.vocabulary
    concepts = np.full((len(data), len(data.vocabulary)), np.nan)
    if annotations is not None:
        vocabulary, concepts = annotations.vocabulary, annotations.scores
    elif knows_truth:
        concepts = data.truth_for(vocabulary.names)
    else:
        cast(ImageEncoder, encoder).check_reads_text()
    target = data.target
    return TrainingData(
        encoder=encoder,
        inputs=data.inputs,
        features=encoder.embed(data.inputs) if with_features else np.empty((len(data), 0)),
        classes=target.values(data.labels),
        target=target,
        vocabulary=vocabulary,
        concepts=concepts,
        annotations=annotations,
        train=is_train,
        seed=seed,
        subjects=data.cases,
        marked=Marked.of(data),
    )


def without_blank_concepts(training: TrainingData, method: str) -> TrainingData:
    labelled = ~np.isnan(training.concepts[training.train]).all(axis=0)
    if not labelled.any():
        raise InputError(
            f"'{method}' has nothing to learn from: every train row's concepts are blank."
        )
    if not labelled.all():
        left_out = training.vocabulary.take(np.flatnonzero(~labelled)).names
        warn(f"{method} leaves out {listing(left_out)}: no train row has a label for it.")
    return training.keeping(np.flatnonzero(labelled))
