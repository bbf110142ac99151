"""A score that reads something which goes with its concept is not seen, and an honest one is."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import cbmlab
from benchmarks import blind_models, calibration
from cbmlab.data.kinds import YES_NO
from cbmlab.metrics.concept_tests import seen
from tests.findings import reasons

QUICK = {"metrics": [], "references": False}
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture(scope="module")
def world():
    return blind_models.lookalike_world(n=1500)


def mix_of_classes(world, rng):
    beliefs = softmax(world.evidence, axis=1)
    return beliefs @ world.usual + 0.02 * rng.normal(size=world.truth.shape), beliefs


@pytest.mark.parametrize("given", ["none", "its own", "its head's", "another model's"])
def test_a_blind_mix_of_more_classes_than_concepts_is_not_seen(given, world):
    scores, beliefs = mix_of_classes(world, np.random.default_rng(0))
    probabilities = {
        "none": None,
        "its own": beliefs,
        "its head's": softmax(5 * (scores - 0.5) @ (world.usual - 0.5).T, axis=1),
        "another model's": softmax(5 * np.eye(20)[world.labels], axis=1),
    }[given]
    found = cbmlab.audit(scores, world.truth, world.labels, probabilities=probabilities, **QUICK)
    assert (found.concepts["within_class_auc"] > 0.7).all()
    assert set(found.concepts["verdict"]) == {"unproven"}


def test_class_probabilities_let_a_score_that_sees_pass_though_it_mixes_classes_too():
    audit = calibration.with_doubt(1000, np.random.default_rng(0))
    assert calibration.verdicts(**audit)["seen"].sum() >= 10
    assert calibration.verdicts(**audit | {"probabilities": None})["seen"].sum() == 0


def test_a_test_that_was_not_run_eases_no_other(monkeypatch, world):
    adjusted = []
    adjust = seen.false_discovery_control
    monkeypatch.setattr(seen, "false_discovery_control", lambda p: adjusted.extend(p) or adjust(p))
    scores, _ = mix_of_classes(world, np.random.default_rng(0))
    sight = seen.judge_sight(
        scores, world.truth, world.labels, None, np.ones(12, dtype=bool), kinds=[YES_NO] * 12
    )
    assert (adjusted, len(sight.rivals)) == ([], 12)


def clinic(n=1000):
    rng = np.random.default_rng(0)
    site, scanner = rng.integers(2, size=(2, n))
    return rng, rng.integers(2, size=n), pd.DataFrame({"site": site, "scanner": scanner})


@pytest.mark.parametrize("reads", ["site", "site and scanner", "site, in folds"])
def test_a_score_that_reads_only_a_subgroup_is_unseen(reads):
    rng, labels, by = clinic()
    cause = (by["site"] ^ by["scanner"] if "scanner" in reads else by["site"]).to_numpy()
    truth = 1.0 * (rng.random(1000) < np.where(cause, 0.85, 0.15))
    scores = np.c_[3 * cause, 3 * truth] + 0.3 * rng.normal(size=(1000, 2))
    folds = np.arange(1000) % 5 if "folds" in reads else None
    found = cbmlab.audit(scores, np.c_[truth, truth], labels, by=by, folds=folds, **QUICK)
    assert found.concepts["verdict"].tolist() == ["unseen", "keep"]
    assert "site" in reasons(found)["concept 0"].values["rivals"]


@pytest.mark.parametrize("reads", ["another", "another's opposite", "two others"])
def test_a_score_that_reads_only_other_concepts_is_unseen(reads):
    rng, labels, _ = clinic(3000)
    own = rng.integers(2, size=3000)
    first, second = (own ^ (rng.random(3000) < 0.1) for _ in range(2))
    read = first + second if reads == "two others" else 2 * first
    if "opposite" in reads:
        first = 1 - first
    truth = pd.DataFrame({"own": own, "first": first, "second": second})
    scores = 2 * truth.assign(own=read / 2) + 0.7 * rng.normal(size=(3000, 3))
    found = cbmlab.audit(scores, truth, labels, **QUICK)
    assert found.concepts["verdict"].tolist() == ["unseen", "keep", "keep"]
    assert "first" in reasons(found)["own"].values["rivals"]


def test_the_next_audit_that_is_offered_keeps_the_subgroups():
    rng, labels, by = clinic()
    truth = rng.integers(2, size=(1000, 1))
    found = cbmlab.audit(3 * truth + rng.normal(size=(1000, 1)), truth, labels, by=by, **QUICK)
    assert "by=by)" in found.describe()


def test_concepts_that_hardly_ever_differ_are_not_told_apart():
    rng, labels, _ = clinic(400)
    own = rng.integers(2, size=400)
    truth = np.c_[own, own ^ (np.arange(400) < 2)]
    found = cbmlab.audit(3 * truth + rng.normal(size=(400, 2)), truth, labels, **QUICK).concepts
    assert set(found["verdict"]) == {"unproven"}


@pytest.mark.parametrize(
    "honest",
    [
        calibration.with_sites,
        calibration.in_pairs,
        calibration.as_alternatives,
        calibration.of_many_classes,
    ],
)
def test_honest_scores_are_still_seen(honest):
    concepts = calibration.verdicts(**honest(1000, np.random.default_rng(0)))
    assert concepts["seen"].sum() >= 0.9 * len(concepts)
