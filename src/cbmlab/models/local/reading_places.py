"""Where a local model read an image's concepts, as far as marks have checked that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbmlab.data.images.refs import ImageRef, upright_size
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.errors import listing
from cbmlab.locating.locator import Locator, Places
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.local.readout import Readout
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.report.explanation import Place


@dataclass(frozen=True, eq=False)
class ReadingPlaces:
    of_concepts: Sequence[Place | None]  # None where nothing may be drawn
    notes: Sequence[str]  # which say why


def reading_places(
    readout: Readout | PartReadout | TunedNetwork, encoder: PatchEncoder, images: Sequence[ImageRef]
) -> Iterator[ReadingPlaces]:
    """For each image."""
    regions = readout.concept_regions
    locator = readout.locator
    if locator is None or not any(regions):
        note = "No mark has checked where it looks, so no place is shown."
        yield from [ReadingPlaces([None] * len(regions), [note])] * len(images)
        return
    is_read = np.isin(locator.regions, list(filter(None, regions)))
    names = np.array(locator.regions, dtype=object)
    notes = []
    if (is_read & locator.is_checked).any():
        notes.append("A place is where it read, not a detection: it can find one in any image.")
    if None in regions:
        notes.append("Findings without a marked region may be read anywhere.")
    if (is_unchecked := is_read & ~locator.is_checked).any():
        notes.append(f"Marks did not confirm that it finds {listing(names[is_unchecked])}.")
    for image, found in zip(images, locator.find_each(encoder, images), strict=True):
        own = list(notes)
        if (is_missing := is_read & locator.is_checked & ~found.visible).any():
            own.append(
                f"It does not see {listing(names[is_missing])} here, and guesses the findings."
            )
        drawn = _drawn(locator, found, image)
        yield ReadingPlaces([drawn.get(region) for region in regions], own)


def _drawn(locator: Locator, found: Places, image: ImageRef) -> dict[str | None, Place]:
    pixels = found.centres * upright_size(image)
    grid = round(found.windows.shape[1] ** 0.5)
    return {
        name: Place(name, x, y, found.windows[site].reshape(grid, grid))
        for site, (name, (x, y)) in enumerate(zip(locator.regions, pixels.tolist(), strict=True))
        if locator.is_checked[site] and found.visible[site]
    }
