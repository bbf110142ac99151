"""The rows and columns of a summary, for one model or for several with their seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cbmlab.auditing.records import NOT_ASKED_FOR, ModelAudit, Row
from cbmlab.auditing.references import ALL_MEANINGS, BLACK_BOX, FROM_MODEL_SCORES
from cbmlab.metrics.base import Result
from cbmlab.metrics.differences import Difference, paired_difference
from cbmlab.metrics.registry import ALWAYS, DEFAULT, REGISTERED, UNLESS_REPLACED

Models = Mapping[str, Sequence[ModelAudit]]  # each model's audits, one for each seed


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    better: str | None
    reading: str

    @property
    def heading(self) -> str:
        arrows = {"higher": " \N{UPWARDS ARROW}", "lower": " \N{DOWNWARDS ARROW}"}
        return self.label + arrows.get(self.better or "", "")


_BUILT_IN = (
    Column(
        "f1_y",
        "F1(Y)",
        "higher",
        "How well the class is predicted (macro F1), which says nothing of the concepts. In a "
        "reference row it is the F1 of a linear probe on that row's scores.",
    ),
    Column(
        "auc_c",
        "AUC(C)",
        "higher",
        "The chance that an image with a concept scores above one without, averaged over concepts. "
        "0.5 is guessing; class-only shows how much needs no look at the concept.",
    ),
    Column(
        "ap_c",
        "AP(C)",
        "higher",
        "Mean average precision, which is harder on rare concepts. Its floor is random's.",
    ),
    Column(
        "within_class_auc",
        "Within-class AUC",
        "higher",
        "AUC among images of one class, where recognising the class is no help. 0.5 is guessing.",
    ),
    Column(
        "named_f1",
        "Named F1",
        "higher",
        "F1(Y) once all that the scores hold besides the concepts themselves is shuffled away. Far "
        "under F1(Y), the model predicts from things that its concepts don't name.",
    ),
    Column("accuracy_y", "Accuracy", "higher", "The share of images given the right class."),
    Column(
        "f1_c",
        "F1(C)",
        "higher",
        "Macro F1 of the concepts' answers: a choice in each group, else yes or no. Read it "
        "against class-only.",
    ),
    Column("auc_y", "AUC(Y)", "higher", "Each class's AUC against the rest, averaged."),
    Column("auc_positive", "AUC(positive)", "higher", "The positive class's AUC against the rest."),
    Column("sensitivity", "Sensitivity", "higher", "The share of positive images that it finds."),
    Column("specificity", "Specificity", "higher", "The share of the others that it clears."),
    Column(
        "ppv",
        "PPV",
        "higher",
        "The share of its positive calls that are right. It falls where the class is rarer.",
    ),
    Column("npv", "NPV", "higher", "The share of its negative calls that are right."),
    Column("nec", "NEC", None, "How many concepts the head gives a weight, for the mean class."),
    Column("anec_5", "ANEC-5", "higher", "The accuracy of a new head with five concepts a class."),
    Column("anec_avg", "ANEC-avg", "higher", "The same, averaged over 5, 10, ... 30 concepts."),
)


def summary_columns(models: Models) -> list[Column]:
    audits = [audit for seeds in models.values() for audit in seeds]
    metrics = [*REGISTERED, *(metric for audit in audits for metric in audit.metrics)]
    known = {column.key: column for column in _BUILT_IN}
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
        replace(_over_seeds([a.row for a in audits]), name=name) for name, audits in models.items()
    ]
    fullest = max(models, key=lambda name: len(models[name][0].concepts))
    shared, own = [], []
    for name in models:
        for kind, row in references_of(models[name]).items():
            if kind == BLACK_BOX:
                continue
            is_own = kind in FROM_MODEL_SCORES or _data_of(models[name]) != _data_of(
                models[fullest]
            )
            if is_own or not references_of(models[fullest]):
                title = f"{kind} ({name})" if len(models) > 1 else kind
                own.append(replace(row, name=title, reference_for=name))
            elif name == fullest:
                shared.append(row)
    order = list(ALL_MEANINGS)
    references = [*_black_boxes(models), *shared, *own]
    return rows + sorted(references, key=lambda row: order.index(row.name.split(" (")[0]))


def _black_boxes(models: Models) -> list[Row]:
    """One for all the models that share their features and rows."""
    owners: dict[object, str] = {}
    for name, audits in models.items():
        if BLACK_BOX in references_of(audits):
            owners.setdefault(tuple(a.provenance.get("black_box_hash") for a in audits), name)
    rows = {name: references_of(models[name])[BLACK_BOX] for name in owners.values()}
    if len(rows) == 1 and BLACK_BOX not in models:
        return list(rows.values())
    return [replace(r, name=f"{BLACK_BOX} ({n})", reference_for=n) for n, r in rows.items()]


def references_of(audits: Sequence[ModelAudit]) -> dict[str, Row]:
    kinds = [kind for kind in audits[0].references if all(kind in a.references for a in audits)]
    return {kind: _over_seeds([audit.references[kind] for audit in audits]) for kind in kinds}


def against_black_box(audits: Iterable[ModelAudit]) -> list[tuple[Row, Row]]:
    """Seed by seed. Empty for a user's own model, whose features are unknown."""
    return [(a.row, a.references[BLACK_BOX]) for a in audits if BLACK_BOX in a.references]


def difference(pairs: Iterable[tuple[Row, Row]], key: str) -> Difference:
    return paired_difference(
        [(a.results.get(key, NOT_ASKED_FOR), b.results.get(key, NOT_ASKED_FOR)) for a, b in pairs]
    )


def row_as_json(row: Row, columns: Sequence[Column]) -> dict[str, Any]:
    results = {c.key: row.results.get(c.key, NOT_ASKED_FOR) for c in columns}
    content: dict[str, Any] = {"name": row.name, "kind": row.kind}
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
    keys = ("labels_hash", "split_hash", "truth_hash", "audit_seed")
    return {(*(a.provenance[key] for key in keys), *sorted(a.concepts.index)) for a in audits}


def _over_seeds(rows: Sequence[Row]) -> Row:
    """Means. The spread over seeds takes the place of the intervals."""
    if len(rows) == 1:
        return rows[0]
    keys = dict.fromkeys(key for row in rows for key in row.results)
    per_seed = {key: [row.value(key) for row in rows] for key in keys}
    results = {key: mean_result(rows, key, "seeds") for key in keys}
    return replace(rows[0], results=results, intervals={}, per_seed=per_seed)


def mean_result(rows: Sequence[Row], key: str, what: str) -> Result:
    """Over the rows that define it, which are of `what`: seeds or folds."""
    found = [row.results[key] for row in rows if key in row.results]
    defined = [result for result in found if not np.isnan(result.value)]
    if not defined:
        return found[0] if found[0] is NOT_ASKED_FOR else Result(np.nan, 0, found[0].note)
    details = {
        name: float(np.mean([result.details.get(name, np.nan) for result in defined]))
        for name in defined[0].details
    }
    partly = f"is defined for {len(defined)} of {len(rows)} {what}"
    return Result(
        float(np.mean([result.value for result in defined])),
        min(result.n for result in defined),
        partly if len(defined) < len(rows) else None,
        details=details,
    )
