"""The figure of which concept's edits move which score."""

import pandas as pd

from cbmlab.report.canvas import Drawing, house_style, new_figure, room_for, short
from cbmlab.report.heat_maps import MOST_CELLS_WRITTEN, draw_cells

MOST_DRAWN = 50  # concepts


def draw_edit_matrix(moves: pd.DataFrame, name: str) -> Drawing:
    """A row for each edited concept, and a column for each score."""
    titles = list(map(short, moves.index))
    step = 0.34 if moves.size <= MOST_CELLS_WRITTEN else 0.17
    side = max(step * len(titles), 1.0)
    with house_style():
        figure, axes = new_figure(
            side,
            side,
            left=0.6 + 1.15 * room_for(titles),
            bottom=0.55 + 0.72 * room_for(titles),
            right=1.0,
        )
        draw_cells(axes, moves.to_numpy(float), titles, titles, "Move (gaps)", "RdBu", (-1, 1))
        axes.set(xlabel="Moved", ylabel="Edited")
    return Drawing(name, figure)
