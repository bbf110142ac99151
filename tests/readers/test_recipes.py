import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab import InputError, load_dataset
from cbmlab.errors import CbmlabWarning
from cbmlab.studies.config import read_study_file

NAN = np.nan


def truth_of(data, rows=None):
    return pd.DataFrame(data.truth[:rows], columns=data.vocabulary.names)


@pytest.fixture
def published(table_of):
    columns = {"id": range(12), "dx": ["nv", "mel", "bcc", "unclear"], "patient": "PPQQRRSS"}
    return table_of(image=None, label=None, edge=["rough+dark", "n.d.", "dark"], **columns)


def test_the_stored_recipe_its_flags_and_a_study_read_alike(published, write):
    stored = Path(__file__).parents[1] / "stored/recipe-1.toml"
    flags = ["image={id}.png", "label=dx", "drop_classes=unclear", "unknown=n.d.", "lists.edge=+"]
    flags += ["classes.malignant=mel", "classes.malignant=bcc", "subject=patient"]
    head = 'methods = ["cbm"]', "[[datasets]]", 'path = "data.csv"', "[datasets.recipe]"
    (entry,) = read_study_file(write("study.toml", *head, stored.read_text())).datasets
    for recipe in (stored, flags, entry.reading["recipe"]):
        data = load_dataset(published, recipe=recipe)
        assert data.ids[:4] == ("0.png", "1.png", "2.png", "4.png")
        assert list(data.labels[:3]) == ["nv", "malignant", "malignant"]
        assert list(data.subjects[:4]) == list("PPQR")
        assert data.vocabulary.names == ("edge: dark", "edge: rough")
        np.testing.assert_array_equal(data.truth[:3], [[1, 1], [NAN, NAN], [1, 0]])
        assert "3 rows of the class 'unclear': left out" in data.readings


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"lable": "dx"}, "Did you mean 'label'"),
        ({"drop": {"dz": "nv"}}, "Unknown column of .* 'dz'"),
        ({"drop": {"dx": "mell"}}, "Did you mean 'mel'"),
        ({"label": "dx", "classes": {"x": "mel", "y": "mel"}}, "'mel' appears twice"),
        ({"replace": {"edge": {"dar": "x"}}}, "Did you mean 'dark'"),
        ({"drop": {"patient": list("PQRS")}}, "has nothing but rows where patient"),
        ({"rename": {"dx": "edge"}}, "'edge' appears twice"),
        ({"image": "{id.__class__}.png"}, "Unknown column of .* 'id.__class__'"),
        ({"format": 2}, "Upgrade cbmlab"),
        ({"join": "other.csv"}, "needs 'join_on'"),
    ],
)
def test_a_slip_in_a_recipe_is_named(published, recipe, message):
    with pytest.raises(InputError, match=message):
        load_dataset(published, recipe=recipe)


def test_one_hot_columns_give_the_class_and_marks_give_yes_and_no(table_of):
    path = table_of(
        label=None, MEL=["1.0", "0.0", "0.0"], NV="010", BCC="001", net=["X", "", "?", "x"]
    )
    data = load_dataset(path, recipe={"label": ["MEL", "NV", "BCC"], "marks": "net"})
    assert list(data.labels[:3]) == ["MEL", "NV", "BCC"]
    np.testing.assert_array_equal(data.truth[:4].T, [[1, 0, NAN, 1]])
    with pytest.raises(InputError, match="row 2, column 'b': '1' gives that row a second class"):
        load_dataset(table_of(label=None, a="10", b="1"), recipe={"label": ["a", "b"]})
    with pytest.raises(InputError, match="row 3, column 'the class': the cell is blank"):
        load_dataset(table_of(label=None, a="100", b="001"), recipe={"label": ["a", "b"]})


def test_the_split_comes_from_files_of_ids_or_row_numbers(table_of, write):
    path = table_of(spots="01")
    wanted = ["train"] * 8 + ["test"] * 3
    write("train.txt", "image", *map(str, range(8)))
    write("test.txt", "8.png", "9.png", "10.png")
    files = 'split.train = "train.txt"', 'split.test = "test.txt"'
    data = load_dataset(path, recipe=write("recipe.toml", *files))
    assert list(data.split) == wanted
    assert "1 row that no file of the split lists: left out" in data.readings

    write("train.txt", "indexes", *map(str, range(8)))
    write("test.txt", "8", "9", "10")
    assert (
        list(load_dataset(path, recipe=write("r.toml", *files, "split_rows_from = 0")).split)
        == wanted
    )
    with pytest.raises(InputError, match="lists '0', and DATA's rows are numbered 1 to 12"):
        load_dataset(path, recipe=write("r.toml", *files, "split_rows_from = 1"))
    write("test.txt", "7", "8")
    with pytest.raises(InputError, match="'7.png', and so does the file for train"):
        load_dataset(path, recipe=path.with_name("recipe.toml"))


