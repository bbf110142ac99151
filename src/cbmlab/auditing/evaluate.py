"""The audit of one score table: the model's row, its reference rows and its concepts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.auditing import measuring
from cbmlab.auditing.cautions import data_cautions
from cbmlab.auditing.folds import (
    fold_names,
    mean_frame,
    mean_gaps,
    mean_head,
    tables_of_folds,
    with_folds,
)
from cbmlab.auditing.heads import HEAD_FIGURES, evaluate_head, top_weights
from cbmlab.auditing.labels import evaluate_labels
from cbmlab.auditing.mistakes import worst_mistakes
from cbmlab.auditing.null_tests import with_null_tests
from cbmlab.auditing.pace import audit_progress
from cbmlab.auditing.records import NOT_ASKED_FOR, ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX, MEANINGS, ScoreSet, reference_sets
from cbmlab.auditing.rows import AuditRows, choose_rows, held_out_rows, val_rows_judge
from cbmlab.auditing.subgroups import subgroup_table
from cbmlab.auditing.verdicts import concept_table
from cbmlab.auditing.weights import contrary_notes, influence
from cbmlab.data import arrays
from cbmlab.data.cases import check_folds_keep_cases
from cbmlab.data.dataset import content_hash
from cbmlab.data.score_tables import DISCOVERED, THRESHOLD, BlackBox, ScoreTable
from cbmlab.errors import InputError
from cbmlab.metrics.auc import Ranking
from cbmlab.metrics.base import Metric, Result, undefined
from cbmlab.metrics.dci_score import DCI
from cbmlab.metrics.leak_score import Leak
from cbmlab.metrics.matching import Matching, match
from cbmlab.metrics.outliers import describe_outliers, tame_outliers
from cbmlab.metrics.registry import DEFAULT, check_affordable
from cbmlab.metrics.reuse import shared_work
from cbmlab.names import name_key


def evaluate(
    given: ScoreTable,
    metrics: Sequence[Metric],
    references: bool,
    seed: int,
    with_curves: bool = True,
) -> ModelAudit:
    """`with_curves` adds the head's sparsity path and interventions, which take the longest."""
    if given.folds is None:
        return _evaluate_rows(given, metrics, references, seed, with_curves)
    check_folds_keep_cases(given.folds, given.cases)
    if not given.is_paired:
        needs_matching(given, metrics)  # which names what doesn't pair up
        raise InputError(
            "Folds cannot be pooled unless each score stands for the same concept in all of them. "
            "Name the scores as the true concepts are named, or audit each fold apart."
        )
    with shared_work():
        folds = [
            _evaluate_rows(table, metrics, references, seed, with_curves)
            for table in tables_of_folds(given)
        ]
        return _evaluate_rows(given, metrics, references, seed, with_curves, folds)


def _evaluate_rows(
    given: ScoreTable,
    metrics: Sequence[Metric],
    references: bool,
    seed: int,
    with_curves: bool,
    folds: Sequence[ModelAudit] = (),
) -> ModelAudit:
    """Given the audits of its `folds`, the table is pooled, and those supply all that is fitted."""
    check_affordable(metrics, given.truth)
    table, outliers = _tamed(_sorted_by_name(given))
    sample = choose_rows(table, seed)
    own_metrics = () if folds else metrics
    model = ScoreSet(
        table.scores,
        table.truth,
        table.truth_names,
        table.scale,
        sample,
        embeddings=table.embeddings,
    )
    matching, spare = None, None
    if needs_matching(given, own_metrics):
        matching = match(table.scores, table.truth, sample.fit)
        model = _matched(model, matching)
        spare = np.delete(table.scores, matching.scores, axis=1)

    labels = evaluate_labels(sample, table.predictions, table.probabilities)
    has_references = references and not measuring.obstacle(sample)
    others = {}
    row_count = 1 + len(MEANINGS) * has_references
    with shared_work(), audit_progress(sample, own_metrics, row_count) as measure:
        rankings = measuring.rank_concepts(model)
        row = _row("model", model, rankings, measure(model))
        for name, score_set in reference_sets(model, spare) if has_references else ():
            others[name] = _reference_row(name, score_set, measure(score_set), labels.results)
    if references and table.black_box is not None:
        others[BLACK_BOX] = _black_box_row(sample, table.black_box, row)
    subgroups = subgroup_table(model, sample)
    by_name = _described(concept_table(model, rankings, subgroups), sample, matching)
    concepts = by_name.loc[[name for name in given.truth_names if name in by_name.index]]
    head = (
        mean_head(folds, top_weights(table))
        if folds
        else evaluate_head(sample, matching, with_curves)
    )
    row = replace(
        row,
        results={**labels.results, **head.results, **row.results},
        intervals={**labels.intervals, **row.intervals},
        backbone=table.backbone,
        label_aware=table.label_aware,
    )
    if folds:
        row, others = _with_fold_means(row, others, folds)
    purity = with_null_tests(row.results, model, any_leaky=(by_name["verdict"] == "leaky").any())
    return ModelAudit(
        row=replace(row, results={**row.results, **purity}),
        references=others,
        metrics=tuple(metrics),
        concepts=concepts,
        classes=labels.classes,
        head=head,
        mistakes=worst_mistakes(model),
        cautions=(*outliers, *data_cautions(model, sample, by_name)),
        gaps=mean_gaps(folds) if folds else _gaps(row, others.get("leak-free"), model.names),
        importance=_importance(row, table, given, concepts, folds),
        provenance=_provenance(sample),
        subgroups=subgroups,
        roc=labels.roc,
        reliability=labels.reliability,
    )


