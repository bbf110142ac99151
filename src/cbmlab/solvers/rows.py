"""Ranking columns and merging equal rows, which every probe does before it fits."""

import numpy as np
import pandas as pd


def dense_ranks(column: np.ndarray) -> np.ndarray:
    """0 for the smallest value, 1 for the next, and so on. Ties share a rank. It has no NaN."""
    if column.dtype.kind == "i" and len(column) and 0 <= column.min() <= column.max() < len(column):
        return (np.cumsum(np.bincount(column) > 0) - 1)[column]
    sample = column[:: len(column) // 32 + 1].tolist()
    if 2 * len(set(sample)) < len(sample):  # with few values, hashing beats sorting
        return np.asarray(pd.factorize(column, sort=True, use_na_sentinel=False)[0])
    order = np.argsort(column)
    rising = column[order]
    ranks = np.zeros(len(column), dtype=np.intp)
    ranks[order[1:]] = np.cumsum(rising[1:] != rising[:-1])
    return ranks


def merge_equal_rows(
    table: np.ndarray, labels: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The first index of each distinct row and label, and for every row the number of its own."""
    if len(pd.unique(table[:, 0])) == len(table):
        return np.arange(len(table)), np.arange(len(table))
    rows = np.ascontiguousarray(table if labels is None else np.column_stack([table, labels]))
    as_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    merged = pd.factorize(as_bytes.astype(object))[0]
    return np.unique(merged, return_index=True)[1], merged
