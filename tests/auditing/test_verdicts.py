"""Could a model that never looks at the concept pass? And does one that looks still pass?"""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import cbmlab
from benchmarks import blind_models
from benchmarks.calibration import concepts_alone, verdicts
from cbmlab.errors import CbmlabWarning
from tests.findings import findings, reasons
from tests.simulated import simulate, with_exceptions

QUICK = {"metrics": [], "references": False}
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture(scope="module")
def world():
    return blind_models.synthetic_world(4000, k=10)


def test_blind_models_are_hardly_ever_kept(world):
    kept = []
    for number, model in enumerate(blind_models.ZOO):
        for rows in (100, 400, 1200):
            rng = np.random.default_rng([number, rows])
            kept.append("keep" in set(verdicts(**model(world.sample(rows, rng), rng))["verdict"]))
    assert np.mean(kept) <= 0.05


def test_a_lookup_is_unseen():
    data = with_exceptions(3000, 6, 4, 300, 0.5)
    usual = pd.DataFrame(data["truth"]).groupby(data["labels"]).transform("mean")
    result = cbmlab.audit(usual + 0.2 * data["scores"], data["truth"], data["labels"])
    assert set(result.concepts["verdict"]) == {"unseen"}
    assert result.concepts["seen"].tolist() == [False] * 6
    assert {found.code for found in reasons(result).values()} == {"follows_class"}


def test_doubt_about_the_class_is_not_sight(world):
    beliefs = np.exp(world.evidence) / np.exp(world.evidence).sum(axis=1, keepdims=True)
    audit = concepts_alone(scores=beliefs @ world.usual, truth=world.truth, labels=world.labels)
    concepts = audit.concepts
    would_pass = concepts[
        (concepts["within_class_low"] > 0.55) & (concepts["within_class_auc"] > 0.6)
    ]
    assert len(would_pass) >= 2
    assert not concepts["seen"].any()
    assert set(would_pass.index) & set(audit.concepts_with("may_mix_classes"))


def test_a_copy_of_another_concepts_score_is_not_seen():
    data, rng = simulate(1000, 3, signal=4), np.random.default_rng(1)
    data.truth[:, 2] = np.where(rng.random(1000) < 0.15, 1 - data.truth[:, 0], data.truth[:, 0])
    for score, verdict in (
        (data.scores[:, 0] + 0.2 * rng.normal(size=1000), "unseen"),
        (4 * data.truth[:, 2] + rng.normal(size=1000), "keep"),
    ):
        data.scores[:, 2] = score
        audit = concepts_alone(scores=data.scores, truth=data.truth, labels=data.labels)
        assert audit.concepts["verdict"].tolist() == ["keep", "keep", verdict]
        rivals = reasons(audit)["concept 2"].values.get("rivals")
        assert rivals == (None if verdict == "keep" else ["concept 0"])


def test_twenty_exceptions_suffice_for_an_honest_score():
    found = [verdicts(**with_exceptions(300, 20, 4, 20, 0.85, seed)) for seed in range(4)]
    assert pd.concat(found)["seen"].fillna(False).mean() >= 0.9
    assert set(found[0]["exceptions"]) == {20}


def test_one_lucky_flip_of_a_hard_score_proves_nothing():
    labels = np.arange(600) % 2
    truth = labels[:, None] * 1.0
    truth[0] = 1
    concepts = verdicts(scores=truth, truth=truth, labels=labels)
    assert concepts.iloc[0][["within_class_auc", "verdict"]].tolist() == [1, "unproven"]


def test_an_exception_among_the_train_rows_proves_nothing():
    labels = np.arange(400) % 2
    truth, split = labels[:, None] * 1.0, np.repeat(["train", "test"], 200)
    truth[0] = 1
    result = cbmlab.audit(truth + 0.01 * labels[::-1, None], truth, labels, split=split, **QUICK)
    (concept,) = result.concepts.itertuples()
    assert (concept.verdict, concept.exceptions, concept.decided_by_class) == ("unproven", 0, True)
    reason = reasons(result)[concept.Index]
    assert (reason.code, reason.values["classes"]) == ("no_exceptions", ["0"])


def test_the_labels_that_a_reason_asks_for_do_settle_it():
    settled = []
    for seed in range(6):
        data = with_exceptions(6000, 4, 2, 180, 0.8, seed)
        few = concepts_alone(**{name: values[:130] for name, values in data.items()})
        for concept, reason in reasons(few).items():
            if "rows" in reason.values:
                rows = 130 + reason.values["rows"]
                more = verdicts(**{name: values[:rows] for name, values in data.items()})
                settled.append(more.at[concept, "seen"] is not pd.NA)
    assert len(settled) >= 8
    assert np.mean(settled) >= 0.6


@pytest.mark.parametrize("names_subjects", [True, False])
def test_noise_from_eight_subjects_is_not_kept(names_subjects):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(8), 50)
    truth, scores = rng.integers(2, size=(8, 40))[subjects], rng.normal(size=(8, 40))[subjects]
    with pytest.warns(CbmlabWarning, match="only 8 subjects"):
        result = cbmlab.audit(
            scores, truth, subjects % 2, subjects=subjects if names_subjects else None, **QUICK
        )
    assert not {"keep", "leaky"} & set(result.concepts["verdict"])
    assert result.concepts["auc_low"].max() < 0.7
    assert result.concepts["exceptions"].max() <= 4
    assert ("repeated_scores" in findings(result)) != names_subjects


def test_saturated_and_hard_scores_are_not_taken_for_copies():
    data = simulate(600, 3, signal=6)
    for scores in (1.0 * (data.scores > 3), norm.cdf(2 * (data.scores - 3)).round(4)):
        result = cbmlab.audit(scores, data.truth, data.labels, **QUICK)
        assert "repeated_scores" not in findings(result)
        assert set(result.concepts["verdict"]) == {"keep"}


def test_an_auc_just_under_the_bar_is_inconclusive():
    truth = np.repeat([0.0, 1.0], 50)
    scores = np.where(truth == 1, 36.5, np.arange(100) % 50) + (np.arange(100) >= 77) * 1.0
    audit = concepts_alone(scores=scores[:, None], truth=truth[:, None], labels=np.arange(100) % 2)
    (concept,) = audit.concepts.itertuples()
    assert round(concept.auc, 2) == 0.75 > concept.auc
    assert reasons(audit)[concept.Index].code == "auc_inconclusive"
    assert concept.verdict == "unproven"


def test_without_labels_the_concepts_are_audited_but_none_is_kept(tmp_path):
    data = simulate(400)
    with pytest.warns(CbmlabWarning, match="no class labels"):
        alone = cbmlab.audit(data.scores, data.truth)
    whole = cbmlab.audit(*data.arrays).summary.loc["model"]
    assert alone.summary.loc["model"].dropna().index.tolist() == [
        "auc_c",
        "ap_c",
        "dis",
        "ois",
        "f1_c",
    ]
    assert alone.summary.loc["model", ["auc_c", "ois"]].tolist() == whole[["auc_c", "ois"]].tolist()
    assert set(alone.concepts["verdict"]) == {"unproven"}
    assert "class-only" not in alone.summary.index
    assert "needs the class labels" in alone.save(tmp_path).read_text()
    with pytest.raises(cbmlab.InputError, match="predictions cannot be judged without labels"):
        cbmlab.audit(data.scores, data.truth, predictions=data.labels)
