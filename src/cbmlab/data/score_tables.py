"""What an audit reads: one model's concept scores, beside the truth and the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.images import ImageRef, as_image_refs
from cbmlab.data.limits import check_size
from cbmlab.data.names import absent, check_unique, positions
from cbmlab.data.splits import SPLIT_SPELLINGS
from cbmlab.errors import InputError, listing, unknown_name

SCALES = ("logits", "probabilities", "hard", "cosines")
# A `meta:` column of this name marks scores that come from an annotator who knew the class.
LABEL_AWARE = "label_aware"
LABEL_AWARE_CAUTION = (
    "Label-aware: the annotator was told each image's class, which alone can earn high agreement "
    "without a look at the image."
)
# Marks of the same kind: scores that are an autoencoder's units, which match no concept by name;
DISCOVERED = "discovered"
# and predictions that a residual helped to make.
BYPASSED = "bypassed"


@dataclass(frozen=True, eq=False)
class Head:
    """What it takes to rerun a linear head, besides its weights."""

    classes: tuple[str, ...]
    logits: np.ndarray  # (n, classes)
    levels: np.ndarray  # (2, k): the scores that stand for absent and for present


@dataclass(frozen=True, eq=False)
class ScoreTable:
    scores: np.ndarray  # (n, k) or (n, k, d): what the head reads
    names: tuple[str, ...]
    truth: np.ndarray  # (n, k'): 0, 1 or NaN; column j goes with score j if the names are equal
    truth_names: tuple[str, ...]
    labels: np.ndarray  # (n,) class names
    scale: str
    predictions: np.ndarray | None = None
    probabilities: pd.DataFrame | None = None  # a column for each class
    split: np.ndarray | None = None
    subjects: np.ndarray | None = None
    groups: tuple[str | None, ...] | None = None  # of the true concepts
    weights: np.ndarray | None = None  # (classes, k), of the head
    head: Head | None = None
    ids: Sequence[str] | None = None
    images: Sequence[ImageRef] | None = None
    meta: Mapping[str, np.ndarray] = field(default_factory=dict)
    backbone: str | None = None
    dropped: tuple[str, ...] = ()  # concepts that the model was offered and doesn't have

    @property
    def label_aware(self) -> bool:
        return self.is_marked(LABEL_AWARE)

    def is_marked(self, mark: str) -> bool:
        return not absent([mark], list(self.meta))

    @property
    def is_paired(self) -> bool:
        return self.names == self.truth_names


def make_score_table(
    scores: Any,
    truth: Any,
    labels: Any,
    *,
    predictions: Any = None,
    split: Any = None,
    names: Any = None,
    groups: Any = None,
    subjects: Any = None,
    scale: str | None = None,
    probabilities: Any = None,
    weights: Any = None,
    images: Any = None,
) -> ScoreTable:
    """Check the arguments of `cbmlab.audit`, and bring them to one form."""
    given = arrays.align_on_index(
        {"scores": scores, "truth": truth, "labels": labels, "predictions": predictions}
        | {"split": split, "subjects": subjects, "probabilities": probabilities, "images": images}
    )
    values = arrays.as_scores(given["scores"])
    n = len(values)
    true = (
        np.full(values.shape[:2], np.nan) if truth is None else arrays.as_truth(given["truth"], n)
    )
    score_names, truth_names = _names(scores, truth, names, values.shape[1], true.shape[1])
    if len(score_names) == len(truth_names) and not absent(score_names, truth_names):
        true, truth_names = (
            true[:, arrays.order_by_name(score_names, truth_names, "truth")],
            score_names,
        )

    def named(what: str) -> np.ndarray | None:
        return None if given[what] is None else arrays.as_names(given[what], n, what)

    classes = arrays.as_names(given["labels"], n, "labels")
    check_size("labels", classes=len(pd.unique(classes)))
    chances = None if probabilities is None else _probabilities(given["probabilities"], classes)
    references = None if images is None else as_image_refs(given["images"])
    if references is not None:
        arrays.check_length(references, n, "images")
    return ScoreTable(
        scores=values,
        names=score_names,
        truth=true,
        truth_names=truth_names,
        labels=classes,
        scale=scale_of(values, scale),
        predictions=_predictions(named("predictions"), chances, classes),
        probabilities=chances,
        split=_split(named("split")),
        subjects=named("subjects"),
        groups=None if groups is None else _groups(groups, truth_names),
        weights=None if weights is None else _weights(weights, score_names),
        images=references,
    )


def sorted_classes(labels: np.ndarray) -> list[str]:
    """As scikit-learn orders them, had whole numbers not become text."""
    distinct = pd.unique(labels).tolist()
    numbered = all(name.removeprefix("-").isdecimal() for name in distinct)
    return sorted(distinct, key=int if numbered else str)


def _names(
    scores: Any, truth: Any, names: Any, k: int, k_true: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    of_scores, of_truth = arrays.column_names(scores), arrays.column_names(truth)
    if names is not None:
        given = tuple(str(name).strip() for name in np.atleast_1d(arrays.to_numpy(names, "names")))
        check_unique(given, "concept name")
        if len(given) not in (k, k_true):
            raise InputError(f"names has {len(given)} entries, for {k} columns of scores.")
        if len(given) != k:
            of_truth = of_truth or given
        elif of_scores is None:
            of_scores = given
        else:
            arrays.order_by_name(of_scores, given, "names")
            if k == k_true:
                of_truth = of_truth or given
    if k == k_true:
        shared = of_scores or of_truth or _numbered("concept", k)
        return shared, of_truth or shared
    return of_scores or _numbered("score", k), of_truth or _numbered("concept", k_true)


def _numbered(noun: str, count: int) -> tuple[str, ...]:
    # Padded, so that sorting by name is sorting by position.
    return tuple(f"{noun} {index:0{len(str(count - 1))}}" for index in range(count))


def scale_of(scores: np.ndarray, stated: str | None) -> str:
    """The stated scale, checked; else the one that the whole table suggests."""
    known = scores[~np.isnan(scores)]
    if not known.size:
        raise InputError("scores is empty: every value is missing.")
    fits = {"hard": ((known == 0) | (known == 1)).all()}
    fits["probabilities"] = known.min() >= 0 and known.max() <= 1
    if stated is None:
        return next((scale for scale, fit in fits.items() if fit), "logits")
    if stated not in SCALES:
        raise unknown_name("scale", stated, SCALES)
    if not fits.get(stated, True):
        raise InputError(
            f"The scale is given as '{stated}', but the scores run from {known.min():g} to "
            f"{known.max():g}. Hard scores are 0 or 1, and probabilities lie between."
        )
    return stated


def _split(split: np.ndarray | None) -> np.ndarray | None:
    if split is None:
        return None
    codes, given = pd.factorize(split)
    if wrong := [name for name in given if name.lower() not in SPLIT_SPELLINGS]:
        raise InputError(f"split must hold 'train', 'val' or 'test', not {listing(wrong)}.")
    return np.array([SPLIT_SPELLINGS[name.lower()] for name in given], dtype=object)[codes]


def _predictions(
    given: np.ndarray | None, probabilities: pd.DataFrame | None, labels: np.ndarray
) -> np.ndarray | None:
    if given is None:
        return None if probabilities is None else probabilities.idxmax(axis=1).to_numpy(object)
    if not set(given) & set(labels):
        raise InputError(
            f"predictions ({listing(pd.unique(given), 3)}) and labels "
            f"({listing(pd.unique(labels), 3)}) share no class. Name the classes alike in both."
        )
    return given


def _probabilities(value: Any, labels: np.ndarray) -> pd.DataFrame:
    chances = arrays.as_numbers(value, "probabilities")
    chances = chances[:, None] if chances.ndim == 1 else chances
    if chances.ndim != 2:
        raise InputError(f"probabilities must be (rows, classes), not of shape {chances.shape}.")
    arrays.check_length(chances, len(labels), "probabilities")
    if not ((chances >= 0) & (chances <= 1 + 1e-6)).all():
        raise InputError("probabilities must all lie between 0 and 1. Apply softmax to logits.")
    classes, names = sorted_classes(labels), list(arrays.column_names(value) or ())
    # Headers lose their case more easily than cells do.
    names = [
        name if name in classes or found is None else classes[found]
        for name, found in zip(names, positions(names, classes), strict=True)
    ]
    if chances.shape[1] == 1 and len(classes) == 2:
        names = classes[::-1] if names == classes[:1] else classes
        chances = np.hstack([1 - chances, chances])
    numbers = [str(index) for index in range(chances.shape[1])]
    names = names or (numbers if set(classes) <= set(numbers) else classes)
    if len(names) != chances.shape[1] or not set(classes) <= set(names):
        raise InputError(
            f"probabilities needs a column for each of the classes {listing(classes)}, named or "
            f"in sorted order; it has {chances.shape[1]}."
        )
    return pd.DataFrame(chances, columns=names)


def _groups(groups: Any, names: tuple[str, ...]) -> tuple[str | None, ...]:
    if not isinstance(groups, Mapping):
        if len(groups) != len(names):
            raise InputError(
                f"groups needs an exclusive group or None for each of the {len(names)} concepts, "
                f"and has {len(groups)}. To keep rows together, use subjects=."
            )
        return tuple(None if pd.isna(group) else str(group) for group in groups)
    found: list[str | None] = [None] * len(names)
    for group, members in groups.items():
        for member in members:
            (column,) = positions([member], names) if isinstance(member, str) else [member]
            if column is None or not 0 <= column < len(names):
                raise unknown_name("concept", member, names)
            found[column] = str(group)
    return tuple(found)


def _weights(value: Any, names: tuple[str, ...]) -> np.ndarray:
    weights = np.atleast_2d(arrays.as_numbers(value, "weights"))
    if weights.ndim != 2 or weights.shape[1] != len(names):
        raise InputError(f"weights must be (classes, {len(names)}), not of shape {weights.shape}.")
    columns = arrays.column_names(value)
    return (
        weights if columns is None else weights[:, arrays.order_by_name(names, columns, "weights")]
    )
