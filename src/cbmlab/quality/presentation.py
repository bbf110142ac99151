"""Turning audits into the plain tables and arrays that the report draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.quality import findings
from cbmlab.quality.heads import HEAD_FIGURES
from cbmlab.quality.records import NOT_ASKED_FOR, ModelAudit, Row
from cbmlab.quality.references import MEANINGS
from cbmlab.quality.summary import Column, Models
from cbmlab.quality.verdicts import VERDICTS
from cbmlab.report import content


def report_content(
    title: str,
    models: Models,
    rows: Sequence[Row],
    columns: Sequence[Column],
    provenance: Mapping[str, Any],
) -> content.Report:
    first = {name: audits[0] for name, audits in models.items()}
    own = rows[: len(models)]
    shown = [c for c in columns if any(_was_asked_for(row, c.key) for row in own)]
    of_heads = [column for column in shown if column.key in HEAD_FIGURES]
    main = [column for column in shown if column not in of_heads]
    return content.Report(
        title=title,
        findings=[findings.finding(row, models[row.name]) for row in own],
        cautions=findings.cautions(models),
        summary=_table(rows, main, own),
        heads=_heads(first, _table(own, of_heads, own)) if of_heads else None,
        notes=_notes(own, first, shown),
        references=MEANINGS if len(rows) > len(own) else {},
        curves={name: audit.gaps for name, audit in first.items() if audit.gaps is not None},
        heat_maps={name: a.importance for name, a in first.items() if a.importance is not None},
        verdicts=VERDICTS,
        concepts={name: audit.concepts for name, audit in first.items() if _has_truth(audit)},
        examples={
            (name, concept): [content.Example(m.image, m.id, m.truth, m.score) for m in mistakes]
            for name, audit in first.items()
            for concept, mistakes in audit.mistakes.items()
        },
        classes={name: a.classes for name, a in first.items() if a.classes is not None},
        provenance=provenance,
    )


def _was_asked_for(row: Row, key: str) -> bool:
    return key in row.results and row.results[key].note != NOT_ASKED_FOR.note


def _has_truth(audit: ModelAudit) -> bool:
    return bool(audit.concepts[["positives", "negatives"]].to_numpy().any())


def _heads(audits: Mapping[str, ModelAudit], table: content.Table) -> content.Heads:
    def having(part: str) -> dict[str, pd.DataFrame]:
        found = {name: getattr(audit.head, part) for name, audit in audits.items()}
        return {name: frame for name, frame in found.items() if frame is not None}

    return content.Heads(table, having("interventions"), having("sparsity"), having("top_weights"))


def _table(rows: Sequence[Row], columns: Sequence[Column], models: Sequence[Row]) -> content.Table:
    return content.Table(
        [content.Column(column.label, column.better, column.reading) for column in columns],
        [_table_row(row, columns, models) for row in rows],
    )


def _table_row(row: Row, columns: Sequence[Column], models: Sequence[Row]) -> content.TableRow:
    cells = []
    for column in columns:
        value, sign = row.value(column.key), -1 if column.better == "lower" else 1
        rivals = [
            sign * round(m.value(column.key), 2)
            for m in models
            if not np.isnan(m.value(column.key))
        ]
        is_best = row.kind == "model" and column.better is not None and len(set(rivals)) > 1
        result = row.results.get(column.key)
        cells.append(
            content.Cell(
                value,
                row.intervals.get(column.key),
                row.spread(column.key),
                is_best=is_best and sign * round(value, 2) == max(rivals),
                note=f"{column.label} {result.note}" if result and result.note else "",
            )
        )
    return content.TableRow(
        row.name + " (label-aware)" * row.label_aware, row.kind == "model", cells
    )


def _notes(
    rows: Sequence[Row], audits: Mapping[str, ModelAudit], columns: Sequence[Column]
) -> list[str]:
    """What each model's figures were measured on, and why any is missing."""
    holders: dict[str, list[str]] = {}
    for row in rows:
        about = audits[row.name].provenance
        sizes = f"{about['scores']} scores, as {row.scale}, for {about['concepts']} true concepts"
        seeds = max(map(len, row.per_seed.values()), default=1)
        notes = [
            f"{sizes}{f', on {row.backbone}' if row.backbone else ''}.",
            f"Figures are for the {about['test_rows']:,} test rows.",
            f"Mean ± standard deviation over {seeds} seeds; the sections below show the first."
            * (seeds > 1),
            f"LEAK's probes were fitted on {about['leak_fitted_on']}."
            * (row.results["leak"].n > 0),
        ]
        reasons: dict[str, list[str]] = {}
        for column in columns:
            if column.key in row.results and (reason := row.results[column.key].note):
                reasons.setdefault(reason, []).append(column.label)
        notes += [f"{', '.join(labels)}: {reason}." for reason, labels in reasons.items()]
        for note in filter(None, notes):
            holders.setdefault(note, []).append(row.name)
    return [
        note if len(names) == len(rows) else f"{', '.join(names)}: {note}"
        for note, names in sorted(holders.items(), key=lambda item: len(item[1]) < len(rows))
    ]
