import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import cbmlab
from benchmarks import edited_pairs as made
from benchmarks.pairs import judged
from cbmlab.auditing.checks.registry import told
from cbmlab.auditing.findings import Severity
from cbmlab.auditing.stored import audit_as_json, audit_from_json
from cbmlab.auditing.verdicts import SOUND
from cbmlab.errors import CbmlabWarning
from cbmlab.storage import to_json

EVEN = (1, 1, 1, 1)
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    return made.weighted_sum(60, rng, EVEN)


def audited(data, scores, **more):
    given = {"labels": data.labels, "edit_of": data.edit_of, "names": list(data.truth)} | more
    return cbmlab.audit(scores, data.truth, metrics=[], references=False, **given)


def test_follows_and_spills_are_the_means_that_a_loop_over_pairs_gives(data, rng):
    truth = data.truth.to_numpy()
    scores = made.honest(data, rng)
    truth = np.where(rng.random(truth.shape) < 0.1, np.nan, truth)
    scores[rng.random(scores.shape) < 0.05] = np.nan
    found = judged(replace(data, truth=pd.DataFrame(truth).add_prefix("c")), scores)
    for j, (score, own) in enumerate(zip(scores.T, truth.T, strict=True)):
        towards, strays = [], []
        for row in np.flatnonzero(data.edit_of >= 0):
            change = truth[row] - truth[data.edit_of[row]]
            move = score[row] - score[data.edit_of[row]]
            if abs(change[j]) == 1:
                towards.append(change[j] * move)
            elif change[j] == 0 and np.nansum(np.abs(change)):
                strays.append(abs(move))
        gap = np.nanmean(score[own == 1]) - np.nanmean(score[own == 0])
        assert found["follows"].iloc[j] == pytest.approx(np.nanmean(towards) / gap)
        assert found["spills"].iloc[j] == pytest.approx(np.nanmean(strays) / gap)
        assert found["edits"].iloc[j] == np.count_nonzero(~np.isnan(towards))


def test_the_matrix_shows_a_planted_spill_and_no_other(data, rng):
    scores = made.honest(data, rng, 0.02)
    scores[:, 1] -= 0.7 * data.truth["c3"]
    result = audited(data, scores)
    matrix = result.edit_matrix.pivot(columns="moved", values="move")
    gap = np.diff(pd.Series(scores[:, 1]).groupby(data.truth["c1"]).mean())[0]
    expected = np.eye(4)
    expected[[1, 3], 1] = 1 / gap, -0.7 / gap
    assert matrix.to_numpy() == pytest.approx(expected, abs=0.02)
    assert result.concepts["follows_against"]["c1"] == "edits of c3"
    assert result.concepts["edit_test"].tolist() == ["passed", "unclear", "passed", "passed"]


@pytest.mark.parametrize("kind", made.BLIND)
@pytest.mark.parametrize("gives_probabilities", [False, True])
def test_no_function_of_the_label_is_seen(kind, gives_probabilities, rng):
    """The label leans on c0, so its edits move such a score three times as far as the others'."""
    data = made.weighted_sum(100, rng, (3, 1, 1, 1), classes=2 if gives_probabilities else 5)
    scores = made.blind(data, kind, rng, 0.05)
    alone = np.column_stack([scores[:, 0], made.honest(data, rng)[:, 1:]])
    found = judged(data, scores, gives_probabilities)
    assert found["auc"]["c0"] > 0.8 and found["follows"]["c0"] > 0.5
    assert not found["verdict"].isin(SOUND).any()
    beside = judged(data, alone, gives_probabilities)
    assert beside["verdict"].isin(SOUND).tolist() == [False, True, True, True]


def test_no_function_of_the_reviews_stars_is_seen(real_data, rng):
    data = made.reviews(real_data)
    for kind in ("true class", "expected class", "its logit"):
        found = judged(data, made.blind(data, kind, rng, 0.05))
        assert not found["verdict"].isin(SOUND).any()
    assert (judged(data, made.honest(data, rng))["edit_test"] == "passed").all()


def test_edits_settle_concepts_that_the_class_decides(rng):
    data, _ = made.kinds_of_scenes(150, rng)
    scores = made.honest(data, rng, 0.2)
    first = slice(150)
    alone = made.Pairs(*(part[first] for part in vars(data).values()))
    assert set(judged(alone, scores[first])["verdict"]) == {"unproven"}
    found = judged(data, scores)
    assert set(found["verdict"]) == {"keep"} and found["seen"].all()
    assert found["reason"].str.contains("follows").all()
    blind = judged(data, made.blind(data, "true class", rng, 0.05))
    assert set(blind["edit_test"]) == {"refuted"} and not blind["seen"].any()


def test_a_heads_own_probabilities_dont_count_against_honest_scores(data, rng):
    scores = made.honest(data, rng)
    chances = LogisticRegression().fit(scores, data.labels).predict_proba(scores)
    assert judged(replace(data, probabilities=chances), scores, True)["seen"].all()


def test_a_concept_that_is_the_label_stays_unproven_and_is_not_failed(data, rng):
    found = judged(replace(data, labels=data.truth["c0"].to_numpy(int)), made.honest(data, rng))
    assert found["verdict"].tolist() == ["unproven", "keep", "keep", "keep"]
    assert found["follows_against"]["c0"] == "label, unmatched"


