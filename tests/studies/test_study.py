import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.errors import CbmlabWarning
from tests import official_files
from tests.scripted_server import completion, truthful

PAPER = Path(__file__).parents[2] / "studies" / "paper.toml"


def finished_steps(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("jobs/*/*.json")}


def test_a_study_agrees_with_run_and_writes_a_papers_tables(
    command, write_study, squares, tiny_clip, tmp_path, open_page
):
    file = write_study('seeds = [0, 1]\nmethods = ["cbm", {name = "a&b_1", method = "lf-cbm"}]')
    status, said, _ = command("study", file, "--out", out := tmp_path / "out")
    assert (status, "4 jobs: 4 done" in said) == (0, True)
    results = pd.read_csv(out / "results.csv", index_col=["dataset", "method", "seed"]).sort_index()
    alone = cbmlab.run(
        squares, "cbm", tmp_path / "run", model=tiny_clip, seed=1, options={"lr": 0.02}
    )
    expected = alone.summary.loc["cbm"]
    pd.testing.assert_series_equal(
        results.loc["squares", "cbm", 1][expected.index].astype(float),
        expected,
        check_names=False,
        atol=0.01,
    )
    summary = json.loads((out / "summary.json").read_text())["rows"][1]
    aucs = results.loc["squares", "a&b_1"]["auc_c"]
    assert (summary["auc_c"], summary["std"]["auc_c"]) == pytest.approx((aucs.mean(), aucs.std()))
    assert r"a\&b\_1 & " in (out / "tables/results.tex").read_text()
    assert (
        f"<ins>{aucs.mean():.2f} ± {aucs.std():.2f}</ins>"
        in (out / "tables/results.md").read_text()
    )

    page = open_page(out / "report.html")
    assert "not the split" in page.locator("#results").locator("../..").inner_text()
    assert page.locator("#annotators tbody tr").count() == 1
    assert page.locator("#differences .best").count() > 0
    for picture in ("Label F1 against each concept metric", "Leakage gap curves", "heat map"):
        assert page.get_by_alt_text(picture).first.is_visible()


def test_an_edited_study_redoes_only_what_changed(command, write_study, tmp_path):
    out, top = tmp_path / "out", 'metrics = ["leak"]\nmethods = ["cbm", "ph-cbm"]'
    cbmlab.study(write_study(top), out)
    before, results = finished_steps(out), (out / "results.csv").read_bytes()
    assert "2 jobs: 2 done" in command("study", write_study(top), "--out", out, "--dry-run")[1]

    moved = shutil.copytree(tmp_path / "squares", tmp_path / "elsewhere" / "squares").parent
    harmless = write_study(top, "similarity.label_aware = false\nchat.timeout = 5\ncbm.hidden = 0")
    cbmlab.study(shutil.copy(harmless, moved), out)
    assert (finished_steps(out), (out / "results.csv").read_bytes()) == (before, results)

    edited = write_study(
        top.replace('"cbm"', '{name = "renamed", method = "cbm"}'), "ph-cbm.lam = 0.01"
    )
    assert cbmlab.study(edited, out, dry_run=True).jobs["status"].tolist() == ["done", "to do"]
    cbmlab.study(edited, out)
    assert before.items() < finished_steps(out).items()

    trained = {path for path in finished_steps(out) if path.name == "training.json"}
    next(path for path in before if path.name.startswith("audit")).write_text("{cut")
    assert cbmlab.study(write_study(top), out).failures.empty
    cbmlab.study(write_study(top.replace("leak", "ois")), out)
    assert {path for path in finished_steps(out) if path.name == "training.json"} == trained

    table = pd.read_csv(tmp_path / "squares/data.csv")
    table.assign(bright=1 - table["bright"]).to_csv(tmp_path / "squares/data.csv", index=False)
    assert set(cbmlab.study(write_study(top), out, dry_run=True).jobs["status"]) == {"to do"}


def test_a_grid_is_chosen_without_the_test_rows(write_study, squares, tmp_path):
    file = write_study('metrics = []\nmethods = [{name = "cbm", grid.lam = [9, 0.001]}]')
    table = pd.read_csv(squares).assign(split=cbmlab.load_dataset(squares).split)
    # On these test rows the empty head, which always says "cool", would win.
    table.loc[table["split"] == "test", "label"] = "cool"
    table.to_csv(squares, index=False)
    result = cbmlab.study(file, tmp_path / "out")
    assert result.results["settings"].tolist() == ["lam=0.001"]
    assert result.results["f1_y"][0] < 0.6
    assert len(list(tmp_path.glob("out/jobs/*/scores.csv"))) == 1
    assert pd.read_csv(tmp_path / "out/tables/grids.csv")["validation"].tolist() == [0.4, 1]


