"""The table of concepts: each one's figures, its verdict and the reason for it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.references import ScoreSet
from cbmlab.data.cases import one_of_each
from cbmlab.data.splits import codes_of
from cbmlab.errors import counted, listing
from cbmlab.metrics.auc import Ranking
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE
from cbmlab.metrics.concept_leakage import (
    FALSE_DISCOVERY_RATE,
    class_leaks,
    confusions,
    residual_ranks,
)
from cbmlab.metrics.intervals import auc_interval
from cbmlab.metrics.seen import SEEN_FROM, Sight, judge_sight
from cbmlab.metrics.within_folds import residuals_within

# Best first.
VERDICTS = {
    "keep": "read from the image, accurate, and with no sizeable leak",
    "leaky": "read from the image, but the score also encodes the class",
    "unproven": "accurate, but the data cannot show that it is read from the image",
    "too few labels": "too few test images have it, or lack it",
    "unseen": "accurate only because the class, a subgroup or another concept gives it away",
    "unreliable": "too often wrong on these images",
    "inverted": "scores higher where the concept is absent",
}
SOUND = ("keep", "leaky")
UNSETTLED = ("unproven", "too few labels")
FAILED = ("unseen", "unreliable", "inverted")
INVERTED_BELOW, RELIABLE_FROM = 0.4, 0.75
FEW_TEST_ROWS = 200
_CLASSES_NAMED, _RARE_EXCEPTIONS = 3, 0.02


def decided_by_class(truth: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which concepts vary, yet never within a class that has two labelled rows to show it."""
    by_class = pd.DataFrame(truth).groupby(classes)
    lowest = by_class.min()
    highest = by_class.max()
    steady = ~(lowest < highest).any() & (by_class.count() > 1).any()
    return (steady & (lowest.min() < highest.max())).to_numpy()


def concept_table(
    model: ScoreSet, rankings: Sequence[Ranking], subgroups: pd.DataFrame | None = None
) -> pd.DataFrame:
    sample = model.sample
    truth, classes = model.truth[sample.test], sample.classes[sample.test]
    subjects = sample.subjects(sample.test)
    scores = model.paired[sample.test] if model.paired.ndim == 2 else np.full(truth.shape, np.nan)
    table = _accuracy(model, rankings)
    decided = decided_by_class(truth, classes)

    enough = table[["positives", "negatives"]].min(axis=1) >= LEAST_OF_EACH_VALUE
    tested = (enough & table["auc"].notna()).to_numpy() & ~decided & sample.table.has_labels
    folds = sample.folds
    residuals = (
        residual_ranks(scores, truth) if folds is None else residuals_within(scores, truth, folds)
    )
    leaks = class_leaks(residuals, truth, classes, tested, subjects, sample.seed)
    # Without classes there is no "within a class", so nothing can count as seen.
    judged = scores if sample.table.has_labels else np.full(truth.shape, np.nan)
    may_follow_class = ~(leaks.q_value > FALSE_DISCOVERY_RATE)
    chances = sample.table.probabilities
    groups = [codes_of(values[sample.test]) for values in sample.table.by.values()]
    sight = judge_sight(
        judged,
        truth,
        classes,
        subjects,
        may_follow_class,
        folds,
        probabilities=None if chances is None else chances.to_numpy(float)[sample.test],
        subgroups=np.column_stack(groups) if groups else None,
    )

    table["within_class_auc"] = [found.auc for found in sight.within]
    table[["within_class_low", "within_class_high"]] = [found.interval for found in sight.within]
    table["exceptions"] = [found.exceptions for found in sight.within]
    table["seen"] = sight.seen
    table["decided_by_class"] = decided
    table["leak_size"] = leaks.size
    table["leak_q"] = leaks.q_value
    table["leaky"] = pd.arrays.BooleanArray(leaks.leaky, ~tested)
    table["confused_with"] = [
        " | ".join(model.names[other] for other in others)
        for others in confusions(residuals, truth)
    ]
    table[["verdict", "reason"]] = [
        _verdict(concept, column, model, sight) for column, concept in enumerate(table.itertuples())
    ]
    for concept, verdict, reason in _failures_in_subgroups(subgroups):
        if table.at[concept, "verdict"] in (*SOUND, "unproven"):
            table.loc[concept, ["verdict", "reason"]] = verdict, reason
    return table


