"""How the label improves as an expert corrects more and more of each image's concepts."""

from dataclasses import dataclass

import numpy as np

from cbmlab.metrics.classification import class_counts

_MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class InterventionCurve:
    """Each of shape (steps,)."""

    corrected: np.ndarray  # how many units, from none to all
    accuracy: np.ndarray
    f1: np.ndarray


def intervention_curves(
    scores: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    logits: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    units: np.ndarray,
    seed: int,
) -> dict[str, InterventionCurve]:
    """For a random order, and for the most uncertain first. Unknown truth leaves a score alone.

    Parameters
    ----------
    classes : (n,) numbered as the columns of `logits`, (n, m), which a linear head gave
    weights : (m, k) of that head
    levels : (2, k), the scores that stand for absent and for present
    units : (k,) numbers from 0; concepts that share one, as a group does, are corrected together
    """
    changes = np.where(np.isnan(truth), 0, np.where(truth == 1, levels[1], levels[0]) - scores)
    sureness = np.abs(scores - levels.mean(axis=0)) / (levels[1] - levels[0]).clip(min=1e-12)
    count = int(units.max()) + 1
    least_sure = np.column_stack([sureness[:, units == u].min(axis=1) for u in range(count)])
    chance = np.random.default_rng(seed).random(least_sure.shape)
    steps = np.unique(np.linspace(0, count, _MOST_STEPS + 1).round().astype(int))

    def curve(order: np.ndarray) -> InterventionCurve:
        turns, figures = order.argsort(axis=1)[:, units], []
        for step in steps:
            predicted = (logits + (changes * (turns < step)) @ weights.T).argmax(axis=1)
            figures.append(
                (np.mean(predicted == classes), class_counts(classes, predicted).macro_f1)
            )
        return InterventionCurve(steps, *np.array(figures).T)

    return {
        "random": curve(chance.argsort(axis=1)),
        "most uncertain first": curve(np.lexsort((chance, least_sure), axis=1)),
    }
