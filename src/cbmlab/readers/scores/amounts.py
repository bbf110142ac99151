"""An audit's grades, numbers and measured values, and its readers' labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.kinds import Amount, Grade, Measured, Number
from cbmlab.errors import InputError, listing, unknown_name
from cbmlab.names import check_unique, positions

KEYWORDS: dict[str, Amount] = {"grades": Grade(), "numbers": Number(), "measured": Measured()}


def listed_kinds(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, Amount]:
    """By name. The arguments list `names`, or positions among them."""
    pairs = []
    for keyword, kind in KEYWORDS.items():
        entries = given[keyword]
        for entry in [entries] if isinstance(entries, str) else () if entries is None else entries:
            (place,) = positions([entry], names) if isinstance(entry, str) else [entry]
            if place is None or not 0 <= place < len(names):
                raise unknown_name(f"column in {keyword}=", entry, names)
            pairs.append((names[place], kind))
    check_unique([name for name, _ in pairs], "grade, number or measured value")
    return dict(pairs)


def without_amounts(
    truth: Any, columns: Sequence[str], kinds: Mapping[str, Amount]
) -> tuple[Any, dict[str, np.ndarray]]:
    """The truth with those columns blank, and their values by name. `columns` name its own."""
    places = {name: columns.index(name) for name in kinds if name in columns}
    if not places:
        return truth, {}
    cells = arrays.to_numpy(truth, "truth").astype(object)
    values = {n: arrays.as_numbers(cells[:, j], f"The true '{n}'") for n, j in places.items()}
    if empty := [name for name, own in values.items() if np.isnan(own).all()]:
        raise InputError(f"truth has no value for {listing(empty)}, so its scale is unknown.")
    cells[:, list(places.values())] = np.nan
    return pd.DataFrame(cells, columns=arrays.column_names(truth)).infer_objects(), values


def read_ratings(ratings: Any, n: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The concepts' columns; and for each rating, its row and its rater."""
    headers = list(arrays.column_names(ratings) or ())
    if not {"row", "rater"} <= set(headers):
        raise InputError(
            "ratings must be a frame with 'row', 'rater' and a column for each concept."
        )
    frame = pd.DataFrame(arrays.to_numpy(ratings, "ratings"), columns=headers).infer_objects()
    rows = arrays.as_numbers(frame.pop("row"), "The ratings' 'row'")
    if not np.isin(rows, np.arange(n)).all():
        raise InputError(f"The ratings' 'row' must be a position in scores, from 0 to {n - 1:,}.")
    raters = arrays.as_names(frame.pop("rater"), len(rows), "The ratings' 'rater'")
    if (twice := pd.DataFrame({"row": rows, "rater": raters}).duplicated()).any():
        first = twice.argmax()
        raise InputError(f"ratings has '{raters[first]}' twice for row {rows[first]:.0f}.")
    return frame, rows.astype(int), raters
