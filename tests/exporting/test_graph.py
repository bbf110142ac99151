"""The torch form of each kind of model against the model itself. Tracing it takes far longer."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image

import cbmlab
from cbmlab.exporting.graph import locating, resizing
from cbmlab.exporting.graph.deciding import OUTPUTS
from cbmlab.exporting.graph.tracing import as_module
from cbmlab.exporting.vectors import make_vectors
from cbmlab.locating import boxes
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.methods import METHODS
from tests.exported import findings

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
QUICKLY = {
    **{key: {"epochs": 5, "lr": 0.02} for key in ["cbm", "cbm-independent", "cbm-joint", "naive"]},
    **{key: {"epochs": 5} for key in ["labo", "vlg-cbm", "dn-cbm"]},
    **{key: {"steps": 4} for key in ["lf-cbm", "tuned-cbm", "local-cbm", "local-vlm"]},
}


def assert_same(model):
    vectors = make_vectors(model, seed=0)
    module = as_module(model)
    for row, number in enumerate(vectors["input"]):
        given = vectors[f"input_{number}"], vectors["corrections"][row]
        for name, found in zip(OUTPUTS, module(*map(torch.tensor, given)), strict=True):
            np.testing.assert_allclose(found, vectors[name][row], 2e-4, 2e-4, err_msg=name)
    return vectors


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in METHODS),
        *(("cbm", {"bottleneck": kind}) for kind in ("debiased", "probabilities", "hard")),
        ("cbm", {"hidden": 8}),
        ("ph-cbm", {"residual": True}),
        ("tuned-cbm", {"frozen_share": 0, "magnification": 2, "flips": "all", "lr": 1e-2}),
    ],
    ids=str,
)
def test_every_method(method, options, colours, tiny_clip, tiny_dinov2):
    options = QUICKLY.get(method, {}) | options
    if method.startswith(("local", "tuned")):
        options["backbone"] = tiny_dinov2
    annotations = cbmlab.annotate(colours, model=tiny_clip)
    vectors = assert_same(cbmlab.train(colours, method, annotations=annotations, **options))
    assert np.ptp(vectors["scores"], axis=0).max() > 1e-3


def test_a_fine_tuned_convolutional_backbone(colours, tiny_resnet):
    options = {"backbone": tiny_resnet, "image_size": 40, "unfreeze": 2, "epochs": 1}
    model = cbmlab.train(colours, "cbm", **options)
    assert "tuned" in model.backbone
    assert_same(model)


@pytest.mark.parametrize("method", ["local-cbm", "tuned-cbm"])
def test_concepts_that_are_read_at_marks(method, roaming, tiny_dinov2):
    model = cbmlab.train(roaming, method, backbone=tiny_dinov2, steps=4)
    assert model.pointing is not None
    assert_same(model)


def test_a_repaired_model(colours, tiny_clip, tiny_dinov2, tmp_path):
    cbmlab.repair(colours, 20, tmp_path, simulate=True, model=tiny_clip, backbone=tiny_dinov2)
    model = cbmlab.load_model(tmp_path / "repaired/model")
    assert isinstance(model._cbm.featuriser.readout, PartReadout)
    assert model.provenance["audit"]["figures"]
    assert_same(model)


@pytest.mark.parametrize("target", ["grade", "number"])
def test_an_ordered_label(target, tmp_path):
    vectors = assert_same(cbmlab.train(findings(tmp_path, target), "probe-cbm"))
    assert np.ptp(vectors["prediction"]) > 1


@pytest.mark.parametrize("positive", ["high", "middle"])
def test_a_threshold_decides_the_class(positive, tmp_path):
    data = findings(tmp_path)
    model = cbmlab.train(data, "probe-cbm", positive=positive, sensitivity=0.9)
    module = as_module(model)
    measured = np.where(
        model.vocabulary.is_measured, data.truth_for(model.vocabulary.names), np.nan
    )
    rows = zip(torch.tensor(data.inputs.values), torch.tensor(measured), strict=True)
    found = pd.Series([model.classes[int(module(*row)[0])] for row in rows])
    assert found.tolist() == model.predict(data).tolist()
    assert (found != np.array(model.classes)[model.predict_proba(data).argmax(axis=1)]).any()


def test_crops_are_cbmlabs_to_the_pixel():
    rng = np.random.default_rng(0)
    for _ in range(200):
        size = tuple(rng.integers(1, 600, 2).tolist())
        sides = torch.tensor(size).double()
        window = rng.random(64) ** rng.integers(1, 12)
        expected = boxes.with_context(boxes.around_area(window, size), size)
        assert tuple(locating.around_area(torch.tensor(window), sides).tolist()) == expected
        centre = rng.random(2)
        found = locating.around_point(torch.tensor(centre), sides, 0.3)
        assert tuple(found.tolist()) == boxes.around_point(centre, size, 0.3)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_resizing_in_onnx_is_pillows_to_the_grey_level():
    class Resize(torch.nn.Module):
        def forward(self, image, box):
            return [resizing.resized(image, box, (40, 32), kind) for kind in resizing.RESAMPLINGS]

    program = torch.onnx.export(
        Resize().eval(),
        (torch.zeros((48, 64, 3), dtype=torch.uint8), torch.zeros(4).double()),
        dynamic_shapes=({0: "height", 1: "width"}, None),
        opset_version=resizing.OPSET,
        custom_translation_table=resizing.translations(),
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    rng = np.random.default_rng(0)
    for turn in range(100):
        width, height = np.exp(rng.uniform(0, 6, 2)).astype(int) if turn else (1, 1)
        pixels = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
        x, y = (np.sort(rng.choice(side + 1, 2, replace=False)) for side in (width, height))
        box = (x[0], y[0], x[1], y[1]) if turn % 2 else (0, 0, width, height)
        found = session.run(None, {"image": pixels, "box": np.array(box, dtype=float)})
        for kind, own in zip(resizing.RESAMPLINGS, found, strict=True):
            expected = Image.fromarray(pixels).resize((40, 32), kind, box)
            np.testing.assert_array_equal(np.moveaxis(own, 0, 2), expected)
