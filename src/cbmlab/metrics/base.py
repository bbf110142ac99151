"""What every metric returns, how it describes itself to the audit, and the checks they share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, ParamSpec, TypeVar

import numpy as np

from cbmlab.data import arrays
from cbmlab.errors import InputError
from cbmlab.metrics.stored_types import Number, Numbers
from cbmlab.readers.scores.categories import expand_categories

# Raise it when a metric's definition changes: summaries record it.
DEFINITIONS_VERSION = 6
LEAST_FIT_ROWS, LEAST_SCORED_ROWS = 20, 10
LEAST_OF_EACH_VALUE = 10  # test rows with a concept and without, for a verdict

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Result:
    """A metric's value, with what a reader needs to trust it.

    Attributes
    ----------
    value : NaN if it is undefined
    n : the rows that were used
    note : why it is undefined, if it is
    details : further figures, by name
    resamples : its value in each bootstrap resample, if it has any

    Examples
    --------
    >>> found = cbmlab.metrics.icl([[0.1, 0.2]], [[0, 1]])
    >>> found.value, found.note
    (nan, 'needs 20 test rows with true concepts, and two classes or concepts')
    """

    value: Number
    n: int = 0
    note: str | None = None
    details: Mapping[str, Number] = field(default_factory=dict, kw_only=True)
    # Models that share test rows share the resamples.
    resamples: Numbers | None = field(default=None, kw_only=True, repr=False)


def undefined(reason: str) -> Result:
    return Result(np.nan, 0, reason)


@dataclass(frozen=True)
class Metric:
    """A column of an audit. It goes wherever a metric's name goes.

    `compute` takes `scores` and `truth`, both (n, k) arrays with NaN for unknown, and returns a
    number. By name it may also take: `labels` and `predictions`, (n,) class names as strings;
    `probabilities`, a frame of (n, classes); `head`, a function from these rows' (n, k) scores to
    an (n, classes) array of logits; `classes`, the names of those columns; `embeddings`,
    (n, k, d); `train`, `names`, `subjects`, `scale` and `seed`. Where something that it requires is
    unknown, as the head of a reference row is, it is undefined.

    Attributes
    ----------
    key : its name, and its column in `summary`
    compute : the function
    better : "higher" or "lower", so that tables mark the best and a grid can select by it
    label : its heading in reports; by default the key
    reading : one sentence on how to read it; by default the first line of `compute`'s docstring
    rows : "test" gives it the test rows. "split" adds the train and val rows, marked by `train`,
        and is the default if it takes that. A number is the share of the test rows to mark instead

    Examples
    --------
    >>> def error(scores, truth):
    ...     return np.nanmean(abs(scores - truth))
    >>> metric = cbmlab.Metric("error", error, better="lower")
    >>> result = cbmlab.audit([[0.25], [0.75]], [[0], [1]], ["a", "b"], metrics=metric)
    >>> float(result.summary.at["model", "error"])
    0.25
    """

    key: str
    compute: Callable[..., Any]
    better: Literal["higher", "lower"] | None = None
    _: KW_ONLY
    label: str = ""
    reading: str = ""
    rows: Literal["split", "test"] | float | None = None
    takes_vectors: bool = False  # scores of shape (n, k, d)
    takes_amounts: bool = True  # truth that is a grade or a number
    needs_pairs: bool = True  # score j must stand for concept j
    judges_embeddings: bool = False  # where a model has both, it gets those and not the scores
    most_concepts: int | None = None  # where its work grows with their square

    def __post_init__(self) -> None:
        if not callable(self.compute) or self.better not in ("higher", "lower", None):
            raise InputError(
                f"The metric '{self.key}' needs a function, and better='higher', 'lower' or None."
            )
        function = getattr(self.compute, "func", self.compute)
        # A function that cannot tell the fit rows from the others is given test rows alone.
        fits = "train" in inspect.signature(self.compute).parameters
        defaults = {
            "label": self.key,
            "reading": (inspect.getdoc(function) or "A metric of your own.").splitlines()[0],
            "rows": "split" if fits else "test",
        }
        for name, value in defaults.items():
            object.__setattr__(self, name, getattr(self, name) or value)


def matching_rows(metric: Callable[P, R]) -> Callable[P, R]:
    """Let a public metric match its pandas arguments by their indexes, as the audit does."""
    signature = inspect.signature(metric)

    @functools.wraps(metric)
    def matched(*args: P.args, **kwargs: P.kwargs) -> R:
        bound = signature.bind(*args, **kwargs)
        bound.arguments.update(arrays.align_on_index(bound.arguments))
        return metric(*bound.args, **bound.kwargs)

    return matched


def checked(
    scores: Any, truth: Any, *, paired: bool = True, vectors: bool = True, amounts: bool = False
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...] | None]:
    """Scores and truth as arrays, with truth's columns in the scores' order, and their names."""
    values = arrays.as_scores(scores)
    if values.ndim == 3 and not vectors:
        raise InputError(f"This metric needs one number for each score, not {values.shape}.")
    names = arrays.column_names(scores)
    truth = expand_categories(truth, names, values.shape[1])
    true = arrays.as_truth(truth, len(values), amounts)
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
    """Which concepts have more than one true value."""
    return np.asarray(
        np.fmin.reduce(truth, initial=np.inf) < np.fmax.reduce(truth, initial=-np.inf)
    )


def unknown_scores(scores: np.ndarray) -> np.ndarray:
    """(n, k), also where each concept has a vector."""
    return np.isnan(scores).reshape(*scores.shape[:2], -1).any(axis=2)


def mean_of_defined(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else np.nan


def share(part: Any, whole: Any) -> np.ndarray:
    """part / whole, and NaN where whole is 0."""
    return np.asarray(part / np.where(whole == 0, np.nan, whole))
