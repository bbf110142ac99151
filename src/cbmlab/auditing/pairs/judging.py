"""Whether each score follows its own edits further than a score that is blind to them would."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import stats

from cbmlab.auditing.pairs.changes import Changes
from cbmlab.auditing.pairs.controls import Control, controls_of, mean_over, rival_of
from cbmlab.auditing.pairs.readings import readings_of
from cbmlab.auditing.ratios import Bootstrap
from cbmlab.auditing.rows import AuditRows
from cbmlab.data.edits import FEWEST_ORIGINALS
from cbmlab.metrics.concept_tests.seen import holm

TIMES_THE_CONTROL = 2
FOLLOWS_FROM = 0.5
LEVEL = 0.01  # one-sided
REFUTED_UNDER = 0.25  # of the gap, that `follows` has over a control

# "doubted" casts doubt on what the other rows show, and "unclear" doesn't.
Outcome = Literal["passed", "unclear", "doubted", "refuted"]


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome
    control: Control  # the one that decides, or else the largest
    share: float  # that control, in the units of `follows`
    p_value: float


def judge_pairs(
    edits: Changes, sample: AuditRows, follows: np.ndarray, bootstrap: Bootstrap
) -> dict[int, Judgement]:
    """By concept, for those with enough edits. `follows` is (1 + resamples, k)."""
    tested = [
        concept
        for concept in np.flatnonzero(~np.isnan(follows[0])).tolist()
        if edits.count(edits.own[:, concept]) >= FEWEST_ORIGINALS
        and edits.count(edits.foreign[:, concept]) >= FEWEST_ORIGINALS
    ]
    readings = list(readings_of(sample, edits)) if tested else []
    of_edits = replace(bootstrap, weights=bootstrap.weights[:, edits.rows])
    found = {}
    for concept in tested:
        controls = [
            *controls_of(edits, concept, readings, of_edits),
            *rival_of(edits, concept, of_edits),
        ]
        found[concept] = _judged(edits, concept, controls, follows[:, concept], of_edits)
    adjusted = holm(np.array([own.p_value for own in found.values()])).clip(max=1)
    for concept, p_value in zip(tested, adjusted, strict=True):
        own = replace(found[concept], p_value=float(p_value))
        passes = own.outcome == "unclear" and p_value <= LEVEL
        is_far = follows[0, concept] >= FOLLOWS_FROM
        found[concept] = replace(own, outcome="passed") if passes and is_far else own
    return found


def _judged(
    edits: Changes, concept: int, controls: list[Control], follows: np.ndarray, bootstrap: Bootstrap
) -> Judgement:
    """It must beat every control, so its p-value is the largest of theirs."""
    own = edits.own[:, concept]
    moved = mean_over(own, (edits.directions * edits.moves)[:, concept], bootstrap)
    moves = np.column_stack([control.move for control in controls])
    leads = moved[:, None] - TIMES_THE_CONTROL * moves
    errors = leads[1:].std(axis=0).clip(min=1e-9)
    p_value = stats.t.sf((leads[0] / errors).min(), edits.count(own) - 1)

    # A score that never moves has no scale, and its controls count as none.
    scale = np.divide(follows, moved, out=np.zeros_like(moved), where=np.abs(moved) > 1e-9)
    shares = moves * scale[:, None]
    can_refute = np.array([control.can_refute for control in controls])
    refutes = can_refute & (bootstrap.interval(follows[:, None] - shares)[1] < REFUTED_UNDER)
    doubts = can_refute & (leads[0] <= 0)
    outcome: Outcome = "refuted" if refutes.any() else "doubted" if doubts.any() else "unclear"
    deciding = refutes if refutes.any() else doubts if doubts.any() else np.ones_like(doubts)
    if refutes[0]:  # it hardly moves at all
        deciding = np.arange(len(controls)) == 0
    largest = int(np.where(deciding, moves[0], -np.inf).argmax())
    return Judgement(outcome, controls[largest], float(shares[0, largest]), float(p_value))
