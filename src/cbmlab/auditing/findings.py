"""One model's audit in sentences, for a reader who has not read the manual."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cbmlab.auditing.label_findings import alerts, label_evidence
from cbmlab.auditing.locality import wording
from cbmlab.auditing.next_steps import Remedies, steps_for
from cbmlab.auditing.records import ModelAudit, Row
from cbmlab.auditing.summary import references_of
from cbmlab.auditing.verdicts import FAILED, SOUND, UNSETTLED, VERDICTS
from cbmlab.errors import counted, listing
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE
from cbmlab.metrics.excess import PermutationTest
from cbmlab.report.content import Finding

_NOTABLE_LOSS, _NOTABLE_CHANGE = 0.1, 0.03


def finding(row: Row, audits: Sequence[ModelAudit], remedies: Remedies) -> Finding:
    """`row` holds the means over the seeds' `audits`. Verdicts and tests are the first's."""
    audit = audits[0]
    evidence = [
        *label_evidence(row, audits),
        *_named(row, sees_any=bool(audit.count(*SOUND))),
        *_reliance(audit),
        *_contrary(audit),
        *_accuracy(row, audit, references_of(audits)),
        *([wording.headline(audit.locality)] if audit.locality else []),
        *_leak(audit),
        *_impurity(audit),
        *_interventions(audit),
    ]
    return Finding(
        model=row.name,
        headline=_headline(audit) + (" (First seed.)" if len(audits) > 1 else ""),
        concepts=_by_verdict(audit.concepts) if audit.has_verdicts else {},
        evidence=evidence,
        steps=steps_for(audit, remedies),
        alerts=[*alerts(audit), *_not_local(audit)],
    )


def _by_verdict(concepts: pd.DataFrame) -> dict[str, list[str]]:
    """Within a verdict, the clearest cases come first."""
    found = {}
    for verdict in VERDICTS:
        own = concepts[concepts["verdict"] == verdict]
        key = own["leak_size"] if verdict == "leaky" else own["auc"]
        ordered = key.sort_values(ascending=verdict in FAILED, kind="stable")
        if len(own):
            found[verdict] = ordered.index.tolist()
    return found


def _headline(audit: ModelAudit) -> str:
    """What is seen, what of that leaks, and what can't be told."""
    if not audit.has_verdicts:
        return "Its concepts have no verdicts."
    total = counted(len(audit.concepts), "concept")
    if audit.count("too few labels") == len(audit.concepts):
        return "There are too few labels to judge any of its concepts."
    seen = int(audit.concepts["seen"].sum())
    sound = audit.count(*SOUND)
    leaky = audit.count("leaky")
    opening = f"It sees {sound} of its {total}" + (" accurately" if seen > sound else "")
    if not seen:
        which = f"any of its {total}" if len(audit.concepts) > 1 else "its one concept"
        opening = f"It is not shown to see {which}"
    if leaky > 1 and leaky == sound:
        opening += "; all of those also encode the class"
    elif leaky:
        opening += f"; {leaky} of those also {_verb(leaky, 'encode')} the class"
    elif sound and audit.class_excess.is_found:
        opening += f", but as a whole its {audit.read_by_head} also encode the class"
    elif sound:
        opening += ", with no leak found"
    rest = []
    if failed := audit.count(*FAILED):
        faint = int(audit.concepts["seen"][audit.concepts["verdict"].isin(FAILED)].sum())
        aside = f" ({faint} seen, but too often wrong)" if faint else ""
        rest.append(f"{failed} {_verb(failed, 'fail')} the audit{aside}")
    if unsettled := audit.count(*UNSETTLED):
        rest.append(f"{unsettled} cannot be judged on this data")
    return f"{opening}. {', and '.join(rest)}." if rest else f"{opening}."


def _verb(count: int, plural: str) -> str:
    return f"{plural}s" if count == 1 else plural


def _named(row: Row, sees_any: bool) -> Iterator[str]:
    named = row.results.get("named_f1")
    if named is None or "unshuffled_f1" not in named.details:
        return
    whole = round(named.details["unshuffled_f1"], 2)
    kept = round(named.value, 2)
    whose = "a stand-in classifier's F1" if named.details.get("named_by_probe") else "its F1"
    figures = (
        f"keeping only what the scores say about the concepts themselves takes {whose} from "
        f"{whole:.2f} to {kept:.2f}"
    )
    guessing = row.results["f1_y"].details.get("f1_majority", 0)
    if round(whole - kept, 2) <= min(_NOTABLE_LOSS, max(_NOTABLE_CHANGE, (whole - guessing) / 5)):
        doubt = "" if sees_any else " A model that only recognises the class can pass this too."
        yield (
            f"Little of its accuracy comes from things that its concepts don't name: {figures}."
            f"{doubt}"
        )
    else:
        part = "Most" if kept < whole / 2 else "Part"
        yield f"{part} of its accuracy comes from things that its concepts don't name: {figures}."


