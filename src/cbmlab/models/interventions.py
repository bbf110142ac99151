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


def settings_of(interventions: Any, vocabulary: Vocabulary, n: int) -> np.ndarray:
    """(n, k) of 0, 1, or NaN to leave alone. A 1 sets the rest of its exclusive group to 0."""
    settings = np.full((n, len(vocabulary)), np.nan)
    if interventions is None:
        return settings
    if not isinstance(interventions, Mapping | pd.DataFrame):
        raise InputError('interventions maps concepts to 0 or 1, such as {"red object": 1}.')
    names = list(interventions)
    for name, column in zip(names, positions(map(str, names), vocabulary.names), strict=True):
        if column is None:
            raise unknown_name("concept", name, vocabulary.names)
        settings[:, column] = _values(
            interventions[name], name, vocabulary.concepts[column].kind, n
        )
    for group, members in vocabulary.groups.items():
        present = settings[:, members] == 1
        if (clashes := present[present.sum(axis=1) > 1]).size:
            both = vocabulary.take(np.array(members)[clashes[0]]).names
            raise InputError(
                f"{listing(both)} cannot be present together: the group '{group}' is exclusive."
            )
        settings[np.ix_(present.any(axis=1), members)] = present[present.any(axis=1)]
    return settings


def _values(given: Any, name: str, kind: ConceptKind, n: int) -> np.ndarray:
    values = arrays.as_numbers(np.ravel(arrays.to_numpy(given, name)), f"The value for '{name}'")
    if len(values) not in (1, n) or not kind.admits(values).all():
        raise InputError(
            f"Set '{name}' to {kind.values_in_words}: one value, or one for each of the "
            f"{n} images, where NaN leaves an image alone."
        )
    return values
