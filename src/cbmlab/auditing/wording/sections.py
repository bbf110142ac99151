"""The report's parts on a positive class, the bottleneck's cost, subgroups and folds."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.labels import AGAINST_BLACK_BOX, DIAGNOSTIC
from cbmlab.auditing.checks.registry import worded
from cbmlab.auditing.checks.subgroups import subgroup_figure
from cbmlab.auditing.means import against_black_box, difference
from cbmlab.auditing.pairs.matrix import edit_sections
from cbmlab.auditing.records import Column, ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.auditing.summary import Models
from cbmlab.metrics.differences import Difference
from cbmlab.report.clinical_figures import draw_calibration, draw_roc
from cbmlab.report.content import Section, Tables
from cbmlab.report.tables import Cell, Table, figure, ranged

CLINICAL = ("auc_positive", *DIAGNOSTIC)
_BETWEEN_FOLDS = (
    "f1_y",
    "mae_y",
    "auc_y",
    "sensitivity",
    "specificity",
    "auc_c",
    "within_class_auc",
)


def sections(
    models: Models, rows: Sequence[Row], columns: Sequence[Column], tables: Tables
) -> Iterator[Section]:
    first = {name: audits[0] for name, audits in models.items()}
    compared = [row for row in rows if row.is_model or row.kind == BLACK_BOX]
    positives = {audit.design.positive for audit in first.values()} - {None}
    if positives:
        positive = " or ".join(sorted(map(str, positives)))
        yield from _clinical(first, compared, columns, positive, tables)
    yield from _ceiling(first)
    yield from _cost(
        models, [column for column in columns if column.key in (*AGAINST_BLACK_BOX, "mae_y")]
    )
    yield from edit_sections(tables["edit_matrix"], tables["concepts"])
    yield from _subgroups(tables["subgroups"])
    yield from _folds(compared, columns)


def _clinical(
    audits: Mapping[str, ModelAudit],
    rows: Sequence[Row],
    columns: Sequence[Column],
    positive: str,
    tables: Tables,
) -> Iterator[Section]:
    auc = "auc_positive" if any("auc_positive" in row.results for row in rows) else "auc_y"
    shown = [column for key in (auc, *DIAGNOSTIC) for column in columns if column.key == key]
    body = [[Cell(row.title), *(ranged(*row.estimate(c.key)) for c in shown)] for row in rows]
    readings = {column.heading: column.reading for column in shown}
    caption = "Ranges are 95% intervals. " + " ".join(f"{c.label}: {c.reading}" for c in shown[1:])
    table = Table(caption, ["", *readings], body, 1, len(rows) - len(audits), readings)
    curves = dict(tables["roc"])
    of_black_boxes = tables["black_box_roc"]
    for row in rows[len(audits) :]:
        if (owner := row.reference_for or next(iter(of_black_boxes), "")) in of_black_boxes:
            curves[row.name] = of_black_boxes[owner]
    points = {row.name: (row.value("specificity"), row.value("sensitivity")) for row in rows}
    text = f"Each model as a test for '{positive}' against every other class."
    if curves:
        text += " A curve shows what any threshold would give, with a 95% band, and its mark the"
        text += " model's own."
    roc = draw_roc(curves, points, list(audits)) if curves else None
    yield Section("clinical", f"Finding '{positive}'", text, table, roc)
    if bins := tables["reliability"]:
        yield Section(
            "calibration",
            "Calibration",
            "Images are binned by their predicted probability. Where the probabilities can be "
            "taken at face value, the bins lie on the diagonal, give or take their 95% intervals.",
            _calibration_table(rows, len(audits)),
            draw_calibration(bins, positive),
        )


def _calibration_table(rows: Sequence[Row], models: int) -> Table:
    body = []
    for row in rows:
        confidence, gap, loss, base = (
            row.detail("auc_y", name)
            for name in ("confidence", "overconfidence", "log_loss", "base_rate_log_loss")
        )
        figures = map(figure, (confidence, confidence - gap, loss, base))
        body.append([Cell(row.title), *map(Cell, figures)])
    caption = (
        "Confidence is the mean probability of the likeliest class, and should be near the share "
        "in which that class is right. The base rate gives every image each class's share."
    )
    headings = ["", "Confidence", "Right", "Log loss", "Log loss of the base rate"]
    return Table(caption, headings, body, 1, len(rows) - models)


def _ceiling(audits: Mapping[str, ModelAudit]) -> Iterator[Section]:
    audit = max(audits.values(), key=lambda own: len(own.concepts))
    said = [worded(f) for code in ("ceiling", "ambiguous_cases") if (f := audit.finding(code))]
    if not said:
        return
    table = None
    if (cases := audit.tables.get("ambiguous")) is not None:
        rows = [
            [
                Cell(row.concepts or "none"),
                Cell(row.label),
                Cell(row.examples),
                Cell(f"{row.cases}"),
            ]
            for row in cases.itertuples()
        ]
        caption = "No model that reads only these concepts can get all such cases right."
        headings = ["Concepts that are present", "Label", "For example", "Cases"]
        table = Table(f"{caption} See ambiguous.csv.", headings, rows, names=3)
    title = "Can these concepts carry the task?"
    yield Section("ceiling", title, " ".join(said), table, names_images=True)


def _cost(models: Models, columns: Sequence[Column]) -> Iterator[Section]:
    body = []
    for name, audits in models.items():
        if pairs := against_black_box(audits):
            gaps = [difference(pairs, column.key) for column in columns]
            cells = [
                Cell(figure(np.nan)) if np.isnan(gap.value) else _gap_cell(gap) for gap in gaps
            ]
            body.append([Cell(name), *cells])
    if body:
        caption = "Paired differences with 95% intervals, bold where those leave out 0."
        yield Section(
            "cost",
            "What the bottleneck costs",
            f"Each model less its {BLACK_BOX}, a linear probe that reads the same "
            "features directly. The arrows show which way is better.",
            Table(caption, ["", *(column.heading for column in columns)], body, names=1),
        )


def _gap_cell(gap: Difference) -> Cell:
    rank = 1 if gap.low > 0 or gap.high < 0 else None
    return Cell(f"{gap.value:+z.2f}", rank, f"{gap.low:+z.2f} to {gap.high:+z.2f}")


def _subgroups(tables: Mapping[str, pd.DataFrame]) -> Iterator[Section]:
    every = pd.concat(tables, names=["model"]).reset_index() if tables else None
    if every is None or every.empty:
        return
    caption = (
        "Ranges are 95% intervals. Bold is worse than in the other groups beyond chance, allowing "
        "for all of a model's comparisons. Accuracy and predictive values aren't tested, since "
        "they differ wherever a class is commoner. subgroups.csv has every figure."
    )
    is_shown = (every["metric"] != "within_class_auc") | every["is_worse"].groupby(
        [every[key] for key in ("model", "column", "concept", "metric")], dropna=False
    ).transform("any")
    for number, (column, table) in enumerate(every[is_shown].groupby("column", sort=False), 1):
        sizes = table.groupby("group", sort=False)["rows"].max()
        body = []
        keys = ["model", "concept", "metric"]
        for (model, concept, metric), own in table.groupby(keys, sort=False, dropna=False):
            what = subgroup_figure(str(metric))
            cells = [
                ranged(each.value, each.low, each.high, 1 if each.is_worse is True else None)
                for each in own.set_index("group").reindex(sizes.index).itertuples()
            ]
            title = f"{concept}: {what}" if isinstance(concept, str) else what
            body.append([Cell(str(model)), Cell(title), *cells])
        headings = ["Model", "Figure", *(f"{group} (n = {n:,})" for group, n in sizes.items())]
        yield Section(
            f"subgroups-{number}",
            f"By {column}",
            f"The label's figures, and then each concept's, in each group of {column}.",
            Table(caption, headings, body, names=2),
        )


def _folds(rows: Sequence[Row], columns: Sequence[Column]) -> Iterator[Section]:
    folded = [row for row in rows if row.per_fold and not row.per_seed]
    keys = {key for row in folded for key in row.per_fold if key in _BETWEEN_FOLDS}
    shown = [column for column in columns if column.key in keys]
    if not shown:
        return
    body = [[Cell(row.title), *(_spread(row, column.key) for column in shown)] for row in folded]
    references = sum(not row.is_model for row in folded)
    caption = "Mean ± standard deviation, and from the lowest fold to the highest. See folds.csv."
    yield Section(
        "folds",
        "From fold to fold",
        "Each fold judged alone, which shows how far one split of this size can mislead. Quote the "
        "pooled figures and their intervals, not this spread.",
        Table(caption, ["", *(column.heading for column in shown)], body, 1, references),
    )


def _spread(row: Row, key: str) -> Cell:
    values = pd.Series(row.per_fold.get(key, ()), dtype=float).dropna()
    ends = "\N{EN DASH}".join(map(figure, (values.min(), values.max()))) if len(values) else ""
    return Cell(figure(values.mean(), values.std()), interval=ends)
