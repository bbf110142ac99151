"""What the readers of the official downloads share."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageRef
from cbmlab.data.inputs import Images
from cbmlab.data.vocabulary import Concept
from cbmlab.errors import InputError, listing, warn
from cbmlab.readers.concepts.concept_lists import ListedConcept
from cbmlab.readers.concepts.truth import choose_concepts
from cbmlab.tables.text_files import read_file, read_text


@dataclass(frozen=True)
class ReadOptions:
    """How the user wants DATA read."""

    listed: Sequence[ListedConcept] | None
    limit: int | None
    split_seed: int
    per_image: bool
    skip_unreadable: bool
    has_own_regions: bool = False


def known_dataset(
    source: object,
    ids: Sequence[str],
    images: Iterable[ImageRef],
    labels: np.ndarray,
    split: np.ndarray,
    concepts: Mapping[Concept, np.ndarray],
    options: ReadOptions,
    reading: str = "",
) -> Dataset:
    """`concepts` are all that it has, with their truth; a concept list picks from them."""
    truth = choose_concepts(concepts, options.listed, len(ids))
    return Dataset(
        source=str(source),
        ids=tuple(ids),
        inputs=Images(tuple(images)),
        labels=labels,
        split=split,
        vocabulary=truth.vocabulary,
        truth=truth.values,
        readings=(reading,) if reading else (),
    )


def find(root: Path, *places: str) -> Path | None:
    """The first of the places that exists."""
    return next((root / place for place in places if (root / place).exists()), None)


def check_not_a_web_page(path: Path, advice: str) -> None:
    if read_file(path, 200).lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise InputError(
            f"{path} is a web page, as a download leaves when its quota is spent. Delete it and "
            f"download it again. {advice}"
        )


def pairs(path: Path, advice: str) -> Iterator[tuple[str, str]]:
    """The two fields of each line, between any spaces or commas."""
    check_not_a_web_page(path, advice)
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if fields := line.replace(",", " ").split():
            if len(fields) != 2:
                raise damaged(path, f"line {number} doesn't have two fields")
            yield fields[0], fields[1]


def leading_numbers(path: Path, count: int, kind: type) -> np.ndarray:
    """(lines, count). Some of CUB's lines have more fields than the others."""
    text = io.StringIO(read_text(path))
    try:
        table = pd.read_csv(text, sep=r"\s+", header=None, usecols=range(count), dtype=kind)
    except ValueError as error:
        numbers = "whole numbers" if kind is int else "numbers"
        raise damaged(path, f"not every line starts with {count} {numbers}") from error
    return table.to_numpy()


def check_has(root: Path, names: Sequence[str], advice: str) -> None:
    if lacking := [name for name in names if not (root / name).exists()]:
        raise InputError(f"{root} lacks {listing(lacking)}. {advice}")


def damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path} is damaged: {fault}. Download it again.")


def check_complete(
    data: Dataset, folder: Path, lacking_files: Sequence[str], options: ReadOptions, advice: str
) -> Dataset:
    """Say exactly what a partial copy lacks; go on without it only on options."""
    present = np.array([(folder / name).is_file() for name in data.ids])
    lacks = list(lacking_files)
    if not present.all():
        absent = [name for name, found in zip(data.ids, present, strict=True) if not found]
        lacks.append(f"{len(absent):,} of its {len(data):,} images, from {listing(absent[:1])} on")
    if not lacks:
        return data
    message = f"{data.source} is a partial copy. It lacks {', and '.join(lacks)}."
    if not options.skip_unreadable or not present.any():
        go_on = " --skip-unreadable goes on with what is there." if present.any() else ""
        raise InputError(f"{message}{go_on} {advice}")
    warn(message)
    return data.take(present)
