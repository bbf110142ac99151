"""Splits that files, folders and keys name are kept, and the same on every system."""

import io
from collections import Counter
from pathlib import Path, PurePath

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from cbmlab import InputError, load_dataset
from cbmlab.errors import CbmlabWarning
from cbmlab.readers.split_names import split_of

SHARD = "-00000-of-00001.parquet"


def picture(name):
    file = io.BytesIO()
    Image.frombytes("L", (len(name), 1), name.encode()).save(file, "PNG")
    return file.getvalue()


@pytest.fixture
def make(tmp_path):
    """Each name becomes a shard of four rows, or a folder of two images."""

    def made(*names):
        for name in names:
            path = tmp_path / name
            if path.suffix == ".parquet":
                path.parent.mkdir(parents=True, exist_ok=True)
                images = [{"bytes": picture(f"{name}{n}"), "path": f"{name}{n}"} for n in range(4)]
                pq.write_table(pa.table({"image": images, "label": list("abab")}), path)
                continue
            path.mkdir(parents=True)
            for file in ("IMG.png", "dsc.png"):
                (path / file).write_bytes(picture(f"{name}/{file}"))
        return tmp_path

    return made


def with_classes(*folders):
    return [f"{folder}/{name}" for folder in folders for name in ("cat", "dog")]


def splits_by_start(data, starts):
    rows = list(zip(data.ids, data.split, strict=True))
    return [{split for name, split in rows if name.startswith(start)} for start in starts]


@pytest.mark.parametrize(
    ("split", "names"),
    [
        ("train", "Training seg_train train2017 TrainSet trainset TRAIN_01 no_flash_train"),
        ("val", "valid dev-0 attr_v1_val.csv validationData"),
        ("test", "eval Evaluation test_set testA"),
        (None, "extra trainval train_val contest testis interval not_train non-test 0"),
    ],
)
def test_what_a_name_says(split, names):
    assert {split_of(name) for name in names.split()} == {split}


@pytest.mark.parametrize(
    "names",
    [
        (f"data/train{SHARD}", f"data/eval{SHARD}"),
        (f"plain_text/train{SHARD}", f"plain_text/test{SHARD}"),
        (f"train/data{SHARD}", f"test/data{SHARD}"),
        ("default/train/0000.parquet", "default/evaluation/0000.parquet"),
    ],
)
def test_shards_keep_their_splits(make, names):
    assert splits_by_start(load_dataset(make(*names)), names) == [{"train"}, {"test"}]


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("seg_train", "seg_test", "test"),
        ("train", "test_set", "test"),
        ("train2017", "val2017", "val"),
        ("train", "eval", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "test"),
    ],
)
@pytest.mark.parametrize("homes", ["none", "root", "splits"])
def test_folders_keep_their_splits(make, train, other, split, homes):
    root = make(*with_classes(train, other))
    for home in {"none": [], "root": [root], "splits": [root / train, root / other]}[homes]:
        names = [path.relative_to(home).as_posix() for path in home.rglob("*.png")]
        pd.DataFrame({"file_name": names}).to_csv(home / "metadata.csv", index=False)
    data = load_dataset(root)
    assert data.classes == ("cat", "dog")
    assert splits_by_start(data, [train, other]) == [{"train"}, {split}]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"data/{s}{SHARD}" for s in ("train", "test", "extra")], "which split is in 'extra-"),
        ([f"{s}{SHARD}" for s in ("train", "holdout")], "which split is in 'holdout-"),
        ([f"{c}/train{SHARD}" for c in ("full", "small")], "configurations 'full', 'small'"),
        (with_classes("train", "test", "extra"), "which split is in 'extra'"),
        (with_classes("train_set", "holdout"), "which split is in 'holdout'"),
        (with_classes("train_images", "train_masks"), "'train_images', 'train_masks'"),
        ([*with_classes("train"), "test/unknown"], "all test images are in 'unknown'"),
        (["train2017", "val2017"], "no class folders"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*in no class folder")
def test_an_unknown_split_is_refused(make, names, message):
    with pytest.raises(InputError, match=message):
        load_dataset(make(*names))


def test_an_unknown_folder_in_a_metadata_file_is_refused_unless_a_recipe_splits(make):
    root = make("train", "test", "extra")
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.png"))
    table = pd.DataFrame({"file_name": names, "label": list("ababab"), "set": "train"})
    table.to_csv(root / "metadata.csv", index=False)
    with pytest.raises(InputError, match="which split is in 'extra'"):
        load_dataset(root)
    assert set(load_dataset(root, recipe={"split": "set"}).split) == {"train"}


@pytest.mark.parametrize("classes", [("bus", "train"), ("bullet_train", "car", "test_tube")])
def test_a_class_may_be_called_train(make, classes):
    root = make(*classes)
    assert load_dataset(root).classes == classes
    names = [path.relative_to(root).as_posix() for path in root.rglob("*.png")]
    pd.DataFrame({"file_name": names}).to_csv(root / "metadata.csv", index=False)
    assert load_dataset(root).classes == classes


def test_folders_of_other_pictures_beside_the_splits_are_left_out(make):
    root = make(*with_classes("train", "test"), "train_masks", "seg_pred")
    with pytest.warns(CbmlabWarning, match="ignoring 'seg_pred', 'train_masks'"):
        assert Counter(load_dataset(root).split) == {"train": 4, "test": 4}


def test_keys_and_patterns_name_splits_too(write, tmp_path):
    tables = {
        name: write(f"v1_{name}.csv", "image,label", f"{2 * n}.png,a", f"{2 * n + 1}.png,b")
        for n, name in enumerate(("eval", "train2017"))
    }
    for given in (tables, tmp_path / "v1_*.csv"):
        assert list(load_dataset(given).split) == ["test", "test", "train", "train"]
    write("v1_extra.csv", "image,label", "9.png,a")
    with pytest.raises(InputError, match="which split is in 'v1_extra.csv'"):
        load_dataset(tmp_path / "v1_*.csv")


@pytest.mark.parametrize(
    "names", [("cat", "cat-2", "Dog"), (f"a{SHARD}", f"B{SHARD}", f"c{SHARD}")]
)
def test_rows_are_in_one_order_though_paths_compare_as_on_windows(make, monkeypatch, names):
    root = make(*names)
    if Path(names[0]).suffix:
        wanted = [f"{name}{n}" for name in sorted(names) for n in range(4)]
    else:
        wanted = [f"{name}/{file}" for name in sorted(names) for file in ("IMG.png", "dsc.png")]
    monkeypatch.setattr(PurePath, "__lt__", lambda a, b: str(a).lower() < str(b).lower())
    assert list(load_dataset(root).ids) == wanted
