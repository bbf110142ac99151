"""Multinomial logistic regression with an elastic-net penalty, by accelerated proximal gradient."""

from dataclasses import dataclass

import numpy as np

_CHECK_EVERY = 10


@dataclass(frozen=True)
class ElasticNetFit:
    weights: np.ndarray  # (classes, features)
    bias: np.ndarray  # (classes,)
    violation: float  # of the optimality conditions; 0 at the minimum
    iterations: int


def fit_elastic_net(
    features: np.ndarray,
    codes: np.ndarray,
    l1: float,
    l2: float,
    tolerance: float,
    most_steps: int,
    start: ElasticNetFit | None = None,
    signs: np.ndarray | None = None,
) -> ElasticNetFit:
    """Minimise  mean cross-entropy + l1 * sum|W| + l2 / 2 * sum W^2,  with a free bias.

    The search runs on standardised columns, with each column's penalty rescaled so that the
    problem stays the same. The violation is measured there too, so `tolerance` has no unit.
    `signs`, of W's shape, holds 1 where a weight may not be negative, -1 where it may not be
    positive, and else 0.
    """
    mean = features.mean(axis=0)
    spread = features.std(axis=0)
    spread = np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)  # constant: the bias has it
    design = np.vstack([((features - mean) / spread).T, np.ones(len(features))])
    lasso = np.append(l1 / spread, 0)
    ridge = np.append(l2 / spread**2, 0)
    loss = _CrossEntropy(design, codes)

    sizes = np.bincount(codes)
    current = np.zeros((len(sizes), len(design)))
    current[:, -1] = np.log(sizes) - np.log(sizes).mean()
    allowed = np.zeros_like(current)
    if signs is not None:
        allowed[:, :-1] = signs
    if start is not None:
        current[:, :-1] = start.weights * np.nan_to_num(spread, posinf=0)
        current[:, -1] = start.bias + start.weights @ mean
    ahead, momentum, step = current, 1.0, 1.0
    for iteration in range(1, most_steps + 1):
        value, gradient = loss.with_gradient(ahead)
        step *= 1.2
        while True:
            moved = ahead - step * gradient
            trial = (
                np.sign(moved) * np.maximum(np.abs(moved) - step * lasso, 0) / (1 + step * ridge)
            )
            if signs is not None:
                trial[trial * allowed < 0] = 0
            change = trial - ahead
            bound = value + np.vdot(gradient, change) + np.vdot(change, change) / (2 * step)
            if loss(trial) <= bound + 1e-14:
                break
            step /= 2
        if np.vdot(change, trial - current) < 0:  # momentum points uphill
            momentum = 1.0
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        ahead = trial + (momentum - 1) / following * (trial - current)
        current, momentum = trial, following

        if iteration % _CHECK_EVERY == 0 or iteration == most_steps:
            slope = loss.with_gradient(current)[1] + ridge * current
            pull = np.where(allowed == 0, np.abs(slope), -allowed * slope)
            excess = np.where(current == 0, pull - lasso, np.abs(slope + lasso * np.sign(current)))
            if (violation := float(excess.max())) <= tolerance:
                break
    weights = current[:, :-1] / spread
    return ElasticNetFit(weights, current[:, -1] - weights @ mean, violation, iteration)


class _CrossEntropy:
    def __init__(self, design: np.ndarray, codes: np.ndarray) -> None:
        self.design = design  # (features + 1, n)
        self.own = (codes, np.arange(len(codes)))

    def __call__(self, weights: np.ndarray) -> float:
        return self._forward(weights)[0]

    def with_gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, errors, totals = self._forward(weights)
        errors /= totals
        errors[self.own] -= 1
        return value, errors @ self.design.T / len(totals)

    def _forward(self, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logits = weights @ self.design
        logits -= logits.max(axis=0)
        own = logits[self.own]
        totals = np.exp(logits, out=logits).sum(axis=0)
        return float(np.mean(np.log(totals) - own)), logits, totals
