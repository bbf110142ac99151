"""Images whose classes are unknown: files, a folder of them, or a table that lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cbmlab.data.features import FeatureRows
from cbmlab.data.images.refs import IMAGE_SUFFIXES, ImageFile
from cbmlab.data.inputs import Images, Inputs
from cbmlab.errors import InputError
from cbmlab.readers import cells
from cbmlab.readers.input_columns import read_rows
from cbmlab.readers.loading import is_known
from cbmlab.readers.recipes.recipe import read_recipe, with_columns
from cbmlab.readers.recipes.reshaping import ReshapedTable
from cbmlab.readers.sources.feature_files import FEATURE_SUFFIXES, read_features
from cbmlab.readers.sources.listings import images_under
from cbmlab.readers.sources.opening import open_source


@dataclass(frozen=True)
class Unlabelled:
    ids: Sequence[str]
    inputs: Inputs[Any]
    carried: Mapping[str, Any]  # the table's columns that go along, by header
    measured: Mapping[str, Any] = field(default_factory=dict)  # the values that a model asked for


def read_files(given: Sequence[str]) -> Unlabelled:
    """Image files, or one file of features."""
    if len(given) > 1 or Path(given[0]).suffix.lower() not in FEATURE_SUFFIXES:
        return Unlabelled(given, Images(tuple(ImageFile(Path(name)) for name in given)), {})
    features = read_features(given[0])
    ids = range(len(features.rows)) if features.ids is None else features.ids
    return Unlabelled(list(map(str, ids)), FeatureRows(features.rows), {})


def read_unlabelled(
    given: Sequence[str], reading: Mapping[str, Any], measured: Sequence[str] = ()
) -> Unlabelled | None:
    """None for DATA that has every image's class. `reading` holds `load_dataset`'s arguments."""
    paths = [Path(name) for name in given]
    if all(path.suffix.lower() in (*IMAGE_SUFFIXES, *FEATURE_SUFFIXES) for path in paths):
        return read_files(given)
    if len(paths) > 1:
        raise InputError("--out takes image files, or else one folder or table.")
    (path,) = paths
    if is_known(given[0]) or not path.exists():
        return None
    return _from_folder(path) if path.is_dir() else _from_table(path, reading, measured)


def _from_folder(folder: Path) -> Unlabelled | None:
    paths = images_under(folder)
    if not paths or any(path.parent != folder for path in paths):
        return None
    return Unlabelled([path.name for path in paths], Images(tuple(map(ImageFile, paths))), {})


def _from_table(
    path: Path, reading: Mapping[str, Any], measured: Sequence[str]
) -> Unlabelled | None:
    recipe = read_recipe(reading["recipe"])
    recipe = with_columns(recipe, reading["image_column"], reading["label_column"])
    source = open_source(path, recipe)
    shaped = ReshapedTable(source, recipe, has_features=reading["features"] is not None)
    table = shaped.table
    if shaped.label is not None and (table.cells[shaped.label] != "").all():
        return None
    plain = {"text": shaped.text, "label": shaped.label, "subject": table.find("subject")}
    carried = {name: table.cells[header].to_numpy() for name, header in plain.items() if header}
    carried |= {f"meta:{name}": values for name, values in cells.read_meta(table).items()}
    items = read_rows(source, shaped, reading["image_root"], reading["features"])
    if items.missing and not reading["skip_unreadable"]:
        raise InputError(items.missing)
    headers = {name: header for name in measured if (header := table.find(name))}
    values = cells.read_numbers(table, list(headers.values()))
    return Unlabelled(items.ids, items.inputs, carried, dict(zip(headers, values.T, strict=True)))
