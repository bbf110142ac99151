"""Small, ordinary files that a wide guess would misread without a word."""

import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cbmlab
from cbmlab import InputError, load_dataset
from cbmlab.errors import CbmlabWarning, collecting_warnings
from cbmlab.readers.concepts.concept_lists import read_concept_list
from cbmlab.repairing.answers import Answers, read_answers
from cbmlab.tables.table import read_table, write_table

OWN_WORDS = [
    "image",
    "file_name",
    "id",
    "index",
    "label",
    "split",
    "subject",
    "name",
    "prompt",
    "group",
    "fold",
    "level_0",
]
OWN_WORDS += ["meta:x", "true:x", "score:x", "prob:x", "Unnamed: 0", "region", "NA", "none"]
reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def truth_of(data):
    return pd.DataFrame(data.truth, columns=data.vocabulary.names)


def test_a_finger_called_index_is_a_concept_and_row_numbers_are_not(table_of):
    data = load_dataset(table_of(thumb="01", index="0011", middle="10001"))
    assert data.vocabulary.names == ("thumb", "index", "middle")
    data = load_dataset(table_of(index=range(6), thumb="01"))
    assert data.vocabulary.names == ("thumb",)
    assert "index: row numbers, so left out" in data.readings


def test_name_is_a_header_only_on_the_first_line(write):
    with pytest.raises(InputError, match="'name' could be a concept, or a header"):
        read_concept_list(write("list.txt", "logo", "photo", "name", "barcode"))
    listed = read_concept_list(write("list.txt", "name", "logo", "name"))
    assert [entry.concept.name for entry in listed] == ["logo", "name"]


def test_answers_that_name_concepts_are_not_taken_for_the_header(write):
    data = load_dataset("shapes", limit=40)
    rows = (f"{name},red floor,blue wall" for name in data.ids[:3])
    answers = read_answers(write("sheet.csv", "image,floor colour,wall colour", *rows), data)
    assert list(answers.values[:, data.vocabulary.names.index("red floor")]) == [1, 1, 1]


@pytest.mark.parametrize("classes", [("кошка", "собака"), ("кот", "пёс"), ("ёж", "уж")])
def test_russian_in_windows_1251_is_refused(write, classes):
    rows = (f"{n}.png,{classes[n % 2]}" for n in range(6))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_dataset(write("data.csv", "image,label", *rows, encoding="cp1251"))


def test_values_that_only_look_alike_stay_apart(table_of):
    assert load_dataset(table_of(label=["1", "10", "1,000"])).classes == ("1", "1,000", "10")
    assert load_dataset(table_of(label=["1.000", "2.000"])).classes == ("1", "2")
    assert load_dataset(table_of(site="NF")).vocabulary.groups == {"site": [0, 1]}
    with pytest.raises(InputError, match="'small', 'small.' are read as different values"):
        load_dataset(table_of(size=["small", "small.", "big", "big"]))


def test_not_applicable_among_yes_and_no_is_unknown(table_of):
    with pytest.warns(CbmlabWarning, match="'not applicable' is read as unknown"):
        data = load_dataset(table_of(rim=["yes", "no", "not applicable", "no"]))
    np.testing.assert_array_equal(data.truth[:4, 0], [1, 0, np.nan, 0])
    with pytest.raises(InputError, match="has 'unsure'. If that means unknown"):
        load_dataset(table_of(rim=["yes", "no", "unsure", "no"]))


@pytest.mark.parametrize(
    "both",
    [
        "jagged&blurry",
        "Jagged; blurry",
        '["jagged", "blurry"]',
        '{"choices": ["blurry", "jagged"]}',
    ],
)
def test_a_list_gives_a_concept_for_each_item(table_of, both):
    path = table_of(edge=["jagged", "blurry", both, "", "smooth"])
    for concepts in (None, ["edge"]):
        data = load_dataset(path, concepts=concepts)
        assert data.vocabulary.names == ("edge: blurry", "edge: jagged", "edge: smooth")
        assert not data.vocabulary.groups
        wanted = [[0, 1, 0], [1, 0, 0], [1, 1, 0], [np.nan] * 3, [0, 0, 1]]
        np.testing.assert_array_equal(data.truth[:5], wanted)


def test_an_ampersand_that_is_part_of_a_name_stays(table_of):
    data = load_dataset(table_of(pattern=["salt&pepper", "plain"]))
    assert data.vocabulary.names == ("pattern: plain", "pattern: salt&pepper")


def test_a_flag_that_excludes_rows_gets_a_hint_that_works(table_of):
    path = table_of(**{"Do not use": "0001", "spots": "01"})
    with pytest.raises(InputError, match='--recipe "drop.Do not use=1"'):
        load_dataset(path)
    data = load_dataset(path, recipe="drop.Do not use=1")
    assert (len(data), data.vocabulary.names) == (9, ("spots",))


