"""Audits of out-of-fold scores."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab.errors import InputError
from tests.simulated import simulate, with_exceptions

FOLDS = np.arange(300) // 100
QUICK = {"metrics": [], "references": False}


def test_no_figure_depends_on_a_folds_own_scale():
    scores, truth, labels = simulate(300, 3, leak=0.3).arrays
    rescaled = scores * np.array([1, 8, 0.2])[FOLDS, None] + np.array([0, -9, 4])[FOLDS, None]
    plain, moved = (cbmlab.audit(s, truth, labels, folds=FOLDS) for s in (scores, rescaled))
    keys = ["auc_c", "ap_c", "within_class_auc", "leak", "dis", "ois"]
    np.testing.assert_allclose(
        moved.summary.loc["model", keys], plain.summary.loc["model", keys], atol=1e-6
    )
    assert moved.concepts["reason"].tolist() == plain.concepts["reason"].tolist()
    assert moved.summary.loc["model", "dis"] == pytest.approx(moved.folds["dis"].mean())


def test_a_concepts_auc_counts_the_pairs_within_folds():
    scores, truth, labels = simulate(300, 1).arrays
    each = [(truth[f == FOLDS, 0], scores[f == FOLDS, 0]) for f in range(3)]
    pairs = [t.sum() * (1 - t).sum() for t, _ in each]
    expected = np.average([roc_auc_score(*fold) for fold in each], weights=pairs)
    found = cbmlab.audit(scores, truth, labels, folds=FOLDS, **QUICK)
    assert found.concepts["auc"].item() == pytest.approx(expected)


def test_a_model_that_only_knows_the_class_keeps_nothing_and_an_honest_one_does():
    honest = with_exceptions(300, 4, classes=2, exceptions=45, auc=0.92)
    truth, labels = honest["truth"], honest["labels"]
    usual = np.array([truth[labels == label].mean(axis=0) for label in (0, 1)])[labels]
    blind = usual + 0.2 * np.random.default_rng(0).normal(size=truth.shape)
    verdicts = [
        set(cbmlab.audit(scores, truth, labels, folds=FOLDS, **QUICK).concepts["verdict"])
        for scores in (blind, honest["scores"])
    ]
    assert verdicts[0] <= {"unseen", "unproven", "unreliable"}
    assert verdicts[1] == {"keep"}


def test_a_table_with_a_fold_column_is_pooled(command, tmp_path):
    data = simulate(300, 2)
    data.table().drop(columns="split").assign(fold=FOLDS).to_csv(tmp_path / "s.csv", index=False)
    _, said, _ = command(
        "audit", tmp_path / "s.csv", "--metric", "ece", "--verbose", "--out", tmp_path / "out"
    )
    assert "judged once, in one of 3 folds" in " ".join(said.split())
    assert len((tmp_path / "out/folds.csv").read_text().splitlines()) == 4


def test_folds_that_divide_a_subject_and_tiny_ones_are_refused():
    arrays = simulate(300, 2).arrays
    with pytest.raises(InputError, match="The folds divide the rows of 50 subjects"):
        cbmlab.audit(*arrays, folds=FOLDS, subjects=np.arange(300) % 50, **QUICK)
    with pytest.raises(InputError, match="300 folds are too many"):
        cbmlab.audit(*arrays, folds=np.arange(300))


@pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
@pytest.mark.parametrize(("rows", "is_suggested"), [(100, True), (1000, False)])
def test_folds_are_suggested_where_a_small_test_set_leaves_verdicts_open(rows, is_suggested):
    data = simulate(rows, 3, signal=0.9)
    text = " ".join(repr(cbmlab.audit(*data.arrays, split=data.split, **QUICK)).split())
    assert (f"Judge by all {rows:,}" in text) == is_suggested
