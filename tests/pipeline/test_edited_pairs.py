import numpy as np
import pandas as pd
import pytest

import cbmlab
from benchmarks import edited_pairs as made
from cbmlab.auditing.evaluate import evaluate
from cbmlab.readers.scores.audit_files import read_score_table

pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
QUICK = {"methods": ["cbm"], "metrics": []}


@pytest.mark.parametrize("folds", [None, 2])
def test_a_run_tests_the_pairs_and_its_scores_give_the_same_again(tmp_path, folds):
    rng = np.random.default_rng(0)
    pairs = made.weighted_sum(160, rng, (1, 1, 1), classes=2)
    table = pairs.truth.assign(label=pairs.labels, edit_of=pairs.edit_of)
    features = np.hstack([made.honest(pairs, rng, 0.1), rng.normal(size=(len(table), 3))])
    cbmlab.run(table, features=features, folds=folds, out=tmp_path, **QUICK)
    found = pd.read_csv(tmp_path / "concepts.csv")
    assert set(found["edit_test"]) == {"passed"}
    (scores,) = tmp_path.rglob("scores.csv")
    again = evaluate(read_score_table(scores), [], False, 0).concepts
    assert again["follows"].tolist() == pytest.approx(found["follows"].tolist(), abs=1e-4)


def test_the_locality_tests_swaps_stand_beside_the_pairs(tmp_path, tiny_clip):
    options = {"limit": 100, "backbone": tiny_clip, "locality_budget": 30}
    cbmlab.run("shapes-pairs", out=tmp_path, **options, **QUICK)
    found = pd.read_csv(tmp_path / "concepts.csv")
    assert {"follows", "spills", "locality", "locality_follows"} <= set(found)
    assert found["edits"].sum() > 50
