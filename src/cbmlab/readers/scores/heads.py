"""A user's head, given as a function or as weights, in the form that the audit reruns."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from cbmlab.data import arrays
from cbmlab.data.score_tables import Head
from cbmlab.errors import InputError, listing
from cbmlab.names import absent, positions
from cbmlab.readers.scores.class_columns import name_columns, named_classes, sorted_classes

# To (rows, classes) logits: a data frame, where the head names its classes.
Function = Callable[[np.ndarray], Any]

_ROUNDING = 1e-6
_LEAST_PROBABILITY = 1e-15


def as_weights(value: Any, names: tuple[str, ...], vectors: np.ndarray | None) -> np.ndarray:
    """(classes, k); or (classes, k, d) for a head that reads `vectors`, of shape (n, k, d)."""
    if isinstance(value, pd.Series):
        value = value.to_frame().T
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
    names = _index_names(weights, "weights") if isinstance(weights, pd.DataFrame) else []
    return named_classes(names, labels, "the index of weights")


def linear_function(weights: np.ndarray, bias: Any, classes: list[str] | None) -> Function:
    """`classes` name the rows of `weights`. A `bias` that names the same is matched by name."""
    offsets = np.ravel(arrays.as_numbers(bias, "bias"))
    if len(offsets) != len(weights):
        raise InputError(f"bias has {len(offsets)} values, and weights has {len(weights)} rows.")
    if np.isnan(offsets).any() or np.isnan(weights).any():
        raise InputError("weights and bias must have no missing values.")
    names = _index_names(bias, "bias") if isinstance(bias, pd.Series) else []
    if len(names) > 1:
        offsets = offsets[_order_of_bias(names, classes)]
    matrix = weights.reshape(len(weights), -1).T
    return lambda inputs: inputs.reshape(len(inputs), -1) @ matrix + offsets


def users_function(
    head: Any, candidates: dict[str, np.ndarray], like: Any, names: tuple[str, ...]
) -> tuple[Function, str]:
    """`head` as a function of arrays, and what it reads: the scores, or else the embeddings.

    A torch module is given tensors like its parameters; any other function tensors if `like` is
    one, and else arrays. `like` is the scores as they were given, and `names` are theirs.
    """
    if not callable(head):
        raise InputError(
            f"head must be a function from scores to logits, not a {type(head).__name__}. "
            "Of a scikit-learn classifier, give its decision_function."
        )
    tensor = next(head.parameters(), like) if hasattr(head, "parameters") else like
    columns = _fitted_columns(head, arrays.column_names(like), names)
    function = partial(_call, head, tensor if hasattr(tensor, "new_tensor") else None, columns)
    failures = []
    for what, inputs in candidates.items():
        try:
            output = function(inputs)
        except Exception as error:  # the user's code may raise anything
            failures.append((f"{what} of shape {inputs.shape}", error))
        else:
            is_logits = not are_probabilities(np.asarray(output))
            return function if is_logits else lambda values: as_logits(function(values)), what
    tried, first = failures[0]
    raise InputError(f"head failed on {tried}: {type(first).__name__}: {first}") from first


def are_probabilities(output: np.ndarray) -> bool:
    """Whether a head ends in a softmax or a sigmoid. Logits don't all stay between 0 and 1."""
    return bool(((output >= 0) & (output <= 1 + _ROUNDING)).all())


def as_logits(probabilities: Any) -> Any:
    """Of (rows, classes), or of one column for the second of two classes."""
    clipped = probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return logit(clipped) if clipped.shape[1] == 1 else np.log(clipped)


def make_head(
    function: Function,
    inputs: np.ndarray,
    labels: np.ndarray,
    predictions: np.ndarray | None,
    classes: list[str] | None,
) -> tuple[Head, np.ndarray]:
    """The head, and its logits on `inputs`. Two classes may share one logit: the second's."""
    output = function(inputs)
    logits = np.asarray(output)
    classes = classes or named_classes(arrays.column_names(output) or (), labels, "the head")
    if not np.isfinite(logits).all():
        raise InputError("The head gives logits that are missing or infinite. Clip them.")
    is_single = logits.shape[1] == 1 and len(classes or sorted_classes(labels)) == 2

    def widened(found: np.ndarray) -> np.ndarray:
        return np.hstack([np.zeros_like(found), found]) if is_single else found

    names = name_columns(widened(logits), classes, labels, predictions, "the head's output")
    head = Head(tuple(names), lambda values, _: widened(np.asarray(function(values))))
    return head, widened(logits)


def _index_names(value: pd.DataFrame | pd.Series, what: str) -> list[str]:
    if value.index.equals(pd.RangeIndex(len(value))):
        return []
    return [arrays.name_of(name, what) for name in value.index]


def _order_of_bias(names: list[str], classes: list[str] | None) -> list[int]:
    rows = classes or sorted_classes(np.array(names, dtype=object))
    places = [place for place in positions(rows, names) if place is not None]
    if not places:
        return list(range(len(names)))
    if len(places) < len(names) or (classes is None and rows != names):
        raise InputError(
            f"bias is for {listing(names)}, and the rows of weights are taken to be for "
            f"{listing(rows)}. Give weights as a frame with the same index."
        )
    return places


def _fitted_columns(
    head: Any, own: tuple[str, ...] | None, names: Sequence[str]
) -> dict[str, int] | None:
    """The columns that a scikit-learn model was fitted on, each with its place in the scores."""
    features = getattr(getattr(head, "__self__", None), "feature_names_in_", None)
    if features is None:
        return None
    fitted = arrays.column_names(pd.DataFrame(columns=features)) or ()
    given = own or tuple(names)
    if len(fitted) != len(given) or (own is None and absent(fitted, given)):
        return None
    order = arrays.order_by_name(given, fitted, "the head's training data")
    return dict(zip(features, np.argsort(order).tolist(), strict=True))


def _call(head: Any, tensor: Any, columns: dict[str, int] | None, inputs: np.ndarray) -> Any:
    if tensor is not None and not tensor.is_floating_point():
        tensor = tensor.float()
    given = inputs.copy() if tensor is None else tensor.new_tensor(inputs)
    if columns is not None:
        given = pd.DataFrame(inputs[:, list(columns.values())], columns=list(columns))
    with _evaluating(head), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        output = head(given)
    logits = arrays.to_numpy(output, "The head's output").astype(float)
    logits = logits[:, None] if logits.ndim == 1 else logits
    if logits.ndim != 2 or len(logits) != len(inputs):
        raise InputError(f"it must give (rows, classes) logits, not the shape {logits.shape}.")
    names = arrays.variable_names(output) or _fitted_classes(head, logits.shape[1])
    return pd.DataFrame(logits, columns=names) if len(names) == logits.shape[1] else logits


def _fitted_classes(head: Any, width: int) -> list[str]:
    """Those of a scikit-learn classifier's outputs. Of two classes, a lone one is the second's."""
    classes = np.ravel(getattr(getattr(head, "__self__", None), "classes_", [])).tolist()
    return [arrays.name_of(name, "The head's classes") for name in classes[-width:]]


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
