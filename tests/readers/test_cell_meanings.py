"""Lists, vectors and codes in cells: read rightly, or asked about."""

import re

import numpy as np
import pytest

import cbmlab
from cbmlab import InputError, load_dataset
from cbmlab.errors import CbmlabWarning

NAN = np.nan


@pytest.mark.parametrize("joiner", ["-", " + ", "+", " and ", " - "])
def test_joined_values_that_also_stand_alone_are_a_list(table_of, joiner):
    alone = ["HAZY", "SPIKY", "well-defined"]
    data = load_dataset(table_of(edge=[*alone, joiner.join(alone[:2]), joiner.join(alone[::-1])]))
    assert data.vocabulary.names == ("edge: HAZY", "edge: SPIKY", "edge: well-defined")
    assert data.truth[2:5].tolist() == [[0, 0, 1], [1, 1, 0], [1, 1, 1]]


@pytest.mark.parametrize(
    "values",
    [
        ["well-defined", "ill-defined"],
        ["smooth", "non-smooth"],
        ["1", "3", "1-3", "4", "5"],
        ["+", "-", "1+", "2+"],
    ],
)
def test_other_values_with_a_hyphen_stay_whole(table_of, values):
    data = load_dataset(table_of(edge=[*values, values[0]]))
    assert set(data.vocabulary.names) == {f"edge: {value}" for value in values}


def test_a_joined_value_that_the_user_names_stays_whole(table_of, write):
    path = table_of(hue=["blue", "green", "blue-green"])
    listed = write(
        "list.csv", "name,column,values", "b,hue,blue", "g,hue,green", "t,hue,blue-green"
    )
    names = ["hue: blue", "hue: green", "hue: blue-green"]
    for options in ({"concepts": names}, {"concepts": listed}, {"recipe": "groups=hue"}):
        assert load_dataset(path, **options).truth[:3].sum(axis=1).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("values", "doubt"),
    [
        (["a", "b", "a-b", "a-c"], "'a-c', which may be a list"),
        (["a", "b", "a/b"], "'a/b', which may be a list"),
        (["a + b", "a + c", "d"], "'a + b', which may be a list"),
        (["a&b", "b", "c"], "'a&b', which may be a list"),
        (["1", "0", "-1"], "'-1'. If that means unknown"),
        (["0", "-1", "-1", "0"], "'-1'. If that means unknown"),
        (["1", "0", "9"], "'9'. If that means unknown"),
        (["round", "oval", "N/A"], "'N/A'. If that means unknown"),
    ],
)
def test_a_doubtful_value_is_asked_about_and_each_answer_works(table_of, values, doubt):
    path = table_of(edge=values, spots="01")
    with pytest.raises(InputError, match=re.escape(doubt)) as refusal:
        load_dataset(path, concepts=["edge"])
    first, as_they_stand = re.findall(r'--recipe "(.*?)"', str(refusal.value))
    assert len(load_dataset(path, recipe=first).vocabulary) > 1
    names = load_dataset(path, recipe=as_they_stand, concepts=["edge"]).vocabulary.names
    assert set(names) == {f"edge: {value}" for value in values}
    assert len(cbmlab.check(path).data.vocabulary) > 1


def test_a_concept_from_values_is_not_no_where_the_cell_means_unknown(table_of, write):
    path = table_of(edge=["round", "oval", "not available"])
    listed = write("list.csv", "name,column,values", "round,edge,round")
    with pytest.raises(InputError, match="has 'not available'"):
        load_dataset(path, concepts=listed)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"concepts": ["collapse"]},
        {"recipe": "concepts=collapse"},
        {"recipe": "replace.fluid.-1="},
        {"recipe": "groups=fluid"},
    ],
)
def test_minus_one_is_not_no_if_it_stands_beside_zero_in_another_column(table_of, options):
    path = table_of(fluid=["1.0", "0.0", "-1.0", ""], collapse=["1.0", "-1.0", ""])
    with pytest.raises(InputError, match="'collapse' has .* but in 'fluid' -1 is not no"):
        load_dataset(path, **options)


def test_minus_one_can_be_unknown_in_a_whole_table_of_marks(table_of):
    path = table_of(fluid=["1", "0", "-1", ""], collapse=["1.0", "-1.0", ""])
    marks = ["marks=fluid", "marks=collapse"]
    with pytest.raises(InputError, match="unknown=-1"):
        load_dataset(path, recipe=marks)
    data = load_dataset(path, recipe=[*marks, "unknown=-1"])
    np.testing.assert_array_equal(data.truth[:4].T, [[1, 0, NAN, 0], [1, NAN, 0, 1]])


@pytest.mark.parametrize(
    "form", ["[{}, {}, {}]", "[{}. {}. {}.]", "({},{},{})", "tensor([{}, {}, {}])", "{} {} {}"]
)
def test_a_vector_gives_a_concept_for_each_place(table_of, form):
    data = load_dataset(table_of(seen=["", form.format(1, 0, 0), form.format(0, 1, 1)]))
    assert data.vocabulary.names == ("seen 0", "seen 1", "seen 2")
    np.testing.assert_array_equal(data.truth[:3], [[NAN] * 3, [1, 0, 0], [0, 1, 1]])


def test_a_recipe_can_name_a_vector_or_its_places(table_of):
    path = table_of(seen=["[1, 0]", "[false, true]"], label=["[1, 0]"] * 2 + ["[0, 1]"] * 2)
    for recipe, names in (
        ("lists.seen=,", ("seen 0", "seen 1")),
        ("rename.seen 1=tail", ("seen 0", "tail")),
        ("meta=seen", ()),
    ):
        assert load_dataset(path, recipe=recipe).vocabulary.names == names
    with pytest.raises(InputError, match="looks like lists"):
        load_dataset(table_of(seen=["[1, 0]", "[0, 1, 1]"]))


def test_a_row_that_a_joined_table_lacks_is_not_unmarked(table_of, write):
    other = write("other.csv", "image,veil", "0.png,X", "1.png,")
    with pytest.warns(CbmlabWarning, match="has no row for 10 rows"):
        data = load_dataset(table_of(), recipe={"join": other, "join_on": "image", "marks": "veil"})
    np.testing.assert_array_equal(data.truth[:3, 0], [1, 0, NAN])


def test_a_concept_lists_misspelt_column_is_refused(table_of, write):
    with pytest.raises(InputError, match="rename the column 'Prompts' to 'prompt'"):
        load_dataset(table_of(), concepts=write("list.csv", "name,Prompts", "fur,a furry coat"))
