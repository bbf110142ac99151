"""The label's and each concept's figures in each subgroup, and the gaps that are beyond chance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.checks.labels import rate_interval
from cbmlab.auditing.findings import Finding, alert, note, problem
from cbmlab.auditing.records import CheckResult, ModelAudit
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.verdicts import RELIABLE_FROM
from cbmlab.auditing.wording.phrases import Sentence, Values
from cbmlab.data.kinds import YES_NO, ConceptKind
from cbmlab.errors import joined
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE, share
from cbmlab.metrics.concept_tests.seen import SEEN_FROM, holm
from cbmlab.metrics.concordance import CONCORDANCES
from cbmlab.metrics.diagnostic import Rate, diagnostic_rates
from cbmlab.metrics.intervals import Interval, bootstrap_interval, gap_p_value
from cbmlab.readers.scores.class_columns import sorted_classes
from cbmlab.readers.scores.subgroups import UNKNOWN

NOT_GIVEN = "(not given)"
_LEVEL = 0.05  # for all of a model's tests together
_COLUMNS = ["column", "group", "rows", "concept", "metric", "n", "value", "low", "high", "others"]
_MOST_NAMED = 5
_FIGURE_NAMES = {
    "auc": "AUC",
    "mae_y": "mean absolute error",
    "within_class_auc": "within-class AUC",
    "accuracy_y": "accuracy",
    "auc_y": "label AUC",
    "auc_positive": "label AUC",
    "ppv": "PPV",
    "npv": "NPV",
}


@dataclass(frozen=True)
class _Estimate:
    value: float
    interval: Interval
    n: int  # the rows that limit it: those that a rate is among, or an AUC's exceptions


@dataclass(frozen=True)
class _Figure:
    metric: str
    of_rows: Callable[[np.ndarray], _Estimate]  # from a mask over the test rows
    concept: str | None = None
    is_tested: bool = True  # not one that differs merely because a class is commoner in a group


def run(given: CheckInput) -> CheckResult:
    table = subgroup_table(given.model, given.sample)
    if table is None:
        return CheckResult()
    worse = table[table["is_worse"]]
    findings = [*_worse_groups(worse), *_failing_concepts(worse)]
    has_tests = table["p_value"].notna().any() and given.sample.table.predictions is not None
    if has_tests and worse.empty:
        findings.append(note("subgroups_alike", columns=list(table.index.unique())))
    lowest = worse.groupby(["metric", "concept"])["value"].min()
    columns = {
        f"worse_subgroup_{metric}": [
            lowest.get((metric, name), np.nan) for name in given.model.names
        ]
        for metric in ("auc", "within_class_auc")
    }
    return CheckResult(given.by_concept(**columns), findings=findings, tables={"subgroups": table})


def subgroup_table(model: ScoreSet, sample: AuditRows) -> pd.DataFrame | None:
    """A row for each column, group and figure. A group is tested against all the other groups."""
    if not sample.table.by or not sample.test.any():
        return None
    figures = [*_label_figures(sample), *_concept_figures(model, sample)]
    records = []
    p_values = []
    are_mirrored = []
    for column, every in sample.table.by.items():
        values = every[sample.test]
        groups = sorted(set(values) - {UNKNOWN}, key=_in_natural_order)
        for group in [*groups, *([UNKNOWN] if UNKNOWN in values else [])]:
            inside = values == group
            outside = ~inside & (values != UNKNOWN)
            for figure in figures:
                own = figure.of_rows(inside)
                others = figure.of_rows(outside)
                about = column, group or NOT_GIVEN, inside.sum(), figure.concept, figure.metric
                records.append((*about, own.n, own.value, *own.interval, others.value))
                is_tested = figure.is_tested and group != UNKNOWN
                p_values.append(_p_value(own, others) if is_tested else np.nan)
                are_mirrored.append(len(groups) == 2)
    table = pd.DataFrame(records, columns=_COLUMNS)
    table["p_value"] = _adjusted(table, np.array(p_values), np.array(are_mirrored, dtype=bool))
    table["is_worse"] = (table["p_value"] <= _LEVEL) & (table["value"] < table["others"])
    return table.set_index("column")


def _in_natural_order(group: str) -> tuple[float, str]:
    first = pd.to_numeric(group.split(" to ")[0], errors="coerce")
    return (np.inf if np.isnan(first) else first), group


def _p_value(own: _Estimate, others: _Estimate) -> float:
    if min(own.n, others.n) < LEAST_OF_EACH_VALUE or np.isnan(own.value + others.value):
        return np.nan
    return gap_p_value((own.value, own.interval), (others.value, others.interval))


def _adjusted(table: pd.DataFrame, p_values: np.ndarray, are_mirrored: np.ndarray) -> np.ndarray:
    """By Holm's method. With two groups, each one's test is the other's, and counts once."""
    keys = table[["column", "concept", "metric"]].assign(group=table["group"].mask(are_mirrored))
    tests = keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
    distinct = pd.Series(p_values).groupby(tests).min().to_numpy()
    return np.where(np.isnan(p_values), np.nan, holm(distinct).clip(max=1)[tests])


