"""In sentences: how well a model predicts the class, and whom it fails."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import norm

from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.auditing.summary import against_black_box, difference
from cbmlab.errors import counted, joined
from cbmlab.metrics.differences import Difference

_MOST_NAMED = 5
_NOTABLE_MISCALIBRATION = 0.05
_SUBGROUP_FIGURES = {
    "auc": "AUC",
    "within_class_auc": "within-class AUC",
    "accuracy_y": "accuracy",
    "auc_y": "label AUC",
    "auc_positive": "label AUC",
    "ppv": "PPV",
    "npv": "NPV",
}


def alerts(audit: ModelAudit) -> list[str]:
    """What a mean hides, and no reader may miss."""
    return [*_missed_classes(audit), *_subgroup_gaps(audit)]


def label_evidence(row: Row, audits: Sequence[ModelAudit]) -> Iterator[str]:
    f1 = row.results["f1_y"]
    if np.isnan(f1.value):
        return
    yield (
        f"It predicts the class with F1 {f1.value:.2f}, where always naming the commonest "
        f"class gets {f1.details['f1_majority']:.2f}."
    )
    if (positive := audits[0].provenance.get("positive")) and (rates := diagnostic_figures(row)):
        yield f"For '{positive}' it has {rates}. Ranges are 95% intervals."
    yield from _cost_of_bottleneck(audits)
    yield from _calibration(row)
    if is_alike_in_subgroups(audits[0]):
        assert audits[0].subgroups is not None
        yield (
            f"No gap beyond chance was found between the groups of "
            f"{joined(audits[0].subgroups.index.unique())}. Small groups can hide one: read "
            "their intervals."
        )


def with_interval(row: Row, key: str) -> str:
    ends = row.intervals.get(key, (np.nan,))
    interval = "" if np.isnan(ends).any() else " ({:.2f} to {:.2f})".format(*ends)
    return f"{row.value(key):.2f}{interval}"


def signed(gap: Difference) -> str:
    interval = "" if np.isnan(gap.low) else f" ({gap.low:+z.2f} to {gap.high:+z.2f})"
    digits = 3 if 0 < abs(gap.value) < 0.01 else 2  # or 0.76 and 0.77 could differ by "0.00"
    return f"{gap.value:+z.{digits}f}{interval}"


def diagnostic_figures(row: Row) -> str:
    names = {
        "auc_positive" if "auc_positive" in row.results else "auc_y": "AUC",
        "sensitivity": "sensitivity",
        "specificity": "specificity",
        "ppv": "positive predictive value",
        "npv": "negative predictive value",
    }
    known = [key for key in names if not np.isnan(row.value(key))]
    return joined(f"{names[key]} {with_interval(row, key)}" for key in known)


def subgroup_figure(metric: str) -> str:
    return _SUBGROUP_FIGURES.get(metric, metric.replace("recall: ", "recall of ", 1))


def is_alike_in_subgroups(audit: ModelAudit) -> bool:
    table = audit.subgroups
    return table is not None and table["p_value"].notna().any() and not table["is_worse"].any()


def _missed_classes(audit: ModelAudit) -> Iterator[str]:
    if audit.classes is None:
        return
    missed = audit.classes[(audit.classes["recall"] < 0.5) & (audit.classes["n"] > 0)]
    is_positive = missed.index == audit.provenance.get("positive")
    order = np.lexsort((-missed["n"] * (1 - missed["recall"]), ~is_positive))
    found = [
        f"{round(each.recall * each.n):,} of {each.n:,} '{each.Index}'"
        for each in missed.iloc[order[:_MOST_NAMED]].itertuples()
    ]
    if len(missed) > _MOST_NAMED:
        found.append(f"under half of {counted(len(missed) - _MOST_NAMED, 'more class')}")
    if found:
        what = "one class" if len(missed) == 1 else f"{len(missed)} classes"
        is_traded = audit.provenance.get("threshold") is not None and not is_positive.any()
        why = " That is the price of its threshold's sensitivity." * is_traded
        yield f"It mostly misses {what}: it finds only {joined(found)}.{why}"


def _subgroup_gaps(audit: ModelAudit) -> Iterator[str]:
    if audit.subgroups is None:
        return
    worse = audit.subgroups[audit.subgroups["is_worse"]].sort_values("p_value", kind="stable")
    for (column, group), gaps in worse.groupby(["column", "group"], sort=False):
        of_concepts = gaps.dropna(subset="concept").drop_duplicates("concept")
        each = [*gaps[gaps["concept"].isna()].itertuples(), *of_concepts.itertuples()]
        found = [_gap(gap) for gap in each[:_MOST_NAMED]]
        if len(each) > _MOST_NAMED:
            found.append(f"{len(each) - _MOST_NAMED} more")
        yield f"It does worse, beyond chance, where {column} is '{group}': {'; '.join(found)}."


def _gap(gap: Any) -> str:
    whose = f" of '{gap.concept}'" if isinstance(gap.concept, str) else ""
    return (
        f"{subgroup_figure(gap.metric)}{whose} {gap.value:.2f}, against {gap.others:.2f} elsewhere"
    )


def _cost_of_bottleneck(audits: Sequence[ModelAudit]) -> Iterator[str]:
    pairs = against_black_box(audits)
    gaps = {"F1": difference(pairs, "f1_y"), "AUC": difference(pairs, "auc_y")}
    gaps = {name: gap for name, gap in gaps.items() if not np.isnan(gap.value)}
    if not gaps:
        return
    meaning = "These images show no clear cost of the bottleneck"
    if any(gap.high < 0 for gap in gaps.values()):
        meaning = "The bottleneck has a cost"
    figures = joined(f"its {name} differs by {signed(gap)}" for name, gap in gaps.items())
    yield f"{meaning}: from a black box on the same features, {figures}."


def _calibration(row: Row) -> Iterator[str]:
    details = row.results["auc_y"].details if "auc_y" in row.results else {}
    if "confidence" not in details:
        return
    gap = details["overconfidence"]
    confidence = details["confidence"]
    figures = (
        f"on average it is {confidence:.0%} sure of its likeliest class, which is right in "
        f"{confidence - gap:.0%} of the images"
    )
    if abs(gap) > max(_NOTABLE_MISCALIBRATION, norm.ppf(0.975) * details["overconfidence_error"]):
        yield f"Its probabilities are {'over' if gap > 0 else 'under'}confident: {figures}."
    if details["log_loss"] > details["base_rate_log_loss"]:
        yield (
            f"Don't quote its probabilities: their log loss, {details['log_loss']:.2f}, is worse "
            f"than that of always giving each class's share, {details['base_rate_log_loss']:.2f}."
        )
