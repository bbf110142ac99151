"""Frames and data sets, of the libraries' real classes, against the file that they came from."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image

from cbmlab import InputError, load_dataset
from cbmlab.errors import CbmlabWarning

datasets, pl, torch = map(pytest.importorskip, ("datasets", "polars", "torch"))


@pytest.fixture
def frame(table_of):
    path = table_of(spots=["1", "0", "", "1"], size=["big", "small", "big", "big", "small"])
    return pd.read_csv(path).assign(
        image=lambda rows: [str(path.parent / i) for i in rows["image"]]
    )


@pytest.fixture
def same_as_file(frame, tmp_path):
    def check(data):
        wanted = load_dataset(tmp_path / "data.csv")
        assert list(data.labels) == list(wanted.labels)
        assert data.vocabulary == wanted.vocabulary
        np.testing.assert_array_equal(data.truth, wanted.truth)
        for ours, theirs in zip(data.images, wanted.images, strict=True):
            assert ours.load().tobytes() == theirs.load().tobytes()

    return check


def test_frames_with_paths_or_with_images_inside(frame, same_as_file):
    pictures = [Image.open(path).copy() for path in frame["image"]]
    polars = pl.from_pandas(frame)
    for given in (
        frame,
        frame.set_index("image"),
        frame.astype({"label": "category", "spots": "boolean"}).set_axis(range(12, 0, -1)),
        frame.assign(image=pictures),
        frame.assign(image=list(map(np.asarray, pictures))),
        polars,
        polars.with_columns(pl.col("label").cast(pl.Categorical)),
        polars.with_columns(pl.Series("image", pictures, dtype=pl.Object)),
    ):
        same_as_file(load_dataset(given))
    with pytest.raises(InputError, match="collect a lazy or streaming one first"):
        load_dataset(polars.lazy())


@pytest.fixture
def hugging_face(frame):
    files = [
        {"bytes": Path(path).read_bytes(), "path": f"{n}.png"}
        for n, path in enumerate(frame["image"])
    ]
    data = datasets.Dataset.from_dict({**frame.to_dict("list"), "image": files})
    names = datasets.ClassLabel(names=["b", "a"])
    return data.cast_column("image", datasets.Image()).cast_column("label", names)


def test_a_hugging_face_data_set_and_its_export_are_read_lazily(
    hugging_face, same_as_file, tmp_path, monkeypatch
):
    (tmp_path / "export/data").mkdir(parents=True)
    parts = {
        "train": hugging_face.select(range(8)),
        "validation": hugging_face.select(range(8, 12)),
    }
    for side, part in parts.items():
        part.to_parquet(tmp_path / f"export/data/{side}-00000-of-00001.parquet", batch_size=3)
    shuffled = hugging_face.select(range(11, -1, -1)).select(range(11, -1, -1))
    for given in (shuffled.with_format("torch"), datasets.DatasetDict(parts), tmp_path / "export"):
        opened = []
        with monkeypatch.context() as patch:
            patch.setattr(
                Image, "open", lambda *a, real=Image.open, seen=opened: seen.append(a) or real(*a)
            )
            load_dataset(given, limit=2)
        assert len(opened) <= 2 * 2  # the header and the pixels of each that is kept
        data = load_dataset(given)
        same_as_file(data)
        assert data.ids[9] == "9.png"
        assert data.images[9].digest() == load_dataset(tmp_path / "data.csv").images[9].digest()
    assert list(data.split) == ["train"] * 8 + ["val"] * 4


def test_lists_of_class_labels_and_vectors_become_concepts(hugging_face):
    tags = datasets.List(datasets.ClassLabel(names=["wet", "dry"]))
    given = hugging_face.add_column("tags", [[0], [0, 1], []] * 4, feature=tags)
    data = load_dataset(given.add_column("bits", [[0, 1], [1, 1]] * 6))
    wanted = [[1, 0, 0], [1, 1, 1], [0, 0, 0]]
    np.testing.assert_array_equal(data.truth_for(["tags: wet", "tags: dry", "bits 0"])[:3], wanted)


class Squares(torch.utils.data.Dataset):
    classes = ("dark", "light")
    concept_names = ("even", "early")

    def __init__(self, item):
        self.item, self.reads = item, 0

    def __len__(self):
        return 40

    def __getitem__(self, row):
        self.reads += 1
        image = torch.full((3, 5, 6), row / 255)
        return self.item(image, torch.tensor(row // 20), torch.tensor([row % 2 == 0, row < 5]))


@pytest.mark.parametrize(
    "item",
    [
        lambda x, y, c: (x, y, c),
        lambda x, y, c: ((255 * x).round().byte().permute(1, 2, 0), c.float(), int(y)),
        lambda x, y, c: {"image": x, "label": y, "attributes": c.numpy()},
        lambda x, y, c: (x, [y, c.float()]),
        lambda x, y, c: (x, (list(c), y.reshape(1))),
        lambda x, y, c: (x, {"label": y, "attributes": c}),
        lambda x, y, c: (x, y.numpy().reshape(1), c),
        lambda x, y, c: {"image": x, "label": y.reshape(1).float(), "attributes": c},
    ],
)
def test_a_torch_data_set(item):
    data = load_dataset(torch.utils.data.Subset(Squares(item), range(2, 40)))
    assert (data.labels[0], data.labels[-1], data.vocabulary.names) == (
        "dark",
        "light",
        ("even", "early"),
    )
    np.testing.assert_array_equal(data.truth[:4], [[1, 1], [0, 1], [1, 1], [0, 0]])
    assert (data.images[5].load().size, data.images[5].load().getpixel((0, 0))) == (
        (6, 5),
        (7, 7, 7),
    )


def test_listed_targets_spare_reading_the_images():
    squares = Squares(lambda x, y, _: (x, y))
    squares.targets = [row // 20 for row in range(40)]
    load_dataset(squares, limit=2)
    assert squares.reads < len(squares) / 2
    assert list(load_dataset(squares).labels) == ["dark"] * 20 + ["light"] * 20


def test_targets_that_the_items_contradict_are_not_believed():
    squares = Squares(lambda x, y, _: (x, y))
    squares.targets = [row // 10 for row in range(40)]
    assert list(load_dataset(squares).labels) == ["dark"] * 20 + ["light"] * 20


@pytest.mark.parametrize(
    ("classes", "wanted"),
    [
        (("dark", "light"), ("dark", "light")),
        (["crane", "crane"], ("crane (0)", "crane (1)")),
        ([("crane", "bird"), ("crane",), ("heron",)], ("crane (0)", "crane (1)")),
        ({"light": 1, "dark": 0}, ("dark", "light")),
    ],
)
def test_labels_of_length_one_get_their_own_classes_names(classes, wanted):
    squares = Squares(lambda x, y, _: (x, np.array([int(y)])))
    squares.classes = classes
    labels = load_dataset(squares).labels
    assert (labels[0], labels[-1]) == wanted


def test_class_labels_of_one_name_stay_apart(hugging_face, tmp_path):
    hugging_face.to_parquet(tmp_path / "set.parquet")
    table = pq.read_table(tmp_path / "set.parquet")
    about = table.schema.metadata[b"huggingface"].replace(b'["b", "a"]', b'["a", "a"]')
    pq.write_table(table.replace_schema_metadata({"huggingface": about}), tmp_path / "set.parquet")
    assert load_dataset(tmp_path / "set.parquet").classes == ("a (0)", "a (1)")


def test_items_that_could_be_read_two_ways_are_refused():
    with pytest.raises(InputError, match="must be an image and its label"):
        load_dataset(Squares(lambda x, y, c: (x, y.reshape(1), c[:1])))
    first, second = (Squares(lambda x, y, c: (x, y, c)) for _ in range(2))
    second.classes = ("light", "dark")
    with pytest.raises(InputError, match="number their classes differently"):
        load_dataset(first + second)
    first.concept_names = ("even", "Even")
    with pytest.raises(InputError, match="'Even' appears twice"):
        load_dataset(first)


def test_transforms_that_spoil_the_images_are_noticed():
    with pytest.raises(InputError, match="without Normalize"):
        load_dataset(Squares(lambda x, y, _: (x - 0.5, y)))
    with pytest.warns(CbmlabWarning, match="without random transforms"):
        load_dataset(Squares(lambda x, y, _: (torch.rand_like(x), y)))


def test_checking_a_frame_needs_none_of_these_libraries():
    program = (
        "import sys, cbmlab, pandas;"
        "frame = pandas.DataFrame({'label': list('abab')});"
        "print(cbmlab.check(frame, features=[[0], [1], [2], [3]]));"
        "assert not {'torch', 'datasets', 'polars'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "4 rows" in done.stdout
