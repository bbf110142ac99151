"""How the label improves as an expert corrects more and more of each image's concepts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from cbmlab.metrics.f1_y import class_counts, f1_influences
from cbmlab.metrics.questions import question_gains

_MOST_STEPS = 50


@dataclass(frozen=True, eq=False)
class InterventionCurve:
    """Each of shape (steps,)."""

    corrected: np.ndarray  # how many units, from none to all
    accuracy: np.ndarray
    f1: np.ndarray
    f1_error: np.ndarray  # its standard error
    mae: np.ndarray  # NaN where the label is a class
    mae_error: np.ndarray


def intervention_curves(
    scores: np.ndarray,
    intervention_values: np.ndarray,
    units: np.ndarray,
    classes: np.ndarray,
    classify: Callable[[np.ndarray], np.ndarray],
    seed: int,
    chances: np.ndarray,
    effects: np.ndarray,
    cases: np.ndarray | None = None,
    errors_of: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[str, InterventionCurve]:
    """For a random order, for the most uncertain first, and for the most useful first.

    Parameters
    ----------
    scores : (n, k) of the concepts that can be corrected
    intervention_values : (2, k), the scores that stand for absent and for present
    units : (k,) numbers from 0; concepts that share one, as a group does, are corrected together
    classes : (n,) numbers from 0
    classify : from an (n, k) mask of the concepts that are corrected, to (n, classes) logits
    chances, effects : as `question_gains` takes them. Its order is found anew after each step
    cases : (n,) numbers from 0, that rows share if they count as one
    errors_of : for a grade or a number, from logits to the (n,) absolute errors
    """
    sureness = np.abs(scores - intervention_values.mean(axis=0)) / (
        intervention_values[1] - intervention_values[0]
    ).clip(min=1e-12)
    count = int(units.max()) + 1
    least_sure = np.column_stack([sureness[:, units == u].min(axis=1) for u in range(count)])
    chance = np.random.default_rng(seed).random(least_sure.shape)
    steps = np.unique(np.linspace(0, count, _MOST_STEPS + 1).round().astype(int))

    def standard_error(influences: np.ndarray) -> float:
        return float(
            np.linalg.norm(influences if cases is None else np.bincount(cases, influences))
        )

    def curve(priorities: Callable[[np.ndarray], np.ndarray]) -> InterventionCurve:
        is_done = np.zeros(least_sure.shape, dtype=bool)
        figures = []
        for more in np.diff(steps, append=count):
            logits = classify(is_done[:, units])
            predicted = logits.argmax(axis=1)
            f1 = class_counts(classes, predicted).macro_f1
            of_f1 = standard_error(f1_influences(classes, predicted))
            errors = np.full(len(logits), np.nan) if errors_of is None else errors_of(logits)
            of_mae = standard_error((errors - errors.mean()) / len(errors))
            figures.append((np.mean(predicted == classes), f1, of_f1, errors.mean(), of_mae))
            order = np.argsort(np.where(is_done, np.inf, priorities(logits)), kind="stable")
            np.put_along_axis(is_done, order[:, :more], True, axis=1)
        return InterventionCurve(steps, *np.array(figures).T)

    def by_gain(logits: np.ndarray) -> np.ndarray:
        return -question_gains(softmax(logits, axis=1), effects, chances, units)

    by_doubt = np.lexsort((chance, least_sure), axis=1).argsort(axis=1)
    return {
        "random": curve(lambda _: chance),
        "most uncertain first": curve(lambda _: by_doubt),
        "most useful first": curve(by_gain),
    }
