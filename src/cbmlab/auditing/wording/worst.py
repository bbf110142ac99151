"""Which findings go on the first screen."""

from collections.abc import Sequence

from cbmlab.auditing.findings import Finding, Severity
from cbmlab.auditing.verdicts import RULES
from cbmlab.data.score_tables import BYPASSED, DISCOVERED, LABEL_AWARE

_MOST = 3
# Findings of one severity rank by the share of a model's decisions that they touch. These stand in
# for it where it is not measured.
_WEIGHTS = {"corrections_harm": 1, "accuracy_unnamed": 0.4, "contrary_weights": 0.3}
_USUAL_WEIGHT = 0.1
_NEGLIGIBLE = 0.02
# The cautions that change what the figures mean, worst first. One always has a place.
_CAUTIONS = (
    "classes_swapped",
    "predictions_contradict",
    BYPASSED,
    LABEL_AWARE,
    "code_for_no_label",
    "truth_missing_by_score",
    "val_rows_judge",
    "unjudged_rows",
    "no_labels",
    DISCOVERED,
    "class_decides_all",
    "low_ceiling",
    "disputed_concepts",
    "wild_scores",
    "few_subjects",
    "few_test_rows",
    "unsettled_concepts",
)
_VOIDING = _CAUTIONS[:4]  # these come before any fault of the model


def worst_of(findings: Sequence[Finding]) -> list[Finding]:
    codes = {found.code for found in findings}
    said_otherwise = {*RULES, *(["accuracy_unnamed"] if "beats_ceiling" in codes else [])}
    faults = [f for f in findings if f.severity >= Severity.PROBLEM]
    faults = sorted((f for f in faults if f.code not in said_otherwise), key=_gravity, reverse=True)
    cautions = [found for code in _CAUTIONS for found in findings if found.code == code]
    cautions = [found for found in cautions if _weight(found) >= _NEGLIGIBLE]
    shown = faults[: _MOST - bool(cautions)] + cautions
    return sorted(shown[:_MOST], key=lambda found: found.code not in _VOIDING)


def _gravity(found: Finding) -> tuple[int, float]:
    return found.severity, _weight(found)


def _weight(found: Finding) -> float:
    if "weight" in found.values:
        return found.number("weight")
    return _WEIGHTS.get(found.code, _USUAL_WEIGHT)
