"""Turning audits into the plain tables and arrays that the report draws."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from cbmlab.auditing.heads import HEAD_FIGURES
from cbmlab.auditing.locality.presentation import locality_section
from cbmlab.auditing.records import NOT_ASKED_FOR, Column, ModelAudit, Row
from cbmlab.auditing.references import ALL_MEANINGS
from cbmlab.auditing.summary import Models
from cbmlab.auditing.verdicts import TRUST, VERDICTS
from cbmlab.auditing.wording import comparison
from cbmlab.auditing.wording.assessment import assess
from cbmlab.auditing.wording.figure_tables import (
    figures_table,
    notes_of,
    paper_notes,
    publishable,
    shared_first,
    shown_at,
    with_any,
)
from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.auditing.wording.overview import overview_tables
from cbmlab.auditing.wording.paragraphs import paragraphs
from cbmlab.auditing.wording.sections import CLINICAL, sections
from cbmlab.metrics.registry import REGISTERED
from cbmlab.report import content

_MOST_RIVALS = 2  # on the first screen
_OF_PAPER = (*(metric.key for metric in REGISTERED), *HEAD_FIGURES)


def report_content(
    title: str,
    models: Models,
    rows: Sequence[Row],
    columns: Sequence[Column],
    provenance: Mapping[str, Any],
    remedies: Mapping[str, Remedies],
    yardsticks: Collection[str] = (),
) -> content.Report:
    first = {name: audits[0] for name, audits in models.items()}
    own = rows[: len(models)]
    shown = [c for c in columns if any(_was_asked_for(row, c.key) for row in own)]
    of_paper = [column for column in shown if column.key in _OF_PAPER]
    others = [column for column in shown if column.key not in _OF_PAPER]
    main = sorted((column for column in others if column.key not in CLINICAL), key=shown_at)
    findings = {name: assess(name, models[name], remedies.get(name, Remedies())) for name in models}
    leader, *rivals = (findings[n] for n in comparison.best_first(models) if n not in yardsticks)
    kinds = {row.kind for row in rows}
    tables: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for model, audit in first.items():
        for name, table in audit.tables.items():
            tables[name][model] = table
    return content.Report(
        title=title,
        conclusion=comparison.compared(models, leader.model) or _with_its_name(leader),
        worst=[*leader.worst, *_worst_of_rivals(leader, rivals), *comparison.unlike_rows(first)],
        overview=overview_tables(models, rows, shown),
        leader=leader,
        findings=list(findings.values()),
        cautions=comparison.cautions(models),
        summary=figures_table(rows, main, own),
        notes=shared_first(
            {row.name: notes_of(row, first[row.name].design, others) for row in own}
        ),
        paper=figures_table(with_any(rows, of_paper), of_paper, own) if of_paper else None,
        paper_notes=shared_first(
            {row.name: paper_notes(row, first[row.name].design, of_paper) for row in own}
        ),
        publishable=publishable(rows, shown, own, first[leader.model].design),
        references={name: meaning for name, meaning in ALL_MEANINGS.items() if name in kinds},
        tables=tables,
        verdicts=VERDICTS,
        trust=TRUST,
        concepts={name: audit.concepts for name, audit in first.items() if _has_truth(audit)},
        mistakes={name: audit.mistakes for name, audit in first.items()},
        images={key: image for audit in first.values() for key, image in audit.images.items()},
        provenance=_without_fold_names(provenance),
        noun=first[leader.model].design.noun,
        locality=locality_section({n: a.locality for n, a in first.items() if a.locality}),
        sections=list(sections(models, rows, shown, tables)),
        paragraphs=paragraphs(models, provenance),
        public_names=[name for audit in first.values() for name in public_names(audit)],
    )


def _with_its_name(only: content.Assessment) -> str:
    if only.model == "model" or not only.headline.startswith("It "):
        return only.headline
    return only.model + only.headline.removeprefix("It")


def _worst_of_rivals(leader: content.Assessment, rivals: Sequence[content.Assessment]) -> list[str]:
    """What stands against the next best, where that is more than stands against the leader."""
    own = [(rival.model, rival.worst[0]) for rival in rivals[:_MOST_RIVALS] if rival.worst]
    return [f"{name}'s worst fault: {text}" for name, text in own if text not in leader.worst]


def public_names(audit: ModelAudit) -> list[str]:
    classes = audit.tables["classes"].index if "classes" in audit.tables else ()
    return [*audit.concepts.index, *audit.design.dropped, *classes]


def _without_fold_names(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """A user's folds may be named after the subjects that they leave out."""
    audits = {
        name: [{**about, "folds": len(about["folds"])} for about in seeds]
        for name, seeds in provenance["audits"].items()
    }
    return {**provenance, "audits": audits}


def _was_asked_for(row: Row, key: str) -> bool:
    return row.result(key).note != NOT_ASKED_FOR.note


def _has_truth(audit: ModelAudit) -> bool:
    return bool(audit.concepts[["positives", "negatives"]].to_numpy().any())
