"""CUB-200-2011 (Wah et al., 2011), with the 112 concepts of Koh et al. (2020)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.vocabulary import Concept
from cbmlab.readers.datasets import cub_parts, layouts
from cbmlab.readers.datasets.layouts import ReadOptions, damaged, find, pairs
from cbmlab.tables.text_files import read_text

NAME = re.compile(r"^cub($|[^a-z])")
ADVICE = (
    "Get CUB_200_2011.tgz from https://www.vision.caltech.edu/datasets/cub_200_2011/ and unpack "
    "it. The folder should hold images/, images.txt, classes.txt, image_class_labels.txt, "
    "train_test_split.txt and attributes/image_attribute_labels.txt."
)
_LISTS = ("images.txt", "classes.txt", "image_class_labels.txt", "train_test_split.txt")
_LABELS = "attributes/image_attribute_labels.txt"
_ATTRIBUTES = 312
_NOT_VISIBLE = 1  # a certainty
_VAL_EVERY = 5


def is_at(path: Path) -> bool:
    return sum((_root(path) / name).is_file() for name in (*_LISTS, _LABELS)) >= 3


def read(path: Path, options: ReadOptions) -> Dataset:
    root = _root(path)
    layouts.check_has(root, _LISTS, ADVICE)
    files, species, classes, sides = (dict(pairs(root / name, ADVICE)) for name in _LISTS)
    try:
        labels = np.array([species[classes[number]] for number in files], dtype=object)
        is_train = np.array([sides[number] == "1" for number in files])
    except KeyError as error:
        raise damaged(root, f"its lists disagree about the id {error}") from error

    has_labels = (root / _LABELS).is_file()
    values = np.full((len(files), _ATTRIBUTES), np.nan)
    if has_labels:
        values = _image_labels(root / _LABELS, list(files))
        values = values if options.per_image else _class_votes(values, labels, is_train)
    names = _names(root, everything=options.listed is not None)
    known = {
        Concept(name, region=cub_parts.region_of(attribute)): values[:, attribute - 1]
        for name, attribute in names.items()
    }
    ids = [f"images/{file}" for file in files.values()]
    images = (ImageFile(root.absolute() / name) for name in ids)
    split = _split(is_train, labels, options.split_seed)
    origin = "each image's own labels" if options.per_image else "each class's majority on train"
    reading = f"CUB-200-2011; true concepts: {origin if has_labels else 'none'}"
    data = layouts.known_dataset(root, ids, images, labels, split, known, options, reading)
    data = replace(data, regions=cub_parts.read_keypoints(root, list(files)))
    lacking = [] if has_labels else [f"{_LABELS}, from which the true concepts come"]
    data = layouts.check_complete(data, root, lacking, options, ADVICE)
    return data if options.has_own_regions else cub_parts.without_misplaced_keypoints(data)


def _root(path: Path) -> Path:
    return find(path, "CUB_200_2011") or path


def _names(root: Path, everything: bool) -> dict[str, int]:
    """The 112 by the paper's names; for a concept list, also all 312 by their official ones."""
    fixed = pd.read_csv(Path(__file__).with_name("cub_concepts.tsv"), sep="\t")
    names = dict(zip(fixed["name"], fixed["attribute"], strict=True))
    places = ("attributes/attributes.txt", "attributes.txt", "../attributes.txt")
    if everything and (official := find(root, *places)):
        for line in filter(str.strip, read_text(official).splitlines()):
            number, name = line.split(maxsplit=1)
            names[name.strip()] = int(number)
    return names


def _image_labels(path: Path, images: list[str]) -> np.ndarray:
    """(n, 312). A no for a part that the labeller could not see is unknown."""
    image, attribute, present, certainty = layouts.leading_numbers(path, 4, int).T
    rows = pd.Index(images).astype(int).get_indexer(image)
    usable = (rows >= 0) & (attribute >= 1) & (attribute <= _ATTRIBUTES)
    values = np.full((len(images), _ATTRIBUTES), -1.0)
    answers = np.where((present == 0) & (certainty == _NOT_VISIBLE), np.nan, present)
    values[rows[usable], attribute[usable] - 1] = answers[usable]
    if cut := int((values < 0).any(axis=1).sum()):
        raise damaged(path, f"it lacks labels for {cut:,} of the {len(images):,} images")
    return values


def _class_votes(values: np.ndarray, labels: np.ndarray, is_train: np.ndarray) -> np.ndarray:
    """Each image gets its class's majority among the official train images. A tie is a yes."""
    lead = pd.DataFrame(2 * values[is_train] - 1).groupby(labels[is_train]).sum()
    return (lead >= 0).astype(float).reindex(labels).to_numpy()


def _split(is_train: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """A fifth of the official train images validate, spread evenly over the classes."""
    split = np.where(is_train, "train", "test").astype(object)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_train))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    split[rows[_VAL_EVERY - 1 :: _VAL_EVERY]] = "val"
    return split
