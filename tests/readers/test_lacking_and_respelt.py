"""Columns that one of several tables lacks, and subjects that an audit table spells in two ways."""

import numpy as np
import pandas as pd
import pytest

from cbmlab import load_dataset
from cbmlab.errors import CbmlabWarning
from cbmlab.readers.scores.audit_files import read_score_table

TICKED = pd.DataFrame({"label": list("aaabbb"), "veil": ["x", ""] * 3})
UNASKED = TICKED[["label"]]


@pytest.mark.parametrize("is_nested", [False, True])
def test_marks_leave_a_column_unknown_in_a_table_that_lacks_it(tmp_path, is_nested):
    data = {"train": TICKED, "test": UNASKED}
    if is_nested:
        TICKED.to_csv(tmp_path / "first.csv", index=False)
        UNASKED.to_csv(tmp_path / "second.csv", index=False)
        data = {"train": [tmp_path / "first.csv", tmp_path / "second.csv"], "test": TICKED}
    expected = [1, 0] * 3 + [np.nan] * 6 + [1, 0] * 3 * is_nested
    features = np.random.default_rng(0).random((len(expected), 3))
    with pytest.warns(CbmlabWarning, match="has no 'veil', so its rows are blank"):
        loaded = load_dataset(data, features=features, recipe={"marks": "veil"})
    np.testing.assert_equal(loaded.truth[:, 0], expected)


@pytest.fixture
def audit_table(tmp_path):
    def written(**columns):
        truth = np.arange(12) % 2
        frame = pd.DataFrame({"label": truth, "score:a": truth * 0.8, "true:a": truth, **columns})
        frame.to_csv(tmp_path / "scores.csv", index=False)
        return tmp_path / "scores.csv"

    return written


SUBJECTS = ["P1", "p1", "P2", "P2", "P3", "P3", "P4", "P4", "P5", "P5", "", "P6"]


@pytest.mark.parametrize("header", ["subject", "meta:patient_id"])
def test_an_audit_table_counts_two_spellings_as_one_subject(audit_table, header):
    with pytest.warns(CbmlabWarning, match="'P1' and 'p1' count as one subject"):
        table = read_score_table(audit_table(**{header: SUBJECTS}))
    assert pd.factorize(table.subjects)[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6]


def test_two_spellings_in_different_folds_stay_two_subjects(audit_table):
    folds = [1, 2, 1, 1, 1, 1, 2, 2, 2, 2, 1, 2]
    with pytest.warns(CbmlabWarning, match="'P1' and 'p1' count as two subjects"):
        table = read_score_table(audit_table(subject=SUBJECTS, fold=folds))
    assert list(table.subjects[:2]) == ["P1", "p1"]
