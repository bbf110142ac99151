"""Turning audits into the plain tables and arrays that the report draws."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from cbmlab.auditing.design import Design
from cbmlab.auditing.heads import HEAD_FIGURES
from cbmlab.auditing.locality.presentation import locality_section
from cbmlab.auditing.records import NOT_ASKED_FOR, Column, ModelAudit, Row
from cbmlab.auditing.references import ALL_MEANINGS
from cbmlab.auditing.summary import Models
from cbmlab.auditing.verdicts import VERDICTS
from cbmlab.auditing.wording import comparison
from cbmlab.auditing.wording.assessment import assess
from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.auditing.wording.paragraphs import paragraphs
from cbmlab.auditing.wording.sections import CLINICAL, sections
from cbmlab.errors import counted
from cbmlab.report import content
from cbmlab.report.tables import Cell, Table, figure

_SHOWN_FIRST = (
    "f1_y",
    "named_f1",
    "accuracy_y",
    "auc_y",
    "auc_c",
    "within_class_auc",
    "f1_c",
    "locality",
)


def report_content(
    title: str,
    models: Models,
    rows: Sequence[Row],
    columns: Sequence[Column],
    provenance: Mapping[str, Any],
    remedies: Mapping[str, Remedies],
) -> content.Report:
    first = {name: audits[0] for name, audits in models.items()}
    own = rows[: len(models)]
    shown = [c for c in columns if any(_was_asked_for(row, c.key) for row in own)]
    of_heads = [column for column in shown if column.key in HEAD_FIGURES]
    main = sorted((c for c in shown if c.key not in (*HEAD_FIGURES, *CLINICAL)), key=_shown_at)
    findings = {name: assess(name, models[name], remedies.get(name, Remedies())) for name in models}
    leader = findings[comparison.best_first(models)[0]]
    kinds = {row.kind for row in rows}
    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for model, audit in first.items():
        for name, table in audit.tables.items():
            tables[name][model] = table
    return content.Report(
        title=title,
        conclusion=comparison.compared(models) or leader.headline,
        leader=leader,
        findings=list(findings.values()),
        cautions=comparison.cautions(models),
        summary=_table(rows, main, own),
        heads=_table(own, of_heads, own) if of_heads else None,
        notes=_notes(own, first, shown),
        references={name: meaning for name, meaning in ALL_MEANINGS.items() if name in kinds},
        tables=tables,
        verdicts=VERDICTS,
        concepts={name: audit.concepts for name, audit in first.items() if _has_truth(audit)},
        mistakes={name: audit.mistakes for name, audit in first.items()},
        images={key: image for audit in first.values() for key, image in audit.images.items()},
        provenance=_without_fold_names(provenance),
        locality=locality_section({n: a.locality for n, a in first.items() if a.locality}),
        sections=list(sections(models, rows, shown, tables)),
        paragraphs=paragraphs(models, provenance),
        public_names=[name for audit in first.values() for name in _public_names(audit)],
    )


def _public_names(audit: ModelAudit) -> list[str]:
    classes = audit.tables["classes"].index if "classes" in audit.tables else ()
    return [*audit.concepts.index, *audit.design.dropped, *classes]


def _without_fold_names(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """A user's folds may be named after the subjects that they leave out."""
    audits = {
        name: [{**about, "folds": len(about["folds"])} for about in seeds]
        for name, seeds in provenance["audits"].items()
    }
    return {**provenance, "audits": audits}


def _shown_at(column: Column) -> int:
    """The label's figures, then the concepts', then the rest."""
    return _SHOWN_FIRST.index(column.key) if column.key in _SHOWN_FIRST else len(_SHOWN_FIRST)


def _was_asked_for(row: Row, key: str) -> bool:
    return row.result(key).note != NOT_ASKED_FOR.note


def _has_truth(audit: ModelAudit) -> bool:
    return bool(audit.concepts[["positives", "negatives"]].to_numpy().any())


def _table(rows: Sequence[Row], columns: Sequence[Column], models: Sequence[Row]) -> Table:
    return Table(
        caption="",
        headings=["", *(column.heading for column in columns)],
        rows=[
            [Cell(row.title), *(_cell(row, column, models) for column in columns)] for row in rows
        ],
        names=1,
        references=len(rows) - len(models),
        readings={column.heading: column.reading for column in columns},
    )


def _cell(row: Row, column: Column, models: Sequence[Row]) -> Cell:
    text = figure(row.value(column.key), row.spread(column.key))
    ends = row.intervals.get(column.key, ()) if row.is_model else ()
    result = row.results.get(column.key)
    return Cell(
        f"{text}\N{DAGGER}" if comparison.is_unearned(row, column) else text,
        rank=1 if row.is_model and comparison.place(row, models, column) == 1 else None,
        interval="\N{EN DASH}".join(map(figure, ends)),
        note=f"{column.label} {result.note}" if result and result.note else "",
    )


def _notes(
    rows: Sequence[Row], audits: Mapping[str, ModelAudit], columns: Sequence[Column]
) -> list[str]:
    """Those that hold for all the models come first."""
    each = {row.name: list(_notes_of(row, audits[row.name].design, columns)) for row in rows}
    shared = set.intersection(*map(set, each.values()))
    return sorted(comparison.once_each(each), key=lambda note: note not in shared)


def _notes_of(row: Row, design: Design, columns: Sequence[Column]) -> Iterator[str]:
    """What a model's figures were measured on, and why any is missing."""
    backbone = f", on {row.backbone}" if row.backbone else ""
    yield f"{design.scores} scores, as {row.scale}, for {design.concepts} true concepts{backbone}."
    if design.folds:
        yield (
            f"Each of the {design.test_rows:,} rows is judged once, in one of {len(design.folds)} "
            "folds. Figures that fit a probe or rerun the head are means over the folds."
        )
    else:
        yield f"Figures are for the {design.test_rows:,} {design.judged_on} rows."
    if (seeds := max(map(len, row.per_seed.values()), default=1)) > 1:
        yield f"Mean ± standard deviation over {seeds} seeds; the rest shows the first."
    if row.results["leak"].n:
        yield f"LEAK's probes were fitted on {design.leak_fitted_on}."
    if not design.has_split:
        yield "There is no split: if the model trained on some rows, they flatter it."
    yield from _remarks(row, columns)
    reasons: dict[str, list[str]] = {}
    for column in columns:
        if column.key in row.results and (reason := row.results[column.key].note):
            reasons.setdefault(reason, []).append(column.label)
    yield from (f"{', '.join(labels)}: {reason}." for reason, labels in reasons.items())


def _remarks(row: Row, columns: Sequence[Column]) -> Iterator[str]:
    """On figures that were measured in another way than a reader would assume."""
    details = {name: value for r in row.results.values() for name, value in r.details.items()}
    if details.get("named_by_probe"):
        yield "Named F1 is that of a logistic probe, since the model's own head was not given."
    if left_out := details.get("f1_c_left_out"):
        yield (
            f"F1(C) leaves out {counted(round(left_out), 'yes/no concept')}, since {row.scale} "
            "have no threshold."
        )
    if any(comparison.is_unearned(row, column) for column in columns):
        yield f"\N{DAGGER} {comparison.UNEARNED_LEAK}"