def test_a_users_tables_join_and_wrong_ones_fail_alone(
    command, write_study, squares, tmp_path, open_page
):
    top = "seeds = [0, 1, 2, 3]\nmetrics = []\n"
    file = write_study(top + 'methods = [{name = "mine", scores = "runs/{dataset}/{seed}.csv"}]')
    file.write_text(file.read_text().replace("lr = 0.02", ""))
    status, _, err = command("study", file, "--out", out := tmp_path / "out")
    assert (status, "splits" in err) == (1, True)

    rows = pd.read_csv(out / "splits/squares.csv").rename(columns={"image": "id"})
    rows = rows.assign(prediction=rows["label"], **{"score:Bright": pd.read_csv(squares)["bright"]})
    (runs := tmp_path / "runs/squares").mkdir(parents=True)
    tables = [rows[::-1], rows[1:], rows.assign(split=np.roll(rows["split"], 1))]
    for seed, table in enumerate(tables):
        table.to_csv(runs / f"{seed}.csv", index=False)
    assert command("study", file, "--out", out)[0] == 1
    results = pd.read_csv(out / "results.csv")
    assert results.loc[0, ["f1_y", "auc_c"]].tolist() == [1, 1]
    assert results["auc_c"][1:].isna().all()
    failures = open_page(out / "report.html").locator("#failures").inner_text()
    for cause in ("lacks 1 id", "differs from the study in the split", "3.csv does not exist"):
        assert cause in failures


def test_one_failed_method_stops_no_other_on_a_callers_executor(write_study, tmp_path, tasks):
    methods = (
        '[{name = "cbm", lr = 1e38}, {name = "naive", backbone = "squares"}, "ph-cbm", "lf-cbm"]'
    )
    file = write_study(f"metrics = []\nmethods = {methods}", 'naive.annotator = "similarity"')
    with ThreadPoolExecutor(1) as pool:
        with pytest.warns(CbmlabWarning, match="2 jobs failed"):
            result = cbmlab.study(file, tmp_path / "out", executor=pool)
        assert pool.submit(int).result() == 0
    assert result.jobs["status"].tolist() == ["failed", "failed", "done", "done"]
    assert "not a transformers model" in result.failures["error"][1]
    assert [task for task, _ in tasks].count("Encoding images") == 4  # each shard once, for all


def test_the_papers_study_passes_a_dry_run_without_data_or_models(command, tmp_path):
    file = shutil.copy(PAPER, tmp_path)
    status, said, err = command("study", file, "--out", tmp_path / "out", "--dry-run")
    assert (status, "75 jobs: 75 to do" in said, "vision.caltech.edu" in err) == (0, True, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore")
def test_the_papers_study_runs_through_on_stand_ins(tmp_path, hub, server):
    hub.add_openai_clip("openai/clip-vit-base-patch16")
    hub.add_grounding_dino("IDEA-Research/grounding-dino-base")
    (data := tmp_path / "data").mkdir()
    official_files.write_shapes3d(data / "3dshapes.h5", count=30)
    official_files.write_celeba(data / "celeba", sizes=(12, 6, 10))
    official_files.write_cub(data)
    server.script = lambda request: (
        truthful(request)
        if "picture red" in request.question
        else completion("Yes" if sum(request.image.getpixel((1, 1))) % 2 else "No")
    )
    text = PAPER.read_text()
    for real, stand_in in {
        "unfreeze = 5": "unfreeze = 5\nimage_size = 32",
        "pretrain = 30, augment": "pretrain = 30, image_size = 32, augment",
        "http://localhost:11434/v1": server.url,
        "[0, 1, 2, 3, 4]": "[0]",
        "epochs = 20": "epochs = 2",
        "threshold = 0.15": "",  # the stand-in detector has another scale
        "pretrain = 30": "pretrain = 1",
        '.h5"': '.h5"\nconcepts = ["shape"]',
        'celeba"': 'celeba"\nconcepts = ["Bald", "Young"]',
        '2011"': '2011"\nconcepts = ["dagger beak", "hooked seabird beak"]',
    }.items():
        assert real in text
        text = text.replace(real, str(stand_in))
    (file := tmp_path / "studies/paper.toml").parent.mkdir()
    file.write_text(text)
    result = cbmlab.study(file, tmp_path / "out")
    assert result.failures["error"].tolist() == []
    assert result.results[["f1_y", "auc_c"]].count().tolist() == [15, 15]
    assert len(pd.read_csv(tmp_path / "out/tables/annotators.csv")) == 9
