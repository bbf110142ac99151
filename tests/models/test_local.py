"""The locator and the models that read at its regions, on a tiny DINOv2 with random weights."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cbmlab
from cbmlab.encoders import patches
from cbmlab.encoders.hardware import as_compute
from cbmlab.errors import CbmlabWarning
from cbmlab.models.local import fitting
from tests.marked_pictures import SIZE, with_marks_on


@pytest.fixture(autouse=True)
def shared_cache(private_cache, roaming_cache, monkeypatch):
    monkeypatch.setenv("CBMLAB_CACHE", str(roaming_cache))


@pytest.fixture(scope="module")
def roaming_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("patches")


@pytest.fixture(scope="module")
def train(roaming, tiny_dinov2, roaming_cache):
    def run(data=roaming, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CBMLAB_CACHE", str(roaming_cache))
            return cbmlab.train(data, "local-cbm", **{"backbone": tiny_dinov2} | options)

    return run


@pytest.fixture(scope="module")
def model(train):
    return train()


@pytest.fixture(scope="module")
def unseen(roaming):
    return roaming.take(roaming.split == "test")


def misses(model, data):
    """Each visible region's distance from its mark, in pixels."""
    found = model.locate(data).set_index(["image", "region"])
    return np.array(
        [
            np.hypot(*(found.loc[(row, region), ["x", "y"]] - [mark.x, mark.y]))
            for row, marks in enumerate(data.regions.marks)
            for region in marks
            for mark in marks[region]
        ]
    )


def accuracy(model, data):
    truth = data.truth_for(model.vocabulary.names)
    return np.mean((model.concepts(data).to_numpy() > 0.5) == truth, where=~np.isnan(truth))


def test_five_marked_images_teach_it_to_point_in_new_ones(train, roaming, unseen):
    five = np.flatnonzero(roaming.split == "train")[:5]
    model = train(with_marks_on(roaming, five))
    assert np.mean(misses(model, unseen) < 0.1 * min(SIZE)) > 0.85
    assert model.pointing.loc["wing", ["marks", "checks"]].tolist() == [5, 5]


def test_it_says_when_a_region_is_not_there(model, unseen):
    found = model.locate(unseen).query("region == 'head'")
    has_head = [bool(marks["head"]) for marks in unseen.regions.marks]
    assert not all(has_head)
    assert found["visible"].tolist() == has_head
    why = model.explain(unseen.images[has_head.index(False)])
    assert set(why.places["region"]) == {"wing"}
    assert "does not see 'head'" in str(why)


def test_places_are_in_the_upright_images_pixels(model, unseen, tmp_path):
    image = unseen.images[0].load()
    exif = Image.Exif()
    exif[0x0112] = 6
    large = image.resize((3 * SIZE[0], 2 * SIZE[1]))
    large.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    plain, turned = (model.locate([one])[["x", "y"]] for one in (image, tmp_path / "turned.png"))
    np.testing.assert_allclose(turned / [3, 2], plain, atol=1)


def test_marks_that_mean_nothing_are_found_out_and_never_drawn(train, roaming, model, unseen):
    shuffled = roaming.regions.take(np.random.default_rng(0).permutation(len(roaming)))
    with pytest.warns(CbmlabWarning, match="finds 'head', 'wing' in under 75%"):
        misled = train(replace(roaming, regions=shuffled))
    assert misled.pointing["hit_rate"].max() < 0.3
    assert misled.explain(unseen.images[0]).places.empty
    assert model.pointing["hit_rate"].min() > 0.9
    assert model.pointing["blind_hit_rate"].max() < 0.3


def test_two_marks_are_too_few_to_draw(train, roaming, unseen):
    with pytest.warns(CbmlabWarning, match="Too few images have a mark"):
        model = train(with_marks_on(roaming, np.flatnonzero(roaming.split == "train")[:2]))
    assert model.explain(unseen.images[0]).places.empty


def test_an_explanation_shows_where_each_concept_was_read(model, unseen, tmp_path):
    why = model.explain(unseen.images[0])
    (mark,) = unseen.regions.marks[0]["wing"]
    place = why.to_dict()["places"]["wing: red"]
    assert (place["x"], place["y"]) == pytest.approx((mark.x, mark.y), abs=4)
    assert f"wing ({place['x']:.0f}, {place['y']:.0f})" in str(why)
    why.save(tmp_path / "why.svg")
    assert "ContourSet" in (tmp_path / "why.svg").read_text()


def test_a_concept_is_read_at_its_region_alone(train, model, roaming, unseen):
    assert accuracy(model, unseen) > 0.95
    assert cbmlab.locality(model, roaming, budget=100).value > 10
    # Told that the head's colour is on the wing, it can only repeat the wing's.
    on_the_wing = tuple(replace(concept, region="wing") for concept in roaming.vocabulary)
    misled = train(replace(roaming, vocabulary=replace(roaming.vocabulary, concepts=on_the_wing)))
    differs = unseen.take(np.diff(unseen.truth_for(["head: red", "wing: blue"])).ravel() == 0)
    assert len(differs) >= 4
    assert np.mean((misled.concepts(differs)["head: red"] > 0.5) == (differs.labels == "a")) < 0.5


