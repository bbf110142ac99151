"""What a report shows of the locality test, and its figure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle
from PIL import Image
from scipy import ndimage

from cbmlab.data.images.refs import ImageRef, Size
from cbmlab.errors import counted
from cbmlab.report.canvas import COLOURS, Drawing, house_style, new_figure, room_for, short
from cbmlab.report.heat_maps import MOST_CELLS_WRITTEN, draw_cells
from cbmlab.report.tables import Table

_MOST_CONCEPTS_DRAWN = 50
_PICTURE_SIDE = 320
_OUTLINE = "#F0E442"


@dataclass(frozen=True)
class Picture:
    title: str
    image: ImageRef
    score: float
    edited: Callable[[Size], np.ndarray] | None = None  # gives the mask of the edit

    def drawn(self) -> Image.Image:
        """At a size for the page, with a line around the edit: grey on grey is easy to miss."""
        image = self.image.load()
        size = image.size
        zoom = _PICTURE_SIDE / max(size)
        image = image.resize((max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))))
        if self.edited is not None:
            edited = Image.fromarray(self.edited(size)).resize(image.size)
            near = ndimage.binary_dilation(np.asarray(edited), iterations=2)
            line = ndimage.binary_dilation(near, iterations=2) & ~near
            image.paste(_OUTLINE, mask=Image.fromarray(line))
        return image


@dataclass(frozen=True)
class EditedExample:
    concept: str
    id: str
    pictures: Sequence[Picture]  # the image, then its edits


@dataclass(frozen=True, eq=False)
class LocalityPart:
    model: str
    headline: str
    sentences: Sequence[str]
    concepts: pd.DataFrame | None
    by_verdict: Mapping[str, Sequence[str]]  # the least local first
    matrix: pd.DataFrame | None  # concepts by hidden regions
    label: Table | None
    examples: Sequence[EditedExample]


@dataclass(frozen=True, eq=False)
class LocalitySection:
    summary: Table  # a row for each model that has a ratio
    parts: Sequence[LocalityPart]
    verdicts: Mapping[str, str]  # what each means


def draw_matrices(section: LocalitySection) -> Iterator[Drawing]:
    for number, part in enumerate(section.parts, start=1):
        if part.matrix is not None:
            yield _draw_matrix(part, f"locality-{number}")


def _draw_matrix(part: LocalityPart, name: str) -> Drawing:
    """A row for each hidden region and one for the control; a column for each concept."""
    assert part.matrix is not None and part.concepts is not None
    hidden = list(part.matrix.columns)
    values, titles, own = _columns(part.matrix, part.concepts)
    rows = [*map(short, hidden), "its control"]
    step = 0.32 if values.size <= MOST_CELLS_WRITTEN else 0.17
    below = 0.3 + 0.72 * room_for(titles)
    with house_style():
        figure, axes = new_figure(
            step * len(titles),
            max(0.3 * len(rows), 1.0),
            left=max(0.6 + 1.15 * room_for(rows), below),
            bottom=below,
            right=1.0,
        )
        top = max(np.nanmax(values), 1e-9)
        draw_cells(axes, values, rows, list(map(short, titles)), "Change (SD)", "Blues", (0, top))
        axes.set_ylabel("Hidden")
        axes.axhline(len(hidden) - 0.5, color="white", linewidth=3)
        for column, region in enumerate(own):
            if region in hidden:
                corner = column - 0.5, hidden.index(region) - 0.5
                frame = Rectangle(corner, 1, 1, fill=False, color=COLOURS[1], lw=1.4, zorder=3)
                axes.add_patch(frame).set_clip_on(False)
    return Drawing(name, figure)


def _columns(
    matrix: pd.DataFrame, concepts: pd.DataFrame
) -> tuple[np.ndarray, list[str], list[str]]:
    """The values, titles and own regions, by region. Many concepts are averaged by region."""
    regions = concepts["region"].fillna("")
    table = pd.concat([matrix, concepts["control"]], axis=1, ignore_index=True)
    places = {region: place for place, region in enumerate(matrix.columns)}
    order = regions.map(places).sort_values(kind="stable").index
    if len(table) <= _MOST_CONCEPTS_DRAWN:
        return table.loc[order].to_numpy().T, list(order), list(regions[order])
    groups = table.loc[order].groupby(regions[order], sort=False)
    sizes = groups.size()
    titles = [f"{name or 'no region'}: {counted(size, 'concept')}" for name, size in sizes.items()]
    return groups.mean().to_numpy().T, titles, list(sizes.index)
