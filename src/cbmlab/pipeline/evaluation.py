"""`Evaluation`: how a run judges its models, and on which rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from cbmlab.console import say
from cbmlab.data.cases import check_some_judged, count_cases
from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import check_fold_size, check_seed, deal_folds
from cbmlab.errors import InputError, check_whole_number, counted
from cbmlab.readers.scores.class_columns import as_positive
from cbmlab.readers.scores.subgroups import column_list, subgroups_of_dataset

LOCALITY_BUDGET = 400
_LEAST_POSITIVES = 10  # to choose a threshold on


@dataclass(frozen=True)
class Evaluation:
    folds: int | None = None
    positive: Any = None
    sensitivity: float | None = None
    by: tuple[str, ...] = ()
    split_seed: int = 0  # deals the folds
    locality_budget: int | None = None  # passes for each model; None turns the test off

    def prepared(self, data: Dataset) -> Dataset:
        """Under folds DATA's split is set aside, and the final model learns from every row."""
        if self.folds is not None:
            return replace(data, split=np.full(len(data), "train", dtype=object))
        if "test" not in data.split and "val" in data.split:
            say("There are no test rows, so the val rows judge, and take no part in training.")
            data = replace(data, split=np.where(data.split == "val", "test", data.split))
        check_some_judged(data.split == "test", data.ties)
        return data

    def checked(self, data: Dataset) -> "Evaluation":
        """With `positive` spelt as in the prepared data. Refuses whatever doesn't suit that."""
        subgroups_of_dataset(data, self.by)
        if self.positive is not None and data.target.is_ordered:
            raise InputError(f"--positive names a class, and this label is a {data.target_kind}.")
        if self.folds is not None:
            check_fold_size(self.folds, len(data))
            if (count := count_cases(data.split == "train", data.cases)) < self.folds:
                raise InputError(
                    f"{self.folds} folds are too many for {counted(count, _noun(data))}, since a "
                    "subject's rows, and copies, stay together. Use fewer folds."
                )
        checked = replace(self, positive=as_positive(self.positive, data.labels))
        if self.sensitivity is not None:
            for rows in (data, *self.fold_data(data).values()):
                _check_positives(rows, checked.positive)
        return checked

    def fold_of_rows(self, data: Dataset) -> np.ndarray | None:
        """(n,) the folds' names, from "1"."""
        return None if self.folds is None else deal(data, self.folds, self.split_seed)

    def locality_rows(self, data: Dataset) -> np.ndarray:
        """The judged rows that have marks; none if the locality test is off."""
        if self.locality_budget is None or data.regions is None:
            return np.empty(0, dtype=int)
        is_judged = data.judged | (self.folds is not None)
        return np.flatnonzero(data.regions.marked & is_judged)

    def fold_data(self, data: Dataset) -> dict[str, Dataset]:
        folds = self.fold_of_rows(data)
        return {} if folds is None else holding_out(data, folds)


def make_evaluation(
    folds: object = None,
    positive: object = None,
    sensitivity: object = None,
    by: str | Iterable[str] | None = None,
    split_seed: int = 0,
    locality: bool = True,
    locality_budget: int = LOCALITY_BUDGET,
) -> Evaluation:
    if sensitivity is not None and not (
        isinstance(sensitivity, Real) and 0 < float(sensitivity) < 1
    ):
        raise InputError(
            f"sensitivity is a share between 0 and 1, such as 0.9, not {sensitivity!r}."
        )
    if sensitivity is not None and positive is None:
        raise InputError("A sensitivity is that of one class. Name it with --positive.")
    budget = check_whole_number(locality_budget, "The locality budget")
    return Evaluation(
        None if folds is None else check_whole_number(folds, "folds", least=2),
        positive,
        None if sensitivity is None else float(sensitivity),
        column_list(by),
        check_seed(split_seed, "split seed"),
        budget if locality else None,
    )


def deal(data: Dataset, count: int, seed: int) -> np.ndarray:
    numbers = deal_folds(data.labels, count, data.cases, seed)
    return (numbers + 1).astype(str).astype(object)


def holding_out(data: Dataset, folds: np.ndarray) -> dict[str, Dataset]:
    """By fold: all the rows, with that fold's as the test rows."""
    return {
        name: replace(data, split=np.where(folds == name, "test", "train").astype(object))
        for name in sorted(set(folds), key=int)
    }


def _noun(data: Dataset) -> str:
    return "image" if data.subjects is None else "subject"


def _check_positives(data: Dataset, positive: str) -> None:
    count = count_cases((data.labels == positive) & (data.split != "test"), data.cases)
    if count < _LEAST_POSITIVES:
        raise InputError(
            f"A threshold is chosen on training rows, and needs {_LEAST_POSITIVES} of "
            f"'{positive}'. A model here has {counted(count, _noun(data))}. "
            "Leave out --sensitivity."
        )
