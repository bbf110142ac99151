"""Ridge regression to one value, with each weight held to a sign."""

import numpy as np
import scipy

from cbmlab.solvers.linear import Linear


def fit_regression(
    inputs: np.ndarray, values: np.ndarray, penalty: float, signs: np.ndarray | None = None
) -> Linear:
    """It minimises the mean squared error plus `penalty` times the weights' squares."""
    n, k = inputs.shape
    mean = inputs.mean(axis=0)
    design = np.vstack([inputs - mean, np.sqrt(n * penalty) * np.eye(k)])
    wanted = np.append(values - values.mean(), np.zeros(k))
    signs = np.zeros(k) if signs is None else signs
    bounds = np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)
    weight = scipy.optimize.lsq_linear(design, wanted, bounds, method="bvls").x
    return Linear(weight[None], np.array([values.mean() - mean @ weight]))
