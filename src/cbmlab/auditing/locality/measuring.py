"""From a model's scores on a plan's images to the test's figures and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.auditing.locality import hiding
from cbmlab.auditing.locality.examples import choose_examples
from cbmlab.auditing.locality.plan import Plan
from cbmlab.auditing.locality.records import (
    ABOUT_AS_MUCH,
    CLEARLY,
    FEWEST_IMAGES,
    LOCAL,
    NOT_LOCAL,
    PARTLY_LOCAL,
    UNCLEAR,
    LocalityResult,
)
from cbmlab.auditing.locality.swapping import following
from cbmlab.auditing.ratios import HIGHEST, Bootstrap
from cbmlab.errors import counted

_ROUNDING = 1e-6  # of a score's size
_MOST_NOISE = 0.5  # of the change that hiding makes
_OVERALL = ("locality", "low", "high", "floor", "bystanders", "own", "control", "images", "swaps")
_UNLOOKING = (
    ("floor", "the region's colour and place alone"),
    ("bystanders", "the concepts of other regions"),
)
_FOLLOWING = ("follows", "follows_control")


@dataclass(frozen=True, eq=False)
class Outputs:
    """A model's answers on each of a plan's images, case after case."""

    scores: np.ndarray  # (passes, k)
    probabilities: np.ndarray | None = None  # (passes, classes)
    noise: np.ndarray | None = None  # (k,) the mean change between two passes of one image


def measure(plan: Plan, outputs: Outputs) -> LocalityResult:
    starts = np.cumsum([0, *(len(case.images) for case in plan.cases)])[:-1]
    spread = _spread(outputs.scores, starts)
    scores = np.split(outputs.scores / spread, starts[1:])
    changes = [np.abs(found - found[0]) for found in scores]
    rows = [case.row for case in plan.cases]
    cases = plan.data.cases
    bootstrap = Bootstrap.over(len(rows), None if cases is None else cases[rows], plan.seed)

    hidden = hiding.concept_changes(plan, changes)
    matrix = hiding.matrix(plan, changes)
    reasons = _why_undefined(plan, hidden, matrix, spread, outputs.noise)
    used = np.array([reason is None for reason in reasons])
    table, ratios = _hiding_table(plan, changes, hidden, used, bootstrap)
    table = table.assign(**_swapping_columns(plan, scores, bootstrap))
    table.loc[~np.append(used, used.any()), table.columns.drop(["images", "swaps"])] = np.nan
    table["rival"] = pd.Series([*hiding.rivals(plan, changes), None], dtype=object)
    reasons.append(None if used.any() else _commonest(reasons, plan.targets.regions))
    judged = [
        (None, reason) if reason else _verdict(figures)
        for reason, (_, figures) in zip(reasons, table.iterrows(), strict=True)
    ]
    table[["verdict", "reason"]] = judged

    overall = table.iloc[-1]
    concepts = table.iloc[:-1].drop(columns=["to_beat", "is_beaten"]).set_axis(matrix.index)
    concepts.insert(0, "region", plan.targets.regions)
    label = None
    if outputs.probabilities is not None:
        label = hiding.label_effects(plan, np.split(outputs.probabilities, starts[1:]), bootstrap)
    keys = [*_OVERALL, *(name + end for name in _FOLLOWING for end in ("", "_low", "_high"))]
    return LocalityResult(
        figures={key: float(overall[key]) for key in keys},
        reason=reasons[-1],
        verdict=judged[-1][0],
        concepts=concepts,
        matrix=matrix,
        label=label,
        examples=choose_examples(plan, np.split(outputs.scores, starts[1:]), hidden, concepts),
        images={plan.data.ids[row]: plan.data.images[row] for row in rows},
        provenance=_provenance(plan, int(used.sum())),
        resamples=ratios[1:, -1] if used.any() else None,
    )


def _spread(scores: np.ndarray, unedited: np.ndarray) -> np.ndarray:
    """Each score's standard deviation; infinite for a constant one, so that it never changes.

    It is over the unedited images, unless the edits vary more: a rare concept may not vary at all.
    """
    spread = np.maximum(scores[unedited].std(axis=0), scores.std(axis=0))
    return np.where(spread > _ROUNDING * np.abs(scores).max(axis=0), spread, np.inf)


def _why_undefined(
    plan: Plan,
    hidden: hiding.Changes,
    matrix: pd.DataFrame,
    spread: np.ndarray,
    noise: np.ndarray | None,
) -> list[str | None]:
    """For each concept, why it has no ratio; None if it has one."""
    has_images = ~np.isnan(hidden.own).all(axis=0)
    largest = np.maximum(matrix.max(axis=1), np.nan_to_num(hidden.control).mean(axis=0)).to_numpy()
    is_noisy = noise is not None and (noise / spread).sum() > _MOST_NOISE * largest.sum()

    def reason(column: int) -> str | None:
        if plan.targets.regions[column] is None:
            return "It has no region that is marked."
        if not has_images[column]:
            return "Its region is in none of the images that were tested."
        if np.isinf(spread[column]):
            return "The score is the same for every image: the model ignores the image."
        if is_noisy:
            return (
                "Scores differ between two passes of one image about as much as after an edit. "
                "The model ignores the image, or is random: turn off dropout and augmentation."
            )
        if largest[column] == 0:
            return "The score is the same whichever region is hidden."
        return None

    return [reason(column) for column in range(len(spread))]


def _commonest(reasons: Sequence[str | None], regions: Sequence[str | None]) -> str:
    placed = [reason for reason, region in zip(reasons, regions, strict=True) if region]
    return str(pd.Series(placed).mode()[0])


def _hiding_table(
    plan: Plan,
    changes: Sequence[np.ndarray],
    hidden: hiding.Changes,
    used: np.ndarray,
    bootstrap: Bootstrap,
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each concept, then one for all; and their bootstrapped ratios."""
    ratios = hiding.ratios(hidden, used, bootstrap)
    ratios[:, np.isnan(ratios[0])] = 0  # it answers to some region, and never to its own
    floors = hiding.ratios(hiding.mean_colour_changes(plan), used, bootstrap)
    places = hiding.ratios(hiding.place_changes(plan, changes, hidden), used, bootstrap)
    floors = np.minimum(floors * np.fmax(places, 1), HIGHEST)
    bystanders = hiding.ratios(hiding.bystander_changes(plan, changes), used, bootstrap)
    to_beat = np.fmax(np.fmax(floors, bystanders), 1)
    low, high = bootstrap.interval(ratios)
    is_tested = ~np.isnan(hidden.own)

    def with_mean(values: np.ndarray) -> np.ndarray:
        means = bootstrap.means(values)[0]
        return np.append(means, means[used].mean() if used.any() else np.nan)

    columns = {
        "locality": ratios[0],
        "low": low,
        "high": high,
        "floor": floors[0],
        "bystanders": bystanders[0],
        "to_beat": to_beat[0],
        "is_beaten": (bootstrap.interval(ratios / to_beat)[0] > 1).astype(float),
        "own": with_mean(hidden.own),
        "control": with_mean(hidden.control),
        "images": np.append(is_tested.sum(axis=0), is_tested.any(axis=1).sum()),
    }
    return pd.DataFrame(columns), ratios


