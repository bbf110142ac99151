"""A table file's format, and advice for the files that people give in place of a table."""

from pathlib import Path
from typing import Literal

from cbmlab.errors import InputError
from cbmlab.tables.text_files import read_file

_PICKLE = (
    "a pickle, which cbmlab never opens, since that would run any code in it. If you trust it, "
    "load it yourself, and give it to load_dataset as a data frame or save it as CSV. For Koh et "
    "al.'s train.pkl, give the CUB download itself, from which the same concepts are made"
)
_ARRAYS = (
    "an array file, not a table. Give a table of labels as DATA and this file as --features; or if "
    "it holds scores and truth, use `cbmlab audit`"
)
_BY_SUFFIX = {
    **dict.fromkeys((".pkl", ".pickle", ".joblib", ".pt", ".pth"), _PICKLE),
    **dict.fromkeys((".npy", ".npz"), _ARRAYS),
    **dict.fromkeys((".json", ".jsonl"), "JSON, not a table. Save it as CSV or Parquet"),
    ".arrow": "an Arrow file. Open it with datasets.load_from_disk, and give that to load_dataset",
    ".ods": "an OpenDocument sheet. Save it as xlsx or CSV",
}
_BY_START = {
    **{bytes([0x80, protocol]): _PICKLE for protocol in range(2, 6)},
    b"\x93NUMPY": _ARRAYS,
    b"\xd0\xcf\x11\xe0": "an old or locked Excel file. Save it as plain xlsx or CSV",
}


def table_format(path: Path) -> Literal["parquet", "xlsx", "text"]:
    """By its first bytes, since a suffix may be wrong. Refuses a file that is no table."""
    start = read_file(path, 8)
    if start.startswith(b"PAR1"):
        return "parquet"
    kinds = (kind for signature, kind in _BY_START.items() if start.startswith(signature))
    if kind := next(kinds, _BY_SUFFIX.get(path.suffix.lower())):
        raise InputError(f"{path} is {kind}.")
    return "xlsx" if start.startswith(b"PK\x03\x04") else "text"
