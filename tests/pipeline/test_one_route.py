"""`train`, `run` and `study` are one route."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.errors import CbmlabWarning
from tests import tiny_models

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def saved_scores(folder):
    return pd.read_csv(folder / "scores.csv").filter(like="score:").to_numpy()


@pytest.mark.parametrize(
    ("method", "backbone"),
    [
        ("cbm", "resnet"),  # the truth
        ("labo", "clip"),  # similarities, from the backbone itself
        ("labo", "resnet"),  # ... and from another model
        ("vlg-cbm", "resnet"),  # a detector
        ("naive", "clip"),  # a chat model
        ("dn-cbm", "clip"),  # images alone
        ("dn-cbm", "resnet"),
    ],
)
def test_they_give_the_same_scores(
    method, backbone, squares, tiny_clip, tiny_resnet, server, tmp_path
):
    backbone = {"clip": tiny_clip, "resnet": tiny_resnet}[backbone]
    options = {f"{method}.epochs": 8}
    if method == "vlg-cbm":
        options["detector.model"] = str(tiny_models.save_owl(tmp_path / "owl", 1))
    elif method == "naive":
        options |= {"chat.base_url": server.url, "chat.model": "m", "chat.checks": False}
    elif method != "cbm" and backbone == tiny_resnet:
        options["similarity.model"] = tiny_clip
    data = cbmlab.load_dataset(squares)
    trained = cbmlab.train(data, method, backbone=backbone, seed=3, **options)
    assert trained.backbone["model"] == backbone

    cbmlab.run(
        data, method, tmp_path / "run", backbone=backbone, seed=3, options=options, metrics=[]
    )
    lines = [f"{key} = {json.dumps(value)}" for key, value in options.items()]
    (tmp_path / "study.toml").write_text(
        f'seeds = [3]\nmetrics = []\nmethods = ["{method}"]\ndatasets = [{{path = "{squares}"}}]\n'
        + "\n".join(["[options]", f'backbone = "{backbone}"', *lines])
    )
    (job,) = cbmlab.study(tmp_path / "study.toml", tmp_path / "study").results["job"]
    for folder in (tmp_path / "run" / method, tmp_path / "study/jobs" / job):
        np.testing.assert_allclose(saved_scores(folder), trained.concepts(data), atol=1e-4)


def test_a_flag_that_changes_nothing_is_named(squares, tiny_clip, tiny_resnet, tmp_path):
    data, quick = cbmlab.load_dataset(squares), {"options": {"epochs": 2}, "metrics": []}
    with pytest.warns(
        CbmlabWarning, match="annotator of 'similarity.model', so that has no effect"
    ):
        cbmlab.run(data, "cbm", tmp_path, backbone=tiny_resnet, model=tiny_clip, **quick)
    with pytest.warns(CbmlabWarning, match="annotations are not learned from"):
        cbmlab.train(data, "cbm", annotations=cbmlab.annotate(data, model=tiny_clip), epochs=2)


def test_provenance_steers_nothing(squares, tiny_clip):
    data = cbmlab.load_dataset(squares)
    annotations = cbmlab.annotate(data, model=tiny_clip)
    first, second = (
        cbmlab.train(data, "ph-cbm", annotations=given)
        for given in (annotations, replace(annotations, provenance={}))
    )
    assert first.concepts(data).equals(second.concepts(data))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda saved: saved["classes"].pop(), "names 1 class, and the weights are for 2"),
        (lambda saved: saved["concepts"].pop(0), "names 2 concepts, and the weights are for 3"),
        (lambda saved: saved.update(classes=["a", "a"]), "names a class twice"),
        (lambda saved: saved["extractor"].update(ending="tanh"), "damaged"),
        (lambda saved: saved["extractor"].update(layers=0), "damaged"),
        (lambda saved: saved["provenance"].clear(), "damaged"),
    ],
)
def test_an_edited_description_of_a_model_is_refused(edit, cause, tmp_path, request):
    folder = shutil.copytree(
        request.config.rootpath / "tests/stored/models-1/plain/model", tmp_path / "m"
    )
    saved = json.loads((folder / "model.json").read_text())
    edit(saved)
    (folder / "model.json").write_text(json.dumps(saved))
    with pytest.raises(cbmlab.InputError, match=cause):
        cbmlab.load_model(folder)
