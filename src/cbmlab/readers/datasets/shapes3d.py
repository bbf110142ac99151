"""Shapes3d (Burgess and Kim, 2018): `3dshapes.h5`, of which only the images in use are read."""

import hashlib
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import partition, stratified_sample
from cbmlab.errors import MissingExtraError
from cbmlab.inputs import note_input
from cbmlab.limits import check_size
from cbmlab.readers.datasets import shapes
from cbmlab.readers.datasets.layouts import (
    ReadOptions,
    check_not_a_web_page,
    damaged,
    known_dataset,
)

NAME = re.compile(r"3d[-_]?shapes|shapes[-_]?3d")
ADVICE = (
    "Get 3dshapes.h5 from https://github.com/google-deepmind/3d-shapes, and give that file or "
    "the folder that holds it."
)
_SIZES = {"train": 48_000, "val": 5_000, "test": 30_000}
_SHARES = (0.7, 0.1, 0.2)
# Floor, wall and object hue, scale and shape, for a file that doesn't hold every value.
_GRIDS = (*[np.arange(10) / 10] * 3, np.linspace(0.75, 1.25, 8), np.arange(4))
_MOST_ROWS_AT_ONCE = 20_000


def is_at(path: Path) -> bool:
    return _file(path).is_file() and _file(path).suffix.lower() in (".h5", ".hdf5")


def read(path: Path, options: ReadOptions) -> Dataset:
    path = _file(path)
    check_not_a_web_page(path, ADVICE)
    with _opened(path) as file:
        labelled, images = file["labels"], file["images"]
        if labelled.shape != (len(images), 6) or images.shape[3:] != (3,):
            raise damaged(path, "it doesn't have RGB images with six factors each")
        check_size(path, rows=len(images), bytes_of_arrays=images.nbytes)
        factors = labelled[:]
    codes = np.column_stack([_codes(*pair) for pair in zip(factors.T, _GRIDS, strict=False)])
    labels = shapes.labels_of(codes)
    rows, split = _papers_rows(labels, options.split_seed)
    if options.limit is not None and options.limit < len(rows):
        sample = stratified_sample(labels[rows], split, options.limit, options.split_seed)
        rows, split = rows[sample], split[sample]
    ids = [f"image-{row:06}" for row in rows]
    store = _Store(path.absolute(), rows)
    stored = (_StoredImage(store, row) for row in rows.tolist())
    concepts = shapes.concepts_of(codes[rows])
    reading = "Shapes3d; the label is whether the object is a red pill"
    return known_dataset(path, ids, stored, labels[rows], split, concepts, options, reading)


def _file(path: Path) -> Path:
    return path / "3dshapes.h5" if path.is_dir() else path


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    note_input(path)
    try:
        import h5py
    except ImportError as error:
        raise MissingExtraError(f"Reading {path} needs h5py, of the 'vision' extra.") from error
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError) as error:
        raise damaged(path, "its 'images' and 'labels' cannot be read") from error


def _codes(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    distinct, ranks = np.unique(values, return_inverse=True)
    return ranks if len(distinct) == len(grid) else np.abs(values[:, None] - grid).argmin(axis=1)


def _papers_rows(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are used, in order, and their split."""
    parts = partition(labels, _SHARES, None, seed)
    rng = np.random.default_rng([seed, 1])
    sides = [np.flatnonzero(parts == part) for part in range(len(_SHARES))]
    chosen = [rng.permutation(s)[:size] for s, size in zip(sides, _SIZES.values(), strict=True)]
    rows = np.sort(np.concatenate(chosen))
    return rows, np.array(list(_SIZES), dtype=object)[parts[rows]]


class _Store:
    """The official file is compressed in slabs of thousands of images, so that reading one costs
    as much as reading its slab. Each slab is read once, and its `rows` go to a temporary file.
    """

    def __init__(self, path: Path, rows: np.ndarray) -> None:
        self.path, self.rows = path, rows
        self._lock = threading.Lock()
        self._unpacked = dict[int, np.ndarray]()

    @cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def pixels(self, row: int) -> np.ndarray:
        with self._lock:
            if row not in self._unpacked:
                self._unpack_slab_of(row)
        return np.array(self._unpacked[row])

    def _unpack_slab_of(self, row: int) -> None:
        with _opened(self.path) as file:
            height = (file["images"].chunks or (1,))[0]
            height = min(height * -(-2048 // height), _MOST_ROWS_AT_ONCE)
            start = row - row % height
            wanted = self.rows[(self.rows >= start) & (self.rows < start + height)]
            images = file["images"][start : start + height][wanted - start].astype(np.uint8)
        with tempfile.TemporaryFile() as spare:
            spare.write(images.tobytes())
            spare.flush()
            kept = np.memmap(spare, np.uint8, "r", shape=images.shape)
        self._unpacked.update(zip(wanted.tolist(), np.asarray(kept), strict=True))


@dataclass(frozen=True)
class _StoredImage:
    store: _Store
    row: int

    def load(self) -> Image.Image:
        return Image.fromarray(self.store.pixels(self.row))

    def digest(self) -> str:
        return hashlib.sha256(f"{self.store.digest} {self.row}".encode()).hexdigest()
