"""Concept quality against the number of images that an expert labelled."""

import pandas as pd

from cbmlab.report.canvas import Drawing, house_style, looks, new_figure


def draw_learning_curve(curve: pd.DataFrame, expert: pd.Series | None) -> Drawing:
    """`curve` has images, auc_c, low, high and within_class_auc; `expert` has all labels' AUCs."""
    labels = {"auc_c": "AUC(C)", "within_class_auc": "Within-class AUC"}
    with house_style():
        figure, axes = new_figure(5.5, 2.8, left=0.7, bottom=0.55, right=2.7)
        for key, look in looks(key for key in labels if curve[key].notna().any()).items():
            axes.plot(curve["images"], curve[key], label=labels[key], **look)
            if key == "auc_c":
                axes.fill_between(
                    curve["images"],
                    curve["low"],
                    curve["high"],
                    color=look["color"],
                    alpha=0.15,
                    lw=0,
                )
            if expert is not None:
                axes.axhline(
                    expert[key], color=look["color"], ls=":", label=f"{labels[key]}, all labels"
                )
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        axes.set(xlabel="Labelled images that the model learned from", ylabel="On the test rows")
    return Drawing("learning-curve", figure)
