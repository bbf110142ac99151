"""What other devices cannot do, imposed on the CPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

import cbmlab
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.fine_tuning import FineTuner
from tests.marked_pictures import with_marks_on, write_spots


class WithoutFloat64(TorchFunctionMode):
    """Apple's MPS has no such tensors."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor) and result.dtype == torch.float64:
            raise TypeError(f"{function} gives float64")
        return result


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    return write_spots(tmp_path_factory.mktemp("spots"), count=24, test_every=4)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("cbm-joint", {"epochs": 1, "unfreeze": 1, "pretrain": 1}),
        ("labo", {"epochs": 1}),
        ("lf-cbm", {"steps": 1}),
        ("ph-cbm", {"residual": True}),
        ("dn-cbm", {"epochs": 1}),
        ("local-cbm", {}),
        ("cem", {"epochs": 1, "plugins": "examples/plugin.py"}),
    ],
)
def test_no_tensor_is_float64(spots, tiny_clip, tiny_dinov2, method, options):
    backbone = tiny_dinov2 if method == "local-cbm" else tiny_clip
    with WithoutFloat64():
        with pytest.raises(TypeError, match="float64"):
            torch.ones(1).double()
        unmarked = with_marks_on(spots, [])  # so that local-cbm learns its attention
        scores = cbmlab.annotate(spots, model=tiny_clip) if method == "lf-cbm" else None
        model = cbmlab.train(unmarked, method, backbone=backbone, annotations=scores, **options)
        assert len(model.predict(spots)) == len(spots)
        if method == "cbm-joint":
            assert len(cbmlab.locality(model, spots, budget=30).concepts) == 3


def run_out(*_):
    raise torch.OutOfMemoryError("CUDA out of memory.")


_TUNING = "a smaller --option batch_size, or a smaller --option unfreeze"


@pytest.mark.parametrize(
    ("option", "precision", "advice"),
    [
        ("unfreeze=1", "float16", f"{_TUNING}, or --precision bfloat16, or a smaller backbone."),
        ("unfreeze=1", "bfloat16", f"{_TUNING}, or a smaller backbone."),
        ("pretrain=1", "float32", "--precision bfloat16, or a smaller backbone."),
    ],
)
def test_advice_on_memory_fits_the_training(
    squares, tiny_clip, tmp_path, monkeypatch, command, option, precision, advice
):
    monkeypatch.setattr(FineTuner, "__call__", run_out)
    flags = (
        "--backbone",
        tiny_clip,
        "--option",
        option,
        "--precision",
        precision,
        "--device",
        "cpu",
    )
    message, _, err = command("run", squares, "--method", "cbm", "--out", tmp_path / "out", *flags)
    assert message == f"Error: The device is out of memory. Use {advice}", err


def test_fine_tuning_halves_the_batches_that_need_no_gradient(spots, tiny_resnet, monkeypatch):
    monkeypatch.setenv("CBMLAB_PRECISION", "float32")
    monkeypatch.setenv("CBMLAB_BATCH_SIZE", "16")
    options = {"backbone": tiny_resnet, "unfreeze": 1, "epochs": 1, "batch_size": 3}
    expected = cbmlab.train(spots, "cbm", **options).concepts(spots)
    features = ImageEncoder.features

    def cramped(self, network, inputs):
        found = features(self, network, inputs)
        return run_out() if len(found) > 3 else found

    monkeypatch.setattr(ImageEncoder, "features", cramped)
    found = cbmlab.train(spots, "cbm", **options).concepts(spots)
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.01)
