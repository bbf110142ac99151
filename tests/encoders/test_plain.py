"""What cbmlab does without transformers, against transformers."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

import cbmlab
from cbmlab.encoders.checkpoints import Checkpoint, load_image_processor
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.patches import DEFAULT_PATCH_MODEL
from cbmlab.encoders.preparation import preparation_of
from cbmlab.models.training.adamw import AdamW

FLOAT32 = as_compute("cpu", "float32")
PHOTO = Image.fromarray(np.random.default_rng(0).integers(256, size=(45, 70, 3), dtype=np.uint8))
SIZE = {"height": 24, "width": 32}


@pytest.mark.parametrize(
    ("family", "settings", "crops"),
    [
        ("Siglip", {"size": SIZE}, False),
        ("Siglip", {"size": SIZE, "do_normalize": False, "resample": 0}, False),
        ("ViT", {"size": SIZE, "image_mean": 0.2, "rescale_factor": 0.01}, False),
        ("ViT", {"size": SIZE, "do_rescale": False}, False),
        ("Bit", {"size": SIZE, "do_center_crop": False}, False),
        ("Bit", {"size": {"shortest_edge": 40}, "crop_size": SIZE}, True),
        ("CLIP", {}, True),
        ("ConvNext", {"size": {"shortest_edge": 32}}, True),
        ("ConvNext", {"size": {"shortest_edge": 384}}, True),
    ],
)
def test_a_preparation_gives_its_preprocessors_pixels(family, settings, crops, tmp_path):
    getattr(transformers, f"{family}ImageProcessorPil")(**settings).save_pretrained(tmp_path)
    checkpoint = Checkpoint("own", tmp_path, "0", "vit")
    processor = load_image_processor(checkpoint)
    expected = processor([PHOTO], return_tensors="np").pixel_values[0]
    if crops:
        assert preparation_of(checkpoint, None, squeezes=False) is None
        squeezed = PHOTO.resize(expected.shape[:0:-1], Image.Resampling.BICUBIC)
        whole = {"do_resize": False, "do_center_crop": False}
        expected = processor([squeezed], return_tensors="np", **whole).pixel_values[0]
    preparation = preparation_of(checkpoint, None, squeezes=crops)
    found = preparation.resized(PHOTO) * np.array(preparation.scale) + preparation.shift
    np.testing.assert_allclose(found.transpose(2, 0, 1), expected, atol=1e-5)


@pytest.mark.parametrize("name", [DEFAULT_MODEL, DEFAULT_PATCH_MODEL])
def test_the_real_towers_give_transformers_outputs(name):
    encoder = open_encoder(name, FLOAT32)
    ours = encoder.plain_tower("float32")
    whole = encoder.load("float32")
    theirs = getattr(whole, "vision_model", whole)
    pixels = encoder.inputs([encoder.prepare(PHOTO)])["pixel_values"]
    for some in (pixels, pixels[..., :112, :112]):
        with torch.inference_mode():
            found, expected = (
                tower(some, output_hidden_states=True, interpolate_pos_encoding=True)
                for tower in (ours, theirs)
            )
            passing = encoder.plain_tower("float32", for_one_pass=True)(some)
        assert torch.equal(passing.pooler_output, found.pooler_output)
        for output in found._fields:
            torch.testing.assert_close(
                getattr(found, output), getattr(expected, output), atol=2e-3, rtol=1e-3
            )


def test_weights_that_are_not_the_usual_ones_are_left_to_transformers(tiny_dinov2, tmp_path):
    encoder = open_encoder(tiny_dinov2, FLOAT32)
    assert encoder.plain_tower("float32") is not None
    for file in encoder.checkpoint.files:
        (tmp_path / file.name).write_bytes(file.read_bytes())
    weights = load_file(tmp_path / "model.safetensors")
    save_file({f"dinov2.{k}": v.clone() for k, v in weights.items()}, tmp_path / "other")
    (tmp_path / "other").replace(tmp_path / "model.safetensors")
    assert open_encoder(tmp_path, FLOAT32).plain_tower("float32") is None
    found, expected = (cbmlab.embed(PHOTO, own, device=FLOAT32) for own in (tmp_path, tiny_dinov2))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
def test_a_prediction_imports_no_library_that_it_does_not_use(squares, tiny_dinov2, tmp_path):
    cbmlab.train(cbmlab.load_dataset(squares), backbone=tiny_dinov2, steps=2).save(
        tmp_path / "model"
    )
    PHOTO.save(tmp_path / "new.png")
    program = (
        "import sys, atexit; from cbmlab.cli.app import main;"
        "atexit.register(lambda: print(*sys.modules)); main(['predict', 'model', 'new.png'])"
    )
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "probability" in said
    slow = {"transformers", "torch._dynamo", "sklearn", "scipy.stats", "matplotlib", "numba"}
    assert not slow.intersection(said.split())


def test_adamw_takes_torchs_steps():
    ours, theirs = (torch.linspace(-1, 2, 6).requires_grad_() for _ in range(2))
    own = AdamW([ours, torch.ones(1, requires_grad=True)], 0.1, weight_decay=0.3)
    reference = torch.optim.AdamW([theirs], 0.1, weight_decay=0.3)
    for _ in range(5):
        own.descend(ours.sin().sum())
        reference.zero_grad()
        theirs.sin().sum().backward()
        reference.step()
    assert torch.equal(ours, theirs)