def _with_fold_means(
    row: Row, references: Mapping[str, Row], folds: Sequence[ModelAudit]
) -> tuple[Row, dict[str, Row]]:
    fitted = {"named_f1", *HEAD_FIGURES, *(metric.key for metric in folds[0].metrics)}
    joined = dict(references)
    for name, reference in references.items():
        if each := [fold.references[name] for fold in folds if name in fold.references]:
            averaged = () if name == BLACK_BOX else {*fitted, "f1_y"}
            joined[name] = with_folds(reference, each, averaged)
    return with_folds(row, [fold.row for fold in folds], fitted), joined


def needs_matching(table: ScoreTable, metrics: Sequence[Metric]) -> bool:
    """Whether concepts must be matched to scores by the data. If names should do it, they must."""
    asked = any(metric.compute is match for metric in metrics)
    asked = asked or (table.is_marked(DISCOVERED) and not table.is_paired)
    if table.is_paired and not asked:
        return False
    k = len(table.names)
    k_true = len(table.truth_names)
    if asked or (k != k_true and metrics and not any(metric.needs_pairs for metric in metrics)):
        if table.scores.ndim == 3 or table.embeddings is not None:
            raise InputError("Matching scores to concepts needs one number for each, not a vector.")
        return True
    try:
        arrays.order_by_name(table.names, table.truth_names, "truth")
    except InputError as error:
        sizes = f"There are {k} scores and {k_true} true concepts. " if k != k_true else ""
        raise InputError(
            f"{sizes}{error} If the scores aren't meant to pair up by name, ask for the metrics "
            "'dis' and 'matching'."
        ) from None
    return False


def _sorted_by_name(table: ScoreTable) -> ScoreTable:
    """Ties and random draws go by position, which must not depend on the user's column order."""
    scores, truths = (
        sorted(range(len(names)), key=[name_key(name) for name in names].__getitem__)
        for names in (table.names, table.truth_names)
    )
    return replace(
        table,
        scores=table.scores.take(scores, axis=1),
        names=tuple(table.names[column] for column in scores),
        weights=None if table.weights is None else table.weights[:, scores],
        head=table.head and table.head.reordered(scores),
        embeddings=None if table.embeddings is None else table.embeddings[:, scores],
        truth=table.truth.take(truths, axis=1),
        truth_names=tuple(table.truth_names[column] for column in truths),
        groups=table.groups and tuple(table.groups[column] for column in truths),
    )


def _tamed(table: ScoreTable) -> tuple[ScoreTable, list[str]]:
    """Without wild scores or embeddings, and with a caution if there were any."""
    cautions = []
    for part in ("scores", "embeddings"):
        if (values := getattr(table, part)) is not None:
            tamed, wild = _tamed_in_each_fold(values, table.folds)
            if wild.any():
                cautions.append(describe_outliers(values, wild, table.ids))
                table = replace(table, **{part: tamed})  # type: ignore[arg-type]
    return table, cautions


