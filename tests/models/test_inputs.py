"""A model reads what it is given as it read what it learned from, or refuses."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

import cbmlab
from cbmlab import InputError
from cbmlab.encoders.adjustments import Adjustments
from cbmlab.encoders.encoder import open_encoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.errors import CbmlabWarning, collecting_warnings
from cbmlab.models.concept_model import learned_from
from cbmlab.studies.config import read_study_file
from cbmlab.studies.keys import spec_identity
from tests import tiny_models
from tests.deep_pictures import RAMP, write_scans


@pytest.fixture(autouse=True)
def exactly(monkeypatch):
    monkeypatch.setenv("CBMLAB_PRECISION", "float32")


@pytest.fixture
def scans(tmp_path):
    return write_scans(tmp_path / "scans")


def saved(data, backbone, folder):
    cbmlab.train(data, "cbm", backbone=backbone, epochs=3).save(folder)
    return cbmlab.load_model(folder)


def test_a_model_reads_every_deep_image_through_its_own_window(scans, tiny_resnet, tmp_path):
    data = cbmlab.load_dataset(scans, window=(-1000, 400))
    model = saved(data, tiny_resnet, tmp_path / "model")
    assert model.window == (-1000, 400)
    expected = model.concepts([image.load() for image in data.images])
    other = cbmlab.load_dataset(scans)
    paths = [image.path for image in data.images]
    for given in (other, paths, list(map(Image.open, paths))):
        np.testing.assert_allclose(model.concepts(given), expected, atol=1e-4)
    assert learned_from(model, other.images).tolist() == (data.split != "test").tolist()


def test_the_locality_test_edits_what_the_model_reads(scans, tiny_resnet):
    marks = scans.with_name("marks.csv")
    boxes = (f"{row}.tif,patch,12,12,18,18" for row in range(24))
    marks.write_text("\n".join(["image,region,x0,y0,x1,y1", *boxes]))
    own = cbmlab.load_dataset(scans, regions=marks, window=(-1000, 400))
    model = cbmlab.train(own, "cbm", backbone=tiny_resnet, epochs=3)
    expected = cbmlab.locality(model, own, budget=30)
    other = replace(own, inputs=cbmlab.load_dataset(scans).inputs)
    found = cbmlab.locality(model, other, budget=30)
    pd.testing.assert_frame_equal(found.concepts, expected.concepts)


def test_another_window_or_other_units_do_not_pass_in_silence(
    scans, tiny_resnet, tmp_path, command
):
    model = saved(cbmlab.load_dataset(scans), tiny_resnet, tmp_path / "model")
    predict = ("predict", tmp_path / "model", scans.with_name("0.tif"), "--window")
    assert command(*predict, "-810,50")[0] == 0
    code, _, err = command(*predict, "0,80")
    assert code == 2 and "its own window, -810,50" in err
    with collecting_warnings() as warned:
        table = model.predict_table(Image.fromarray((32000 + 800 * RAMP).astype(np.uint16)))
    assert table["meta:unfamiliar"].all() and "outside its window, -810,50" in warned[-1]


@pytest.mark.parametrize("backbone", ["tiny_clip", "tiny_dinov2", "tiny_resnet"])
def test_a_new_model_sees_the_edges_that_an_earlier_one_cropped(request, backbone, scans, tmp_path):
    folder = request.getfixturevalue(backbone)
    plain = Image.new("RGB", (96, 48), "grey")
    edged = plain.copy()
    edged.paste("red", (0, 0, 12, 48))
    images = cbmlab.data.images.refs.as_image_refs([plain, edged])
    cropped = open_encoder(folder, as_compute(), adjustments=Adjustments()).embed(images)
    np.testing.assert_allclose(*cropped, atol=1e-5)  # and these wait in the cache
    scores = saved(cbmlab.load_dataset(scans), folder, tmp_path / "model").concepts(images)
    assert abs(scores["dense"][0] - scores["dense"][1]) > 0.01


def test_a_backbone_that_never_cropped_keeps_its_cache(tmp_path):
    folder = tiny_models.save_vit_classifier(tmp_path)
    new = open_encoder(folder, as_compute())
    assert new is open_encoder(folder, as_compute(), adjustments=Adjustments())
    assert set(new.provenance) == {"model", "revision", "precision"}


def test_a_study_takes_a_window_and_no_job_that_cropped(scans, tiny_clip, tmp_path):
    study = scans.with_name("study.toml")
    study.write_text(
        f"methods = ['lf-cbm', 'local-cbm']\noptions = {{backbone = '{tiny_clip}'}}\n"
        "datasets = [{path = 'data.csv', window = [-1000, 400]}]"
    )
    (entry,) = read_study_file(study).datasets
    assert "-1000 is black" in cbmlab.load_dataset(entry.path, **entry.reading).describe()
    keys = {name: spec_identity(grid[0].spec, None) for name, grid in entry.methods.items()}
    assert keys["lf-cbm"][3] == f"{keys['local-cbm'][3]} uncropped"


@pytest.mark.parametrize("kind", ["IJepa", "SiglipVision", "Dinov2WithRegisters"])
def test_a_network_without_a_class_token_gives_the_mean(tmp_path, kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    sizes |= {"num_hidden_layers": 1, "image_size": 16, "patch_size": 4, "vision_use_head": False}
    network = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**sizes))
    processor = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    for part in (network.eval(), processor):
        part.save_pretrained(tmp_path)
    image = Image.radial_gradient("L").convert("RGB")
    tokens = network(**processor(image, return_tensors="pt")).last_hidden_state[0].detach()
    expected = tokens[0] if kind == "Dinov2WithRegisters" else tokens.mean(dim=0)
    np.testing.assert_allclose(cbmlab.embed(image, tmp_path)[0], expected, atol=1e-4)


@pytest.fixture
def from_features(tmp_path):
    def train(columns):
        values = np.random.default_rng(0).normal(size=(60, 4))
        features = pd.DataFrame(values, columns=list(columns))
        table = pd.DataFrame({"label": values[:, 0] > 0, "high": 1 * (values[:, 1] > 0)})
        model = saved(cbmlab.load_dataset(table, features=features), None, tmp_path / "model")
        return model, features, table

    return train


@pytest.mark.parametrize("columns", ["abcd", range(4), [3, 2, 1, 0]])
def test_features_are_matched_by_name(from_features, columns):
    model, features, table = from_features(columns)
    expected = model.concepts(features.to_numpy())
    backwards = features.iloc[:, ::-1]
    loaded = cbmlab.load_dataset(table, features=backwards)
    for given in (features, backwards, backwards.assign(more=1.0, id=table.index), loaded):
        np.testing.assert_allclose(model.concepts(given), expected)
    np.testing.assert_allclose(model.concepts(backwards.iloc[0]), expected[:1])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("wxyz", "lack the columns 'a', 'b'"),
        ("abcx", "lack the columns 'd',"),
        ("aabcd", "share a"),
    ],
)
def test_features_under_other_names_are_refused(from_features, columns, cause):
    model, *_ = from_features("abcd")
    with pytest.raises(InputError, match=cause):
        model.predict(pd.DataFrame(np.eye(len(columns)), columns=list(columns)))


def brighten(folder):
    settings = json.loads((path := folder / "preprocessor_config.json").read_text())
    path.write_text(json.dumps(settings | {"image_mean": [0, 0, 0]}))


@pytest.mark.parametrize(
    ("change", "file"),
    [
        (lambda folder: tiny_models.save_clip(folder, seed=1), "model.safetensors"),
        (brighten, "preprocessor_config.json"),
    ],
)
def test_a_backbone_whose_files_changed_is_refused(scans, tiny_clip, tmp_path, change, file):
    data = cbmlab.load_dataset(scans)
    expected = saved(data, tiny_clip, tmp_path / "model").concepts(data)
    (copy,) = tmp_path.glob("model/backbone-*")
    (copy / "notes.txt").write_text("This changes no embedding.")
    found = cbmlab.load_model(tmp_path / "model").concepts(data)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    change(copy)
    with pytest.raises(InputError, match=f"trained on \\('{file}'\\). Restore them"):
        cbmlab.load_model(tmp_path / "model").predict(data)


def test_a_folder_stands_for_the_hub_only_if_it_holds_the_same_files(hub, scans, tmp_path):
    copy = shutil.copytree(hub.add_openai_clip("someone/clip"), tmp_path / "copy")
    data = cbmlab.load_dataset(scans)
    expected = saved(data, "someone/clip", tmp_path / "model").concepts(data)

    def offline(has_record):
        model = cbmlab.load_model(tmp_path / "model", backbone=copy)
        if not has_record:
            featuriser = replace(model._cbm.featuriser, file_hashes={})
            model = replace(model, _cbm=replace(model._cbm, featuriser=featuriser))
        return model.concepts(data)

    for has_record in (True, False):
        with collecting_warnings() as warned:
            np.testing.assert_allclose(offline(has_record), expected, atol=1e-4)
        assert not warned
    brighten(copy)
    with pytest.raises(InputError, match="hf download someone/clip --revision commit"):
        offline(has_record=False)
    shutil.rmtree(hub.snapshot("someone/clip"))
    with pytest.raises(InputError, match="aren't those that this model was trained on"):
        offline(has_record=True)
    with pytest.warns(CbmlabWarning, match="cannot be checked"):
        offline(has_record=False)


def test_labo_refuses_priors_for_a_misspelt_class(scans, tiny_clip):
    def train(*classes):
        listed = scans.with_name("concepts.csv")
        listed.write_text("\n".join(["name,classes", *(f"like {c},{c}" for c in classes)]))
        data = cbmlab.load_dataset(scans, concepts=listed)
        return cbmlab.train(data, "labo", backbone=tiny_clip, epochs=1)

    assert train("clear", "patch", "absent").classes == ("clear", "patch")
    with pytest.raises(
        InputError, match="for 'pach', which no train row has, and none for 'patch'"
    ):
        train("clear", "pach")
