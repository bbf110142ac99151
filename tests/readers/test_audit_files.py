import numpy as np
import pandas as pd
import pytest

from cbmlab import InputError
from cbmlab.errors import CbmlabWarning
from cbmlab.readers.scores.audit_files import read_score_table, write_score_table
from tests.simulated import simulate


@pytest.fixture
def table():
    return simulate(n=40, k=2).table()


@pytest.fixture
def read(tmp_path):
    def run(scores, truth=None):
        scores.to_csv(tmp_path / "scores.csv", index=False)
        if truth is not None:
            truth.to_csv(tmp_path / "truth.csv", index=False)
        return read_score_table(
            tmp_path / "scores.csv", None if truth is None else tmp_path / "truth.csv"
        )

    return run


def test_a_written_table_reads_back(read, table, tmp_path):
    first = read(table.assign(**{"prob:0": 0.2, "prob:1": 0.3, "prob:2": 0.5, "meta:site": "01"}))
    write_score_table(tmp_path / "again.csv", first)
    again = read_score_table(tmp_path / "again.csv")
    assert again.ids[:2] == ["00000", "00001"]
    for part in (
        "scores",
        "truth",
        "labels",
        "predictions",
        "split",
        "probabilities",
        "names",
        "meta",
    ):
        np.testing.assert_equal(
            np.asarray(getattr(again, part)) if part != "meta" else again.meta,
            np.asarray(getattr(first, part)) if part != "meta" else first.meta,
        )


def test_two_tables_join_on_ids_and_names_in_any_order(read, table):
    whole = read(table)
    data = table[["id", "label", "split", "true:c1", "true:c0"]].rename(columns={"id": "image"})
    data = data.rename(columns=lambda name: name.removeprefix("true:")).assign(unscored=1)
    joined = read(table[["id", "score:c0", "score:c1"]], data.sample(frac=1, random_state=0))
    for part in ("truth", "labels", "split"):
        np.testing.assert_equal(getattr(joined, part), getattr(whole, part))


def test_truth_for_some_rows_leaves_the_rest_unknown(read, table):
    with pytest.warns(CbmlabWarning, match="lacks 30 ids.*unknown"):
        joined = read(table.filter(regex="id|label|score"), table.filter(regex="id|true")[5:15])
    assert np.flatnonzero(~np.isnan(joined.truth[:, 0])).tolist() == list(range(5, 15))
    with pytest.warns(CbmlabWarning, match="no split and are left out"):
        joined = read(
            table.filter(regex="id|label|score"), table.filter(regex="id|split|true")[20:]
        )
    assert joined.split.tolist() == table["split"][20:].tolist()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(id=t["id"].str.lstrip("0").replace("", "0")), "ids .* don't match"),
        (lambda t: t.assign(id="1"), "duplicate"),
        (lambda t: t.assign(label=t["label"] + 1), "differs from the label"),
        (lambda t: t.assign(**{"true:c0": 0.3}), "row 2, column 'true:c0': '0.3' is not yes or no"),
    ],
)
def test_tables_that_disagree_are_refused(read, table, change, cause):
    with pytest.raises(InputError, match=cause):
        read(table.filter(regex="id|label|score"), change(table.filter(regex="id|label|true")))


def test_class_numbers_saved_as_floats(read, table):
    found = read(table.astype({"prediction": float}))
    assert found.predictions.tolist() == table["prediction"].astype(str).tolist()


def test_npz(tmp_path):
    data = simulate(n=40, k=2)
    arrays = dict(zip(("scores", "truth", "labels"), data.arrays, strict=True))
    np.savez(tmp_path / "a.npz", **arrays, names=["NA", "b"], split=data.split)
    found = read_score_table(tmp_path / "a.npz")
    assert (found.names, found.split[-1]) == (("NA", "b"), "test")
    np.savez(tmp_path / "a.npz", **arrays, names=pd.Series(["a", "b"], dtype=object).to_numpy())
    with pytest.raises(InputError, match="Pickled arrays are never loaded"):
        read_score_table(tmp_path / "a.npz")


@pytest.mark.parametrize("where", ["scores.csv", "truth.csv"])
def test_a_repeating_identifier_is_an_audits_subject(tmp_path, where):
    rows = np.arange(30)
    hues = np.array(["blue", "green", "blue-green"])[rows % 3]
    patients = [f"P{row // 2}" for row in rows]
    scores = {f"score:hue: {hue}": (hues == hue) * 0.9 for hue in hues[:3]}
    for name, columns in (("scores.csv", scores), ("truth.csv", {"true:hue": hues})):
        own = {"patient_id": patients} if name == where else {}
        pd.DataFrame({"id": rows + 100, **columns, **own}).to_csv(tmp_path / name, index=False)
    table = read_score_table(tmp_path / "scores.csv", tmp_path / "truth.csv")
    assert list(table.subjects) == patients
    np.testing.assert_array_equal(table.truth, table.scores > 0.5)  # blue-green is no list here
