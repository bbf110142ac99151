"""Setting a concept by hand, in the units that the head was trained on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.kinds import ConceptKind
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError, listing, unknown_name
from cbmlab.names import positions
from cbmlab.readers.cells import as_binary
from cbmlab.report.questions import questions_of


def settings_of(interventions: Any, vocabulary: Vocabulary, n: int) -> np.ndarray:
    """(n, k) values, or NaN to leave alone. A 1 sets the rest of its exclusive group to 0."""
    settings = np.full((n, len(vocabulary)), np.nan)
    if interventions is None:
        return settings
    if not isinstance(interventions, Mapping | pd.DataFrame):
        raise InputError('interventions maps concepts to 0 or 1, such as {"red object": 1}.')
    given = dict(_by_concept(name, interventions[name], vocabulary) for name in interventions)
    for name, column in zip(given, positions(map(str, given), vocabulary.names), strict=True):
        if column is None:
            raise unknown_name("concept", name, vocabulary.names)
        settings[:, column] = _values(given[name], name, vocabulary.concepts[column].kind, n)
    for group, members in vocabulary.groups.items():
        present = settings[:, members] == 1
        if (clashes := present[present.sum(axis=1) > 1]).size:
            both = vocabulary.take(np.array(members)[clashes[0]]).names
            raise InputError(
                f"{listing(both)} cannot be present together: the group '{group}' is exclusive."
            )
        settings[np.ix_(present.any(axis=1), members)] = present[present.any(axis=1)]
    return settings


def _by_concept(name: Any, value: Any, vocabulary: Vocabulary) -> tuple[Any, Any]:
    """A group's name takes one of its members, and a concept takes a word such as "yes"."""
    if not isinstance(value, str):
        return name, value
    questions = questions_of(vocabulary)
    (asked,) = positions([str(name)], [question.title for question in questions])
    if asked is not None and len((question := questions[asked]).columns) > 1:
        (member,) = positions([value], question.choices)
        if member is None:
            raise unknown_name(f"value of '{question.title}'", value, question.choices)
        return question.concepts.names[member], 1
    (column,) = positions([str(name)], vocabulary.names)
    if column is not None and (kind := vocabulary.kinds[column]).is_ordered:
        number = pd.to_numeric(value, errors="coerce")
        if pd.isna(number):
            raise InputError(f"Set '{name}' to {kind.values_in_words}, not to '{value}'.")
        return name, number
    if column is not None:
        said = as_binary(pd.Series([value.strip()]))
        if said is None or pd.isna(said[0]):
            raise InputError(f"Set '{name}' to 1 or yes, or to 0 or no, not to '{value}'.")
        return name, said[0]
    return name, value


def _values(given: Any, name: str, kind: ConceptKind, n: int) -> np.ndarray:
    values = arrays.as_numbers(np.ravel(arrays.to_numpy(given, name)), f"The value for '{name}'")
    if len(values) not in (1, n) or not kind.admits(values).all():
        raise InputError(
            f"Set '{name}' to {kind.values_in_words}: one value, or one for each of the "
            f"{n} images, where NaN leaves an image alone."
        )
    return values
