"""DATA as a table: a row for each image, with its label and any true concepts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.cases import cases_of
from cbmlab.data.dataset import Dataset
from cbmlab.data.edits import EDIT_OF, families_of
from cbmlab.data.ratings import consensus
from cbmlab.data.splits import make_split
from cbmlab.data.target import TargetKind
from cbmlab.errors import InputError, warn
from cbmlab.readers import cells
from cbmlab.readers.concepts.amounts import check_is_no_measurement, label_levels, read_label_values
from cbmlab.readers.concepts.column_faults import find_column_faults
from cbmlab.readers.concepts.columns import read_column
from cbmlab.readers.concepts.concept_lists import ListedConcept
from cbmlab.readers.concepts.truth import named_headers, read_truth
from cbmlab.readers.datasets.layouts import ReadOptions
from cbmlab.readers.edits import describe_edits, read_edits
from cbmlab.readers.ids import IMAGE_COLUMNS
from cbmlab.readers.input_columns import input_column, read_rows
from cbmlab.readers.raters import Raters
from cbmlab.readers.recipes.recipe import Recipe
from cbmlab.readers.recipes.reshaping import ReshapedTable
from cbmlab.readers.sources.raw_data import RawData
from cbmlab.readers.subjects import Subjects, find_subjects
from cbmlab.tables.table import TextTable

_SEE_CHECK = "or let `cbmlab check` draft a recipe."


class MissingImagesError(InputError):
    """`data` is as it would be read if they were there."""

    data: Dataset


def read_data_table(
    source: RawData, recipe: Recipe, options: ReadOptions, image_root: Path | None, features: Any
) -> Dataset:
    shaped = ReshapedTable(source, recipe, has_features=features is not None)
    table = shaped.table
    inputs = input_column(shaped)
    if features is None and inputs is None:
        advice = (
            f"Name the images' column with --image-column, or the texts' with --recipe "
            f"text=COLUMN; give --features; {_SEE_CHECK}"
        )
        table.require(*IMAGE_COLUMNS, advice=advice)
    advice = f"Name the classes' column with --label-column, {_SEE_CHECK}"
    label = shaped.label or table.require("label", advice=advice)
    raters = Raters.of(table, inputs)
    labels, label_values = _labels(table, label, recipe.target, raters)
    of_each_row = labels if raters is None else labels[raters.images]

    what = "the classes" if label_values is None else f"the {recipe.target} to predict"
    roles = {label: what} | column_roles(table)
    headers = [h for h in table.headers if h not in roles and h not in (inputs, shaped.text)]
    if raters is not None:
        constant = [table.find(role) for role in ("split", "subject", EDIT_OF)]
        shaped.table = raters.one_row_each(list(filter(None, constant)))
        shaped.left_out = shaped.left_out.iloc[raters.firsts]
    split = cells.read_split(shaped.table)
    subjects = _subjects(shaped, headers, labels, options.listed)
    roles |= dict.fromkeys(subjects.headers, "rows that stay together")
    headers = [header for header in headers if header not in roles]
    if source.is_folder_metadata and options.listed is None:
        headers = _without_faults(table, headers, of_each_row)
    truth = read_truth(table, headers, of_each_row, options.listed, shaped=shaped)
    items = read_rows(source, shaped, image_root, features)
    edits = read_edits(shaped.table, items.numbers or items.ids)
    if edit_of := table.find(EDIT_OF):
        roles[edit_of] = describe_edits(shaped.table, edits)
    readings = [*shaped.readings, items.reading, *(f"{h}: {role}" for h, role in roles.items())]
    readings += truth.readings
    values = truth.values
    ratings = None
    if raters is not None:
        readings.append(raters.reading)
        if values is not None:
            ratings = raters.ratings(values)
            values = consensus(ratings, truth.vocabulary.kinds)
    drawn = None
    if split is None:
        seed = options.split_seed
        split = drawn = make_split(labels, cases_of(subjects.values, families_of(edits)), seed)
        readings.append(f"no split column: made a stratified one with split seed {seed}")
    data = Dataset(
        source=str(table.path),
        ids=tuple(items.ids),
        inputs=items.inputs,
        labels=labels,
        split=split,
        vocabulary=truth.vocabulary,
        truth=values,
        ratings=ratings,
        target_kind=recipe.target,
        label_values=label_values,
        subjects=subjects.values,
        edits=edits,
        meta=cells.read_meta(shaped.table),
        readings=tuple(readings),
        drawn_split=drawn,
        split_seed=options.split_seed,
    )
    if items.missing and not options.skip_unreadable:
        error = MissingImagesError(items.missing)
        error.data = data
        raise error
    return data


def _labels(
    table: TextTable, header: str, kind: TargetKind, raters: Raters | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each image's class or level, and any grade or number. Readers give their majority or mean."""
    if kind == "class":
        labels = cells.read_classes(table, header)
        check_is_no_measurement(table, header, pd.unique(labels))
        return labels if raters is None else raters.majority(labels), None
    values = read_label_values(table, header)
    values = values if raters is None else raters.mean(values)
    return label_levels(table, values, kind), values


def column_roles(table: TextTable) -> dict[str, str]:
    """What the optional columns that aren't concepts are for."""
    roles: dict[str | None, str] = {
        table.find("split"): "the split",
        table.find("rater"): "who labelled the row",
        table.find("subject"): "rows that stay together",
        table.find(EDIT_OF): "the row that each was edited from",
        **{header: "carried along, never trained on" for header in table.prefixed("meta").values()},
    }
    return {header: role for header, role in roles.items() if header is not None}


def _subjects(
    shaped: ReshapedTable,
    headers: Sequence[str],
    labels: np.ndarray,
    listed: Sequence[ListedConcept] | None,
) -> Subjects:
    """Any column may name the subjects, unless the user has said that it holds concepts."""
    table = shaped.table
    if shaped.recipe.subject == "" and table.find("subject") is None:
        return Subjects()
    sources = [entry.column or "" for entry in listed or ()]
    concepts = {*map(table.find, sources), *named_headers(headers, listed or ()), *shaped.groups}
    concepts |= shaped.amounts.keys()
    open_headers = [] if shaped.recipe.concepts is not None else headers
    meta = [header for header in table.prefixed("meta").values() if header != shaped.image]
    others = table.cells[[header for header in (*open_headers, *meta) if header not in concepts]]
    candidates = pd.concat([others, shaped.left_out], axis=1)
    return find_subjects(table, candidates, labels, is_strict=True)


def _without_faults(table: TextTable, headers: Sequence[str], labels: np.ndarray) -> list[str]:
    faults = find_column_faults([read_column(table, header) for header in headers], labels)
    for header, fault in faults.items():
        warn(f"{table.path}: column '{header}' {fault.finding}, so it is left out.")
    return [header for header in headers if header not in faults]
