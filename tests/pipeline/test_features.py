"""Features in place of images, along the whole route."""

import json

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab import InputError, load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture
def files(tmp_path):
    """The label needs two of three concepts, which the features show."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(200, 3))
    table = pd.DataFrame(truth, columns=list("abc")).assign(label=truth.sum(axis=1) >= 2)
    table.assign(id=[f"item {n}" for n in range(200)]).to_csv(tmp_path / "data.csv", index=False)
    np.save(
        tmp_path / "x.npy",
        np.column_stack([truth, np.ones((200, 3))]) + rng.normal(0, 0.1, (200, 6)),
    )
    scores = pd.DataFrame(
        truth + rng.normal(0, 0.1, truth.shape), columns=[f"score:{c}" for c in "abc"]
    )
    scores.assign(id=[f"item {n}" for n in range(200)]).to_csv(tmp_path / "scores.csv", index=False)
    return tmp_path


def test_features_train_the_model_that_their_images_do(squares, tiny_clip):
    images = load_dataset(squares)
    features = cbmlab.embed(images, tiny_clip)
    of_images = cbmlab.train(images, "cbm", backbone=tiny_clip, epochs=5)
    of_features = cbmlab.train(load_dataset(squares, features=features), "cbm", epochs=5)
    np.testing.assert_allclose(
        of_features.concepts(features), of_images.concepts(images), atol=1e-5
    )
    with pytest.raises(InputError, match="was given images"):
        of_features.predict(images)
    with pytest.raises(InputError, match="was given 3"):
        of_features.predict(features[:, :3])
    with pytest.raises(InputError, match="reads images"):
        of_images.predict(load_dataset(squares, features=features))


@pytest.mark.parametrize("method", ["naive", "labo", "lf-cbm", "vlg-cbm", "ph-cbm"])
def test_a_method_that_a_model_teaches_learns_from_annotations(files, method):
    data = load_dataset(files / "data.csv", features=files / "x.npy")
    with pytest.raises(InputError, match="has only features"):
        cbmlab.train(data, method)
    own = {"lr": 0.02} if method == "lf-cbm" else {}  # its usual steps are sized for wide features
    model = cbmlab.train(data, method, annotations=files / "scores.csv", **own)
    assert np.corrcoef(model.concepts(data)["a"], data.truth[:, 0])[0, 1] > 0.8


@pytest.mark.parametrize(
    ("method", "options", "why"),
    [
        ("dn-cbm", {}, "names its units"),
        ("local-cbm", {}, "patches"),
        ("cbm", {"unfreeze": 1}, "Changing the backbone"),
        ("cbm", {"backbone": "some/net"}, "take the place of 'some/net'"),
    ],
)
def test_the_others_say_why_not(files, method, options, why):
    with pytest.raises(InputError, match=why):
        cbmlab.train(load_dataset(files / "data.csv", features=files / "x.npy"), method, **options)


def test_features_follow_their_rows_through_a_recipe_and_a_sample(files):
    numbers = np.arange(200.0)[:, None]
    data = load_dataset(files / "data.csv", features=numbers, recipe="drop.a=1", limit=30)
    assert [f"item {row.vector[0]:.0f}" for row in data.inputs] == list(data.ids)
    for wrong, message in (
        (numbers[1:], "has 199 rows, and DATA has 200"),
        (np.where(numbers == 7, np.nan, numbers), "row 7 .from 0. has a missing"),
        (numbers[:, :, None], "Pool or flatten"),
    ):
        with pytest.raises(InputError, match=message):
            load_dataset(files / "data.csv", features=wrong)
    np.save(files / "objects.npy", np.array([{}] * 200))
    with pytest.raises(InputError, match="cannot be read as plain numbers"):
        load_dataset(files / "data.csv", features=files / "objects.npy")


def test_a_frame_of_features_in_another_order_is_not_paired_by_guess(files):
    frame = pd.read_csv(files / "data.csv").sample(frac=1, random_state=0)
    features = pd.DataFrame(np.arange(200.0))
    with pytest.raises(InputError, match="in another order"):
        load_dataset(frame, features=features)
    data = load_dataset(frame, features=features.loc[frame.index])
    assert [f"item {row.vector[0]:.0f}" for row in data.inputs] == list(data.ids)


def test_folds_and_then_predictions_from_the_command(files, command):
    reading = files / "data.csv", "--features", files / "x.npy"
    options = "--method", "cbm", "--folds", 2, "--metric", "ece", "--option", "epochs=20"
    assert command("run", *reading, *options, "--out", files / "out")[0] == 0
    model = files / "out/cbm/model"
    truth = pd.read_csv(files / "data.csv")["label"]
    for given in (reading, [files / "x.npy"]):
        assert command("predict", model, *given, "--out", files / "p.csv")[0] == 0
        assert (pd.read_csv(files / "p.csv")["prediction"] == truth).mean() > 0.9
    np.save(files / "one.npy", np.load(files / "x.npy")[0])
    (explained,) = json.loads(command("predict", model, files / "one.npy", "--json")[1])
    assert explained["label"] == str(truth[0])


def test_a_study_and_a_simulated_repair(files):
    (files / "study.toml").write_text(
        'methods = ["cbm"]\nmetrics = []\n'
        '[[datasets]]\npath = "data.csv"\nname = "items"\nfeatures = "x.npy"\n'
    )
    assert cbmlab.study(files / "study.toml", files / "study").results["auc_c"].min() > 0.95
    given = {"features": files / "x.npy", "annotations": files / "scores.csv"}
    repaired = cbmlab.repair(files / "data.csv", 20, files / "repair", simulate=True, **given)
    assert repaired.summary.at["repaired", "auc_c"] > 0.95
    with pytest.raises(InputError, match="An expert needs images"):
        cbmlab.repair(files / "data.csv", 20, files / "rounds", **given)
