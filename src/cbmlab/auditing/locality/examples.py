"""The edits that a report shows: typical ones, of the least and the most local concepts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cbmlab.auditing.locality.edits import Hidden, Swapped
from cbmlab.auditing.locality.hiding import Changes
from cbmlab.auditing.locality.plan import Plan
from cbmlab.auditing.locality.records import Edit, Example

_AT_EACH_END = 2


def choose_examples(
    plan: Plan, scores: Sequence[np.ndarray], changes: Changes, concepts: pd.DataFrame
) -> list[Example]:
    """`scores` has each case's (edits, k), on the model's own scale."""
    truth = plan.targets.truth[[case.row for case in plan.cases]]
    is_tested = ~np.isnan(changes.own)
    is_present = is_tested & (truth == 1)
    ratios = concepts["locality"].to_numpy()
    ranked = np.argsort(ratios, kind="stable")[: np.count_nonzero(~np.isnan(ratios))]
    if is_present[:, ranked].any():  # hiding what isn't there shows little
        ranked = ranked[is_present[:, ranked].any(axis=0)]
        is_tested = is_present
    examples = []
    for column in dict.fromkeys([*ranked[:_AT_EACH_END], *ranked[-_AT_EACH_END:]]):
        positions = np.flatnonzero(is_tested[:, column])
        lead = changes.own[positions, column] - changes.control[positions, column]
        median = positions[np.argsort(lead, kind="stable")[len(lead) // 2]]
        examples.append(_example(plan, median, column, scores[median][:, column]))
    return examples


def _example(plan: Plan, position: int, column: int, scores: np.ndarray) -> Example:
    case = plan.cases[position]
    region = plan.targets.regions[column]
    assert region is not None

    def shown(title: str, edit: int, donor: int | None = None) -> Edit:
        image = case.images[edit]
        if isinstance(image, Hidden):
            return Edit(title, float(scores[edit]), image.where, image.colour)
        assert isinstance(image, Swapped) and donor is not None
        source = plan.data.ids[donor]
        return Edit(title, float(scores[edit]), image.where, (), source, image.donor_where)

    control = case.controls[region][0]
    edits = [
        shown(f"{region} hidden", case.hides[region]),
        shown(f"control: as much hidden {_place(control.region)}", control.edit),
    ]
    swap = case.swaps.get(region)
    truth = plan.targets.truth[:, column]
    if swap is not None and abs(truth[swap.donor] - truth[case.row]) == 1:
        title = f"{region} of an image {'with' if truth[swap.donor] else 'without'} it"
        edits.append(shown(title, swap.edit, swap.donor))
    name = plan.targets.names[column]
    return Example(name, plan.data.ids[case.row], float(scores[0]), edits)


def _place(region: str | None) -> str:
    return "elsewhere" if region is None else f"at {region}"