def _swapping_columns(
    plan: Plan, scores: Sequence[np.ndarray], bootstrap: Bootstrap
) -> dict[str, np.ndarray]:
    found = following(plan, scores, bootstrap)
    columns = {}
    for name, shares in zip(_FOLLOWING, (found.own, found.control), strict=True):
        columns[name] = shares[0]
        columns[f"{name}_low"], columns[f"{name}_high"] = bootstrap.interval(shares)
    swaps = sum(len(case.swaps) for case in plan.cases)
    return columns | {"swaps": np.append(found.swaps, swaps)}


def _verdict(figures: pd.Series) -> tuple[str, str]:
    ratio = figures["locality"]
    to_beat = figures["to_beat"]
    rival = figures["rival"]
    said = f"Hiding its own region moves it {ratio:.1f} times as much as hiding elsewhere."
    if rival is not None:
        said += f" Hiding '{rival}' moves it at least as much as hiding its own."
    if figures["images"] < FEWEST_IMAGES or np.isnan(figures["low"]):
        images = counted(figures["images"], "image")
        return UNCLEAR, f"{said} That is from {images}: a verdict needs {FEWEST_IMAGES} or more."
    if ratio < ABOUT_AS_MUCH and figures["high"] < CLEARLY:
        return NOT_LOCAL, said
    if figures["is_beaten"]:
        return (LOCAL if ratio >= CLEARLY * to_beat and rival is None else PARTLY_LOCAL), said
    if figures["low"] > 1 and to_beat > 1:
        who = next(who for key, who in _UNLOOKING if figures[key] == to_beat)
        return (
            UNCLEAR,
            f"{said} It does not clearly beat {who}, at {to_beat:.1f}.",
        )
    return UNCLEAR, f"{said} More images would narrow its interval."


def _provenance(plan: Plan, concepts: int) -> dict[str, int]:
    found = [entries[0] for case in plan.cases for entries in case.controls.values()]
    moved = sum(entry.region is None for entry in found)
    return {
        "images": len(plan.cases),
        "marked_images": plan.available,
        "passes": plan.passes,
        "concepts": concepts,
        "marked_controls": len(found) - moved,
        "moved_controls": moved,
        "seed": plan.seed,
    }
