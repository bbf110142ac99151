"""Typed columns as DATA: from Parquet, data frames and Hugging Face, with any images inside."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cbmlab.data.images.held import HeldImage
from cbmlab.names import find_name, told_apart
from cbmlab.readers.sources.raw_data import RawData
from cbmlab.tables.arrow_tables import is_list, opened_parquet, read_parquet
from cbmlab.tables.table import from_arrow

Columns = dict[str, pa.Array | pa.ChunkedArray]


@dataclass(frozen=True)
class ImageColumn:
    """A column of images."""

    header: str
    count: int
    fetch: Callable[[int], Any]
    names: Sequence[str | None] = ()  # of the files that they came from


def arrow_source(
    columns: Columns, title: Path, root: Path, held: ImageColumn | None, expected: Sequence[str]
) -> RawData:
    plain: list[tuple[str, Any]] = []
    notes = []
    for name, column in columns.items():
        if (vectors := _concept_vectors(column)) is None:
            plain.append((name, column))
        else:
            plain += [(f"{name} {j}", pa.array(values)) for j, values in enumerate(vectors.T)]
            notes.append(f"{name}: vectors, with a concept for each place")
    if held is not None:
        plain = _with_names(plain, held)
    table = pa.table([column for _, column in plain], [name for name, _ in plain])
    text = from_arrow(table, title, expected)
    text = replace(text, notes=(*text.notes, *notes))
    if held is None:
        return RawData(text, root)
    rows = text.cells[text.require(held.header)].items()
    return RawData(
        text, root, {row: HeldImage(f"{title}, {name}", held.fetch, row - 1) for row, name in rows}
    )


def parquet_source(path: Path, image_names: Sequence[str], expected: Sequence[str]) -> RawData:
    """As Hugging Face exports a data set, or any other."""
    with opened_parquet(path) as file:
        schema = file.schema_arrow
        header = find_name(image_names, schema.names)
        kind = None if header is None else schema.field(header).type
        held = None
        if header is not None and is_image_type(kind):
            sizes = [file.metadata.row_group(g).num_rows for g in range(file.num_row_groups)]
            fetch = partial(_parquet_image, path.absolute(), header, np.cumsum([0, *sizes]))
            is_named = pa.types.is_struct(kind)
            names = file.read([f"{header}.path"]).flatten()[0].to_pylist() if is_named else ()
            held = ImageColumn(header, sum(sizes), fetch, names)
    table = read_parquet(path, without=header if held else None)
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    columns = with_class_names(table, about.get("info", {}).get("features", {}))
    return arrow_source(columns, path, path.parent, held, expected)


def with_class_names(table: pa.Table, features: Mapping[str, Any]) -> Columns:
    """Hugging Face stores a ClassLabel as its number, and -1 for none."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name in columns.keys() & features.keys():
        about = features[name][0] if isinstance(features[name], list) else features[name]
        if not isinstance(names := about.get("feature", about).get("names"), list):
            continue
        names = told_apart(list(map(str, names)))

        def named(value: Any, names: list[str] = names) -> Any:
            if isinstance(value, list):
                return list(map(named, value))
            return None if value is None or value < 0 else names[value]

        columns[name] = pa.array(list(map(named, columns[name].to_pylist())))
    return columns


def is_image_type(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return {field.name for field in kind} == {"bytes", "path"}
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _with_names(columns: list[tuple[str, Any]], held: ImageColumn) -> list[tuple[str, Any]]:
    """In place of each image its id, else its file's name, else its row."""
    own = find_name(("id", "file_name"), [name for name, _ in columns])
    if own is not None:
        return [(held.header if name == own else name, column) for name, column in columns]
    names = list(held.names)
    if not all(names) or len(set(names)) < held.count:
        names = [str(row) for row in range(held.count)]
    return [(held.header, pa.array(names)), *columns]


def _concept_vectors(column: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
    """(n, k), if every cell is a list of k zeros and ones."""
    kind = column.type.value_type if is_list(column.type) else pa.null()
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
    if not is_number or column.null_count or len(pc.unique(pc.list_value_length(column))) != 1:
        return None
    values = np.asarray(pc.list_flatten(column).cast(pa.float64())).reshape(len(column), -1)
    return values if np.isin(values[~np.isnan(values)], (-1, 0, 1)).all() else None


def _parquet_image(path: Path, header: str, starts: np.ndarray, row: int) -> Any:
    """`starts` are the first rows of the row groups, which are the least that can be read."""
    group = int(np.searchsorted(starts, row, side="right")) - 1
    return _row_group(path, path.stat().st_mtime_ns, header, group)[row - starts[group]].as_py()


@lru_cache(4)
def _row_group(path: Path, _changed: int, header: str, group: int) -> pa.ChunkedArray:
    with opened_parquet(path) as file:
        return file.read_row_group(group, [header])[0]
