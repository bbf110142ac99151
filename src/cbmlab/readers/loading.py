"""`load_dataset`: any kind of DATA, checked and sampled."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.images import ImageFile, fault_lines, find_faults
from cbmlab.data.splits import check_seed, crossing_subjects, stratified_sample
from cbmlab.errors import InputError, counted, listing, warn
from cbmlab.limits import check_size
from cbmlab.names import lookalike_classes
from cbmlab.readers import datasets
from cbmlab.readers.class_folders import read_class_folders
from cbmlab.readers.concept_lists import ConceptSource, read_concept_list
from cbmlab.readers.data_tables import read_data_table
from cbmlab.readers.datasets import cub, shapes
from cbmlab.readers.datasets.layouts import Request
from cbmlab.readers.regions import read_regions
from cbmlab.storage import PathLike


def load_dataset(
    path: PathLike,
    *,
    concepts: ConceptSource | None = None,
    regions: PathLike | None = None,
    limit: int | None = None,
    split_seed: int = 0,
    image_column: str | None = None,
    label_column: str | None = None,
    image_root: PathLike | None = None,
    per_image: bool = False,
    skip_unreadable: bool = False,
) -> Dataset:
    """Read labelled images.

    Parameters
    ----------
    path : "shapes" (built in), a table, a folder of class folders, or a download of CUB, CelebA
        or 3dshapes
    concepts : a concept list's path, or names; only these concepts are used
    regions : a table of points, boxes or masks, or COCO JSON, for any of the images; it replaces
        those that come with "shapes" and CUB
    limit : keep a sample of this many images, stratified by class and split
    split_seed : decides that sample, and the split where DATA has none
    image_column, label_column, image_root : for tables that are laid out differently
    per_image : for CUB, each image's own concept labels in place of its class's
    skip_unreadable : leave out missing and damaged images, with a warning, instead of stopping

    Returns
    -------
    Dataset, of n images and k concepts

    Raises
    ------
    InputError : naming the row and the column of whatever is missing or ambiguous

    Examples
    --------
    >>> cbmlab.load_dataset("shapes", limit=40, concepts=["red object", "blue wall"]).truth.shape
    (40, 2)
    """
    check_seed(split_seed, "split seed")
    if limit is not None and (not isinstance(limit, int | np.integer) or limit < 1):
        raise InputError(f"The limit must be a positive whole number of images, not {limit!r}.")
    listed = None if concepts is None else read_concept_list(concepts)
    request = Request(listed, limit, split_seed, per_image, skip_unreadable, regions is not None)
    root = None if image_root is None else Path(image_root)
    if path == "shapes" and not per_image:
        check_size("The limit", rows=limit or 0)
        data = shapes.make_shapes(max(limit or 0, shapes.DEFAULT_SIZE), listed, split_seed)
    else:
        data = _read(Path(path), request, image_column, label_column, root)
    data = replace(data, has_concept_list=listed is not None)
    for doubt in (lookalike_classes(data.classes), crossing_subjects(data.split, data.subjects)):
        if doubt:
            warn(doubt)
    kept = np.arange(len(data))
    if limit is not None and limit < len(data):
        kept = stratified_sample(data.labels, data.split, limit, split_seed)
    marks = None if regions is None else read_regions(Path(regions), data, kept, root)
    if len(kept) < len(data):
        data = data.take(kept)
    if marks is not None:
        data = replace(data, regions=marks)
    n = len(data)
    k = len(data.vocabulary)
    check_size(data.source, rows=n, concepts=k, classes=len(data.classes), scores=n * k)
    if skip_unreadable and (faults := find_faults(data.images)):
        if len(faults) == len(data):
            raise InputError(f"No image of {data.source} can be read:{fault_lines(faults)}")
        warn(f"Skipping {counted(len(faults), 'unreadable image')}:{fault_lines(faults)}")
        data = data.take(np.delete(np.arange(len(data)), list(faults)))
    _warn_of_shared_images(data)
    return data


def _warn_of_shared_images(data: Dataset) -> None:
    """Only files of one size can be copies, so few need to be read."""
    files = {row: i for row, i in enumerate(data.images) if isinstance(i, ImageFile) and i.exists}
    rows = pd.DataFrame({"test": data.split[list(files)] == "test"}, list(files))
    for likeness in (lambda file: file.path.stat().st_size, _digest_if_readable):
        rows["key"] = [likeness(files[row]) for row in rows.index]
        rows = rows[rows.groupby("key")["test"].transform("nunique") > 1]
    if len(rows):
        pair = rows[rows["key"] == rows["key"].iloc[0]].drop_duplicates("test").index
        warn(
            f"The same image is among the test rows and the train or val rows "
            f"({counted(int(rows['test'].sum()), 'test row')}), such as "
            f"{listing(data.ids[row] for row in pair)}. Test figures may be too good."
        )


def _digest_if_readable(image: ImageFile) -> str | None:
    try:
        return image.digest()
    except InputError:
        return None  # reported with the other unreadable images


def _read(
    path: Path,
    request: Request,
    image_column: str | None,
    label_column: str | None,
    root: Path | None,
) -> Dataset:
    advice = datasets.where_to_get(path)
    listed = request.listed
    seed = request.split_seed
    if request.per_image and not cub.is_at(path) and advice != cub.ADVICE:
        raise InputError(f"--per-image is for the official CUB download, which {path} is not.")
    if not path.exists():
        usual = "DATA is a table, a folder of class folders, or 'shapes'."
        is_table = path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")
        raise InputError(f"{path} does not exist. {usual if is_table else advice or usual}")
    if reader := datasets.reader_for(path):
        return reader(path, request)
    if path.suffix.lower() in (".zip", ".tgz", ".gz", ".tar", ".7z"):
        raise InputError(
            f"{path} is an archive. Unpack it, and give the folder. {advice or ''}".strip()
        )
    if not path.is_dir():
        skip = request.skip_unreadable
        return read_data_table(path, listed, seed, image_column, label_column, root, skip)
    try:
        return read_class_folders(path, listed, seed)
    except InputError as error:
        raise InputError(f"{error} {advice or ''}".strip()) from error
