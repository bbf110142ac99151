"""The paper's question, for text: true concepts against a model's guesses, on CEBaB's reviews.

    python -m benchmarks.texts FOLDER [--sample 200]

FOLDER holds cebab/. Every model is judged on all the test rows. The chat model is slow on a CPU,
so it teaches from a sample of the train rows, and the others are given that sample too.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cbmlab
from benchmarks.local_models import aucs
from cbmlab.auditing.api import audit_tables
from cbmlab.auditing.result import Audit
from cbmlab.data.dataset import Dataset
from cbmlab.models.scoring import score_table


def aspect_figures(chances: np.ndarray, test: Dataset, table: pd.DataFrame) -> dict[str, float]:
    """An aspect moves by the total variation between an edit's chances and its original's."""
    rows = table.loc[list(test.ids)]
    originals = rows.index.get_indexer(rows["edit_of"])
    right = []
    edited = []
    others = []
    for aspect, members in test.vocabulary.groups.items():
        truth = test.truth[:, members]
        own = chances[:, members] / chances[:, members].sum(axis=1, keepdims=True)
        is_known = ~np.isnan(truth).any(axis=1)
        right += list((own.argmax(axis=1) == truth.argmax(axis=1))[is_known])
        moves = np.abs(own - own[originals]).sum(axis=1) / 2
        is_edited = (rows["meta:edited"] == aspect).to_numpy()
        has_changed = is_known & is_known[originals] & (truth != truth[originals]).any(axis=1)
        edited += list(moves[(originals >= 0) & is_edited & has_changed])
        others += list(moves[(originals >= 0) & ~is_edited])
    return {"accuracy": np.mean(right), "edited moves": np.mean(edited), "others": np.mean(others)}


def judged(model: cbmlab.ConceptModel, data: Dataset, table: pd.DataFrame) -> dict[str, float]:
    test = data.take(data.split == "test")
    chances = model.predict_table(test).filter(like="present:").to_numpy()
    scores = score_table(model, data, with_images=False)
    audit = Audit(audit_tables({"model": scores}, [], references=False))
    figures = audit.summary.loc["model"].reindex(["f1_y", "auc_c", "within_class_auc"]).to_dict()
    figures["seen"] = audit.concepts["seen"].sum()
    figures["keep"] = (audit.concepts["verdict"] == "keep").sum()
    return figures | aspect_figures(chances, test, table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    path = arguments.folder / "cebab/dataset.csv"
    data = cbmlab.load_dataset(path)
    table = pd.read_csv(path, index_col="id")
    train = np.random.default_rng(0).permutation(np.flatnonzero(data.split == "train"))
    few = data.take(np.sort(train[: arguments.sample]))

    def show(name: str, model: cbmlab.ConceptModel, **more: float) -> None:
        figures = judged(model, data, table) | more
        print(f"{name}: {', '.join(f'{key} {v:.3f}' for key, v in figures.items())}", flush=True)

    for method in ("tuned-cbm", "probe-cbm", "prompt-cbm", "labo"):
        show(method, cbmlab.train(data, method))
    show("probe-cbm, on the sample", cbmlab.train(few, "probe-cbm"))
    for annotator in ("similarity", "chat") if arguments.sample else ():
        annotations = cbmlab.annotate(few, annotator)
        own_auc = aucs(
            pd.DataFrame(annotations.scores, columns=few.vocabulary.names), few, 1
        ).mean()
        model = cbmlab.train(few, "prompt-cbm", annotations=annotations)
        show(f"prompt-cbm, on the sample, from {annotator}", model, its_own_auc=own_auc)


if __name__ == "__main__":
    main()
