"""A user's head, given as a function or as weights, in the form that the audit reruns."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.score_tables import Head
from cbmlab.errors import InputError
from cbmlab.readers.class_columns import name_columns, sorted_classes, spelt_as_labels

Function = Callable[[np.ndarray], np.ndarray]


def as_weights(value: Any, names: tuple[str, ...], vectors: np.ndarray | None) -> np.ndarray:
    """(classes, k); or (classes, k, d) for a head that reads `vectors`, of shape (n, k, d)."""
    weights = np.atleast_2d(arrays.as_numbers(value, "weights"))
    if vectors is not None and weights[0].size == vectors[0].size:
        return weights.reshape(len(weights), *vectors.shape[1:])
    if weights.ndim != 2 or weights.shape[1] != len(names):
        raise InputError(f"weights must be (classes, {len(names)}), not of shape {weights.shape}.")
    if (columns := arrays.column_names(value)) is None:
        return weights
    return weights[:, arrays.order_by_name(names, columns, "weights")]


def classes_of_weights(weights: Any, labels: np.ndarray) -> list[str] | None:
    """The index of a frame of weights, if it names the classes."""
    if not isinstance(weights, pd.DataFrame) or isinstance(weights.index, pd.RangeIndex):
        return None
    names = spelt_as_labels([arrays.name_of(name, "weights") for name in weights.index], labels)
    return names if set(labels) <= set(names) else None


def linear_function(weights: np.ndarray, bias: Any, classes: list[str] | None) -> Function:
    """`classes` name the rows of `weights`. A `bias` that names the same is matched by name."""
    offsets = np.ravel(arrays.as_numbers(bias, "bias"))
    if len(offsets) != len(weights):
        raise InputError(f"bias has {len(offsets)} values, and weights has {len(weights)} rows.")
    if np.isnan(offsets).any() or np.isnan(weights).any():
        raise InputError("weights and bias must have no missing values.")
    if classes and isinstance(bias, pd.Series) and not isinstance(bias.index, pd.RangeIndex):
        places = bias.index.map(str).get_indexer(classes)
        offsets = offsets[places] if (places >= 0).all() else offsets
    matrix = weights.reshape(len(weights), -1).T
    return lambda inputs: inputs.reshape(len(inputs), -1) @ matrix + offsets


def users_function(head: Any, candidates: dict[str, np.ndarray], like: Any) -> tuple[Function, str]:
    """`head` as a function of arrays, and the first of the named `candidates` that it takes.

    A torch module is given tensors like its parameters; any other function tensors if `like` is
    one, and else arrays.
    """
    if not callable(head):
        raise InputError(
            f"head must be a function from scores to logits, not a {type(head).__name__}. "
            "Of a scikit-learn classifier, give its decision_function."
        )
    tensor = next(head.parameters(), like) if hasattr(head, "parameters") else like
    forms = [tensor, None] if hasattr(tensor, "new_tensor") else [None]
    failures = []
    for what, inputs in candidates.items():
        for form in forms:
            function = partial(_call, head, form)
            try:
                function(inputs)
            except Exception as error:  # the user's code may raise anything
                failures.append((f"{what} of shape {inputs.shape}", error))
            else:
                return function, what
    tried, first = failures[0]
    raise InputError(f"head failed on {tried}: {type(first).__name__}: {first}") from first


def make_head(
    function: Function,
    inputs: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray | None,
    classes: list[str] | None,
) -> tuple[Head, np.ndarray]:
    """The head, and its logits on `inputs`. Two classes may share one logit: the second's."""
    logits = function(inputs)
    if not np.isfinite(logits).all():
        raise InputError("The head gives logits that are missing or infinite. Clip them.")
    is_single = logits.shape[1] == 1 and len(classes or sorted_classes(labels)) == 2

    def widened(found: np.ndarray) -> np.ndarray:
        return np.hstack([np.zeros_like(found), found]) if is_single else found

    names = name_columns(widened(logits), classes, labels, predictions, "the head's output")
    return Head(tuple(names), lambda values, _: widened(function(values))), widened(logits)


def _call(head: Any, tensor: Any, inputs: np.ndarray) -> np.ndarray:
    if tensor is not None and not tensor.is_floating_point():
        tensor = tensor.float()
    with _evaluating(head), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        output = head(inputs.copy() if tensor is None else tensor.new_tensor(inputs))
    logits = arrays.to_numpy(output, "The head's output").astype(float)
    logits = logits[:, None] if logits.ndim == 1 else logits
    if logits.ndim != 2 or len(logits) != len(inputs):
        raise InputError(f"it must give (rows, classes) logits, not the shape {logits.shape}.")
    return logits


@contextmanager
def _evaluating(head: Any) -> Iterator[None]:
    """In training mode a torch module would drop units, and learn from the audit's shuffles."""
    training = [module for module in getattr(head, "modules", tuple)() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True
