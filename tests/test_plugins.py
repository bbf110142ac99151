"""Other people's methods, metrics and annotators go wherever a name goes."""

import json
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab import plugins
from tests.simulated import simulate

PLUGIN = Path(__file__).parents[1] / "examples/plugin.py"
STUDY = """
seeds = [20, 10]
metrics = ["default", "brier"]
select = "brier"
methods = [{{name = "cem", epochs = 15, lr = 0.02, grid.embedding_size = [2, 4]}}]
options.backbone = '{clip}'
datasets = [{{path = "squares/data.csv"}}]
"""
ANNOTATOR = """
import numpy as np

class Redness:
    name = "redness"

    def score(self, images, prompts):
        return [[np.asarray(image)[..., 0].mean() / 50 - 3] * len(prompts) for image in images]

redness = Redness()
"""
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture
def study_file(squares, tiny_clip, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.format(clip=tiny_clip))
    return tmp_path / "study.toml"


def test_the_example_is_short_and_uses_public_names_alone():
    text = PLUGIN.read_text()
    assert len(text.splitlines()) < 100
    assert "from cbmlab" not in text
    assert set(re.findall(r"cbmlab\.(\w+)", text)) <= set(cbmlab.__all__)


def test_a_study_gives_it_every_column_here_and_on_dask(command, study_file, tmp_path):
    distributed = pytest.importorskip("distributed")
    assert command("study", study_file, "--plugin", PLUGIN, "--out", tmp_path / "here")[0] == 0
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        flags = ["--plugin", PLUGIN, "--scheduler", cluster.scheduler_address]
        status, _, err = command("study", study_file, *flags, "--out", tmp_path / "dask")
    assert status == 0, err
    here, there = (pd.read_csv(tmp_path / name / "results.csv") for name in ("here", "dask"))
    pd.testing.assert_frame_equal(here, there)
    applying = ["f1_y", "auc_c", "leak", "dis", "ois", "named_f1", "f1_c", "auc_y", "brier"]
    assert here[applying].notna().all(axis=None)
    assert here["auc_c"].min() > 0.8
    home = tmp_path / "dask/datasets/squares"
    assert set(pd.read_csv(home / "interventions.csv")["model"]) == {"cem"}
    assert pd.read_csv(home / "concepts.csv")["seed"].unique().tolist() == [20, 10]


def test_a_study_file_alone_runs_no_code_and_an_edited_plugin_is_trained_again(
    study_file, tmp_path
):
    with pytest.raises(cbmlab.InputError, match="Unknown metric 'brier'"):
        cbmlab.study(study_file, tmp_path / "out", dry_run=True)
    study_file.write_text(
        study_file.read_text().replace("[20, 10]", "[0]").replace("[2, 4]", "[2]")
    )
    copy = Path(shutil.copy(PLUGIN, tmp_path))
    cbmlab.study(study_file, tmp_path / "out", plugins=copy)

    def status():
        found = cbmlab.study(study_file, tmp_path / "out", plugins=copy, dry_run=True)
        return found.jobs["status"].tolist()

    assert status() == ["done"]
    copy.write_text(copy.read_text().replace("LeakyReLU", "ReLU"))
    assert status() == ["to do"]


def test_as_objects_a_network_is_saved_loaded_corrected_and_explained(
    command, squares, tiny_clip, tmp_path
):
    made, data = runpy.run_path(str(PLUGIN)), cbmlab.load_dataset(squares)
    settings = {"backbone": tiny_clip, "options": {"epochs": 15, "lr": 0.02}}
    result = cbmlab.run(data, made["CEM"], tmp_path, metrics=[made["BRIER"]], **settings)
    saved = pd.read_csv(tmp_path / "cem/scores.csv")
    scores, test = saved.filter(like="score:").to_numpy(), data.split == "test"
    assert result.summary.at["cem", "brier"] == pytest.approx(
        np.mean((scores - data.truth)[test] ** 2)
    )

    with pytest.raises(cbmlab.InputError, match="needs the plugin that defines its method, 'cem'"):
        cbmlab.load_model(tmp_path / "cem/model")
    model = cbmlab.load_model(tmp_path / "cem/model", plugins=made["CEM"])
    np.testing.assert_allclose(model.concepts(data), scores, atol=1e-6)
    name = model.vocabulary.names[0]
    assert not np.allclose(*(model.predict_proba(data, {name: value}) for value in (0, 1)))
    why = model.explain(data.images[0])
    assert why.contributions.sum() + why.bias + why.residual == pytest.approx(why.logit, abs=1e-4)
    image = squares.parent / data.ids[0]
    status, out, _ = command("predict", tmp_path / "cem/model", image, "--json", "--plugin", PLUGIN)
    assert (status, json.loads(out)[0]["label"]) == (0, why.label)
    assert "embedding_size" in command("options", "cem", "--plugin", PLUGIN)[1]
    with pytest.raises(cbmlab.InputError, match="scores run from .* the right scale="):
        cbmlab.train(data, replace(made["CEM"], scale="hard"), backbone=tiny_clip, epochs=1)
    with pytest.raises(cbmlab.InputError, match="takes no bottleneck"):
        cbmlab.train(data, made["CEM"], bottleneck="hard")


