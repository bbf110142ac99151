"""One prediction's explanation, drawn as a slide."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image
from scipy import ndimage

from cbmlab.report.canvas import COLOURS, Drawing, house_style, short
from cbmlab.report.explanation import UNFAMILIAR, Line, Place, Slide

_INCHES = (12.8, 7.2)
_ALARM, _SOFT = "#B00020", "0.35"
_OUTLINE_STEPS = 128
_OUTLINE_LEVEL = 0.3  # of the greatest weight


def draw_slide(slide: Slide, image: Image.Image) -> Drawing:
    size = image.size
    image.thumbnail((900, 900))
    with house_style():
        figure = Figure(_INCHES)
        figure.text(0.03, 0.925, short(slide.title, 62), size=24, weight="bold")
        if slide.is_unfamiliar:
            figure.text(
                0.03, 0.87, UNFAMILIAR.format(slide.noun), size=16, weight="bold", color=_ALARM
            )
        picture = figure.add_axes((0.03, 0.17, 0.27, 0.66))
        picture.imshow(image, extent=(0, size[0], size[1], 0))
        _draw_places(picture, slide.places, size)
        picture.set_axis_off()
        bars = figure.add_axes((0.785, 0.17, 0.2, 0.62))
        _draw_evidence(bars, slide)
        _draw_findings(figure, bars, slide.lines)
        _draw_keys(figure, bars, slide)
        notes = [slide.total, *textwrap.wrap(" ".join(slide.footnotes), 165)]
        text = "\n".join(short(note, 165) for note in notes)
        figure.text(0.03, 0.15, text, size=10, color=_SOFT, va="top", linespacing=1.3)
    return Drawing("explanation", figure)


def _draw_evidence(axes: Axes, slide: Slide) -> None:
    values = [line.evidence for line in slide.lines]
    bars = axes.barh(range(len(values)), values, 0.62, color=[COLOURS[int(v < 0)] for v in values])
    for bar, line in zip(bars, slide.lines, strict=True):
        bar.set_alpha(0.4 if line.is_doubtful else 1)
    axes.bar_label(bars, fmt="{:+z.2f}", padding=3, size=12)
    reach = 1.8 * (max(map(abs, values)) or 1)
    axes.set(xlim=(-reach, reach), ylim=(max(len(values), 8) - 0.5, -0.5))
    axes.vlines(0, -0.5, len(values) - 0.5, color="0.3", linewidth=0.8)
    axes.set_axis_off()
    sides = (
        (0.48, f"\N{LEFTWARDS ARROW} {short(slide.sides[1], 12)}", "right", COLOURS[1]),
        (0.52, f"{short(slide.sides[0], 12)} \N{RIGHTWARDS ARROW}", "left", COLOURS[0]),
    )
    for x, text, side, colour in sides:
        axes.text(x, 1.02, text, transform=axes.transAxes, size=12, ha=side, color=colour)


def _draw_findings(figure: Figure, bars: Axes, lines: Sequence[Line]) -> None:
    """As columns of text, level with the bars."""
    columns = (
        (0.32, "Finding", [short(line.text, 30) for line in lines]),
        (0.545, "Probability", [line.certainty for line in lines]),
        (0.625, "Typical", [line.usual for line in lines]),
        (0.685, "Audit", [line.audit for line in lines]),
    )
    to_figure = bars.transData + figure.transFigure.inverted()
    for x, heading, texts in columns:
        if any(texts):
            figure.text(x, 0.8024, heading, size=12, color=_SOFT)
        for row, (text, line) in enumerate(zip(texts, lines, strict=True)):
            _, y = to_figure.transform((0, row))
            colour = _SOFT if line.is_doubtful else "black"
            figure.text(x, y, text, size=12.5, va="center", color=colour)


def _draw_places(axes: Axes, places: Sequence[Place], size: tuple[int, int]) -> None:
    """An outline around each, with its number; and under the image, what the numbers stand for."""
    across, down = (np.linspace(0, length, _OUTLINE_STEPS) for length in size)
    outlines = []
    for number, place in enumerate(places, start=1):
        weights = Image.fromarray(place.weights.astype(np.float32))
        smooth = np.array(weights.resize((_OUTLINE_STEPS,) * 2, Image.Resampling.BICUBIC))
        level = _OUTLINE_LEVEL * smooth.max()
        smooth[[0, -1]] = smooth[:, [0, -1]] = 0  # closes an outline at the image's edge
        for colour, width in (("white", 3.4), (_colour_of(number), 1.9)):
            axes.contour(across, down, smooth, [level], colors=colour, linewidths=width)
        # On the largest piece's outline, where it covers nothing that was read.
        pieces, _ = ndimage.label(smooth > level)
        rim = np.argwhere(pieces == 1 + np.bincount(pieces.ravel())[1:].argmax())
        row, column = rim[np.argmin(rim[:, 0] + 0.3 * rim[:, 1])]
        axes.text(across[column], down[row], str(number), **_badge(number))
        outlines.append(Line2D([], [], color=_colour_of(number), linewidth=2.5))
    if places:
        names = [f"{number}: {short(p.name, 12)}" for number, p in enumerate(places, start=1)]
        look = {"frameon": False, "fontsize": 11, "handlelength": 0.9, "columnspacing": 0.9}
        axes.legend(outlines, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, **look)
        axes.set_anchor("N")
        left, bottom, width, height = axes.get_position(original=True).bounds
        room = 0.04 * math.ceil(len(places) / 3)
        axes.set_position((left, bottom + room, width, height - room))


def _draw_keys(figure: Figure, bars: Axes, slide: Slide) -> None:
    """Before each finding, the number of the place where it was read."""
    numbers = {place.name: number for number, place in enumerate(slide.places, start=1)}
    to_figure = bars.transData + figure.transFigure.inverted()
    for row, line in enumerate(slide.lines):
        if number := numbers.get(line.place):
            figure.text(0.31, to_figure.transform((0, row))[1], str(number), **_badge(number))


def _badge(number: int) -> dict[str, Any]:
    disc = {"boxstyle": "circle,pad=0.2", "facecolor": _colour_of(number), "edgecolor": "white"}
    return {
        "size": 9,
        "weight": "bold",
        "color": "white",
        "ha": "center",
        "va": "center",
        "bbox": disc,
    }


def _colour_of(number: int) -> str:
    """Not the two of the evidence."""
    return COLOURS[2:][(number - 1) % len(COLOURS[2:])]
