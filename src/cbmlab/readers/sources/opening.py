"""Any DATA that has no reader in `datasets`, opened as one `RawData`."""

import glob
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbmlab.errors import InputError, listing, unknown_name
from cbmlab.names import sorted_paths
from cbmlab.readers.datasets import awa2, where_to_get
from cbmlab.readers.ids import IMAGE_COLUMNS
from cbmlab.readers.recipes.recipe import Recipe
from cbmlab.readers.recipes.reshaping import named_columns
from cbmlab.readers.sources.arrow import parquet_source
from cbmlab.readers.sources.class_folders import folder_source
from cbmlab.readers.sources.in_memory import DATA_SET, source_in_memory
from cbmlab.readers.sources.listings import holds_images, metadata_file, subfolders
from cbmlab.readers.sources.raw_data import RawData, stacked
from cbmlab.readers.split_names import SPLITS, split_of
from cbmlab.tables.formats import table_format
from cbmlab.tables.table import read_table

_ARCHIVES = (".zip", ".tgz", ".gz", ".tar", ".7z")
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


def open_source(data: Any, recipe: Recipe) -> RawData:
    if isinstance(data, str | os.PathLike):
        return _at(Path(data), recipe)
    if isinstance(data, Mapping):
        if unknown := [name for name in data if split_of(str(name)) is None]:
            raise unknown_name("split", unknown[0], SPLITS)
        if not data:
            raise InputError("DATA is empty.")
        parts = {str(name): open_source(part, recipe) for name, part in data.items()}
        return stacked(parts, DATA_SET, _image_names(recipe), needs_splits=recipe.split is None)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return _of_files(list(map(Path, data)), data[0], recipe, is_ordered=True)
    return source_in_memory(data, _image_names(recipe), named_columns(recipe))


def _at(path: Path, recipe: Recipe) -> RawData:
    advice = where_to_get(path)
    if not path.exists():
        if "*" in str(path) and (found := glob.glob(str(path))):  # noqa: PTH207
            return _of_files(sorted(map(Path, found), key=Path.as_posix), path, recipe)
        usual = "DATA is a table, a folder of class folders, or 'shapes'."
        is_table = path.suffix.lower() in _TABLES
        raise InputError(f"{path} does not exist. {usual if is_table else advice or usual}")
    if path.suffix.lower() in _ARCHIVES:
        unpack = f"{path} is an archive. Unpack it, and give the folder."
        raise InputError(f"{unpack} {advice or ''}".strip())
    if not path.is_dir():
        return _table(path, recipe)
    if awa2.is_at(path):
        return awa2.source(path)
    if shards := _parquet_export(path):
        return _of_files(shards, path, recipe)
    try:
        return folder_source(path, recipe.label, needs_splits=recipe.split is None)
    except InputError as error:
        raise InputError(f"{error} {advice or ''}".strip()) from error


def _table(path: Path, recipe: Recipe) -> RawData:
    named = named_columns(recipe)
    if table_format(path) == "parquet":
        return parquet_source(path, _image_names(recipe), named)
    expected = (*IMAGE_COLUMNS, "label", "split", "subject", "meta:", *named)
    required = [_image_names(recipe), recipe.label or ["label"]]
    return RawData(read_table(path, expected, required), path.parent)


def _parquet_export(folder: Path) -> list[Path]:
    """Its shards, which may lie in a folder for each split, or in that of one configuration."""
    if shards := _shards(folder):
        return shards
    inner = {path.name: shards for path in subfolders(folder) if (shards := _shards(path))}
    if inner and (metadata_file(folder) or sum(map(holds_images, subfolders(folder))) > 1):
        return []  # they only lie beside the images
    if len(inner) > 1 and not any(map(split_of, inner)):
        raise InputError(f"{folder} holds the configurations {listing(inner)}. Give one's folder.")
    return [shard for shards in inner.values() for shard in shards]


def _shards(folder: Path) -> list[Path]:
    """Hugging Face calls the files `train-00000-of-00002.parquet`, or `train/0000.parquet`."""
    patterns = ("*-of-*.parquet", "data/*-of-*.parquet", "*/[0-9][0-9][0-9][0-9].parquet")
    return next(filter(None, (sorted_paths(folder.glob(pattern)) for pattern in patterns)), [])


def _of_files(
    paths: list[Path], title: object, recipe: Recipe, is_ordered: bool = False
) -> RawData:
    """`is_ordered` says that the user chose the files' order."""
    home = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    parts = {p.absolute().relative_to(home).as_posix(): _at(p, recipe) for p in paths}
    source = stacked(parts, str(title), _image_names(recipe), needs_splits=recipe.split is None)
    return source if is_ordered or len(paths) == 1 else replace(source, is_ordered=False)


def _image_names(recipe: Recipe) -> tuple[str, ...]:
    return IMAGE_COLUMNS if recipe.image is None else (recipe.image,)
