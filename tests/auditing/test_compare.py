import json

import pytest

import cbmlab
from tests.simulated import simulate


def audited(signal=2.0, k=6, **options):
    data = simulate(signal=signal)
    return cbmlab.audit(
        data.scores[:, :k], data.truth[:, :k], data.labels, names=data.names[:k], **options
    )


def test_a_list_is_seeds_and_shared_references_stand_once(tmp_path):
    seeds, other = [audited(1.0), audited(3.0)], audited()
    result = cbmlab.compare({"ours": seeds, "theirs": [other]})
    assert list(result.summary.index) == [
        *("ours", "theirs", "perfect", "leak-free (ours)", "leak-free (theirs)"),
        *("class-only", "random (ours)", "random (theirs)"),
    ]
    first, second = (seed.summary.at["model", "auc_c"] for seed in seeds)
    assert result.summary.at["ours", "auc_c"] == pytest.approx((first + second) / 2)
    assert "± 0.1" in result.save(tmp_path).read_text()
    row = json.loads((tmp_path / "summary.json").read_text())["rows"][0]
    assert row["std"]["auc_c"] == pytest.approx(abs(first - second) / 2**0.5)
    assert result.concepts.groupby(["model", "seed"]).size().tolist() == [6, 6, 6]


def test_different_sizes_are_shown_and_warned_of():
    result = cbmlab.compare({"small": audited(k=4), "full": audited()})
    text = " ".join(result.describe().split())
    assert "depend on that (small: 4; full: 6)" in text
    assert "small lacks concepts that others have: 'c4', 'c5'" in text
    assert "on the 4 concepts that all share" in text
    assert {"perfect", "perfect (small)"} <= set(result.summary.index)


def test_bad_comparisons():
    one = audited(metrics=[], references=False)
    for given, cause in (
        ({}, "names and audits"),
        ({"a": []}, "one model"),
        ({"random": one}, "reference row"),
    ):
        with pytest.raises(cbmlab.InputError, match=cause):
            cbmlab.compare(given)
