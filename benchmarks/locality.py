"""The locality test on planted models, on models that look nowhere, on real ones; and its cost.

python -m benchmarks.locality planted
python -m benchmarks.locality null FOLDER
python -m benchmarks.locality real FOLDER [--out DIR]
python -m benchmarks.locality cost FOLDER [--backbone NAME]

FOLDER holds cub/ and breast/, each with dataset.csv, concepts.csv and regions.csv.
"""

import argparse
import os
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Sequence
from pathlib import Path
from threading import current_thread, main_thread

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cbmlab
from benchmarks.planted_models import EVERYWHERE, FLOOR, OBJECT, WALL, Model, colours_of, reading
from cbmlab.auditing.locality.measuring import Outputs, measure
from cbmlab.auditing.locality.plan import Targets, make_plan
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.encoder import DEFAULT_MODEL, ImageEncoder, open_encoder
from cbmlab.encoders.hardware import as_compute

SHOWN = ["locality", "low", "high", "floor", "bystanders", "follows", "follows_control", "images"]
BIRD_PROMPT = "a photo of a bird with {concept}"


def load(folder: Path, name: str) -> Dataset:
    home = folder / name
    return cbmlab.load_dataset(
        home / "dataset.csv", concepts=home / "concepts.csv", regions=home / "regions.csv"
    )


def figures(result: cbmlab.Locality) -> dict[str, object]:
    verdicts = result.concepts["verdict"].value_counts().to_dict()
    return result.summary[SHOWN].to_dict() | verdicts


def planted() -> pd.DataFrame:
    every = ("floor", "wall", "object")
    models = {
        "each colour from its own pixels": (every, reading(FLOOR, WALL, OBJECT)),
        "the object's colour off the wall": (("object",), reading(WALL)),
        "the whole image's mean colour": (every, reading(EVERYWHERE, EVERYWHERE, EVERYWHERE)),
        "constant": (every, lambda images: np.ones((len(images), 30))),
    }
    rows = {}
    for title, (surfaces, model) in models.items():
        result = cbmlab.locality(
            model, cbmlab.load_dataset("shapes", concepts=colours_of(*surfaces))
        )
        rows[title] = figures(result) | {"reason": result.reason}
    return pd.DataFrame(rows).T