def _failures_in_subgroups(subgroups: pd.DataFrame | None) -> Iterator[tuple[str, str, str]]:
    """A concept fails where it is under a verdict's bar, and worse than elsewhere beyond chance."""
    if subgroups is None:
        return
    rules = {
        "auc": (RELIABLE_FROM, "unreliable", "It fails", "AUC"),
        "within_class_auc": (SEEN_FROM, "unseen", "It only follows the class", "within-class AUC"),
    }
    for metric, (bar, verdict, fault, label) in rules.items():
        own = subgroups[subgroups["is_worse"] & (subgroups["metric"] == metric)]
        for gap in own[own["value"] < bar].sort_values("value").itertuples():
            reason = (
                f"{fault} where {gap.Index} is '{gap.group}': {label} {_under(gap.value, bar)} "
                f"there, and {gap.others:.2f} in the other groups."
            )
            yield gap.concept, verdict, reason


def _accuracy(model: ScoreSet, rankings: Sequence[Ranking]) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "positives": [ranking.positives for ranking in rankings],
            "negatives": [ranking.negatives for ranking in rankings],
            "auc": [ranking.auc for ranking in rankings],
        },
        index=pd.Index(model.names, name="concept"),
    )
    sample, intervals = model.sample, []
    for ranking, truth in zip(rankings, model.truth.T, strict=True):
        positives = min(ranking.positives, sample.count(sample.test & (truth == 1)))
        negatives = min(ranking.negatives, sample.count(sample.test & (truth == 0)))
        intervals.append(
            auc_interval(ranking, positives / sample.inflation, negatives / sample.inflation)
        )
    table[["auc_low", "auc_high"]] = intervals
    if sample.table.copies is not None:
        known = model.truth[one_of_each(sample.test, sample.table.copies)]
        for column, value in (("positives", 1), ("negatives", 0)):
            table[column] = np.minimum(table[column], (known == value).sum(axis=0))
    table["ap"] = [ranking.average_precision for ranking in rankings]
    return table


def _verdict(concept: Any, column: int, model: ScoreSet, sight: Sight) -> tuple[str | None, str]:
    """The first rule that applies."""
    has_folds = model.sample.folds is not None and model.paired.ndim == 2
    if min(concept.positives, concept.negatives) < LEAST_OF_EACH_VALUE:
        return "too few labels", (
            f"The test images include {concept.positives:,} with it and {concept.negatives:,} "
            f"without. A verdict needs {LEAST_OF_EACH_VALUE} of each."
        )
    if np.isnan(concept.auc) and has_folds:
        return "too few labels", "No fold has images both with it and without. Use fewer folds."
    if np.isnan(concept.auc):
        return None, "A vector has no AUC. Give probabilities as scores, and these as embeddings."
    auc = f"AUC {_under(concept.auc, RELIABLE_FROM)}"
    if concept.auc < INVERTED_BELOW and concept.auc_high < 0.5:
        return "inverted", f"It runs backwards: images without it score higher ({auc})."
    if concept.auc < RELIABLE_FROM:
        return "unreliable", _why_unreliable(concept, auc)
    within = f"within-class AUC {_under(concept.within_class_auc, SEEN_FROM)}"
    rival = sight.rivals.get(column)
    if rival is not None and rival.kind != "doubt":
        verdict = "unproven" if concept.seen is pd.NA else "unseen"
        return verdict, f"It is accurate ({auc}), {_about_rival(column, verdict, model, sight)}"
    if concept.seen is not pd.NA and not concept.seen:
        return "unseen", (
            f"It is accurate ({auc}) only because the class gives it away. Among images of one "
            f"class it is hardly better than guessing ({within})."
        )
    if concept.seen is pd.NA or concept.auc_low <= 0.5:
        return "unproven", _why_unproven(concept, column, model, sight)
    if concept.leaky is not pd.NA and concept.leaky:
        return "leaky", (
            f"It is read from the image ({within}), but its score also encodes the class. Among "
            f"images with the same true value, the class explains {concept.leak_size:.0%} of the "
            "score's ranking."
        )
    return "keep", (
        f"It is accurate ({auc}), also among images of one class ({within}), and no sizeable leak "
        "of the class was found."
    )


def _under(value: float, bar: float) -> str:
    """With enough digits that a figure under the bar never reads as the bar."""
    if value < bar <= round(value, 2):
        return f"{math.floor(1000 * value) / 1000:.3f}"
    return f"{value:.2f}"


