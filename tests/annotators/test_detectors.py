"""OWL-ViT with real weights; OWLv2 and Grounding DINO as tiny random-weight models."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw

import cbmlab
from cbmlab import InputError
from cbmlab.annotators.detectors.base import Detector, best_boxes
from tests import tiny_models

pytestmark = pytest.mark.filterwarnings("ignore:The annotator finds")


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    return tiny_models.save_grounding_dino(tmp_path_factory.mktemp("dino"))


@pytest.fixture
def wide(tmp_path):
    """Four 2:1 pictures with a red ball, in two classes."""
    for index in range(4):
        image = Image.new("RGB", (400, 200), (240, 240 - 9 * index, 230))
        ImageDraw.Draw(image).ellipse((270 - index, 60, 370, 160), fill="red")
        (folder := tmp_path / "wide" / ["cool", "long_warm"][index // 2]).mkdir(
            parents=True, exist_ok=True
        )
        image.save(folder / f"{index}.png")
    return lambda *concepts: cbmlab.load_dataset(tmp_path / "wide", concepts=concepts)


def own_output(folder, image, text):
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        text, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        return model(**processor(image, return_tensors="pt"), **tokens), processor


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)


def test_real_owl_vit_finds_the_ball_and_a_rerun_loads_no_model(wide, monkeypatch):
    data = wide("a red ball", "a giraffe").take(np.array([0]))
    found = cbmlab.annotate(data, "detector")
    assert found.scores[0, 0] > 5 * found.scores[0, 1]
    np.testing.assert_allclose(found.boxes[0, 0, 0, 1:], [270, 60, 370, 160], atol=8)
    monkeypatch.setattr(Detector, "network", property(lambda _: pytest.fail("loaded the model")))
    np.testing.assert_equal(cbmlab.annotate(data, "detector").boxes, found.boxes)


@pytest.mark.parametrize("version", [1, 2])
def test_owl_gives_the_models_own_scores_and_boxes_on_a_wide_image(wide, tmp_path, version):
    folder, data = tiny_models.save_owl(tmp_path / "owl", version), wide("red wing", "beak")
    found = cbmlab.annotate(data, "detector", model=folder, device="cpu")
    output, processor = own_output(folder, data.images[0].load(), ["red wing", "beak"])
    logits, best = output.logits[0].max(dim=0)
    np.testing.assert_allclose(found.scores[0], logits.sigmoid(), atol=1e-5)
    (theirs,) = processor.post_process_object_detection(
        output, threshold=-1, target_sizes=[(200, 400)]
    )
    np.testing.assert_allclose(
        found.boxes[0, :, 0, 1:], theirs["boxes"][best].numpy().clip(0, [400, 200] * 2), atol=0.01
    )


def test_owl_takes_any_number_of_concepts_and_refuses_a_long_one_first(wide, tmp_path, monkeypatch):
    options = {"model": tiny_models.save_owl(tmp_path / "owl", 1), "device": "cpu"}
    many = cbmlab.annotate(wide(*(f"c{index}" for index in range(1000))), "detector", **options)
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "other"))
    np.testing.assert_allclose(
        many.scores[:, -1:], cbmlab.annotate(wide("c999"), "detector", **options).scores, atol=1e-5
    )
    monkeypatch.setattr(Detector, "_frame", lambda *_: pytest.fail("read an image"))
    with pytest.raises(InputError, match="'a very long description' has 22 tokens.*at most 16"):
        cbmlab.annotate(wide("beak", "a very long description"), "detector", **options)


def test_dino_scores_each_phrase_by_its_own_tokens(wide, dino):
    data = wide("Red wing?", "red tail.", "beak")
    found = cbmlab.annotate(data, "detector", model=dino, device="cpu")
    output, _ = own_output(dino, data.images[0].load(), "red wing. red tail. beak.")
    chances = output.logits[0].sigmoid().numpy()
    by_box = np.array(
        [chances[:, span].prod(axis=1) ** (1 / len(span)) for span in ([1, 2], [4, 5], [7])]
    )
    np.testing.assert_allclose(found.scores[0], by_box.max(axis=1), rtol=1e-4)
    assert len(set(found.scores[0])) == 3
    x, y, width, height = output.pred_boxes[0, by_box[0].argmax()].numpy() * [400, 200, 400, 200]
    corners = np.clip(
        [x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, [400, 200] * 2
    )
    np.testing.assert_allclose(found.boxes[0, 0, 0, 1:], corners, atol=0.01)


def test_dino_scores_the_last_of_a_thousand_concepts(wide, dino):
    data = wide(*(f"wing {index}" for index in range(1000))).take(np.array([0]))
    assert (cbmlab.annotate(data, "detector", model=dino).scores > 0).all()
    with pytest.raises(InputError, match="has 300 tokens"):
        cbmlab.annotate(wide("red " * 300), "detector", model=dino)


def test_dinos_grouping_is_a_recorded_setting_that_the_cache_respects(wide, dino):
    together = cbmlab.annotate(wide("red wing", "long beak"), "detector", model=dino)
    apart = cbmlab.annotate(
        wide("red wing", "long beak"), "detector", model=dino, concepts_per_prompt=1
    )
    assert (
        apart.scores[:, 1:] == cbmlab.annotate(wide("long beak"), "detector", model=dino).scores
    ).all()
    assert (apart.scores != together.scores).any()
    assert apart.provenance["concepts_per_prompt"] == 1


def test_dino_scores_an_image_the_same_alone_and_among_unequal_prompts(
    wide, dino, monkeypatch, tmp_path
):
    lists = {"cool": ["beak"], "long_warm": ["beak", "red wing"]}
    data, options = (
        wide("red wing", "beak"),
        {"model": dino, "label_aware": True, "class_concepts": lists},
    )
    four = cbmlab.annotate(data, "detector", **options)
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "other"))
    assert (
        cbmlab.annotate(data.take(np.array([3])), "detector", **options).scores == four.scores[3]
    ).all()
    assert (four.scores[0, 0], np.isnan(four.boxes[0, 0]).all()) == (0, True)


def test_overlapping_boxes_count_once():
    corners = np.array([[0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30.0]])
    np.testing.assert_equal(
        best_boxes(np.array([0.8, 0.9, 0.1]), corners, 3)[:, 0], [0.9, 0.1, np.nan]
    )


def test_another_kind_of_model_is_refused(wide, tiny_clip):
    with pytest.raises(InputError, match="is a clip model"):
        cbmlab.annotate(wide("beak"), "detector", model=tiny_clip)
