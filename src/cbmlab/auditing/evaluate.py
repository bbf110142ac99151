"""The audit of one score table: every check, then the verdicts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.checks.locality import as_check_result
from cbmlab.auditing.checks.registry import CHECKS, worded
from cbmlab.auditing.design import design_of
from cbmlab.auditing.findings import Finding, caution
from cbmlab.auditing.folds import tables_of_folds, with_folds
from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.auditing.mistakes import with_mistakes
from cbmlab.auditing.records import CheckResult, ModelAudit, Row
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import choose_rows
from cbmlab.auditing.verdicts import decide
from cbmlab.auditing.wording.retelling import retelling
from cbmlab.data import arrays
from cbmlab.data.cases import check_folds_keep_cases
from cbmlab.data.levels import is_yes_no
from cbmlab.data.score_tables import DISCOVERED, ScoreTable
from cbmlab.errors import InputError
from cbmlab.metrics.base import Metric
from cbmlab.metrics.outliers import describe_outliers, tame_outliers
from cbmlab.metrics.published.matching import match
from cbmlab.metrics.registry import check_affordable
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
    check_affordable(metrics, given.truth)

    def audited(table: ScoreTable, folds: Sequence[ModelAudit] = ()) -> ModelAudit:
        tamed, outliers = _tamed(_sorted_by_name(table))
        paired = _paired(tamed, seed, needs_matching(table, () if folds else metrics))
        asked = replace(
            paired,
            metrics=metrics,
            with_references=references,
            with_curves=with_curves,
            folds=folds,
            is_whole=table is given,
        )
        audit = run_checks(asked, CHECKS).including(CheckResult(findings=outliers))
        audit = _in_given_order(audit, table)
        return with_mistakes(audit, paired.model) if asked.is_whole else audit

    if given.folds is None:
        with shared_work():
            return audited(given)
    check_folds_keep_cases(given.folds, given.cases)
    if not given.is_paired:
        needs_matching(given, metrics)  # which names what doesn't pair up
        raise InputError(
            "Folds cannot be pooled unless each score stands for the same concept in all of them. "
            "Name the scores as the true concepts are named, or audit each fold apart."
        )
    with shared_work():
        folds = [audited(table) for table in tables_of_folds(given)]
        pooled = audited(given, folds)
    row = with_folds(pooled.row, [fold.row for fold in folds])
    by_fold = pd.DataFrame(row.per_fold, pd.Index(pooled.design.folds, name="fold"))
    return replace(pooled, row=row, tables={**pooled.tables, "folds": by_fold})


def run_checks(given: CheckInput, checks: Iterable[Check]) -> ModelAudit:
    table = given.sample.table
    groups = dict(zip(table.truth_names, table.groups or (), strict=False))
    concepts = given.by_concept(group=[groups.get(name) for name in given.model.names])
    if given.matching is not None:
        concepts["matched_score"] = [table.names[column] for column in given.matching.scores]
        concepts["matched_sign"] = given.matching.signs
    row = Row("model", "model", {}, {}, table.scale, table.backbone, table.label_aware)
    audit = ModelAudit(row, design_of(given.sample), given.metrics, {"concepts": concepts})
    for check in checks:
        if check.run is not None:
            audit = audit.including(given.result_of(check.run))
    return _with_verdicts(audit)


def with_locality(audit: ModelAudit, test: LocalityResult | None, with_images: bool) -> ModelAudit:
    if test is None:
        return audit
    joined = _with_verdicts(audit.including(as_check_result(test, "edit_matrix" in audit.tables)))
    return replace(joined, locality=test if with_images else replace(test, images={}))


def _with_verdicts(audit: ModelAudit) -> ModelAudit:
    """A reason's sentence may use any column of its concept."""
    columns = audit.concepts.to_dict("index")
    decided = {
        name: (verdict, retelling(audit.design.noun, columns)(worded(ground, **columns[name])))
        for name, (verdict, ground) in decide(audit.findings).items()
    }
    # An earlier version stored the verdicts without their grounds.
    stored = zip(audit.column("verdict"), audit.column("reason"), strict=True)
    pairs = list(map(decided.get, audit.concepts.index, stored))
    concepts = audit.concepts.assign(verdict=[p[0] for p in pairs], reason=[p[1] for p in pairs])
    return replace(audit, tables={**audit.tables, "concepts": concepts})


def needs_matching(table: ScoreTable, metrics: Sequence[Metric]) -> bool:
    """Whether concepts must be matched to scores by the data. If names should do it, they must."""
    asked = any(metric.compute is match for metric in metrics)
    asked = asked or (table.is_marked(DISCOVERED) and not table.is_paired)
    if table.is_paired and not asked:
        return False
    k = len(table.names)
    k_true = len(table.truth_names)
    if asked or (k != k_true and metrics and not any(metric.needs_pairs for metric in metrics)):
        if not is_yes_no(table.truth).all():
            raise InputError("Matching scores to concepts takes only yes and no. Name the scores.")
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
        ratings=None if table.ratings is None else table.ratings[..., truths],
        groups=table.groups and tuple(table.groups[column] for column in truths),
    )


def _in_given_order(audit: ModelAudit, given: ScoreTable) -> ModelAudit:
    """Undoes the sorting. In DIS's matrix, matched scores come first, and so form a diagonal."""
    concepts = audit.concepts.loc[[n for n in given.truth_names if n in audit.concepts.index]]
    tables = {**audit.tables, "concepts": concepts}
    if "importance" in tables and given.folds is None:
        scores = dict.fromkeys([*concepts.get("matched_score", ()), *given.names])
        truths = dict.fromkeys([*concepts.index, *given.truth_names])
        tables["importance"] = tables["importance"].loc[list(scores), list(truths)]
    if "edit_matrix" in tables:
        places = {name: place for place, name in enumerate(concepts.index)}
        in_order = tables["edit_matrix"].sort_values(
            ["edited", "moved"], key=lambda c: c.map(places)
        )
        tables["edit_matrix"] = in_order
    return replace(audit, tables=tables)


def _tamed(table: ScoreTable) -> tuple[ScoreTable, list[Finding]]:
    """Without wild scores or embeddings, and with a caution if there were any."""
    cautions = []
    for part in ("scores", "embeddings"):
        if (values := getattr(table, part)) is not None:
            tamed, wild = _tamed_in_each_fold(values, table.folds)
            if wild.any():
                text = describe_outliers(values, wild, table.ids)
                cautions.append(caution("wild_scores", text=text))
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


def _paired(table: ScoreTable, seed: int, by_matching: bool) -> CheckInput:
    """Each score beside its true concept: by name, or by a matching on the fit rows."""
    sample = choose_rows(table, seed)
    model = ScoreSet(table.scores, table.truth, table.truth_names, table.scale, sample)
    if not by_matching:
        return CheckInput(replace(model, embeddings=table.embeddings), sample)
    matching = match(table.scores, table.truth, sample.fit)
    matched = replace(
        model,
        paired=matching.aligned(table.scores, table.scale),
        truth=table.truth[:, matching.concepts],
        names=tuple(table.truth_names[column] for column in matching.concepts),
        sample=sample.scored_only(),
        unpaired=table.scores,
        whole_sample=sample,
    )
    return CheckInput(matched, sample, matching)
