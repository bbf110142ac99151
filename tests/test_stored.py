"""Files as earlier versions saved them must open whole. Never regenerate these samples."""

import json
import shutil
from dataclasses import is_dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.auditing.locality.result import check_locality_folder
from cbmlab.auditing.locality.stored import locality_from_json
from cbmlab.auditing.result import Audit, AuditResult
from cbmlab.auditing.stored import audit_from_json
from cbmlab.cache import VectorCache
from cbmlab.encoders.hardware import as_compute
from cbmlab.folders import locked, new_result
from cbmlab.models.concept_model import learned_from
from cbmlab.pipeline.split_record import LastingSplitRecord
from cbmlab.readers.concepts.concept_lists import read_concept_list
from cbmlab.readers.scores.annotations import read_annotations
from cbmlab.readers.scores.audit_files import read_score_table
from cbmlab.repairing.rounds import read_record
from cbmlab.storage import finish_interrupted
from cbmlab.studies.config import read_study_file
from cbmlab.studies.jobs import stored
from tests.deep_pictures import write_odd_images, write_scans
from tests.simulated import simulate

STORED = Path(__file__).parent / "stored"
NAMES = ("red object", "pill shaped object", "blue wall")


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setenv("CBMLAB_PRECISION", "float32")


def assert_same_scores(found, saved):
    np.testing.assert_allclose(found, saved.scores, atol=1e-4 * np.ptp(saved.scores))


def scenes():
    return cbmlab.load_dataset("shapes", concepts=NAMES)


@pytest.mark.parametrize("kind", ["plain", "repaired", "tuned"])
def test_a_model_of_format_1_gives_the_scores_that_were_saved_with_it(kind):
    model = cbmlab.load_model(STORED / f"models-1/{kind}/model")
    saved = read_score_table(STORED / f"models-1/{kind}/scores.csv")
    shown = scenes().take(np.isin(scenes().ids, saved.ids))
    assert (model.vocabulary.names, model.classes) == (NAMES, ("other", "red pill"))
    assert model.predict(shown).tolist() == saved.predictions.tolist()
    assert_same_scores(model.concepts(shown), saved)
    present, absent = (model.concepts(shown, {"blue wall": v})["blue wall"] for v in (1, 0))
    assert (present > absent).all()


def test_a_network_of_format_2_gives_the_scores_that_were_saved_with_it():
    plugin = STORED.parents[1] / "examples/plugin.py"
    model = cbmlab.load_model(STORED / "models-2/network/model", plugins=plugin)
    saved = read_score_table(STORED / "models-2/network/scores.csv")
    shown = scenes().take(np.isin(scenes().ids, saved.ids))
    assert_same_scores(model.concepts(shown), saved)
    assert model.predict(shown).tolist() == saved.predictions.tolist()


def test_a_model_of_format_3_keeps_its_threshold_verdicts_and_presence():
    model = cbmlab.load_model(STORED / "models-3/clinical/model")
    saved = pd.read_csv(STORED / "models-3/clinical/predictions.csv", index_col=0)
    found = model.predict_table(scenes().take(np.isin(scenes().ids, saved.index)))
    assert found["prediction"].tolist() == saved["prediction"].tolist()
    chances = saved.filter(regex="^(prob|present):")
    np.testing.assert_allclose(found[chances.columns], chances, atol=0.03)  # saved in bfloat16
    assert (model.positive, set(model.verdicts)) == ("red pill", set(NAMES))
    assert model.threshold == pytest.approx(saved["threshold"].iloc[0])


def test_a_model_of_format_3_predicts_from_features():
    home = STORED / "models-3/features"
    found = cbmlab.load_model(home / "model").predict_table(np.load(home / "features.npy"))
    pd.testing.assert_frame_equal(
        found, pd.read_csv(home / "predictions.csv"), atol=1e-4, check_dtype=False
    )


def test_a_local_model_of_format_4_reads_at_its_regions():
    model = cbmlab.load_model(STORED / "models-4/local/model")
    saved = read_score_table(STORED / "models-4/local/scores.csv")
    shown = scenes().take(np.isin(scenes().ids, saved.ids))
    assert_same_scores(model.concepts(shown), saved)
    assert {"wall", "object"} <= set(model.pointing.index)


