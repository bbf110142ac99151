"""Named F1: how much of the label's F1 the concepts' names account for."""

from collections.abc import Callable

import numpy as np

from cbmlab.data.levels import levels_of
from cbmlab.metrics.base import Result
from cbmlab.metrics.f1_y import class_counts
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.linear_probe import logistic_path

# From scores, and the row whose other information goes with each, to class numbers.
Classifier = Callable[[np.ndarray, np.ndarray], np.ndarray]
_SHUFFLED_ROWS, _MOST_SHUFFLES, _LEAST_SHUFFLES = 20_000, 20, 2
_PROBE_STEPS = 100


def named_f1(
    scores: np.ndarray, truth: np.ndarray, classes: np.ndarray, classify: Classifier, seed: int
) -> Result:
    """Macro F1 when each row keeps only what its true concepts say of its scores.

    A score is its mean over the rows with the same true value, plus a residual. Whole rows of
    residuals are shuffled, so that noise which the scores share still cancels in the head. A score
    whose truth is unknown is left as it is.

    Parameters
    ----------
    scores : (n, k) or (n, k, d), without gaps
    truth : (n, k) with NaN for unknown
    classes : (n,) numbers from 0, as `classify` gives them
    """
    vectors = scores.reshape(*truth.shape, -1)
    named = vectors.copy()
    levels = levels_of(truth)
    for level in np.unique(levels[~np.isnan(levels)]):
        members = levels == level
        means = np.einsum("nk,nkd->kd", members, vectors) / members.sum(axis=0).clip(min=1)[:, None]
        named = np.where(members[:, :, None], means, named)
    residuals = vectors - named
    known = ~np.isnan(truth)[:, :, None]

    def f1(donors: np.ndarray) -> float:
        mixed = (named + known * residuals[donors]).reshape(scores.shape)
        return class_counts(classes, classify(mixed, donors)).macro_f1

    n = len(scores)
    rng = np.random.default_rng(seed)
    shuffles = int(np.clip(_SHUFFLED_ROWS // n, _LEAST_SHUFFLES, _MOST_SHUFFLES))
    shuffled = float(np.mean([f1(rng.permutation(n)) for _ in range(shuffles)]))
    return Result(shuffled, n, details={"unshuffled_f1": f1(np.arange(n))})


def logistic_probe(scores: np.ndarray, classes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A stand-in for an unknown head: from scores like these to class numbers."""
    layer = logistic_layer(scores.reshape(len(scores), -1), classes, classes.max() + 1)
    return lambda inputs: layer(inputs.reshape(len(inputs), -1)).argmax(axis=1)


def logistic_layer(flat: np.ndarray, classes: np.ndarray, count: int) -> Linear:
    """To the logits of `count` classes."""
    mean = flat.mean(axis=0)
    spread = flat.std(axis=0)
    spread = np.where(spread > 1e-10 * np.abs(mean), spread, np.inf)
    (probe,) = logistic_path((flat - mean) / spread, classes, count, [1], _PROBE_STEPS)
    return probe.after_standardising(mean, spread)
