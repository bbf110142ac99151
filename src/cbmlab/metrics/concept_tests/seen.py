"""Whether each concept is seen: whether its score follows the concept where the class doesn't.

The test is of the within-class AUC. A score that passes could still be reading something else that
goes with the concept: the model's doubt about the class, a subgroup, or another concept. So it must
pass again with each of those held equal. A test that cannot be run is not passed.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import logit, ndtr, ndtri
from scipy.stats import false_discovery_control

from cbmlab.data.kinds import ConceptKind
from cbmlab.data.levels import is_yes_no, sides_of
from cbmlab.data.splits import codes_of
from cbmlab.metrics.concept_tests.class_doubt import (
    beyond_class_mixtures,
    beyond_probabilities,
    leans_on_class,
)
from cbmlab.metrics.concept_tests.proxies import find_proxies, follows_an_amount_more
from cbmlab.metrics.concept_tests.within_class import WithinClass, centred_within
from cbmlab.metrics.concept_tests.within_folds import standardised_within
from cbmlab.metrics.concordance import CONCORDANCES
from cbmlab.solvers.runtime import in_threads

SEEN_FROM = 0.6
LEVEL = 0.025  # one-sided, as an end of a 95% interval is
RIVAL_LEVEL = 0.01  # stricter, since a score that reads a rival passes the first test for sure
_WEAK_CLASS_AUC = 0.7
_EXCEPTIONS_TO_SHOW_DOUBT = 12  # with fewer, a score that mixes classes shows no sign of it
_POWER = 0.8
_HOPED_FOR = (0.68, 0.85)  # the within-class AUCs that advice on labels may assume


@dataclass(frozen=True)
class Rival:
    """What a score may be reading in place of its concept, which a test failed to rule out."""

    kind: Literal["doubt", "subgroup", "concept"]
    found: WithinClass  # with that held equal. Its AUC is NaN if the test could not be run
    concepts: Sequence[int] = ()
    is_closer: bool = False  # an amount, which the score follows more than its own concept


@dataclass(frozen=True, eq=False)
class Sight:
    """Each has an entry for each concept."""

    within: Sequence[WithinClass]
    seen: pd.arrays.BooleanArray  # null where the data cannot tell
    rivals: Mapping[int, Rival]  # of the concepts that passed the first test, and are not seen

    def more_exceptions(self, concept: int) -> int:
        """About how many more would settle it, if they bear out those that there are."""
        found = self.within[concept]
        if (rival := self.rivals.get(concept)) and rival.kind != "doubt":
            found = rival.found
        tests = max(1, sum(other.exceptions > 0 for other in self.within))
        if found.auc < SEEN_FROM:
            error = (SEEN_FROM - 0.5) / (ndtri(1 - LEVEL) + ndtri(_POWER))
        else:
            hoped = np.clip(np.nan_to_num(found.auc, nan=1), *_HOPED_FOR)
            error = (hoped - 0.5) / (ndtri(1 - LEVEL / tests) + ndtri(_POWER))
        if np.isnan(found.auc):
            return int(np.ceil(1 / (12 * error**2)))
        # One that is unsettled in spite of that many gets twice as many.
        times = (found.null_error / error) ** 2
        return int(np.ceil(found.exceptions * (times - 1 if times > 1.5 else 1)))


@dataclass(frozen=True, eq=False)
class _Rows:
    scores: np.ndarray
    truth: np.ndarray
    classes: np.ndarray
    subjects: np.ndarray | None
    folds: np.ndarray | None
    kinds: Sequence[ConceptKind]
    strata: np.ndarray

    def measure(
        self,
        concept: int,
        score: np.ndarray | None = None,
        alike: np.ndarray | None = None,
        are_codes: bool = False,
    ) -> WithinClass:
        """Among rows of one class that agree in the columns of `alike` too."""
        score = self.scores[:, concept] if score is None else score
        strata = self.strata
        if alike is not None and not are_codes and not is_yes_no(alike).all():
            # Few rows agree exactly in amounts, so their part of the score is regressed out too.
            held = centred_within(alike, strata)
            own = centred_within(score[:, None], strata)[:, 0]
            score = (
                score - np.nan_to_num(alike) @ np.linalg.lstsq(held, own, rcond=1e-9)[0]
            ).round(9)
            alike = sides_of(alike)
        for column in () if alike is None else alike.T:
            score = np.where(np.isnan(column), np.nan, score)
            strata = codes_of(strata * len(strata) + codes_of(np.nan_to_num(column)))
        within_class = CONCORDANCES[self.kinds[concept].name].within_class
        return within_class(score, self.truth[:, concept], strata, self.subjects, self.folds)


def judge_sight(
    scores: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    subjects: np.ndarray | None,
    may_follow_class: np.ndarray,
    folds: np.ndarray | None = None,
    probabilities: np.ndarray | None = None,
    subgroups: np.ndarray | None = None,
    *,
    kinds: Sequence[ConceptKind],
    strata: np.ndarray | None = None,
) -> Sight:
    """`scores` and `truth` are (n, k); `classes`, `subjects` and `folds` are (n,) numbers from 0.

    `may_follow_class`, (k,), is false for a score that shows no sign of the class, given its truth.
    `probabilities` is (n, classes), and `subgroups` (n, columns) numbers. Rows are compared
    within `strata`, if those are finer than the classes.
    """
    rows = _Rows(
        scores, truth, classes, subjects, folds, kinds, classes if strata is None else strata
    )
    within = list(in_threads(rows.measure, range(truth.shape[1])))
    passes = _pass(within, LEVEL)
    passers = np.flatnonzero(passes)
    pooled = standardised_within(scores, folds)
    are_few = np.array([found.exceptions for found in within]) < _EXCEPTIONS_TO_SHOW_DOUBT
    are_suspects = passes & (may_follow_class | are_few)
    if len(others := np.flatnonzero(passes & ~are_suspects)):
        are_suspects[others] = leans_on_class(pooled, truth, classes, others)
    rivals = dict(_doubt_as_rival(rows, np.flatnonzero(are_suspects), probabilities))
    proxies = find_proxies(pooled, truth, classes, passers)

    def rival_of(concept: int, others: list[int]) -> Rival:
        own, other = truth.T[[concept, others[0]]]
        if follows_an_amount_more(pooled[:, concept], own, other, classes):
            return Rival("concept", WithinClass(0), others[:1], is_closer=True)
        return Rival("concept", rows.measure(concept, alike=truth[:, others]), others)

    rivals |= _failures((concept, rival_of(concept, others)) for concept, others in proxies.items())
    if subgroups is not None:
        rivals |= _failures(
            (concept, Rival("subgroup", rows.measure(concept, alike=subgroups, are_codes=True)))
            for concept in passers.tolist()
        )

    seen = passes & ~np.isin(np.arange(len(within)), list(rivals))
    is_refuted = np.array([found.interval[1] < SEEN_FROM for found in within], dtype=bool)
    for concept, rival in rivals.items():
        # Taking out the doubt takes some of an honest score with it, so that refutes nothing.
        is_refuted[concept] = rival.kind != "doubt" and rival.found.interval[1] < SEEN_FROM
    return Sight(within, pd.arrays.BooleanArray(seen, ~(seen | is_refuted)), rivals)


def _pass(results: Sequence[WithinClass], level: float) -> np.ndarray:
    are_clear = [found.auc >= SEEN_FROM and found.interval[0] > 0.5 for found in results]
    p_values = holm(np.array([found.p_value for found in results]))
    return np.array(are_clear, dtype=bool) & (p_values <= level)


def _failures(tested: Iterable[tuple[int, Rival]]) -> dict[int, Rival]:
    rivals = dict(tested)
    passes = _pass([rival.found for rival in rivals.values()], RIVAL_LEVEL)
    return {c: rivals[c] for c, has_passed in zip(rivals, passes, strict=True) if not has_passed}


def _doubt_as_rival(
    rows: _Rows, suspects: np.ndarray, probabilities: np.ndarray | None
) -> Iterator[tuple[int, Rival]]:
    if not len(suspects):
        return
    is_ordered = np.array([kind.is_ordered for kind in rows.kinds])
    forms = [standardised_within(form, rows.folds) for form in _forms(rows.scores, is_ordered)]
    rests = np.array([beyond_class_mixtures(form, rows.classes)[:, suspects] for form in forms])
    untested = np.isnan(rests).all(axis=(0, 1))
    if probabilities is not None and untested.any():
        known = rows.truth, rows.classes, probabilities, suspects
        left = np.array([beyond_probabilities(form, *known) for form in forms])[:, :, untested]
        rests[:, :, untested] = np.where(np.isnan(left).any(axis=0), np.nan, left)

    def beyond_doubt(place: int) -> tuple[float, WithinClass]:
        """The p-value and the result of the weakest form that can be tested."""
        concept = suspects[place]
        tests = []
        for rest in rests[:, :, place]:
            if not np.isnan((found := rows.measure(concept, rest)).auc):
                # Of hard scores a mix leaves lopsided noise, whose ranks differ but not its mean.
                of_means = _p_value_of_means(rest, rows.truth[:, concept], rows.strata)
                tests.append((max(found.p_value, of_means), found))
        return max(tests, key=lambda test: test[0], default=(np.nan, WithinClass(0)))

    p_values, results = zip(*in_threads(beyond_doubt, range(len(suspects))), strict=True)
    q_values = np.array(p_values)
    was_run = ~np.isnan(q_values)
    if was_run.any():
        q_values[was_run] = false_discovery_control(q_values[was_run])
    for concept, found, q_value in zip(suspects.tolist(), results, q_values, strict=True):
        if not (_beats_the_class(rows, concept) if np.isnan(q_value) else q_value <= LEVEL):
            yield concept, Rival("doubt", found)


def _beats_the_class(rows: _Rows, concept: int) -> bool:
    """Whether the class says little of the concept, and the score says more even within classes.

    Doubt about such a class could not do that.
    """
    truth = rows.truth[:, concept]
    usual = pd.Series(truth).groupby(rows.classes).transform("mean").to_numpy()
    within_class = CONCORDANCES[rows.kinds[concept].name].within_class
    of_class = within_class(usual, truth, np.zeros_like(rows.classes))
    return bool(of_class.auc < _WEAK_CLASS_AUC < rows.measure(concept).interval[0])


def _p_value_of_means(score: np.ndarray, truth: np.ndarray, classes: np.ndarray) -> float:
    """One-sided, that within classes the score is higher on average with the concept."""
    known = ~np.isnan(score + truth)
    score, truth = centred_within(np.column_stack([score, truth])[known], classes[known]).T
    error = np.linalg.norm(score) * np.linalg.norm(truth) / np.sqrt(len(score))
    return float(ndtr(-score @ truth / error)) if error else 1.0


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjusted over those that aren't NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted


def _forms(scores: np.ndarray, is_ordered: np.ndarray) -> list[np.ndarray]:
    """Probabilities may be a mix of the classes' own, or the sigmoid of a mix."""
    plain = scores[:, ~is_ordered]
    if plain.size and np.nanmin(plain) >= 0 and np.nanmax(plain) <= 1:
        return [scores, np.where(is_ordered, scores, logit(scores.clip(1e-9, 1 - 1e-9)))]
    return [scores]
