"""How closely exported models match cbmlab's on real images, without torch or cbmlab.

python -m benchmarks.export FOLDER [--cases NAME ...] [--images N]

Each model is trained briefly, with real backbones, and judged on images that it has not seen.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
import venv
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cbmlab

TRAINING_IMAGES = 60
BRIEFLY = {"tuned-cbm": {"steps": 8}, "local-cbm": {"steps": 20}}
GRADES = ["subtlety", "sphericity", "margin", "lobulation", "spiculation", "texture"]


def cells(folder: Path) -> cbmlab.Dataset:
    return cbmlab.load_dataset(
        folder / "wbcatt/dataset.csv", concepts=folder / "wbcatt/concepts.csv"
    )


def marked(folder: Path) -> cbmlab.Dataset:
    return cbmlab.load_dataset(
        folder / "dataset.csv", concepts=folder / "concepts.csv", regions=folder / "regions.csv"
    )


def scans(folder: Path) -> cbmlab.Dataset:
    return marked(folder / "breast")


def birds(folder: Path) -> cbmlab.Dataset:
    data = marked(folder / "cub")
    return data.take(np.isin(data.labels, data.classes[::10]))


def nodules(folder: Path) -> cbmlab.Dataset:
    recipe = {"grades": GRADES, "measured": ["diameter"], "concepts": ["calcified"]}
    return cbmlab.load_dataset(folder / "lidc/dataset.csv", recipe=recipe)


def ratings(folder: Path) -> cbmlab.Dataset:
    recipe = {"label": "malignancy", "target": "grade", "grades": GRADES, "concepts": ["calcified"]}
    return cbmlab.load_dataset(folder / "lidc/ratings.csv", recipe=recipe)


@dataclass(frozen=True)
class Case:
    load: Callable[[Path], cbmlab.Dataset]
    method: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.load.__name__}/{self.method}"

    def trained(self, data: cbmlab.Dataset, work: Path) -> cbmlab.ConceptModel:
        if self.method == "repaired":
            cbmlab.repair(data, 30, work / "repair", simulate=True, images=False)
            return cbmlab.load_model(work / "repair/repaired/model", device="cpu")
        options = BRIEFLY.get(self.method, {}) | self.options
        return cbmlab.train(data, self.method, device="cpu", **options)


CASES = [
    Case(cells, "tuned-cbm"),
    Case(cells, "local-cbm"),
    Case(cells, "cbm"),
    Case(cells, "labo"),
    Case(cells, "repaired"),
    Case(scans, "tuned-cbm"),
    Case(scans, "local-cbm", {"positive": "malignant", "sensitivity": 0.8}),
    Case(birds, "tuned-cbm"),
    Case(nodules, "tuned-cbm"),
    Case(ratings, "local-cbm"),
]


def bare_python(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    install = ["-I", "-m", "pip", "install", "--quiet", "onnxruntime", "numpy", "pillow"]
    subprocess.run([python, *install], check=True)
    for module in ("torch", "cbmlab"):
        tried = subprocess.run([python, "-I", "-c", f"import {module}"], capture_output=True)
        assert tried.returncode, f"{module} is there"
    return python


def some_corrections(model: cbmlab.ConceptModel) -> tuple[dict[str, float], dict[str, float]]:
    """The measured values alone; and with every other concept or group, half of them ruled out."""
    concepts = model.vocabulary.concepts
    measured = {c.name: (c.kind.low + c.kind.high) / 2 for c in model.vocabulary.measured}
    chosen = [concepts[members[0]] for members in model.vocabulary.choices[::2]]
    told = {c.name: c.kind.low if turn % 2 else c.kind.high for turn, c in enumerate(chosen)}
    return measured, told | measured


def gaps(expected: pd.DataFrame, printed: bytes) -> tuple[float, float, int]:
    """The largest in a class's probability, and in a concept's; and how many answers differ."""
    found = pd.read_csv(io.BytesIO(printed)).drop(columns="id")
    assert list(found) == list(expected)
    numbers = list(expected.filter(regex="^(prob|present):"))
    gap = (found[numbers] - expected[numbers]).abs().max()
    if expected["prediction"].dtype.kind == "f":
        differs = (found["prediction"] - expected["prediction"]).abs() > 0.001
    else:
        differs = found["prediction"].astype(str) != expected["prediction"]
    differs |= found["meta:unfamiliar"] != expected["meta:unfamiliar"]
    return gap.filter(like="prob:").max(), gap.filter(like="present:").max(), int(differs.sum())


def measure(case: Case, folder: Path, count: int, python: Path, work: Path) -> dict[str, Any]:
    data = case.load(folder)
    rows = np.random.default_rng(0).permutation(len(data))
    files = [str(data.images[row].path) for row in rows[TRAINING_IMAGES:][:count]]
    model = case.trained(data.take(np.sort(rows[:TRAINING_IMAGES])), work)
    started = time.process_time()
    out = cbmlab.export(model, work / "export")
    figures: dict[str, Any] = {
        "export, CPU s": round(time.process_time() - started),
        "MB": round((out / "model.onnx").stat().st_size / 1e6),
    }
    for title, told in zip(("", ", corrected"), some_corrections(model), strict=True):
        settings = [f"--set={name}={value}" for name, value in told.items()]
        command = [python, "-I", out / "predict.py", *files, *settings]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        found = gaps(model.predict_table(files, told), printed)
        names = (f"{name}{title}" for name in ("class", "concept", "other answers"))
        figures |= {name: float(f"{gap:.1e}") for name, gap in zip(names, found, strict=True)}
    return figures


if __name__ == "__main__":
    names = [case.name for case in CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", nargs="+", default=names, choices=names)
    parser.add_argument("--images", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["CBMLAB_PRECISION"] = "float32"  # the graph's
    with tempfile.TemporaryDirectory() as home:
        python = bare_python(Path(home) / "venv")
        for case in (case for case in CASES if case.name in arguments.cases):
            with tempfile.TemporaryDirectory() as work:
                found = measure(case, arguments.folder, arguments.images, python, Path(work))
            print(case.name, found, flush=True)
