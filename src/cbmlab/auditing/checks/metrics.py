"""The metrics that were asked for, such as LEAK, and the reference rows to read them against."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.auditing.checks import accuracy, ceiling, labels, readers
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, note
from cbmlab.auditing.folds import fold_means, mean_table, tables_named, with_folds
from cbmlab.auditing.heads import HEAD_FIGURES
from cbmlab.auditing.means import references_of
from cbmlab.auditing.measuring import NO_HEAD, obstacle
from cbmlab.auditing.pace import audit_progress
from cbmlab.auditing.records import CheckResult, ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX, MEANINGS, READER, ScoreSet, reference_sets
from cbmlab.auditing.wording.phrases import Sentence, Values
from cbmlab.data.score_tables import DISCOVERED, ScoreTable
from cbmlab.errors import counted, joined
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE, Result, undefined
from cbmlab.metrics.intervals import FOLD_INFLATION
from cbmlab.metrics.published.dci_score import DCI
from cbmlab.metrics.published.leak_score import Leak


def run(given: CheckInput) -> CheckResult:
    sample = given.sample
    table = sample.table
    spare = None
    if given.matching is not None:
        spare = np.delete(table.scores, given.matching.scores, axis=1)
    has_references = given.with_references and not obstacle(sample)
    of_labels = given.result_of(labels.run).figures
    metrics = () if given.folds else given.metrics
    result = CheckResult()
    with audit_progress(sample, metrics, 1 + len(MEANINGS) * has_references) as measure:
        result.figures = measure(given.model)
        for name, scores in reference_sets(given.model, spare) if has_references else ():
            result.references[name] = _reference_row(name, scores, measure(scores), of_labels)
    if given.with_references and table.black_box is not None:
        lacking = [*given.result_of(accuracy.run).figures, *result.figures, "named_f1"]
        found = labels.evaluate_labels(sample, table.black_box)
        figures = dict.fromkeys(lacking, undefined("needs concepts")) | found.figures
        row = Row(BLACK_BOX, BLACK_BOX, figures, found.intervals, "logits", table.backbone)
        result.references[BLACK_BOX] = row
        result.tables["black_box_roc"] = found.tables.get("roc")
    if given.folds:
        _add_fold_means(result, given)
    else:
        result.tables["gaps"] = _gaps(result, given.model.names)
        result.tables["importance"] = _importance(result.figures["dis"], table)
    if has_references and given.is_whole:
        if of_truth := ceiling.of_the_truth(sample):
            key, _ = labels.main_figure(table)
            result.references["perfect"] = _with(result.references["perfect"], of_truth[1], key)
        if of_readers := readers.each_reader(given):
            scores, correlation = of_readers
            ranked = accuracy.ranking_figures(scores, accuracy.rank_concepts(scores))
            figures = ranked.figures | {"spearman": correlation}
            result.references[READER] = Row(READER, READER, figures, ranked.intervals, "hard")
    return result


def _with(row: Row, found: CheckResult, key: str) -> Row:
    results = {**row.results, key: found.figures[key]}
    return replace(row, results=results, intervals={**row.intervals, key: found.intervals[key]})


def _reference_row(
    name: str, scores: ScoreSet, measured: dict[str, Result], of_labels: Mapping[str, Result]
) -> Row:
    """A reference has no head, so its F1 is that of LEAK's probe on all of its concepts."""
    ranked = accuracy.ranking_figures(scores, accuracy.rank_concepts(scores))
    figures = dict.fromkeys([*of_labels, "named_f1"], undefined(NO_HEAD))
    leak = measured["leak"]
    if "probe_f1" in leak.details and of_labels["f1_y"].note is None:
        figures["f1_y"] = Result(leak.details["probe_f1"], leak.n)
    return Row(name, name, figures | ranked.figures | measured, ranked.intervals, scores.scale)


