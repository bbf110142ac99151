import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab.encoders import checkpoints
from cbmlab.locating.boxes import with_context
from cbmlab.models.training.workload import Workload
from cbmlab.models.tuning import descent
from cbmlab.models.tuning.objective import Objective
from cbmlab.models.tuning.sites import Site, take_pictures
from cbmlab.solvers.platt import fit_rescaling
from tests import tiny_models

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
ALONE = {"frozen_share": 0, "lr": 2e-3}  # a random backbone has much to learn


def write_dots(folder, count=160):
    """A dot that is red or blue, in the left or the right half. Red on the left is the class."""
    rng = np.random.default_rng(0)
    rows = []
    for index in range(count):
        is_red, is_left = index % 2, index // 2 % 2
        pixels = rng.normal(120, 8, (32, 32, 3))
        x = rng.integers(0, 5) + (0 if is_left else 16)
        y = rng.integers(0, 21)
        pixels[y : y + 12, x : x + 12] = (230, 20, 20) if is_red else (20, 20, 230)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{index}.png")
        rows.append(
            {
                "image": f"{index}.png",
                "label": "ab"[is_red * is_left],
                "red": is_red,
                "left": is_left,
            }
        )
    pd.DataFrame(rows).to_csv(folder / "data.csv", index=False)
    return cbmlab.load_dataset(folder / "data.csv")


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    return write_dots(tmp_path_factory.mktemp("dots"))


@pytest.fixture
def tune(tiny_dinov2):
    def run(data, **options):
        return cbmlab.train(data, backbone=tiny_dinov2, **ALONE | {"steps": 12} | options)

    return run


def auc_of(model, data, name):
    test = data.take(data.split == "test")
    return roc_auc_score(test.truth_for([name])[:, 0], model.concepts(test)[name])


def sites_of(model):
    return model._cbm.featuriser.network.sites


def test_it_mirrors_only_where_that_keeps_every_concepts_meaning(dots, tune):
    only_colour = replace(dots, vocabulary=dots.vocabulary.take([0]), truth=dots.truth[:, :1])
    assert sites_of(tune(only_colour))[0].views > 1
    model = tune(dots, steps=60)
    assert (model.method, sites_of(model)[0].views) == ("tuned-cbm", 1)
    assert auc_of(model, dots, "left") > 0.95


def test_left_of_survives_every_flip_and_turn(dots, tune):
    assert auc_of(tune(dots, flips="all", steps=450), dots, "left") > 0.9


def test_it_learns_from_partial_labels_and_nothing_from_shuffled_ones(dots, tune):
    rng = np.random.default_rng(0)
    partial = np.where(rng.random(dots.truth.shape) < 0.5, np.nan, dots.truth)
    assert auc_of(tune(replace(dots, truth=partial), steps=80), dots, "left") > 0.95
    shuffled = np.column_stack([dots.truth[:, 0], rng.permutation(dots.truth[:, 1])])
    noise = replace(dots, truth=shuffled)
    assert auc_of(tune(noise, steps=80), noise, "left") < 0.7


def test_a_marked_concept_is_read_at_its_place_and_nowhere_else(roaming, tune):
    model = tune(roaming, steps=80)
    test = roaming.take(roaming.split == "test")
    assert auc_of(model, roaming, "wing: red") > 0.95
    row = next(row for row, marks in enumerate(test.regions.marks) if marks["head"])
    places = model.explain(test.images[row]).places
    (wing,) = test.regions.marks[row]["wing"]
    assert np.hypot(*(places.loc["wing: red", ["x", "y"]] - [wing.x, wing.y])) < 5
    assert cbmlab.locality(model, roaming, budget=100).value > 10


def test_a_killed_tuning_goes_on_to_the_same_model(dots, tune, monkeypatch, tmp_path):
    whole = tune(dots).concepts(dots)
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(descent, "SECONDS_BETWEEN_SAVES", 0)
    steps = []
    real = torch.nn.utils.clip_grad_norm_

    def counting(*arguments):
        steps.append(1)
        if len(steps) == 8:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", counting)
    with pytest.raises(KeyboardInterrupt):
        tune(dots)
    pd.testing.assert_frame_equal(tune(dots).concepts(dots), whole)
    assert len(steps) == 12 + 1
    tune(dots, lam=0.01)
    assert len(steps) == 12 + 1


def test_run_needs_no_method_and_its_model_needs_no_hub(
    dots, tiny_dinov2, command, tmp_path, monkeypatch
):
    hub = shutil.copytree(tiny_dinov2, tmp_path / "hub" / ("a" * 40))
    monkeypatch.setattr(checkpoints, "download", lambda name, _: hub)
    flags = ["--folds", "2", "--option", "steps=5", "--metric", "leak"]
    status, _, err = command("run", dots.source, *flags, "--out", tmp_path / "out")
    assert status == 0, err
    assert err.count("Tuning 3 networks takes") == 1
    assert err.index("Tuning 3 networks takes") < err.index("Auditing")
    folder = tmp_path / "out/tuned-cbm/model"
    assert json.loads((folder / "model.json").read_text())["backbone"]["model"].endswith("small")
    before = cbmlab.load_model(folder).predict_proba(dots)
    shutil.rmtree(hub)
    monkeypatch.setattr(checkpoints, "download", None)
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "empty"))
    np.testing.assert_allclose(cbmlab.load_model(folder).predict_proba(dots), before, atol=1e-3)


