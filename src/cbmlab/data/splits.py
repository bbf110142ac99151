"""Seeded, stratified partitions and samples that keep a case's rows together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cbmlab.errors import InputError, check_whole_number, counted

_SHARES = {"train": 0.6, "val": 0.1, "test": 0.3}
# Of the train rows, where there are no val rows. The second is for classes of two or three images.
VALIDATION_SHARES = (0.15, 0.45)
_LEAST_FOLD_ROWS = 4


def codes_of(values: np.ndarray) -> np.ndarray:
    """Number values by first appearance, so that renaming them changes nothing."""
    return pd.factorize(values)[0]


def check_seed(seed: object, name: str = "seed") -> int:
    return check_whole_number(seed, f"The {name}", least=0, most=2**32 - 1)


def make_split(labels: np.ndarray, cases: np.ndarray | None, seed: int) -> np.ndarray:
    parts = partition(labels, tuple(_SHARES.values()), cases, seed)
    return np.array(list(_SHARES), dtype=object)[parts]


def extend_split(
    known: np.ndarray, labels: np.ndarray, cases: np.ndarray | None, seed: int = 0
) -> np.ndarray:
    """Give a side to each row that has None: its case's, else the one its class is short of."""
    split = known.copy()
    units = _unit_of_row(labels, cases)
    classes = codes_of(labels)
    sides = list(_SHARES)
    is_known = pd.notna(known)
    counts = np.zeros((classes.max() + 1, len(sides)))
    np.add.at(counts, (classes[is_known], pd.Index(sides).get_indexer(known[is_known])), 1)
    side_of_unit = dict(zip(units[is_known], map(sides.index, known[is_known]), strict=True))
    for row in np.random.default_rng(seed).permutation(np.flatnonzero(~is_known)):
        own = counts[classes[row]]
        shortfall = np.array(list(_SHARES.values())) * (own.sum() + 1) - own
        side = side_of_unit.setdefault(units[row], int(shortfall.argmax()))
        own[side] += 1
        split[row] = sides[side]
    return split


def partition(
    labels: np.ndarray, shares: Sequence[float], cases: np.ndarray | None, seed: int
) -> np.ndarray:
    """Each row's part, from 0. A class too small to divide goes to the first part."""
    units = _shuffled_units(labels, cases, seed)
    by_class = units.groupby("label")["size"]
    middle = (by_class.cumsum() - units["size"] / 2) / by_class.transform("sum")
    units["part"] = np.searchsorted(np.cumsum(shares)[:-1], middle)
    return units["part"].sort_index().to_numpy()[_unit_of_row(labels, cases)]


def deal_folds(labels: np.ndarray, count: int, cases: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's fold, dealt in turn through the classes."""
    units = _shuffled_units(labels, cases, seed).sort_values("label", kind="stable")
    units["fold"] = np.arange(len(units)) % count
    return units["fold"].sort_index().to_numpy()[_unit_of_row(labels, cases)]


def check_fold_size(count: int, rows: int) -> None:
    """Scores are compared only within a fold."""
    if count * _LEAST_FOLD_ROWS > rows:
        raise InputError(
            f"{count:,} folds are too many for {counted(rows, 'row')}: a fold needs "
            f"{_LEAST_FOLD_ROWS}, since only its own scores can be compared. Use fewer folds."
        )


def stratified_sample(labels: np.ndarray, split: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Sorted row indices, in proportion from each class of each split.

    With one seed, a smaller sample lies inside a larger one, so its images are already cached.
    """
    return np.sort(sampling_order(labels, split, seed)[:size])


def sampling_order(labels: np.ndarray, split: np.ndarray, seed: int) -> np.ndarray:
    """All the row indices, in an order whose every beginning is a stratified sample."""
    urgency = pd.Series(split).map({"train": 0, "test": 1, "val": 2})
    rows = pd.DataFrame({"label": codes_of(labels), "urgency": urgency})
    rows = rows.iloc[np.random.default_rng(seed).permutation(len(rows))]
    strata = rows.groupby(["label", "urgency"])["label"]
    rows["turn"] = strata.cumcount() / strata.transform("size")
    return np.asarray(rows.sort_values(["turn", "urgency"], kind="stable").index)


def _unit_of_row(labels: np.ndarray, cases: np.ndarray | None) -> np.ndarray:
    return np.arange(len(labels)) if cases is None else codes_of(cases)


def _shuffled_units(labels: np.ndarray, cases: np.ndarray | None, seed: int) -> pd.DataFrame:
    """One row per case (or per row), with its size and its commonest class."""
    rows = pd.DataFrame({"unit": _unit_of_row(labels, cases), "label": codes_of(labels)})
    commonest = rows.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    units = commonest.reset_index().drop_duplicates("unit").set_index("unit").sort_index()
    units["size"] = np.bincount(rows["unit"])
    return units.iloc[np.random.default_rng(seed).permutation(len(units))]
