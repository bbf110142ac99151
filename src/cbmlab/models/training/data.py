"""From a data set to a `TrainingData`: the rows and the labels that a method may see."""

from dataclasses import replace
from typing import cast

import numpy as np

from cbmlab.annotators.api import check_has_concepts
from cbmlab.data.annotations import Annotations
from cbmlab.data.cases import in_cases_of
from cbmlab.data.dataset import Dataset
from cbmlab.data.kinds import Measured, Number
from cbmlab.data.ratings import mean_rating
from cbmlab.data.splits import VALIDATION_SHARES, codes_of, partition
from cbmlab.data.target import LEAST_LEVELS
from cbmlab.data.vocabulary import Vocabulary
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
    if not method.takes_amounts:
        _check_has_no_amounts(data, method)
    if len(data.vocabulary) and data.vocabulary.is_measured.all():
        raise InputError(f"{data.source} has only measured values. Add a concept to read.")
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


def _check_has_no_amounts(data: Dataset, method: Method) -> None:
    if data.target.is_ordered:
        what = f"a label that is a {data.target_kind}"
    elif len(ordered := np.flatnonzero(data.vocabulary.is_ordered)):
        what = f"grades, numbers or measured values, as '{data.vocabulary.names[ordered[0]]}' is"
    else:
        return
    raise InputError(
        f"'{method.name}' cannot take {what}. Use a method that learns from true concepts, such "
        "as 'tuned-cbm' or 'probe-cbm'; or `cbmlab repair`, to ask an expert for some."
    )


def check_has_classes(data: Dataset) -> None:
    train = data.split == "train"
    if data.target.is_ordered and len(set(data.labels[train])) < LEAST_LEVELS:
        raise InputError(
            f"The train rows of {data.source} need {LEAST_LEVELS} levels of the label."
        )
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
        read = data.without_measured()
        values = read.truth_for(read.vocabulary.names)
        values = values if read.ratings is None else mean_rating(read.ratings)
        vocabulary = _spanning(read.vocabulary, values)
        concepts = vocabulary.as_shares(values)
    else:
        cast(ImageEncoder, encoder).check_reads_text()
    target = data.target
    training = TrainingData(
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
        label_values=data.label_values,
    )
    return with_measured(training, data)


def with_measured(training: TrainingData, data: Dataset) -> TrainingData:
    measured = data.vocabulary.measured
    values = data.truth_for(measured.names)
    measured = _spanning(measured, values)
    shares = measured.as_shares(values)
    return replace(training, measured_vocabulary=measured, measured_shares=shares)


def _spanning(vocabulary: Vocabulary, values: np.ndarray) -> Vocabulary:
    """A grade keeps its scale. A number's range is that of these rows, and so of no test row."""
    concepts = list(vocabulary)
    for column, concept in enumerate(concepts):
        if isinstance(concept.kind, Number | Measured) and not np.isnan(values[:, column]).all():
            concepts[column] = replace(concept, kind=concept.kind.spanning(values[:, column]))
    return Vocabulary(tuple(concepts))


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
