"""How much of the label's F1 comes from what the concepts name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cbmlab.auditing.checks.base import NOTABLE_CHANGE, NOTABLE_LOSS, Check, CheckInput
from cbmlab.auditing.findings import Finding, note, problem
from cbmlab.auditing.heads import MOST_WORK, TOO_LONG, class_numbers, rerun, truth_of_scores
from cbmlab.auditing.measuring import NO_LABELS, obstacle
from cbmlab.auditing.records import NOT_ASKED_FOR, CheckResult, Column, ModelAudit, Row
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.verdicts import SOUND
from cbmlab.auditing.wording.phrases import Sentence, Values
from cbmlab.data.splits import deal_folds
from cbmlab.metrics.base import LEAST_FIT_ROWS, Result, undefined
from cbmlab.metrics.named_f1 import Classifier, logistic_probe, named_f1
from cbmlab.metrics.published.leak_score import whole_rows
from cbmlab.metrics.published.matching import Matching

_MOST_PROBE_ROWS, _PROBE_FOLDS = 10_000, 3


def run(given: CheckInput) -> CheckResult:
    if given.folds:  # the folds' mean stands for it
        return CheckResult()
    return CheckResult(figures={"named_f1": _named_f1(given.sample, given.matching)})


def _named_f1(sample: AuditRows, matching: Matching | None) -> Result:
    table = sample.table
    if table.label_values is not None:
        return NOT_ASKED_FOR
    if reason := obstacle(sample) if table.has_labels else NO_LABELS:
        return undefined(reason)
    # A score that was matched to no concept names nothing, so all of it is shuffled.
    truth = truth_of_scores(table, matching, unmatched=0.0)
    rows = np.flatnonzero(sample.test & whole_rows(np.isnan(table.truth)))
    if len(rows) < LEAST_FIT_ROWS:
        return undefined(f"needs {LEAST_FIT_ROWS} test rows with most of their true concepts")
    if np.isnan(truth[rows]).all(axis=0).mean() > 0.5:
        return undefined("needs true labels for most of the model's concepts")

    inputs = table.head_inputs()
    if (head := table.head) is not None:
        classes = class_numbers(table, head)

        def by_head(mixed: np.ndarray, donors: np.ndarray) -> np.ndarray:
            # A measured value has a name, so each row keeps its own.
            beside = rows[donors] if table.measured is None else rows
            return rerun(head, mixed, beside, table.scale).argmax(axis=1)

        return named_f1(inputs[rows], truth[rows], classes[rows], by_head, sample.seed)
    if min(len(inputs), _MOST_PROBE_ROWS) * inputs[0].size * sample.classes.max() > 4 * MOST_WORK:
        return undefined(TOO_LONG)
    if (by_probe := _probe(sample, inputs, rows)) is None:
        return undefined("needs the model's head, or more rows or subjects to fit a stand-in on")
    result = named_f1(inputs[rows], truth[rows], sample.classes[rows], by_probe, sample.seed)
    return replace(result, details={**result.details, "named_by_probe": 1.0})


def _probe(sample: AuditRows, inputs: np.ndarray, rows: np.ndarray) -> Classifier | None:
    """For `rows`. Fitted on the train and val rows; without those, on other folds of the rest."""
    folds = np.where(sample.test, 0, -1)
    if (~sample.test).sum() < LEAST_FIT_ROWS:
        folds = deal_folds(sample.classes, _PROBE_FOLDS, sample.units, sample.seed)
    shuffled = np.random.default_rng(sample.seed).permutation(len(folds))
    probes = {}
    for fold in np.unique(folds[rows]):
        fit = shuffled[folds[shuffled] != fold][:_MOST_PROBE_ROWS]
        if not len(fit):
            return None
        probes[fold] = logistic_probe(inputs[fit], sample.classes[fit])

    def classify(mixed: np.ndarray, _: np.ndarray) -> np.ndarray:
        predicted = np.empty(len(rows), dtype=int)
        for fold, probe in probes.items():
            predicted[folds[rows] == fold] = probe(mixed[folds[rows] == fold])
        return predicted

    return classify


def interpret(row: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    details = row.result("named_f1").details
    if "unshuffled_f1" not in details:
        return
    whole = round(details["unshuffled_f1"], 2)
    kept = round(row.value("named_f1"), 2)
    values = {"whole": whole, "kept": kept, "by_probe": bool(details.get("named_by_probe"))}
    guessing = row.results["f1_y"].details.get("f1_majority", 0)
    if round(whole - kept, 2) <= min(NOTABLE_LOSS, max(NOTABLE_CHANGE, (whole - guessing) / 5)):
        yield note("accuracy_named", **values, sees_any=bool(audits[0].count(*SOUND)))
    else:
        yield problem("accuracy_unnamed", **values)


def _say(part: str, v: Values) -> str:
    whose = "a stand-in classifier's F1" if v.by_probe else "its F1"
    return (
        f"{part} of its accuracy comes from things that its concepts don't name: keeping only what "
        f"the scores say about the concepts themselves leaves {whose} at {v.kept:.2f}"
        + (f", where it had {v.whole:.2f}." if v.by_probe else ".")
    )


_BLIND_CAN_PASS = " A model that only recognises the class can pass this too."
_SENTENCES: dict[str, Sentence] = {
    "accuracy_named": lambda v: _say("Little", v) + ("" if v.sees_any else _BLIND_CAN_PASS),
    "accuracy_unnamed": lambda v: _say("Most" if v.kept < v.whole / 2 else "Part", v),
}
_BRIEFS: dict[str, Sentence] = {
    "accuracy_unnamed": lambda v: (
        f"About {v.whole - v.kept:.2f} of {'a classifier' if v.by_probe else 'the model'}'s F1 "
        "comes from things in the scores that the concepts don't name."
    )
}
_FIGURES = (
    Column(
        "named_f1",
        "Named F1",
        "higher",
        "F1(Y) once all that the scores hold besides the concepts themselves is shuffled away. Far "
        "under F1(Y), the model predicts from things that its concepts don't name.",
    ),
)
CHECK = Check(run, _SENTENCES, _FIGURES, interpret, _BRIEFS)
