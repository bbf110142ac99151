"""Matrices as coloured cells, such as that of which concept's edits move which score."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbmlab.report.canvas import Drawing, house_style, new_figure, room_for, short

MOST_CELLS_WRITTEN = 150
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


def draw_cells(
    axes: Axes,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    unit: str,
    colours: str,
    limits: tuple[float, float],
) -> None:
    image = axes.imshow(values, cmap=colours, vmin=limits[0], vmax=limits[1], aspect="auto")
    axes.set_yticks(range(len(rows)), rows)
    axes.set_xticks(range(len(columns)), columns, size=7.5)
    for title in axes.get_xticklabels():
        title.set(rotation=45, ha="right", va="center", rotation_mode="anchor")
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(values):
        if values.size <= MOST_CELLS_WRITTEN and not np.isnan(value):
            ink = "white" if abs(value) > 0.6 * limits[1] else "black"
            axes.text(column, row, f"{value:z.2f}", size=6.5, ha="center", va="center", c=ink)
    figure = axes.figure
    assert isinstance(figure, Figure)
    place = axes.get_position()
    inch = 1 / figure.get_figwidth()
    scale = figure.add_axes((place.x1 + 0.12 * inch, place.y0, 0.12 * inch, place.height))
    figure.colorbar(image, cax=scale, label=unit)
