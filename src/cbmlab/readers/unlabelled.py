"""Images whose classes are unknown: files, a folder of them, or a table that lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbmlab.data.images import IMAGE_SUFFIXES, ImageFile
from cbmlab.errors import InputError
from cbmlab.readers import cells, datasets
from cbmlab.readers.class_folders import images_under
from cbmlab.readers.data_tables import IMAGE_COLUMNS, find_images, read_ids
from cbmlab.tables.table import read_table


@dataclass(frozen=True)
class Unlabelled:
    ids: Sequence[str]
    images: Sequence[ImageFile]
    carried: Mapping[str, Any]  # the table's columns that go along, by header


def read_unlabelled(given: Sequence[str], reading: Mapping[str, Any]) -> Unlabelled | None:
    """None for DATA that has every image's class. `reading` holds `load_dataset`'s arguments."""
    paths = [Path(name) for name in given]
    if all(path.suffix.lower() in IMAGE_SUFFIXES for path in paths):
        return Unlabelled(given, [ImageFile(path) for path in paths], {})
    if len(paths) > 1:
        raise InputError("--out takes image files, or else one folder or table.")
    (path,) = paths
    if given[0] == "shapes" or not path.exists() or datasets.reader_for(path):
        return None
    return _from_folder(path) if path.is_dir() else _from_table(path, reading)


def _from_folder(folder: Path) -> Unlabelled | None:
    paths = images_under(folder)
    if not paths or any(path.parent != folder for path in paths):
        return None
    return Unlabelled([path.name for path in paths], [ImageFile(path) for path in paths], {})


def _from_table(path: Path, reading: Mapping[str, Any]) -> Unlabelled | None:
    image_names = (reading["image_column"],) if reading["image_column"] else IMAGE_COLUMNS
    label_name = reading["label_column"] or "label"
    table = read_table(path, (*image_names, label_name, "split", "subject", "meta:"))
    label = table.require(label_name) if reading["label_column"] else table.find(label_name)
    if label is not None and (table.cells[label] != "").all():
        return None
    image = table.require(*image_names, advice="Name the images' column with --image-column.")
    root = reading["image_root"] or path.parent
    plain = {"label": label, "subject": table.find("subject")}
    carried = {name: table.cells[header].to_numpy() for name, header in plain.items() if header}
    carried |= {f"meta:{name}": values for name, values in cells.read_meta(table).items()}
    images = find_images(table, image, root, allow_missing=reading["skip_unreadable"])
    return Unlabelled(read_ids(table, image).tolist(), images, carried)
