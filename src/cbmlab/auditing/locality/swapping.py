"""How far scores follow a region that is swapped in from an image with other true concepts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cbmlab.auditing.following import Levels
from cbmlab.auditing.locality.plan import Case, Plan, Swap
from cbmlab.auditing.ratios import Bootstrap


@dataclass(frozen=True, eq=False)
class Following:
    """The shares are (1 + resamples, k + 1): each concept's, then that of all swaps together."""

    own: np.ndarray
    control: np.ndarray
    swaps: np.ndarray  # (k,) of its own region, from a donor that differs in it


def following(plan: Plan, scores: Sequence[np.ndarray], bootstrap: Bootstrap) -> Following:
    """`scores` has each case's (edits, k), in units of each concept's spread."""
    unedited = np.array([found[0] for found in scores])
    truth = plan.targets.truth[[case.row for case in plan.cases]]
    levels = Levels.of(unedited, truth, bootstrap)
    own_moves, own_counts = _moves(plan, scores, _own_swaps)
    return Following(
        own=levels.shares(own_moves, own_counts),
        control=levels.shares(*_moves(plan, scores, _control_swaps)),
        swaps=own_counts.sum(axis=0).astype(int),
    )


def _own_swaps(case: Case, region: str) -> list[Swap]:
    return [case.swaps[region]] if region in case.swaps else []


def _control_swaps(case: Case, region: str) -> list[Swap]:
    return case.swap_controls.get(region, [])


def _moves(
    plan: Plan, scores: Sequence[np.ndarray], swaps_of: Callable[[Case, str], list[Swap]]
) -> tuple[np.ndarray, np.ndarray]:
    """(n images, k): the moves towards donors that differ in a concept, and their number."""
    truth = plan.targets.truth
    moves, counts = np.zeros((2, len(plan.cases), truth.shape[1]))
    for position, (case, found) in enumerate(zip(plan.cases, scores, strict=True)):
        for region, columns in plan.targets.columns.items():
            for swap in swaps_of(case, region):
                direction = np.nan_to_num(truth[swap.donor, columns] - truth[case.row, columns])
                moves[position, columns] += direction * (found[swap.edit] - found[0])[columns]
                counts[position, columns] += np.abs(direction)
    return moves, counts
