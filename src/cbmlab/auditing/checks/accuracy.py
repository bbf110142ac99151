"""How well each score ranks its concept: AUC, average precision, and F1(C)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.checks import readers
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, caution, problem
from cbmlab.auditing.measuring import NO_LABELS, NOT_FOR_VECTORS, obstacle
from cbmlab.auditing.records import CheckResult, Column, ModelAudit
from cbmlab.auditing.references import ScoreSet, class_only
from cbmlab.auditing.verdicts import RELIABLE_FROM
from cbmlab.data.cases import one_of_each
from cbmlab.data.levels import sides_of
from cbmlab.metrics.auc import Ranking, mean_auc
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE, Result, mean_of_defined, undefined
from cbmlab.metrics.concordance import CONCORDANCES
from cbmlab.metrics.f1_c import concept_f1
from cbmlab.metrics.intervals import auc_interval, bootstrap_interval
from cbmlab.solvers.runtime import in_threads

_INVERTED_BELOW = 0.4
_NEEDS_YES_NO = "takes only yes/no concepts"


def run(given: CheckInput) -> CheckResult:
    model = given.model
    rankings = rank_concepts(model)
    columns = _columns(given, rankings)
    has_folds = model.sample.folds is not None and model.paired.ndim == 2
    beside = columns.join(_beside_readers(given))
    findings = [found for row in beside.itertuples() if (found := _finding(row, has_folds))]
    return replace(ranking_figures(model, rankings), columns=columns, findings=findings)


def may_be_accurate(given: CheckInput) -> pd.Series:
    concepts = given.columns_of(run).join(_beside_readers(given))
    may_pass = (concepts["auc_high"] >= RELIABLE_FROM) | concepts["may_match_reader"]
    return has_enough_labels(concepts) & may_pass


def _beside_readers(given: CheckInput) -> pd.DataFrame:
    found = given.result_of(readers.run).columns
    found = given.by_concept() if found is None else found
    own, high, theirs = found.reindex(
        columns=["spearman", "spearman_high", "reader_spearman"]
    ).T.to_numpy()
    return given.by_concept(matches_reader=own >= theirs, may_match_reader=high >= theirs)


def has_enough_labels(concepts: pd.DataFrame) -> pd.Series:
    return concepts[["positives", "negatives"]].min(axis=1) >= LEAST_OF_EACH_VALUE


def rank_concepts(score_set: ScoreSet, with_resamples: bool = True) -> list[Ranking]:
    sample = score_set.sample
    truth = score_set.truth[sample.test].T.copy()
    classes = sample.strata[sample.test]
    if score_set.paired.ndim == 3 or obstacle(sample):
        return [
            Ranking(int((own == 1).sum()), int((own == 0).sum())) for own in sides_of(truth.T).T
        ]
    scores = score_set.paired[sample.test].T.copy()
    draws = sample.draws if with_resamples else np.ones((len(classes), 1), dtype=np.uint8)
    folds = sample.folds
    measures = [CONCORDANCES[kind.name].overall for kind in score_set.kinds]

    def ranked(concept: int) -> Ranking:
        return measures[concept](scores[concept], truth[concept], classes, draws, folds)

    return list(in_threads(ranked, range(len(truth))))


def ranking_figures(score_set: ScoreSet, rankings: Sequence[Ranking]) -> CheckResult:
    defined = [ranking for ranking in rankings if not np.isnan(ranking.auc)]
    if not defined:
        reason = "needs a concept with both true values among the test rows"
        reason = obstacle(score_set.sample) or (
            NOT_FOR_VECTORS if score_set.paired.ndim == 3 else reason
        )
        return CheckResult(figures={column.key: undefined(reason) for column in _FIGURES})
    n = int(score_set.sample.labelled_test.sum())
    auc, resampled = mean_auc(defined)
    pairs = sum(ranking.class_pairs for ranking in defined)
    judged = [r.auc for r in defined if min(r.positives, r.negatives) >= LEAST_OF_EACH_VALUE]
    details = {"auc_c_judged": float(np.mean(judged)) if judged else np.nan}
    within = undefined("needs a concept that varies within a class")
    if not score_set.sample.table.has_labels:
        within = undefined(NO_LABELS)
    elif pairs:
        within = Result(sum(ranking.class_wins for ranking in defined) / pairs, n)
    precision = mean_of_defined(np.array([ranking.average_precision for ranking in defined]))
    results = {
        "auc_c": Result(auc, n, details=details, resamples=resampled),
        "ap_c": undefined(_NEEDS_YES_NO) if np.isnan(precision) else Result(precision, n),
        "within_class_auc": within,
        "f1_c": _concept_f1(score_set),
    }
    return CheckResult(figures=results, intervals={"auc_c": bootstrap_interval(auc, resampled)})


def _concept_f1(score_set: ScoreSet) -> Result:
    table, test = score_set.sample.table, score_set.sample.test
    groups = dict(zip(table.truth_names, table.groups or (), strict=False))
    own = [groups.get(name) for name in score_set.names]
    if score_set.is_ordered.all():
        return undefined(_NEEDS_YES_NO)
    truth = np.where(score_set.is_ordered, np.nan, score_set.truth[test])
    return concept_f1(score_set.paired[test], truth, own, score_set.scale)


def _columns(given: CheckInput, rankings: Sequence[Ranking]) -> pd.DataFrame:
    model = given.model
    sample = model.sample
    table = given.by_concept(
        positives=[ranking.positives for ranking in rankings],
        negatives=[ranking.negatives for ranking in rankings],
        auc=[ranking.auc for ranking in rankings],
    )
    sides = sides_of(np.where(sample.test[:, None], model.truth, np.nan))
    intervals = []
    for ranking, truth in zip(rankings, sides.T, strict=True):
        positives = min(ranking.positives, sample.count(sample.test & (truth == 1)))
        negatives = min(ranking.negatives, sample.count(sample.test & (truth == 0)))
        intervals.append(
            auc_interval(ranking, positives / sample.inflation, negatives / sample.inflation)
        )
    table[["auc_low", "auc_high"]] = intervals
    if sample.table.copies is not None:
        known = sides[one_of_each(sample.test, sample.table.copies)]
        for column, value in (("positives", 1), ("negatives", 0)):
            table[column] = np.minimum(table[column], (known == value).sum(axis=0))
    table["class_only_auc"] = _class_only_aucs(model)
    table["ap"] = [ranking.average_precision for ranking in rankings]
    return table


def _class_only_aucs(model: ScoreSet) -> list[float] | float:
    if not model.sample.table.has_labels:
        return np.nan
    return [ranking.auc for ranking in rank_concepts(class_only(model), with_resamples=False)]


def _finding(concept: Any, has_folds: bool) -> Finding | None:
    """None for a concept that is accurate."""
    name = [concept.Index]
    if min(concept.positives, concept.negatives) < LEAST_OF_EACH_VALUE:
        return caution("too_few_labels", name, needed=LEAST_OF_EACH_VALUE)
    if np.isnan(concept.auc):
        return caution("no_fold_has_both" if has_folds else "vector_score", name)
    if concept.auc >= RELIABLE_FROM or (concept.matches_reader and concept.auc_low > 0.5):
        return None
    if concept.auc < _INVERTED_BELOW and concept.auc_high < 0.5:
        code = "runs_backwards"
    elif concept.auc_high >= RELIABLE_FROM:
        return caution("auc_inconclusive", name, auc=concept.auc, bar=RELIABLE_FROM)
    elif concept.may_match_reader:
        return caution("may_match_reader", name)
    elif concept.auc_low <= 0.5 or concept.auc < 0.5:
        code = "auc_at_chance"
    else:
        code = "auc_too_low"
    return problem(code, name, auc=concept.auc, bar=RELIABLE_FROM)


def _method(audit: ModelAudit) -> str | None:
    if not audit.has_verdicts:
        return None
    return (
        "Each concept got one verdict: the first failure that the following tests showed, or else "
        "the first other verdict that applied. With fewer than "
        f"{LEAST_OF_EACH_VALUE} positives or negatives it had 'too few labels', and its scores "
        f"were not judged. It failed if the 95% interval of its AUC lay under {RELIABLE_FROM}, as "
        f"'inverted' where the AUC was under {_INVERTED_BELOW} with an interval under 0.5, and "
        "otherwise as 'unreliable'."
        + _OF_AMOUNTS * ("spearman" in audit.concepts)
        + " Concept scores were compared only within a fold." * bool(audit.design.folds)
    )


_OF_AMOUNTS = (
    " For a grade or a number, the AUC was the concordance index, and its positives and negatives "
    "were its higher and lower values."
)
_SENTENCES = {
    "too_few_labels": "The test images include {positives:,} with it and {negatives:,} without. "
    "A verdict needs {needed} of each.",
    "no_fold_has_both": "No fold has images both with it and without. Use fewer folds.",
    "vector_score": "A vector has no AUC. Give probabilities as scores, and these as embeddings.",
    "runs_backwards": "It runs backwards: images without it score higher (AUC {auc:.2f}).",
    "auc_inconclusive": "Its AUC, {auc:under {bar}}, is under the {bar} that is needed, but more "
    "test images could show anything from {auc_low:.2f} to {auc_high:.2f}.",
    "may_match_reader": "Its rank correlation with the readers is {spearman:.2f}, and theirs with "
    "each other {reader_spearman:.2f}. More test images could show it to be as good.",
    "auc_at_chance": "It is no better than chance (AUC {auc:under {bar}}, where 0.5 is guessing).",
    "auc_too_low": "It ranks too many images wrongly (AUC {auc:under {bar}}, where {bar} is "
    "needed).",
}
_FIGURES = (
    Column(
        "auc_c",
        "AUC(C)",
        "higher",
        "The chance that an image with a concept scores above one without, averaged over concepts. "
        "0.5 is guessing; class-only shows how much needs no look at the concept. For a grade or "
        "a number it is the concordance index.",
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
        "f1_c",
        "F1(C)",
        "higher",
        "Macro F1 of the concepts' answers: a choice in each group, else yes or no. Read it "
        "against class-only.",
    ),
)
CHECK = Check(run, _SENTENCES, _FIGURES, method=_method)
