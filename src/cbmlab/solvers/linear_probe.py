"""Multinomial logistic regression on features, with its l2 penalty chosen on held-out rows."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.special import log_softmax

Probe = Callable[[np.ndarray], np.ndarray]  # from (n, width) features to (n, classes) logits
_STRENGTHS = np.logspace(-1.5, 4, 12)  # scikit-learn's C, for features of mean square length 1
_MOST_STEPS = 200
_UNTAUGHT = -30.0  # the logit of a class that had no row


def tuned_probe(
    features: np.ndarray, classes: np.ndarray, train: np.ndarray, held_out: Sequence[np.ndarray]
) -> Probe:
    """Fitted on the mask `train`. Each mask of `held_out` judges penalties fitted on the rest."""
    paths = [_path(features, classes, ~rows, _STRENGTHS) for rows in held_out]
    losses: list[float] = []
    for probes in zip(*paths, strict=True):
        pairs = zip(probes, held_out, strict=True)
        losses.append(sum(_loss(probe(features[rows]), classes[rows]) for probe, rows in pairs))
        if losses[-1] > min(losses):
            break
    return next(_path(features, classes, train, _STRENGTHS[[np.argmin(losses)]]))


def _path(
    features: np.ndarray, classes: np.ndarray, rows: np.ndarray, strengths: np.ndarray
) -> Iterator[Probe]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    mean = features[rows].mean(axis=0)
    size = np.sqrt(features[rows].var(axis=0).sum()) or 1.0
    inputs = (features[rows] - mean) / size
    taught = np.unique(classes[rows])
    model = LogisticRegression(max_iter=_MOST_STEPS, warm_start=True)
    for strength in strengths:
        weights = np.zeros((classes.max() + 1, len(mean)))
        bias = np.full(len(weights), _UNTAUGHT)
        bias[taught] = 0
        if len(taught) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "The number of unique classes")
                model.set_params(C=strength).fit(inputs, classes[rows])
            fitted = taught[-len(model.coef_) :]  # two classes share one row of weights
            weights[fitted] = model.coef_ / size
            bias[fitted] = model.intercept_ - weights[fitted] @ mean
        yield _linear(weights, bias)


def _linear(weights: np.ndarray, bias: np.ndarray) -> Probe:
    return lambda features: features @ weights.T + bias


def _loss(logits: np.ndarray, classes: np.ndarray) -> float:
    own = log_softmax(logits, axis=1)[np.arange(len(classes)), classes]
    is_taught = logits[np.arange(len(classes)), classes] != _UNTAUGHT
    return -float(own[is_taught].sum())
