"""What the measured values give by themselves, and what the image adds to that."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from cbmlab.auditing.checks import labels
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, alert, note
from cbmlab.auditing.means import difference
from cbmlab.auditing.records import CheckResult, ModelAudit, Row
from cbmlab.auditing.references import MEASURED_ONLY
from cbmlab.auditing.wording.phrases import Sentence, Values, signed
from cbmlab.data.score_tables import Outputs
from cbmlab.errors import listing
from cbmlab.metrics.ceiling import predict_from_values

_NAMES = {"auc_y": "AUC", "f1_y": "F1", "mae_y": "mean absolute error"}


def run(given: CheckInput) -> CheckResult:
    sample = given.sample
    table = sample.table
    if table.measured is None or not table.has_labels or not given.is_whole:
        return CheckResult()
    values = table.measured.to_numpy(float)
    judged, found = predict_from_values(values, sample.outcomes, sample.test, sample.cases)
    if (judged != sample.test).any():
        return CheckResult()
    every = np.zeros((len(judged), found.shape[1]))
    every[judged] = found
    outputs = Outputs(values=every[:, 0])
    if table.label_values is None:
        chances = pd.DataFrame(every, columns=sample.class_names)
        outputs = Outputs(chances.idxmax(axis=1).to_numpy(object), chances)
    own = labels.evaluate_labels(sample, outputs)
    row = Row(MEASURED_ONLY, MEASURED_ONLY, own.figures, own.intervals, "logits")
    finding = note("measured_values", names=list(table.measured.columns))
    return CheckResult(findings=[finding], references={MEASURED_ONLY: row})


def interpret(row: Row, audits: Sequence[ModelAudit]) -> Iterator[Finding]:
    pairs = [(a.row, a.references[MEASURED_ONLY]) for a in audits if MEASURED_ONLY in a.references]
    key = next((key for key in _NAMES if not np.isnan(row.value(key))), None)
    if not pairs or key is None:
        return
    gap = difference(pairs, key)
    values = {"key": key, "alone": pairs[0][1].value(key), "gap": astuple(gap)}
    adds = gap.high < 0 if key == "mae_y" else gap.low > 0
    yield note("image_adds", **values) if adds else alert("image_adds_nothing", **values)


def _method(audit: ModelAudit) -> str | None:
    if (found := audit.finding("measured_values")) is None:
        return None
    names = listing(np.ravel(found.values["names"]))
    return (
        f"The model was given the measured {names}, and compared with a regression on that alone."
    )


def _say_gain(v: Values) -> str:
    return (
        f"The measured values alone have {_NAMES[v.key]} {v.alone:.2f}, and the image changes that "
        f"by {signed(*v.gap)}."
    )


_SENTENCES: dict[str, Sentence] = {
    "measured_values": "Its head is also given the measured {names:listing}.",
    "image_adds": _say_gain,
    "image_adds_nothing": lambda v: f"The image is not shown to add anything. {_say_gain(v)}",
}
_BRIEFS: dict[str, Sentence] = {
    "image_adds_nothing": lambda v: (
        f"It is not shown to beat the measured values alone ({_NAMES[v.key]} {v.alone:.2f})."
    )
}
CHECK = Check(run, _SENTENCES, interpret=interpret, briefs=_BRIEFS, method=_method)
