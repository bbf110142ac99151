"""The models that `run` and `repair` train by default, and what an expert's corrections do.

python -m benchmarks.default_models PART FOLDER [--rows val] [--methods NAME ...] [--option K=V]

PART is cells, shuffled, scans, birds or label_free. FOLDER holds wbcatt/, breast/ and cub/.
`--rows val` judges on the val rows, for choosing defaults. The methods include `repair=N`, which
answers for N images. Tuned networks are cached, so `cells` times only a first run.
"""

import argparse
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import cbmlab
from benchmarks.local_models import (
    aucs,
    bird_figures,
    located_birds,
    per_image_birds,
    with_few_marks,
)
from benchmarks.locality import load
from benchmarks.repair import repaired_model, shuffled_within_classes
from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.result import Audit
from cbmlab.cli.flags import parse_settings
from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import ScoreTable
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL
from cbmlab.models.scoring import score_table
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.pooling import pool_folds

FIGURES = ["f1_y", "auc_y", "auc_c", "within_class_auc", "f1_c"]
Row = dict[str, Any]


@dataclass(frozen=True)
class Task:
    folder: Path
    rows: str
    method: str
    options: Mapping[str, str]

    def train(self, data: Dataset) -> cbmlab.ConceptModel:
        name, _, budget = self.method.partition("=")
        if budget:
            return repaired_model(data, int(budget), **self.options)
        return cbmlab.train(data, name, **self.options)

    def table(self, model: cbmlab.ConceptModel, data: Dataset) -> ScoreTable:
        """Of the judged rows, beside the train rows."""
        data = data.take((data.split == "train") | (data.split == self.rows))
        split = np.where(data.split == "train", "train", "test").astype(object)
        return score_table(model, replace(data, split=split), with_images=False)


def load_cells(folder: Path) -> Dataset:
    home = folder / "wbcatt"
    return cbmlab.load_dataset(home / "dataset.csv", concepts=home / "concepts.csv")


def audited(table: ScoreTable) -> tuple[Row, pd.DataFrame]:
    """Its figures, with the F1 after every correction and the worst fall on the way there."""
    result = audit_tables({"model": table}, [], references=False)
    audit = Audit(result)
    curves = result.stacked("interventions")["f1_y"].groupby("order")
    figures = audit.summary.loc["model"].reindex(FIGURES).to_dict()
    figures["seen"] = audit.concepts["seen"].sum()
    figures["F1, all corrected"] = curves.last()["random"]
    for order, curve in curves:
        figures[f"worst fall, {order}"] = (curve.cummax() - curve).max()
    return figures, audit.concepts


def from_truth(table: ScoreTable) -> float:
    """The test rows' F1, from scikit-learn's logistic regression on the true concepts."""
    test = table.split == "test"
    fitted = make_pipeline(SimpleImputer(), LogisticRegression(max_iter=1000))
    fitted.fit(table.truth[~test], table.labels[~test])
    return f1_score(table.labels[test], fitted.predict(table.truth[test]), average="macro")


def bare_step() -> float:
    """Processor seconds for the backbone to learn from 32 images of 224 pixels."""
    import torch
    from transformers import AutoModel

    network = AutoModel.from_pretrained(DEFAULT_PATCH_MODEL)
    optimiser = torch.optim.AdamW(network.parameters())
    for count in (2, 32):  # the first warms up
        start = time.process_time()
        network(torch.randn(count, 3, 224, 224)).pooler_output.square().mean().backward()
        optimiser.step()
    return time.process_time() - start


def cells(task: Task) -> Row:
    data = load_cells(task.folder)
    start = time.process_time()
    model = task.train(data)
    seconds = time.process_time() - start
    table = task.table(model, data)
    figures = audited(table)[0] | {"F1, true concepts": from_truth(table)}
    judged = data.take(data.split == task.rows)
    figures["unfamiliar"] = model.predict_table(judged)["meta:unfamiliar"].mean()
    if task.method == "tuned-cbm":
        figures["training, in bare steps"] = seconds / bare_step()
    return figures


def shuffled(task: Task) -> Row:
    """Labels that tell as much of the class as the true ones, and nothing of the image."""
    data = load_cells(task.folder)
    truth = data.truth.copy()
    for split in ("train", "val"):
        own = data.split == split
        truth[own] = shuffled_within_classes(truth[own], data.labels[own], seed=0)
    return audited(task.table(task.train(replace(data, truth=truth)), data))[0]


def after_questions(model: cbmlab.ConceptModel, row: Dataset, count: int) -> np.ndarray:
    """The classes' probabilities once the truth has answered up to `count` of its questions."""
    truth = dict(zip(row.vocabulary.names, row.truth[0], strict=True))
    groups = model.vocabulary.groups
    answers: dict[str, float] = {}
    for _ in range(count):
        for title in model.questions(row, answers)["concept"][:1]:
            names = model.vocabulary.take(groups[title]).names if title in groups else [title]
            answers |= {name: truth[name] for name in names}
    return model.predict_proba(row, answers)[0]


def scans(task: Task) -> Row:
    """Five folds. 30 scans are marked in all, so each fold learns from about 20 masks."""
    evaluation = Evaluation(folds=5)
    data = evaluation.prepared(with_few_marks(load(task.folder, "breast")))
    tables = {}
    asked = np.empty(len(data))
    for name, rows in evaluation.fold_data(data).items():
        model = task.train(rows)
        tables[name] = score_table(model, rows, with_images=False)
        for row in np.flatnonzero(rows.split == "test"):
            asked[row] = after_questions(model, rows.take([row]), 3)[1]
    pooled = pool_folds(tables, evaluation.fold_of_rows(data), tables["1"])
    figures, concepts = audited(pooled)
    common = concepts.loc[np.array(data.vocabulary.names)[np.nansum(data.truth, axis=0) >= 10]]
    return figures | {
        "AUC(C), ten positives": common["auc"].mean(),
        "within class, ten positives": common["within_class_auc"].mean(),
        "F1, true concepts": np.mean(list(map(from_truth, tables.values()))),
        "label AUC, three questions": roc_auc_score(data.labels == model.classes[1], asked),
    }


def birds(task: Task) -> Row:
    data = located_birds(task.folder)
    return bird_figures(task.train(with_few_marks(data)), data, task.folder, task.rows, budget=1000)


def label_free(task: Task) -> Row:
    """No model is given a concept label, or a mark."""
    home = task.folder / "cub"
    sets = {
        "cells": load_cells(task.folder),
        "cells, names alone": cbmlab.load_dataset(task.folder / "wbcatt/dataset.csv"),
        "birds": cbmlab.load_dataset(home / "dataset.csv"),
    }
    figures = {}
    for name, data in sets.items():
        model = task.train(replace(data, truth=None))
        judged = data.take(data.split == task.rows)
        figures[f"{name}: AUC(C)"] = aucs(model.concepts(judged), judged, least=1).mean()
        figures[f"{name}: F1(Y)"] = f1_score(judged.labels, model.predict(judged), average="macro")
    own = per_image_birds(task.folder)
    return figures | {"birds: AUC per image": aucs(model.concepts(own), own).mean()}


def main() -> None:
    parts = {part.__name__: part for part in (cells, shuffled, scans, birds, label_free)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", choices=["test", "val"], default="test")
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--option", action="append")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    usual = ["prompt-cbm", "labo"] if arguments.part == "label_free" else ["tuned-cbm"]
    options = parse_settings(arguments.option)
    found = {
        method: parts[arguments.part](Task(arguments.folder, arguments.rows, method, options))
        for method in arguments.methods or usual
    }
    print(pd.DataFrame(found).astype(float).to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
