"""Matching names the way people mean them: case, spacing and Unicode form don't count."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from cbmlab.errors import InputError


def name_key(name: str) -> str:
    folded = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return re.sub(r" ?: ?", ":", folded)


def check_unique(names: Iterable[str], kind: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name_key(name) in seen:
            raise InputError(f"The {kind} '{name}' appears twice. Rename or remove one.")
        seen.add(name_key(name))


def positions(wanted: Iterable[str], available: Sequence[str]) -> list[int | None]:
    """Where each wanted name stands among `available`; None where it doesn't."""
    index = {name_key(name): position for position, name in enumerate(available)}
    return [index.get(name_key(name)) for name in wanted]


def absent(wanted: Sequence[str], available: Sequence[str]) -> list[str]:
    found = positions(wanted, available)
    return [name for name, position in zip(wanted, found, strict=True) if position is None]


def path_key(path: str) -> str:
    """One spelling for an image's path, as Windows, macOS or Linux wrote it."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")
