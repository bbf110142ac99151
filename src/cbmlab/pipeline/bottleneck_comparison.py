"""What each kind of bottleneck costs in accuracy, and what it saves in leakage."""

from collections.abc import Mapping, Sequence

import pandas as pd

from cbmlab.auditing.evaluate import evaluate
from cbmlab.data.dataset import Dataset
from cbmlab.metrics.registry import choose_metrics
from cbmlab.models.heads.bottlenecks import ACTIVATIONS
from cbmlab.models.scoring import score_table
from cbmlab.models.training.fitting import Trained
from cbmlab.report.content import Section
from cbmlab.report.tables import Cell, Table, figure

_FIGURES = {"f1_y": "F1(Y)", "auc_c": "AUC(C)", "leak": "LEAK"}


def compare_bottlenecks(trained: Trained, data: Dataset, used: str) -> pd.DataFrame:
    rows = []
    for kind in ACTIVATIONS:
        table = score_table(trained.model(kind), data, with_images=False)
        row = evaluate(
            table, choose_metrics("leak"), references=False, seed=0, with_curves=False
        ).row
        rows.append(
            {"bottleneck": kind, "used": kind == used} | {k: row.value(k) for k in _FIGURES}
        )
    return pd.DataFrame(rows)


def mean_comparison(folds: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(folds).groupby(["bottleneck", "used"], sort=False).mean().reset_index()


def comparison_section(comparisons: Mapping[str, pd.DataFrame]) -> Section:
    rows = [
        [
            Cell(name),
            Cell(row["bottleneck"], 1 if row["used"] else None),
            *(Cell(figure(row[key])) for key in _FIGURES),
        ]
        for name, comparison in comparisons.items()
        for _, row in comparison.iterrows()
    ]
    caption = "The one in bold was saved. The AUC of a hard bottleneck is its balanced accuracy."
    return Section(
        "bottlenecks",
        "What each bottleneck trades",
        "The same concepts, under a head that reads logits, logits with the class's part taken "
        "out (debiased), probabilities, or only yes and no. The less it reads, the less of the "
        "class can reach it in a score's fine detail.",
        Table(caption, ["Model", "Bottleneck", *_FIGURES.values()], rows, names=2),
        is_of_paper=True,
    )
