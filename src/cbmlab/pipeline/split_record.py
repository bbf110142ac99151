"""The split (train, val or test) that each image stays in, however DATA grows or is reordered."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.console import say
from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import extend_split
from cbmlab.errors import counted, listing, warn
from cbmlab.inputs import note_own_record
from cbmlab.names import path_key
from cbmlab.readers.cells import read_split
from cbmlab.storage import BOOKKEEPING, read_versioned_json, reading_record, write_json
from cbmlab.tables.table import read_table

FORMAT = 1
_IF_DAMAGED = "Restore it, or delete it: an image may then change its side of the split."
_SIDES = {"train", "val", "test"}
SidesByPath = dict[str, dict[str, str]]  # by path, each one's side and label


@dataclass(frozen=True)
class SplitRecord:
    """A folder's record for one data set. It remembers images that have since left DATA."""

    folder: Path
    name: str = "data"

    def kept(self, data: Dataset) -> Dataset:
        """Only a split that cbmlab drew yields to the record, and only under the same seed."""
        return _with_sides(data, self._that_bind(data), self.folder)

    def record(self, data: Dataset) -> None:
        seed = data.split_seed if _is_drawn(data) else None
        images = self._that_bind(data) | _images_of(data)
        write_json(self._path, {"format": FORMAT, "seed": seed, "images": images})

    def _that_bind(self, data: Dataset) -> SidesByPath:
        record = self._read()
        images = record.get("images", {})
        own = _images_of(data)
        shared = own.keys() & images.keys()
        with reading_record(self._path, _IF_DAMAGED):
            alike = [images[key]["label"] == own[key]["label"] for key in shared]
        is_other_data = 2 * sum(alike) <= len(alike)  # which may have the same file names
        if is_other_data or not _is_drawn(data) or record["seed"] != data.split_seed:
            return {}
        return images

    def _read(self) -> dict[str, Any]:
        if not self._path.exists():
            return {}
        fields = {"seed": int | None, "images": SidesByPath}
        record = read_versioned_json(self._path, FORMAT, fields, _IF_DAMAGED)
        with reading_record(self._path, _IF_DAMAGED):
            if strange := {image["side"] for image in record["images"].values()} - _SIDES:
                raise ValueError(f"{listing(strange)} is no side")
        return record

    @property
    def _path(self) -> Path:
        return self.folder / BOOKKEEPING / "sides" / f"{self.name}.json"


@dataclass(frozen=True)
class LastingSplitRecord(SplitRecord):
    """For an expert's rounds, where an image that a model chose must never come to judge it."""

    name: str = "rounds"

    def kept(self, data: Dataset) -> Dataset:
        kept = super().kept(data)
        moved = np.array(data.ids)[kept.split != data.split]
        has_new_seed = self._read().get("seed") not in (None, data.split_seed)
        if len(moved) and (has_new_seed or not _is_drawn(data)):
            warn(
                f"The split of the earlier rounds stands, though {listing(moved, 3)} would now be "
                "on another side. To split anew, choose another --out."
            )
        return kept

    def _that_bind(self, data: Dataset) -> SidesByPath:
        """Rounds that were begun before this record was kept have only `split.csv`."""
        split_file = self.folder / "split.csv"
        has_rounds = split_file.exists() and (self.folder / "repair.json").exists()
        if self._path.exists() or not has_rounds:
            return self._read().get("images", {})
        note_own_record(split_file)
        table = read_table(split_file, ("image", "split"))
        names = map(path_key, table.filled(table.require("image")))
        table.require("split", advice="Restore the file as cbmlab wrote it.")
        sides = read_split(table)
        assert sides is not None
        return {name: {"side": side} for name, side in zip(names, sides, strict=True)}


def _is_drawn(data: Dataset) -> bool:
    return data.drawn_split is not None and bool((data.split == data.drawn_split).all())


def _images_of(data: Dataset) -> SidesByPath:
    rows = zip(data.ids, data.split, data.labels, strict=True)
    return {path_key(name): {"side": side, "label": label} for name, side, label in rows}


def _with_sides(data: Dataset, images: SidesByPath, folder: Path) -> Dataset:
    recorded = (images.get(path_key(name), {}).get("side") for name in data.ids)
    known = np.array(list(recorded), dtype=object)
    is_new = pd.isna(known)
    if (known == data.split)[~is_new].all():
        return data
    if not _is_drawn(data):
        return replace(data, split=np.where(is_new, data.split, known))
    split = extend_split(known, data.labels, data.cases)
    joining = f", which {counted(int(is_new.sum()), 'new image')} joined" if is_new.any() else ""
    say(f"Each {data.inputs.noun_in_reports} keeps its side of the split in {folder}{joining}.")
    return replace(data, split=split, drawn_split=split)