def test_without_marks_attention_reads_the_concepts_and_no_place_is_shown(train, roaming, unseen):
    with pytest.warns(CbmlabWarning, match="No train image has a mark for 'head', 'wing'"):
        model = train(replace(roaming, regions=None))
    assert accuracy(model, unseen) > 0.8
    assert model.pointing is None
    assert "no place is shown" in str(model.explain(unseen.images[0]))
    with pytest.raises(cbmlab.InputError, match="has no locator"):
        model.locate(unseen)


def test_it_learns_from_partial_truth_with_one_softmax_for_a_group(train, roaming, unseen):
    is_blank = np.random.default_rng(0).random(roaming.truth.shape) < 0.5
    model = train(replace(roaming, truth=np.where(is_blank, np.nan, roaming.truth)))
    assert accuracy(model, unseen) > 0.9
    chances = model.concepts(unseen)
    np.testing.assert_allclose(chances["wing: red"] + chances["wing: blue"], 1)


def test_shuffled_truth_leaves_it_unsure(train, roaming, unseen):
    """Scores on the rows that taught them would look sure, and so would the head."""
    order = np.random.default_rng(0).permutation(len(roaming))
    model = train(replace(roaming, truth=roaming.truth[order], labels=roaming.labels[order]))
    assert model.predict_proba(unseen).max(axis=1).mean() < 0.7


def test_test_rows_take_no_part_and_val_marks_only_check(train, model, roaming):
    is_test = roaming.split == "test"
    order = np.arange(len(roaming))
    order[is_test] = order[is_test][::-1]
    scrambled = replace(roaming, truth=roaming.truth[order], labels=roaming.labels[order])
    other = train(with_marks_on(scrambled, np.flatnonzero(roaming.split == "train")))
    np.testing.assert_allclose(other.concepts(roaming), model.concepts(roaming), atol=1e-4)
    more_checks = model.pointing["checks"] - other.pointing["checks"]
    assert more_checks["wing"] == np.sum(roaming.split == "val")


def test_it_saves_and_takes_interventions(model, unseen, tmp_path):
    model.save(tmp_path / "model")
    loaded = cbmlab.load_model(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict_table(unseen), model.predict_table(unseen))
    pd.testing.assert_frame_equal(loaded.locate(unseen), model.locate(unseen))
    assert set(loaded.predict(unseen, {"wing: red": 1, "head: red": 1})) == {"b"}
    assert set(loaded.predict(unseen, {"wing: blue": 1, "head: blue": 1})) == {"a"}

    described = json.loads((tmp_path / "model/model.json").read_text())
    described["parts"]["featuriser"]["readout"]["pooling"]["locator"]["regions"].pop()
    (tmp_path / "model/model.json").write_text(json.dumps(described))
    with pytest.raises(cbmlab.InputError, match="is damaged"):
        cbmlab.load_model(tmp_path / "model")


def test_pooling_one_site_at_a_time_gives_the_same_model(train, model, unseen, monkeypatch):
    monkeypatch.setattr(fitting, "_POOLED_BYTES", 1)
    np.testing.assert_allclose(train().concepts(unseen), model.concepts(unseen), atol=1e-2)


def test_the_patches_of_many_images_are_never_held_together(model, roaming):
    images = roaming.images * 10
    encoder = patches.open_patch_encoder(model.backbone["model"], as_compute())
    all_patches = len(images) * encoder.depth * encoder.grid**2 * encoder.width * 4
    model.concepts(roaming)
    tracemalloc.start()
    model.concepts(images)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < all_patches / 4


def test_patches_are_the_networks_own_in_reading_order(tiny_dinov2):
    import torch
    from transformers import AutoModel

    pixels = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    image = Image.fromarray(pixels)
    encoder = patches.open_patch_encoder(tiny_dinov2, as_compute("cpu"))
    ours = encoder.patches(cbmlab.data.images.refs.as_image_refs(image), [2])[2][0]
    with torch.no_grad():
        network = AutoModel.from_pretrained(tiny_dinov2)
        theirs = network(
            **encoder.inputs([encoder.prepare(image)]), output_hidden_states=True
        ).hidden_states[2]
    theirs = torch.nn.functional.layer_norm(theirs[0, 1:], (encoder.width,))
    np.testing.assert_allclose(ours, theirs, atol=0.05)


def test_a_backbone_or_a_layer_that_has_no_patches_is_refused(train, tiny_resnet):
    with pytest.raises(cbmlab.InputError, match="no fixed grid of patches"):
        train(backbone=tiny_resnet)
    with pytest.raises(cbmlab.InputError, match="no layer 5. Choose layers from 1 to 4"):
        train(layers="2,5")
