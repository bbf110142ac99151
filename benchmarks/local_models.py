"""The locator, `local-cbm`, `crops` and `local-vlm` on real data, from the marks of 30 images.

python -m benchmarks.local_models PART FOLDER [--rows val]

PART is pointing, birds, scans, cells, crops, vlm, cost or memory. FOLDER holds cub/, breast/ and
wbcatt/. Defaults were chosen with `--rows val`, which leaves the test rows unread.
"""

import argparse
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

import cbmlab
from benchmarks.locality import load
from cbmlab.data.dataset import Dataset
from cbmlab.data.images import upright_size
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL, open_patch_encoder
from cbmlab.locating.targets import is_hit
from cbmlab.locating.training import Marked, fit_locator

MARKS = 30
COLOURS = ("black", "blue", "brown", "buff", "grey", "white", "yellow")


def with_few_marks(data: Dataset, count: int = MARKS, seed: int = 0) -> Dataset:
    """Only `count` random train images keep their marks."""
    train = np.flatnonzero((data.split == "train") & data.regions.marked)
    kept = np.random.default_rng(seed).permutation(train)[:count]
    return replace(data, regions=data.regions.only(np.isin(np.arange(len(data)), kept)))


def with_concepts(data: Dataset, wanted: list[bool]) -> Dataset:
    columns = np.flatnonzero(wanted)
    return replace(data, vocabulary=data.vocabulary.take(columns), truth=data.truth[:, columns])


def located_birds(folder: Path) -> Dataset:
    birds = load(folder, "cub")
    return with_concepts(birds, [bool(concept.region) for concept in birds.vocabulary])


def sample(data: Dataset, count: int) -> Dataset:
    return data.take(np.sort(np.random.default_rng(0).permutation(len(data))[:count]))


def per_image_birds(folder: Path) -> Dataset:
    """The val photos, with the concepts that each was given, and not its species'."""
    home = folder / "cub"
    return cbmlab.load_dataset(home / "per_image.csv", concepts=home / "concepts.csv")


def aucs(scores: pd.DataFrame, data: Dataset) -> pd.Series:
    """By concept, where five images have it and five lack it. An unknown score counts as usual."""
    found = {}
    for name, truth in zip(scores, data.truth_for(list(scores)).T, strict=True):
        if min(np.sum(truth == 0), np.sum(truth == 1)) >= 5:
            known = ~np.isnan(truth)
            filled = scores[name].fillna(scores[name].median())
            found[name] = roc_auc_score(truth[known], filled[known])
    return pd.Series(found)


def pointing(folder: Path, rows: str) -> pd.DataFrame:
    """The share of visible regions that are found, for three draws of the marked images."""
    encoder = open_patch_encoder(DEFAULT_PATCH_MODEL, None)
    sets = {name: load(folder, name) for name in ("cub", "breast")}
    found = {}
    for name, count in (("cub", 5), ("cub", MARKS), ("breast", 5), ("breast", MARKS)):
        data = sets[name]
        judged = data.take(data.split == rows)
        sizes = list(map(upright_size, judged.images))
        for seed in range(3):
            locator = fit_locator(encoder, Marked.of(with_few_marks(data, count, seed)))
            table = locator.table(encoder, judged.images)
            marks = [judged.regions.marks[row.image].get(row.region) for row in table.itertuples()]
            is_there = np.array(list(map(bool, marks)))
            hits = [
                is_hit(own, sizes[row.image], row.x, row.y)
                for own, row in zip(marks, table.itertuples(), strict=True)
                if own
            ]
            all_marks = sum(bool(own) for image in judged.regions.marks for own in image.values())
            found[name, count, seed] = {
                "found": sum(hits) / all_marks,  # a region that no mark taught counts as missed
                "own estimate": locator.hits.sum() / locator.checks.sum(),
                "blind": locator.blind_hits.sum() / locator.checks.sum(),
                "visible, and said so": table["visible"][is_there].mean(),
                "hidden, and said so": 1 - table["visible"][~is_there].mean(),
            }
    return pd.DataFrame(found).T


def bird_figures(
    model: cbmlab.ConceptModel, birds: Dataset, folder: Path, rows: str, budget: int
) -> dict[str, float]:
    judged = birds.take(birds.split == rows)
    own_labels = per_image_birds(folder)
    local = cbmlab.locality(model, birds, split=rows, budget=budget).summary
    return {
        "F1(Y)": f1_score(judged.labels, model.predict(judged), average="macro"),
        **local[["locality", "low", "high", "bystanders", "follows", "follows_control"]],
        "AUC per image": aucs(model.concepts(own_labels), own_labels).mean(),
    }


def birds(folder: Path, rows: str) -> pd.DataFrame:
    """The trade between locality and the label's F1."""
    data = located_birds(folder)
    taught = with_few_marks(data)
    ways = {
        "local-cbm": (taught, {}),
        **{f"layers={own}": (taught, {"layers": own}) for own in ("12", "9", "6", "3", "3,6")},
        "no marks": (replace(data, regions=None), {}),
    }
    found = {}
    for title, (learned_from, options) in ways.items():
        model = cbmlab.train(learned_from, "local-cbm", **options)
        found[title] = bird_figures(model, data, folder, rows, budget=1000)
        print(title, found[title], flush=True)
    return pd.DataFrame(found).T


def scans(folder: Path, rows: str) -> pd.DataFrame:
    """Five folds. 30 scans are marked in all, so each fold learns from about 20 masks."""
    data = load(folder, "breast")
    common = np.array(data.vocabulary.names)[np.nansum(data.truth, axis=0) >= 10]
    found = {}
    for title, method, learned_from in (
        ("local-cbm", "local-cbm", with_few_marks(data)),
        ("no marks", "local-cbm", replace(data, regions=None)),
        ("cbm", "cbm", data),
    ):
        with tempfile.TemporaryDirectory() as out:
            audit = cbmlab.run(
                learned_from, method, out, folds=5, positive="malignant", locality=False, metrics=[]
            )
        concepts = audit.concepts.loc[common]
        found[title] = {
            "concepts": len(concepts),
            **concepts[["auc", "within_class_auc"]].mean(),
            "seen": concepts["seen"].sum(),
            "label AUC": audit.summary.loc[method, "auc_y"],
            "black box": audit.summary.loc["black-box", "auc_y"],
        }
        print(title, found[title], flush=True)
    return pd.DataFrame(found).T


def cells(folder: Path, rows: str) -> pd.DataFrame:
    data = cbmlab.load_dataset(folder / "wbcatt/dataset.csv")
    judged = data.take((data.split == "train") | (data.split == rows))
    found = {}
    for method in ("local-cbm", "cbm"):
        model = cbmlab.train(data, method)
        audit = cbmlab.audit(
            model.concepts(judged),
            judged.truth,
            judged.labels,
            predictions=model.predict(judged),
            split=np.where(judged.split == "train", "train", "test"),
            metrics=[],
        )
        summary = audit.summary.iloc[0][["f1_y", "auc_c", "within_class_auc", "f1_c"]]
        found[method] = {**summary, "seen": audit.concepts["seen"].sum()}
    return pd.DataFrame(found).T


def main() -> None:
    parts = {part.__name__: part for part in (pointing, birds, scans, cells)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", choices=["test", "val"], default="test")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = parts[arguments.part](arguments.folder, arguments.rows)
    print(table.infer_objects().to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