def _reliance(audit: ModelAudit) -> Iterator[str]:
    influence = audit.concepts["influence"]
    unshown = influence[~audit.concepts["verdict"].isin(SOUND)].sum()
    if audit.has_verdicts and unshown >= _NOTABLE_LOSS:
        yield (
            f"Concepts that failed or cannot be judged carry {unshown:.0%} of the influence on its "
            "decisions."
        )


def _contrary(audit: ModelAudit) -> Iterator[str]:
    contrary = audit.contrary
    if len(contrary):
        others = f" The same goes for {listing(contrary.index[1:])}." if len(contrary) > 1 else ""
        yield (
            f"Its head runs against the data: '{contrary.index[0]}' {contrary.iloc[0]}.{others} "
            "Confirming such a concept moves the prediction the wrong way."
        )


def _not_local(audit: ModelAudit) -> Iterator[str]:
    if audit.locality and (sentence := wording.called_out(audit.locality)):
        yield sentence


def _accuracy(row: Row, audit: ModelAudit, references: Mapping[str, Row]) -> Iterator[str]:
    auc = row.value("auc_c")
    within = row.value("within_class_auc")
    if np.isnan(auc):
        return
    sentence = f"Its concept scores have a mean AUC of {auc:.2f} (0.5 is guessing, 1 is perfect)."
    by_class = references["class-only"].value("auc_c") if "class-only" in references else np.nan
    if not np.isnan(by_class):
        sentence += f" Knowing the class, without looking at any concept, earns {by_class:.2f}."
    if not np.isnan(within):
        sentence += f" Among images of one class, where that is no help, it has {within:.2f}."
    yield sentence
    judged = row.results["auc_c"].details.get("auc_c_judged", np.nan)
    if not np.isnan(judged) and round(judged, 2) != round(auc, 2):
        rare = audit.concepts["auc"].notna() & (audit.concepts["verdict"] == "too few labels")
        yield (
            f"That mean includes {counted(int(rare.sum()), 'concept')} with too few labels to "
            f"judge (under {LEAST_OF_EACH_VALUE} test images have it, or lack it). Without such "
            f"concepts the mean AUC is {judged:.2f}."
        )


def _leak(audit: ModelAudit) -> Iterator[str]:
    excess, what = audit.class_excess, audit.read_by_head
    figures = (
        f"beyond the true concepts they explain {excess.size:.0%} of it, p = {excess.p_value:.3f}"
    )
    if excess.is_found:
        sentence = f"Its {what} also encode the class ({figures})."
    elif leaky := audit.count("leaky"):
        sentence = f"{counted(leaky, 'concept score')} also {_verb(leaky, 'encode')} the class."
    else:
        if excess.is_significant:
            yield f"Its {what} say only slightly more of the class than they should ({figures})."
        elif not np.isnan(excess.p_value):
            yield f"No sizeable leak of the class into its {what} was found ({figures})."
        return
    by_truth = audit.row.results["leak"].details.get("truth_f1", np.nan)
    if not np.isnan(by_truth):
        sentence += f" The true concepts alone predict the class with F1 {by_truth:.2f}"
        if round(audit.row.value("f1_y") - by_truth, 2) >= _NOTABLE_CHANGE:
            sentence += (
                ", less than the model, so the list may lack a concept that the class needs."
            )
        else:
            sentence += "."
    yield sentence


def _impurity(audit: ModelAudit) -> Iterator[str]:
    details = audit.row.results["ois"].details
    excess = PermutationTest(
        details.get("impurity_excess", np.nan), details.get("impurity_p", np.nan)
    )
    if excess.is_found:
        yield (
            f"Its {audit.read_by_head} mix concepts up: among images that agree on a concept, "
            f"{excess.size:.0%} of the variation in its score follows other concepts "
            f"(p = {excess.p_value:.3f})."
        )


def _interventions(audit: ModelAudit) -> Iterator[str]:
    if audit.head.interventions is None:
        return
    before, after = audit.head.interventions.loc["random", "f1_y"].round(2).iloc[[0, -1]]
    opening = "If an expert corrects all of its concepts, its F1"
    if round(before - after, 2) >= _NOTABLE_CHANGE:
        yield (
            f"{opening} falls from {before:.2f} to {after:.2f}, so it relies on something other "
            "than what the concepts mean."
        )
    else:
        yield f"{opening} goes from {before:.2f} to {after:.2f}."