def test_without_a_method_the_best_that_applies_is_named(
    dots, roaming, tiny_clip, tiny_dinov2, tiny_resnet, capsys
):
    features = cbmlab.load_dataset(dots.source, features=cbmlab.embed(dots, tiny_clip))
    assert cbmlab.train(features).method == "probe-cbm"
    assert cbmlab.train(dots, backbone=tiny_resnet).method == "probe-cbm"
    assert capsys.readouterr().err.count("Using probe-cbm") == 2
    guessing = cbmlab.train(replace(dots, truth=None), backbone=tiny_clip)
    assert guessing.method == "prompt-cbm"
    assert "cbmlab repair" in " ".join(str(guessing.explain(dots.images[0])).split())
    options = {"backbone": tiny_dinov2, "crops.model": tiny_clip}
    few = replace(roaming.take(np.arange(24)), truth=None)
    assert cbmlab.train(few, **options).method == "local-vlm"
    assert capsys.readouterr().err.count("unchecked. `cbmlab repair`") == 2


def test_other_vision_transformers_are_tuned_and_a_dozen_images_do(dots, tiny_clip, tmp_path):
    vit = tiny_models.save_vit_classifier(tmp_path)
    for backbone, size in ((tiny_clip, 48), (vit, None)):
        model = cbmlab.train(dots, backbone=backbone, steps=30, image_size=size, **ALONE)
        assert auc_of(model, dots, "red") > 0.95
    few = cbmlab.train(dots.take(np.arange(12)), backbone=vit, steps=2)
    assert np.isfinite(few.predict_proba(dots)).all()


def test_a_size_that_the_patches_dont_divide_is_refused(dots, tune):
    with pytest.raises(cbmlab.InputError, match="patches of 4 pixels.* such as 32, not 31"):
        tune(dots, image_size=31)


def test_the_eight_views_are_the_squares_symmetries_and_magnifying_cuts_nothing_off():
    pixels = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    boxes = np.tile([0.0, 0, 1, 1], (8, 1))
    taken = take_pictures(Site((0,), None, 16), [pixels] * 8, boxes, np.arange(8), "cpu")
    found = [p.permute(1, 2, 0).round().byte().numpy().tobytes() for p in taken.pixels]
    wanted = [np.rot90(p, turn).tobytes() for p in (pixels, pixels[:, ::-1]) for turn in range(4)]
    assert (found[:2], set(found)) == ([wanted[0], wanted[4]], set(wanted))
    assert not taken.geometry.any()

    ramp = np.tile(np.arange(256, dtype=np.uint8)[None, :, None], (256, 1, 3))
    site = Site((0,), None, 128, magnification=2)
    line = take_pictures(site, [ramp], boxes[:1], np.zeros(1, int), "cpu").pixels[0, 0, 64].numpy()
    assert (line[0] < 3, line[-1] > 252) == (True, True)
    assert line[65] - line[64] == pytest.approx(1, abs=0.01)  # an even resize gives 2


def test_the_loss_is_cross_entropy_over_the_answers_that_the_labels_leave_open():
    nan = np.nan
    labels = np.array([[1, 0, 0, 1], [0, 0, 1, 0], [0, nan, nan, nan], [nan] * 4])
    logits = torch.tensor(np.random.default_rng(0).normal(size=(4, 4)))
    objective = Objective(labels, [[0, 1, 2], [3]], np.zeros(4, dtype=int))
    objective._offsets *= 0
    wanted = torch.nn.functional.cross_entropy(
        logits[:2, :3], torch.tensor([0, 2]), reduction="sum"
    )
    wanted -= (logits[0, 3].sigmoid() * (-logits[1, 3]).sigmoid()).log()
    wanted -= logits[2, :3].softmax(dim=0)[1:].sum().log()
    assert float(objective(logits, np.arange(4))) == pytest.approx(float(wanted))


def test_a_concept_that_the_class_decides_costs_a_blind_network_less():
    classes = np.arange(100) % 2
    blind = torch.zeros((100, 1))
    follows = Objective(1.0 * classes[:, None], [[0]], classes)(blind, np.arange(100))
    varies = Objective(1.0 * (np.arange(100) < 50)[:, None], [[0]], classes)(blind, np.arange(100))
    assert float(varies) == pytest.approx(100 * np.log(2))
    assert float(follows) < 0.3 * float(varies)


def test_rescaling_undoes_overconfidence_and_leaves_alone_what_no_label_judges():
    rng = np.random.default_rng(0)
    true = rng.normal(-1, 2, (5000, 3))
    labels = 1.0 * (rng.random(true.shape) < expit(true))
    slopes, intercepts = fit_rescaling(3 * true + 1, labels)
    found = expit((3 * true + 1) * slopes + intercepts)
    np.testing.assert_allclose(found, expit(true), atol=0.04)
    np.testing.assert_allclose(fit_rescaling(true, labels * np.nan), [[1] * 3, [0] * 3])


def test_an_areas_box_gains_context_and_stays_in_the_image():
    assert with_context((40, 45, 60, 60), (100, 100)) == (34, 36, 66, 68)
    assert with_context((0, 0, 100, 20), (100, 80)) == (0, 0, 100, 48)


def test_the_forecast_counts_the_fits_that_are_left_and_is_said_once(capsys):
    workload = Workload(fits=6, quicker="Try this.")
    workload.count_fit()
    workload.forecast(lambda: 240)
    workload.forecast(lambda: 240)
    line = " ".join(capsys.readouterr().err.split())
    assert line.count("Tuning") == 1
    assert line.startswith("Tuning 5 networks takes about 20 minutes.")
    assert line.endswith("Try this.")
