"""The matrix of edited against moved, as a table and as a part of the report."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cbmlab.auditing.pairs.changes import Changes
from cbmlab.auditing.ratios import divided
from cbmlab.report.content import Section
from cbmlab.report.heat_maps import MOST_DRAWN, draw_edit_matrix
from cbmlab.report.tables import Cell, Table, figure, ranged

_CAPTION = (
    "Follows is the score's move towards the new truth when its concept is edited, and spills its "
    "absolute move when only others are. The control is how far a score that is blind to the "
    "concept would follow. Ranges are 95% intervals, by original."
)


def edit_matrix(
    edits: Changes, names: Sequence[str], gaps: np.ndarray, follows: np.ndarray
) -> pd.DataFrame:
    """A row for each `edited` and `moved` concept. `gaps` and `follows` are (k,).

    Off the diagonal, it is of the edits that spared the moved concept.
    """
    moves = np.where(edits.spared, edits.moves, 0)
    is_edited = np.abs(edits.directions).T
    counts = is_edited @ edits.spared
    distances = counts * gaps.clip(min=0)
    signed = divided(edits.directions.T @ moves, distances)
    absolute = divided(is_edited @ np.abs(moves), distances)
    own = edits.own.sum(axis=0)
    np.fill_diagonal(counts, own)
    np.fill_diagonal(signed, follows)
    own_moves = np.abs(np.where(edits.own, edits.moves, 0)).sum(axis=0)
    np.fill_diagonal(absolute, divided(own_moves, own * gaps.clip(min=0)))
    edited, moved = np.nonzero(counts)
    named = np.array(names, dtype=object)
    columns = {
        "moved": named[moved],
        "edits": counts[edited, moved].astype(int),
        "move": signed[edited, moved],
        "absolute_move": absolute[edited, moved],
    }
    return pd.DataFrame(columns, pd.Index(named[edited], name="edited"))


def edit_sections(
    matrices: Mapping[str, pd.DataFrame], concepts: Mapping[str, pd.DataFrame]
) -> Iterator[Section]:
    for number, (model, matrix) in enumerate(matrices.items(), start=1):
        table = concepts[model]
        rows = [
            [
                Cell(str(own.Index)),
                Cell(f"{own.edits:,}"),
                Cell(f"{own.edited_originals:,}"),
                ranged(own.follows, own.follows_low, own.follows_high),
                Cell(figure(own.follows_control)),
                ranged(own.spills, own.spills_low, own.spills_high),
                Cell(own.edit_test, note=f"Against: {own.follows_against}" * bool(own.edit_test)),
            ]
            for own in table.itertuples()
        ]
        headings = ["Concept", "Edits", "Originals", "Follows", "Control", "Spills", "Outcome"]
        drawn = table.index[table.index.isin(table["edits"].nlargest(MOST_DRAWN).index)]
        square = matrix.pivot(columns="moved", values="move").reindex(index=drawn, columns=drawn)
        which = f" It shows the {MOST_DRAWN} with most edits." * (len(drawn) < len(table))
        yield Section(
            f"edits-{number}",
            "Does each score follow its edits?" + f" ({model})" * (len(matrices) > 1),
            "Moves are shares of the gap between a score's absent and present levels. The matrix "
            "shows each score's mean move when a concept is added or raised: ideally 1 on the "
            f"diagonal, and 0 elsewhere. A cell is blank where no edit changes the one without the "
            f"other, as within a group.{which} See edit_matrix.csv.",
            Table(_CAPTION, headings, rows, names=1),
            draw_edit_matrix(square, f"edits-{number}"),
        )
