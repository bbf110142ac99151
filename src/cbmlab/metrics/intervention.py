"""How the label improves as an expert corrects more and more of each image's concepts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cbmlab.metrics.f1_y import class_counts

_MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class InterventionCurve:
    """Each of shape (steps,)."""

    corrected: np.ndarray  # how many units, from none to all
    accuracy: np.ndarray
    f1: np.ndarray


def intervention_curves(
    scores: np.ndarray,
    intervention_values: np.ndarray,
    units: np.ndarray,
    classes: np.ndarray,
    classify: Callable[[np.ndarray], np.ndarray],
    seed: int,
) -> dict[str, InterventionCurve]:
    """For a random order, and for the most uncertain first.

    Parameters
    ----------
    scores : (n, k) of the concepts that can be corrected
    intervention_values : (2, k), the scores that stand for absent and for present
    units : (k,) numbers from 0; concepts that share one, as a group does, are corrected together
    classes : (n,) numbers from 0
    classify : from an (n, k) mask of the concepts that are corrected, to the predicted classes
    """
    sureness = np.abs(scores - intervention_values.mean(axis=0)) / (
        intervention_values[1] - intervention_values[0]
    ).clip(min=1e-12)
    count = int(units.max()) + 1
    least_sure = np.column_stack([sureness[:, units == u].min(axis=1) for u in range(count)])
    chance = np.random.default_rng(seed).random(least_sure.shape)
    steps = np.unique(np.linspace(0, count, _MOST_STEPS + 1).round().astype(int))

    def curve(order: np.ndarray) -> InterventionCurve:
        turns = order.argsort(axis=1)[:, units]
        figures = []
        for step in steps:
            predicted = classify(turns < step)
            figures.append(
                (np.mean(predicted == classes), class_counts(classes, predicted).macro_f1)
            )
        return InterventionCurve(steps, *np.array(figures).T)

    return {
        "random": curve(chance.argsort(axis=1)),
        "most uncertain first": curve(np.lexsort((chance, least_sure), axis=1)),
    }
