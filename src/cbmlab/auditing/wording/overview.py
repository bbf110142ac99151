"""The small tables of the first screen."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbmlab.auditing.checks.labels import diagnostic_estimates
from cbmlab.auditing.records import Column, ModelAudit, Row
from cbmlab.auditing.references import MEASURED_ONLY, READER
from cbmlab.auditing.summary import Models
from cbmlab.metrics.registry import DEFAULT
from cbmlab.report.tables import Cell, Table, figure, ranged

_READINGS = {
    "Label F1": "How well it predicts the class, from 0 to 1.",
    "Corrected": "The same, once an expert has corrected every concept.",
    "Concept AUC": "How well its scores rank the concepts. 0.5 is guessing.",
    "Within class": "The same among images of one class, where knowing the class is no help.",
    "Keep": "The concepts that can be trusted.",
}
_REFERENCES = {
    "perfect": ("true concepts", ["f1_y", "mae_y"]),
    MEASURED_ONLY: ("measured alone", ["f1_y", "mae_y"]),
    "class-only": ("class alone", ["auc_c", "within_class_auc"]),
}
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity"}


def overview_tables(models: Models, rows: Sequence[Row], columns: Sequence[Column]) -> list[Table]:
    """`rows` are the summary's, with the models first."""
    audits = [seeds[0] for seeds in models.values()]
    own = rows[: len(models)]
    compared = [row for row in rows if row.is_model or row.kind == MEASURED_ONLY]
    tables = [
        _main(audits, rows),
        *_clinical(audits, compared),
        *_readers(rows),
        *_asked_for(audits, own, columns),
    ]
    return [table for table in tables if len(table.headings) > 1]


def _main(audits: Sequence[ModelAudit], rows: Sequence[Row]) -> Table:
    is_class = audits[0].design.target == "class"
    main = "f1_y" if is_class else "mae_y"
    body = []
    for audit, row in zip(audits, rows, strict=False):
        corrections = audit.finding("corrections_harm", "corrections_harmless")
        corrected = Cell(figure(corrections.number("after")) if corrections else "")
        kept = f"{audit.count('keep')} of {len(audit.concepts)}" if audit.has_verdicts else ""
        label, *concepts = (_cell(row, key) for key in (main, "auc_c", "within_class_auc"))
        body.append([Cell(row.title), label, corrected, *concepts, Cell(kept)])
    for row in rows:
        if row.kind in _REFERENCES and row.reference_for is None:
            title, keys = _REFERENCES[row.kind]
            every = (main, "", "auc_c", "within_class_auc", "")
            cells = [Cell(title), *(_cell(row, key) if key in keys else Cell("") for key in every)]
            if any(cell.text for cell in cells[1:]):
                body.append(cells)
    headings = ["", *_READINGS]
    if not is_class:
        headings[1] = "Label error"
    shown = [j for j in range(1, len(headings)) if any(cells[j].text for cells in body)]
    return Table(
        "",
        [headings[j] for j in (0, *shown)],
        [[cells[j] for j in (0, *shown)] for cells in body],
        names=1,
        references=len(body) - len(audits),
        readings=_READINGS | {"Label error": "The mean absolute error, in the label's own units."},
    )


def _clinical(audits: Sequence[ModelAudit], rows: Sequence[Row]) -> Iterator[Table]:
    positives = {audit.design.positive for audit in audits}
    if len(positives) == 1 and (positive := positives.pop()):
        keys = [key for key in diagnostic_estimates(rows[0]) if key not in ("ppv", "npv")]
        headings = [f"Finding '{positive}'", *(_RATES.get(key, "AUC") for key in keys)]
        body = [[Cell(row.title), *(_cell(row, key) for key in keys)] for row in rows]
        yield Table("", headings, body, names=1)


def _readers(rows: Sequence[Row]) -> Iterator[Table]:
    known = [row for row in rows if not np.isnan(row.value("spearman"))]
    body = [
        [Cell("one reader" if row.kind == READER else row.title), _cell(row, "spearman")]
        for row in known
    ]
    if body:
        yield Table("", ["", "Rank correlation with the other readers"], body, names=1)


def _asked_for(
    audits: Sequence[ModelAudit], rows: Sequence[Row], columns: Sequence[Column]
) -> Iterator[Table]:
    """The metrics that a user chose, in place of the usual ones."""
    keys = {metric.key for audit in audits for metric in audit.metrics}
    if keys != set(DEFAULT):
        shown = [column for column in columns if column.key in keys]
        body = [[Cell(row.title), *(Cell(figure(row.value(c.key))) for c in shown)] for row in rows]
        yield Table("", ["", *(column.heading for column in shown)], body, names=1)


def _cell(row: Row, key: str) -> Cell:
    return Cell("") if np.isnan(row.value(key)) else ranged(*row.estimate(key))
