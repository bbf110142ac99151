"""How well a score orders a concept's true values, for each kind of concept."""

from collections.abc import Callable
from dataclasses import dataclass

from cbmlab.data.kinds import YES_NO
from cbmlab.metrics.auc import Ranking, rank_within_folds
from cbmlab.metrics.concept_tests.within_class import WithinClass, within_class


@dataclass(frozen=True)
class Concordance:
    overall: Callable[..., Ranking]  # with the arguments of `rank_within_folds`
    within_class: Callable[..., WithinClass]  # with those of `within_class`


CONCORDANCES = {YES_NO.name: Concordance(rank_within_folds, within_class)}  # by a kind's name
