"""Parquet files and other Arrow tables, as columns of text."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from cbmlab.errors import InputError, refusing
from cbmlab.inputs import note_input
from cbmlab.limits import check_size


@contextmanager
def opened_parquet(path: Path) -> Iterator[ParquetFile]:
    note_input(path)
    problem = f"{path} is not a readable Parquet file"
    with refusing(pa.ArrowException, OSError, problem=problem), ParquetFile(path) as file:
        rows, columns = file.metadata.num_rows, file.metadata.num_columns
        check_size(path, rows=rows, columns=columns, cells=rows * columns)
        yield file


def read_parquet(path: Path, without: str | None = None) -> pa.Table:
    with opened_parquet(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        sizes = (c.total_uncompressed_size for c in chunks if _name(c.path_in_schema) != without)
        check_size(path, bytes_of_arrays=sum(sizes))
        return file.read([name for name in file.schema_arrow.names if name != without])


def as_text(column: pa.Array | pa.ChunkedArray, name: str, source: object) -> pa.Array:
    """With "" for null and NaN, and a list as JSON."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if is_list(column.type):
        lists = column.to_pylist()
        texts = ["" if items is None else json.dumps(items, default=str) for items in lists]
        return pa.array(texts, pa.large_string())
    try:
        if pa.types.is_floating(column.type):
            numbers = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
            column = pa.array(numbers, from_pandas=True)
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException as error:
        raise InputError(
            f"{source}: column '{name}' holds {column.type}. Each cell must be one plain value, "
            "or a list of them. Leave that column out."
        ) from error


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _name(path_in_schema: str) -> str:
    return path_in_schema.removesuffix(".bytes").removesuffix(".path")
