import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import cbmlab
from benchmarks.calibration import honest_scores
from cbmlab.metrics.f1_c import concept_f1
from tests.simulated import simulate

QUICK = {"metrics": [], "references": False}


def test_it_is_the_definition_with_a_logistic_probe():
    data, rng = simulate(2000, leak=0.15), np.random.default_rng(5)
    probe = LogisticRegression().fit(data.scores[data.train], data.labels[data.train])
    scores, truth, labels = (array[~data.train] for array in data.arrays)
    named = np.column_stack(
        [
            np.where(t == 1, s[t == 1].mean(), s[t == 0].mean())
            for s, t in zip(scores.T, truth.T, strict=True)
        ]
    )
    shuffled = [named + rng.permutation(scores - named) for _ in range(30)]
    expected = np.mean([f1_score(labels, probe.predict(s), average="macro") for s in shuffled])
    found = cbmlab.audit(*data.arrays, split=data.split, **QUICK).summary.at["model", "named_f1"]
    assert found == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("shared", [0, 3])
def test_honest_scores_keep_their_f1_and_a_projection_of_the_class_does_not(shared):
    scores, truth, labels = honest_scores(1000, 5, shared, seed=0)
    rng = np.random.default_rng(1)
    blind = rng.normal(size=(5, 12))[labels] + 0.5 * rng.normal(size=truth.shape)
    honest, projected = (
        cbmlab.audit(s, truth, labels, **QUICK)._result.rows[0].results["named_f1"]
        for s in (scores, blind)
    )
    assert honest.value == pytest.approx(honest.details["unshuffled_f1"], abs=0.04)
    assert projected.value < projected.details["unshuffled_f1"] - 0.3


def test_concept_f1_needs_a_threshold_for_lone_concepts_only():
    truth = np.column_stack([np.eye(2)[[0, 0, 1, 1]], [0, 1, 0, 1]])
    scores, groups = np.array([[3, 1, -1], [1, 2, 1], [0, 1, -1], [0, 1, 1.0]]), ["g", "g", None]
    of_group = f1_score([0, 0, 1, 1], [0, 1, 1, 1], average="macro")
    assert concept_f1(scores, truth, groups, "logits").value == pytest.approx((of_group + 1) / 2)
    assert concept_f1(scores, truth, groups, "cosines").value == pytest.approx(of_group)
    assert "threshold" in concept_f1(scores, truth, [None] * 3, "cosines").note
