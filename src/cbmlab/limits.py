"""The most that cbmlab takes on, so that what would exhaust a computer is refused at once."""

import zipfile
from pathlib import Path

from cbmlab.errors import InputError

MOST = {
    "rows": 10_000_000,
    "lines": 10_000_000,  # of a text file
    "columns": 50_000,
    "concepts": 50_000,
    "classes": 25_000,
    "scores": 1_000_000_000,  # rows times concepts: 8 GB
    "cells": 500_000_000,  # of a table, which is read as text
    "pixels": 150_000_000,
    "bytes when unpacked": 2_000_000_000,  # of a workbook
    "bytes of arrays": 20_000_000_000,
}
_ADVICE = {
    "concepts": "Choose among them with a concept list.",
    "columns": "Leave some out, or for an audit save the arrays as .npz.",
    "classes": "Merge some, or check that the label isn't an id.",
    "pixels": "Scale it down, or cut it into tiles.",
    "bytes when unpacked": "Save a sample of the rows, or save it as Parquet.",
}


def check_size(what: object, **counts: int) -> None:
    """Each keyword is a key of `MOST`, with underscores for spaces."""
    for key, count in counts.items():
        if count > MOST[kind := key.replace("_", " ")]:
            advice = _ADVICE.get(kind, "Use a sample of the rows.")
            raise InputError(
                f"{what} has {count:,} {kind}, and the limit is {MOST[kind]:,}. {advice}"
            )


def unpacked_size(path: Path) -> int:
    """As the archive declares it, beyond which `zipfile` reads nothing."""
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())
