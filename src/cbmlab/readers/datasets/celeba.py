"""CelebA (Liu et al., 2015), official or from Kaggle: Male, from the other 39 attributes."""

import re
from pathlib import Path

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.vocabulary import Concept
from cbmlab.errors import InputError
from cbmlab.readers.datasets import layouts
from cbmlab.readers.datasets.layouts import ReadOptions, damaged, find
from cbmlab.readers.split_names import SPLITS
from cbmlab.tables.text_files import read_text

NAME = re.compile(r"celeb_?a")
ADVICE = (
    "Get the aligned and cropped images and the annotations from "
    "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, or Kaggle's copy. The folder should hold "
    "img_align_celeba/ (unpacked), list_attr_celeba.txt and list_eval_partition.txt, or their .csv."
)
_LABEL = "Male"
_IMAGES = "img_align_celeba"
_ATTRIBUTES = "list_attr_celeba"
_PARTITION = "list_eval_partition"
_PLACES = {
    _ATTRIBUTES: (f"{_ATTRIBUTES}.txt", f"Anno/{_ATTRIBUTES}.txt", f"{_ATTRIBUTES}.csv"),
    _PARTITION: (f"{_PARTITION}.txt", f"Eval/{_PARTITION}.txt", f"{_PARTITION}.csv"),
    _IMAGES: (f"{_IMAGES}/{_IMAGES}", _IMAGES, f"Img/{_IMAGES}"),
}
_PAPERS_NAMES = {"High_Cheekbones": "High Cheekbone"}
_TRAIN_END, _TRAIN_ROWS, _VAL_ROWS = 50_000, 25_000, 5_000


def is_at(path: Path) -> bool:
    return any(find(path, *places) for places in _PLACES.values())


def read(root: Path, options: ReadOptions) -> Dataset:
    parts = {name: find(root, *places) for name, places in _PLACES.items()}
    attributes, partition, folder = parts.values()
    if not (attributes and partition and folder):
        lacking = " and ".join(name for name, found in parts.items() if not found)
        if not folder and (archive := find(root, f"{_IMAGES}.zip", f"Img/{_IMAGES}.zip")):
            layouts.check_not_a_web_page(archive, ADVICE)
            lacking += f" (unpack {archive})"
        raise InputError(f"{root} lacks {lacking}. {ADVICE}")

    names, files, values = _read_attributes(attributes)
    sides = dict(layouts.pairs(partition, ADVICE))
    side = np.array([sides.get(file, "") for file in files])
    if not np.isin(side, ("0", "1", "2")).all():
        raise damaged(partition, "it doesn't give every image a 0, 1 or 2")
    train, val, test = (np.flatnonzero(side == number) for number in "012")
    rows = np.sort(np.concatenate([train[:_TRAIN_END][-_TRAIN_ROWS:], val[:_VAL_ROWS], test]))

    columns = dict(zip(names, values[rows].T.astype(float), strict=True))
    labels = np.where(columns.pop(_LABEL), "male", "female").astype(object)
    known = {Concept(_PAPERS_NAMES.get(n, n.replace("_", " "))): v for n, v in columns.items()}
    ids = [files[row] for row in rows]
    images = (ImageFile(folder.absolute() / name) for name in ids)
    split = np.array(SPLITS, dtype=object)[side[rows].astype(int)]
    reading = f"CelebA; the label is its attribute {_LABEL}"
    data = layouts.known_dataset(root, ids, images, labels, split, known, options, reading)
    return layouts.check_complete(data, folder, (), options, ADVICE)


def _read_attributes(path: Path) -> tuple[list[str], list[str], np.ndarray]:
    """The attributes' names, the files, and a mask of what is present."""
    layouts.check_not_a_web_page(path, ADVICE)
    lines = [line for line in read_text(path).replace(",", " ").splitlines() if line.strip()]
    count = int(lines.pop(0)) if lines and lines[0].strip().isdecimal() else None
    names = [name for line in lines[:1] for name in line.split() if name != "image_id"]
    if _LABEL not in names:
        raise damaged(path, f"its header doesn't name the attribute {_LABEL}")
    if count not in (None, len(lines) - 1):
        raise damaged(path, f"it announces {count:,} images and has {len(lines) - 1:,}")
    files = []
    values = np.zeros((len(lines) - 1, len(names)), dtype=bool)
    for row, line in enumerate(lines[1:]):
        file, *flags = line.split()
        if len(flags) != len(names) or not {"1", "-1"}.issuperset(flags):
            raise damaged(path, f"'{file}' doesn't have {len(names)} values of 1 or -1")
        files.append(file)
        values[row] = [flag == "1" for flag in flags]
    return names, files, values
