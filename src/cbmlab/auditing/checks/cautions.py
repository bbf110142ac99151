"""What a reader must know about the data before trusting one model's figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from cbmlab.auditing.checks import accuracy, leakage
from cbmlab.auditing.checks.base import Check, CheckInput
from cbmlab.auditing.findings import Finding, caution
from cbmlab.auditing.records import CheckResult
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import AuditRows, held_out_rows, val_rows_judge
from cbmlab.data.cases import describe_unjudged
from cbmlab.data.score_tables import (
    BYPASSED,
    DISCOVERED,
    LABEL_AWARE,
    LABEL_AWARE_CAUTION,
    THRESHOLD,
    ScoreTable,
)
from cbmlab.metrics.base import unknown_scores
from cbmlab.metrics.concept_tests.missingness import missing_by_score
from cbmlab.metrics.concept_tests.within_folds import standardised_within
from cbmlab.readers.scores.class_columns import codes_for_no_label

_FEW_SUBJECTS = 30
_NOTABLE_DISAGREEMENT = 0.02
_MOST_CLASSES_REARRANGED = 1000


def run(given: CheckInput) -> CheckResult:
    sample = given.sample
    findings = [
        *_about_rows(sample),
        *_about_labels(sample.table),
        *_about_predictions(sample),
        *_about_the_model(sample.table),
        *(_about_concepts(given) if sample.labelled_test.any() else ()),
    ]
    return CheckResult(findings=findings)


def _about_rows(sample: AuditRows) -> Iterator[Finding]:
    table = sample.table
    if val_rows_judge(table):
        yield caution("val_rows_judge")
    if unjudged := describe_unjudged(held_out_rows(table), table.ties):
        share = 1 - sample.test.sum() / held_out_rows(table).sum()
        yield caution("unjudged_rows", text=unjudged, weight=share)
    if sample.units is None:
        return
    rows = len(sample.units)
    if table.copies is not None:
        yield caution("copies", count=rows - len(set(table.copies.tolist())), rows=rows)
    elif table.cases is None:
        yield caution("repeated_scores", count=rows - sample.units.max() - 1, rows=rows)
    count = sample.count(sample.test)
    if 0 < count < min(_FEW_SUBJECTS, sample.test.sum()):
        noun = "subject" if table.cases is table.subjects else "distinct case"
        yield caution("few_subjects", count=count, noun=noun)


def _about_labels(table: ScoreTable) -> Iterator[Finding]:
    if not table.has_labels:
        yield caution("no_labels")
        return
    if table.label_values is not None:
        return
    classes = set(table.labels)
    predicted = set() if table.predictions is None else set(table.predictions)
    if strangers := predicted - classes:
        yield caution("unknown_predictions", classes=sorted(strangers))
    for name in codes_for_no_label(classes, predicted):
        yield caution("code_for_no_label", label=name, rows=int((table.labels == name).sum()))


def _about_predictions(sample: AuditRows) -> Iterator[Finding]:
    table = sample.table
    if table.predictions is None or table.is_marked(THRESHOLD):
        return
    sources = {}
    if table.probabilities is not None:
        sources["the likeliest class by the probabilities"] = table.probabilities
    if table.head is not None:
        logits = table.head.forward(table.head_inputs(), np.arange(len(table.labels)))
        sources["the head's answer"] = pd.DataFrame(logits, columns=list(table.head.classes))
    for what, outputs in sources.items():
        columns = outputs.columns.get_indexer(table.predictions)
        values = outputs.to_numpy()
        differs = (columns < 0) | (values[np.arange(len(values)), columns] < values.max(axis=1))
        if differs.mean() > _NOTABLE_DISAGREEMENT:
            yield caution("predictions_contradict", share=differs.mean(), source=what)
            return
    if _fit_better_rearranged(table.labels[sample.test], table.predictions[sample.test]):
        yield caution("classes_swapped")


def _fit_better_rearranged(labels: np.ndarray, predictions: np.ndarray) -> bool:
    codes, names = pd.factorize(np.concatenate([labels, predictions]))
    if not 0 < len(names) <= min(_MOST_CLASSES_REARRANGED, len(labels) / 5):
        return False
    confusion = np.zeros((len(names), len(names)))
    np.add.at(confusion, tuple(np.split(codes, 2)), 1)
    recalls = confusion / confusion.sum(axis=1, keepdims=True).clip(min=1)
    best = recalls[linear_sum_assignment(recalls, maximize=True)].mean()
    return bool(best - recalls.diagonal().mean() > 0.3 + len(labels) ** -0.5)


def _about_the_model(table: ScoreTable) -> Iterator[Finding]:
    for mark in (LABEL_AWARE, BYPASSED, THRESHOLD, DISCOVERED):
        if table.is_marked(mark):
            yield caution(mark)
    if table.dropped:
        yield caution("dropped_concepts", table.dropped)


def _about_concepts(given: CheckInput) -> Iterator[Finding]:
    sample = given.sample
    table = sample.table
    varying = given.columns_of(accuracy.run)[["positives", "negatives"]].min(axis=1) > 0
    decided = given.columns_of(leakage.run)["decided_by_class"]
    if decided.any():
        code = "class_decides_all" if decided[varying].all() else "class_decides_some"
        yield caution(code, decided.index[decided])
    if not varying.all():
        yield caution("constant_truth", varying.index[~varying])
    if biased := _missing_by_score(given.model):
        yield caution("truth_missing_by_score", biased)
    gaps = int(unknown_scores(table.scores).sum())
    if gaps and table.fold_tables:
        partial = np.array(table.names, dtype=object)[np.isnan(table.scores).any(axis=0)]
        yield caution("dropped_in_folds", partial)
    elif gaps:
        yield caution("missing_scores", count=gaps)
    labelled = ~np.isnan(table.truth).all(axis=1)
    fitted = set(table.labels[sample.fit & labelled])
    unfitted = set(table.labels[sample.scored & labelled]) - fitted
    if table.has_labels and table.folds is None and unfitted:
        yield caution("unfitted_classes", classes=sorted(unfitted))


def _missing_by_score(model: ScoreSet) -> list[str]:
    if model.paired.ndim == 3:
        return []
    test = model.sample.test
    rows_per_subject = test.sum() / max(1, model.sample.count(test))
    scores = standardised_within(model.paired[test], model.sample.folds)
    if (ratings := model.sample.table.ratings) is not None:  # a tie is no missing label
        is_tie = np.isnan(model.truth[test]) & ~np.isnan(ratings[test]).all(axis=1)
        scores = np.where(is_tie, np.nan, scores)
    found = missing_by_score(
        scores, model.truth[test], model.sample.classes[test], rows_per_subject
    )
    return [model.names[column] for column in np.flatnonzero(found)]


_SENTENCES = {
    "wild_scores": "{text}",
    "val_rows_judge": "The split has no test rows, so the val rows judge. If they helped to choose "
    "the model, its figures are too good.",
    "unjudged_rows": "{text}",
    "copies": "{count:,} of the {rows:,} rows are copies of others. In intervals and verdicts, "
    "each counts once with its original.",
    "repeated_scores": "{count:,} of the {rows:,} rows repeat another row's scores exactly. "
    "Repeated rows are no new evidence, so each counts once in intervals and verdicts. If rows "
    "belong together, as a patient's do, name their subjects.",
    "few_subjects": "The test rows come from only {count:counted {noun}}. So few can prove little, "
    "and the intervals of F1(Y) and AUC(C) may be too narrow. Add more.",
    "no_labels": "There are no class labels, so the concepts are audited alone. Without them, "
    "nothing can show that a concept is seen and not guessed from the class, or that it leaks.",
    "unknown_predictions": "The model predicts {classes:listing}, which no row has as its label.",
    "code_for_no_label": "The label '{label}' of {rows:counted row} looks like a code for no "
    "label, but counts as a class in every figure. If it is one, leave those rows out.",
    "predictions_contradict": "In {share:.0%} of the rows, the predictions contradict {source}. "
    "Unless you chose a threshold, check the order of the columns, and give it with classes=.",
    "classes_swapped": "The predictions would fit the labels far better with the classes swapped "
    "around. Check that both name the classes alike, and give the columns' order with classes=.",
    LABEL_AWARE: LABEL_AWARE_CAUTION,
    BYPASSED: "Part of the input reaches the label past the concepts' scores. Its "
    "F1 is not the concepts' doing, and an explanation by them is partial.",
    THRESHOLD: "A threshold decides its predictions. Named F1 and the head's curves take the "
    "likeliest class instead, so they start from another F1.",
    DISCOVERED: "Its scores are discovered units, whose names are guesses. Each true concept is "
    "judged by the unit that matches it best on the fit rows, whatever that unit is called.",
    "dropped_concepts": "The model dropped {concepts:listing 10}; its figures are for the rest.",
    "class_decides_all": "All test images of a class have the same true concepts, so this data "
    "cannot tell seeing a concept from recognising the class. That takes labels for each image.",
    "class_decides_some": "All test images of a class agree on {concepts:listing}. There, this "
    "data cannot tell seeing a concept from recognising the class.",
    "constant_truth": "These concepts are left out of the means, since each has one true value in "
    "all the test rows: {concepts:listing 10}.",
    "truth_missing_by_score": "Whether the truth is missing depends on the score, for "
    "{concepts:listing}. If the hard or the wrong cases went unlabelled, their figures and "
    "verdicts are too good. Label a random sample of the test images.",
    "dropped_in_folds": "Some folds' models dropped {concepts:listing}. The other folds' rows "
    "judge those.",
    "missing_scores": "The table lacks {count:counted score}. A row is left out of that concept's "
    "own figures; figures that fit a probe or rerun the head fill the gap with the column's "
    "usual value.",
    "unfitted_classes": "No fit rows have the class {classes:listing}. Every probe gets it "
    "wrong, and class-only gives it each concept's overall mean.",
    "warning": "{text}",  # that a study's job gave
}
_BRIEFS = {
    "wild_scores": "Some scores lie far from all the others, and were moved in.",
    "val_rows_judge": "There are no test rows, so the val rows judge, and may flatter it.",
    "few_subjects": "Only {count:counted {noun}} judge it, which can prove little.",
    "no_labels": "Without class labels, no concept can be shown to be seen.",
    "code_for_no_label": "'{label}' counts as a class, but looks like a code for no label.",
    "predictions_contradict": "In {share:.0%} of the rows, the predictions contradict {source}.",
    "classes_swapped": "The predictions' classes seem to be swapped around.",
    LABEL_AWARE: "Its annotator was told each image's class, which flatters its concepts.",
    BYPASSED: "Part of the input bypasses its concepts, so they explain only part of an answer.",
    DISCOVERED: "Its concepts are discovered units, whose names are guesses.",
    "class_decides_all": "The class decides every true concept, so seeing one cannot be shown.",
    "truth_missing_by_score": "Which labels are missing depends on the score, which flatters it.",
}
CHECK = Check(run, _SENTENCES, briefs=_BRIEFS)
