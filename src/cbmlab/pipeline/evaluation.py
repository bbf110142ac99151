"""`Evaluation`: how a run judges its models, and on which rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import check_fold_size, check_seed, codes_of, deal_folds
from cbmlab.errors import InputError, counted
from cbmlab.readers.class_columns import as_positive
from cbmlab.readers.subgroups import column_list, subgroups_of_dataset

_LEAST_POSITIVES = 10  # to choose a threshold on


@dataclass(frozen=True)
class Evaluation:
    folds: int | None = None
    positive: Any = None
    sensitivity: float | None = None
    by: tuple[str, ...] = ()
    split_seed: int = 0  # deals the folds

    def prepared(self, data: Dataset) -> Dataset:
        """Under folds DATA's split is set aside, and the final model learns from every row."""
        if self.folds is None:
            return data
        return replace(data, split=np.full(len(data), "train", dtype=object))

    def checked(self, data: Dataset) -> "Evaluation":
        """With `positive` spelt as in the prepared data. Refuses whatever doesn't suit that."""
        subgroups_of_dataset(data, self.by)
        if self.folds is not None:
            check_fold_size(self.folds, len(data))
            if (count := _units(data).max() + 1) < self.folds:
                raise InputError(
                    f"{self.folds} folds are too many for {counted(count, 'subject')}, since a "
                    "subject's rows stay together. Use fewer folds."
                )
        checked = replace(self, positive=as_positive(self.positive, data.labels))
        if self.sensitivity is not None:
            for rows in (data, *self.fold_data(data).values()):
                _check_positives(rows, checked.positive)
        return checked

    def fold_of_rows(self, data: Dataset) -> np.ndarray | None:
        """(n,) the folds' names, from "1"."""
        return None if self.folds is None else deal(data, self.folds, self.split_seed)

    def fold_data(self, data: Dataset) -> dict[str, Dataset]:
        folds = self.fold_of_rows(data)
        return {} if folds is None else holding_out(data, folds)


def make_evaluation(
    folds: object = None,
    positive: object = None,
    sensitivity: object = None,
    by: str | Iterable[str] | None = None,
    split_seed: int = 0,
) -> Evaluation:
    if folds is not None and not (isinstance(folds, Integral) and int(folds) >= 2):
        raise InputError(f"folds must be a whole number from 2, such as 5, not {folds!r}.")
    if sensitivity is not None and not (
        isinstance(sensitivity, Real) and 0 < float(sensitivity) < 1
    ):
        raise InputError(
            f"sensitivity is a share between 0 and 1, such as 0.9, not {sensitivity!r}."
        )
    if sensitivity is not None and positive is None:
        raise InputError("A sensitivity is that of one class. Name it with --positive.")
    return Evaluation(
        None if folds is None else int(folds),
        positive,
        None if sensitivity is None else float(sensitivity),
        column_list(by),
        check_seed(split_seed, "split seed"),
    )


def deal(data: Dataset, count: int, seed: int) -> np.ndarray:
    numbers = deal_folds(data.labels, count, _units(data), seed)
    return (numbers + 1).astype(str).astype(object)


def holding_out(data: Dataset, folds: np.ndarray) -> dict[str, Dataset]:
    """By fold: all the rows, with that fold's as the test rows."""
    return {
        name: replace(data, split=np.where(folds == name, "test", "train").astype(object))
        for name in sorted(set(folds), key=int)
    }


def _units(data: Dataset) -> np.ndarray:
    """A number that rows share if they have one subject, or show the same picture."""
    pictures = codes_of(np.array([image.digest() for image in data.images], dtype=object))
    if data.subjects is None:
        return pictures
    n = len(data)
    links = (np.ones(n), (pictures, n + codes_of(data.subjects)))
    _, groups = connected_components(sparse.coo_array(links, (2 * n, 2 * n)), directed=False)
    return codes_of(groups[pictures])


def _check_positives(data: Dataset, positive: str) -> None:
    count = len(set(_units(data)[(data.labels == positive) & (data.split != "test")]))
    if count < _LEAST_POSITIVES:
        noun = "image" if data.subjects is None else "subject"
        raise InputError(
            f"A threshold is chosen on training rows, and needs {_LEAST_POSITIVES} of "
            f"'{positive}'. A model here has {counted(count, noun)}. Leave out --sensitivity."
        )
