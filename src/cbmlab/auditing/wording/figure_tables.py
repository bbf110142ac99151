"""The tables of an audit's figures, and the notes under them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cbmlab.auditing.design import Design
from cbmlab.auditing.heads import HEAD_FIGURES
from cbmlab.auditing.records import Column, Row
from cbmlab.auditing.references import BLACK_BOX, FROM_MODEL_SCORES
from cbmlab.auditing.wording import comparison
from cbmlab.errors import counted
from cbmlab.report.tables import Cell, Table, figure

_UNPUBLISHED = ("ap_c", "named_f1", "ppv", "npv", *HEAD_FIGURES)
_IN_A_CAPTION = {
    BLACK_BOX: "The black box is a linear probe on the same features.",
    "perfect": "Perfect is the true concepts themselves.",
    "class-only": "Class-only gives each concept its usual value in the true class.",
}
_SHOWN_FIRST = (
    "f1_y",
    "mae_y",
    "named_f1",
    "accuracy_y",
    "auc_y",
    "auc_c",
    "within_class_auc",
    "spearman",
    "f1_c",
    "follows",
    "spills",
    "locality",
)


def figures_table(rows: Sequence[Row], columns: Sequence[Column], models: Sequence[Row]) -> Table:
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
    ends = row.intervals.get(column.key, ())
    result = row.results.get(column.key)
    return Cell(
        f"{text}\N{DAGGER}" if comparison.is_unearned(row, column) else text,
        rank=1 if row.is_model and comparison.place(row, models, column) == 1 else None,
        interval="\N{EN DASH}".join(map(figure, ends)),
        note=f"{column.label} {result.note}" if result and result.note else "",
    )


def shared_first(by_model: Mapping[str, Iterator[str]]) -> list[str]:
    """Those that hold for all the models come first."""
    each = {name: list(notes) for name, notes in by_model.items()}
    shared = set.intersection(*map(set, each.values()))
    return sorted(comparison.once_each(each), key=lambda note: note not in shared)


def notes_of(row: Row, design: Design, columns: Sequence[Column]) -> Iterator[str]:
    """What a model's figures were measured on, and why any is missing."""
    backbone = f", on {row.backbone}" if row.backbone else ""
    truth = f", for {counted(design.concepts, 'true concept')}" if design.labelled_rows else ""
    yield f"{counted(design.scores, 'score')}, as {row.scale}{truth}{backbone}."
    if design.folds:
        yield (
            f"Each of the {design.test_rows:,} rows is judged once, in one of {len(design.folds)} "
            "folds. Figures that fit a probe or rerun the head are means over the folds."
        )
    else:
        yield f"Figures are for the {design.test_rows:,} {design.judged_on} rows."
    if (seeds := max(map(len, row.per_seed.values()), default=1)) > 1:
        yield f"Mean ± standard deviation over {seeds} seeds; the rest shows the first."
    if not design.has_split:
        yield "There is no split: if the model trained on some rows, they flatter it."
    yield from _remarks(row)
    yield from _why_missing(row, columns)


def paper_notes(row: Row, design: Design, columns: Sequence[Column]) -> Iterator[str]:
    if row.results["leak"].n:
        yield f"LEAK's probes were fitted on {design.leak_fitted_on}."
    if any(comparison.is_unearned(row, column) for column in columns):
        yield f"\N{DAGGER} {comparison.UNEARNED_LEAK}"
    yield from _why_missing(row, columns)


def _why_missing(row: Row, columns: Sequence[Column]) -> Iterator[str]:
    reasons: dict[str, list[str]] = {}
    for column in columns:
        if column.key in row.results and (reason := row.results[column.key].note):
            reasons.setdefault(reason, []).append(column.label)
    yield from (f"{', '.join(labels)}: {reason}." for reason, labels in reasons.items())


def _remarks(row: Row) -> Iterator[str]:
    """On figures that were measured in another way than a reader would assume."""
    details = {name: value for r in row.results.values() for name, value in r.details.items()}
    if details.get("named_by_probe"):
        yield "Named F1 is that of a logistic probe, since the model's own head was not given."
    if left_out := details.get("f1_c_left_out"):
        yield (
            f"F1(C) leaves out {counted(round(left_out), 'yes/no concept')}, since {row.scale} "
            "have no threshold."
        )


def shown_at(column: Column) -> int:
    """The label's figures, then the concepts', then the rest."""
    return _SHOWN_FIRST.index(column.key) if column.key in _SHOWN_FIRST else len(_SHOWN_FIRST)


def with_any(rows: Sequence[Row], columns: Sequence[Column]) -> list[Row]:
    """The models, and the references that have one of these figures."""
    return [r for r in rows if r.is_model or any(not np.isnan(r.value(c.key)) for c in columns)]


def publishable(
    rows: Sequence[Row], columns: Sequence[Column], models: Sequence[Row], design: Design
) -> Table:
    own = [c for c in columns if any(not np.isnan(row.value(c.key)) for row in models)]
    own = sorted((c for c in own if c.key not in _UNPUBLISHED), key=shown_at)
    kept = with_any([row for row in rows if row.kind not in FROM_MODEL_SCORES], own)
    table = figures_table(kept, own, models)
    how = f"by {len(design.folds)}-fold cross-validation" if design.folds else "held out"
    caption = f"Results on {design.test_rows:,} images, {how}. Ranges are 95% intervals"
    caption += ", and ± is the standard deviation over seeds." if models[0].per_seed else "."
    caption += " The best model is in bold." * (len(models) > 1)
    caption += "".join(f" {text}" for kind, text in _IN_A_CAPTION.items() if _has(kept, kind))
    if any(comparison.is_unearned(row, column) for row in models for column in own):
        caption += f" \N{DAGGER} {comparison.UNEARNED_LEAK}"
    return replace(table, caption=caption)


def _has(rows: Sequence[Row], kind: str) -> bool:
    return any(row.kind == kind for row in rows)
