from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.data.edits import Edits
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.readers.scores.audit_arguments import make_score_table
from cbmlab.readers.scores.audit_files import read_score_table, write_score_table
from cbmlab.repairing.judging import sample_rows
from cbmlab.studies.keys import data_identity

ORIGINALS = 60


@pytest.fixture
def table():
    """Each original, its edit, and that edit's edit."""
    rows = [
        {
            "id": f"r{number}-{step}",
            "edit_of": f"r{number}-{step - 1}" if step else "",
            "label": "ab"[number % 2],
            "round": (number + (step > 0)) % 2,
            "red": (number // 2 + (step > 1)) % 2,
        }
        for number in range(ORIGINALS)
        for step in range(3)
    ]
    return pd.DataFrame(rows)


def loaded(table, **options):
    features = np.random.default_rng(0).normal(size=(len(table), 40))
    return cbmlab.load_dataset(table, **{"features": features} | options)


def sides_of_families(data, sides):
    return pd.Series(sides).groupby([name.split("-")[0] for name in data.ids]).nunique()


def test_a_chain_of_edits_stays_together_in_the_split_and_in_folds(table):
    data = loaded(table)
    assert data.vocabulary.names == ("round", "red")
    assert data.edits.originals[:6].tolist() == [-1, 0, 1, -1, 3, 4]
    assert "120 edits of 60 originals" in data.describe()
    assert set(data.split) == {"train", "val", "test"}
    assert sides_of_families(data, data.split).max() == 1
    assert sides_of_families(data, Evaluation(folds=5).fold_of_rows(data)).max() == 1
    apart = loaded(table.drop(columns="edit_of"))
    assert sides_of_families(apart, apart.split).max() > 1


def test_a_given_split_that_parts_a_pair_doesnt_let_it_judge(table):
    table["split"] = np.where(table.index < 91, "train", "test")
    data = loaded(table)
    assert np.flatnonzero((data.split == "test") & ~data.judged).tolist() == [91, 92]
    assert "for having an original or an edit among" in data.describe()
    assert sorted(sample_rows(data, np.zeros(len(data), bool), 500)) == list(range(93, 180))
    table["split"] = np.where(table["edit_of"] == "", "train", "test")
    with pytest.raises(cbmlab.InputError, match="copies and edits, on one side"):
        Evaluation().prepared(loaded(table))


def test_edits_of_a_missing_original_stay_together_and_make_no_pair(table):
    table["edit_of"] = table["edit_of"].str.replace("-1", "-0")
    data = loaded(table[table["id"] != "r0-0"].reset_index(drop=True))
    assert data.edits.originals[:5].tolist() == [-1, -1, -1, 2, 2]
    assert data.cases[0] == data.cases[1] != data.cases[2]
    assert "2 more lack theirs, such as 'r0-0'" in data.describe()


def test_a_sample_keeps_whole_families_and_lies_inside_a_larger_one(table):
    small, large = (loaded(table, limit=limit) for limit in (31, 90))
    assert len(small) == 31 and (small.edits.originals >= 0).sum() == 20
    assert set(small.ids) < set(large.ids)
    assert set(small.split) == {"train", "val", "test"}


def test_an_edit_is_no_copy_unless_it_is_the_very_same(table):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(ORIGINALS, 40)).repeat(3, axis=0)
    features += rng.normal(0, 0.01, features.shape)
    assert loaded(table.drop(columns="edit_of"), features=features).copies is not None
    assert loaded(table, features=features).copies is None
    features[1] = features[0]
    copies = loaded(table, features=features).copies
    assert copies[1] == "r0-0" and len(set(copies)) == len(table) - 1


