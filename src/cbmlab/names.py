"""Matching names the way people mean them: case, spacing and Unicode form don't count."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cbmlab.errors import InputError, listing


def plain_text(text: str) -> str:
    """Without the differences that cannot be seen: kinds of space, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(name: str) -> str:
    return re.sub(r" ?: ?", ":", plain_text(name).casefold())


def as_words(name: str) -> str:
    """`brown spots` for `BrownSpots`, and `has wing color blue` for `has_wing_color::blue`."""

    def parted(word: re.Match[str]) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word[0]).lower()

    name = re.sub(r"_|::", " ", name)
    name = re.sub(r"(?<=[a-z]{3})\((?=\w{3})", " (", name)
    return re.sub(r"\b[A-Za-z][a-z]{2,}(?:[A-Z][a-z]+)+\b", parted, name)


def lookalike_classes(classes: Iterable[str], kind: str = "classes") -> str | None:
    """The question to ask if some classes differ only in case, width or a closing full stop."""
    spellings: dict[str, list[str]] = {}
    for name in sorted(set(classes)):
        key = name_key(unicodedata.normalize("NFKC", name)).rstrip(".")
        spellings.setdefault(key, []).append(name)
    alike = [name for names in spellings.values() if len(names) > 1 for name in names]
    return f"{listing(alike)} are read as different {kind}. Is that meant?" if alike else None


def check_not_alike(names: Iterable[str], kind: str, advice: str = "") -> None:
    """Among single letters, case is what tells two names apart."""
    if alike := lookalike_classes((name for name in names if len(name) > 1), kind):
        raise InputError(f"{alike} If not, spell them alike; if so, rename one.{advice}")


def told_apart(classes: Sequence[str]) -> list[str]:
    """Numbered classes' names, with its number after each that repeats, as ImageNet's `crane`."""
    counts = Counter(map(plain_text, classes))
    return [
        name if counts[plain_text(name)] == 1 else f"{name} ({number})"
        for number, name in enumerate(classes)
    ]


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


def find_name(wanted: Sequence[str], available: Sequence[str]) -> str | None:
    """The first of `wanted` that is available, as it is spelled there."""
    return next((available[at] for at in positions(wanted, available) if at is not None), None)


def absent(wanted: Sequence[str], available: Sequence[str]) -> list[str]:
    found = positions(wanted, available)
    return [name for name, position in zip(wanted, found, strict=True) if position is None]


def path_key(path: str) -> str:
    """One spelling for an image's path, as Windows, macOS or Linux wrote it."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")


def base_name(path: str) -> str:
    """The last part of a `path_key`."""
    return path.rpartition("/")[2]


def sorted_paths(paths: Iterable[Path]) -> list[Path]:
    """In one order on every system. Windows would compare paths without their case."""
    return sorted(paths, key=lambda path: path.parts)
