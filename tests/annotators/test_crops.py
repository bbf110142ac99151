from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cbmlab
from cbmlab.annotators.crops import NOUNS, worded_for_a_crop
from cbmlab.data.vocabulary import Concept
from cbmlab.encoders.encoder import ImageEncoder, open_encoder, unit_rows
from cbmlab.encoders.hardware import as_compute
from cbmlab.locating.boxes import around_area, around_point
from tests.marked_pictures import SIZE


@pytest.fixture
def few(roaming):
    return roaming.take(np.arange(24))


@pytest.fixture
def annotate(few, tiny_clip, tiny_dinov2):
    def run(data=few, **options):
        return cbmlab.annotate(data, "crops", model=tiny_clip, locator=tiny_dinov2, **options)

    return run


def test_scores_are_centred_cosines_of_the_crop_at_the_region(
    annotate, few, tiny_clip, tiny_dinov2
):
    found = annotate(templates="{concept}")
    places = cbmlab.train(few, "local-cbm", backbone=tiny_dinov2).locate(few)
    crops = [
        image.load().crop(around_point(np.divide((place.x, place.y), SIZE), SIZE, 0.16))
        for image, place in zip(
            few.images, places.query("region == 'wing'").itertuples(), strict=True
        )
    ]
    texts = open_encoder(tiny_clip, as_compute()).embed_texts(["blue", "red"])
    cosines = unit_rows(cbmlab.embed(crops, tiny_clip)) @ unit_rows(texts).T
    assert found.vocabulary.names[2:] == ("wing: blue", "wing: red")
    centred = cosines - cosines.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(found.scores[:, 2:], centred, atol=0.02 * np.ptp(centred))

    has_head = [bool(marks["head"]) for marks in few.regions.marks]
    assert (~np.isnan(found.scores[:, 0])).tolist() == has_head


def test_it_sees_no_class_truth_or_test_mark_and_encodes_nothing_twice(annotate, few, monkeypatch):
    first = annotate()
    monkeypatch.setattr(ImageEncoder, "features", None)
    blind = replace(
        few, labels=few.labels[::-1], truth=None, regions=few.regions.only(few.split != "test")
    )
    np.testing.assert_array_equal(annotate(blind).scores, first.scores)
    with pytest.raises(cbmlab.InputError, match="never told the class"):
        annotate(label_aware=True)


def test_it_needs_marks_on_train_images(annotate, few):
    with pytest.raises(cbmlab.InputError, match="no train image .* has one"):
        annotate(replace(few, regions=few.regions.only(few.split == "test")))


@pytest.mark.parametrize(
    ("concept", "prompt"),
    [
        (Concept("brown wing", region="wing"), "brown"),
        (Concept("pointed wings", region="wing"), "pointed"),
        (Concept("grey upper-tail", region="tail"), "grey"),
        (Concept("wing", region="wing"), "wing"),
        (Concept("red wing", prompts=("a red wing",), region="wing"), "a red wing"),
    ],
)
def test_a_crops_prompt_drops_the_regions_name(concept, prompt):
    assert tuple(worded_for_a_crop(concept, "").phrasings) == (prompt,)


def test_a_noun_takes_the_place_of_the_regions_name_unless_a_template_is_given(
    annotate, few, tiny_clip
):
    encoder = open_encoder(tiny_clip, as_compute())
    typical = unit_rows(cbmlab.embed(few.take(few.split == "train"), tiny_clip)).mean(axis=0)
    noun = max(NOUNS, key=lambda noun: unit_rows(encoder.embed_texts([noun]))[0] @ typical)
    worded = [(f"blue {noun}",), (f"red {noun}",)] * 2
    concepts = tuple(replace(c, prompts=p) for c, p in zip(few.vocabulary, worded, strict=True))
    by_hand = replace(few, vocabulary=replace(few.vocabulary, concepts=concepts))
    np.testing.assert_array_equal(annotate().scores, annotate(by_hand).scores)
    assert not np.allclose(annotate().scores[:, 2], annotate(templates="{concept}").scores[:, 2])


def test_boxes_stay_inside_the_image_and_inside_an_area():
    assert around_point(np.array([0.99, 0.5]), (200, 100), 0.2) == (180, 40, 200, 60)
    wall = np.zeros((8, 8))
    wall[:5] = 1
    wall[2:, 1:7] = 0  # an object stands before it
    assert around_area(wall.ravel(), (80, 80)) == (0, 0, 80, 20)


def test_local_vlm_learns_from_it_and_reads_no_truth(
    roaming, tiny_clip, tiny_dinov2, command, tmp_path
):
    home = Path(roaming.source).parent
    data = [roaming.source, "--concepts", home / "concepts.csv", "--regions", home / "regions.csv"]
    flags = ["--annotator", "crops", "--model", tiny_clip, "--option", f"locator={tiny_dinov2}"]
    status, _, err = command("annotate", *data, *flags, "--out", tmp_path / "scores.csv")
    assert status == 0, err
    from_file = cbmlab.train(
        roaming, "local-vlm", annotations=tmp_path / "scores.csv", backbone=tiny_dinov2
    )
    options = {"backbone": tiny_dinov2, "crops.model": tiny_clip}
    model = cbmlab.train(replace(roaming, truth=None), "local-vlm", **options)
    unseen = roaming.take(roaming.split == "test")
    np.testing.assert_allclose(model.concepts(unseen), from_file.concepts(unseen), atol=0.05)
    assert np.mean(model.predict(unseen) == unseen.labels) > 0.9
    assert set(model.explain(unseen.images[0]).places["region"]) == {"head", "wing"}
