"""Which models load, and what is said of those that don't."""

import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from PIL import Image

import cbmlab
from cbmlab import InputError
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.errors import MissingExtraError
from tests import tiny_models

PICTURES = [Image.new("RGB", (40, 32), colour) for colour in ("red", "blue")]
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}


def test_the_papers_clip_loads_from_pickled_weights_and_gives_the_same(hub, tiny_clip, squares):
    hub.add_openai_clip("openai/clip")
    data = cbmlab.load_dataset(squares).take(np.arange(4))
    theirs, ours = (cbmlab.annotate(data, model=name).scores for name in ("openai/clip", tiny_clip))
    np.testing.assert_allclose(theirs, ours, atol=1e-5)
    assert "flax_model.msgpack" not in hub.fetched


def test_a_pickle_that_holds_code_is_refused_unrun(hub, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = hub.add_openai_clip("some/clip")
    torch.save({"weight": MakesAFolder()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="hold code"):
        cbmlab.embed(PICTURES, folder)
    assert not (tmp_path / "ran").exists()


def test_weights_are_fetched_once_and_a_part_is_completed_or_used_offline(hub, tmp_path):
    folder = hub.repositories["laion/clip"] = tiny_models.save_clip(tmp_path / "clip")
    for copy in ("open_clip_model.safetensors", "pytorch_model.bin"):
        shutil.copy(folder / "model.safetensors", folder / copy)
    snapshot = find_checkpoint("laion/clip").folder
    assert [name for name in hub.fetched if "model" in name] == ["model.safetensors"]
    hub.error = AssertionError("asked the hub")
    assert find_checkpoint("laion/clip").revision == "commit"

    (snapshot / "tokenizer_config.json").unlink()
    hub.error = ConnectionError("offline")
    assert cbmlab.embed(PICTURES, "laion/clip").shape == (2, 16)
    hub.error = None
    find_checkpoint("laion/clip")
    assert (snapshot / "tokenizer_config.json").exists()


def test_advice_for_a_gated_model_and_one_for_open_clip(hub, tmp_path):
    (folder := tmp_path / "open").mkdir()
    for name in ("open_clip_config.json", "open_clip_model.safetensors"):
        (folder / name).write_text("{}")
    hub.repositories["some/model"] = folder
    with pytest.raises(InputError, match="open_clip library alone"):
        find_checkpoint("some/model")
    assert hub.fetched == ["open_clip_config.json"]
    hub.error = GatedRepoError.__new__(GatedRepoError)
    with pytest.raises(InputError, match="gated. Accept its terms"):
        find_checkpoint("some/model")


def test_a_folder_without_its_tokenizer_is_refused(tiny_clip, tmp_path, squares):
    folder = shutil.copytree(tiny_clip, tmp_path / "m", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(InputError, match="no tokenizer files"):
        cbmlab.annotate(cbmlab.load_dataset(squares), model=folder)


def test_a_processor_that_needs_torchvision_says_so(tmp_path):
    if transformers.utils.is_torchvision_available():
        pytest.skip("torchvision is installed")
    config = transformers.DINOv3ViTConfig(**LAYERS, num_attention_heads=2)
    transformers.DINOv3ViTModel(config).save_pretrained(tmp_path)
    settings = '{"image_processor_type": "DINOv3ViTImageProcessorFast"}'
    (tmp_path / "preprocessor_config.json").write_text(settings)
    with pytest.raises((InputError, MissingExtraError), match="needs torchvision"):
        cbmlab.embed(PICTURES, tmp_path)


def masked():
    config = transformers.ViTMAEConfig(**LAYERS, num_attention_heads=2, image_size=32, patch_size=8)
    return transformers.ViTMAEModel(config)


def mapping():
    return transformers.SegformerModel(transformers.SegformerConfig(depths=[1] * 4))


def constant():
    config = transformers.ViTConfig(**LAYERS, num_attention_heads=2, image_size=32)
    model = transformers.ViTModel(config)
    torch.nn.init.zeros_(model.embeddings.patch_embeddings.projection.weight)
    return model


@pytest.mark.parametrize(
    ("make", "why"),
    [(masked, "other features each time"), (mapping, "a map of"), (constant, "the same features")],
)
def test_useless_features_are_caught_before_any_is_cached(tmp_path, make, why):
    torch.manual_seed(0)
    make().save_pretrained(tmp_path)
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    for _ in range(2):
        with pytest.raises(InputError, match=why):
            cbmlab.embed(PICTURES, tmp_path)


def test_metaclip_2_compares_images_with_text(tmp_path, squares):
    folder = tiny_models.save_clip(tmp_path / "m")
    clip = transformers.AutoConfig.from_pretrained(folder).to_dict()
    towers = {k: clip[k] | {"model_type": ""} for k in ("text_config", "vision_config")}
    model = transformers.MetaClip2Model(transformers.MetaClip2Config(**towers, projection_dim=16))
    model.eval().save_pretrained(folder)
    data = cbmlab.load_dataset(squares, concepts=["bright"]).take(np.arange(3))
    found = cbmlab.annotate(data, model=folder, templates="{concept}").scores
    pixels = transformers.CLIPImageProcessorPil.from_pretrained(folder)(
        [image.load() for image in data.images], return_tensors="pt"
    )
    words = transformers.CLIPTokenizer.from_pretrained(folder)(["bright"], return_tensors="pt")
    output = model(**pixels, **words)
    cosines = (output.image_embeds @ output.text_embeds.T).detach()
    np.testing.assert_allclose(found, cosines, atol=0.03)
