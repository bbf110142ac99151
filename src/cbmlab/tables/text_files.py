"""Text files in the encodings that editors and spreadsheets save."""

import codecs
import re
from pathlib import Path

from cbmlab.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_file(path: Path, size: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path) -> str:
    content = read_file(path)
    for encoding in _likely_encodings(content):
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text.lstrip("\ufeff").rstrip("\x1a")
    raise InputError(
        f"{path} is not text in a known encoding. Save it as UTF-8 CSV, xlsx or Parquet."
    )


def _likely_encodings(content: bytes) -> tuple[str, ...]:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return (encoding,)
    start = content[:400]
    if start.count(0) > len(start) / 4:  # UTF-16 without a mark: every other byte is zero
        return ("utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be",)
    is_binary = re.search(rb"[\x01-\x08\x0e-\x19]", start)
    return () if is_binary else ("utf-8", "cp1252")
