"""Whatever the table, each figure is a number in its range or is missing with a reason."""

import json

import numpy as np
import pytest

import cbmlab


@pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(40))
def test_odd_tables(seed, tmp_path):
    rng = np.random.default_rng(seed)
    n, k = rng.choice([1, 3, 31, 60, 90]), rng.choice([1, 2, 4])
    truth = (rng.random((n, k)) < rng.choice([0, 0.03, 0.5, 0.5, 1], k)) * 1.0
    scores = (truth + rng.normal(size=(n, k))).round(rng.choice([0, 6])) * rng.choice(
        [0, 1, 1e-9, 1e9], k
    )
    truth[rng.random((n, k)) < rng.choice([0, 0, 0.3, 1], k)] = np.nan
    scores[1:][rng.random((n - 1, k)) < rng.choice([0, 0, 0.3, 1], k)] = np.nan
    labels = rng.integers(rng.choice([1, 2, 5, 60]), size=n)
    split = [None, rng.choice(["train", "val", "test", "test"], n)][rng.integers(2)]
    subjects = [None, rng.integers(rng.choice([1, 20]), size=n)][rng.integers(2)]
    if split is not None and subjects is not None:
        subjects += 20 * np.unique(split, return_inverse=True)[1]
    result = cbmlab.audit(
        scores,
        truth,
        labels,
        predictions=rng.permutation(labels),
        split=split,
        subjects=subjects,
        metrics=[
            "default",
            "ctl",
            "icl",
            "ois_eq3",
            *[["matching"], ["nis", "cas"], [], []][seed % 4],
        ],
    )
    assert str(result)
    assert not (result.summary.drop(columns=["ois", "ois_eq3", "ctl", "icl"]) > 1 + 1e-9).any(
        axis=None
    )
    result.save(tmp_path)
    for row in json.loads((tmp_path / "summary.json").read_text())["rows"]:
        assert {key for key in result.summary if row[key] is None} == set(row["notes"])
