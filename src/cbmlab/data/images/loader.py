"""The loader: work on many images, on all cores and ahead of whoever needs it."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

from cbmlab.cache import VectorCache
from cbmlab.data.images.decoded import places_for
from cbmlab.data.images.refs import (
    DECODING_VERSION,
    Header,
    ImageFile,
    ImageRef,
    StoredImage,
    bears_forking,
)
from cbmlab.errors import InputError, counted
from cbmlab.futures import ahead_in_chunks

Value = TypeVar("Value")
_LEAST_TO_FORK = 1000  # images. Fewer are read before the processes have started
_MOST_FAULTS_SHOWN = 20


def each_image(
    function: Callable[[ImageRef], Value], images: Sequence[ImageRef]
) -> Generator[Value, None, None]:
    """`map`. The function may run in another process, so it must change nothing nor use torch."""
    return ahead_in_chunks(function, images, is_worth_forking(images))


def is_worth_forking(images: Sequence[ImageRef]) -> bool:
    return len(images) >= _LEAST_TO_FORK and all(map(bears_forking, images))


def survey(images: Iterable[ImageRef]) -> None:
    """Hash the files and read their headers now, all together."""

    def facts_of(image: ImageFile) -> tuple[str, Header] | None:
        with suppress(InputError):  # reported with the other unreadable images
            return image.read_facts()
        return None

    new = [image for image in images if isinstance(image, ImageFile) and not image.has_facts]
    for image, facts in zip(
        new, ahead_in_chunks(facts_of, new, is_worth_forking(new)), strict=True
    ):
        if facts is not None:
            image.note_facts(*facts)


def digests_of(images: Sequence[ImageRef]) -> list[str]:
    survey(images)
    return [image.digest() for image in images]


def decode_once(images: Sequence[ImageRef]) -> None:
    """From now on each file keeps its pixels once it is decoded, as far as there is room."""
    survey(images)
    files = [own for own in images if isinstance(own, ImageFile) and not own.was_offered_a_place]
    places = places_for(image.header.pixels for image in files)
    for image in files:
        image.keep_at(next(places, None))


def check_images(images: Sequence[ImageRef]) -> None:
    """Name every unreadable file at once, so that long work does not stop at each in turn."""
    if faults := find_faults(images):
        advice = "Replace them, or go on without them with --skip-unreadable"
        raise InputError(
            f"Cannot read {counted(len(faults), 'image')}. {advice}:{fault_lines(faults)}"
        )


def find_faults(images: Sequence[ImageRef]) -> dict[int, str]:
    """Why each unreadable image cannot be read, by its position."""
    keys = _keys(images)
    readable = _readable().holds(keys.values())
    rows = [
        row
        for row, image in enumerate(images)
        if isinstance(image, StoredImage) and keys.get(row) not in readable
    ]
    found = each_image(lambda image: getattr(image, "fault", None), [images[row] for row in rows])
    faults = {row: fault for row, fault in zip(rows, found, strict=True) if fault}
    note_readable([images[row] for row in rows if row not in faults])
    return faults


def note_readable(images: Sequence[ImageRef]) -> None:
    """Of images that were just decoded. `find_faults` then passes them, in later runs too."""
    if images:
        _readable().write_bytes(dict.fromkeys(_keys(images).values(), b"yes"))


def fault_lines(faults: dict[int, str]) -> str:
    lines = list(faults.values())[:_MOST_FAULTS_SHOWN]
    if len(faults) > len(lines):
        lines.append(f"and {len(faults) - len(lines):,} more")
    return "".join(f"\n  {line}" for line in lines)


def _keys(images: Sequence[ImageRef]) -> dict[int, str]:
    """By position, of the stored images that exist."""
    survey(images)
    keys = {}
    for row, image in enumerate(images):
        if isinstance(image, StoredImage):
            with suppress(InputError):
                keys[row] = image.digest()
    return keys


def _readable() -> VectorCache:
    return VectorCache({"input": "readable", "decoding": DECODING_VERSION})
