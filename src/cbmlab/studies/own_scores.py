"""A user's own audit table, held to the study's rows, split and truth."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import DISCOVERED, ScoreTable
from cbmlab.errors import InputError, counted, listing
from cbmlab.names import absent, name_key, path_key
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.readers.scores.audit_files import read_score_table
from cbmlab.readers.scores.subgroups import subgroups_of_dataset


def read_own_scores(
    path: Path, data: Dataset, evaluation: Evaluation, split_file: Path
) -> ScoreTable:
    folds = evaluation.fold_of_rows(data)
    table = read_score_table(path, needs_truth=False)
    side, their_sides, our_sides = (
        ("split", table.split, data.split) if folds is None else ("fold", table.folds, folds)
    )
    advice = f"Use the rows, the labels and the {side} of {split_file}."
    if table.ids is None or their_sides is None:
        raise InputError(f"{path} needs the columns 'id' and '{side}'. {advice}")
    theirs, ours = (pd.Index(map(path_key, ids)) for ids in (table.ids, data.ids))
    for fault, ids in (("lacks", ours.difference(theirs)), ("has", theirs.difference(ours))):
        if len(ids):
            whose = "of the study" if fault == "lacks" else "that the study hasn't"
            count = counted(len(ids), "id")
            raise InputError(f"{path} {fault} {count} {whose}: {listing(ids, 3)}. {advice}")
    rows = theirs.get_indexer(ours)
    for what, differs in (
        (side, their_sides[rows] != our_sides),
        ("label", table.labels[rows] != data.labels),
    ):
        if differs.any():
            raise InputError(
                f"{path} differs from the study in the {what} of "
                f"{counted(int(differs.sum()), 'row')}: {listing(ours[differs], 3)}. {advice}"
            )

    spelt = {name_key(concept.name): concept for concept in data.vocabulary}
    names = tuple(c.name if (c := spelt.get(name_key(n))) else n for n in table.names)
    is_discovered = data.truth is not None and table.is_marked(DISCOVERED)
    judged = data.vocabulary.names if is_discovered else names
    if data.truth is not None and len(absent(judged, data.vocabulary.names)) == len(judged):
        raise InputError(
            f"No score of {path} is named after a concept of {data.source}, such as "
            f"{listing(data.vocabulary.names, 3)}. If they aren't meant to be, add a column "
            f"'meta:{DISCOVERED}'."
        )
    return replace(
        table.take(rows),
        names=names,
        truth=data.truth_for(judged),
        truth_names=judged,
        groups=tuple(c.group if (c := spelt.get(name_key(n))) else None for n in judged),
        kinds={concept.name: concept.kind for concept in data.vocabulary},
        target=data.target,
        labels=data.labels,
        split=data.split if folds is None else None,
        folds=folds,
        positive=evaluation.positive,
        by=subgroups_of_dataset(data, evaluation.by),
        subjects=data.subjects,
        copies=data.copies,
        edits=data.edits,
        ids=data.ids,
        images=data.inputs.previews or None,
        noun=data.inputs.noun_in_reports,
        meta={name: np.asarray(values)[rows] for name, values in table.meta.items()},
    )
