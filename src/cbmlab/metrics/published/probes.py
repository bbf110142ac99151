"""Fitting a user's scikit-learn estimator in place of a compiled probe."""

from typing import Any

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.errors import InputError
from cbmlab.solvers.rows import merge_equal_rows


def fitted(probe: Any, features: np.ndarray, targets: np.ndarray) -> Any:
    from sklearn.base import clone
    from sklearn.svm import LinearSVC

    if not (hasattr(probe, "fit") and hasattr(probe, "get_params")) or isinstance(probe, type):
        raise InputError(
            f"probe must be a scikit-learn estimator such as LinearSVC(), not {probe!r}."
        )
    model = clone(probe)
    if "random_state" in model.get_params() and model.random_state is None:
        # Repeatable, yet not one seed for all fits, whose bad luck would then not average out.
        model.set_params(random_state=int(content_hash(features, targets)[:8], 16))
    if not isinstance(model, LinearSVC):
        return model.fit(features, targets)
    # The same objective, but liblinear can take minutes over rows that repeat.
    if model.class_weight == "balanced":
        classes, sizes = np.unique(targets, return_counts=True)
        weights = len(targets) / (len(classes) * sizes)
        model.set_params(class_weight=dict(zip(classes, weights, strict=True)))
    firsts, merged = merge_equal_rows(features, targets)
    if model.dual == "auto":
        model.set_params(dual=False)  # what it picks for the unmerged rows
    return model.fit(features[firsts], targets[firsts], sample_weight=np.bincount(merged))


def confidence(model: Any, features: np.ndarray) -> np.ndarray:
    """Any score that rises with the chance of class 1."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(features)[:, 1]
    return getattr(model, "decision_function", model.predict)(features)
