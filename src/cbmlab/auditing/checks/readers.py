"""Several readers: their agreement, and each score beside one of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import caution, note
from cbmlab.auditing.records import CheckResult, Column, ModelAudit
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import choose_rows
from cbmlab.data.ratings import as_consensus, of_the_others
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.splits import codes_of
from cbmlab.metrics.base import LEAST_FIT_ROWS, Result, mean_of_defined
from cbmlab.metrics.concept_tests.within_folds import standardised_within
from cbmlab.metrics.readers import krippendorff_alpha, rank_correlation

LEAST_AGREEMENT = 0.1  # Krippendorff's alpha


def run(given: CheckInput) -> CheckResult:
    model = given.model
    sample = model.sample
    scores = standardised_within(model.test_scores, sample.folds)
    if (ratings := _ratings_of(model)) is None:
        if not model.is_ordered.any():
            return CheckResult()
        found = list(map(rank_correlation, scores.T, model.truth[sample.test].T))
        return CheckResult(given.by_concept(spearman=found))

    others = of_the_others(ratings)
    is_shared = (~np.isnan(others)).any(axis=1)
    columns = given.by_concept(
        readers_alpha=[krippendorff_alpha(own) for own in np.moveaxis(ratings, 2, 0)],
        spearman=_with_the_others(np.broadcast_to(scores[:, None], ratings.shape), others),
        reader_spearman=_with_the_others(ratings, others),
    )
    columns[is_shared.sum(axis=0) < LEAST_FIT_ROWS] = np.nan
    cases = np.array([sample.count(_among(sample.test, own)) for own in is_shared.T])
    error = 1.06 * np.sqrt(
        sample.inflation / (cases - 3).clip(min=1)
    )  # Fieller's, on Fisher's scale
    columns["spearman_high"] = np.tanh(
        np.arctanh(columns["spearman"].clip(-0.999, 0.999)) + 1.96 * error
    )
    disputed = columns.index[columns["readers_alpha"] < LEAST_AGREEMENT]
    findings = [caution("readers_cannot_agree", [name]) for name in disputed]
    findings += [caution("disputed_concepts", disputed)] if len(disputed) else []
    judged = columns.dropna()
    if judged.empty:
        return CheckResult(columns, findings=findings)
    means = judged.mean().to_dict()
    matched = int((judged["spearman"] >= judged["reader_spearman"]).sum())
    findings.append(note("beside_a_reader", **means, matched=matched, count=len(judged)))
    figure = Result(means["spearman"], int(is_shared.any(axis=1).sum()))
    return CheckResult(columns, figures={"spearman": figure}, findings=findings)


def each_reader(given: CheckInput) -> tuple[ScoreSet, Result] | None:
    """Each reader's labels as scores, with the others' consensus as their truth; and the mean
    rank correlation of the two.
    """
    model = given.model
    sample = model.sample
    found = given.result_of(run)
    if (ratings := _ratings_of(model)) is None or "spearman" not in found.figures:
        return None
    n, readers, k = ratings.shape
    truth = as_consensus(of_the_others(ratings).reshape(-1, k), model.kinds)
    cases = sample.subjects(sample.test)
    table = ScoreTable(
        ratings.reshape(-1, k),
        model.names,
        truth,
        model.names,
        np.repeat(sample.table.labels[sample.test], readers),
        "hard",
        kinds=sample.table.kinds,
        subjects=np.repeat(np.arange(n) if cases is None else cases, readers),
    )
    rows = replace(
        choose_rows(table, sample.seed),
        strata=codes_of(np.repeat(sample.strata[sample.test], readers)),
    )
    mean = mean_of_defined(given.columns_of(run)["reader_spearman"].to_numpy())
    scores = ScoreSet(table.scores, truth, model.names, "hard", rows, is_reference=True)
    return scores, replace(found.figures["spearman"], value=mean)


def _ratings_of(model: ScoreSet) -> np.ndarray | None:
    """(test rows, readers, k)."""
    table = model.sample.table
    if table.ratings is None:
        return None
    return table.ratings[model.sample.test][
        ..., pd.Index(table.truth_names).get_indexer(model.names)
    ]


def _with_the_others(values: np.ndarray, others: np.ndarray) -> list[float]:
    k = others.shape[2]
    return list(map(rank_correlation, values.reshape(-1, k).T, others.reshape(-1, k).T))


def _among(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    mask = rows.copy()
    mask[rows] = chosen
    return mask


def _method(audit: ModelAudit) -> str | None:
    if audit.finding("beside_a_reader") is None:
        return None
    return (
        "The truth was the readers' mean, or for a yes or no their majority. Each reader was left "
        "out in turn, and the score and that reader were each rank-correlated with the mean of the "
        "others. A score that did at least as well as the readers, with an AUC whose interval lay "
        "above 0.5, met every bar on the AUC; one whose interval reached theirs was not "
        "'unreliable'. Where the readers' agreement (Krippendorff's alpha) was under "
        f"{LEAST_AGREEMENT}, the concept was 'unproven' whatever its scores."
    )


_SENTENCES = {
    "readers_cannot_agree": "The readers cannot agree on it (Krippendorff's alpha "
    "{readers_alpha:.2f}, where 0 is chance), so there is nothing to judge it by. Define it anew.",
    "disputed_concepts": "The readers cannot agree on {concepts:listing 3}.",
    "beside_a_reader": "It agrees with the other readers at least as well as one of them does on "
    "{matched} of {count:counted concept}: its mean rank correlation is {spearman:.2f}, and theirs "
    "{reader_spearman:.2f}. Their mean Krippendorff's alpha is {readers_alpha:.2f}.",
}
_FIGURES = (
    Column(
        "spearman",
        "With readers",
        "higher",
        "The concepts' mean rank correlation with each image's other readers, leaving out each "
        "reader in turn.",
    ),
)
CHECK = Check(run, _SENTENCES, _FIGURES, method=_method)
