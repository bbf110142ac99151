"""A round's results: the models before and after, the corrected annotations and the report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.result import Audit, AuditResult
from cbmlab.console import stage
from cbmlab.data.annotations import Annotations, AnnotationsProvenance, AnnotatorTraits
from cbmlab.data.dataset import Dataset
from cbmlab.data.ratings import consensus, mean_rating
from cbmlab.metrics.registry import choose_metrics
from cbmlab.models.scoring import score_table
from cbmlab.models.training.workload import Workload
from cbmlab.pipeline import steps
from cbmlab.pipeline.bottleneck_comparison import compare_bottlenecks, comparison_section
from cbmlab.pipeline.calls import Call
from cbmlab.pipeline.learning import with_verdicts
from cbmlab.pipeline.remedies import remedies_of_repair
from cbmlab.readers.scores.audit_files import write_score_table
from cbmlab.repairing import acquisition, judging, sections
from cbmlab.repairing.answers import Answers
from cbmlab.repairing.correction import Correction
from cbmlab.repairing.merging import Conflict
from cbmlab.repairing.state import RepairState
from cbmlab.tables.table import write_table


@dataclass(frozen=True)
class ResultOptions:
    folder: Path
    simulate: bool
    images: bool
    reading: Mapping[str, Any]  # the options that DATA was read with
    call: Call  # with DATA and the lasting flags, for the report to offer again


def write_results(
    state: RepairState, answers: Answers, conflicts: Sequence[Conflict], wanted: ResultOptions
) -> tuple[AuditResult, judging.Standing]:
    """All but the report, whose next step depends on the round that follows."""
    data = state.data
    folder = wanted.folder
    bottleneck = state.setup.spec.bottleneck or "probabilities"
    names = data.vocabulary.names
    ratings = answers.ratings(len(data))
    answered = consensus(ratings, data.vocabulary.kinds)
    truth = data.truth_for(names)
    test = data.judged
    # Test rows alone judge: the model chose the other labelled images, and learned from them.
    known = np.where(np.isnan(truth), answered, truth)
    judged = _judged_by(state.whole, known, ratings)
    means = mean_rating(ratings)[state.rows]
    retrainer = state.retrainer(means)
    as_shares = retrainer.data.vocabulary.as_shares
    labels = as_shares(means)
    label_sets = {"before": labels * np.nan, "repaired": labels}
    if wanted.simulate:
        label_sets["expert"] = as_shares(truth[state.rows])

    fits = sum(bool(retrainer.is_tuned(given).any()) for given in label_sets.values())
    workload = Workload(
        fits, len(data), "--option tune=false skips it, and reads concepts less well."
    )
    retrainer = replace(retrainer, data=replace(retrainer.data, workload=workload))
    tables, models, corrections, comparisons = {}, {}, {}, {}
    for name, given in label_sets.items():
        with stage(f"Training {name}"):
            corrections[name] = retrainer.corrected(given)
            trained = retrainer.trained(corrections[name], given)
            models[name] = trained.model(bottleneck)
            tables[name] = score_table(models[name], judged, wanted.images)
        if name == "repaired" and not retrainer.data.has_amounts:
            comparisons[name] = compare_bottlenecks(trained, judged.take(test), bottleneck)

    with stage("Auditing"):
        result = audit_tables(tables, choose_metrics(None))
    for name, model in models.items():
        with_verdicts(model, result.models[name][0]).save(folder / name / "model")
        write_score_table(folder / name / "scores.csv", tables[name])
    audit = Audit(result)
    concepts = result.models["repaired"][0].concepts
    standing = judging.standing_of(
        tables["repaired"], concepts, np.where(test[:, None], known, answered), answers.rows
    )
    features = state.features_of(data.take(test))
    order = pd.Index(state.rows).get_indexer(pd.unique(answers.rows))
    curve = sections.learning_curve(
        retrainer, labels, order[order >= 0], judged.without_measured().take(test), features
    )
    expert = audit.summary.loc["expert"] if wanted.simulate and bottleneck != "hard" else None
    has_own_truth = judging.has_test_truth(data)
    sample = None if has_own_truth else int(acquisition.labelled_rows(judged).sum())
    trust = pd.Series(corrections["repaired"].trust, names)
    added = [
        *([sections.conflict_section(conflicts)] if conflicts else ()),
        sections.standing_section(standing),
        sections.curve_section(curve, expert, sample, bool(retrainer.is_tuned(labels).any())),
        *([comparison_section(comparisons)] if comparisons else ()),
        *([sections.reader_section(ratings, names)] if ratings.shape[1] > 1 else ()),
        sections.work_section(audit.concepts, pd.DataFrame(labels, columns=names), trust),
    ]
    origin = steps.origin_of(judged, wanted.reading, state.seed, models)
    origin["simulated"] = wanted.simulate
    title = f"{'Simulated repair' if wanted.simulate else 'Repair'} of {steps.short_source(data)}"
    budget = len(answers.rows) if wanted.simulate else None
    rounds_judge = not wanted.simulate and not has_own_truth
    remedies = {
        name: remedies_of_repair(
            wanted.call,
            state.whole,
            name,
            folder,
            bottleneck,
            budget,
            rounds_judge,
            standing.can_settle_more,
        )
        for name in models
    }
    result = replace(result, title=title, origin=origin, sections=added, remedies=remedies)
    if not data.vocabulary.is_ordered.any():
        _corrected_annotations(state, corrections["repaired"]).save(folder / "annotations.csv")
    write_table(folder / "curve.csv", curve)
    if comparisons:
        write_table(folder / "bottlenecks.csv", comparisons["repaired"])
    write_table(folder / "standing.csv", standing.table.reset_index())
    return replace(result, yardsticks=["before", "expert"]), standing


def _judged_by(whole: Dataset, known: np.ndarray, ratings: np.ndarray) -> Dataset:
    """With truth in the test rows alone, but for measured values. The arrays lack those."""
    is_read = ~whole.vocabulary.is_measured
    test = whole.judged
    truth = whole.truth_for(whole.vocabulary.names)
    truth[:, is_read] = np.where(test[:, None], known, np.nan)
    readers = whole.ratings
    if readers is None and ratings.shape[1] > 1:
        readers = np.full((*ratings.shape[:2], len(is_read)), np.nan)
        readers[..., is_read] = ratings
    if readers is not None:
        readers = np.where(test[:, None, None], readers, np.nan)
    return replace(whole, truth=truth, ratings=readers)


def _corrected_annotations(state: RepairState, correction: Correction) -> Annotations:
    """They are label-aware, since a train or val row's class went into its probabilities."""
    data = state.data
    chances = np.empty((len(data), len(data.vocabulary)))
    others = np.setdiff1d(np.arange(len(data)), state.rows)
    chances[others] = expit(correction.extractor(state.features_of(data.take(others))))
    chances[state.rows] = correction.probabilities
    provenance: AnnotationsProvenance = {
        "annotator": "repair",
        "label_aware": True,
        "backbone": state.setup.encoder.provenance,
    }
    traits = AnnotatorTraits("repair", label_aware=True, learned_from=state.learning.ids)
    return Annotations(
        data.ids, data.vocabulary, chances, "probabilities", provenance, traits=traits
    )
