"""Truth given to an audit as words or codes: each value is a concept, named `column: value`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.levels import is_yes_no
from cbmlab.errors import InputError, listing, warn
from cbmlab.names import absent, name_key
from cbmlab.readers.cells import MISSING, as_binary
from cbmlab.readers.concepts.columns import ConceptColumn, concept_column


def expand_categories(truth: Any, score_names: Sequence[str] | None, k: int) -> Any:
    """A table of 0, 1 and NaN in place of categorical `truth`; any other truth as it came.

    The `k` scores name a column's values. Unnamed ones take them in sorted order.
    """
    values = arrays.to_numpy(truth, "truth")
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim != 2:
        return truth
    scored = _scored_values(score_names or ())
    headers = arrays.variable_names(truth) or _headers_in(score_names or (), values.shape[1])
    has_scored_values = any(name_key(header) in scored for header in headers or ())
    if not has_scored_values and not _has_words_or_codes(values, k):
        return truth
    titles = headers or [f"column {place}" for place in range(values.shape[1])]
    columns = [
        concept_column(title, _as_text(cells), scored.get(name_key(title), {}).values())
        for title, cells in zip(titles, values.T, strict=True)
    ]
    if headers is None or score_names is None:
        expanded = pd.DataFrame(_by_position(columns, k))
        if k > len(columns):
            expanded = _in_order_of_scores(expanded, score_names, truth)
        return expanded.to_numpy() if headers is None else expanded
    concepts: dict[str, np.ndarray] = {}
    for column in columns:
        own = scored.get(name_key(column.header))
        concepts |= _by_name(column, own) if own else _as_in_data(column)
    return pd.DataFrame(concepts)


def groups_in_names(names: Sequence[str], truth: np.ndarray) -> tuple[str | None, ...] | None:
    """Concepts named `column: value` form a group, if no row has two of them."""
    prefixes = pd.Series([name.partition(": ")[0] if ": " in name else "" for name in names])
    groups: list[str | None] = [None] * len(names)
    for prefix, members in prefixes.groupby(prefixes).indices.items():
        if prefix and len(members) > 1 and _are_exclusive(truth[:, members]):
            for member in members:
                groups[member] = prefix
    return tuple(groups) if any(groups) else None


def _are_exclusive(truth: np.ndarray) -> bool:
    return bool(is_yes_no(truth).all() and (np.nansum(truth, axis=1) <= 1).all())


def categorical_headers(score_names: Sequence[str]) -> set[str]:
    """The keys of the columns whose values have scores of their own."""
    return set(_scored_values(score_names))


def _scored_values(score_names: Sequence[str]) -> dict[str, dict[str, str]]:
    """By a column's key, each of its scores with the value that it stands for."""
    keys = {name: name_key(name) for name in score_names}
    own_columns = set(keys.values())
    scored: dict[str, dict[str, str]] = {}
    for name, key in keys.items():
        column, colon, value = key.partition(":")
        if colon and column not in own_columns:
            scored.setdefault(column, {})[name] = value
    return scored


def _headers_in(score_names: Sequence[str], width: int) -> tuple[str, ...] | None:
    """The columns that the scores speak of, if those are as many as the truth has."""
    headers = tuple(dict.fromkeys(name.partition(":")[0].strip() for name in score_names))
    return headers if len(headers) == width < len(score_names) else None


def _has_words_or_codes(values: np.ndarray, k: int) -> bool:
    try:
        numbers = arrays.as_numbers(values, "truth")
    except InputError:
        return values.dtype.kind in "OSU"
    if values.shape[1] >= k:
        return False
    known = numbers[~np.isnan(numbers)]
    return bool(known.max(initial=0) > 1 and (known % 1 == 0).all())


def _as_text(cells: np.ndarray) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    words = [arrays.name_of(value, "A category in truth") for value in distinct.tolist()]
    return pd.Series(np.array([*words, ""], dtype=object)[codes], dtype=str)


def _as_in_data(column: ConceptColumn) -> dict[str, np.ndarray]:
    return {concept.name: truth for concept, truth in column.concepts().items()}


def _by_name(column: ConceptColumn, scored: dict[str, str]) -> dict[str, np.ndarray]:
    values = list(scored.values())
    answers = as_binary(pd.Series(values))
    if column.binary is not None and answers is not None:
        return {
            name: column.binary if says_yes else 1 - column.binary
            for name, says_yes in zip(scored, answers, strict=True)
        }
    unscored = absent(column.distinct, values)
    codes = [str(code) for code in range(len(scored))]
    if set(column.distinct) <= set(codes) and not any(value.isdecimal() for value in values):
        warn(f"truth's codes 0, 1, ... for '{column.header}' are read as {listing(values, 12)}.")
        values = codes
    elif strays := [value for value in unscored if value.lower() not in MISSING - {"none"}]:
        raise InputError(
            f"truth's column '{column.header}' holds {listing(strays)}, but there are scores only "
            f"for {listing(scored)}. Give each value a score, or leave it blank if it is unknown."
        )
    else:
        column = column.as_group(unknown=unscored)
    return {name: column.is_any_of([value]) for name, value in zip(scored, values, strict=True)}


def _by_position(columns: Sequence[ConceptColumn], k: int) -> dict[str, np.ndarray]:
    """A yes/no column has one score, or failing that each has two."""
    as_groups = [column.as_group() for column in columns]
    readings = [
        {name: truth for column in reading for name, truth in _as_in_data(column).items()}
        for reading in (columns, as_groups)
    ]
    concepts = next((reading for reading in readings if len(reading) == k), None)
    if concepts is None:
        raise InputError(
            f"truth must be binary, or have a score for each of its values. There are {k} scores "
            f"for {listing(readings[0], 12)}. Name each score 'column: value'."
        )
    return concepts


def _in_order_of_scores(
    expanded: pd.DataFrame, score_names: Sequence[str] | None, truth: Any
) -> pd.DataFrame:
    """Scores that are named for the values are matched by name. Others take them as sorted."""
    values = [_value_in(name) for name in expanded]
    scored = [_value_in(name) for name in score_names or ()]
    if set(scored) == set(values) and len(set(values)) == len(values):
        return expanded.iloc[:, [values.index(value) for value in scored]]
    is_misplaced = any(own in values and own != at for own, at in zip(scored, values, strict=False))
    if is_misplaced or (not scored and _has_own_order(truth)):
        raise InputError(
            f"It is unclear which score is for which of truth's values {listing(values, 12)}. "
            "Name truth's columns, and each score 'column: value'."
        )
    warn(f"The scores are taken to stand, in order, for {listing(expanded, 12)}.")
    return expanded


def _value_in(name: str) -> str:
    return name_key(name).rpartition(":")[2]


def _has_own_order(truth: Any) -> bool:
    """Whether a pandas category lists its values unsorted, as `get_dummies` would give them."""
    kinds = truth.dtypes if isinstance(truth, pd.DataFrame) else [getattr(truth, "dtype", None)]
    orders = [kind.categories for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
    return not all(order.is_monotonic_increasing for order in orders)
