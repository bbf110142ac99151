"""Ranking columns and merging equal rows, which every probe does before it fits."""

import numpy as np
import pandas as pd


def dense_ranks(column: np.ndarray) -> np.ndarray:
    """0 for the smallest value, 1 for the next, and so on. Ties share a rank."""
    return np.unique(column, return_inverse=True)[1]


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
