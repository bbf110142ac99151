"""Calling a metric, built in or a user's, on a set of scores."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import AuditRows
from cbmlab.errors import warn
from cbmlab.metrics.base import Metric, Result, undefined
from cbmlab.metrics.registry import arguments_of, is_built_in

NO_TEST_ROWS = "needs test rows, and the split has none"
NO_TRUTH = "needs true concept labels on test rows"
NO_LABELS = "needs the class labels"
NOT_FOR_VECTORS = "needs one score for each concept, not a vector"
NO_HEAD = "needs a model's head"
FAILED_WITH = "failed with"
_NEEDS = {
    "labels": NO_LABELS,
    "predictions": "needs the model's predictions",
    "probabilities": "needs the model's probabilities",
    "head": NO_HEAD,
    "classes": NO_HEAD,
    "embeddings": "needs embeddings",
}


def obstacle(sample: AuditRows) -> str | None:
    """Why no concept figure can be given."""
    if not sample.test.any():
        return NO_TEST_ROWS
    return None if sample.labelled_test.any() else NO_TRUTH


def run_metric(metric: Metric, score_set: ScoreSet) -> Result:
    """Call a metric on the rows that it asks for, with the arguments that it names."""
    scores, truth, sample = score_set.paired, score_set.truth, score_set.sample
    if not metric.needs_pairs and score_set.unpaired is not None:
        sample = score_set.whole_sample or sample
        scores, truth = score_set.unpaired, sample.table.truth
    if reason := obstacle(sample):
        return undefined(reason)
    if score_set.is_ordered.any() and not metric.takes_amounts:
        return undefined("takes only yes/no concepts, and no grades or numbers")
    if scores.ndim == 3 and not metric.takes_vectors:
        return undefined(NOT_FOR_VECTORS)
    if score_set.embeddings is not None and metric.judges_embeddings:
        scores = score_set.embeddings

    rows = sample.fit | sample.scored if metric.rows == "split" else sample.labelled_test
    offered = _offered(score_set, sample, rows)
    if metric.rows == "split":
        offered["train"] = sample.fit[rows]
    elif isinstance(metric.rows, float):
        offered["train"] = sample.first_part(rows, metric.rows)[rows]
    wanted = {name: offered[name] for name in arguments_of(metric)}
    parameters = inspect.signature(metric.compute).parameters
    for name, reason in _NEEDS.items():
        if name in wanted and wanted[name] is None:
            if parameters[name].default is inspect.Parameter.empty:
                return undefined(reason)
            del wanted[name]
    if is_built_in(metric):
        own = slice(None) if rows.all() else rows  # they write to no argument, so need no copy
        return metric.compute(scores[own], truth[own], **wanted)
    try:
        return _as_result(metric.compute(scores[rows], truth[rows], **wanted), int(rows.sum()))
    except (Exception, SystemExit) as error:  # a user's bug must not cost the trained models
        reason = f"{FAILED_WITH} {type(error).__name__}: {error}".rstrip(".: ")
        if not score_set.is_reference:
            warn(f"The metric {metric.key} is undefined, since it {reason}.")
        return undefined(reason)


def _as_result(returned: Any, n_rows: int) -> Result:
    """In plain numbers, as tables and saved results need them."""
    if not isinstance(returned, Result):
        returned = Result(getattr(returned, "value", returned), n_rows)
    value = _as_number(returned.value)
    note = None if returned.note is None else str(returned.note)
    if not np.isfinite(value):
        note = note or f"came out as {value}"
        value = np.nan
    details = {str(name): _as_number(figure) for name, figure in returned.details.items()}
    resamples = None if returned.resamples is None else np.array(returned.resamples, dtype=float)
    return replace(
        returned, value=value, n=int(returned.n), note=note, details=details, resamples=resamples
    )


def _as_number(value: Any) -> float:
    shape = tuple(getattr(value, "shape", ()))
    if np.prod(shape) != 1:
        raise TypeError(f"it returned the shape {shape}, not one number")
    number = value.item() if hasattr(value, "item") else value
    if not hasattr(number, "__float__"):
        raise TypeError(f"it returned {type(number).__name__}, not a number")
    return float(number)


def _offered(score_set: ScoreSet, sample: AuditRows, rows: np.ndarray) -> dict[str, Any]:
    """What a metric may ask for by name; None where it is unknown."""
    table = sample.table

    def of_model(values: Any) -> Any:
        return None if values is None or score_set.is_reference else values[rows]

    head = None if score_set.is_reference or score_set.unpaired is not None else table.head
    return {
        "labels": table.labels[rows] if table.has_labels else None,
        "predictions": of_model(table.predictions),
        "probabilities": of_model(table.probabilities),
        "head": head and (lambda scores: head.forward(scores, np.flatnonzero(rows))),
        "classes": head and head.classes,
        "embeddings": None if score_set.embeddings is None else score_set.embeddings[rows],
        "names": score_set.names,
        "subjects": sample.subjects(rows) if table.cases is None else table.cases[rows],
        "scale": score_set.scale,
        "seed": sample.seed,
    }
