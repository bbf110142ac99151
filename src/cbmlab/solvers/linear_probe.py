"""Multinomial logistic regression on features, with its l2 penalty chosen on held-out rows."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import log_softmax

from cbmlab.solvers.linear import Linear

# scikit-learn's C, for features of mean square length 1.
_STRENGTHS = np.logspace(-1.5, 4, 12)
_FEW_STRENGTHS = (10, 100, 1000)
_UNTAUGHT = -30.0  # the logit of a class that had no row


def logistic_path(
    points: np.ndarray, classes: np.ndarray, n_classes: int, strengths: Iterable[float], steps: int
) -> Iterator[Linear]:
    """To (n, n_classes) logits, for each C in turn. Each fit starts from the one before."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    taught = np.unique(classes)
    model = LogisticRegression(max_iter=steps, warm_start=True)
    for strength in strengths:
        weight = np.zeros((n_classes, points.shape[1]))
        bias = np.full(n_classes, _UNTAUGHT)
        bias[taught] = 0
        if len(taught) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                warnings.filterwarnings("ignore", "The number of unique classes")
                model.set_params(C=strength).fit(points, classes)
            fitted = taught[-len(model.coef_) :]  # two classes share one row of weights
            weight[fitted] = model.coef_
            bias[fitted] = model.intercept_
        yield Linear(weight, bias)


def tuned_probe(
    features: np.ndarray, classes: np.ndarray, train: np.ndarray, held_out: Sequence[np.ndarray]
) -> Linear:
    """Fitted on the mask `train`. Each mask of `held_out` judges penalties fitted on the rest."""

    def path(rows: np.ndarray, strengths: np.ndarray) -> Iterator[Linear]:
        points, mean, size = _standardised(features[rows])
        probes = logistic_path(points, classes[rows], classes.max() + 1, strengths, steps=200)
        return (probe.after_standardising(mean, size) for probe in probes)

    losses: list[float] = []
    for probes in zip(*(path(~rows, _STRENGTHS) for rows in held_out), strict=True):
        pairs = zip(probes, held_out, strict=True)
        losses.append(sum(_loss(probe(features[rows]), classes[rows]) for probe, rows in pairs))
        if losses[-1] > min(losses):
            break
    return next(path(train, _STRENGTHS[[np.argmin(losses)]]))


def fit_class_probe(
    features: np.ndarray,
    classes: np.ndarray,
    train: np.ndarray,
    choices: Sequence[slice] = (slice(None),),
) -> Linear:
    """With the weak penalty, and the choice of columns, that suit the rows outside `train`."""
    fits = []
    for columns in choices:
        points, mean, size = _standardised(features[:, columns])
        points = points.astype(np.float32)
        n_classes = classes.max() + 1
        for probe in logistic_path(points[train], classes[train], n_classes, _FEW_STRENGTHS, 2000):
            loss = _loss(probe(points[~train]), classes[~train])
            fits.append((loss, columns, probe.after_standardising(mean, size)))
    _, columns, best = min(fits, key=lambda fit: fit[0])
    weight = np.zeros((len(best.bias), features.shape[1]))
    weight[:, columns] = best.weight
    return Linear(weight, best.bias)


def _standardised(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Centred, with a mean square length of 1; then the mean and the size that were taken out."""
    mean = features.mean(axis=0)
    size = float(np.sqrt(features.var(axis=0).sum())) or 1.0
    return (features - mean) / size, mean, size


def _loss(logits: np.ndarray, classes: np.ndarray) -> float:
    own = log_softmax(logits, axis=1)[np.arange(len(classes)), classes]
    is_taught = logits[np.arange(len(classes)), classes] != _UNTAUGHT
    return -float(own[is_taught].sum())
