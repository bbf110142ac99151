"""The picture of every concept: its accuracy, interval, class-only floor and verdict."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cbmlab.report.canvas import Drawing, house_style, room_for, short

_MOST_NAMED = 120
_COLUMNS = ["verdict", "auc", "auc_low", "auc_high", "class_only_auc"]
_ROW = 0.17  # inches, as are the rest
_PANEL = 2.0
_VERDICT = 1.05
_BELOW = 0.8
_ABOVE = 0.3


class Look(NamedTuple):
    colour: str
    mark: str  # before its word, on a page
    marker: str  # in a figure


# Blue passes, grey is not shown either way, and the warm colours fail.
VERDICT_LOOKS = {
    "keep": Look("#0072b2", "✓", "o"),
    "leaky": Look("#4fa8dc", "◐", "D"),
    "unproven": Look("#6e7781", "?", "s"),
    "too few labels": Look("#a0a8b0", "…", "."),
    "not local": Look("#b0508a", "↗", "^"),
    "unseen": Look("#d98e00", "∅", "v"),
    "unreliable": Look("#b34700", "✕", "X"),
    "inverted": Look("#5c1a1a", "⇅", "P"),
}


def draw_concepts(
    by_verdict: Mapping[str, Mapping[str, Sequence[str]]], tables: Mapping[str, pd.DataFrame]
) -> Drawing:
    """Both are by model, and each gets a panel. Rows follow the first's verdicts."""
    listed = (name for own in by_verdict.values() for names in own.values() for name in names)
    names = list(dict.fromkeys(listed))
    is_named = len(names) <= _MOST_NAMED
    left = 0.15 + (room_for(names) if is_named else 0.3)
    height = _ROW * max(min(len(names), _MOST_NAMED / (1 if is_named else 3)), 4)
    across = max(left + len(by_verdict) * (_PANEL + _VERDICT), 4.6)
    up = _BELOW + height + _ABOVE
    tables = {model: tables[model].reindex(index=names, columns=_COLUMNS) for model in by_verdict}
    lowest = pd.concat(tables.values())[["auc_low", "class_only_auc"]].min(axis=None)
    with house_style():
        figure = Figure((across, up))
        for place, model in enumerate(by_verdict):
            start = left + place * (_PANEL + _VERDICT)
            axes = figure.add_axes((start / across, _BELOW / up, _PANEL / across, height / up))
            _draw_panel(axes, tables[model], is_named)
            axes.set(xlim=(np.fmin(lowest, 0.5) - 0.03, 1.02), xlabel="AUC, with its 95% interval")
            if len(by_verdict) > 1:
                axes.set_title(short(model, 30), size=9)
            labels = list(map(short, names)) if is_named and not place else []
            axes.set_yticks(range(len(labels)), labels, size=7.5)
        keys = {"class alone": Line2D([], [], color="black", marker="|", linestyle="")}
        if not is_named:
            present = {verdict for own in by_verdict.values() for verdict in own}
            for verdict, look in VERDICT_LOOKS.items():
                if verdict in present:
                    keys[verdict] = Line2D([], [], color=look.colour, marker=look.marker)
        figure.legend(keys.values(), keys, loc="lower center", ncols=5, frameon=False, fontsize=7.5)
    return Drawing("concepts", figure)


def _draw_panel(axes: Axes, table: pd.DataFrame, is_named: bool) -> None:
    table = table.reset_index(drop=True)
    axes.axvline(0.5, color="0.6", linestyle=":", linewidth=0.8)
    for verdict, own in table.groupby("verdict"):
        look = VERDICT_LOOKS[str(verdict)]
        axes.hlines(own.index, own["auc_low"], own["auc_high"], look.colour, linewidth=1.2)
        axes.plot(own["auc"], own.index, look.marker, color=look.colour, markersize=4)
        for row in own.index if is_named else ():
            beside = axes.get_yaxis_transform()
            axes.text(1.02, row, str(verdict), transform=beside, size=7.5, va="center")
    axes.plot(table["class_only_auc"], table.index, "|", color="black", markersize=7)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
