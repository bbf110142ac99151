"""A study's output folder: its report, and its tables for a paper."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.auditing.references import BLACK_BOX
from cbmlab.auditing.summary import row_as_json
from cbmlab.auditing.wording.comparison import UNEARNED_LEAK, is_unearned, place
from cbmlab.errors import counted
from cbmlab.metrics.base import DEFINITIONS_VERSION
from cbmlab.paths import short_paths_in, with_short_paths
from cbmlab.report.study_page import DataSection, StudyReport, write_study_report
from cbmlab.report.tables import Cell, Table, as_latex, as_markdown, figure
from cbmlab.storage import RESULTS_FORMAT, write_bytes, write_json
from cbmlab.studies.config import StudyFile
from cbmlab.studies.results import StudyResults
from cbmlab.tables.table import write_table
from cbmlab.version import __version__


def publish(study: StudyFile, outcomes: StudyResults, folder: Path) -> None:
    write_table(folder / "results.csv", outcomes.results)
    tables = {
        "results": (results_table(outcomes), None),
        "annotators": (_agreement_table(outcomes.agreement), outcomes.agreement),
        "differences": (_differences_table(outcomes), outcomes.differences),
        "grids": (_grids_table(outcomes.grids, study.select), outcomes.grids),
    }
    for name, (table, figures) in tables.items():
        write_bytes(folder / "tables" / f"{name}.md", as_markdown(table).encode())
        write_bytes(folder / "tables" / f"{name}.tex", as_latex(table).encode())
        if figures is not None:
            write_table(folder / "tables" / f"{name}.csv", figures)

    failures = {str(job): error for job, error in outcomes.schedule.failures.items()}
    provenance = {
        "versions": {"cbmlab": __version__, "metric_definitions": DEFINITIONS_VERSION},
        "study": study.path,
        "seeds": study.seeds,
        "select": study.select,
        "data": {j.source.entry.name: j.source.identity for j in outcomes.schedule.chosen_jobs},
    }
    rows = [
        {"dataset": name, **row_as_json(row, outcomes.columns)}
        for name, audit in outcomes.comparisons.items()
        for row in audit.rows
    ]
    summary = {"format": RESULTS_FORMAT, "rows": rows, "failures": failures}
    summary = with_short_paths(summary, short_paths_in)
    write_json(folder / "summary.json", summary | {"provenance": with_short_paths(provenance)})
    report = StudyReport(
        title=f"Study: {study.path.stem}",
        failures=failures,
        tables={name: table for name, (table, _) in tables.items() if table.rows},
        sections=list(_sections(outcomes, folder)),
        provenance=provenance,
    )
    write_study_report(report, folder)


def results_table(outcomes: StudyResults) -> Table:
    """The paper's Table 3."""
    columns, rows = outcomes.headline_columns, []
    has_unearned = has_black_box = False
    seeds = outcomes.results["seed"].nunique()
    for dataset, audit in outcomes.comparisons.items():
        models = [row for row in audit.rows if row.is_model]
        for row in models:
            count = len(audit.models[row.name])
            name = f"{row.title} ({counted(count, 'seed')})" if count < seeds else row.title
            entries = [
                Cell(figure(row.value(c.key), row.spread(c.key)), _mark(place(row, models, c)))
                for c in columns
            ]
            has_unearned |= any(is_unearned(row, column) for column in columns)
            rows.append([Cell(dataset), Cell(name), *entries])
        for row in (row for row in audit.rows if row.kind == BLACK_BOX):
            entries = [Cell(figure(row.value(column.key))) for column in columns]
            rows.append([Cell(dataset), Cell(row.name), *entries])
            has_black_box = True
    spread = (
        f", as mean ± standard deviation over {seeds} seeds. A seed varies the starting weights "
        "and the order of batches, not the split, the annotations or the audit"
    )
    caption = (
        f"Test rows{spread if seeds > 1 else ''}. The best is bold, and the second best underlined."
    )
    readings = {column.heading: column.reading for column in columns}
    if has_black_box:
        caption += f" The {BLACK_BOX} is a linear probe on the same features."
    folded = {
        j.source.entry.name: j.source.entry.evaluation.folds for j in outcomes.schedule.chosen_jobs
    }
    if counts := [f"{name} ({folds} folds)" for name, folds in folded.items() if folds]:
        caption += f" Every row is a test row, by cross-validation, in {', '.join(counts)}."
    if has_unearned:
        caption += f" {UNEARNED_LEAK}"
    return Table(caption, ["Data", "Method", *readings], rows, names=2, readings=readings)


def _agreement_table(agreement: pd.DataFrame) -> Table:
    """The paper's Table 2."""
    rows = [
        [
            *(Cell(str(row[key])) for key in ("dataset", "annotator", "methods", "images")),
            *(Cell(figure(row[k], row[f"{k}_std"])) for k in ("precision", "recall", "auc")),
        ]
        for _, row in agreement.iterrows()
    ]
    caption = (
        "Agreement with the true concepts on val rows: mean ± standard deviation over concepts."
    )
    headings = ["Data", "Annotator", "Used by", "Images", "Precision", "Recall", "AUC"]
    return Table(caption, headings, rows, names=3)


def _differences_table(outcomes: StudyResults) -> Table:
    table, rows = outcomes.differences, []
    is_first = table["against"] == table.groupby("dataset")["against"].transform("first")
    for (dataset, method, against), found in table[
        is_first | (table["against"] == BLACK_BOX)
    ].groupby(["dataset", "method", "against"], sort=False):
        entries = [
            Cell(
                _with_interval(d.difference, d.low, d.high), 1 if d.low > 0 or d.high < 0 else None
            )
            for d in found.itertuples()
        ]
        rows.append([Cell(dataset), Cell(f"{method} \N{MINUS SIGN} {against}"), *entries])
    caption = (
        "Paired differences with 95% intervals, bold where those leave out 0. For the label's "
        "figures, AUC(C) and locality they cover both seeds and the choice of test rows; for the "
        "others, seeds alone."
    )
    headings = ["Data", "Methods", *(column.heading for column in outcomes.headline_columns)]
    return Table(caption, headings, rows, names=2)


def _grids_table(grids: pd.DataFrame, select: str) -> Table:
    rows = [
        [
            *map(Cell, (point.dataset, point.method, short_paths_in(point.settings))),
            Cell(figure(point.validation, digits=3), 1 if point.chosen else None),
        ]
        for point in grids.itertuples()
    ]
    caption = f"The mean {select} over seeds on the val rows. The point in bold was chosen."
    return Table(caption, ["Data", "Method", "Settings", select], rows, names=3)


def _sections(outcomes: StudyResults, folder: Path) -> Iterator[DataSection]:
    labels = {column.key: column.label for column in outcomes.headline_columns}
    for name, audit in outcomes.comparisons.items():
        own = outcomes.results[outcomes.results["dataset"] == name]
        yield DataSection(
            name=name,
            description=repr(outcomes.loaded[name]).removeprefix(
                f"{outcomes.loaded[name].source}: "
            ),
            conclusion=audit.report.conclusion,
            cautions=audit.report.cautions,
            public_names=audit.report.public_names,
            pictures=audit.write(folder / "datasets" / name),
            points=own.set_index("method")
            .loc[list(audit.models), list(labels)]
            .rename(columns=labels),
        )


def _mark(rank: int | None) -> int | None:
    return rank if rank in (1, 2) else None


def _with_interval(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return figure(value)
    return f"{value:+.2f}" + ("" if np.isnan(low) else f" ({low:+.2f}, {high:+.2f})")