def test_reading_a_concept_that_is_always_edited_too_doesnt_pass(data, rng):
    offset = np.tile(rng.random(60) < 0.1, 5)
    data = replace(data, truth=data.truth.assign(twin=data.truth["c0"].where(~offset, 0)))
    scores = made.honest(data, rng, 0.05)
    scores[:, 4] = scores[:, 0] + rng.normal(0, 0.05, len(scores))
    found = judged(data, scores)
    assert found["follows"]["twin"] > 0.9 and found["edit_test"]["twin"] != "passed"


def test_edits_of_one_concept_alone_or_of_few_originals_prove_nothing(data, rng):
    scores = made.honest(data, rng, 0.05)
    rows = np.arange(len(scores))
    for kept in (rows < 120, rows % 60 < 9):
        found = judged(replace(data, edit_of=np.where(kept, data.edit_of, -1)), scores)
        assert set(found["edit_test"]) == {""} and found["follows"]["c0"] > 0.9


def test_repeating_an_originals_edits_doesnt_narrow_the_interval(data, rng):
    scores = made.honest(data, rng)
    rows = np.concatenate([np.arange(60), np.arange(60, 300).repeat(4)])
    again = made.Pairs(
        data.truth.iloc[rows].reset_index(drop=True),
        *(part[rows] for part in (data.labels, data.edit_of, data.probabilities)),
    )
    once, often = (
        (found["follows_high"] - found["follows_low"]).mean()
        for found in (judged(data, scores), judged(again, scores[rows]))
    )
    assert often > 0.9 * once


def test_a_groups_members_are_not_each_others_spills(rng):
    data, _ = made.kinds_of_scenes(100, rng)
    truth = data.truth.to_numpy()
    shapes = truth[:, -4:] @ np.array([[1, 0.4, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    found = judged(data, np.hstack([truth[:, :-4], shapes]))
    assert found["spills"].max() == 0


def test_grades_follow_by_the_size_of_each_edit_under_a_graded_label(rng):
    first = rng.integers(1, 6, size=(60, 3))
    steps = [flip * rng.integers(1, 5, size=(60, 1)) for flip in np.eye(3, dtype=int)]
    truth = np.vstack([first, *((first - 1 + step) % 5 + 1 for step in steps)]).astype(float)
    label = truth.mean(axis=1) + rng.normal(0, 0.2, 240)
    scores = 3 * truth + rng.normal(0, 0.1, truth.shape)
    scores[:, 2] = label
    given = {"grades": [0, 1, 2], "target": "number", "metrics": [], "references": False}
    edit_of = np.concatenate([np.full(60, -1), np.tile(np.arange(60), 3)])
    found = cbmlab.audit(scores, truth, label, edit_of=edit_of, **given).concepts
    assert found["follows"].iloc[:2].tolist() == pytest.approx([1, 1], abs=0.01)
    assert found["edit_test"].tolist() == ["passed", "passed", "refuted"]


def test_folds_may_have_scales_of_their_own(data, rng):
    folds = np.arange(300) % 2
    scores = made.honest(data, rng, 0.1) * (1 + 9 * folds[:, None]) + 5 * folds[:, None]
    found = audited(data, scores, folds=folds).concepts
    assert found["follows"].tolist() == pytest.approx([1] * 4, abs=0.06)
    assert set(found["edit_test"]) == {"passed"}


def test_without_labels_there_are_figures_and_nothing_is_seen(data, rng):
    found = audited(data, made.honest(data, rng), labels=None).concepts
    assert (found["follows"] > 0.8).all() and set(found["verdict"]) == {"unproven"}


def test_edits_that_change_no_known_concept_are_a_caution(rng):
    truth = np.tile(rng.integers(2, size=(40, 2)), (2, 1))
    edit_of = np.concatenate([np.full(40, -1), np.arange(40)])
    with pytest.warns(CbmlabWarning) as caught:
        result = cbmlab.audit(truth + rng.random((80, 2)), truth, edit_of=edit_of, metrics=[])
    assert any("the edits show nothing" in str(warning.message) for warning in caught)
    assert "follows" not in result.concepts and result.edit_matrix.empty


def test_the_report_the_files_and_a_stored_audit_have_the_pairs(data, rng, tmp_path):
    data = replace(data, truth=data.truth.set_axis(["z<b>", "=1+1", "$a_$", "model"], axis=1))
    scores = made.honest(data, rng)
    scores[:, 0] = made.blind(data, "expected class", rng, 0.1)[:, 0]
    scores[:, 1] = 1.0
    result = audited(data, scores)
    page = result.save(tmp_path).read_text("utf-8")
    assert "Does each score follow its edits?" in page and "z<b>" not in page
    assert (tmp_path / "figures" / "edits-1.pdf").exists()
    matrix = pd.read_csv(tmp_path / "edit_matrix.csv")
    assert matrix["edited"].unique().tolist() == ["z<b>", "'=1+1", "$a_$", "model"]
    summary = json.loads((tmp_path / "summary.json").read_text("utf-8"))
    row = summary["rows"][0]
    assert row["intervals"]["spills"][0] < row["spills"] < row["follows"]
    assert "On edited pairs" in summary["paragraphs"]["methods"]
    assert "spill" not in repr(result).lower() and "Over 240 edits" in result.describe()

    (audit,) = result._result.models["model"]
    stored = audit_from_json(json.loads(to_json(audit_as_json(audit))), {})
    pd.testing.assert_frame_equal(stored.tables["edit_matrix"], audit.tables["edit_matrix"])
    assert told(stored.findings, Severity.NOTE) == told(audit.findings, Severity.NOTE)
