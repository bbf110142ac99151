"""Annotations with which pydantic takes NaN, arrays and data frames to JSON and back."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, PlainSerializer, PlainValidator


def _frame_as_json(frame: pd.DataFrame) -> dict[str, Any]:
    columns = {
        name: {"type": str(values.dtype), "values": values.to_numpy(object, na_value=None)}
        for name, values in frame.items()
    }
    return {"index_name": frame.index.name, "index": frame.index.tolist(), "columns": columns}


def _frame_from_json(saved: Mapping[str, Any]) -> pd.DataFrame:
    index = pd.Index(saved["index"], name=saved["index_name"])
    return pd.DataFrame(
        {name: pd.Series(c["values"], index, c["type"]) for name, c in saved["columns"].items()}
    )


_NULL_IS_NAN = BeforeValidator(lambda value: np.nan if value is None else value)
Number = Annotated[float, _NULL_IS_NAN]
Value = Annotated[Any, _NULL_IS_NAN]
Numbers = Annotated[
    np.ndarray,
    PlainValidator(lambda saved: np.array(saved, dtype=float)),
    PlainSerializer(lambda array: array.tolist()),
]
Frame = Annotated[pd.DataFrame, PlainValidator(_frame_from_json), PlainSerializer(_frame_as_json)]
