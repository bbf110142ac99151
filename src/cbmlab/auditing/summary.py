"""The rows and columns of a summary, for one model or for several with their seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from cbmlab.auditing.checks.registry import CHECKS
from cbmlab.auditing.means import over_seeds, references_of
from cbmlab.auditing.records import Column, ModelAudit, Row
from cbmlab.auditing.references import ALL_MEANINGS, BLACK_BOX, FROM_MODEL_SCORES
from cbmlab.metrics.registry import ALWAYS, DEFAULT, REGISTERED, UNLESS_REPLACED

Models = Mapping[str, Sequence[ModelAudit]]  # each model's audits, one for each seed


def summary_columns(models: Models) -> list[Column]:
    audits = [audit for seeds in models.values() for audit in seeds]
    metrics = [*REGISTERED, *(metric for audit in audits for metric in audit.metrics)]
    known = {column.key: column for check in CHECKS for column in check.figures}
    known |= {m.key: Column(m.key, m.label, m.better, m.reading) for m in metrics}
    keys = [
        *ALWAYS,
        *DEFAULT,
        *UNLESS_REPLACED,
        *(key for audit in audits for key in audit.row.results),
    ]
    return [known[key] for key in dict.fromkeys(keys)]


def summary_rows(models: Models) -> list[Row]:
    """The models, then the references. One that depends on the truth alone stands once."""
    rows = [
        replace(over_seeds([a.row for a in audits]), name=name) for name, audits in models.items()
    ]
    fullest = max(models, key=lambda name: len(models[name][0].concepts))
    shared = []
    own = []
    for name, audits in models.items():
        has_own_data = _data_of(audits) != _data_of(models[fullest])
        for kind, row in references_of(audits).items():
            if kind == BLACK_BOX:
                continue
            if kind in FROM_MODEL_SCORES or has_own_data or not references_of(models[fullest]):
                title = f"{kind} ({name})" if len(models) > 1 else kind
                own.append(replace(row, name=title, reference_for=name))
            elif name == fullest:
                shared.append(row)
    order = list(ALL_MEANINGS)
    references = [*_black_boxes(models), *shared, *own]
    return rows + sorted(references, key=lambda row: order.index(row.kind))


def _black_boxes(models: Models) -> list[Row]:
    """One for all the models that share their features and rows."""
    owners: dict[object, str] = {}
    for name, audits in models.items():
        if BLACK_BOX in references_of(audits):
            owners.setdefault(tuple(a.design.black_box_hash for a in audits), name)
    rows = {name: references_of(models[name])[BLACK_BOX] for name in owners.values()}
    if len(rows) == 1 and BLACK_BOX not in models:
        return list(rows.values())
    return [replace(r, name=f"{BLACK_BOX} ({n})", reference_for=n) for n, r in rows.items()]


def row_as_json(row: Row, columns: Sequence[Column]) -> dict[str, Any]:
    results = {c.key: row.result(c.key) for c in columns}
    content: dict[str, Any] = {"name": row.name, "kind": "model" if row.is_model else "reference"}
    if row.reference_for is not None:
        content["reference_for"] = row.reference_for
    content |= {key: result.value for key, result in results.items()}
    content |= {
        "intervals": row.intervals,
        "n": {key: result.n for key, result in results.items()},
        "notes": {key: result.note for key, result in results.items() if result.note},
        "details": {k: v for result in results.values() for k, v in result.details.items()},
        "scale": row.scale,
        "backbone": row.backbone,
        "label_aware": row.label_aware,
    }
    if row.per_seed:
        content |= {"std": {key: row.spread(key) for key in row.per_seed}, "seeds": row.per_seed}
    if row.per_fold:
        content["folds"] = row.per_fold
    return content


def _data_of(audits: Sequence[ModelAudit]) -> set[tuple[object, ...]]:
    key = attrgetter("labels_hash", "split_hash", "truth_hash", "audit_seed")
    return {(*key(audit.design), *sorted(audit.concepts.index)) for audit in audits}
