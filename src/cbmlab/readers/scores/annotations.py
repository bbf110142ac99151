"""Annotations from their files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.annotations import BOX_COLUMNS, FORMAT, Annotations, AnnotatorTraits
from cbmlab.data.score_tables import LABEL_AWARE, SCALES, scale_of
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.errors import InputError
from cbmlab.inputs import note_input
from cbmlab.names import name_key, path_key, positions
from cbmlab.options import without_secrets
from cbmlab.readers.cells import read_numbers
from cbmlab.readers.ids import IMAGE_COLUMNS, read_ids
from cbmlab.storage import PathLike, beside, read_versioned_json, reading_record
from cbmlab.tables.table import read_table


def read_annotations(file: PathLike) -> Annotations:
    """Any table with `image` and `score:<name>` columns will do; files beside it are optional."""
    table = read_table(file, (*IMAGE_COLUMNS, "id", "score:"))
    scored = table.prefixed("score")
    if not scored:
        raise InputError(f"{table.path} has no 'score:<name>' columns, so it holds no annotations.")
    ids = tuple(read_ids(table, table.require(*IMAGE_COLUMNS, "id")))
    scores = read_numbers(table, list(scored.values()))
    companion = beside(table.path, "provenance.json")
    box_file = beside(table.path, "boxes.csv")
    note_input(companion)
    advice = "Restore or remove it."
    described = read_versioned_json(companion, FORMAT, advice=advice) if companion.exists() else {}
    with reading_record(companion, advice):
        known = Vocabulary.from_json(described.get("concepts", ()))
        provenance: Any = without_secrets(dict(described.get("provenance", {})))
        if table.find(f"meta:{LABEL_AWARE}"):
            provenance["label_aware"] = True
        traits = AnnotatorTraits.from_json(provenance)
        if "learned_from" in described:
            traits = replace(traits, learned_from=tuple(map(str, described["learned_from"])))
        if (scale := described.get("scale")) not in (None, *SCALES):
            raise ValueError(f"its scale '{scale}' is unknown")
    concepts = [
        Concept(name) if found is None else known.concepts[found]
        for name, found in zip(scored, positions(scored, known.names), strict=True)
    ]
    vocabulary = Vocabulary(tuple(concepts))
    has_boxes = described.get("has_boxes") and box_file.exists()
    boxes = _read_boxes(box_file, ids, list(scored)) if has_boxes else None
    return Annotations(ids, vocabulary, scores, scale_of(scores, scale), provenance, boxes, traits)


def _read_boxes(path: Path, ids: Sequence[str], names: Sequence[str]) -> np.ndarray:
    table = read_table(path, ("image", "concept", *BOX_COLUMNS))
    values = read_numbers(table, [table.require(header) for header in BOX_COLUMNS])
    images, concepts = (table.cells[table.require(header)] for header in ("image", "concept"))
    rows = pd.Index(map(path_key, ids)).get_indexer(images.map(path_key))
    columns = pd.Index(map(name_key, names)).get_indexer(concepts.map(name_key))
    ranks = table.cells.groupby([rows, columns]).cumcount().to_numpy()
    boxes = np.full((len(ids), len(names), ranks.max() + 1, 5), np.nan, dtype=np.float32)
    kept = (rows >= 0) & (columns >= 0)  # the table may have lost rows or columns since
    boxes[rows[kept], columns[kept], ranks[kept]] = values[kept]
    return boxes
