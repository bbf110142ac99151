"""How far scores follow a region that is swapped in from an image with other true concepts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cbmlab.auditing.locality.plan import Case, Plan, Swap
from cbmlab.auditing.locality.ratios import Bootstrap, divided

_FEWEST_IMAGES = 4  # with a concept, without it, and swapped in it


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
    present = bootstrap.means(np.where(truth == 1, unedited, np.nan))
    absent = bootstrap.means(np.where(truth == 0, unedited, np.nan))
    gaps = np.nan_to_num(present - absent)

    def shares(moves: np.ndarray, counts: np.ndarray) -> np.ndarray:
        moved = bootstrap.sums(moves)
        distance = bootstrap.sums(counts) * gaps
        moved = np.column_stack([moved, moved.sum(axis=1)])
        distance = np.column_stack([distance, distance.sum(axis=1)])
        distance[distance == 0] = np.nan
        # A share of a distance that may be none would be any number at all.
        is_told_apart = bootstrap.interval(distance)[0] > 0
        # The bootstrap cannot see the doubt in a mean of one or two images.
        fewest = np.minimum.reduce([(truth == 1).sum(0), (truth == 0).sum(0), (counts > 0).sum(0)])
        is_enough = np.append(fewest, counts.any(axis=1).sum()) >= _FEWEST_IMAGES
        return np.where(is_told_apart & is_enough, divided(moved, distance), np.nan)

    own_moves, own_counts = _moves(plan, scores, _own_swaps)
    return Following(
        own=shares(own_moves, own_counts),
        control=shares(*_moves(plan, scores, _control_swaps)),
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
