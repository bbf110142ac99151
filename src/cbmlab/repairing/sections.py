"""What a repair's report adds to the audit: the curve, the work that is left, and conflicts."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np
import pandas as pd

from cbmlab.auditing.evaluate import evaluate
from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import ScoreTable
from cbmlab.errors import counted
from cbmlab.metrics.readers import krippendorff_alpha
from cbmlab.repairing.judging import Standing
from cbmlab.repairing.merging import Conflict
from cbmlab.repairing.retraining import Retrainer
from cbmlab.report.content import Section
from cbmlab.report.figures import draw_learning_curve
from cbmlab.report.tables import Cell, Table, figure

_SHARES_OF_LABELS = (0, 1 / 8, 1 / 4, 1 / 2, 1)
_MOST_CONFLICTS_SHOWN = 200


def learning_curve(
    retrainer: Retrainer, labels: np.ndarray, order: np.ndarray, test: Dataset, features: np.ndarray
) -> pd.DataFrame:
    """The logits' quality on `test` after the first few of the labelled rows in `order`."""
    names = test.vocabulary.names
    kinds = {concept.name: concept.kind for concept in test.vocabulary if concept.kind.is_ordered}
    points = []
    for count in dict.fromkeys(round(share * len(order)) for share in _SHARES_OF_LABELS):
        paid = np.isin(np.arange(len(labels)), order[:count])
        scores = retrainer.corrected(np.where(paid[:, None], labels, np.nan)).extractor(features)
        truth = test.truth_for(names)
        table = ScoreTable(scores, names, truth, names, test.labels, "logits", subjects=test.cases)
        table = replace(table, kinds=kinds, target=test.target, label_values=test.label_values)
        row = evaluate(table, [], references=False, seed=0).row
        points.append((count, *row.estimate("auc_c"), row.value("within_class_auc")))
    return pd.DataFrame(points, columns=["images", "auc_c", "low", "high", "within_class_auc"])


def curve_section(
    curve: pd.DataFrame, expert: pd.Series | None, sample: int | None, is_tuned: bool
) -> Section:
    """`sample` is the number of random test images that judge, if the data has no test truth."""
    text = (
        "The concepts' logits, after more and more of the labels. A curve that still climbs says "
        "that another round will pay. Recognising the class lifts AUC(C) too, so watch the "
        "within-class AUC. The band is a 95% interval."
    )
    if is_tuned:
        text += " The curve leaves out the tuned network, which the repaired model has too."
    if sample is not None:
        text += (
            f" Every figure here rests on a random sample of {counted(sample, 'labelled image')} "
            "that no model learned from. Each round adds to it, and narrows the intervals."
        )
    drawing = draw_learning_curve(curve, expert) if curve["auc_c"].notna().any() else None
    return Section("curve", "Quality against labels spent", text, drawing=drawing)


def standing_section(standing: Standing) -> Section:
    unsettled = standing.table[~standing.table["settled"]].sort_values("more_images", kind="stable")
    rows = [
        [
            Cell(name),
            Cell(found["verdict"]),
            Cell("no exception yet" if np.isnan(more := found["more_images"]) else f"{more:,.0f}"),
        ]
        for name, found in unsettled.iterrows()
    ]
    caption = (
        "About how many more random test images would settle each, if they bear out those so far. "
        "An exception is an image that differs from most of its class."
    )
    table = Table(caption, ["Concept", "Verdict", "More images"], rows, names=2) if rows else None
    return Section("standing", "Which verdicts are settled", " ".join(standing.sentences()), table)


def work_section(concepts: pd.DataFrame, labels: pd.DataFrame, trust: pd.Series) -> Section:
    """`concepts` is the audit's table, of every model."""
    before, after = (concepts[concepts["model"] == name] for name in ("before", "repaired"))
    doubtful = after[after["verdict"] != "keep"].sort_values("auc", kind="stable")
    rows = [
        [
            Cell(name),
            Cell(found["verdict"] if pd.notna(found["verdict"]) else "not judged"),
            *(
                Cell(figure(v))
                for v in (before["auc"][name], found["auc"], found["within_class_auc"])
            ),
            Cell(f"{(labels[name] > 0.5).sum()} / {(labels[name] <= 0.5).sum()}"),
            Cell(figure(trust[name])),
        ]
        for name, found in doubtful.iterrows()
    ]
    headings = ["Concept", "Verdict", "AUC before", "AUC now", "Within class", "Yes / no", "Trust"]
    caption = (
        "Yes / no counts the labels that the model learned from; of a grade, those above the "
        "middle and the rest. Trust is the weight that they left to the annotator's score; at 0 it "
        "is ignored."
    )
    text = (
        f"{len(rows)} of {counted(len(after), 'concept')}, the least accurate first. More labels "
        "help one that has few of either kind. A debiased bottleneck passes on less of a leak."
    )
    table = Table(caption, headings, rows, names=2) if rows else None
    return Section("work", "Concepts that still need work", text if rows else "None.", table)


def reader_section(ratings: np.ndarray, names: Sequence[str]) -> Section:
    shared = ((~np.isnan(ratings)).sum(axis=1) > 1).sum(axis=0)
    rows = [
        [Cell(name), Cell(f"{count:,}"), Cell(figure(krippendorff_alpha(own)))]
        for name, count, own in zip(names, shared, np.moveaxis(ratings, 2, 0), strict=True)
    ]
    caption = "Agreement is Krippendorff's alpha: 1 is full agreement, and 0 is chance."
    return Section(
        "experts",
        "How far the experts agree",
        "Where several answered, the model learned from all their labels, and is judged against "
        "their consensus.",
        Table(caption, ["Concept", "Images with several answers", "Agreement"], rows, names=1),
    )


def conflict_section(conflicts: Sequence[Conflict]) -> Section:
    rows = [list(map(Cell, astuple(found))) for found in conflicts[:_MOST_CONFLICTS_SHOWN]]
    return Section(
        "conflicts",
        "Answers that conflict",
        "An answer from an earlier round stands, and a sheet's answers that contradict one another "
        "are left out. To settle one, write the right answer into labels.csv. Two experts' sheets "
        "count as two readers if they are given together.",
        Table("conflicts.csv has them all.", ["Image", "Question", "Answers", "Kept"], rows, 4),
        names_images=True,
    )
