"""Ranking columns and merging equal rows, which every probe does before it fits."""

import numpy as np
import pandas as pd


def dense_ranks(column: np.ndarray) -> np.ndarray:
    """0 for the smallest value, 1 for the next, and so on. Ties share a rank."""
    return np.unique(column, return_inverse=True)[1]


def merge_equal_rows(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first index of each distinct row, and for every row the number of its distinct one."""
    merged = np.zeros(len(table), dtype=np.int64)
    for column in table.T:
        codes, values = pd.factorize(column, use_na_sentinel=False)
        merged, distinct = pd.factorize(merged * len(values) + codes)
        if len(distinct) == len(table):
            break
    return np.unique(merged, return_index=True)[1], merged
