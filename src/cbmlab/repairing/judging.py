"""The test images that judge a repair: which, how many, and what they have settled so far.

Every test image is as likely to be asked about as any other, so no figure needs a correction.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.verdicts import FAILED, RELIABLE_FROM, SOUND
from cbmlab.data.cases import apart, count_cases, in_cases_of, one_of_each
from cbmlab.data.dataset import Dataset
from cbmlab.data.levels import sides_of
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import codes_of
from cbmlab.errors import counted, listing
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE
from cbmlab.metrics.concept_tests.seen import judge_sight
from cbmlab.names import path_key
from cbmlab.repairing.acquisition import labelled_rows

_FIRST_SHARE, _LARGEST_SHARE = 0.25, 0.5  # of a round
_ENOUGH_TEST_ROWS = 30
_LEAST_GAP = 0.03  # an AUC nearer than this to the bar is taken to be that far from it
_NAMED = 6


@dataclass(frozen=True, eq=False)
class Standing:
    table: pd.DataFrame  # by concept: verdict, settled, more_images
    judged: int  # test images that have labels
    left: int  # test images that nobody has been asked about

    @property
    def within_reach(self) -> pd.Series:
        """The images that each unsettled concept needs, if that many are left; fewest first."""
        needs = self.table["more_images"][~self.table["settled"]]
        return needs[needs <= self.left].sort_values(kind="stable").astype(int)

    @property
    def can_settle_more(self) -> bool:
        """A forecast from the first few images is too rough to give up on."""
        return bool(self.left) and (self.judged < _ENOUGH_TEST_ROWS or len(self.within_reach) > 0)

    def sentences(self) -> list[str]:
        table = self.table
        settled = table[table["settled"]]
        sentences = [
            f"{counted(self.judged, 'test image')} settle the verdicts of {len(settled)} of "
            f"{counted(len(table), 'concept')}."
        ]
        for words, verdicts in (("Read from the image", SOUND), ("Not to be believed", FAILED)):
            if len(names := settled.index[settled["verdict"].isin(verdicts)]):
                sentences.append(f"{words}: {listing(names, _NAMED)}.")
        needs = self.within_reach
        if len(needs):
            half = needs.iloc[(len(needs) - 1) // 2]
            sentence = f"About {half:,} more would settle another {(needs <= half).sum()}"
            rest = f", and about {needs.max():,} would settle {len(needs)}"
            sentences.append(f"{sentence}{rest if needs.max() > half else ''}.")
        unsettled = table["more_images"][~table["settled"]]
        if len(far := unsettled[unsettled > self.left]):
            sentences.append(
                f"{counted(len(far), 'concept')} would take {far.min():,.0f} or more, beyond the "
                f"{counted(self.left, 'unlabelled test image')} that DATA has."
            )
        if hopeless := int(unsettled.isna().sum()):
            sentences.append(
                f"For {counted(hopeless, 'concept')}, no labelled image differs from its class, so "
                "random images are unlikely to settle anything."
            )
        return sentences


def standing_of(
    table: ScoreTable, concepts: pd.DataFrame, labels: np.ndarray, asked: np.ndarray
) -> Standing:
    """`concepts` is the audit's table. `labels`, (n, k), has those of the train rows too."""
    test = apart(np.asarray(table.split == "test"), table.cases)
    classes = table.target.strata(table.labels)
    cases = None if table.cases is None else codes_of(table.cases)[test]
    none = np.zeros(len(concepts), dtype=bool)
    kinds = table.kinds_of(table.truth_names)
    sight = judge_sight(table.scores[test], labels[test], classes[test], cases, none, kinds=kinds)
    sides = sides_of(labels)
    rows = []
    for j, concept in enumerate(concepts.itertuples()):
        is_inconclusive = concept.verdict == "unproven" and concept.auc < RELIABLE_FROM
        is_settled = concept.verdict in (*SOUND, *FAILED)
        more = 0.0
        if not is_settled:
            rarity, exceptions = _rates(sides[:, j], classes, test)
            with np.errstate(divide="ignore", invalid="ignore"):
                more = _images_for_accuracy(concept, rarity)
                if not is_inconclusive and concept.seen is pd.NA:
                    more = max(more, sight.more_exceptions(j) / exceptions)
        rows.append((concept.verdict, is_settled, 0.0 if is_settled else _rounded(more)))
    has_labels = ~np.isnan(labels).all(axis=1)
    is_done = has_labels | np.isin(np.arange(len(test)), asked)
    is_done = in_cases_of(is_done, table.copies)
    return Standing(
        pd.DataFrame(rows, concepts.index, ["verdict", "settled", "more_images"]),
        judged=int((test & has_labels).sum()),
        left=count_cases(test & ~is_done, table.copies),
    )


def _rates(labels: np.ndarray, classes: np.ndarray, test: np.ndarray) -> tuple[float, float]:
    """The shares of test images that have the rarer value, and that are exceptions."""
    rates = pd.Series(labels).groupby(classes).mean()
    expected = rates.reindex(classes[test]).dropna()
    if expected.empty:
        return np.float64(0), np.float64(0)
    return min(expected.mean(), 1 - expected.mean()), np.minimum(expected, 1 - expected).mean()


def _images_for_accuracy(concept: Any, rarity: float) -> float:
    """For enough of either value, and then for an interval that is clear of the bar."""
    fewer = min(concept.positives, concept.negatives)
    if fewer < LEAST_OF_EACH_VALUE:
        return (LEAST_OF_EACH_VALUE - fewer) / rarity
    if not concept.auc < RELIABLE_FROM:
        return 0.0
    times = ((concept.auc_high - concept.auc) / max(RELIABLE_FROM - concept.auc, _LEAST_GAP)) ** 2
    return (concept.positives + concept.negatives) * (times - 1)


def _rounded(images: float) -> float:
    """Up to tens, and to two digits."""
    return float(f"{10 * max(1, np.ceil(images / 10)):.1e}") if np.isfinite(images) else np.nan


def has_test_truth(data: Dataset) -> bool:
    judged = data.judged
    return (labelled_rows(data) & judged).sum() >= min(_ENOUGH_TEST_ROWS, judged.sum())


def sample_size(data: Dataset, budget: int, standing: Standing | None, share: float | None) -> int:
    """Up to half of a round, while that can settle a verdict, and none once it cannot."""
    if share is not None:
        return round(share * budget)
    if has_test_truth(data):
        return 0
    if standing is None or standing.judged < _ENOUGH_TEST_ROWS:
        return round(_FIRST_SHARE * budget)
    return min(round(_LARGEST_SHARE * budget), max(standing.within_reach, default=0))


def sample_rows(data: Dataset, unavailable: np.ndarray, count: int) -> np.ndarray:
    """The next test rows of an order in which no model and no seed has a say.

    It is random within each class, and any start of it has its share of every class.
    """
    rows = np.flatnonzero(one_of_each(data.judged, data.copies))
    unavailable = in_cases_of(unavailable, data.copies)
    images = pd.DataFrame({"label": data.labels[rows], "done": unavailable[rows]}, rows)
    images["chance"] = [_chance(path_key(data.ids[row])) for row in rows]
    images = images.sort_values(["done", "chance"], ascending=[False, True])
    by_class = images.groupby("label")["chance"]
    start = by_class.transform("sum") % 1  # each class's own, so that a small one has its chance
    images["turn"] = (by_class.cumcount() + start) / by_class.transform("size")
    return images[~images["done"]].sort_values("turn", kind="stable").index.to_numpy()[:count]


def _chance(name: str) -> float:
    """From 0 to 1, whatever the order of the rows."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) / 2**32