def _why_unreliable(concept: Any, auc: str) -> str:
    if concept.auc_high >= RELIABLE_FROM:
        return (
            f"The result is inconclusive: {auc} is under the {RELIABLE_FROM} that is needed, but "
            f"more test images could show anything from {concept.auc_low:.2f} to "
            f"{concept.auc_high:.2f}."
        )
    if concept.auc_low <= 0.5 or concept.auc < 0.5:
        return f"It is no better than chance ({auc}, where 0.5 is guessing)."
    return f"It ranks too many images wrongly ({auc}, where {RELIABLE_FROM} is needed)."


def _about_rival(column: int, verdict: str, model: ScoreSet, sight: Sight) -> str:
    rival = sight.rivals[column]
    more = counted(sight.more_exceptions(column), "more test image")
    names = [model.names[other] for other in rival.concepts]
    other = listing(names or model.sample.table.by)
    among = f"images of one class that agree in {other}"
    if np.isnan(rival.found.auc):
        return (
            f"but reading {other} would score as well: no {among} differ in it. To settle it, "
            f"label about {more} that do."
        )
    low, high = rival.found.interval
    figure = f"AUC {_under(rival.found.auc, SEEN_FROM)}"
    if verdict == "unseen":
        return (
            f"but only because it follows {other}. Among {among} it is hardly better than "
            f"guessing ({figure})."
        )
    return (
        f"but it may only follow {other}. Among {among}, too little shows that it is seen "
        f"({figure}, between {low:.2f} and {high:.2f}). To settle it, label about {more} in "
        "which the two don't go together."
    )


def _why_unproven(concept: Any, column: int, model: ScoreSet, sight: Sight) -> str:
    table = model.sample.table
    auc = f"AUC {concept.auc:.2f}"
    if not table.has_labels:
        return (
            f"It is accurate ({auc}), but recognising the class could score as well. Give each "
            "image's class label to find out."
        )
    doubt = sight.rivals.get(column)
    if doubt is not None and np.isnan(doubt.found.auc):
        return (
            f"It is accurate ({auc}), but its score depends on the class, and a model that only "
            "mixes the classes' usual values could do as well. The other concepts' scores are too "
            "few to rule that out. Audit more concepts together, or take the class out of the "
            "scores."
        )
    noun = "test image" if table.subjects is None else "test subject"
    within = (
        f"within-class AUC {concept.within_class_auc:.2f}, between {concept.within_class_low:.2f} "
        f"and {concept.within_class_high:.2f}"
    )
    if concept.auc_low <= 0.5:
        finding = f"It looks accurate ({auc}), but with so few {noun}s that could be luck."
    elif not concept.exceptions:
        finding = (
            f"It is accurate ({auc}), but no {noun} differs from its class, so recognising the "
            "class would score as well."
        )
    elif doubt is not None:
        finding = (
            f"It seems to follow the concept within a class (AUC {concept.within_class_auc:.2f}). "
            "But images that are unusual for their class also look like another class, and once "
            f"that is allowed for, too little is left ({doubt.found.auc:.2f})."
        )
    else:
        finding = (
            f"It is accurate ({auc}), but {counted(concept.exceptions, 'exception')} to the "
            f"classes' usual values cannot show that it is seen ({within})."
        )
        if concept.within_class_low > 0.5 and concept.within_class_auc >= SEEN_FROM:
            finding += " With so many concepts tested, one could do that well by luck."
    more = sight.more_exceptions(column)
    return f"{finding} {_labels_needed(model.truth[:, column], table.labels, more, noun)}"


def _labels_needed(truth: np.ndarray, labels: np.ndarray, exceptions: int, noun: str) -> str:
    """From the classes where exceptions are commonest, going by all labelled rows."""
    rates = pd.Series(truth).groupby(labels).mean().dropna()
    rarer = np.minimum(rates, 1 - rates).sort_values(ascending=False, kind="stable")
    richest = rarer[rarer >= rarer.iloc[0] / 2][:_CLASSES_NAMED]
    if not richest.iloc[0]:
        return (
            f"To settle it, find and label about {counted(exceptions, noun)} that differ, such as "
            f"'{rates.idxmax()}' without it or '{rates.idxmin()}' with it."
        )
    count = float(f"{max(10, exceptions / richest.mean()):.1e}")
    advice = f"label about {10 * math.ceil(count / 10):,} more {noun}s of {listing(richest.index)}"
    if richest.mean() >= _RARE_EXCEPTIONS:
        return f"To settle it, {advice}."
    return (
        f"Only about 1 in {1 / richest.mean():,.0f} is an exception, so to settle it, seek out "
        f"some {exceptions:,} of those, or {advice}."
    )
