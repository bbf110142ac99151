"""DATA as a table: a row for each image, with its label and any true concepts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.images import ImageFile
from cbmlab.data.splits import make_split
from cbmlab.errors import InputError, counted, listing
from cbmlab.names import path_key
from cbmlab.readers import cells
from cbmlab.readers.concept_lists import ListedConcept
from cbmlab.readers.truth import read_truth
from cbmlab.tables.table import TextTable, read_table

IMAGE_COLUMNS = ("image", "file_name")


def read_data_table(
    path: Path,
    listed: Sequence[ListedConcept] | None,
    split_seed: int,
    image_column: str | None,
    label_column: str | None,
    image_root: Path | None,
    allow_missing: bool,
) -> Dataset:
    image_names = (image_column,) if image_column else IMAGE_COLUMNS
    label_name = label_column or "label"
    table = read_table(path, (*image_names, label_name, "split", "subject", "meta:"))
    image = table.require(*image_names, advice="Name the images' column with --image-column.")
    label = table.require(label_name, advice="Name the classes' column with --label-column.")

    ids = read_ids(table, image)
    labels = cells.read_classes(table, label)
    subjects = cells.read_subjects(table)
    split = cells.read_split(table)
    roles = {image: "the images", label: "the classes"} | column_roles(table)
    truth = read_truth(table, [h for h in table.headers if h not in roles], labels, listed)
    readings = [*(f"{header}: {role}" for header, role in roles.items()), *truth.readings]
    drawn = None
    if split is None:
        split = drawn = make_split(labels, subjects, split_seed)
        readings.append(f"no split column: made a stratified one with split seed {split_seed}")
    return Dataset(
        source=str(path),
        ids=tuple(ids),
        images=find_images(table, image, image_root or path.parent, allow_missing),
        labels=labels,
        split=split,
        vocabulary=truth.vocabulary,
        truth=truth.values,
        subjects=subjects,
        meta=cells.read_meta(table),
        readings=tuple(readings),
        drawn_split=drawn,
        split_seed=split_seed,
    )


def column_roles(table: TextTable) -> dict[str, str]:
    """What the optional columns that aren't concepts are for."""
    roles: dict[str | None, str] = {
        table.find("split"): "the split",
        table.find("subject"): "rows that stay together",
        **{header: "carried along, never trained on" for header in table.prefixed("meta").values()},
    }
    return {header: role for header, role in roles.items() if header is not None}


def read_ids(table: TextTable, header: str) -> np.ndarray:
    ids = table.filled(header)
    repeated = pd.Series(ids).map(path_key).duplicated()
    table.refuse(header, repeated, "is a duplicate of an earlier row. Keep one row for each")
    return ids


def find_images(
    table: TextTable, header: str, root: Path, allow_missing: bool
) -> tuple[ImageFile, ...]:
    images = []
    missing = {}
    root = root.absolute()
    for row, name in table.cells[header].items():
        # As written first: a name on disk may itself have a backslash or decomposed accents.
        spellings = (ImageFile(root / name), ImageFile(root / path_key(name)))
        found = next((image for image in spellings if image.exists), None)
        images.append(found or spellings[0])
        if not found:
            missing[row] = name
    if missing and not allow_missing:
        raise InputError(
            f"{table.path}: {counted(len(missing), 'image')} not found, from row "
            f"{next(iter(missing))}: {listing(missing.values())}. Paths are relative to "
            f"{root}; --image-root names another folder, "
            "and --skip-unreadable goes on without them."
        )
    return tuple(images)