def test_images_are_found_without_their_suffix_and_in_label_studios_folder(table_of, tmp_path):
    data = load_dataset(table_of(image=range(12)))
    assert data.images[3].path == tmp_path / "3.png"
    assert "image: the images, such as 0.png for '0'" in data.readings
    (tmp_path / "upload").mkdir()
    for number in range(12):
        (tmp_path / f"{number}.png").rename(tmp_path / f"upload/{number}.png")
    data = load_dataset(table_of(image=[f"/data/upload/{n}.png" for n in range(12)]))
    assert data.images[3].path == tmp_path / "upload/3.png"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("has_wing_color::blue", "has wing color blue"),
        ("BrownSpots", "brown spots"),
        ("Brown(Hyperpigmentation)", "Brown (Hyperpigmentation)"),
        ("high pH near mRNA", "high pH near mRNA"),
    ],
)
def test_a_name_is_asked_as_words(name, words):
    assert cbmlab.Concept(name).phrasings == (words,)


def test_files_that_are_no_tables_are_named_and_a_pickle_is_never_opened(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "opened"), "w")

    for name in ("train.pkl", "train.csv"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
        with pytest.raises(InputError, match="is a pickle"):
            load_dataset(tmp_path / name)
    assert not (tmp_path / "opened").exists()
    np.savez(tmp_path / "arrays.npz", np.eye(2))
    with pytest.raises(InputError, match="this file as --features"):
        load_dataset(tmp_path / "arrays.npz")


def save_sheet(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["D2"].number_format = "0.0"  # a blank cell that the file lists
    book.save(path)
    return path


def test_a_formula_without_its_value_is_refused(tmp_path):
    path = save_sheet(tmp_path / "data.xlsx", ["image", "label", "big"], ["0.png", "a", "=1>0"])
    with pytest.raises(InputError, match="cell C2: its formula has no stored value"):
        load_dataset(path)


def test_a_legend_above_unknown_headers_is_passed_over(write, tmp_path):
    legend = [[None, None, "Legend", "A", "Absent"], [None, None, None, "P", "Present"], []]
    rows = ([f"{n}.png", "ab"[n % 2], "AP"[n % 3 > 0], "A", "P"] for n in range(12))
    path = save_sheet(tmp_path / "data.xlsx", *legend, ["Name", "Dx", "f1", "f2", "f3"], *rows)
    with pytest.raises(InputError, match="has no 'image' column; it has 'Name', 'Dx'"):
        load_dataset(path)
    recipe = {"image": "Name", "label": "Dx", "concepts": "f1", "replace": {"f*": {"A": 0, "P": 1}}}
    assert list(load_dataset(path, recipe=recipe).truth[:3, 0]) == [0, 1, 1]


def test_a_table_past_the_limits_is_refused_before_it_is_read(write, monkeypatch):
    with pytest.raises(InputError, match="50,001 columns"):
        read_table(write("wide.csv", *[",".join(map(str, range(50_001)))] * 3), ())
    monkeypatch.setitem(cbmlab.limits.MOST, "lines", 3)
    with pytest.raises(InputError, match="4 lines"):
        read_table(write("long.csv", "a", "b", "c", "d"), ())


@reusing_files
@given(st.lists(st.sampled_from(OWN_WORDS), min_size=1, max_size=3, unique=True), st.booleans())
def test_a_column_with_one_of_our_names_is_a_concept_or_is_spoken_of(table_of, names, shout):
    names = [name.upper() if shout else f" {name}" for name in names]
    try:
        with collecting_warnings() as warned:
            data = load_dataset(table_of(**dict.fromkeys(names, "01101")))
    except InputError as error:
        assert any(name.strip().lower() in str(error).lower() for name in names)
        return
    for name in map(str.strip, names):
        if name in data.vocabulary.names:
            assert list(truth_of(data)[name][:5]) == [0, 1, 1, 0, 1]
        else:
            assert any(name in line for line in (*warned, *data.readings))


@reusing_files
@given(st.lists(st.sampled_from(OWN_WORDS), min_size=2, max_size=4, unique=True))
def test_values_with_our_names_stay_values(table_of, words):
    path = table_of(label=words, kind=[*words, words[0]], sort=[*words[1:], *words])
    with collecting_warnings():
        data = load_dataset(path, concepts=["kind", "sort"], recipe={"groups": ["kind", "sort"]})
    assert (len(data), set(data.classes)) == (12, set(words))
    assert {f"kind: {word}" for word in words} <= set(data.vocabulary.names)


@reusing_files
@given(st.lists(st.sampled_from(OWN_WORDS), min_size=1, max_size=5, unique=True))
def test_concepts_with_our_names_survive_a_list_and_a_sheet(table_of, tmp_path, names):
    write_table(tmp_path / "list.csv", {"name": names, "prompt": "words"})
    with collecting_warnings():
        data = load_dataset(table_of(), concepts=tmp_path / "list.csv")
    assert list(data.vocabulary.names) == names
    values = np.random.default_rng(0).integers(2, size=(12, len(names))).astype(float)
    write_table(tmp_path / "s.csv", Answers.certain("", np.arange(12), values).as_table(data))
    np.testing.assert_array_equal(read_answers(tmp_path / "s.csv", data).values, values)
