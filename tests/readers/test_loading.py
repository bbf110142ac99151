import shutil

import numpy as np
import pandas as pd
import pytest

from cbmlab import InputError, load_dataset
from cbmlab.errors import CbmlabWarning


def edited(path, **columns):
    """The table with columns added; short lists repeat."""
    table = pd.read_csv(path)
    table.assign(
        **{k: np.resize(np.array(v, object), len(table)) for k, v in columns.items()}
    ).to_csv(path, index=False)
    return path


def truth_of(data, name):
    return data.truth[:, data.vocabulary.names.index(name)]


def listed(table, text, name="concepts.csv"):
    (table.parent / name).write_text(text, encoding="utf-8")
    return load_dataset(table, concepts=table.parent / name)


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("1", "0"),
        ("1.0", "0.0"),
        ("1", "-1"),
        ("1.00E+00", "0.00E+00"),
        ("TRUE", "false"),
        ("Yes", "no"),
        ("present", "absent"),
    ],
)
def test_a_yes_no_column_is_one_concept(squares, yes, no):
    data = load_dataset(edited(squares, spots=[yes, no, "", "NA"]))
    np.testing.assert_equal(truth_of(data, "spots")[:4], [1, 0, np.nan, np.nan])
    assert "spots: one yes/no concept (60 unknown)" in data.readings


def test_few_values_are_an_exclusive_group(squares):
    data = load_dataset(
        edited(squares, grade=["10", "2.0", "", "0"], edge=["Soft", "soft", "soft", "hard"])
    )
    assert data.vocabulary.groups["grade"] == [4, 5, 6]
    assert data.vocabulary.names[4:] == (
        "grade: 0",
        "grade: 2",
        "grade: 10",
        "edge: hard",
        "edge: soft",
    )
    np.testing.assert_equal(truth_of(data, "grade: 2")[:4], [0, 1, np.nan, 0])
    assert truth_of(data, "edge: soft")[:4].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (list(range(120)), "looks like an id"),
        (["masks/a.png", "masks/b.png"], "looks like paths"),
        (["0.25", "1.5"], "holds measurements"),
        (["the left edge of it is a little blurred", "fine"], "free text"),
        (["a;b", "b"], "looks like lists"),
        (["x", ""], "among blanks"),
        (["1", ""], "among blanks"),
        (["W", "C", "C"], "copies the label"),
    ],
)
def test_a_column_that_is_no_concept_stops_the_run(squares, values, cause):
    with pytest.raises(InputError, match=f"column 'odd' .*{cause}.*meta:odd"):
        load_dataset(edited(squares, odd=values))


def test_meta_is_carried_and_is_no_concept(squares):
    data = load_dataset(edited(squares, **{"meta:note": ["007", "a;b"]}))
    assert data.meta["note"][:2].tolist() == ["007", "a;b"]
    assert len(data.vocabulary) == 4