def _label_figures(sample: AuditRows) -> Iterator[_Figure]:
    table = sample.table
    if table.label_values is not None and table.predicted_values is not None:
        errors = np.abs(table.predicted_values - table.label_values)[sample.test]
        yield _Figure("mae_y", partial(_mean_in, errors, sample), is_tested=False)
    if table.predictions is None:
        return
    labels = table.labels[sample.test]
    predictions = table.predictions[sample.test]
    classes = sorted_classes(labels)

    def rate_in(rate: Rate, rows: np.ndarray) -> _Estimate:
        own = Rate(rate.among & rows, rate.hits)
        return _Estimate(own.value, rate_interval(own, sample), int(own.among.sum()))

    is_right = labels == predictions
    accuracy = Rate(np.ones(len(labels), dtype=bool), is_right)
    yield _Figure("accuracy_y", partial(rate_in, accuracy), is_tested=False)
    if table.positive is None:
        for name in classes:
            yield _Figure(f"recall: {name}", partial(rate_in, Rate(labels == name, is_right)))
    else:
        rates = diagnostic_rates(labels == table.positive, predictions == table.positive)
        for key, rate in rates.items():
            yield _Figure(key, partial(rate_in, rate), is_tested=key not in ("ppv", "npv"))
    positive = table.positive or (classes[1] if len(classes) == 2 else None)
    if table.probabilities is not None and positive is not None:
        chances = table.probabilities[positive].to_numpy()[sample.test]
        of_rows = partial(_auc_in, YES_NO, chances, 1.0 * (labels == positive), sample, None, None)
        yield _Figure("auc_y" if len(classes) == 2 else "auc_positive", of_rows)


def _mean_in(values: np.ndarray, sample: AuditRows, rows: np.ndarray) -> _Estimate:
    if not rows.any():
        return _Estimate(np.nan, (np.nan, np.nan), 0)
    draws = sample.draws[rows]
    mean = float(values[rows].mean())
    resampled = share(values[rows] @ draws, draws.sum(axis=0))
    return _Estimate(mean, bootstrap_interval(mean, resampled, highest=np.inf), int(rows.sum()))


def _concept_figures(model: ScoreSet, sample: AuditRows) -> Iterator[_Figure]:
    if model.paired.ndim == 3:
        return
    judged = model.sample.test[sample.test]  # not the rows that a matching was chosen on
    classes = sample.strata[sample.test]
    concepts = zip(model.names, model.kinds, model.paired.T, model.truth.T, strict=True)
    for name, kind, score, truth in concepts:
        known = np.where(judged, truth[sample.test], np.nan)
        if not np.isnan(known).all():
            auc = partial(_auc_in, kind, score[sample.test], known, sample, sample.folds)
            yield _Figure("auc", partial(auc, None), name)
            if sample.table.has_labels:
                yield _Figure("within_class_auc", partial(auc, classes), name)


