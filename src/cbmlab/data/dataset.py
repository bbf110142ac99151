"""Labelled images, with whatever is known of their concepts."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbmlab.data.cases import Ties, apart, cases_of, describe_unjudged
from cbmlab.data.edits import Edits, families_of
from cbmlab.data.images.refs import ImageRef, as_image_refs
from cbmlab.data.inputs import Images, Inputs
from cbmlab.data.regions import Regions
from cbmlab.data.target import Target, TargetKind
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError, counted
from cbmlab.names import positions


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled images, n of them, with k concepts. Made by `load_dataset`.

    Attributes
    ----------
    ids : (n,) each image, as DATA spells it
    inputs : (n,) what a model reads: the images, or the features that were given for them
    labels : (n,) class names; for a grade or a number, its nearest level
    label_values : (n,) that grade or number; None for classes
    split : (n,) "train", "val" or "test"
    vocabulary : the k concepts
    truth : (n, k) of 0 and 1, or amounts, with NaN for unknown; None if nothing is known. Of
        several readers it is the consensus
    ratings : (n, readers, k) each reader's own labels, or None
    subjects : (n,), or None
    copies : (n,) the id of the first row that shows the same as each; None if no row is a copy
    edits : None, or with `originals`, (n,) the position of the row that each was edited from, or -1
    meta : (n,) columns by name, which are carried along and never trained on
    regions : the `Regions` that are marked in its images, or None

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40)
    >>> set(data.take(data.split == "test").split)
    {'test'}
    """

    source: str
    ids: tuple[str, ...]
    inputs: Inputs[Any]
    labels: np.ndarray
    split: np.ndarray
    vocabulary: Vocabulary
    truth: np.ndarray | None = None
    subjects: np.ndarray | None = None
    meta: Mapping[str, np.ndarray] = field(default_factory=dict)
    has_concept_list: bool = False  # the user chose the vocabulary, rather than DATA's columns
    readings: tuple[str, ...] = ()  # how each column was understood, in words
    regions: Regions | None = None
    # Where DATA has no split: the one that was drawn for it, and its seed.
    drawn_split: np.ndarray | None = None
    split_seed: int = 0
    copies: np.ndarray | None = None
    target_kind: TargetKind = "class"
    label_values: np.ndarray | None = None
    ratings: np.ndarray | None = None
    edits: Edits | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{np.sum(self.split == s):,} {s}" for s in ("train", "val", "test"))
        label = counted(len(self.classes), "class")
        if self.label_values is not None:
            label = f"a {self.target_kind} to predict"
        return (
            f"{self.source}: {counted(len(self), self.inputs.noun)} ({sizes}), "
            f"{label}, {counted(int((~self.vocabulary.is_measured).sum()), 'concept')}"
        )

    def describe(self) -> str:
        """Returns the sizes, and how each column was read."""
        marks = [] if self.regions is None else [f"regions: {self.regions}"]
        unjudged = describe_unjudged(self.split == "test", self.ties)
        return "\n  ".join(filter(None, [repr(self), *self.readings, *marks, unjudged]))

    @property
    def ties(self) -> Ties:
        return Ties(self.subjects, self.copies, families_of(self.edits))

    @property
    def cases(self) -> np.ndarray | None:
        """(n,) values that a subject's rows, copies and edits share; None if all stand alone."""
        return cases_of(*self.ties)

    @property
    def judged(self) -> np.ndarray:
        """A mask of the test rows, less those whose case is among the other rows too."""
        return apart(self.split == "test", self.cases)

    @property
    def target(self) -> Target:
        return Target.of(self.labels, self.target_kind, self.label_values)

    @property
    def classes(self) -> tuple[str, ...]:
        """The distinct labels, sorted."""
        return self.target.classes

    @property
    def images(self) -> tuple[ImageRef, ...]:
        """(n,) references to the images, each with a method `load`; none for other inputs."""
        return self.inputs.images

    @property
    def has_images(self) -> bool:
        """False if features were given in their place."""
        return self.inputs.kind == Images.kind

    def take(self, rows: np.ndarray) -> "Dataset":
        """Returns the rows that a mask or an array of indices picks."""
        rows = np.arange(len(self))[rows]
        copies = self.copies
        if copies is None and len(np.unique(rows)) < len(rows):
            copies = np.array(self.ids, dtype=object)
        return replace(
            self,
            ids=tuple(self.ids[row] for row in rows),
            inputs=self.inputs.take(rows),
            labels=self.labels[rows],
            split=self.split[rows],
            truth=None if self.truth is None else self.truth[rows],
            label_values=None if self.label_values is None else self.label_values[rows],
            ratings=None if self.ratings is None else self.ratings[rows],
            subjects=None if self.subjects is None else self.subjects[rows],
            copies=None if copies is None else copies[rows],
            edits=self.edits and self.edits.take(rows),
            meta={name: values[rows] for name, values in self.meta.items()},
            regions=None if self.regions is None else self.regions.take(rows),
            drawn_split=None if self.drawn_split is None else self.drawn_split[rows],
        )

    @property
    def has_amounts(self) -> bool:
        """Whether the label or any concept is a grade, a number or a measured value."""
        return self.target_kind != "class" or bool(self.vocabulary.is_ordered.any())

    def truth_for(self, names: Sequence[str]) -> np.ndarray:
        """(n, len(names)), unknown throughout for a concept that the data doesn't have."""
        truth = np.full((len(self), len(names)), np.nan)
        for column, found in enumerate(positions(names, self.vocabulary.names)):
            if self.truth is not None and found is not None:
                truth[:, column] = self.truth[:, found]
        return truth

    def ratings_for(self, names: Sequence[str]) -> np.ndarray | None:
        """(n, readers, len(names)), as `truth_for`; None without readers."""
        if self.ratings is None:
            return None
        readers = self.ratings.swapaxes(0, 1)
        return np.stack([replace(self, truth=own).truth_for(names) for own in readers], axis=1)

    def with_concepts(self, vocabulary: Vocabulary) -> "Dataset":
        """Returns the same rows, with whatever truth they have for these concepts."""
        truth = self.truth_for(vocabulary.names)
        ratings = self.ratings_for(vocabulary.names)
        return replace(self, vocabulary=vocabulary, truth=truth, ratings=ratings)

    def without_measured(self) -> "Dataset":
        """Returns the same rows, with only the concepts that are read from the image."""
        read = np.flatnonzero(~self.vocabulary.is_measured)
        is_whole = len(read) == len(self.vocabulary)
        return self if is_whole else self.with_concepts(self.vocabulary.take(read))

    def digest(self) -> str:
        """A hash of the inputs' content, the labels and the truth."""
        parts = [self.inputs.digests(), self.labels, self.vocabulary.names, self.truth]
        return content_hash(
            *parts, *(p for p in (self.label_values, self.ratings) if p is not None)
        )


def images_of(source: object) -> tuple[ImageRef, ...]:
    """The images of a data set, or one or more paths or PIL images."""
    if isinstance(source, Dataset):
        check_has_images(source, "A backbone")
    images = source.images if isinstance(source, Dataset) else as_image_refs(source)
    if not images:
        raise InputError("No images were given.")
    return images


def check_is_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise InputError(
            f"data must come from cbmlab.load_dataset, not be a {type(data).__name__}."
        )


def check_has_images(data: Dataset, who: str) -> None:
    if not data.has_images:
        advice = " Leave out --features." * (data.inputs.kind == "features")
        raise InputError(
            f"{who} needs images, and {data.source} has only {data.inputs.kind}.{advice}"
        )


def check_can_be_shown(data: Dataset, who: str, advice: str = "Leave out --features.") -> None:
    if not data.inputs.previews:
        raise InputError(
            f"{who} needs images or texts, and {data.source} has only {data.inputs.kind}. {advice}"
        )


def content_hash(*parts: object) -> str:
    """A hash of arrays and plain values that is the same in every process."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return total.hexdigest()[:32]
