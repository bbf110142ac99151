"""Which images show the same picture, though flipped, turned, cropped, brightened or saved again.

Images whose blobs match are laid over each other. Copies then agree in their fine detail, and
images that merely look alike don't. No network has a say, so every model gets the same split.
"""

import tempfile
import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cbmlab.console import progress
from cbmlab.copies.alignment import Likeness, compare
from cbmlab.copies.keypoints import PER_IMAGE, Keypoints, find_keypoints
from cbmlab.copies.neighbours import neighbourhoods
from cbmlab.copies.thumbnails import SIDE, thumbnail
from cbmlab.data.cases import linked
from cbmlab.data.dataset import content_hash
from cbmlab.data.images.loader import is_worth_forking, note_readable
from cbmlab.data.images.refs import ImageRef
from cbmlab.data.splits import codes_of
from cbmlab.errors import InputError
from cbmlab.futures import ahead, in_batches

_BATCH = 32
_SMALLEST_SIDE = 24  # pixels. Smaller images are copies only if they are identical
_TREES = 8
_CANDIDATES = 3  # for each image
_RICH_CELLS, _RICH_SHARE, _RICH_CORRELATION = 18, 0.6, 0.85
_PLAIN_CELLS, _PLAIN_CORRELATION = 5, 0.95
_MOST_COPIES, _MOST_PLAIN_COPIES = 64, 5


def same_pictures(images: Sequence[ImageRef]) -> np.ndarray:
    """(n,) numbers from 0, which copies share. An unreadable image has its own."""
    with tempfile.TemporaryFile() as file:
        thumbnails = np.asarray(np.memmap(file, np.uint8, shape=(len(images), SIDE, SIDE)))
        identical, keypoints = _described(images, thumbnails)
        distinct = np.unique(identical, return_index=True)[1]
        first, second, warps = _candidates(keypoints, distinct)

        def compared(pairs: list[int]) -> Likeness:
            return compare(thumbnails[first[pairs]], thumbnails[second[pairs]], warps[pairs])

        batches = in_batches(range(len(first)), 2 * _BATCH)
        found = list(ahead(compared, batches, is_worth_forking(images)))
    if not found:
        return identical
    likeness = Likeness(*map(np.concatenate, zip(*found, strict=True)))
    return _grouped(len(distinct), identical[first], identical[second], likeness)[identical]


def _described(images: Sequence[ImageRef], thumbnails: np.ndarray) -> tuple[np.ndarray, Keypoints]:
    """Gives a number that identical pixels share, and the keypoints. It fills in `thumbnails`,
    a mapped file, which forked processes share.
    """

    def describe(rows: list[int]) -> tuple[dict[int, str], Keypoints]:
        keys = {}
        for row in rows:
            try:
                image = images[row].load()
            except InputError:
                continue  # reported with the other unreadable images
            small = thumbnail(image)
            keys[row] = content_hash(image.size, zlib.crc32(image.tobytes()), small)
            if min(image.size) >= _SMALLEST_SIDE:
                thumbnails[row] = small
        return keys, find_keypoints(thumbnails[rows])

    keys: dict[int, str] = {}
    parts = []
    batches = in_batches(range(len(images)), _BATCH)
    with progress("Looking for copies", len(images), passing=True) as advance:
        for of_rows, part in ahead(describe, batches, is_worth_forking(images)):
            keys |= of_rows
            parts.append(part)
            advance(len(part.frames))
    note_readable([images[row] for row in keys])
    identical = codes_of(np.array([keys.get(row, row) for row in range(len(images))], dtype=object))
    descriptors = np.concatenate([part.descriptors for part in parts])
    return identical, Keypoints(descriptors, np.concatenate([part.frames for part in parts]))


def _candidates(keypoints: Keypoints, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pairs of `rows` with the most blobs in common, and the warp that the best of those gives."""
    images, blobs = np.nonzero(np.asarray(keypoints.descriptors.any(axis=-1))[rows])
    images = rows[images]
    nearest, distances = _nearest_in_other_images(keypoints.descriptors[images, blobs], images)
    matches = pd.DataFrame({"first": images, "second": images[nearest], "distance": distances})
    matches = matches[np.isfinite(distances)]
    matches = matches.assign(votes=matches.groupby(["first", "second"])["first"].transform("size"))
    matches = matches.sort_values(["votes", "distance"], ascending=[False, True])
    best = matches.drop_duplicates(["first", "second"]).groupby("first").head(_CANDIDATES).index
    frames = keypoints.frames.reshape(-1, 2, 3)
    own, other = (frames[images[end] * PER_IMAGE + blobs[end]] for end in (best, nearest[best]))
    turns = other[:, :, :2] @ np.linalg.inv(own[:, :, :2])
    warps = np.concatenate([turns, other[:, :, 2:] - turns @ own[:, :, 2:]], axis=2)
    return images[best], images[nearest[best]], warps


def _nearest_in_other_images(
    descriptors: np.ndarray, images: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nearest = np.zeros(len(images), dtype=int)
    least = np.full(len(images), np.inf)
    for blobs, distances in neighbourhoods(descriptors, _TREES) if len(images) else ():
        np.putmask(distances, images[blobs, None] == images[blobs], np.inf)
        closest = distances.argmin(axis=1)
        found = distances[np.arange(len(blobs)), closest]
        is_nearer = found < least[blobs]
        nearest[blobs[is_nearer]] = blobs[closest[is_nearer]]
        least[blobs[is_nearer]] = found[is_nearer]
    return nearest, least


def _grouped(n: int, first: np.ndarray, second: np.ndarray, pairs: Likeness) -> np.ndarray:
    """Plain images, such as drawings and rendered scenes, can agree by chance. Where they do, more
    nearly agree or they form large groups, and then no plain pair counts.
    """
    are_close = pairs.correlation >= _RICH_CORRELATION
    are_copies = are_close & (pairs.cells >= _RICH_CELLS) & (pairs.share >= _RICH_SHARE)
    are_plain = are_close & ~are_copies & (pairs.cells >= _PLAIN_CELLS)
    agree = are_plain & (pairs.correlation >= _PLAIN_CORRELATION)
    are_small = np.bincount(linked(n, first[agree], second[agree])).max() <= _MOST_PLAIN_COPIES
    if are_small and agree.sum() >= 4 * (1 + (are_plain & ~agree).sum()):
        are_copies |= agree
    groups = linked(n, first[are_copies], second[are_copies])
    # So many alike are a fixed camera's view, in which some small thing differs.
    most = np.clip(n // 3, _MOST_PLAIN_COPIES, max(_MOST_COPIES, n // 10))
    return codes_of(np.where(np.bincount(groups)[groups] > most, -1 - np.arange(n), groups))