def test_a_second_table_joins_on_its_key_in_any_order(table_of, write):
    path = table_of()
    other = write("other.csv", "hash,big", *(f"{n},{int(n < 3)}" for n in range(10, -1, -1)))
    recipe = {"join": other, "join_on": ["image", "hash"]}
    with pytest.warns(CbmlabWarning, match="has no row for 1 row"):
        data = load_dataset(path, recipe=recipe)
    np.testing.assert_array_equal(data.truth[:, 0], [1] * 3 + [0] * 8 + [NAN])
    write("other.csv", "hash,big", "1,0", "1.png,1")
    with pytest.raises(InputError, match="row 3, column 'hash': '1.png' is a duplicate"):
        load_dataset(path, recipe=recipe)
    write("other.csv", "hash,label", *(f"{n},a" for n in range(12)))
    with pytest.raises(InputError, match="row 5, column 'label': 'b' is not what"):
        load_dataset(path, recipe=recipe)


@pytest.mark.parametrize(
    "matrix", [("class,fur,fins", "b,0,1", "A,1,1"), ("concept,a,b", "fur,1,0", "fins,1,1")]
)
def test_concepts_come_from_a_matrix_of_classes(table_of, write, matrix):
    data = load_dataset(table_of(), recipe={"class_concepts": write("matrix.csv", *matrix)})
    assert truth_of(data, 4).to_dict("list") == {"fur": [1, 1, 1, 0], "fins": [1, 1, 1, 1]}


def test_tables_named_for_their_sides_are_one_data_set(write, tmp_path):
    for side, numbers in (("train", range(8)), ("val", (8, 9)), ("test", (10, 11))):
        write(f"v1_{side}.csv", "image,label", *(f"{n}.png,{'ab'[n % 2]}" for n in numbers))
    data = load_dataset(tmp_path / "v1_*.csv")
    assert dict(zip(data.ids, data.split, strict=True))["9.png"] == "val"
    write("v1_val.csv", "image,label", "8.png,")
    with pytest.raises(InputError, match="row 2 of v1_val.csv, column 'label'"):
        load_dataset(tmp_path / "v1_*.csv")


def test_awa2_has_its_classes_concepts(write, tmp_path):
    root = tmp_path / "Animals_with_Attributes2"
    write(f"{root.name}/classes.txt", "     1\tgrizzly+bear", "     2\tdolphin")
    write(f"{root.name}/predicates.txt", "     1\tfurry", "     2\tswims")
    write(f"{root.name}/predicate-matrix-binary.txt", "1 1", "0 1")
    for number in range(8):
        folder = root / "JPEGImages" / ("grizzly+bear", "dolphin")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{number}.png").rename(folder / f"{number}.png")
    data = load_dataset(root)
    by_class = truth_of(data).groupby(data.labels).mean().to_dict("index")
    assert by_class == {
        "dolphin": {"furry": 0, "swims": 1},
        "grizzly bear": {"furry": 1, "swims": 1},
    }


