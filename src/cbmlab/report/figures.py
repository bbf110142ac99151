"""The report's figures."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.lines import Line2D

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

Looks = Mapping[str, Mapping[str, Any]]  # by model

_MOST_NAMES_ON_AXIS = 50
_LEAST_GAP_SHOWN = 0.2  # or the axis would blow noise up into a leak
_NAME: dict[str, Any] = {"size": 7.5, "ha": "right", "va": "center", "rotation_mode": "anchor"}


def draw_gaps(curves: Mapping[str, pd.DataFrame], looks: Looks) -> Drawing:
    names = list(next(iter(curves.values())).index)
    named = len(names) <= _MOST_NAMES_ON_AXIS and all(
        list(c.index) == names for c in curves.values()
    )
    below = 0.55 + (0.72 * room_for(names) if named else 0)
    beside = _beside(curves, 17)
    with house_style():
        figure, axes = new_figure(7.2, 2.8, left=max(0.8, below - 0.45), bottom=below, right=beside)
        axes.axhline(0, color="0.3", linewidth=0.8)
        lines = []
        for model, curve in curves.items():
            count = np.arange(1, len(curve) + 1)
            every = 1 + len(curve) // 30
            lines += axes.plot(count, curve["model"], markevery=every, **looks[model])
            _draw_errors(axes, count, curve, "model", "error", looks[model]["color"])
            if "leak-free" in curve:
                colour = looks[model]["color"]
                axes.plot(count, curve["leak-free"], color=colour, linestyle=":", linewidth=1.1)
        bottom, top = axes.get_ylim()
        axes.set_ylim(min(bottom, -_LEAST_GAP_SHOWN), max(top, _LEAST_GAP_SHOWN))
        labels = list(map(short, curves))
        if any("leak-free" in curve for curve in curves.values()):
            lines.append(Line2D([], [], color="0.3", linestyle=":"))
            labels.append("its leak-free row")
        legend_beside(axes, lines, labels)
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


def draw_importance(model: str, table: pd.DataFrame, number: int) -> Drawing:
    named = max(table.shape) <= _MOST_NAMES_ON_AXIS
    side = max(3.0, 0.125 * max(table.shape)) if named else 6.0
    left, below = (
        0.5 + (room_for(names) if named else 0.3) for names in (table.index, table.columns)
    )
    with house_style():
        figure, axes = new_figure(side, side, left=left, bottom=below, right=0.9, top=0.35)
        colours = mpl.colormaps["Blues"].with_extremes(bad="0.8")
        image = axes.imshow(
            table, cmap=colours, norm=PowerNorm(0.5, 0, 1), interpolation="none", aspect="auto"
        )
        if named:
            _name_columns(axes, table.columns, first=0, rotation=90)
            axes.set_yticks([])
            for row, name in enumerate(table.index):
                axes.text(-0.01, row, short(name), transform=axes.get_yaxis_transform(), **_NAME)
        numbered = "" if named else ", numbered from 0 as in the table"
        axes.set_title(short(model), y=1)
        axes.set_xlabel(f"True concept{numbered}", labelpad=72 * (below - 0.4) if named else 4)
        axes.set_ylabel("Score", labelpad=72 * (left - 0.4) if named else 4)
        scale = axes.inset_axes((1 + 0.15 / side, 0.25, 0.12 / side, 0.5))
        figure.colorbar(image, cax=scale, ticks=[0, 0.1, 0.3, 0.6, 1], label="Importance")
    slug = re.sub(r"[^a-z0-9]+", "-", model.lower()).strip("-")[:40]
    return Drawing(f"importance-{number}-{slug}".rstrip("-"), figure)


def draw_interventions(curves: Mapping[str, pd.DataFrame], looks: Looks) -> Drawing:
    with house_style():
        figure, axes = new_figure(4.2, 2.8, left=0.7, bottom=0.55, right=_beside(curves, 20))
        is_class = all("f1_y" in table for table in curves.values())
        key, errors = ("f1_y", "f1_error") if is_class else ("mae_y", "mae_error")
        lines = []
        for model, table in ((model, table) for model, table in curves.items() if key in table):
            best_order = table.index[-1]
            chosen = table.loc[best_order]
            drawn = table.loc["random"]
            every = 1 + len(chosen) // 12
            lines += axes.plot(chosen["share"], chosen[key], markevery=every, **looks[model])
            _draw_errors(axes, chosen["share"], chosen, key, errors, looks[model]["color"])
            axes.plot(drawn["share"], drawn[key], color=looks[model]["color"], linestyle=":")
        lines += [Line2D([], [], color="0.3", linestyle=style) for style in ("-", ":")]
        labels = [*map(short, curves), best_order, "in random order"]
        legend_beside(axes, lines, labels)
        axes.set(
            xlabel="Share of concepts and groups corrected",
            ylabel="F1(Y)" if is_class else "MAE(Y)",
        )
        axes.set_ylim(0, 1.02 if is_class else None)
        return Drawing("interventions", figure)


def draw_sparsity(paths: Mapping[str, pd.DataFrame], looks: Looks) -> Drawing:
    with house_style():
        figure, axes = new_figure(4.2, 2.8, left=0.7, bottom=0.55, right=_beside(paths, 20))
        lines = [axes.plot(path["accuracy"], **looks[model])[0] for model, path in paths.items()]
        for model, path in paths.items():
            _draw_errors(axes, path.index, path, "accuracy", "error", looks[model]["color"])
        labels = list(map(short, paths))
        legend_beside(axes, lines, labels)
        axes.set_xticks(max(paths.values(), key=len).index)
        axes.set(xlabel="Concepts for each class (NEC)", ylabel="Accuracy", ylim=(0, 1.02))
        return Drawing("sparsity-path", figure)


def _draw_errors(
    axes: Axes, x: Any, curve: pd.DataFrame, column: str, errors: str, colour: str
) -> None:
    """A 95% band. A curve that an earlier version stored has no errors."""
    margin = 1.96 * curve.get(errors, np.nan)
    draw_band(axes, x, curve[column] - margin, curve[column] + margin, colour)


def _beside(models: Iterable[str], least_characters: int) -> float:
    """Room for a legend."""
    return 0.8 + 1.15 * room_for(["n" * least_characters, *models])


def _name_columns(axes: Axes, names: Sequence[str], first: int, rotation: float) -> None:
    """As plain text, which draws several times faster than ticks."""
    axes.set_xticks([])
    for place, name in enumerate(names, start=first):
        transform = axes.get_xaxis_transform()
        axes.text(place, -0.015, short(name), transform=transform, rotation=rotation, **_NAME)


def draw_learning_curve(curve: pd.DataFrame, expert: pd.Series | None) -> Drawing:
    """`curve` has images, auc_c, low, high and within_class_auc; `expert` has all labels' AUCs."""
    labels = {"auc_c": "AUC(C)", "within_class_auc": "Within-class AUC"}
    with house_style():
        figure, axes = new_figure(5.5, 2.8, left=0.7, bottom=0.55, right=2.7)
        for key, look in looks(key for key in labels if curve[key].notna().any()).items():
            axes.plot(curve["images"], curve[key], label=labels[key], **look)
            if key == "auc_c":
                draw_band(axes, curve["images"], curve["low"], curve["high"], look["color"])
            if expert is not None:
                axes.axhline(
                    expert[key], color=look["color"], ls=":", label=f"{labels[key]}, all labels"
                )
        legend_beside(axes)
        axes.set_ylim(min(axes.get_ylim()[0], 0.5), 1.01)
        axes.set(xlabel="Labelled images that the model learned from", ylabel="On the test rows")
    return Drawing("learning-curve", figure)
