"""A matrix as coloured cells, with its scale."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MOST_CELLS_WRITTEN = 150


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
