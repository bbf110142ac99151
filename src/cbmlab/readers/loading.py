"""`load_dataset`: any kind of DATA, checked and sampled."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.copies.datasets import with_copies
from cbmlab.data.dataset import Dataset
from cbmlab.data.features import FeatureRows
from cbmlab.data.images.deep import with_window
from cbmlab.data.images.loader import decode_once, fault_lines, find_faults
from cbmlab.data.images.windows import parse_window
from cbmlab.data.splits import check_seed, sampling_order, stratified_sample
from cbmlab.errors import InputError, check_whole_number, counted, warn
from cbmlab.limits import check_size
from cbmlab.names import check_not_alike
from cbmlab.readers import datasets
from cbmlab.readers.concepts.concept_lists import ConceptSource, read_concept_list
from cbmlab.readers.data_tables import read_data_table
from cbmlab.readers.datasets import cub
from cbmlab.readers.datasets.layouts import ReadOptions
from cbmlab.readers.patients import with_patients
from cbmlab.readers.recipes.recipe import NO_RECIPE, RecipeSource, read_recipe, with_columns
from cbmlab.readers.regions.reading import read_regions
from cbmlab.readers.sources.feature_files import features_of_rows, paired_by_index
from cbmlab.readers.sources.opening import open_source
from cbmlab.storage import PathLike


def load_dataset(
    path: Any,
    *,
    concepts: ConceptSource | None = None,
    regions: PathLike | None = None,
    features: Any = None,
    recipe: RecipeSource | None = None,
    limit: int | None = None,
    split_seed: int = 0,
    image_column: str | None = None,
    label_column: str | None = None,
    image_root: PathLike | None = None,
    per_image: bool = False,
    skip_unreadable: bool = False,
    window: Sequence[float] | str | None = None,
) -> Dataset:
    """Read labelled images, or labelled features.

    Parameters
    ----------
    path : "shapes" or "shapes-pairs" (built in); a table, or several by a pattern with `*`; a
        folder of class folders; a download of CUB, CelebA, 3dshapes or AwA2; a pandas or polars
        frame; a Hugging Face or torch data set; or a dict of these by "train", "val" and "test"
    concepts : a concept list's path, or names; only these concepts are used
    regions : a table of points, boxes or masks, or COCO JSON, for any of the images; it replaces
        those that come with "shapes" and CUB
    features : an (n, d) array, a frame, or a .npy or .npz file. Its rows are matched by id if it
        has ids, and else are in DATA's order. No image is read
    recipe : how to reshape a published table: a TOML file, a dict, or a list of KEY=VALUE
    limit : keep a sample of this many images, stratified by class and split
    split_seed : decides that sample, and the split where DATA has none
    image_column, label_column, image_root : for tables that are laid out differently
    per_image : for CUB, each image's own concept labels in place of its class's
    skip_unreadable : leave out missing and damaged images, with a warning, instead of stopping
    window : (low, high), the values that are black and white in images deeper than 8 bits; by
        default the 0.5th and 99.5th percentiles of the train images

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
    if limit is not None:
        check_whole_number(limit, "The limit")
    if features is not None and regions is not None:
        raise InputError("Regions are marked in images. Give --regions or --features, not both.")
    chosen_window = None if window is None else parse_window(window)
    features = paired_by_index(features, path)
    listed = None if concepts is None else read_concept_list(concepts)
    options = ReadOptions(
        listed, limit, split_seed, per_image, skip_unreadable, regions is not None
    )
    root = None if image_root is None else Path(image_root)
    steps = read_recipe(recipe)
    if per_image:
        _check_is_cub(path)
    if (reader := datasets.reader_for(path)) is None:
        steps = with_columns(steps, image_column, label_column)
        data = read_data_table(open_source(path, steps), steps, options, root, features)
    else:
        data = reader(Path(path), options)
        if steps != NO_RECIPE:
            raise InputError(f"{path} is read as it is published, so it takes no recipe.")
    if features is None and steps.subject != "":
        data = with_patients(data)
    data = replace(data, has_concept_list=listed is not None)
    if data.label_values is None:
        check_not_alike(data.classes, "classes", " A recipe's 'classes' can do either.")
    n_given = len(data)
    kept = np.arange(n_given)
    if limit is not None and limit < len(data):
        kept = _sample(data, limit, split_seed)
    marks = None if regions is None else read_regions(Path(regions), data, kept, root)
    if len(kept) < len(data):
        sampled = f"limit: a sample of {len(kept):,}. The counts above are of all {n_given:,} rows"
        data = replace(data.take(kept), readings=(*data.readings, sampled))
    if marks is not None:
        data = replace(data, regions=marks)
    if features is not None and data.has_images:
        rows = features_of_rows(features, kept, n_given, [data.ids])
        data = replace(data, inputs=FeatureRows(rows), regions=None)
    n = len(data)
    k = len(data.vocabulary)
    check_size(data.source, rows=n, concepts=k, classes=len(data.classes), scores=n * k)
    decode_once(data.images)
    if skip_unreadable and (faults := find_faults(data.images)):
        if len(faults) == len(data):
            raise InputError(f"No image of {data.source} can be read:{fault_lines(faults)}")
        warn(f"Skipping {counted(len(faults), 'unreadable image')}:{fault_lines(faults)}")
        data = data.take(np.delete(np.arange(len(data)), list(faults)))
    data = with_window(data, chosen_window)
    decode_once(data.images)  # a window makes new images of the deep ones
    return with_copies(data)


def _sample(data: Dataset, size: int, seed: int) -> np.ndarray:
    """Edits come with their originals, since a sample of rows would leave few pairs."""
    if data.edits is None:
        return stratified_sample(data.labels, data.split, size, seed)
    families = data.edits.families
    ancestors_first = np.argsort(data.edits.originals >= 0, kind="stable")
    numbers, starts = np.unique(families[ancestors_first], return_index=True)
    firsts = ancestors_first[starts]
    places = np.searchsorted(numbers, families)
    turns = np.argsort(sampling_order(data.labels[firsts], data.split[firsts], seed))
    order = np.argsort(turns[places[ancestors_first]], kind="stable")
    return np.sort(ancestors_first[order][:size])


def is_known(data: Any) -> bool:
    """Whether it is a data set that has a reader of its own."""
    return datasets.reader_for(data) is not None


def _check_is_cub(data: Any) -> None:
    path = Path(data if isinstance(data, str | os.PathLike) else type(data).__name__)
    if not cub.is_at(path) and datasets.where_to_get(path) != cub.ADVICE:
        raise InputError(f"--per-image is for the official CUB download, which {path} is not.")
