"""Which class each column of a model's probabilities or logits stands for."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.errors import InputError, listing, unknown_name
from cbmlab.names import positions


def sorted_classes(labels: np.ndarray) -> list[str]:
    """As scikit-learn orders them, had whole numbers not become text."""
    distinct = pd.unique(labels).tolist()
    numbered = all(name.removeprefix("-").isdecimal() for name in distinct)
    return sorted(distinct, key=int if numbered else str)


def as_classes(value: Any, labels: np.ndarray) -> list[str]:
    """The user's `classes=`, checked against the labels."""
    given = np.ravel(arrays.to_numpy(value, "classes"))
    classes = arrays.as_names(given, len(given), "classes").tolist()
    if len(set(classes)) < len(classes):
        raise InputError(f"classes names a class twice: {listing(classes, 12)}.")
    if lacking := sorted(set(labels) - set(classes)):
        raise InputError(
            f"classes ({listing(classes)}) lacks {listing(lacking)} of the labels. List every "
            "class, spelt as in labels, in the order of the model's columns."
        )
    return classes


def as_positive(value: Any, labels: np.ndarray) -> str | None:
    """The user's `positive=`, spelt as in the labels."""
    if value is None:
        return None
    given = arrays.name_of(np.asarray(value).tolist(), "positive")
    (name,) = spelt_as_labels([given], labels)
    if name not in (classes := sorted_classes(labels)):
        raise unknown_name("positive class", given, classes)
    return name


def as_probabilities(
    value: Any, labels: np.ndarray, predictions: np.ndarray | None, classes: list[str] | None
) -> pd.DataFrame:
    """A column for each class. Two classes may share one column: that of the second."""
    chances = arrays.as_numbers(value, "probabilities")
    chances = chances[:, None] if chances.ndim == 1 else chances
    if chances.ndim != 2:
        raise InputError(f"probabilities must be (rows, classes), not of shape {chances.shape}.")
    arrays.check_length(chances, len(labels), "probabilities")
    if not ((chances >= 0) & (chances <= 1 + 1e-6)).all():
        raise InputError("probabilities must all lie between 0 and 1. Apply softmax to logits.")
    names = spelt_as_labels(arrays.variable_names(value) or (), labels)
    both = classes or sorted_classes(labels)
    if chances.shape[1] == 1 and len(both) == 2:
        names = both[::-1] if names == both[:1] else both
        chances = np.hstack([1 - chances, chances])
    names = name_columns(chances, names or classes, labels, predictions, "probabilities")
    return pd.DataFrame(chances, columns=names)


def spelt_as_labels(names: Sequence[str], labels: np.ndarray) -> list[str]:
    """Headers lose their case more easily than cells do."""
    classes = sorted_classes(labels)
    return [
        name if name in classes or found is None else classes[found]
        for name, found in zip(names, positions(names, classes), strict=True)
    ]


def named_classes(names: Sequence[str], labels: np.ndarray, what: str) -> list[str] | None:
    """The classes of a head's outputs, if their `names` say. A lone output is the second's."""
    found = spelt_as_labels(names, labels)
    classes = sorted_classes(labels)
    lacking = [name for name in classes if name not in found]
    if not lacking:
        return found
    if len(found) == len(lacking) == 1 and len(classes) == 2:
        return [*lacking, *found]
    # Numbers may be codes that the model was trained on.
    if len(lacking) == len(classes) or all(name.isdecimal() for name in found):
        return None
    raise InputError(
        f"The classes in {what} ({listing(found)}) lack {listing(lacking)} of the labels. "
        "Name the classes alike in both."
    )


def name_columns(
    outputs: np.ndarray,
    names: list[str] | None,
    labels: np.ndarray,
    predictions: np.ndarray | None,
    what: str,
) -> list[str]:
    """The class of each column of `outputs`, (n, columns): `names`, or else the sorted classes."""
    classes = sorted_classes(labels)
    numbers = [str(index) for index in range(outputs.shape[1])]
    found = names or (numbers if set(classes) <= set(numbers) else classes)
    if len(found) != outputs.shape[1] or not set(classes) <= set(found):
        raise InputError(
            f"{what} needs a column for each of the classes {listing(classes)}, named, in sorted "
            f"order or in that of classes=; it has {outputs.shape[1]}."
        )
    if not names:
        _refuse_text_order(outputs, found, labels if predictions is None else predictions, what)
    return found


def _refuse_text_order(
    outputs: np.ndarray, by_number: list[str], expected: np.ndarray, what: str
) -> None:
    """torchvision sorts folders as text, which puts class 10 before class 2."""
    by_text = sorted(by_number)
    best = outputs.argmax(axis=1)
    as_numbers, as_text = (
        int((np.array(order, dtype=object)[best] == expected).sum())
        for order in (by_number, by_text)
    )
    if as_text - as_numbers > 2 * np.sqrt(as_text + as_numbers):
        raise InputError(
            f"The columns of {what} seem to be sorted as text ({listing(by_text, 4)}), not by "
            "number. Give their order with classes=, such as classes=dataset.classes."
        )


def codes_for_no_label(classes: set[str], of_model: set[str]) -> list[str]:
    """Labels such as -100 and 255, which the model doesn't have and which suit no numbering."""
    return [
        name
        for name in sorted(classes - of_model)
        if re.fullmatch(r"-\d+|255|9999?|nan|n/a|\?|unlabell?ed|ignored?", name, re.IGNORECASE)
        and classes != {"-1", "1"}
        and not (name.isdecimal() and len(classes) > int(name) / 2)
    ]