def _tamed_in_each_fold(
    values: np.ndarray, folds: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    if folds is None:
        return tame_outliers(values)
    tamed = values.copy()
    wild = np.zeros(values.shape, dtype=bool)
    for rows in (folds == name for name in pd.unique(folds)):
        tamed[rows], wild[rows] = tame_outliers(values[rows])
    return tamed, wild


def _matched(model: ScoreSet, matching: Matching) -> ScoreSet:
    return ScoreSet(
        paired=matching.aligned(model.paired, model.scale),
        truth=model.truth[:, matching.concepts],
        names=tuple(model.names[column] for column in matching.concepts),
        scale=model.scale,
        sample=model.sample.scored_only(),
        unpaired=model.paired,
        whole_sample=model.sample,
    )


def _row(
    name: str, score_set: ScoreSet, rankings: Sequence[Ranking], measured: Mapping[str, Result]
) -> Row:
    results, intervals = measuring.ranking_figures(score_set, rankings)
    results |= dict.fromkeys(DEFAULT, NOT_ASKED_FOR)
    results |= measured
    return Row(name, "model", results, intervals, score_set.scale)


def _reference_row(
    name: str, score_set: ScoreSet, measured: Mapping[str, Result], of_model: Mapping[str, Result]
) -> Row:
    """A reference has no head, so its F1 is that of LEAK's probe on all of its concepts."""
    row = _row(name, score_set, measuring.rank_concepts(score_set), measured)
    leak = row.results["leak"]
    labels = dict.fromkeys([*of_model, "named_f1"], undefined(measuring.NO_HEAD))
    if "probe_f1" in leak.details and of_model["f1_y"].note is None:
        labels["f1_y"] = Result(leak.details["probe_f1"], leak.n)
    return replace(row, kind="reference", results={**labels, **row.results})


def _black_box_row(sample: AuditRows, black_box: BlackBox, of_model: Row) -> Row:
    labels = evaluate_labels(sample, black_box.predictions, black_box.probabilities)
    lacking = dict.fromkeys([*of_model.results, "named_f1"], undefined("needs concepts"))
    results = lacking | labels.results
    return Row(BLACK_BOX, "reference", results, labels.intervals, "logits", sample.table.backbone)


def _described(
    concepts: pd.DataFrame, sample: AuditRows, matching: Matching | None
) -> pd.DataFrame:
    """Add each concept's group, its part in the head, and the score that it was given."""
    table = sample.table
    every = np.arange(len(table.names))
    scores, truths = (every, every) if matching is None else (matching.scores, matching.concepts)
    concepts.insert(0, "group", [table.groups[j] if table.groups else None for j in truths])
    weights = np.nan if table.weights is None else np.abs(table.weights).max(axis=0)[scores]
    concepts.insert(len(concepts.columns) - 2, "weight", weights)
    concepts.insert(len(concepts.columns) - 2, "influence", influence(table)[scores])
    for column, values in contrary_notes(sample).items():
        concepts.insert(len(concepts.columns) - 2, column, values.iloc[scores].to_numpy())
    if matching is not None:
        concepts.insert(1, "matched_score", [table.names[column] for column in scores])
        concepts.insert(2, "matched_sign", matching.signs)
    return concepts


def _gaps(row: Row, honest: Row | None, names: Sequence[str]) -> pd.DataFrame | None:
    leak = row.results["leak"]
    if not isinstance(leak, Leak) or not len(leak.gaps):
        return None
    gaps = pd.DataFrame({"model": leak.gaps}, [names[column] for column in leak.order])
    if honest is not None and isinstance(reference := honest.results["leak"], Leak):
        gaps["leak-free"] = pd.Series(reference.gaps).reindex(range(len(gaps))).to_numpy()
    return gaps


def _importance(
    row: Row,
    table: ScoreTable,
    given: ScoreTable,
    concepts: pd.DataFrame,
    folds: Sequence[ModelAudit],
) -> pd.DataFrame | None:
    """In the user's order, but for matched scores, which come first and so form a diagonal."""
    if folds:  # discovered units are other units in each fold
        each = [fold.importance for fold in folds]
        return mean_frame(each[:1] if table.is_marked(DISCOVERED) else each)
    dci = row.results["dis"]
    if not isinstance(dci, DCI) or np.isnan(dci.importance).all():
        return None
    scores = dict.fromkeys([*concepts.get("matched_score", ()), *given.names])
    truths = dict.fromkeys([*concepts.index, *given.truth_names])
    importance = pd.DataFrame(dci.importance, list(table.names), list(table.truth_names))
    return importance.loc[list(scores), list(truths)]


def _usual_threshold(sample: AuditRows) -> float | None:
    """Each fold has its own."""
    if not sample.table.is_marked(THRESHOLD):
        return None
    return float(pd.to_numeric(pd.Series(sample.table.meta[THRESHOLD]), errors="coerce").median())


def _provenance(sample: AuditRows) -> dict[str, object]:
    table = sample.table
    judges = "val" if val_rows_judge(table) else "test"
    others = "train rows" if val_rows_judge(table) else "train and val rows"
    fitted_on = f"70% of the {judges} rows" if sample.fits_on_test_rows else others
    if table.folds is not None:
        fitted_on = "each fold's training rows" if table.fold_tables else "70% of each fold's rows"
    black_box = table.black_box
    return {
        "audit_seed": sample.seed,
        "scores": len(table.names),
        "embeddings": table.embeddings is not None or table.scores.ndim == 3,
        "has_labels": table.has_labels,
        "concepts": len(table.truth_names),
        "dropped": table.dropped,
        "rows": len(table.labels),
        "labelled_rows": int((~np.isnan(table.truth)).any(axis=1).sum()),
        "test_rows": int(sample.test.sum()),
        "unjudged_rows": int((held_out_rows(table) & ~sample.test).sum()),
        "has_copies": table.copies is not None,
        "judged_on": judges,
        "has_split": table.split is not None or table.folds is not None,
        "folds": fold_names(table),
        "subjects": None if table.cases is None else sample.count(sample.test),
        "positive": table.positive,
        "threshold": _usual_threshold(sample),
        "leak_fitted_on": fitted_on,
        "labels_hash": content_hash(sample.classes),
        "split_hash": content_hash(table.split if table.folds is None else table.folds),
        "black_box_hash": black_box and content_hash(black_box.probabilities.to_numpy()),
        "truth_hash": content_hash(table.truth),
        "scores_hash": content_hash(table.scores),
    }