def looking_nowhere(kind: str, count: int, rng: np.random.Generator) -> Model:
    """`count` random scores of the whole image, which know nothing of any region."""
    side = {"mean colour": 1, "pixels": 16, "texture": 64}.get(kind, 16)
    weights = rng.normal(size=(3 if kind == "texture" else 3 * side**2, count))
    if kind == "central pixels":
        near = np.exp(-(np.linspace(-2, 2, side) ** 2) / 2)
        weights *= np.outer(near, near).repeat(3)[:, None]

    if kind == "fixed window":  # where the scans' lesions mostly are
        window = np.zeros((side, side))
        window[3:7, 6:10] = 1
        weights = np.abs(weights) * window.repeat(3)[:, None]

    def features(image: Image.Image) -> np.ndarray:
        pixels = np.asarray(image.resize((max(side, 64),) * 2, Image.Resampling.BOX), dtype=float)
        if kind == "texture":
            return np.abs(np.diff(pixels, axis=0)).mean(axis=(0, 1))
        return pixels.reshape(side, 64 // side, side, -1, 3).mean(axis=(1, 3)).ravel()

    return lambda images: np.array([features(image) for image in images]) @ weights


def null(folder: Path, repeats: int = 5) -> pd.DataFrame:
    sets = {name: load(folder, name) for name in ("cub", "breast")}
    sets["shapes"] = cbmlab.load_dataset("shapes")
    rows = {}
    for name, data in sets.items():
        for kind in ("mean colour", "texture", "pixels", "central pixels", "fixed window"):
            results = []
            for seed in range(repeats):
                model = looking_nowhere(kind, len(data.vocabulary), np.random.default_rng(seed))
                results.append(cbmlab.locality(model, data, budget=400, seed=seed))
            verdicts = pd.concat([result.concepts["verdict"].dropna() for result in results])
            means = pd.DataFrame([result.summary for result in results]).mean()
            shares = verdicts.value_counts(normalize=True).to_dict()
            rows[name, kind] = means[["locality", "floor", "images"]].to_dict() | shares
    return pd.DataFrame(rows).T.fillna(0)


def class_only(data: Dataset) -> cbmlab.Locality:
    """A classifier on SigLIP, which answers with the usual concepts of its likely classes."""
    train = data.take(data.split == "train")
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    classifier.fit(cbmlab.embed(train), train.labels)
    usual = pd.DataFrame(train.truth).groupby(train.labels).mean().to_numpy()
    # As a function it would get pixels, and so miss the cache that the other models filled.
    regions = tuple(data.regions.of_concepts(data.vocabulary))
    targets = Targets(data.vocabulary.names, regions, data.truth)
    rows = np.flatnonzero(data.regions.marked & (data.split == "test"))
    plan = make_plan(data, rows, targets, budget=1000, seed=0)
    edits = [image for case in plan.cases for image in case.images]
    chances = classifier.predict_proba(open_encoder(DEFAULT_MODEL, as_compute()).embed(edits))
    return cbmlab.Locality(measure(plan, Outputs(chances @ usual, chances)), "class-only")


def real(folder: Path, out: Path | None) -> pd.DataFrame:
    rows = {}
    for name, methods in (
        ("cub", ["cbm", "labo", "lf-cbm", "class-only"]),
        ("breast", ["cbm", "class-only"]),
    ):
        data = load(folder, name)
        for method in methods:
            if method == "class-only":
                result = class_only(data)
            else:
                options = {} if method == "cbm" else {"similarity.templates": BIRD_PROMPT}
                result = cbmlab.locality(cbmlab.train(data, method, **options), data)
            print(f"{name}, {method}: {result}\n{result.summary}\n{result.label}\n", flush=True)
            rows[name, method] = figures(result)
            if out is not None:
                result.save(out / f"{name}-{method}")
    return pd.DataFrame(rows).T


def cost(folder: Path, backbone: str) -> pd.DataFrame:
    """The test from an empty cache, over the CPU time that its passes take inside the encoder."""
    rows = {}
    for name in ("cub", "breast"):
        data = load(folder, name)
        learning = np.flatnonzero(data.split != "test")
        few = data.take(np.random.default_rng(0).permutation(learning)[:100])
        with tempfile.TemporaryDirectory() as cache:
            os.environ["CBMLAB_CACHE"] = cache
            model = cbmlab.train(few, "cbm", backbone=backbone, epochs=5)
            rows[name] = {"time over passes": time_over_passes(model, data)}
        function = looking_nowhere("pixels", len(data.vocabulary), np.random.default_rng(0))
        for budget in (120, 1200):
            tracemalloc.start()
            images = cbmlab.locality(function, data, budget=budget, split="all").summary["images"]
            rows[name] |= {
                f"images at {budget}": images,
                f"peak MB at {budget}": tracemalloc.get_traced_memory()[1] / 1e6,
            }
            tracemalloc.stop()
    return pd.DataFrame(rows).T


def time_over_passes(model: cbmlab.ConceptModel, data: Dataset) -> float:
    """A pass is preprocessing and the network. Decoding and editing count against the test."""
    inside = []
    originals = {name: getattr(ImageEncoder, name) for name in ("prepare", "_output")}

    def timed(name: str) -> object:
        def call(*arguments: Sequence[object]) -> object:
            start = time.thread_time()
            answer = originals[name](*arguments)
            # The main thread preprocesses only to measure the view.
            if name == "_output" or current_thread() is not main_thread():
                inside.append(time.thread_time() - start)
            return answer

        return call

    torch.set_num_threads(1)  # so that a thread's own clock sees all of a pass
    model.concepts(Image.new("RGB", (224, 224)))  # loads the weights
    try:
        for name in originals:
            setattr(ImageEncoder, name, timed(name))
        start = time.process_time()
        cbmlab.locality(model, data, budget=200)
        return (time.process_time() - start) / sum(inside)
    finally:
        for name, original in originals.items():
            setattr(ImageEncoder, name, original)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["planted", "null", "real", "cost"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, help="for the reports on the real models")
    parser.add_argument("--backbone", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    if arguments.part != "planted" and arguments.folder is None:
        parser.error(f"{arguments.part} needs FOLDER")
    warnings.simplefilter("ignore")
    parts = {
        "planted": planted,
        "null": lambda: null(arguments.folder),
        "real": lambda: real(arguments.folder, arguments.out),
        "cost": lambda: cost(arguments.folder, arguments.backbone),
    }
    print(parts[arguments.part]().infer_objects().to_string(float_format="%.3f"))


if __name__ == "__main__":
    main()