def _add_fold_means(result: CheckResult, given: CheckInput) -> None:
    """For every figure that fits a probe or reruns the head, and so cannot be pooled."""
    folds = given.folds
    fitted = {"named_f1", *HEAD_FIGURES, *(metric.key for metric in given.metrics)}
    result.figures |= fold_means([fold.row for fold in folds], fitted)
    for name, reference in result.references.items():
        if each := [fold.references[name] for fold in folds if name in fold.references]:
            averaged = () if name == BLACK_BOX else {*fitted, "f1_y"}
            result.references[name] = with_folds(reference, each, averaged)
    if curves := tables_named(folds, "gaps"):
        result.tables["gaps"] = _mean_gaps(curves)
    # Discovered units are other units in each fold.
    alike = folds[:1] if given.sample.table.is_marked(DISCOVERED) else folds
    result.tables["importance"] = mean_table(alike, "importance")


def _gaps(result: CheckResult, names: Sequence[str]) -> pd.DataFrame | None:
    """LEAK's curve, by concept in its order."""
    leak = result.figures["leak"]
    if not isinstance(leak, Leak) or not len(leak.gaps):
        return None
    ordered = [names[column] for column in leak.order]
    gaps = pd.DataFrame({"model": leak.gaps, "error": leak.errors}, ordered)
    honest = result.references.get("leak-free")
    if honest is not None and isinstance(reference := honest.results["leak"], Leak):
        gaps["leak-free"] = pd.Series(reference.gaps).reindex(range(len(gaps))).to_numpy()
    return gaps


def _mean_gaps(curves: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Step by step. Folds may order the concepts differently, so each is named at its mean step."""
    steps = pd.concat(pd.Series(range(len(curve)), curve.index) for curve in curves)
    names = steps.groupby(level=0, sort=False).mean().sort_values(kind="stable").index
    means = pd.concat(curve.reset_index(drop=True) for curve in curves).groupby(level=0).mean()
    means["error"] *= np.sqrt(FOLD_INFLATION / len(curves))
    return means.set_axis(names[: len(means)])


def _importance(dci: Result, table: ScoreTable) -> pd.DataFrame | None:
    """DIS's matrix, of scores by true concepts."""
    if not isinstance(dci, DCI) or np.isnan(dci.importance).all():
        return None
    return pd.DataFrame(dci.importance, list(table.names), list(table.truth_names))


def interpret(row: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    auc = row.value("auc_c")
    if np.isnan(auc):
        return
    class_only = references_of(audits).get("class-only")
    by_class = class_only.value("auc_c") if class_only else np.nan
    yield note("mean_auc", auc=auc, by_class=by_class, within=row.value("within_class_auc"))
    judged = row.detail("auc_c", "auc_c_judged")
    if not np.isnan(judged) and round(judged, 2) != round(auc, 2):
        concepts = audits[0].concepts
        rare = concepts.index[concepts["auc"].notna() & (concepts["verdict"] == "too few labels")]
        yield note("mean_includes_rare", rare, auc=judged)


def _say_mean_auc(v: Values) -> str:
    said = f"Its concept scores have a mean AUC of {v.auc:.2f} (0.5 is guessing, 1 is perfect)."
    if not np.isnan(v.by_class):
        said += f" Knowing the class, without looking at any concept, earns {v.by_class:.2f}."
    if not np.isnan(v.within):
        said += f" Among images of one class, where that is no help, it has {v.within:.2f}."
    return said


def _method(audit: ModelAudit) -> str | None:
    measured = [m.label for m in audit.metrics if not np.isnan(audit.row.value(m.key))]
    if not measured:
        return None
    return f"We also measured {joined(measured)}, which took no part in the verdicts."


_SENTENCES: dict[str, Sentence] = {
    "mean_auc": _say_mean_auc,
    "mean_includes_rare": lambda v: (
        f"That mean includes {counted(len(v.concepts), 'concept')} with too few labels to judge "
        f"(under {LEAST_OF_EACH_VALUE} test images have it, or lack it). Without such concepts "
        f"the mean AUC is {v.auc:.2f}."
    ),
}
CHECK = Check(run, _SENTENCES, interpret=interpret, method=_method)
