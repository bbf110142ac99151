"""The locator, `local-cbm`, `crops` and `local-vlm` on real data, from the marks of 30 images.

python -m benchmarks.local_models PART FOLDER [--rows val]

PART is pointing, birds, crops, other_crops, vlm, cost or memory. FOLDER holds cub/ and
breast/. `--rows val` judges on the val rows, for choosing defaults.
"""

import argparse
import os
import resource
import tempfile
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

import cbmlab
from benchmarks.locality import BIRD_PROMPT, load
from cbmlab.annotators.api import CROPS, AnnotatorSpec
from cbmlab.annotators.crops import CropsOptions
from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import as_image_refs, upright_size
from cbmlab.encoders.hardware import as_compute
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


def aucs(scores: pd.DataFrame, data: Dataset, least: int = 5) -> pd.Series:
    """By concept, where `least` images have it and lack it. An unknown score is the median."""
    found = {}
    for name, truth in zip(scores, data.truth_for(list(scores)).T, strict=True):
        if min(np.sum(truth == 0), np.sum(truth == 1)) >= least:
            known = ~np.isnan(truth)
            filled = scores[name].fillna(scores[name].median())
            found[name] = roc_auc_score(truth[known], filled[known])
    return pd.Series(found)


def pointing(folder: Path, rows: str) -> pd.DataFrame:
    """The share of visible regions that are found, for three draws of the marked images."""
    encoder = open_patch_encoder(DEFAULT_PATCH_MODEL, as_compute())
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
        model = cbmlab.train(learned_from, "local-cbm", bottleneck="logits", signs=False, **options)
        found[title] = bird_figures(model, data, folder, rows, budget=1000)
        print(title, found[title], flush=True)
    return pd.DataFrame(found).T


def ask_crops(data: Dataset, rows: np.ndarray, templates: tuple[str, ...] = ()) -> pd.DataFrame:
    """About `rows` alone, with the marks of 30 of the data's train images."""
    spec = AnnotatorSpec(CROPS, CropsOptions(templates=templates))
    found = spec.ask(with_few_marks(data), as_compute(), rows)
    return pd.DataFrame(found.scores, columns=data.vocabulary.names)


def ask_similarity(data: Dataset, template: str) -> pd.DataFrame:
    found = cbmlab.annotate(data, templates=template)
    return pd.DataFrame(found.scores, columns=data.vocabulary.names)


def bird_crops(folder: Path, regions: Sequence[str], count: int) -> pd.DataFrame:
    """Each concept's AUC against a sample of the photos' own labels."""
    data = load(folder, "cub")
    data = with_concepts(data, [concept.region in regions for concept in data.vocabulary])
    judged = sample(per_image_birds(folder), count)
    rows = np.array([data.ids.index(name) for name in judged.ids])
    answers = {
        "similarity": ask_similarity(data.take(rows), BIRD_PROMPT),
        "crops": ask_crops(data, rows),
        "crops, no noun": ask_crops(data, rows, ("{concept}",)),
    }
    table = pd.DataFrame({title: aucs(scores, judged) for title, scores in answers.items()})
    table["region"] = pd.Series({concept.name: concept.region for concept in data.vocabulary})
    return table.assign(
        kind=["colours" if n.startswith(COLOURS) else "others" for n in table.index]
    )


def means_by(table: pd.DataFrame, *keys: str) -> pd.DataFrame:
    groups = table.groupby(list(keys))
    return groups.mean(numeric_only=True).assign(concepts=groups.size())


def crops(folder: Path, rows: str) -> pd.DataFrame:
    table = bird_crops(folder, ("crown", "wing", "belly"), 150)
    return pd.concat([means_by(t, "kind", "region") for t in (table, table.assign(region="all"))])


def other_crops(folder: Path, rows: str) -> pd.DataFrame:
    regions = ("back", "beak", "breast", "leg", "nape", "tail", "throat")
    table = bird_crops(folder, regions, 50)
    return pd.concat([means_by(t, "kind", "region") for t in (table, table.assign(region="all"))])


def vlm(folder: Path, rows: str) -> pd.DataFrame:
    """`local-vlm` beside `labo`, whose concepts are the `similarity` annotator's scores."""
    sets = {"shapes": cbmlab.load_dataset("shapes", limit=140), "scans": load(folder, "breast")}
    found = {}
    for name, data in sets.items():
        judged = data.take(data.split == rows)
        taught = with_few_marks(data)
        groups = {c.name: c.group if name == "shapes" else "all" for c in data.vocabulary}
        for method in ("labo", "local-vlm"):
            model = cbmlab.train(taught, method)
            by_concept = aucs(model.concepts(judged), judged, least=2)
            found[name, method] = {
                "F1(Y)": f1_score(judged.labels, model.predict(judged), average="macro"),
                **by_concept.groupby(groups).mean(),
                "all": by_concept.mean(),
            }
            print(name, method, found[name, method], flush=True)
    return pd.DataFrame(found).T


def cost(folder: Path, rows: str, count: int = 300) -> pd.DataFrame:
    """From an empty cache. On a sample, what costs the same for any number of birds weighs more."""
    data = load(folder, "cub")
    data = with_few_marks(sample(data.take(data.split != "test"), count))
    encoder = open_patch_encoder(DEFAULT_PATCH_MODEL, as_compute())
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CBMLAB_CACHE"] = cache
        encoder.embed(as_image_refs(Image.new("RGB", (224, 224))))  # loads the weights
        start = time.process_time()
        encoder.embed(data.images)  # which is also training's first step
        encoded = time.process_time()
        cbmlab.train(data, "local-cbm")
        ratio = (time.process_time() - start) / (encoded - start)
    return pd.DataFrame({"images": [count], "training over encoding": ratio})


def memory(folder: Path, rows: str, count: int = 50_000) -> pd.DataFrame:
    """The birds over and over: each copy is read from the cache as a new image would be."""
    data = located_birds(folder)
    data = with_few_marks(data.take(data.split != "test"))
    many = data.take(np.arange(count) % len(data))
    many = replace(many, regions=many.regions.only(np.arange(count) < len(data)))
    cbmlab.train(many, "local-cbm")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return pd.DataFrame({"images": [count], "peak GB": peak * 1024 / 1e9})


def main() -> None:
    every = pointing, birds, crops, other_crops, vlm, cost, memory
    parts = {part.__name__: part for part in every}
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
