"""Whether each accurate concept is read from the image, and what would settle it if unclear."""

import math
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.checks import accuracy, leakage, pairs
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, caution, note, problem
from cbmlab.auditing.records import CheckResult, ModelAudit
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.verdicts import RELIABLE_FROM
from cbmlab.auditing.wording.phrases import Sentence, Values, fill
from cbmlab.data.levels import sides_of
from cbmlab.data.splits import codes_of
from cbmlab.errors import counted, listing
from cbmlab.metrics.concept_tests.concept_leakage import FALSE_DISCOVERY_RATE
from cbmlab.metrics.concept_tests.seen import (
    LEVEL,
    RIVAL_LEVEL,
    SEEN_FROM,
    Sight,
    holm,
    judge_sight,
)

_CLASSES_NAMED = 3
_RARE_EXCEPTIONS = 0.02
_RETESTS = {"doubt": "class mixture", "subgroup": "subgroups", "concept": "other concepts"}


def run(given: CheckInput) -> CheckResult:
    model = given.model
    sight = _judged(model, given.columns_of(leakage.run)["leak_q"].to_numpy())
    rivals = [sight.rivals.get(column) for column in range(len(model.names))]
    of_pairs = given.result_of(pairs.run).columns
    outcomes = (
        np.full(len(model.names), "") if of_pairs is None else of_pairs["edit_test"].to_numpy()
    )
    columns = given.by_concept(
        within_class_auc=[found.auc for found in sight.within],
        within_class_low=[found.interval[0] for found in sight.within],
        within_class_high=[found.interval[1] for found in sight.within],
        exceptions=[found.exceptions for found in sight.within],
        within_class_p=holm(np.array([found.p_value for found in sight.within])).clip(max=1),
        failed_retest=[_RETESTS[rival.kind] if rival else "" for rival in rivals],
        retest_high=[rival.found.interval[1] if rival else np.nan for rival in rivals],
        seen=_with_edits(sight.seen, outcomes),
    )
    concepts = given.columns_of(accuracy.run).join(columns)
    may_be_accurate = accuracy.may_be_accurate(given)
    findings = [
        _by_edits(concept, outcomes[column]) or _finding(concept, column, model, sight)
        for column, concept in enumerate(concepts.itertuples())
        if may_be_accurate.iloc[column]
    ]
    return CheckResult(columns, findings=findings)


def _with_edits(seen: pd.arrays.BooleanArray, outcomes: np.ndarray) -> pd.arrays.BooleanArray:
    """Either test can show that a concept is seen, unless the other speaks against it."""
    is_refuted = ~seen.to_numpy(bool, na_value=True) | (outcomes == "refuted")
    passes = seen.to_numpy(bool, na_value=False) | (outcomes == "passed")
    is_seen = passes & ~is_refuted & (outcomes != "doubted")
    return pd.arrays.BooleanArray(is_seen, ~(is_seen | is_refuted))


def _by_edits(concept: Any, outcome: str) -> Finding | None:
    """None where the pairs add nothing to what the rows show."""
    if outcome == "refuted":
        return pairs.ground_of(concept.Index, outcome)
    if not outcome or concept.auc_low <= 0.5 or (concept.seen is not pd.NA and not concept.seen):
        return None
    if concept.seen is not pd.NA and (outcome != "passed" or concept.auc < RELIABLE_FROM):
        return None
    return pairs.ground_of(concept.Index, outcome)


def _judged(model: ScoreSet, leak_q: np.ndarray) -> Sight:
    sample = model.sample
    table = sample.table
    scores = model.test_scores
    chances = table.probabilities
    groups = [codes_of(values[sample.test]) for values in table.by.values()]
    return judge_sight(
        # Without classes there is no "within a class", so nothing can count as seen.
        scores if table.has_labels else np.full(scores.shape, np.nan),
        model.truth[sample.test],
        sample.classes[sample.test],
        sample.subjects(sample.test),
        may_follow_class=~(leak_q > FALSE_DISCOVERY_RATE),
        folds=sample.folds,
        probabilities=None if chances is None else chances.to_numpy(float)[sample.test],
        subgroups=np.column_stack(groups) if groups else None,
        kinds=model.kinds,
        strata=sample.strata[sample.test],
    )


