"""The local methods under folds and in studies."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import cbmlab
from cbmlab.annotators import crops
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.locating.training import fit_locator
from cbmlab.models.local import fitting

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def test_no_folds_locator_learns_from_the_marks_that_judge_it(
    roaming, tiny_clip, tiny_dinov2, tmp_path, monkeypatch
):
    offered = []

    def recording(encoder, marked):
        offered.append({image.digest() for image in marked.images})
        return fit_locator(encoder, marked)

    for module in (crops, fitting):
        monkeypatch.setattr(module, "fit_locator", recording)
    models = {"model": tiny_clip, "backbone": tiny_dinov2}
    audit = cbmlab.run(
        roaming, "local-vlm", tmp_path, folds=2, metrics=[], locality_budget=60, **models
    )
    digests = pd.Series([image.digest() for image in roaming.images])
    first, second = digests.groupby(pd.read_csv(tmp_path / "split.csv")["fold"]).agg(set)
    everything = first | second
    assert offered == [everything, second, second, first, first, everything]
    assert audit.summary.loc["local-vlm", "locality"] > 5
    paragraphs = json.loads((tmp_path / "summary.json").read_text())["paragraphs"]
    assert "locator that learned from the marks" in str(paragraphs)


def test_a_study_trains_local_models_anew_when_marks_change(
    roaming, tiny_clip, tiny_dinov2, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(Path(roaming.source).parent, tmp_path / "data"))
    Path("study.toml").write_text(
        'methods = ["local-cbm", "local-vlm"]\nmetrics = []\nlocality = false\n'
        f"options = {{backbone = '{tiny_dinov2}', crops.model = '{tiny_clip}'}}\n"
        '[[datasets]]\npath = "data.csv"\nconcepts = "concepts.csv"\nregions = "regions.csv"'
    )
    networks = set()
    encode = ImageEncoder._encode_images

    def recording(encoder, *arguments):
        networks.add(encoder.checkpoint.model_type)
        return encode(encoder, *arguments)

    monkeypatch.setattr(ImageEncoder, "_encode_images", recording)
    found = cbmlab.study("study.toml", "out")
    assert found.failures.empty
    assert found.results["f1_y"].min() > 0.9
    assert networks == {"clip"}  # the backbone runs for its patches, and not once more
    assert set(cbmlab.study("study.toml", "out", dry_run=True).jobs["status"]) == {"done"}

    pd.read_csv("regions.csv")[:60].to_csv("regions.csv", index=False)
    assert set(cbmlab.study("study.toml", "out", dry_run=True).jobs["status"]) == {"to do"}
