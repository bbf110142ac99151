"""Every kind of report can be sent as it is. All that is private here is named with 'secret'."""

import base64
import json
import re
import shutil
import warnings
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.cli.app import main
from cbmlab.paths import relative_argument, short_path, short_paths_in
from cbmlab.report.privacy import PrivateParts
from tests.marked_pictures import write_roaming

REPORTS = {
    "run": "run/report.html",
    "audit": "audit/report.html",
    "repair": "repair/report.html",
    "study": "study/report.html",
    "study's data": "study/datasets/data/report.html",
    "locality": "locality/report.html",
    "agreement": "my scores #1.report.html",
}
PLUGIN = """
import numpy as np
import cbmlab

class Ramp:
    name = "ramp"
    def score(self, images, prompts):
        return np.linspace(0, 1, len(images) * len(prompts)).reshape(len(images), -1)

ramp = Ramp()
absent = cbmlab.Metric("absent", lambda scores, truth: open(__file__ + ".absent"))
"""


def succeed(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert stop.value.code == 0


def plant(home):
    write_roaming(home, count=40)
    (home / "images").rename(home / "secret scans")
    for name in ("regions.csv", "data.csv"):
        rows = pd.read_csv(home / name)
        rows["image"] = rows["image"].str.replace("images", "secret scans")
        rows.to_csv(home / name, index=False)
    rows["subject"] = [f"O'Secret {row}" for row in range(len(rows))]
    rows.to_csv(home / "data.csv", index=False)
    for name, wing in (("secret-1.csv", "red"), ("secret-2.csv", "blue")):
        answers = rows[["image", "head", "wing"]].copy()
        answers.loc[0, "wing"] = wing
        answers.to_csv(home / name, index=False)
    truth = (rows["wing"] == "red").astype(int)
    scores = truth + np.random.default_rng(0).normal(size=len(rows))
    scores[3] = 1e9
    columns = {"id": rows["image"], "label": rows["label"], "score:a": scores, "true:a": truth}
    columns["subject"] = [f"O'Secret {row // 4}" for row in range(len(rows))]
    columns["fold"] = [f"secret {row // 4 % 2}" for row in range(len(rows))]
    pd.DataFrame(columns).to_csv(home / "scores.csv", index=False)
    own = pd.DataFrame(columns).drop(columns="fold").assign(split="test")
    own[1:].to_csv(home / "own.csv", index=False)
    (home / "plugin.py").write_text(PLUGIN)


@pytest.fixture(scope="module")
def work(tmp_path_factory, tiny_clip):
    """The current folder of each command, which names its files by absolute paths."""
    work = tmp_path_factory.mktemp("secret-work")
    home = tmp_path_factory.mktemp("Dr Secret's data")
    plant(home)
    clip = shutil.copytree(tiny_clip, home / "clip")
    data = [home / "data.csv", "--concepts", home / "concepts.csv"]
    regions = ["--regions", home / "regions.csv"]
    plugin = ["--plugin", home / "plugin.py"]
    (home / "study.toml").write_text(
        'methods = ["cbm", {name = "own", scores = "own.csv"}]\nmetrics = ["absent"]\n'
        'datasets = [{name = "data", path = "data.csv", concepts = "concepts.csv"}]\n'
        'options = {"similarity.model" = "clip", epochs = 1}'
    )
    with chdir(work), warnings.catch_warnings(action="ignore"), pytest.MonkeyPatch.context() as env:
        env.setenv("CBMLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        annotations = work / "my scores #1.csv"
        succeed("annotate", *data, *plugin, "--annotator", "ramp", "--out", annotations)
        run = ["run", *data, *regions, *plugin, "--model", clip, "--metric", "absent"]
        run += ["--method", "cbm", "--method", "labo", "--locality-budget", 60]
        succeed(*run, "--option", "epochs=1", "--out", work / "run")
        succeed("audit", home / "scores.csv", "--metric", "auc_c", "--out", work / "audit")
        labels = ["--labels", home / "secret-1.csv", "--labels", home / "secret-2.csv"]
        succeed("repair", *data, *labels, "--model", clip, "--out", work / "repair")
        locality = ["locality", work / "run/cbm/model", *data, *regions, "--budget", 60]
        succeed(*locality, "--out", work / "locality")
        cbmlab.study(home / "study.toml", work / "study", plugins=home / "plugin.py")
    return work


def with_figures(html):
    figures = re.findall(r"data:image/svg\+xml;base64,([\w+/=]+)", html)
    texts = [base64.b64decode(figure).decode() for figure in figures]
    return "".join([re.sub(r"base64,[\w+/=]+", "", html), *texts])


@pytest.mark.parametrize("kind", REPORTS)
def test_the_page_holds_nothing_private(work, kind):
    html = (work / REPORTS[kind]).read_text()
    assert "image/jpeg" not in html
    assert re.findall(r"(?i).{0,60}(?:secret|\d\.png).{0,60}", with_figures(html)) == []
    assert str(work.parent) not in html


@pytest.mark.parametrize("kind", REPORTS)
def test_the_file_beside_it_brings_them_back(work, kind, open_page, tmp_path):
    report = work / REPORTS[kind]
    script = report.with_suffix(".private.js")
    page = open_page(report)
    assert "secret scans" in page.inner_html("main")
    assert page.locator("img[src^='data:image/jpeg']").count() > 0 or kind == "study"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "Send this page without that file" in page.inner_text("#privacy")

    page = open_page(shutil.copy(report, tmp_path / report.name))
    assert f"They are in {script.name}" in page.inner_text("#privacy")
    assert page.locator("img:not(.figure)").count() == 0


def test_the_file_of_another_report_is_ignored(work, open_page, tmp_path):
    shutil.copy(work / "audit/report.html", tmp_path)
    shutil.copy(work / "run/report.private.js", tmp_path)
    page = open_page(tmp_path / "report.html")
    assert page.locator("img:not(.figure)").count() == 0
    assert "stand in 1 row ([withheld])" in page.inner_text("#cautions")


def test_a_caution_keeps_only_the_names_of_concepts_and_classes():
    message = "The model's 'red' fails for 'O'Brien', \"Jo's\" and scan-1.PNG."
    expected = "The model's 'red' fails for [withheld], [withheld] and [withheld]."
    assert PrivateParts(["red"]).without_names(message) == expected


def test_a_command_is_whole_beside_the_file(work, open_page, monkeypatch):
    monkeypatch.chdir(work)
    (finding,) = json.loads((work / "audit/summary.json").read_text())["findings"].values()
    commands = [step["command"] for step in finding["steps"] if step["command"]]
    assert any("'../Dr Secret" in command for command in commands)
    page = open_page(work / "audit/report.html")
    assert page.locator("#findings code").all_inner_texts() == commands


def test_records_hold_no_absolute_path(work):
    records = [json.loads(file.read_text()) for file in work.rglob("summary.json")]
    records += [json.loads(file.read_text())["provenance"] for file in work.rglob("model.json")]
    assert len(records) == 11
    assert re.findall(f".{{0,60}}{re.escape(str(work.parent))}", json.dumps(records)) == []


@pytest.mark.parametrize(
    ("given", "short"),
    [
        ("{here}/a b/data.csv", "a b/data.csv"),
        ("/home/Dr Jane/data.csv", "…/data.csv"),
        ("../../jane/data.csv", "…/data.csv"),
        ("C:\\Users\\jane\\data.csv", "…/data.csv"),
        ("\\\\server\\share\\jane\\data.csv", "…/data.csv"),
        *((text, text) for text in ("facebook/dinov2", "http://host/v1/", "/no_think", "1 / 2/3")),
    ],
)
def test_short_paths(tmp_path, monkeypatch, given, short):
    monkeypatch.chdir(tmp_path)
    given = given.format(here=tmp_path)
    assert short_path(given) == short
    assert (
        short_paths_in(f"On {given}, a yes/no ('{given}').") == f"On {short}, a yes/no ('{short}')."
    )


def test_a_commands_paths_start_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [f"{tmp_path}/shapes", f"join={tmp_path.parent}/a=b.csv", "lam=0.1", "a/b/c"]
    assert list(map(relative_argument, words)) == [
        "./shapes",
        "join=../a=b.csv",
        "lam=0.1",
        "a/b/c",
    ]
