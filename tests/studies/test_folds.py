import json

import pandas as pd
import pytest

import cbmlab

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def test_each_fold_chooses_its_own_point_of_a_grid(write_study, tmp_path):
    top = 'folds = 2\nmetrics = []\nmethods = [{name = "cbm", epochs = 10, grid.lam = [0.001, 50]}]'
    file, out = write_study(top), tmp_path / "out"
    assert cbmlab.study(file, out).failures.empty
    (chosen,) = (path.parent for path in out.glob("jobs/*/scores.csv"))
    before = pd.read_csv(chosen / "scores.csv")
    assert before["fold"].tolist() == pd.read_csv(out / "splits/squares.csv")["fold"].tolist()
    assert "black-box" in (out / "tables/results.md").read_text()
    assert set(pd.read_csv(out / "tables/differences.csv")["against"]) == {"black-box"}

    (rival,) = (path for path in out.glob("jobs/*/validation-*") if path.parent != chosen)
    values = json.loads(rival.read_text())
    values["folds"]["2"] = 2.0
    rival.write_text(json.dumps(values))
    trained = {path: path.stat().st_mtime_ns for path in out.glob("jobs/*/training.json")}
    file.write_text(file.read_text() + 'positive = "warm"\nby = "bright"')
    assert "sensitivity" in cbmlab.study(file, out).results
    assert trained == {path: path.stat().st_mtime_ns for path in trained}
    chances = pd.read_csv(chosen / "scores.csv").groupby("fold")["prob:warm"]
    assert chances.get_group(1).tolist() == before.query("fold == 1")["prob:warm"].tolist()
    assert chances.get_group(2).nunique() == 1  # the rival's head has no weights left


def test_a_users_scores_must_come_from_the_studys_folds(write_study, tmp_path):
    file = write_study('folds = 2\nmetrics = []\nmethods = [{name = "mine", scores = "mine.csv"}]')
    file.write_text(file.read_text().replace("lr = 0.02", ""))
    cbmlab.study(file, out := tmp_path / "out")
    mine = pd.read_csv(out / "splits/squares.csv").drop(columns="split")
    mine = mine.rename(columns={"image": "id"}).assign(
        **{"score:colour: red": mine["label"] == "warm"}
    )
    mine = mine.astype({"score:colour: red": int})
    mine.assign(fold=3 - mine["fold"]).to_csv(tmp_path / "mine.csv", index=False)
    assert "differs from the study in the fold" in cbmlab.study(file, out).failures["error"].item()
    mine.to_csv(tmp_path / "mine.csv", index=False)
    assert cbmlab.study(file, out).results["auc_c"].item() == 1
