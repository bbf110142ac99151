"""The leakage gap curves and the importance heat maps."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cbmlab.report.content import GapCurve, HeatMap

# Okabe and Ito's colours. Markers differ too, so colour never stands alone.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>PX"
_MOST_NAMES_ON_AXIS = 50
_LONGEST_NAME = 36
_INCHES_PER_CHARACTER = 0.062
_NAME: dict[str, Any] = {"size": 7.5, "ha": "right", "va": "center", "rotation_mode": "anchor"}
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "cbmlab",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Drawing:
    name: str  # safe as a file name
    figure: Figure

    def as_bytes(self, kind: str) -> bytes:
        file = io.BytesIO()
        undated = {"Date": None} if kind == "svg" else {"CreationDate": None}
        with _style():
            self.figure.savefig(file, format=kind, metadata=undated)
        return file.getvalue()


def draw_gaps(curves: Sequence[GapCurve]) -> Drawing:
    names = curves[0].concepts
    named = len(names) <= _MOST_NAMES_ON_AXIS and all(c.concepts == names for c in curves)
    below = 0.55 + (0.72 * _room_for(names) if named else 0)
    beside = 0.8 + 1.15 * _room_for(["its leak-free row", *(curve.model for curve in curves)])
    with _style():
        figure, axes = _figure(7.2, 2.8, left=max(0.8, below - 0.45), bottom=below, right=beside)
        axes.axhline(0, color="0.3", linewidth=0.8)
        lines = []
        for curve, colour, marker in zip(curves, cycle(_COLOURS), cycle(_MARKERS)):
            count, every = np.arange(1, len(curve.gaps) + 1), 1 + len(curve.gaps) // 30
            lines += axes.plot(
                count, curve.gaps, color=colour, marker=marker, markersize=4, markevery=every
            )
            if curve.leak_free is not None:
                axes.plot(count, curve.leak_free, color=colour, linestyle=":", linewidth=1.1)
        labels = [_short(curve.model) for curve in curves]
        if any(curve.leak_free is not None for curve in curves):
            lines.append(Line2D([], [], color="0.3", linestyle=":"))
            labels.append("its leak-free row")
        axes.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        if named:
            _name_columns(axes, names, first=1, rotation=45)
            axes.vlines(
                range(1, len(names) + 1),
                0,
                1,
                "0.92",
                transform=axes.get_xaxis_transform(),
                lw=0.6,
                zorder=0,
            )
        axes.set_xlabel(
            "Concepts so far, from least to most related to the label", labelpad=72 * (below - 0.5)
        )
        axes.set_ylabel("F1 from scores, less F1 from truth")
        return Drawing("leakage-gaps", figure)


def draw_importance(heat_map: HeatMap, number: int) -> Drawing:
    table = heat_map.importance
    named = max(table.shape) <= _MOST_NAMES_ON_AXIS
    side = max(3.0, 0.125 * max(table.shape)) if named else 6.0
    left, below = (
        0.5 + (_room_for(names) if named else 0.3) for names in (table.index, table.columns)
    )
    with _style():
        figure, axes = _figure(side, side, left=left, bottom=below, right=0.9, top=0.35)
        colours = mpl.colormaps["Blues"].with_extremes(bad="0.8")
        image = axes.imshow(
            table, cmap=colours, norm=PowerNorm(0.5, 0, 1), interpolation="none", aspect="auto"
        )
        if named:
            _name_columns(axes, table.columns, first=0, rotation=90)
            axes.set_yticks([])
            for row, name in enumerate(table.index):
                axes.text(-0.01, row, _short(name), transform=axes.get_yaxis_transform(), **_NAME)
        numbered = "" if named else ", numbered from 0 as in the table"
        axes.set_title(_short(heat_map.model), y=1)
        axes.set_xlabel(f"True concept{numbered}", labelpad=72 * (below - 0.4) if named else 4)
        axes.set_ylabel("Score", labelpad=72 * (left - 0.4) if named else 4)
        scale = axes.inset_axes((1 + 0.15 / side, 0.25, 0.12 / side, 0.5))
        figure.colorbar(image, cax=scale, ticks=[0, 0.1, 0.3, 0.6, 1], label="Importance")
    slug = re.sub(r"[^a-z0-9]+", "-", heat_map.model.lower()).strip("-")[:40]
    return Drawing(f"importance-{number}-{slug}".rstrip("-"), figure)


@contextmanager
def _style() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _figure(
    width: float, height: float, *, left: float, bottom: float, right: float, top: float = 0.15
) -> tuple[Figure, Axes]:
    """Axes with margins in inches. Automatic layout would draw everything twice."""
    across, up = left + width + right, bottom + height + top
    figure = Figure((across, up))
    return figure, figure.add_axes((left / across, bottom / up, width / across, height / up))


def _name_columns(axes: Axes, names: Sequence[str], first: int, rotation: float) -> None:
    """As plain text, which draws several times faster than ticks."""
    axes.set_xticks([])
    for place, name in enumerate(names, start=first):
        transform = axes.get_xaxis_transform()
        axes.text(place, -0.015, _short(name), transform=transform, rotation=rotation, **_NAME)


def _room_for(names: Sequence[str]) -> float:
    return _INCHES_PER_CHARACTER * max(len(_short(name)) for name in names)


def _short(name: str) -> str:
    """Cut in the middle: a group's concepts differ at the end."""
    name, half = "".join(c if c.isprintable() else " " for c in name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
