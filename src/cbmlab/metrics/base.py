"""What every metric returns, how it describes itself to the audit, and the checks they share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from cbmlab.data import arrays
from cbmlab.errors import InputError
from cbmlab.readers.categories import expand_categories

# Raise it when a metric's definition changes: summaries record it.
DEFINITIONS_VERSION = 2
LEAST_FIT_ROWS, LEAST_SCORED_ROWS = 20, 10
LEAST_OF_EACH_VALUE = 10  # test rows with a concept and without, for a verdict


@dataclass(frozen=True, eq=False)
class Result:
    value: float  # NaN if undefined
    n: int = 0  # rows used
    note: str | None = None  # why it is undefined
    details: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    # Its value in each bootstrap resample. Models that share test rows share the resamples.
    resamples: np.ndarray | None = field(default=None, kw_only=True, repr=False)


def undefined(reason: str) -> Result:
    return Result(np.nan, 0, reason)


@dataclass(frozen=True)
class Metric:
    """`compute` is given those that it names of: scores, truth, labels, train, names, subjects,
    embeddings, scale and seed. It returns a `Result`.
    """

    key: str
    label: str
    compute: Callable[..., Any]
    better: Literal["higher", "lower"] | None
    reading: str  # one sentence for the report
    # "split" fits on train and val rows and scores on test rows. The rest get test rows only:
    # a number is the share of them that `train` marks, and "test" gives no `train`.
    rows: Literal["split", "test"] | float = "test"
    takes_vectors: bool = False  # scores of shape (n, k, d)
    needs_pairs: bool = True  # score j must stand for concept j
    judges_embeddings: bool = False  # where a model has both, it gets those and not the scores
    most_concepts: int | None = None  # where its work grows with their square


def checked(
    scores: Any, truth: Any, *, paired: bool = True, vectors: bool = True
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...] | None]:
    """Scores and truth as arrays, with truth's columns in the scores' order, and their names."""
    values = arrays.as_scores(scores)
    if values.ndim == 3 and not vectors:
        raise InputError(f"This metric needs one number for each score, not {values.shape}.")
    names = arrays.column_names(scores)
    truth = expand_categories(truth, names, values.shape[1])
    true = arrays.as_truth(truth, len(values))
    true_names = arrays.column_names(truth)
    if names and true_names and (paired or set(names) == set(true_names)):
        true = true[:, arrays.order_by_name(names, true_names, "truth")]
    if paired and values.shape[1] != true.shape[1]:
        raise InputError(
            f"scores has {values.shape[1]} columns and truth has {true.shape[1]}; this metric "
            "needs one score for each concept."
        )
    return values, true, names or true_names


def too_few_rows(fit: np.ndarray, scored: np.ndarray) -> str | None:
    """The reason, if these row masks are too small for a probe."""
    if fit.sum() >= LEAST_FIT_ROWS and scored.sum() >= LEAST_SCORED_ROWS:
        return None
    return (
        f"needs true concepts on {LEAST_FIT_ROWS} rows to fit and {LEAST_SCORED_ROWS} to score, "
        f"and has {fit.sum()} and {scored.sum()}"
    )


def varies(truth: np.ndarray) -> np.ndarray:
    """Which concepts have both true values."""
    return (truth == 0).any(axis=0) & (truth == 1).any(axis=0)


def unknown_scores(scores: np.ndarray) -> np.ndarray:
    """(n, k), also where each concept has a vector."""
    return np.isnan(scores).reshape(*scores.shape[:2], -1).any(axis=2)


def mean_of_defined(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else np.nan


def share(part: Any, whole: Any) -> np.ndarray:
    """part / whole, and NaN where whole is 0."""
    return np.asarray(part / np.where(whole == 0, np.nan, whole))
