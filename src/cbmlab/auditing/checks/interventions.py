"""What happens to the label as an expert corrects more and more of the concepts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit

from cbmlab.auditing.checks import labels
from cbmlab.auditing.checks.base import NOTABLE_CHANGE, Check, CheckInput
from cbmlab.auditing.findings import alert, note
from cbmlab.auditing.folds import tables_named
from cbmlab.auditing.heads import class_numbers, rerun, truth_of_scores
from cbmlab.auditing.records import CheckResult, ModelAudit
from cbmlab.auditing.rows import AuditRows
from cbmlab.data.kinds import corrected_scores, intervention_values_of
from cbmlab.data.score_tables import Head
from cbmlab.metrics.base import share
from cbmlab.metrics.intervals import FOLD_INFLATION
from cbmlab.metrics.intervention import InterventionCurve, intervention_curves
from cbmlab.metrics.published.matching import Matching
from cbmlab.metrics.questions import DOUBT_OF_AN_AMOUNT


def run(given: CheckInput) -> CheckResult:
    head = given.sample.table.head
    curves = None
    if of_folds := tables_named(given.folds, "interventions"):
        curves = _mean_curves(of_folds)
    elif head is not None and given.with_curves and not given.folds:
        curves = _interventions(given.sample, head, given.matching)
    if curves is None:
        return CheckResult()
    table = given.sample.table
    key, measure = labels.main_figure(table)
    before, after = curves.loc["random", key].iloc[[0, -1]]
    if round(labels.as_gain(table, after - before), 2) <= -NOTABLE_CHANGE:
        finding = alert("corrections_harm", measure=measure, fall=abs(before - after), after=after)
    else:
        finding = note("corrections_harmless", measure=measure, after=after)
    return CheckResult(findings=[finding], tables={"interventions": curves})


def _interventions(sample: AuditRows, head: Head, matching: Matching | None) -> pd.DataFrame | None:
    table = sample.table
    rows = np.flatnonzero(sample.labelled_test & (matching is None or sample.scored))
    every_truth = truth_of_scores(table, matching, unmatched=np.nan)
    known = np.flatnonzero(~np.isnan(every_truth[rows]).all(axis=0))
    if not len(known):
        return None
    every_input = table.head_inputs()
    intervention_values = _intervention_values(sample, every_input, every_truth)[:, known]
    inputs = every_input[rows]
    truth = every_truth[np.ix_(rows, known)]
    shape = (*truth.shape, *[1] * (inputs.ndim - 2))  # one setting for all of a vector
    kinds = table.kinds_of([table.names[column] for column in known])
    wanted = corrected_scores(kinds, inputs[:, known], truth.reshape(shape), intervention_values)

    def classify(turns: np.ndarray) -> np.ndarray:
        corrected = inputs.copy()
        corrected[:, known] = np.where(turns.reshape(shape), wanted, inputs[:, known])
        return rerun(head, corrected, rows, table.scale)

    def with_each(ends: np.ndarray) -> np.ndarray:
        """The logits of a typical row, with each known concept in turn at one of its ends."""
        varied = np.repeat(np.median(inputs, axis=0)[None], len(known), axis=0)
        varied[np.arange(len(known)), known] = ends
        return rerun(head, varied, np.full(len(known), rows[0]), table.scale)

    effects = (with_each(intervention_values[1]) - with_each(intervention_values[0])).T
    scores, ends = inputs[:, known], intervention_values
    if inputs.ndim == 3:  # a vector is as uncertain as it is near the middle of its two levels
        scores, ends = (
            np.einsum("nkd,kd->nk", v, intervention_values[1] - intervention_values[0])
            for v in (scores, ends)
        )
    concepts = known
    if matching is not None:
        concepts = matching.concepts[pd.Index(matching.scores).get_indexer(known)]
    groups = table.groups or [None] * len(table.truth_names)
    units = pd.factorize(np.array([groups[j] or j for j in concepts], dtype=object))[0]
    classes = class_numbers(table, head)[rows]
    chances = ((scores - ends[0]) / (ends[1] - ends[0]).clip(min=1e-12)).clip(0, 1)
    if table.scale == "logits" and inputs.ndim == 2:
        chances = expit(scores)
    chances = np.where([kind.is_ordered for kind in kinds], DOUBT_OF_AN_AMOUNT, chances)

    def errors_of(logits: np.ndarray) -> np.ndarray:
        assert table.label_values is not None
        return np.asarray(np.abs(table.target.predicted_values(logits) - table.label_values[rows]))

    def figures(curve: InterventionCurve) -> dict[str, np.ndarray]:
        if table.label_values is not None:
            return {"mae_y": curve.mae, "mae_error": curve.mae_error}
        return {"accuracy": curve.accuracy, "f1_y": curve.f1, "f1_error": curve.f1_error}

    curves = intervention_curves(
        scores,
        ends,
        units,
        classes,
        classify,
        sample.seed,
        chances,
        effects,
        sample.subjects(rows),
        None if table.label_values is None else errors_of,
    )
    return pd.concat(
        pd.DataFrame(
            {"corrected": c.corrected, "share": c.corrected / c.corrected[-1]} | figures(c),
            pd.Index([order] * len(c.f1), name="order"),
        )
        for order, c in curves.items()
    )


def _intervention_values(sample: AuditRows, inputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """What stands for absent and for present, (2, k) or (2, k, d): for vectors, their means."""
    table = sample.table
    if table.head is not None and table.head.intervention_values is not None:
        return table.head.intervention_values
    rows = sample.fit if sample.fit.any() else sample.test
    if inputs.ndim == 2:
        kinds = table.kinds_of(table.names)
        return intervention_values_of(kinds, inputs[rows], truth[rows], table.scale)
    members = np.array([truth[rows] == value for value in (0, 1)])
    counts = members.sum(axis=1)
    means = share(np.einsum("vnk,nkd->vkd", members, inputs[rows]), counts[:, :, None])
    return np.where(np.isnan(means), inputs[rows].mean(axis=0), means)


def _mean_curves(curves: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """At the first's shares, since a fold's model may have dropped concepts."""
    mean = curves[0].copy()
    for order in mean.index.unique():
        shares = mean.loc[order, "share"]
        for key in mean.columns.drop(["corrected", "share"]):
            each = [np.interp(shares, c.loc[order, "share"], c.loc[order, key]) for c in curves]
            mean.loc[order, key] = np.mean(each, axis=0)
    mean[mean.filter(like="_error").columns] *= np.sqrt(FOLD_INFLATION / len(curves))
    return mean


def _method(audit: ModelAudit) -> str | None:
    if "interventions" not in audit.tables:
        return None
    return "We simulated an expert's corrections by setting concepts to their true values."


_SENTENCES = {
    "corrections_harm": "An expert's corrections do harm: with every concept corrected, its "
    "{measure} worsens by {fall:.2f}, to {after:.2f}.",
    "corrections_harmless": "With every concept corrected, its {measure} is {after:.2f}.",
}
CHECK = Check(run, _SENTENCES, method=_method)