@pytest.mark.parametrize("none", ["", "-1", "NA", "own id"])
def test_ids_may_be_numbers_that_pandas_made_floats(table, none):
    places = pd.Index(table["id"]).get_indexer(table["edit_of"])
    table["id"] = table.index + 100
    blank = table["id"].astype(str) if none == "own id" else none
    table["edit_of"] = pd.Series(places + 100.0).astype(str).where(places >= 0, blank)
    data = loaded(table, recipe={"concepts": ["red"]})
    assert data.edits.originals.tolist() == places.tolist()
    assert "lack" not in data.describe()


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda t: t["red"], "holds yes and no. If it is a concept, rename it"),
        (lambda t: "x" + t["id"], "no row has such an id"),
        (lambda t: t["edit_of"].mask(t.index == 0, "r0-2"), "row 1, .* circle of edits"),
    ],
)
def test_a_column_that_names_no_originals_is_refused(table, column, message):
    with pytest.raises(cbmlab.InputError, match=message):
        loaded(table.assign(edit_of=column(table)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([-1, 0, 4, 1], "from 0 to 3.* row 2 it is '4'"),
        ([-1, 0.5, -1, -1], "row 1"),
        (["", "a", "", ""], "the position"),
        ([False, True, False, True], "the position"),
        ([1, 0, -1, -1], "circle from row 0"),
        ([-1, 0], "edit_of"),
    ],
)
def test_positions_that_name_no_originals_are_refused(given, message):
    with pytest.raises(cbmlab.InputError, match=message):
        cbmlab.audit(np.eye(4), np.eye(4), edit_of=given)


def test_folds_that_part_a_pair_are_refused():
    truth = np.arange(80).reshape(40, 2) % 3 == 0
    edit_of = np.where(np.arange(40) == 1, 0, -1)
    with pytest.raises(cbmlab.InputError, match="copies and edits in one fold"):
        cbmlab.audit(truth, truth, edit_of=edit_of, folds=np.arange(40) % 2)


@pytest.mark.parametrize("ids", [None, list("abcdef")])
def test_an_audit_table_keeps_pairs_and_families_on_disk(tmp_path, ids):
    edits = Edits.of(np.array([-1, 0, 1, 9, 9, -1]))
    scores = np.random.default_rng(0).random((6, 2))
    table = replace(make_score_table(scores, scores > 0.5, list("ababab")), edits=edits, ids=ids)
    write_score_table(tmp_path / "scores.csv", table)
    found = read_score_table(tmp_path / "scores.csv").edits
    assert found.originals.tolist() == [-1, 0, 1, -1, -1, -1]
    assert found.families.tolist() == [0, 0, 0, 1, 1, 2]


def test_the_pairs_may_come_with_the_truth_or_in_an_npz(tmp_path, table):
    table.to_csv(tmp_path / "data.csv", index=False)
    scores = table[["id"]].assign(**{"score:red": table.index / 200})[::-1]
    scores.to_csv(tmp_path / "scores.csv", index=False)
    found = read_score_table(tmp_path / "scores.csv", tmp_path / "data.csv")
    assert found.edits.originals[:3].tolist() == [1, 2, -1]
    np.savez(tmp_path / "a.npz", scores=np.eye(3), truth=np.eye(3), edit_of=[-1, 0, 0])
    assert read_score_table(tmp_path / "a.npz").edits.originals.tolist() == [-1, 0, 0]


def test_a_study_tells_other_pairs_of_the_same_families_apart(table):
    star = table.assign(edit_of=table["edit_of"].str.replace("-1", "-0"))
    assert data_identity(loaded(table)) != data_identity(loaded(star))


def test_check_counts_edits_as_enough_for_a_verdict(table):
    table["split"] = np.where(table.index < 144, "train", "test")
    table = table[table["id"].str[-1] != "2"].reset_index(drop=True)
    features = np.random.default_rng(0).normal(size=(len(table), 40))
    needs = [
        cbmlab.check(given, features=features).concepts["verdict"]["round"]
        for given in (table, table.drop(columns="edit_of"))
    ]
    assert needs == ["test rows", "folds"]


def test_shapes_renders_an_edit_of_each_factor_of_its_test_scenes():
    plain, data = map(cbmlab.load_dataset, ("shapes", "shapes-pairs"))
    assert data.inputs.digests()[: len(plain)] == plain.inputs.digests()
    assert (data.split[: len(plain)] == plain.split).all()
    edits = np.flatnonzero(data.edits.originals >= 0)
    originals = data.edits.originals[edits]
    assert len(edits) == 5 * plain.judged.sum() and data.judged[edits].all()
    assert (np.abs(data.truth[edits] - data.truth[originals]).sum(axis=1) == 2).all()
    wall = data.ids.index(f"{data.ids[originals[0]]}-wall-colour")
    before, after = (np.asarray(data.images[row].load()) for row in (originals[0], wall))
    assert (before[0] != after[0]).any() and (before[-1] == after[-1]).all()
