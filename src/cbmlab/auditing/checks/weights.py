"""Each concept's part in a linear head: its weight, its influence, and whether it makes sense."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import problem
from cbmlab.auditing.records import CheckResult, Column
from cbmlab.auditing.rows import AuditRows
from cbmlab.auditing.wording.phrases import Sentence, Values
from cbmlab.data.arrays import filled_with_median
from cbmlab.data.cases import one_of_each
from cbmlab.data.kinds import intervention_values_of
from cbmlab.data.levels import sides_of
from cbmlab.data.score_tables import ScoreTable
from cbmlab.errors import listing
from cbmlab.metrics.associations import class_associations, contrary_weights
from cbmlab.metrics.base import Result, share
from cbmlab.metrics.published.nec_anec import nec

_TOP_WEIGHTS = 6
_NOTABLE_HARM = 0.05  # to a probability


def run(given: CheckInput) -> CheckResult:
    table = given.sample.table
    scores = np.arange(len(table.names)) if given.matching is None else given.matching.scores
    contrary = _contrary(given.sample)
    own = [contrary.get(score) for score in scores.tolist()]
    notes = [found and _CONTRARY_NOTE.format_map(found) for found in own]
    columns = given.by_concept(
        weight=np.nan if table.weights is None else np.abs(table.weights).max(axis=0)[scores],
        influence=_influence(table)[scores],
        contrary_to=np.array([found and found["favoured"] for found in own], dtype=object),
        contrary_note=np.array(notes, dtype=object),
    )
    result = CheckResult(columns)
    by_influence = [at for at in np.argsort(-columns["influence"], kind="stable") if own[at]]
    if by_influence:
        first = contrary[scores[by_influence[0]]]
        result.findings.append(problem("contrary_weights", columns.index[by_influence], **first))
    if table.weights is not None and not given.folds:
        result.figures["nec"] = Result(nec(table.weights))
    if given.folds or (table.head is not None and given.with_curves):
        result.tables["top_weights"] = _top_weights(table)
    return result


def _top_weights(table: ScoreTable) -> pd.DataFrame | None:
    weights = _weights_by_class(table)
    if table.label_values is not None and table.weights is not None:
        weights = pd.DataFrame(table.weights, [f"a higher {table.target.kind}"])
    if weights is None:
        return None
    found = [
        (name, table.names[column], row.iloc[column])
        for name, row in weights.iterrows()
        for column in np.argsort(-row.abs().to_numpy(), kind="stable")[:_TOP_WEIGHTS]
        if row.iloc[column]
    ]
    return pd.DataFrame(found, columns=["class", "concept", "weight"]).set_index("class")


def _weights_by_class(table: ScoreTable) -> pd.DataFrame | None:
    """(classes, k). A lone row of weights is the second class's, against zeros for the first."""
    weights, classes = table.weights, table.weight_classes
    if weights is None or classes is None:
        return None
    if len(weights) == 1 and len(classes) == 2:
        weights = np.vstack([np.zeros_like(weights), weights])
    return pd.DataFrame(weights, list(classes)) if len(weights) == len(classes) else None


def _influence(table: ScoreTable) -> np.ndarray:
    """Each score's share of what moves the head. Unlike a weight, it has no units."""
    if table.weights is None or table.scores.ndim == 3:
        return np.full(len(table.names), np.nan)
    effect = _pull(table.weights) * _spreads(table)
    total = effect.sum()
    if table.measured is not None and table.measured_weights is not None:
        total += _pull(table.measured_weights) @ table.measured.std(ddof=0).to_numpy()
    return share(effect, total)


def _pull(weights: np.ndarray) -> np.ndarray:
    return np.asarray(np.ptp(weights, axis=0) if len(weights) > 1 else np.abs(weights[0]))


def _contrary(sample: AuditRows) -> dict[int, dict[str, Any]]:
    """By column, for each score whose weight runs against its true concept's association with a
    class: that class, and the association. Every labelled row counts, as no prediction is judged.
    """
    table = sample.table
    weights = _weights_by_class(table)
    if weights is None or table.scores.ndim == 3 or not table.is_paired or not table.has_labels:
        return {}
    if table.label_values is not None:
        return {}
    classes = pd.unique(table.labels)
    once = one_of_each(np.ones(len(table.labels), dtype=bool), table.copies)
    truths = np.where(once[:, None], table.truth, np.nan)
    associations = class_associations(truths, sample.classes)
    known = pd.Index(classes).isin(weights.index)
    classes = classes[known]
    own = weights.loc[classes].to_numpy()
    contrary = {}
    scores = filled_with_median(table.scores)
    ends = intervention_values_of(table.kinds_of(table.names), scores, table.truth, table.scale)
    for found in contrary_weights(own, ends[1] - ends[0], associations[known]):
        name = classes[found.favoured_by_data]
        rises = ends[1, found.concept] - scores[:, found.concept]
        if _usual_harm(table, weights[found.concept], rises, name) < _NOTABLE_HARM:
            continue
        truth = sides_of(truths[:, [found.concept]])[:, 0]
        is_of_class = table.labels == name
        contrary[found.concept] = {
            "favoured": name,
            "in_class": np.sum(is_of_class & (truth == 1)),
            "having": np.sum(truth == 1),
            "share_of_others": is_of_class[truth == 0].mean(),
        }
    return contrary


def _usual_harm(table: ScoreTable, weights: pd.Series, rises: np.ndarray, favoured: str) -> float:
    """How far confirming a concept lowers the class that it goes with, in the rows that it moves
    most. `rises`, (n,), is what that adds to the score. Infinite without probabilities.
    """
    if table.probabilities is None:
        return np.inf
    chances = table.probabilities.reindex(columns=weights.index, fill_value=0.0)
    logits = np.log(chances.to_numpy(float).clip(min=1e-12))
    falls = softmax(logits, axis=1) - softmax(logits + np.outer(rises, weights), axis=1)
    return float(np.nanquantile(falls[:, weights.index.get_loc(favoured)], 0.95))


def _spreads(table: ScoreTable) -> np.ndarray:
    return filled_with_median(table.scores).std(axis=0)


def _say_contrary(v: Values) -> str:
    first, *rest = v.concepts
    others = f" The same goes for {listing(rest)}." if rest else ""
    return (
        f"Its head runs against the data: '{first}' {_CONTRARY_NOTE.format_map(vars(v))}.{others} "
        "Confirming such a concept moves the prediction the wrong way."
    )


_CONTRARY_NOTE = (
    "counts against '{favoured}', though {in_class:,} of the {having:,} images with it are of that "
    "class, against {share_of_others:.0%} of those without"
)
_SENTENCES: dict[str, Sentence] = {
    "contrary_weights": _say_contrary,
}
_FIGURES = (
    Column("nec", "NEC", None, "How many concepts the head gives a weight, for the mean class."),
)
_BRIEFS = {"contrary_weights": "Confirming {concepts:listing 1} moves its answer the wrong way."}
CHECK = Check(run, _SENTENCES, _FIGURES, briefs=_BRIEFS)
