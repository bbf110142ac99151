"""The report of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from cbmlab.report.canvas import Drawing, house_style, looks, short
from cbmlab.report.page import Page, shown
from cbmlab.report.tables import Table


@dataclass(frozen=True, eq=False)
class DataSection:
    name: str
    description: str
    conclusion: str
    cautions: Sequence[str]
    public_names: Sequence[str]
    pictures: Mapping[str, str]  # of the data set's own report
    points: pd.DataFrame  # by method, a row for each seed: the label's F1, then concept metrics


@dataclass(frozen=True, eq=False)
class StudyReport:
    title: str
    failures: Mapping[str, str]  # by job
    tables: Mapping[str, Table]
    sections: Sequence[DataSection]
    provenance: Mapping[str, Any]


def write_study_report(report: StudyReport, folder: Path) -> None:
    drawings = {
        section.name: _draw_against_f1(points, f"f1-against-concepts-{section.name}")
        for section in report.sections
        if (points := section.points.dropna(axis=1, how="all")).shape[1] > 1
        and section.points.columns[0] in points
    }
    scatters = dict(zip(drawings, shown(drawings.values(), folder).values(), strict=True))
    values = {"report": report, "scatters": scatters}
    public_names = [name for section in report.sections for name in section.public_names]
    Page("study.html", values, report.provenance, public_names).save(folder / "report.html")


def _draw_against_f1(points: pd.DataFrame, name: str) -> Drawing:
    f1, *metrics = points.columns
    styles = looks(points.index.unique())
    with house_style():
        figure = Figure((1.8 + 2 * len(metrics), 2.5), layout="constrained")
        panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
        for axes, metric in zip(panels, metrics, strict=True):
            marks = [
                axes.plot(own[metric], own[f1], linestyle="", alpha=0.8, **styles[method])[0]
                for method, own in points.groupby(level=0, sort=False)
            ]
            axes.set_xlabel(metric)
        panels[0].set_ylabel(f1)
        figure.legend(marks, list(map(short, styles)), loc="outside right upper", frameon=False)
    return Drawing(name, figure)
