"""How far scores move when a concept's own region is hidden, against its control."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.auditing.locality.plan import Plan
from cbmlab.auditing.ratios import Bootstrap, capped_ratio, divided

_FEWEST_FOR_A_RIVAL = 5  # images


@dataclass(frozen=True, eq=False)
class Changes:
    """Absolute changes, (n images, k). NaN where an image lacks the concept's region."""

    own: np.ndarray
    control: np.ndarray


def concept_changes(plan: Plan, changes: Sequence[np.ndarray]) -> Changes:
    """`changes` has, for each case, each edit's absolute change in each score: (edits, k)."""
    own = np.full((len(plan.cases), len(plan.targets.names)), np.nan)
    control = own.copy()
    for position, (case, change) in enumerate(zip(plan.cases, changes, strict=True)):
        for region, found in case.controls.items():
            columns = plan.targets.columns[region]
            edits = [entry.edit for entry in found]
            own[position, columns] = change[case.hides[region], columns]
            control[position, columns] = change[edits][:, columns].mean(axis=0)
    return Changes(own, control)


def mean_colour_changes(plan: Plan) -> Changes:
    """Those of a model that sees nothing but the whole image's mean colour."""
    shifts = []
    for case in plan.cases:
        shift = np.array([case.colour_shifts.get(edit, 0) for edit in range(len(case.images))])
        shifts.append(np.broadcast_to(shift[:, None], (len(shift), len(plan.targets.names))))
    return concept_changes(plan, shifts)


def place_changes(plan: Plan, changes: Sequence[np.ndarray], hidden: Changes) -> Changes:
    """In each region's stead, its place alone, against the same controls.

    Where every other image has a region in that place too, the two can't be told apart.
    """
    at_place = hidden.control.copy()
    by_case = dict(zip(plan.cases, changes, strict=True))
    for position, case in enumerate(plan.cases):
        for region, (control, *_) in case.controls.items():
            if control.region is None:
                host, edit = case.decoys.get(region, (case, case.hides[region]))
                columns = plan.targets.columns[region]
                at_place[position, columns] = by_case[host][edit, columns]
    return Changes(at_place, hidden.control)


def bystander_changes(plan: Plan, changes: Sequence[np.ndarray]) -> Changes:
    """In each concept's place, the mean of the concepts that aren't of its region.

    A model that knows a bird by its head moves every score when the head is hidden.
    """
    pooled = []
    for change in changes:
        means = np.zeros_like(change)
        for columns in plan.targets.columns.values():
            others = np.delete(change, columns, axis=1)
            means[:, columns] = others.sum(axis=1, keepdims=True) / max(others.shape[1], 1)
        pooled.append(means)
    return concept_changes(plan, pooled)


def ratios(changes: Changes, used: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    """(1 + resamples, k + 1): each concept's ratio, then that of the means over those `used`."""
    own = bootstrap.means(changes.own)
    control = bootstrap.means(changes.control)
    own = np.column_stack([own, own[:, used].sum(axis=1)])
    control = np.column_stack([control, control[:, used].sum(axis=1)])
    return capped_ratio(own, control)


def matrix(plan: Plan, changes: Sequence[np.ndarray]) -> pd.DataFrame:
    """The mean change of each concept (a row) when each region (a column) is hidden."""
    assert plan.data.regions is not None
    means = {}
    for region in plan.data.regions.names:
        pairs = zip(plan.cases, changes, strict=True)
        found = [change[case.hides[region]] for case, change in pairs if region in case.hides]
        if found:
            means[region] = np.mean(found, axis=0)
    return pd.DataFrame(means, pd.Index(plan.targets.names, name="concept"))


def rivals(plan: Plan, changes: Sequence[np.ndarray]) -> list[str | None]:
    """For each concept, a region whose controls move it at least as much as its own region does.

    The mean over many regions would hide one such region.
    """
    assert plan.data.regions is not None
    names = plan.data.regions.names
    own, control, counts = np.zeros((3, len(names), len(plan.targets.names)))
    for case, change in zip(plan.cases, changes, strict=True):
        for region, found in case.controls.items():
            columns = plan.targets.columns[region]
            for entry in found:
                if entry.region is not None:
                    other = names.index(entry.region)
                    own[other, columns] += change[case.hides[region], columns]
                    control[other, columns] += change[entry.edit, columns]
                    counts[other, columns] += 1
    is_rival = (counts >= _FEWEST_FOR_A_RIVAL) & (control >= own) & (control > 0)
    lead = np.where(is_rival, divided(control - own, counts), -1)
    return [names[column.argmax()] if column.max() >= 0 else None for column in lead.T]


def label_effects(
    plan: Plan, probabilities: Sequence[np.ndarray], bootstrap: Bootstrap
) -> pd.DataFrame:
    """By region: the change in the predicted class's probability, and how often the class flips."""
    regions = [name for name in plan.targets.columns if any(name in c.controls for c in plan.cases)]
    moved, flipped = np.full((2, 2, len(plan.cases), len(regions)), np.nan)
    for position, (case, chances) in enumerate(zip(plan.cases, probabilities, strict=True)):
        predicted = chances[0].argmax()
        change = np.abs(chances[:, predicted] - chances[0, predicted])
        flips = chances.argmax(axis=1) != predicted
        for region, found in case.controls.items():
            own = case.hides[region]
            edits = [entry.edit for entry in found]
            moved[:, position, regions.index(region)] = change[own], change[edits].mean()
            flipped[:, position, regions.index(region)] = flips[own], flips[edits].mean()
    own_means, control_means = map(bootstrap.means, moved)
    ratio = capped_ratio(own_means, control_means)
    low, high = bootstrap.interval(ratio)
    columns = {
        "locality": ratio[0],
        "low": low,
        "high": high,
        "own": own_means[0],
        "control": control_means[0],
        "flipped": np.nanmean(flipped[0], axis=0),
        "flipped_control": np.nanmean(flipped[1], axis=0),
        "images": (~np.isnan(moved[0])).sum(axis=0),
    }
    return pd.DataFrame(columns, pd.Index(regions, name="region"))
