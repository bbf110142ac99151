"""The sparse linear head of LF-CBM and its relatives, as a scikit-learn classifier."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cbmlab.errors import InputError, check_whole_number
from cbmlab.solvers.elastic_net import fit_elastic_net


class SparseHead(ClassifierMixin, BaseEstimator):
    """Softmax regression that minimises GLM-SAGA's objective (Wong et al., 2021):

        mean cross-entropy + (lam / alpha) * (alpha * sum|W| + (1 - alpha) / 2 * sum W^2)

    The bias is free, classes are not reweighted, and the inputs are used as they come.

    Parameters
    ----------
    lam : the coefficient of sum|W|; more gives fewer concepts for each class
    alpha : the l1 share of the penalty, in (0, 1]
    tol : stop when no optimality condition is violated by more, on standardised inputs
    max_iter : give up, with a warning, after this many steps

    Attributes
    ----------
    coef_ : (n_classes, n_concepts), with two rows for two classes
    intercept_ : (n_classes,)
    optimality_ : the largest violation that is left

    Raises
    ------
    InputError : from `fit`, for a setting out of range or a single class

    Examples
    --------
    >>> cbmlab.SparseHead(lam=0.01).fit([[0, 1], [1, 1]], ["no", "yes"]).predict([[1, 0]]).tolist()
    ['yes']
    """

    def __init__(
        self, lam: float = 7e-4, alpha: float = 0.99, *, tol: float = 1e-5, max_iter: int = 20_000
    ) -> None:
        self.lam = lam
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, *, signs: Any = None) -> Self:
        """`X` is (n, n_concepts) and `y` (n,). Returns itself.

        `signs`, of the shape of `coef_`, keeps a weight from being negative where it is 1, and from
        being positive where it is -1.
        """
        self._check_settings()
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("SparseHead needs at least two classes, and y has one class.")
        shape = len(self.classes_), X.shape[1]
        if signs is not None and np.shape(signs) != shape:
            raise InputError(f"signs must be (classes, concepts), {shape}, not {np.shape(signs)}.")
        signs = None if signs is None else np.sign(signs)
        ridge = self.lam * (1 - self.alpha) / self.alpha
        fit = fit_elastic_net(X, codes, self.lam, ridge, self.tol, self.max_iter, signs=signs)
        self.coef_, self.intercept_ = fit.weights, fit.bias
        self.optimality_, self.n_iter_ = fit.violation, fit.iterations
        if fit.violation > self.tol:
            warnings.warn(
                f"SparseHead stopped {fit.violation:.1e} from optimal after {fit.iterations} "
                "steps. Raise max_iter or lam.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Returns (n, n_classes) logits; for two classes their difference, (n,)."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns (n, n_classes), in the order of `classes_`."""
        return softmax(self._logits(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Returns (n,) classes."""
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return (
            validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_.T + self.intercept_
        )

    def _check_settings(self) -> None:
        if not (isinstance(self.lam, Real) and 0 <= self.lam < np.inf):
            raise InputError(f"lam must be 0 or more, not {self.lam!r}.")
        if not (isinstance(self.alpha, Real) and 0 < self.alpha <= 1):
            raise InputError(f"alpha must be above 0 and at most 1, not {self.alpha!r}.")
        check_whole_number(self.max_iter, "max_iter")