def _auc_in(
    kind: ConceptKind,
    score: np.ndarray,
    truth: np.ndarray,
    sample: AuditRows,
    folds: np.ndarray | None,
    classes: np.ndarray | None,
    rows: np.ndarray,
) -> _Estimate:
    """Of the pairs within `folds` and `classes`, where those are given."""
    alike = np.zeros(len(rows), dtype=int)
    if folds is None and sample.folds is not None:
        folds = alike  # every pair counts, and the interval still allows for the folds
    strata = alike if classes is None else classes
    known = np.where(rows, truth, np.nan)
    within_class = CONCORDANCES[kind.name].within_class
    found = within_class(score, known, strata, sample.subjects(sample.test), folds)
    return _Estimate(found.auc, found.interval, found.exceptions)


def _worse_groups(worse: pd.DataFrame) -> Iterator[Finding]:
    """Each with the label's gaps, and then each concept's clearest."""
    clearest_first = worse.sort_values("p_value", kind="stable")
    for (column, group), gaps in clearest_first.groupby(["column", "group"], sort=False):
        of_concepts = gaps.dropna(subset="concept").drop_duplicates("concept")
        each = pd.concat([gaps[gaps["concept"].isna()], of_concepts]).fillna({"concept": ""})
        found = each[["concept", "metric", "value", "others"]].to_dict("records")
        concepts = of_concepts["concept"]
        yield alert("worse_in_subgroup", concepts, column=column, group=group, gaps=found)


def _failing_concepts(worse: pd.DataFrame) -> Iterator[Finding]:
    """A concept fails where it is under a verdict's bar, and worse than elsewhere beyond chance."""
    for code, metric, bar in (
        ("fails_in_subgroup", "auc", RELIABLE_FROM),
        ("follows_class_in_subgroup", "within_class_auc", SEEN_FROM),
    ):
        under = worse[(worse["metric"] == metric) & (worse["value"] < bar)]
        for gap in under.sort_values("value").itertuples():
            where = {"column": gap.Index, "group": gap.group}
            yield problem(code, [gap.concept], **where, value=gap.value, others=gap.others, bar=bar)


def subgroup_figure(metric: str) -> str:
    return _FIGURE_NAMES.get(metric, metric.replace("recall: ", "recall of ", 1))


def _say_gap(concept: str, metric: str, value: float, others: float) -> str:
    whose = f" of '{concept}'" if concept else ""
    return f"{subgroup_figure(metric)}{whose} {value:.2f}, against {others:.2f} elsewhere"


def _say_worse(v: Values) -> str:
    found = [_say_gap(**gap) for gap in v.gaps[:_MOST_NAMED]]
    if len(v.gaps) > _MOST_NAMED:
        found.append(f"{len(v.gaps) - _MOST_NAMED} more")
    return f"It does worse, beyond chance, where {v.column} is '{v.group}': {'; '.join(found)}."


def _method(audit: ModelAudit) -> str | None:
    if (table := audit.tables.get("subgroups")) is None:
        return None
    sizes = table.reset_index().drop_duplicates(["column", "group"])
    columns = [
        f"{column} ({'; '.join(f'{size.group}: {size.rows:,}' for size in own.itertuples())})"
        for column, own in sizes.groupby("column", sort=False)
    ]
    return (
        f"Each known group of {joined(columns)} was compared with the others, with Holm's "
        "correction over all of a model's comparisons. In a subgroup that was worse beyond chance, "
        f"a concept failed as 'unreliable' with an AUC under {RELIABLE_FROM}, or as 'unseen' with "
        f"a within-class AUC under {SEEN_FROM}."
    )


_BRIEFS: dict[str, Sentence] = {
    "worse_in_subgroup": lambda v: (
        f"It does worse where {v.column} is '{v.group}': {_say_gap(**v.gaps[0])}."
    )
}
_SENTENCES: dict[str, Sentence] = {
    "worse_in_subgroup": _say_worse,
    "subgroups_alike": "No gap beyond chance was found between the groups of {columns:joined}. "
    "Small groups can hide one: read their intervals.",
    "fails_in_subgroup": "It fails where {column} is '{group}': AUC {value:under {bar}} there, and "
    "{others:.2f} in the other groups.",
    "follows_class_in_subgroup": "It only follows the class where {column} is '{group}': "
    "within-class AUC {value:under {bar}} there, and {others:.2f} in the other groups.",
}
CHECK = Check(run, _SENTENCES, briefs=_BRIEFS, method=_method)
