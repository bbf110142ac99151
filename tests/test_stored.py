"""Files as earlier versions saved them must open whole. Never regenerate these samples."""

import json
from pathlib import Path

import numpy as np
import pytest

import cbmlab
from cbmlab.data.annotations import read_annotations
from cbmlab.data.audit_files import read_score_table
from tests.simulated import simulate

STORED = Path(__file__).parent / "stored"
NAMES = ("red object", "pill shaped object", "blue wall")


def test_a_model_of_format_1_gives_the_scores_that_were_saved_with_it():
    model, saved = cbmlab.load_model(STORED / "model-1"), read_score_table(STORED / "scores-1.csv")
    scenes = cbmlab.load_dataset("shapes")
    scenes = scenes.take(np.isin(scenes.ids, saved.ids))
    assert (model.vocabulary.names, model.classes) == (NAMES, ("other", "red pill"))
    assert model.predict(scenes).tolist() == saved.predictions.tolist()
    np.testing.assert_allclose(model.concepts(scenes), saved.scores, atol=0.5)  # bfloat16's error


def test_annotations_of_format_1():
    annotations = read_annotations(STORED / "annotations-1.csv")
    assert (annotations.vocabulary.names, annotations.scale) == (NAMES, "probabilities")
    assert annotations.provenance["model"] == "google/owlvit-base-patch32"
    assert annotations.vocabulary.concepts[2].group == "wall colour"
    assert annotations.boxes[0, 1, 0] == pytest.approx(
        [0.002968, 25.379, 41.833, 98.298, 113.288], rel=1e-3
    )


def test_a_summary_keeps_the_keys_of_format_1(tmp_path):
    data = simulate(200, 2)
    cbmlab.audit(*data.arrays, probabilities=np.eye(3)[data.predictions]).save(tmp_path)
    old, new = (
        json.loads(p.read_text()) for p in (STORED / "summary-1.json", tmp_path / "summary.json")
    )
    assert old.keys() <= new.keys()
    assert all(
        then.keys() <= now.keys() for then, now in zip(old["rows"], new["rows"], strict=True)
    )
