"""One prediction's explanation, as plain text and as a slide."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image
from scipy import ndimage

from cbmlab.report.canvas import COLOURS, Drawing, house_style, short
from cbmlab.report.tables import Cell, Table, as_text

_UNFAMILIAR = "This image is unlike the model's training images. Don't trust this result."
_LESS_THAN_TYPICAL = " \N{DOWNWARDS ARROW}"
_INCHES = (12.8, 7.2)
_ALARM, _SOFT = "#B00020", "0.35"
_OUTLINE_STEPS = 128
_OUTLINE_LEVEL = 0.3  # of the greatest weight


@dataclass(frozen=True)
class Line:
    text: str
    evidence: float  # log odds, for the label
    probability: float = math.nan  # that the image has it
    typical: float = math.nan  # the same for a typical image, against which evidence is counted
    verdict: str = ""
    is_set: bool = False
    has_failed: bool = False
    is_unsettled: bool = False
    place: str = ""  # the name of the `Place` where it was read
    typical_amount: float | None = None  # of a grade or a number, whose own is in the text

    @property
    def usual(self) -> str:
        return chance(self.typical) if self.typical_amount is None else f"{self.typical_amount:.3g}"

    @property
    def certainty(self) -> str:
        if self.is_set:
            return "set"
        return chance(self.probability) + (_LESS_THAN_TYPICAL if self.is_less_than_typical else "")

    @property
    def is_less_than_typical(self) -> bool:
        return not self.is_set and round(self.probability, 2) < round(self.typical, 2)

    @property
    def audit(self) -> str:
        return self.verdict + "*" * self.has_failed + "?" * self.is_unsettled

    @property
    def is_doubtful(self) -> bool:
        return self.has_failed or self.is_unsettled


@dataclass(frozen=True, eq=False)
class Place:
    """Where a region was read."""

    name: str
    x: float  # in the upright image's pixels
    y: float
    weights: np.ndarray  # (rows, columns) of a grid that is stretched over the image


@dataclass(frozen=True)
class Slide:
    label: str
    sides: tuple[str, str]  # the label and its rival, in either order
    probabilities: Mapping[str, float]
    lines: Sequence[
        Line
    ]  # whose evidence sums to the log odds of the first side against the second
    is_unfamiliar: bool
    notes: Sequence[str]
    places: Sequence[Place] = ()
    value: float | None = None  # the grade or number that the evidence sums to

    @property
    def title(self) -> str:
        if self.value is not None:
            return f"predicted value {self.value:.3g}"
        return f"{self.label} (probability {chance(self.probabilities[self.label])})"

    @property
    def total(self) -> str:
        if self.value is not None:
            total = sum(line.evidence for line in self.lines)
            past = ", which is past the scale's end" if abs(total - self.value) > 0.005 else ""
            return f"The evidence sums to {total:.3g}{past}."
        first, second = (f"{name} ({chance(self.probabilities[name])})" for name in self.sides)
        total = sum(line.evidence for line in self.lines)
        return f"The evidence sums to {total:+.2f}, the log odds of {first} against {second}."

    @property
    def footnotes(self) -> list[str]:
        keys = []
        if any(line.is_less_than_typical for line in self.lines):
            keys.append("\N{DOWNWARDS ARROW} Less likely than typical, so it counts the other way.")
        if any(line.has_failed for line in self.lines):
            keys.append("* It failed the audit: don't believe this finding.")
        if any(line.is_unsettled for line in self.lines):
            keys.append("? The audit could not tell.")
        return [*self.notes, *keys]


def chance(probability: float) -> str:
    """Never 0.00 or 1.00, which no model can know."""
    if math.isnan(probability):
        return ""
    return {"0.00": "<0.01", "1.00": ">0.99"}.get(text := f"{abs(probability):.2f}", text)


def as_plain_text(slide: Slide) -> str:
    where = {p.name: f"{p.name} ({p.x:.0f}, {p.y:.0f})" for p in slide.places}
    columns = {
        "Finding": [line.text for line in slide.lines],
        "Read at": [where.get(line.place, "") for line in slide.lines],
        "Probability": [line.certainty for line in slide.lines],
        "Typical": [line.usual for line in slide.lines],
        "Audit": [line.audit for line in slide.lines],
        f"Evidence for {slide.sides[0]}": [f"{line.evidence:+z.2f}" for line in slide.lines],
    }
    filled = {heading: texts for heading, texts in columns.items() if any(texts)}
    rows = [list(map(Cell, row)) for row in zip(*filled.values(), strict=True)]
    body = [as_text(Table("", list(filled), rows, names=1)), slide.total, *slide.footnotes]
    if slide.is_unfamiliar:
        body.insert(0, f"Warning: {_UNFAMILIAR}")
    return "\n".join([slide.title, textwrap.indent("\n".join(body), "  ")])


def draw_slide(slide: Slide, image: Image.Image) -> Drawing:
    size = image.size
    image.thumbnail((900, 900))
    with house_style():
        figure = Figure(_INCHES)
        figure.text(0.03, 0.925, short(slide.title, 62), size=24, weight="bold")
        if slide.is_unfamiliar:
            figure.text(0.03, 0.87, _UNFAMILIAR, size=16, weight="bold", color=_ALARM)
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
