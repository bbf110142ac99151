"""The figures of a diagnostic study: the ROC curve, and calibration."""

from collections.abc import Collection, Mapping

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cbmlab.report.canvas import (
    Drawing,
    draw_band,
    house_style,
    legend_beside,
    looks,
    new_figure,
    room_for,
    short,
)


def draw_roc(
    curves: Mapping[str, pd.DataFrame],
    points: Mapping[str, tuple[float, float]],
    models: Collection[str],
) -> Drawing:
    """`points` hold the specificity and the sensitivity of each one's own predictions.

    The curves that are not of `models` are black boxes'.
    """
    with house_style():
        figure, axes = _unit_square(curves)
        marks = []
        for model, look in looks(curves).items():
            curve = curves[model]
            specificity, sensitivity = points[model]
            alarms = 1 - curve["specificity"]
            look["linestyle"] = "-" if model in models else "--"
            axes.plot(alarms, curve["sensitivity"], **{**look, "marker": "", "linewidth": 1.3})
            if model in models and "low" in curve:
                draw_band(axes, alarms, curve["low"], curve["high"], look["color"])
            marks += axes.plot(1 - specificity, sensitivity, **{**look, "markersize": 7})
        legend_beside(axes, marks, list(map(short, curves)))
        axes.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity")
    return Drawing("roc", figure)


def draw_calibration(bins: Mapping[str, pd.DataFrame], positive: str) -> Drawing:
    with house_style():
        figure, axes = _unit_square(bins)
        lines = []
        for model, look in looks(bins).items():
            own = bins[model]
            axes.vlines(own["predicted"], own["low"], own["high"], look["color"], alpha=0.35)
            lines += axes.plot(own["predicted"], own["observed"], lw=1.3, **look)
        legend_beside(axes, lines, list(map(short, bins)))
        name = short(positive, 24)
        axes.set(xlabel=f"Predicted probability of {name}", ylabel=f"Share that is {name}")
    return Drawing("calibration", figure)


def _unit_square(models: Mapping[str, object]) -> tuple[Figure, Axes]:
    beside = 0.8 + 1.15 * room_for(models)
    figure, axes = new_figure(3.2, 3.2, left=0.7, bottom=0.55, right=beside)
    axes.plot([0, 1], [0, 1], color="0.6", linestyle=":", linewidth=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure, axes