def test_a_made_split_is_stratified_seeded_and_keeps_subjects_whole(squares):
    first = load_dataset(squares)
    assert pd.crosstab(first.labels, first.split).loc["warm"].to_dict() == {
        "train": 24,
        "val": 4,
        "test": 12,
    }
    assert (first.split == load_dataset(squares).split).all()
    assert (first.split != load_dataset(squares, split_seed=1).split).any()
    data = load_dataset(edited(squares, subject=np.arange(120) // 4))
    assert pd.Series(data.split).groupby(data.subjects).nunique().max() == 1
    assert set(data.split) == {"train", "val", "test"}


def test_a_given_split_that_crosses_a_subject_is_kept_and_judges_nothing(squares):
    data = load_dataset(edited(squares, subject=["p"], split=["Train", "validation", "TEST"]))
    assert data.split[:3].tolist() == ["train", "val", "test"]
    assert not data.judged.any()
    assert "Not judged: 40 of the 40 test rows" in data.describe()


def test_limit_is_stratified_and_nested(squares):
    small, large = load_dataset(squares, limit=30), load_dataset(squares, limit=60)
    assert (len(small), (small.labels == "warm").sum(), (small.split == "train").sum()) == (
        30,
        10,
        18,
    )
    assert set(small.ids) < set(large.ids)


def test_a_list_selects_concepts_and_gives_their_prompts(squares):
    edited(squares, notes=list(range(120)))
    data = listed(squares, "Name;Prompt\nBRIGHT;a bright scene | a sunny scene\ncolour: red;\n")
    assert [concept.phrasings for concept in data.vocabulary] == [
        ("a bright scene", "a sunny scene"),
        ("colour: red",),
    ]
    assert data.truth[:4].tolist() == [[0, 1], [0, 0], [0, 0], [1, 1]]


def test_a_list_derives_a_concept_from_values(squares):
    data = listed(squares, "name,column,values\nnot red,colour,green|blue\nlit,bright,\n")
    assert data.truth[:4].tolist() == [[0, 0], [1, 0], [1, 0], [0, 1]]
    with pytest.raises(InputError, match="looks for 'gren'"):
        listed(squares, "name,column,values\nx,colour,gren\n")


def test_a_bare_list_may_hold_commas_and_concepts_without_truth(squares):
    with pytest.warns(
        CbmlabWarning, match="no truth for 'brigt', 'small, round'.*Did you mean 'bright'"
    ):
        data = listed(squares, "\ufeffcolour\r\n\r\nbrigt\r\nsmall, round\r\n", "list.txt")
    assert data.vocabulary.names[2:] == ("colour: red", "brigt", "small, round")
    assert np.isnan(data.truth[:, 3:]).all()


def test_a_group_must_be_exclusive(squares):
    with pytest.raises(InputError, match="several are true at once in 20 rows"):
        listed(squares, "name,group\nbright,g\ncolour: red,g\n")


def test_other_column_names_and_windows_paths(squares, tmp_path):
    table = pd.read_csv(squares).rename(columns={"image": "File", "label": "Kind"})
    table.assign(File=table["File"].str.replace("/", "\\")).to_csv(tmp_path / "other.csv")
    options = {"image_column": "file", "label_column": "kind"}
    data = load_dataset(tmp_path / "other.csv", image_root=squares.parent, **options)
    assert (data.ids[0], data.digest()) == ("images\\000.png", load_dataset(squares).digest())
    with pytest.raises(InputError, match="120 images not found, from row 2.*--image-root"):
        load_dataset(tmp_path / "other.csv", **options)
    with pytest.raises(InputError, match="no 'image' column.*--image-column"):
        load_dataset(tmp_path / "other.csv")


def test_classes_that_look_alike_are_merged_or_refused(squares):
    path = edited(squares, label=["big cat", "big\xa0cat", "Big cat", "A", "a"])
    with pytest.raises(InputError, match="'Big cat', 'big cat' are read as different"):
        load_dataset(path)
    data = load_dataset(path, recipe={"classes": {"cat": ["big cat", "Big cat"]}})
    assert data.classes == ("A", "a", "cat")
    data = load_dataset(path, recipe={"classes": {"puma": "big cat", "lion": "Big cat"}})
    assert data.labels[:3].tolist() == ["puma", "puma", "lion"]


def test_a_repeated_image_is_refused(squares):
    with pytest.raises(InputError, match="row 3.*duplicate"):
        load_dataset(edited(squares, image=["images/000.png", "./images/000.png"]))


@pytest.mark.parametrize("sides", [[""], ["train", "Valid", "test"]])
def test_class_folders(squares, tmp_path, sides):
    for side in sides:
        for label in ("NA", "chat"):
            (folder := tmp_path / "folders" / side / label).mkdir(parents=True)
            shutil.copy(squares.parent / "images/000.png", folder / "a.PNG")
            (folder / ".DS_Store").touch()
            (folder / "._a.PNG").touch()
    data = load_dataset(tmp_path / "folders", concepts=["fur"])
    assert (len(data), data.classes, data.truth) == (2 * len(sides), ("NA", "chat"), None)
    assert set(data.split) == ({"train", "val", "test"} if sides[0] else {"train"})


def test_shapes_has_the_papers_concepts_and_draws_them():
    data = load_dataset("shapes")
    assert (len(data), [len(g) for g in data.vocabulary.groups.values()]) == (
        450,
        [10, 10, 10, 8, 4],
    )
    is_red_pill = truth_of(data, "red object") * truth_of(data, "pill shaped object") == 1
    assert ((data.labels == "red pill") == is_red_pill).all()
    assert 0.15 < is_red_pill.mean() < 0.25
    wanted = is_red_pill * truth_of(data, "blue wall") * data.truth[:, 35:38].sum(axis=1) == 1
    pixels = np.asarray(data.images[np.flatnonzero(wanted)[0]].load()).astype(int)
    assert pixels[2, 64].argmax() == 2
    assert pixels[64, 64, 0] > 5 * pixels[64, 64, 1:].max()


def test_real_blood_cells(real_data):
    data = load_dataset(
        real_data / "wbcatt/dataset.csv", concepts=real_data / "wbcatt/concepts.csv"
    )
    table = pd.read_csv(real_data / "wbcatt/dataset.csv")
    assert data.truth.shape == (2500, 29)
    assert (truth_of(data, "granule_type: nil") == (table["granule_type"] == "nil")).all()


@pytest.mark.parametrize("stray", ["#DIV/0!", "about 1", "0.5"])
def test_one_stray_cell_does_not_turn_a_concept_into_a_group(squares, stray):
    table = pd.read_csv(squares, dtype=str)
    table.loc[7, "bright"] = stray
    table.to_csv(squares, index=False)
    with pytest.raises(InputError, match=f"column 'bright' has '{stray}'"):
        load_dataset(squares)


def test_a_constant_note_is_warned_of_and_a_misspelt_group_refused(squares):
    pd.read_csv(squares).assign(remarks="checked").to_csv(squares, index=False)
    with pytest.warns(CbmlabWarning, match="'remarks' always says 'checked'"):
        load_dataset(squares)
    listed = "name,group\ncolour: red,hue\ncolour:\u00a0blue,Hue.\n"
    (concepts := squares.with_name("list.csv")).write_text(listed, "utf-8")
    with pytest.raises(InputError, match="'hue', 'hue.' are read as different groups"):
        load_dataset(squares, concepts=concepts)
    concepts.write_text(listed.replace(".", ""), "utf-8")
    assert load_dataset(squares, concepts=concepts).vocabulary.names[1] == "colour: blue"
