"""How reading a table grows with its size, and a model from features beside one from images.

    python -m benchmarks.reading [--data FOLDER]

FOLDER holds wbcatt/, with the images' SigLIP embeddings in siglip.npz.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import cbmlab


def cpu_seconds(work: Callable[[], object], repeats: int = 2) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def reading_time(rows: int, columns: int, folder: Path) -> float:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(rows, columns))).add_prefix("concept ")
    table["label"] = rng.integers(5, size=rows)
    table.to_csv(folder / "data.csv", index=False)
    features = np.zeros((rows, 1))
    return cpu_seconds(lambda: cbmlab.load_dataset(folder / "data.csv", features=features))


def growth() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for small, large in (((100, 500), (100, 5000)), ((20_000, 20), (200_000, 20))):
            first, second = (reading_time(*size, Path(folder)) for size in (small, large))
            print(f"{small}: {first:.2f} s; {large}: {second:.2f} s; ratio {second / first:.1f}")


def from_features(folder: Path) -> None:
    for features in (folder / "siglip.npz", None):
        start = time.process_time()
        data = cbmlab.load_dataset(folder / "dataset.csv", features=features)
        model = cbmlab.train(data, "cbm")
        seconds = time.process_time() - start
        scores, predictions = model.concepts(data), model.predict(data)
        found = cbmlab.audit(
            scores, data.truth, data.labels, predictions=predictions, split=data.split, metrics=[]
        )
        figures = found.summary.iloc[0][["f1_y", "auc_c", "within_class_auc"]].astype(float)
        print("features" if features else "images", figures.round(4).to_dict(), f"{seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    growth()
    if arguments.data:
        from_features(arguments.data / "wbcatt")
