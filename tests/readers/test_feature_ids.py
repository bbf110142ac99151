"""Features and rows that have ids are never paired by position."""

import numpy as np
import pandas as pd
import pytest

from cbmlab import InputError, load_dataset
from cbmlab.readers.unlabelled import read_files

NUMBERS = np.arange(12)
ORDER = np.random.default_rng(0).permutation(12)
NAMES = np.array([f"p{n}" for n in NUMBERS])
SHUFFLED = ORDER[:, None].astype(float)  # each row's only feature is its number in DATA


def numbers_of(data):
    return [int(row.vector[0]) for row in data.inputs]


@pytest.mark.parametrize(
    "recipe",
    [
        {"join": "ages.csv", "join_on": "id", "meta": "age"},
        {"concepts": "spots"},
        {"split": {"train": "ids.txt"}, "split_ids": "id"},
    ],
)
def test_a_recipe_leaves_the_ids(table_of, write, recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("ages.csv", "id,age", *(f"{n},{n + 20}" for n in NUMBERS))
    write("ids.txt", *map(str, NUMBERS))
    path = table_of(image=None, id=ORDER, spots="01")
    assert load_dataset(path, features=SHUFFLED, recipe=recipe).ids == tuple(map(str, ORDER))


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("kind", ["index", "column", "id", "filenames"])
def test_shuffled_features_are_matched_by_id(table_of, tmp_path, kind, as_frame):
    path = table_of(image=None, id=NAMES)
    features = pd.DataFrame(SHUFFLED, NAMES[ORDER])
    if kind == "column":
        features = features.reset_index(names="id")
    elif kind != "index":
        np.savez(features := tmp_path / "f.npz", features=SHUFFLED, **{kind: NAMES[ORDER]})
    data = pd.read_csv(path, index_col="id") if as_frame else path
    found = load_dataset(data, features=features, recipe="drop.id=p0")
    assert (numbers_of(found), len(found.inputs[0].vector)) == (list(range(1, 12)), 1)


def test_features_may_name_more_images_and_without_folder_or_suffix(table_of):
    path = table_of(image=[f"images/{name}.jpg" for name in NAMES])
    features = pd.DataFrame([[99], *SHUFFLED], ["other", *NAMES[ORDER]])
    assert numbers_of(load_dataset(path, features=features)) == list(NUMBERS)


def test_ids_that_dont_match_are_refused(table_of):
    path = table_of(image=None, id=NAMES)
    for ids, message in (
        (["q", *NAMES[1:]], "has no row for 'p0'"),
        (["p1", *NAMES[1:]], "has several rows for 'p1'"),
    ):
        with pytest.raises(InputError, match=message):
            load_dataset(path, features=pd.DataFrame(SHUFFLED, ids))
    with pytest.raises(InputError, match="DATA has none"):
        load_dataset(table_of(image=None), features=pd.DataFrame(SHUFFLED, NAMES))


def test_an_index_of_numbers_is_ids_only_beyond_doubt(table_of):
    path = table_of(image=None, id=NUMBERS)
    features = pd.DataFrame(SHUFFLED, ORDER)
    with pytest.raises(InputError, match="could be ids, or a shuffled frame's row numbers"):
        load_dataset(path, features=features)
    assert numbers_of(load_dataset(path, features=features.rename_axis("id"))) == list(NUMBERS)
    filtered = features.set_axis(NUMBERS * 3)
    assert numbers_of(load_dataset(path, features=filtered)) == list(ORDER)
    path = table_of(image=None, id=NUMBERS + 100)
    assert numbers_of(load_dataset(path, features=features.set_axis(ORDER + 100))) == list(NUMBERS)


def test_several_files_have_an_order_only_if_the_user_lists_them(write, tmp_path):
    files = [
        write(f"x_{side}.csv", "id,label", *(f"p{n},{n % 2}" for n in numbers))
        for side, numbers in (("train", range(8)), ("test", range(8, 12)))
    ]
    pattern = tmp_path / "x_*.csv"
    with pytest.raises(InputError, match="could be in any order"):
        load_dataset(pattern, features=NUMBERS[:, None])
    named = pd.DataFrame(NUMBERS, NAMES)
    for data in (load_dataset(pattern, features=named), load_dataset(files, features=named.values)):
        assert [f"p{number}" for number in numbers_of(data)] == list(data.ids)
    recipe = {"split": {"train": write("rows.txt", "0", "1")}, "split_rows_from": 0}
    with pytest.raises(InputError, match="its rows have no numbers"):
        load_dataset(pattern, features=named, recipe=recipe)


def test_class_folders_need_features_with_ids(write, tmp_path):
    ids = [f"{'ab'[n % 2]}/{n}.png" for n in NUMBERS]
    for name in ids:
        write(f"folders/{name}")
    with pytest.raises(InputError, match="could be in any order"):
        load_dataset(tmp_path / "folders", features=SHUFFLED)
    data = load_dataset(tmp_path / "folders", features=pd.DataFrame(NUMBERS, ids))
    assert [ids[number] for number in numbers_of(data)] == list(data.ids)


def test_new_features_keep_their_ids(tmp_path):
    np.savez(tmp_path / "new.npz", features=SHUFFLED, ids=NAMES[ORDER])
    assert read_files([str(tmp_path / "new.npz")]).ids == list(NAMES[ORDER])


def test_a_built_in_data_set_and_frames_by_split_take_frames_of_features():
    ids = list(load_dataset("shapes").ids)
    features = pd.DataFrame(np.arange(len(ids)), ids).iloc[::-1]
    data = load_dataset("shapes", features=features, limit=20)
    assert [ids[number] for number in numbers_of(data)] == list(data.ids)

    frame = pd.DataFrame({"label": ORDER % 2}, ORDER)
    parts = {"train": frame[:8], "test": frame[8:]}
    assert numbers_of(load_dataset(parts, features=pd.DataFrame(SHUFFLED, ORDER))) == list(ORDER)
