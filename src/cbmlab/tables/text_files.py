"""Text files in the encodings that editors and spreadsheets save."""

import math
import re
from pathlib import Path

import charset_normalizer

from cbmlab.errors import InputError
from cbmlab.inputs import note_input
from cbmlab.limits import check_size

# Wide text has many zero bytes. Without those, only a byte order mark makes it UTF-16.
_NARROW = ["utf_8", "cp1252", "utf_16"]
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
# A word of nothing but accented letters is how Cyrillic or Greek reads in Windows-1252.
_OTHER_ALPHABET = re.compile(r"(?<![A-Za-zÀ-ÿ])[À-ÿ\xa8\xb8]{2,}(?![A-Za-zÀ-ÿ])")


def read_file(path: Path, size: int = -1) -> bytes:
    note_input(path)
    try:
        with path.open("rb") as file:
            return file.read(size)
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path) -> str:
    """In a Unicode encoding or Windows-1252."""
    content = read_file(path)
    check_size(path, lines=content.count(b"\n"))
    start = content[:400]
    # Tables don't look like prose, so no reading is ruled out for its looks, and UTF-8 wins.
    readings = charset_normalizer.from_bytes(
        content,
        cp_isolation=_WIDE if 4 * start.count(0) > len(start) else _NARROW,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    best = next((found for found in readings if found.encoding == "utf_8"), readings.best())
    text = "\0" if best is None else str(best)
    is_garbled = best and best.encoding == "cp1252" and _OTHER_ALPHABET.search(text)
    if is_garbled or "\0" in text or _CONTROL.search(text[:400]):
        raise InputError(
            f"{path} is not text in a Unicode encoding or Windows-1252. Save it as UTF-8 CSV, xlsx "
            "or Parquet."
        )
    return text.lstrip("\ufeff").rstrip("\x1a")
