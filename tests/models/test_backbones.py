import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab import InputError
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.encoder import open_encoder
from cbmlab.encoders.fine_tuning import FineTuner
from cbmlab.encoders.hardware import as_compute
from tests import tiny_models

RESNET = "timm/resnet18.a1_in1k"


def test_resnet_18_is_the_network_that_its_weights_describe(data):
    """Against the architecture written out in plain functions."""
    from safetensors.torch import load_file
    from torch.nn import functional as f

    weights = load_file(find_checkpoint(RESNET).folder / "model.safetensors")

    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        parts = ("running_mean", "running_var", "weight", "bias")
        x = f.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return f.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    picture = data.images[0].load().resize((224, 224), Image.Resampling.BICUBIC)
    pixels = (np.asarray(picture) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None]
    x = f.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        inner = layer(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
        skip = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
        x = (layer(inner, f"{block}.conv2", f"{block}.bn2") + skip).relu()
    ours = cbmlab.embed(data.images[0], RESNET)[0]
    assert np.corrcoef(ours, x.mean(dim=(0, 2, 3)))[0, 1] > 0.999


def test_five_layers_of_resnet_18_are_its_last_stage(data):
    tuner = FineTuner(
        open_encoder(RESNET, as_compute(), image_size=32), data.images[:4], 5, False, 0
    )
    tuner.keep()
    assert {name[:16] for name in tuner.kept_encoder().tuned} == {"encoder.stages.3"}
    assert sum(parameter.ndim == 4 for parameter in tuner.parameters) == 5


@pytest.mark.parametrize("layers", [1, "all"])
@pytest.mark.parametrize("kind", ["resnet", "clip", "vit_classifier"])
def test_kept_outputs_give_the_networks_own_features_without_the_images(
    data, tmp_path, kind, layers
):
    encoder = open_encoder(getattr(tiny_models, f"save_{kind}")(tmp_path / kind), as_compute())
    expected, tuner = (
        encoder.embed(data.images[:9]),
        FineTuner(encoder, data.images[:9], layers, False, 0),
    )
    shutil.rmtree(data.images[0].path.parent)
    with torch.no_grad():
        np.testing.assert_allclose(tuner(torch.tensor([7, 2])).cpu(), expected[[7, 2]], atol=0.06)
    tuner.keep()
    assert not any("text" in name for name in tuner.kept_encoder().tuned)


@pytest.mark.parametrize("augment", [False, True])
def test_a_fine_tuned_model_is_one_folder_that_works_anywhere(
    data, tiny_resnet, tmp_path, monkeypatch, augment
):
    backbone = shutil.copytree(tiny_resnet, tmp_path / "backbone")
    settings = {"backbone": backbone, "epochs": 8, "lr": 0.01, "batch_size": 16, "image_size": 24}
    before = cbmlab.embed(data, backbone)
    model = cbmlab.train(data, "cbm", unfreeze=5, augment=augment, **settings)
    scores = model.concepts(data)
    assert roc_auc_score(data.truth, scores) > 0.98
    again = cbmlab.train(data, "cbm", unfreeze=5, augment=augment, **settings)
    assert again.backbone == model.backbone

    model.save(tmp_path / "model")
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "another cache"))
    assert (cbmlab.embed(data, backbone) == before).all()  # the shared network is untouched
    shutil.rmtree(backbone)
    moved = cbmlab.load_model(shutil.move(tmp_path / "model", tmp_path / "moved"))
    np.testing.assert_allclose(moved.concepts(data), scores, atol=1e-3)


def test_pre_training_puts_the_class_into_the_features_once(train, data, tiny_resnet, capsys):
    def separation(features):
        warm, cool = (features[data.labels == name] for name in ("warm", "cool"))
        return np.sum((warm.mean(0) - cool.mean(0)) ** 2) / (warm.var(0) + cool.var(0)).sum()

    options = {"backbone": tiny_resnet, "pretrain": 15, "pretrain_lr": 0.01}
    first, second = train("lf-cbm", **options), train("cbm", seed=1, **options)
    assert capsys.readouterr().err.count("Pre-training") == 1
    assert first.backbone == second.backbone
    after = first._encoder.embed(data.images)
    assert separation(after) > 3 * separation(cbmlab.embed(data, tiny_resnet))


def test_what_a_backbone_cannot_do_is_refused(data, tiny_clip, tiny_resnet):
    with pytest.raises(InputError, match="takes images of one size"):
        cbmlab.train(data, "cbm", backbone=tiny_clip, image_size=64)
    with pytest.raises(InputError, match="cannot compare images with text"):
        cbmlab.train(data, "labo", **{"similarity.model": tiny_resnet})
