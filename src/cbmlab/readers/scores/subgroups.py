"""Which subgroup each row is in, from a column of words or of measurements."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data import arrays
from cbmlab.data.dataset import Dataset
from cbmlab.errors import InputError, listing, unknown_name
from cbmlab.names import check_not_alike, plain_text, positions
from cbmlab.readers import cells
from cbmlab.tables.table import TextTable

UNKNOWN = ""
_MOST_GROUPS, _MOST_CODES = 30, 8
_BLANKS = cells.MISSING - {"none", "-", "na"}  # each of those may be a group, as NA is a continent


def column_list(by: str | Iterable[str] | None) -> tuple[str, ...]:
    columns = (by,) if isinstance(by, str) else () if by is None else tuple(by)
    if not all(isinstance(column, str) for column in columns):
        raise InputError("by names columns of DATA, such as 'meta:age'.")
    return tuple(dict.fromkeys(columns))


def subgroups_of_argument(by: Any, n_rows: int) -> dict[str, np.ndarray]:
    """`by` is a value for each row, or a frame or mapping of such columns."""
    if by is None:
        return {}
    if isinstance(by, str):
        raise InputError(f"by takes a value for each row, such as table[{by!r}], not a name.")
    if isinstance(by, Mapping) or hasattr(by, "columns"):
        columns = {str(name): by[name] for name in getattr(by, "columns", by)}
    else:
        columns = {str(getattr(by, "name", None) or "group"): by}
    return _named({name: arrays.as_column(v, n_rows, "by") for name, v in columns.items()})


def subgroups_of_dataset(data: Dataset, columns: Iterable[str]) -> dict[str, np.ndarray]:
    """Of `meta:` columns, or of true concepts and their groups."""
    offered: dict[str, Any] = {f"meta:{name}": values for name, values in data.meta.items()}
    truth = pd.DataFrame(data.truth_for(data.vocabulary.names), columns=list(data.vocabulary.names))
    offered |= {name: values.map({0: "no", 1: "yes"}) for name, values in truth.items()}
    for group, members in data.vocabulary.groups.items():
        present = truth.iloc[:, members] == 1
        values = present.idxmax(axis=1).str.removeprefix(f"{group}: ")
        offered[group] = values.where(present.any(axis=1))
    return _named(_chosen(columns, offered))


def subgroups_of_tables(
    tables: Iterable[TextTable], columns: Iterable[str]
) -> dict[str, np.ndarray]:
    """Of tables that go row for row. The first that has a column gives it."""
    offered: dict[str, Any] = {}
    for table in tables:
        offered |= {
            header: table.cells[header] for header in table.headers if header not in offered
        }
    return _named(_chosen(columns, offered))


def _chosen(columns: Iterable[str], offered: Mapping[str, Any]) -> dict[str, Any]:
    names = list(offered)
    chosen = {}
    for column in columns:
        found = [at for at in positions([column, f"meta:{column}"], names) if at is not None]
        if not found:
            raise unknown_name("column for subgroups", column, names)
        chosen[names[found[0]]] = offered[names[found[0]]]
    return chosen


def _named(columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
    return {name.removeprefix("meta:"): _groups(values, name) for name, values in columns.items()}


def _groups(values: Any, column: str) -> np.ndarray:
    given = np.asarray(values, dtype=object)
    text = pd.Series(np.where(pd.isna(given), UNKNOWN, given)).map(_as_text)
    text = text.mask(text.str.lower().isin(_BLANKS), UNKNOWN)
    is_known = ~text.str.lower().isin(cells.MISSING)
    numbers = pd.to_numeric(text.where(is_known).str.replace(",", "."), errors="coerce")
    if numbers.nunique() > _MOST_CODES and numbers[is_known].notna().all():
        text = _thirds(numbers)
    groups = [name for name in text.unique() if name != UNKNOWN]
    if not 2 <= len(groups) <= _MOST_GROUPS:
        raise InputError(
            f"Subgroups need 2 to {_MOST_GROUPS} different values, and '{column}' has "
            f"{len(groups):,} ({listing(groups, 3)}). Choose another column, or merge its values."
        )
    check_not_alike(groups, "subgroups")
    return text.to_numpy(dtype=object)


def _as_text(value: object) -> str:
    return cells.whole(plain_text(value.decode() if isinstance(value, bytes) else str(value)))


def _thirds(numbers: pd.Series) -> pd.Series:
    """Each is named by the values that it spans."""
    cuts = numbers.quantile([1 / 3, 2 / 3]).to_numpy()
    by_part = numbers.groupby(np.where(numbers.isna(), np.nan, np.searchsorted(cuts, numbers)))
    names = by_part.transform("min").map("{:g}".format) + by_part.transform("max").map(
        " to {:g}".format
    )
    return names.where(numbers.notna(), UNKNOWN)
