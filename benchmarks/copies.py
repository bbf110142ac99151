"""Whether copies are found, whether distinct images are left alone, and what finding them costs.

python -m benchmarks.copies [distinct] [coins] [cost] --data FOLDER
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import cbmlab
from cbmlab.copies.pictures import same_pictures
from cbmlab.copies.vectors import same_features
from cbmlab.data.images.refs import as_image_refs
from cbmlab.data.splits import make_split
from tests.edited_copies import edited
from tests.simulated import simulate

BACKBONE = "facebook/dinov2-small"
TABLES = {
    "cells": "wbcatt/dataset.csv",
    "birds": "cub/dataset.csv",
    "nodules": "lidc/means.csv",
    "scans": "breast/dataset.csv",
}
SOURCES, TIMES, CONCEPTS = 100, 3, 8


def files_of(folder: Path, name: str) -> list[Path]:
    table = folder / TABLES[name]
    return [table.parent / file for file in pd.read_csv(table)["image"]]


def merged(groups: np.ndarray) -> str:
    count = int((np.bincount(groups)[groups] > 1).sum())
    return f"{count} of {len(groups):,} ({count / len(groups):.2%})"


def distinct(folder: Path) -> Iterator[str]:
    """Every image counts as distinct, though the cells and the birds hold a few real copies."""
    scenes = cbmlab.load_dataset("shapes")
    images = {name: as_image_refs(files_of(folder, name)) for name in TABLES}
    images["shapes"] = as_image_refs([scene.load() for scene in scenes.images])
    for name, own in images.items():
        start = time.perf_counter()
        groups = same_pictures(own)
        rate = len(own) / (time.perf_counter() - start)
        yield f"{name}, by pixels: {merged(groups)} taken for copies, at {rate:.0f} a second"
    for name in ("cells", "birds"):
        table = folder / TABLES[name]
        features = np.load(table.with_name("siglip.npz"))["image"].astype(np.float32)
        groups = same_features(features, pd.read_csv(table)["label"].to_numpy())
        yield f"{name}, by SigLIP's features: {merged(groups)}"
    groups = same_features(cbmlab.embed(scenes), scenes.labels)
    yield f"shapes, by SigLIP's features: {merged(groups)}"


def coins(folder: Path) -> Iterator[str]:
    """Each image is entered three times, edited each time, and its truth is coin flips."""
    rng = np.random.default_rng(2)
    source = rng.permutation(np.repeat(np.arange(SOURCES), TIMES))
    table = pd.DataFrame(rng.integers(2, size=(SOURCES, CONCEPTS))).add_prefix("c")
    table = table.assign(label=rng.choice(["a", "b"], SOURCES)).iloc[source].reset_index(drop=True)
    noise = rng.normal(size=(SOURCES, 256))[source]
    inputs = {
        "exact copies of noise": cbmlab.load_dataset(table, features=noise),
        "near ones": cbmlab.load_dataset(
            table, features=noise + 0.3 * rng.normal(size=noise.shape)
        ),
    }
    for name in ("cells", "birds", "nodules"):
        files = rng.permutation(files_of(folder, name))
        pictures = [edited(Image.open(files[row]).convert("RGB"), rng) for row in source]
        data = inputs[name] = cbmlab.load_dataset(table.assign(image=pictures))
        features = cbmlab.embed(data, backbone=BACKBONE)
        inputs[f"{name}' features"] = cbmlab.load_dataset(table, features=features)
    for name, data in inputs.items():
        whole = (pd.Series(data.cases).groupby(source).nunique() == 1).mean()
        unaware = replace(data, copies=None, split=make_split(data.labels, None, 0))
        yield (
            f"{name}: {len(set(data.cases))} cases, {whole:.0%} of the sources kept whole. "
            f"One split {judged(data)}; five folds {judged(data, 5)}; "
            f"with the copies ignored {judged(unaware)}"
        )


def judged(data: cbmlab.Dataset, folds: int | None = None) -> str:
    backbone = BACKBONE if data.has_images else None
    with tempfile.TemporaryDirectory() as out:
        audit = cbmlab.run(data, "cbm", out, backbone=backbone, folds=folds, metrics=[])
    kept = (audit.concepts["verdict"] == "keep").sum()
    return f"AUC(C) {audit.summary.at['cbm', 'auc_c']:.2f}, {kept} kept"


def cost(_: Path) -> Iterator[str]:
    rows, width = 100_000, 768
    rng = np.random.default_rng(0)
    features = rng.standard_normal((rows, width), dtype=np.float32)
    features[-1000:] = features[:1000] + 0.3 * features[-1000:]
    data = simulate(rows, k=20, classes=5)
    cbmlab.audit(*simulate().arrays)  # which compiles the kernels
    start = time.perf_counter()
    cbmlab.audit(*data.arrays, predictions=data.predictions, split=data.split)
    middle = time.perf_counter()
    groups = same_features(features, data.labels)
    ratio = (time.perf_counter() - middle) / (middle - start)
    tracemalloc.start()
    same_features(features, data.labels)
    peak = tracemalloc.get_traced_memory()[1]
    yield (
        f"{rows:,} rows of {width} features: {ratio:.2f} of the {middle - start:.0f} s that an "
        f"audit of 20 concepts takes, in {peak / features.nbytes:.2f} times the features' memory. "
        f"Found {(groups[-1000:] == groups[:1000]).sum()} of 1,000 copies; merged {merged(groups)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["distinct", "coins", "cost"])
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        for line in {"distinct": distinct, "coins": coins, "cost": cost}[part](arguments.data):
            print(line, flush=True)
