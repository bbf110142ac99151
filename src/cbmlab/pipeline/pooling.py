"""One table of out-of-fold scores, from each fold's model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.score_tables import DISCOVERED, THRESHOLD, Outputs, ScoreTable
from cbmlab.metrics.published.matching import match
from cbmlab.names import absent


def pool_folds(
    tables: Mapping[str, ScoreTable], folds: np.ndarray, final: ScoreTable
) -> ScoreTable:
    """Each of `tables` has every row. The `final` model gives only the head's weights.

    A concept that a fold's model dropped has no score in that fold's rows.
    """
    paired = {name: _paired(table) for name, table in tables.items()}
    groups = {
        name: group
        for table in paired.values()
        for name, group in zip(table.names, table.groups or (), strict=True)
    }
    names = [name for name in dict.fromkeys([*final.truth_names, *groups]) if name in groups]
    classes = sorted(set(final.labels))

    def out_of_fold(part: Callable[[Any], Any]) -> np.ndarray:
        parts = np.array([part(table) for table in paired.values()])
        return parts[pd.Index(paired).get_indexer(folds), np.arange(len(folds))]

    def by_name(values: np.ndarray, table: ScoreTable) -> pd.DataFrame:
        return pd.DataFrame(values, columns=list(table.names)).reindex(columns=names)

    def pooled(part: Callable[[Any], Any]) -> Outputs:
        if final.label_values is not None:
            return Outputs(values=out_of_fold(lambda table: part(table).values))
        chances = out_of_fold(lambda table: part(table).probabilities[classes])
        predictions = out_of_fold(lambda table: part(table).predictions)
        return Outputs(predictions, pd.DataFrame(chances, columns=classes))

    weights = None
    if final.weights is not None and not final.is_marked(DISCOVERED):
        weights = by_name(final.weights, final).fillna(0).to_numpy()
    has_vectors = all(t.embeddings is not None and list(t.names) == names for t in paired.values())
    meta = dict(final.meta)
    if THRESHOLD in meta:
        meta[THRESHOLD] = out_of_fold(lambda table: table.meta[THRESHOLD])
    black_box = None
    if all(table.black_box for table in tables.values()):
        black_box = pooled(lambda table: table.black_box)
    outputs = pooled(lambda table: table.outputs)
    ratings = None
    if final.ratings is not None:
        readers = [by_name(own, final) for own in final.ratings.swapaxes(0, 1)]
        ratings = np.stack(readers, axis=1)
    offered = dict.fromkeys(name for table in tables.values() for name in table.dropped)
    return replace(
        final,
        scores=out_of_fold(lambda table: by_name(table.scores, table)),
        names=tuple(names),
        truth=np.fmax.reduce([by_name(table.truth, table) for table in paired.values()]),
        truth_names=tuple(names),
        groups=tuple(groups[name] for name in names),
        kinds={name: kind for table in tables.values() for name, kind in table.kinds.items()},
        predictions=outputs.predictions,
        probabilities=outputs.probabilities,
        predicted_values=outputs.values,
        ratings=ratings,
        embeddings=out_of_fold(lambda table: table.embeddings) if has_vectors else None,
        black_box=black_box,
        weights=weights,
        meta=meta,
        dropped=tuple(absent(list(offered), names)),
        split=None,
        head=None,
        folds=folds,
        fold_tables=tables,
        positive=next(iter(tables.values())).positive,
    )


def _paired(table: ScoreTable) -> ScoreTable:
    """Discovered units differ from fold to fold, so each takes the name of the true concept that
    it matches on its own training rows.
    """
    if table.is_paired:
        return table
    assert table.groups is not None
    matching = match(table.scores, table.truth, np.asarray(table.split != "test"))
    return replace(
        table,
        scores=matching.aligned(table.scores, table.scale),
        names=tuple(table.truth_names[column] for column in matching.concepts),
        truth=table.truth[:, matching.concepts],
        groups=tuple(table.groups[column] for column in matching.concepts),
    )