def test_a_hugging_face_folder_is_read_with_its_metadata(write, tmp_path):
    for number in range(8):
        folder = tmp_path / "set" / ("train", "test")[number // 4] / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{number}.png").rename(folder / f"{number}.png")
    write("set/train/metadata.csv", "file_name,striped", "a/0.png,1", "b/1.png,1", "a/2.png,0")
    lines = (f'{{"file_name": "{"ab"[n % 2]}/{n}.png", "striped": {n // 6}}}' for n in range(4, 8))
    write("set/test/metadata.jsonl", *lines)
    with pytest.warns(CbmlabWarning, match="no metadata file lists 'train/b/3.png'"):
        data = load_dataset(tmp_path / "set")
    rows = dict(
        zip(data.ids, zip(data.labels, data.split, data.truth[:, 0], strict=True), strict=True)
    )
    assert (len(rows), rows["train/b/1.png"], rows["test/a/4.png"]) == (
        7,
        ("b", "train", 1),
        ("a", "test", 0),
    )


def test_check_drafts_a_recipe_that_reads_the_table(table_of, command, tmp_path):
    columns = {
        "lesion_id": [f"L{n // 2}" for n in range(12)],
        "file": range(12),
        "MEL": "10",
        "NV": "01",
    }
    columns |= {
        "Do not use": "000001",
        "net": ["X", "", ""],
        "mm": [1.5, 2.5, 3.5],
        "set": ["train", "test"],
    }
    path = table_of(image=None, label=None, **columns)
    status, printed, _ = command("check", path, "--draft", tmp_path / "recipe.toml")
    assert (status, "This table needs a recipe" in printed) == (2, True)
    assert tomllib.loads((tmp_path / "recipe.toml").read_text()) == {
        "image": "{file}.png",
        "label": ["MEL", "NV"],
        "split": "set",
        "drop": {"Do not use": ["1"]},
        "subject": "lesion_id",
        "marks": ["net"],
        "numbers": ["mm"],
        "concepts": ["net"],
    }
    status, printed, _ = command("check", path, "--recipe", tmp_path / "recipe.toml")
    assert (status, "10 images" in printed) == (0, True)
    assert "may hold your edits" in command("check", path, "--draft", tmp_path / "recipe.toml")[2]


def test_check_names_missing_damaged_and_repeated_images(table_of, tmp_path):
    (tmp_path / "0.png").unlink()
    (tmp_path / "1.png").write_text("no image")
    (tmp_path / "3.png").write_bytes((tmp_path / "2.png").read_bytes())
    found = cbmlab.check(table_of())
    assert (list(found.unreadable), found.repeated) == (["0.png", "1.png"], (("2.png", "3.png"),))
    assert found.problem
    assert "'2.png', '3.png', in different classes" in str(found)


def test_check_says_which_concepts_the_class_alone_would_get_right():
    rng = np.random.default_rng(0)
    label = np.arange(600) % 2
    flipped = np.arange(600) < 24
    columns = {
        "free": rng.integers(2, size=600),
        "scarce": label ^ flipped,
        "rare": np.arange(600) < 5,
    }
    frame = pd.DataFrame({"label": label, **columns, "decided": label})
    found = cbmlab.check(frame, features=rng.normal(size=(600, 2)), concepts=[*columns, "decided"])
    assert list(found.concepts["verdict"]) == ["test rows", "folds", "more labels", "exceptions"]
    assert list(found.concepts["exceptions"][1:]) == [24, 5, 0]


def test_the_published_scans_give_the_prepared_table_by_the_manuals_recipe(real_data):
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text()
    text = re.search(r"```toml\n(image = .images.*?)```", manual, re.DOTALL)[1]
    (sheet,) = (real_data / "breast").glob("*.xlsx")
    recipe = tomllib.loads(text)
    data = load_dataset(sheet, recipe=recipe)
    prepared = load_dataset(real_data / "breast/dataset.csv")
    assert len(text.splitlines()) <= 20
    assert (data.ids, list(data.labels)) == (prepared.ids, list(prepared.labels))

    def name(ours):
        ours = re.sub(r"Margin: (.*)", r"\1 margin", ours).replace("_features: no", ": unchanged")
        return (
            ours.replace("Echogenicity", "echo pattern").replace("_features", "").replace("_", " ")
        )

    ours = truth_of(data).rename(columns=lambda column: name(column).lower())
    pd.testing.assert_frame_equal(ours, truth_of(prepared), check_like=True)


def test_the_three_official_tables_of_the_cells_are_one_data_set(real_data):
    recipe = {"image": "images/{img_name}", "ignore": "path"}
    tables = sorted(real_data.glob("wbcatt/pbc_attr_v1_*.csv"))
    data = load_dataset(tables, recipe=recipe, features=np.zeros((10_298, 1)))
    assert pd.Series(data.split).value_counts().to_dict() == {
        "train": 6169,
        "test": 3099,
        "val": 1030,
    }
    prepared = load_dataset(real_data / "wbcatt/dataset.csv")
    data = data.take(pd.Index(data.ids).get_indexer(prepared.ids))
    assert (list(data.split), list(data.labels)) == (list(prepared.split), list(prepared.labels))
    np.testing.assert_array_equal(data.truth_for(prepared.vocabulary.names), prepared.truth)