def test_a_repaired_model_of_format_5_reads_its_parts_and_regions():
    model = cbmlab.load_model(STORED / "models-5/parts/model")
    saved = read_score_table(STORED / "models-5/parts/scores.csv")
    shown = scenes().take(np.isin(scenes().ids, saved.ids))
    assert_same_scores(model.concepts(shown), saved)
    assert set(model.locate(shown.images[:1])["region"]) == {"floor", "wall", "object"}


@pytest.mark.parametrize("formats", [(3, 6), (6, 3)])
def test_models_read_odd_images_as_their_formats_did_and_share_a_cache(tmp_path, formats):
    """Their backbone's preprocessor crops, and it has no class token."""
    write_odd_images(tmp_path)
    for version in formats:
        home = STORED / f"models-{version}/deep"
        saved = pd.read_csv(home / "scores.csv", index_col="image")
        cbmlab.load_model(home / "model").save(tmp_path / str(version))
        for folder in (home / "model", tmp_path / str(version)):
            found = cbmlab.load_model(folder).concepts([tmp_path / name for name in saved.index])
            np.testing.assert_allclose(found, saved, atol=0.01)


def test_a_model_of_format_3_knows_its_deep_images_and_its_backbone(tmp_path):
    folder = shutil.copytree(STORED / "models-3/deep/model", tmp_path / "model")
    data = cbmlab.load_dataset(write_scans(tmp_path, lambda units: (units + 1024).astype("uint16")))
    model = cbmlab.load_model(folder)
    assert model.window == (0, 4095)
    assert learned_from(model, data.images).tolist() == (data.split != "test").tolist()
    (settings,) = folder.glob("backbone-*/preprocessor_config.json")
    settings.write_text(settings.read_text().replace("18", "20"))
    with pytest.raises(cbmlab.InputError, match="aren't those that this model was trained on"):
        cbmlab.load_model(folder).predict(data)


def flattened(value, path=""):
    """Every number and setting of a model's parts, by its path."""
    if is_dataclass(value):
        value = {"type": type(value).__name__} | vars(value)
        value.pop("module", None)
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {
        k: v for key, item in value.items() for k, v in flattened(item, f"{path}.{key}").items()
    }


@pytest.mark.parametrize("sample", sorted(path.name for path in (STORED / "models-7").iterdir()))
def test_a_model_of_format_7_is_the_earlier_model_that_it_was_saved_from(sample):
    version, name = sample.split("-")
    plugin = STORED.parents[1] / "examples/plugin.py"
    earlier = cbmlab.load_model(STORED / f"models-{version}/{name}/model", plugins=plugin)
    model = cbmlab.load_model(STORED / "models-7" / sample, plugins=plugin)
    np.testing.assert_equal(flattened(model._cbm), flattened(earlier._cbm))
    for field in ("vocabulary", "classes", "scale", "backbone", "verdicts"):
        assert getattr(model, field) == getattr(earlier, field)


@pytest.mark.parametrize("kind", ["tuned", "blended"])
def test_a_tuned_model_of_format_8_reads_and_takes_corrections_as_it_did(kind):
    model = cbmlab.load_model(STORED / f"models-8/{kind}/model")
    saved = pd.read_csv(STORED / f"models-8/{kind}/predictions.csv", index_col=0)
    found = model.predict_table(
        scenes().take(np.isin(scenes().ids, saved.index)), {"red object": 1}
    )
    pd.testing.assert_frame_equal(found, saved, atol=1e-4, check_dtype=False)


def test_a_graded_model_of_format_9_reads_and_predicts_as_it_did():
    home = STORED / "models-9/graded"
    model, given = cbmlab.load_model(home / "model"), (np.load(home / "features.npy"), {"size": 22})
    found = model.concepts(*given).assign(prediction=model.predict(*given))
    np.testing.assert_allclose(found, pd.read_csv(home / "predictions.csv"), atol=1e-9)


def test_a_model_of_texts_of_format_9_reads_and_takes_corrections_as_it_did():
    saved = pd.read_csv(STORED / "models-9/texts/predictions.csv", index_col=0)
    model = cbmlab.load_model(STORED / "models-9/texts/model", device=as_compute("cpu", "float32"))
    found = model.predict_table(saved.index, {"loud": 1}).set_axis(saved.index)
    pd.testing.assert_frame_equal(found, saved, atol=1e-4, check_dtype=False)


