"""A vision-language model's scores for each image and concept, and their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.cells import read_numbers
from cbmlab.data.data_tables import IMAGE_COLUMNS, read_ids
from cbmlab.data.dataset import Dataset
from cbmlab.data.names import absent, path_key, positions
from cbmlab.data.score_tables import scale_of
from cbmlab.data.tables import read_table, write_table
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.errors import InputError, counted, listing
from cbmlab.storage import PathLike, read_versioned_json, write_json

FORMAT = 1


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Model-made concept labels. Made by `annotate`."""

    ids: tuple[str, ...]
    vocabulary: Vocabulary
    scores: np.ndarray  # (n, k), NaN for unknown
    scale: str
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.ids), 'image')}, {counted(len(self.vocabulary), 'concept')}"
        return f"Annotations({sizes}, as {self.scale})"

    def for_dataset(self, data: Dataset) -> "Annotations":
        """The rows of `data`, and its concepts if it names any, matched by name."""
        rows = pd.Index(map(path_key, self.ids)).get_indexer([path_key(i) for i in data.ids])
        if (rows < 0).any():
            lacking = [data.ids[row] for row in np.flatnonzero(rows < 0)]
            raise InputError(
                f"The annotations lack {counted(len(lacking), 'image')} of {data.source}: "
                f"{listing(lacking, 3)}. Annotate with the same DATA, --limit and --split-seed."
            )
        names = data.vocabulary.names or self.vocabulary.names
        if lacking := absent(names, self.vocabulary.names):
            raise InputError(
                f"The annotations lack the concepts {listing(lacking)}; they have "
                f"{listing(self.vocabulary.names)}. Give the concept list that they were made with."
            )
        columns = [c for c in positions(names, self.vocabulary.names) if c is not None]
        own = self.vocabulary.take(columns)
        # The prompts stay those that the scores were made with.
        concepts = [
            replace(
                wanted, prompts=made.prompts or wanted.prompts, group=wanted.group or made.group
            )
            for made, wanted in zip(own, data.vocabulary or own, strict=True)
        ]
        scores = self.scores[np.ix_(rows, columns)]
        return replace(self, ids=data.ids, vocabulary=Vocabulary(tuple(concepts)), scores=scores)

    def save(self, path: PathLike) -> None:
        """Write a CSV table, and beside it a JSON file that says how it was made."""
        path = Path(path)
        described = {"format": FORMAT, "scale": self.scale, "concepts": self.vocabulary.as_json()}
        write_json(_companion(path), described | {"provenance": self.provenance})
        scores = zip(self.vocabulary.names, self.scores.T, strict=True)
        write_table(path, {"image": self.ids} | {f"score:{name}": s for name, s in scores})


def read_annotations(file: PathLike) -> Annotations:
    """Any table with `image` and `score:<name>` columns will do; the JSON file is optional."""
    table = read_table(file, (*IMAGE_COLUMNS, "id", "score:"))
    scored = table.prefixed("score")
    if not scored:
        raise InputError(f"{table.path} has no 'score:<name>' columns, so it holds no annotations.")
    ids = read_ids(table, table.require(*IMAGE_COLUMNS, "id"))
    scores = read_numbers(table, list(scored.values()))
    companion = _companion(table.path)
    described = read_versioned_json(companion, FORMAT) if companion.exists() else {}
    known = Vocabulary.from_json(described.get("concepts", ()))
    concepts = [
        Concept(name) if found is None else known.concepts[found]
        for name, found in zip(scored, positions(scored, known.names), strict=True)
    ]
    return Annotations(
        tuple(ids),
        Vocabulary(tuple(concepts)),
        scores,
        scale_of(scores, described.get("scale")),
        described.get("provenance", {}),
    )


def _companion(path: Path) -> Path:
    return path.with_suffix(".provenance.json")