def _finding(concept: Any, column: int, model: ScoreSet, sight: Sight) -> Finding:
    table = model.sample.table
    name = [concept.Index]
    rival = sight.rivals.get(column)
    is_seen = concept.seen is not pd.NA and concept.seen  # by its edits, in spite of a rival
    if rival is not None and rival.kind != "doubt" and not is_seen:
        values = {
            "rivals": [model.names[other] for other in rival.concepts] or list(table.by),
            "rival_auc": rival.found.auc,
            "rival_interval": rival.found.interval,
            "more": sight.more_exceptions(column),
        }
        if concept.seen is not pd.NA:
            return problem("follows_rival", name, **values)
        code = "rival_never_differs" if np.isnan(rival.found.auc) else "may_follow_rival"
        return caution("follows_rival_more" if rival.is_closer else code, name, **values)
    if concept.seen is not pd.NA and not concept.seen:
        return problem("follows_class", name, within_class_auc=concept.within_class_auc)
    if concept.seen is not pd.NA and concept.auc_low > 0.5 and concept.auc < RELIABLE_FROM:
        return note("seen_as_by_a_reader", name)
    if concept.seen is not pd.NA and concept.auc_low > 0.5:
        return note("seen", name, within_class_auc=concept.within_class_auc)
    if not table.has_labels:
        return caution("sight_needs_labels", name)
    if rival is not None and np.isnan(rival.found.auc):
        return caution("mixture_untestable", name)

    needed = _labels_needed(
        sides_of(model.truth[:, [column]])[:, 0], table.labels, sight.more_exceptions(column)
    )
    needed["noun"] = "test image" if table.subjects is None else "test subject"
    if concept.auc_low <= 0.5:
        return caution("auc_may_be_luck", name, **needed)
    if not concept.exceptions:
        return caution("no_exceptions", name, **needed)
    if rival is not None:
        return caution("may_mix_classes", name, rival_auc=rival.found.auc, **needed)
    return caution("few_exceptions", name, **needed)


def _labels_needed(truth: np.ndarray, labels: np.ndarray, exceptions: int) -> dict[str, Any]:
    """How many `rows` would bring that many `more` exceptions, from the `classes` where they are
    commonest, going by all labelled rows. Without any exception, the `rate` is 0.
    """
    rates = pd.Series(truth).groupby(labels).mean().dropna()
    rarer = np.minimum(rates, 1 - rates).sort_values(ascending=False, kind="stable")
    richest = rarer[rarer >= rarer.iloc[0] / 2][:_CLASSES_NAMED]
    needed = {"more": exceptions, "rate": richest.mean()}
    if not needed["rate"]:
        return needed | {"class_with": rates.idxmax(), "class_without": rates.idxmin()}
    rows = float(f"{max(10, exceptions / needed['rate']):.1e}")
    return needed | {"rows": 10 * math.ceil(rows / 10), "classes": list(richest.index)}


def _how_to_settle(v: Values) -> str:
    if not v.rate:
        return (
            f"To settle it, find and label about {counted(v.more, v.noun)} that differ, such as "
            f"'{v.class_with}' without it or '{v.class_without}' with it."
        )
    advice = f"label about {v.rows:,} more {v.noun}s of {listing(v.classes)}"
    if v.rate >= _RARE_EXCEPTIONS:
        return f"To settle it, {advice}."
    return (
        f"Only about 1 in {1 / v.rate:,.0f} is an exception, so to settle it, seek out "
        f"some {v.more:,} of those, or {advice}."
    )


def _with_advice(sentence: Sentence) -> Sentence:
    return lambda v: f"{fill(sentence, v)} {_how_to_settle(v)}"


def _few_exceptions(v: Values) -> str:
    passes_alone = v.within_class_low > 0.5 and v.within_class_auc >= SEEN_FROM
    return (
        f"It is accurate (AUC {v.auc:.2f}), but {counted(v.exceptions, 'exception')} to the "
        "classes' usual values cannot show that it is seen (within-class AUC "
        f"{v.within_class_auc:.2f}, between {v.within_class_low:.2f} and "
        f"{v.within_class_high:.2f})."
    ) + " With so many concepts tested, one could do that well by luck." * passes_alone


