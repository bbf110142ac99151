"""DATA as Python holds it. Each kind is known by what it can do, so no library is imported."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cbmlab.data.images.held import is_image
from cbmlab.errors import InputError, listing
from cbmlab.limits import check_size
from cbmlab.names import check_unique, find_name
from cbmlab.readers.sources.arrow import ImageColumn, arrow_source, is_image_type, with_class_names
from cbmlab.readers.sources.raw_data import RawData
from cbmlab.readers.sources.torch_items import columns_of_items

FRAME, DATA_SET = "<data frame>", "<data set>"  # in place of a file's name


def source_in_memory(data: Any, image_names: Sequence[str], expected: Sequence[str]) -> RawData:
    title = DATA_SET
    if hasattr(data, "features") and hasattr(data, "with_format") and hasattr(data, "__len__"):
        columns, held = _from_hugging_face(data, image_names)
    elif isinstance(data, pd.DataFrame | pa.Table) or hasattr(data, "to_arrow"):
        title = FRAME
        columns, held = _from_frame(data, image_names)
    elif hasattr(data, "__len__") and hasattr(data, "__getitem__") and not hasattr(data, "ndim"):
        found, held = columns_of_items(data, image_names)
        columns = {name: _as_arrow(pd.Series(cells)) for name, cells in found.items()}
    else:
        raise InputError(
            f"DATA cannot be a {type(data).__name__}. Give a path, a data frame, or a Hugging Face "
            "or torch data set that has a length: collect a lazy or streaming one first, and of a "
            "DataLoader give its .dataset. An array goes beside its labels, as features=."
        )
    return arrow_source(columns, Path(title), Path(), held, expected)


def _from_frame(
    frame: Any, image_names: Sequence[str]
) -> tuple[dict[str, Any], ImageColumn | None]:
    check_size(FRAME, rows=frame.shape[0], columns=frame.shape[1])
    if isinstance(frame, pd.DataFrame):
        is_named = any(frame.index.names) or pd.api.types.is_string_dtype(frame.index)
        if is_named and not set(frame.index.names) & set(frame.columns):
            frame = frame.reset_index()
    names = list(map(str, frame.column_names if isinstance(frame, pa.Table) else frame.columns))
    check_unique(names, "column")
    given = [c for _, c in frame.items()] if isinstance(frame, pd.DataFrame) else list(frame)
    columns = dict(zip(names, given, strict=True))
    held = None
    if (header := find_name(image_names, names)) and len(frame):
        column = columns[header]
        cells = column.to_numpy() if isinstance(column, pd.Series) else column
        fetch = partial(_frame_cell, cells)
        if is_image(fetch(0)):
            files = [c.get("path") for c in cells if isinstance(c, Mapping)]
            held = ImageColumn(header, len(columns.pop(header)), fetch, files)
    return {name: _as_arrow(column) for name, column in columns.items()}, held


def _from_hugging_face(
    data: Any, image_names: Sequence[str]
) -> tuple[dict[str, Any], ImageColumn | None]:
    features = data.features.to_dict()
    pictures = [name for name in features if type(data.features[name]).__name__ == "Image"]
    header = find_name(image_names, list(features))
    if header is None and pictures:
        raise InputError(f"The images are in {listing(pictures)}. Say so with image_column=.")
    data = data.with_format("arrow")  # as it is stored, so nothing is decoded
    held = None
    if header is not None and is_image_type(data.features.arrow_schema.field(header).type):
        images = data.select_columns([header])
        names = []
        if header in pictures:
            for batch in images.iter(batch_size=1000):
                names += pc.struct_field(batch[0], "path").to_pylist()
        held = ImageColumn(header, len(data), partial(_hugging_face_cell, images), names)
        data = data.remove_columns([header])
    return (with_class_names(data[:], features) if data.column_names else {}), held


def _as_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.ChunkedArray):
        return column
    if not isinstance(column, pd.Series):  # polars, whose Object columns Arrow cannot hold
        is_object = str(column.dtype) == "Object"
        return _as_arrow(pd.Series(column.to_list())) if is_object else column.to_arrow()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):  # cells of several kinds, or paths
        return pa.array(column.map(_cell_text, na_action="ignore"), from_pandas=True)


def _cell_text(cell: Any) -> str:
    is_list = isinstance(cell, list | tuple | set | np.ndarray)
    return json.dumps(list(map(str, cell))) if is_list else str(cell)


def _frame_cell(cells: Any, row: int) -> Any:
    cell = cells[row]
    return cell.as_py() if isinstance(cell, pa.Scalar) else cell


def _hugging_face_cell(images: Any, row: int) -> Any:
    return images[row][0][0].as_py()