def test_an_annotator_by_plugin_or_as_an_object(command, squares, tiny_clip, tmp_path):
    (file := tmp_path / "mine.py").write_text(ANNOTATOR)
    flags = ["--annotator", "redness", "--plugin", file, "--out", tmp_path / "red.csv"]
    assert command("annotate", squares, *flags)[0] == 0
    data, own = cbmlab.load_dataset(squares), runpy.run_path(str(file))["redness"]
    models = [
        cbmlab.train(data, "naive", backbone=tiny_clip, epochs=3, **given)
        for given in (
            {"annotations": tmp_path / "red.csv"},
            {"annotator": "redness", "plugins": file},
            {"annotator": own},
        )
    ]
    assert all(model.concepts(data).equals(models[0].concepts(data)) for model in models)

    (tmp_path / "study.toml").write_text(
        "methods = [{name = 'naive', annotator = 'redness', epochs = 3}]\n"
        f"options.backbone = '{tiny_clip}'\n"
        "metrics = []\ngrid.redness.templates = ['a {concept}', '{concept}']\n"
        "datasets = [{path = 'squares/data.csv'}]"
    )
    jobs = cbmlab.study(tmp_path / "study.toml", tmp_path / "study", plugins=file).jobs
    assert jobs["status"].tolist() == ["done", "done"]


def test_unasked_concepts_rank_under_every_negative_logit(squares):
    class Doubter:
        def score(self, images, prompts):
            return np.full((len(images), len(prompts)), -4.0)

    data = cbmlab.load_dataset(squares)
    lists = {label: [data.vocabulary.names[0]] for label in data.classes}
    scores = cbmlab.annotate(data, Doubter(), label_aware=True, class_concepts=lists).scores
    assert scores[:, 1:].max() < scores[:, 0].min() == -4


def test_a_metric_may_ask_for_predictions_and_the_head():
    data = simulate(200, 3)

    def faithful(scores, truth, predictions, head, classes):
        return np.mean(np.array(classes)[head(scores).argmax(axis=1)] == predictions)

    given = {"names": ["c", "a", "b"], "head": lambda scores: scores * [1, 2, 3]}
    summary = cbmlab.audit(*data.arrays, metrics=faithful, **given).summary
    assert summary["faithful"].dropna().to_dict() == {"model": 1}


def test_an_installed_package_needs_no_flag(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(
        "import cbmlab\nWIDTH = cbmlab.Metric('width', lambda scores, truth: scores.shape[1])"
    )
    (about := tmp_path / "theirs-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: theirs\nVersion: 1")
    (about / "entry_points.txt").write_text("[cbmlab.plugins]\ntheirs = theirs\nbroken = absent")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_installed", plugins._installed.__wrapped__)
    with pytest.warns(UserWarning, match="installed plugin 'broken' failed"):
        result = cbmlab.audit(*simulate(60, 2).arrays, metrics="width", references=False)
    assert result.summary.at["model", "width"] == 2


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (None, "does not exist"),
        ("import cbmlab\nM = cbmlab.Method('mine', lambda *_: None, network=int)", "returned None"),
        ("1 / 0", "failed: ZeroDivisionError"),
        ("import cbmlab\nM = cbmlab.Method('cbm', print)", "'cbm', which is taken"),
        (
            "import cbmlab\nM = cbmlab.Method('mine', lambda *_: 0)",
            "its module's class as network=",
        ),
    ],
)
def test_a_faulty_plugin_names_its_cause(code, cause, command, squares, tiny_clip, tmp_path):
    if code is not None:
        (tmp_path / "mine.py").write_text(code)
    flags = ["--method", "mine", "--plugin", tmp_path / "mine.py", "--backbone", tiny_clip]
    status, _, err = command("run", squares, *flags, "--out", tmp_path / "out")
    assert (status, cause in err) == (2, True), err