def _method(audit: ModelAudit) -> str | None:
    if not audit.has_verdicts:
        return None
    if not audit.design.has_labels:
        return "Without class labels, every other concept was 'unproven'."
    strata = ""
    if audit.design.target != "class":
        strata = (
            f"Since the label was a {audit.design.target}, a class here means a run of images with "
            "the nearest labels: at least eight in each fold, with ties kept together. "
        )
    subgroups = ", within subgroups" if "subgroups" in audit.tables else ""
    return (
        f"{strata}A concept was seen if its AUC among images of one class was at least "
        f"{SEEN_FROM}, with an interval above 0.5 and a one-sided p of at most {LEVEL} after "
        "Holm's correction, and it failed no retest. Where its score might follow something else, "
        "the test was repeated without the best-fitting mixture of the classes' mean scores"
        f"{subgroups}, and among images that agree on other concepts (at {RIVAL_LEVEL}). It failed "
        f"as 'unseen' if the within-class interval lay under {SEEN_FROM}, or that of a failed "
        "retest other than the class mixture's did. A concept that had not failed was 'unproven' "
        f"unless it was seen, with an AUC of at least {RELIABLE_FROM} and an interval above 0.5."
    )


_SENTENCES: dict[str, Sentence] = {
    "follows_rival": "It owes its AUC of {auc:.2f} to following "
    "{rivals:listing}. Among images of one class that agree in {rivals:listing} it is hardly "
    f"better than guessing (AUC {{rival_auc:under {SEEN_FROM}}}).",
    "may_follow_rival": "It is accurate (AUC {auc:.2f}), but it may only follow {rivals:listing}. "
    "Among images of one class that agree in {rivals:listing}, too little shows that it is seen "
    f"(AUC {{rival_auc:under {SEEN_FROM}}}, between "
    "{rival_interval[0]:.2f} and {rival_interval[1]:.2f}). To settle it, label about "
    "{more:counted more test image} in which the two don't go together.",
    "rival_never_differs": "It is accurate (AUC {auc:.2f}), but reading {rivals:listing} would "
    "score as well: no images of one class that agree in {rivals:listing} differ in it. To settle "
    "it, label about {more:counted more test image} that do.",
    "follows_rival_more": "It is accurate (AUC {auc:.2f}), but among images of one class it "
    "follows {rivals:listing} more closely than its own concept, so it may only read that.",
    "follows_class": "It owes its AUC of {auc:.2f} to the class, which gives it away. Among "
    "images of one class it is hardly better than guessing (within-class AUC "
    f"{{within_class_auc:under {SEEN_FROM}}}).",
    "sight_needs_labels": "It is accurate (AUC {auc:.2f}), but recognising the class could score "
    "as well. Give each image's class label to find out.",
    "mixture_untestable": "It is accurate (AUC {auc:.2f}), but its score depends on the class, "
    "and a model that only mixes the classes' usual values could do as well. The other concepts' "
    "scores are too few to rule that out. Audit more concepts together, or take the class out of "
    "the scores.",
    "auc_may_be_luck": _with_advice(
        "It looks accurate (AUC {auc:.2f}), but with so few {noun}s that could be luck."
    ),
    "no_exceptions": _with_advice(
        "It is accurate (AUC {auc:.2f}), but no {noun} differs from its class, so recognising the "
        "class would score as well."
    ),
    "may_mix_classes": _with_advice(
        "It seems to follow the concept within a class (AUC {within_class_auc:.2f}). But images "
        "that are unusual for their class also look like another class, and once that is allowed "
        "for, too little is left ({rival_auc:.2f})."
    ),
    "few_exceptions": _with_advice(_few_exceptions),
    "seen_as_by_a_reader": lambda v: (
        f"It is as good as one of the readers (rank correlation {v.spearman:.2f}, against "
        f"{v.reader_spearman:.2f}), and is seen among images of one class (within-class AUC "
        f"{v.within_class_auc:.2f}). No leak of the class that matters was found."
    ),
    "seen": "It is accurate (AUC {auc:.2f}), also among images of one class (within-class AUC "
    "{within_class_auc:.2f}), and no leak of the class that matters was found.",
}
CHECK = Check(run, _SENTENCES, method=_method)
