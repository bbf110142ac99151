"""What repair gets from 50 and 200 labelled images without tuning, and what bottlenecks trade.

python -m benchmarks.repair FOLDER [--rehearse] [--only cells birds shapes scans]

FOLDER holds wbcatt/, cub/ and breast/, as docs/findings.md describes. Every data set gets the same
defaults. To compare settings, use --rehearse: it drops the test rows, and splits the others anew.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cbmlab
from benchmarks.local_models import with_few_marks
from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.result import Audit
from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import make_split
from cbmlab.encoders.hardware import as_compute
from cbmlab.metrics.registry import choose_metrics
from cbmlab.models.scoring import score_table
from cbmlab.pipeline.spec import make_specs
from cbmlab.repairing.acquisition import pick
from cbmlab.repairing.backbone import set_up_repair
from cbmlab.repairing.retraining import REPAIR, Retrainer
from cbmlab.repairing.state import RepairState

BUDGETS, SEEDS = (50, 200), range(5)
FIGURES = ["auc_c", "within_class_auc", "f1_c"]
Row = dict[str, Any]


class Trial:
    """One data set under one setting, whose features are computed once."""

    def __init__(self, data: Dataset, **options: Any) -> None:
        (spec,) = make_specs({REPAIR.name: REPAIR}, options)
        self.state = RepairState(set_up_repair(spec, data, None, as_compute()), 0, data)
        self.retrainer: Retrainer = self.state.retrainer(data.truth[self.state.rows])
        self.test = data.take(data.split == "test")
        self.features = self.state.features_of(self.test)
        self.truth = data.truth[self.state.rows]

    def picks(self, how: str, seed: int) -> np.ndarray:
        everyone = np.ones(len(self.truth), dtype=bool)
        return pick(self.retrainer.space, everyone, ~everyone, max(BUDGETS), how, seed)

    def labels(self, rows: np.ndarray) -> np.ndarray:
        labels = np.full(self.truth.shape, np.nan)
        labels[rows] = self.truth[rows]
        return labels

    def concepts(self, labels: np.ndarray) -> Row:
        vocabulary = self.test.vocabulary
        audit = cbmlab.audit(
            self.retrainer.corrected(labels).extractor(self.features),
            self.test.truth,
            self.test.labels,
            names=vocabulary.names,
            groups=[concept.group for concept in vocabulary],
            scale="logits",
            metrics=[],
            references=False,
        )
        return audit.summary.loc["model"].reindex(FIGURES).to_dict()

    def bottlenecks(self, rows: np.ndarray) -> Iterator[Row]:
        """As the report of a repair has them."""
        labels = self.labels(rows)
        trained = self.retrainer.trained(self.retrainer.corrected(labels), labels)
        kinds = ("probabilities", "logits", "debiased", "hard")
        tables = {kind: score_table(trained.model(kind), self.test, False) for kind in kinds}
        audit = Audit(audit_tables(tables, choose_metrics("leak"), references=False))
        for kind in kinds:
            concepts = audit.concepts[audit.concepts["model"] == kind]
            counts = {
                "seen": concepts["seen"].sum(),
                "leaky": (concepts["verdict"] == "leaky").sum(),
                "keep": (concepts["verdict"] == "keep").sum(),
            }
            figures = audit.summary.loc[kind].reindex([*FIGURES, "f1_y", "leak"]).to_dict()
            yield {"bottleneck": kind, **figures, **counts}


def repaired_model(data: Dataset, budget: int, **options: Any) -> cbmlab.ConceptModel:
    """The one that a simulated repair saves as `repaired`."""
    (spec,) = make_specs({REPAIR.name: REPAIR}, options)
    state = RepairState(set_up_repair(spec, data, None, as_compute()), 0, data)
    labels = state.simulated_answers(budget).spread_over(len(data))[state.rows]
    retrainer = state.retrainer(labels)
    return retrainer.trained(retrainer.corrected(labels), labels).model(spec.bottleneck)


def shuffled_within_classes(labels: np.ndarray, classes: np.ndarray, seed: int) -> np.ndarray:
    """The control: answers that tell as much of the class, and nothing of the image."""
    rng = np.random.default_rng(seed)
    shuffled = labels.copy()
    is_answered = ~np.isnan(labels).all(axis=1)
    for label in np.unique(classes):
        rows = np.flatnonzero(is_answered & (classes == label))
        shuffled[rows] = labels[rng.permutation(rows)]
    return shuffled


def measure(
    data: Dataset, templates: str, seeds: range, with_bottlenecks: bool
) -> Iterator[tuple[str, Row]]:
    """With under 3,000 candidates, every seed gives the same informative picks."""
    unmarked = replace(data, regions=None)
    settings = {"default": (unmarked, {}), "patches=false": (unmarked, {"patches": False})}
    if data.regions is not None:
        settings["with marks"] = (data, {})
    for setting, (given, options) in settings.items():
        trial = Trial(given, templates=templates, tune=False, **options)
        orders = [("informative", trial.picks("informative", 0))]
        if setting == "default":
            orders += [("random", trial.picks("random", seed)) for seed in seeds]
        for picking, order in orders:
            for budget in BUDGETS:
                about = {"setting": setting, "picks": picking, "images": len(order[:budget])}
                yield "concepts", about | trial.concepts(trial.labels(order[:budget]))
            if with_bottlenecks and setting == "default":
                for row in trial.bottlenecks(order):
                    yield "bottlenecks", {"picks": picking} | row
        if setting == "default":
            first = orders[0][1]
            control = shuffled_within_classes(trial.labels(first), trial.retrainer.space.classes, 0)
            for picking, count, labels in (
                ("none", 0, trial.labels(first[:0])),
                ("shuffled", len(first), control),
                ("all", len(trial.truth), trial.truth),
            ):
                about = {"setting": setting, "picks": picking, "images": count}
                yield "concepts", about | trial.concepts(labels)


def show(name: str, found: list[tuple[str, Row]]) -> None:
    for table in dict.fromkeys(table for table, _ in found):
        rows = pd.DataFrame(row for own, row in found if own == table)
        keys = [key for key in ("setting", "picks", "images", "bottleneck") if key in rows]
        groups = rows.groupby(keys, sort=False)
        means = groups.mean().assign(within_class_sd=groups["within_class_auc"].std())
        print(f"\n{name}: {table}\n{means.astype(float).round(3).to_string()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--only", nargs="+", default=["cells", "birds", "shapes", "scans"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    def files(name: str, *kinds: str) -> dict[str, Path]:
        return {kind: arguments.folder / name / f"{kind}.csv" for kind in ("dataset", *kinds)}

    sources = {
        "cells": (files("wbcatt", "concepts"), "{concept}"),
        "birds": (files("cub", "concepts", "regions"), "a photo of a bird with {concept}"),
        "shapes": ({"dataset": "shapes"}, "{concept}"),
        "scans": (files("breast", "concepts", "regions"), "{concept}"),
    }
    for name in arguments.only:
        reading, templates = sources[name]
        source = reading.pop("dataset")
        found = []
        # The scans have no split and few test rows, so each seed draws a split of its own.
        for seed in SEEDS if name == "scans" else [0]:
            data = cbmlab.load_dataset(source, split_seed=seed, **reading)
            if arguments.rehearse:
                data = data.take(data.split != "test")
                data = replace(data, split=make_split(data.labels, None, seed))
            seeds = range(seed, seed + 1) if name == "scans" else SEEDS
            if data.regions is not None:
                data = with_few_marks(data)
            found += measure(data, templates, seeds, name == "cells")
        show(name, found)


if __name__ == "__main__":
    main()