def test_a_folders_bookkeeping_of_format_1(tmp_path):
    """Of a command that was killed just before its new files took their places."""
    folder = shutil.copytree(STORED / "folder-1", tmp_path / "folder")
    with locked(folder):
        assert (folder / "curve.csv").read_text() == "images\n8\n"
    with new_result(folder):
        pass
    assert [path.name for path in folder.glob("previous-1/*")] == ["curve.csv"]
    data = replace(scenes().take(np.arange(3)), split=np.array(["val"] * 3, dtype=object))
    with pytest.warns(UserWarning, match="The split of the earlier rounds stands"):
        assert LastingSplitRecord(folder).kept(data).split.tolist() == ["train", "test", "val"]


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


def test_a_repairs_record_of_format_1():
    answers = read_record(STORED / "repair-1", scenes(), simulated=False)
    assert answers.rows.tolist() == [0, 1, 2]
    np.testing.assert_equal(answers.values, [[1, 1, 0], [0, np.nan, 0], [np.nan] * 3])


def test_a_study_of_format_1():
    (data,) = read_study_file(STORED / "study-1/study.toml").datasets
    assert [str(point) for point in data.methods["ph-cbm"]] == ["lam=0.01", "lam=0.001"]
    audit = Audit(
        AuditResult({"ph-cbm": [audit_from_json(stored(STORED / "study-1/audit.json"), {})]})
    )
    (saved,) = np.atleast_1d(
        np.genfromtxt(STORED / "study-1/results.csv", delimiter=",", names=True)
    )
    assert audit.summary.loc["ph-cbm", ["auc_c", "leak"]].tolist() == [
        saved["auc_c"],
        saved["leak"],
    ]
    assert "blue wall" in audit._repr_html_()


def test_a_studys_locality_test_of_format_1_gives_the_folder_that_was_saved_with_it(tmp_path):
    home = STORED / "locality-1"
    data = scenes()
    images = dict(zip(data.ids, data.images, strict=True))
    result = locality_from_json(stored(home / "job.json"), images)
    page = cbmlab.Locality(result, "model").save(shutil.copytree(home, tmp_path / "again"))
    assert "wall hidden" in page.with_suffix(".private.js").read_text()
    for name in ("concepts.csv", "matrix.csv", "label.csv"):
        then = pd.read_csv(home / name)
        pd.testing.assert_frame_equal(pd.read_csv(page.parent / name)[then.columns], then)
    then, now = (json.loads((p / "summary.json").read_text()) for p in (home, page.parent))
    assert then.keys() <= now.keys()
    assert now["locality"] == then["locality"]


def test_a_proposed_concept_list_of_format_1():
    (first, _) = (entry.concept for entry in read_concept_list(STORED / "proposal-1.csv"))
    assert (first.name, first.classes) == ("a round end", ("red pill", "other"))


def test_a_cache_of_format_1(private_cache):
    shutil.copytree(STORED / "vectors-1", private_cache / "vectors-1")
    assert VectorCache({"sample": 1}).read(["key"])["key"].tolist() == [0.5, -2]


@pytest.mark.parametrize(
    ("file", "read"),
    [
        (
            "models-1/plain/model/model.json",
            lambda home: cbmlab.load_model(home / "models-1/plain/model"),
        ),
        (
            "annotations-1.provenance.json",
            lambda home: read_annotations(home / "annotations-1.csv"),
        ),
        ("repair-1/repair.json", lambda home: read_record(home / "repair-1", scenes(), False)),
        (
            "folder-1/.cbmlab/staging/journal.json",
            lambda home: finish_interrupted(home / "folder-1"),
        ),
        (
            "folder-1/.cbmlab/sides/rounds.json",
            lambda home: LastingSplitRecord(home / "folder-1").kept(scenes()),
        ),
        ("study-1/audit.json", lambda home: stored(home / "study-1/audit.json")),
        ("locality-1/summary.json", lambda home: check_locality_folder(home / "locality-1")),
        ("summary.json", lambda home: cbmlab.audit(*simulate(60, 2).arrays, metrics=[]).save(home)),
    ],
)
def test_a_newer_format_is_refused(tmp_path, file, read):
    home = shutil.copytree(STORED, tmp_path / "stored")
    (home / file).write_text('{"format": 99, "provenance": {}}')
    with pytest.raises(cbmlab.InputError, match="format 99.*Upgrade cbmlab"):
        read(home)
