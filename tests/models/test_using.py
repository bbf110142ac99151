"""Explanations and interventions."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from cbmlab import InputError
from cbmlab.data.kinds import YES_NO
from cbmlab.readers.scores.audit_files import read_score_table


@pytest.mark.parametrize(
    ("method", "options"), [("cbm", {}), ("labo", {}), ("ph-cbm", {"residual": True})]
)
def test_contributions_add_up_to_the_logit(train, data, method, options):
    model, image = train(method, **options), data.images[0]
    why = model.explain(image)
    assert why.label == model.predict(image)[0]
    assert why.contributions.sum() + why.bias + why.residual == pytest.approx(why.logit)
    assert bool(why.residual) == bool(options)
    if not options:
        logits = model.concepts(image).iloc[0] @ model.weights.T + model.bias
        assert why.logit == pytest.approx(logits[why.label])
        np.testing.assert_allclose(softmax(logits.to_numpy()), model.predict_proba(image)[0])


def test_an_intervention_writes_train_percentiles_and_respects_the_group(train, data):
    model, green = train("cbm"), data.images[1]
    on_train = model.concepts(data)[data.split == "train"]
    corrected = model.concepts(green, {"Colour: Red": True}).iloc[0]
    assert corrected["colour: red"] == pytest.approx(on_train["colour: red"].quantile(0.95))
    assert corrected["colour: green"] == pytest.approx(on_train["colour: green"].quantile(0.05))
    assert corrected["bright"] == model.concepts(green)["bright"][0]
    assert model.predict([green, green], {"colour: red": [np.nan, 1]}).tolist() == ["cool", "warm"]


def test_a_rare_concepts_present_level_is_an_image_that_has_it():
    scores = np.where(np.arange(1000) < 20, 6.0, -6.0)[:, None]
    assert YES_NO.intervention_values(scores, 1.0 * (scores > 0), "logits").tolist() == [[-6], [6]]


def test_bad_interventions_are_named(train, data):
    model = train("cbm")
    for wrong, message in [
        ({"colour: rd": 1}, "Did you mean 'colour: red'"),
        ({"colour: red": 1, "colour: blue": 1}, "group 'colour' is exclusive"),
        ({"bright": 7}, "to 0 .absent. or 1"),
        ({"bright": [0, 1]}, "each of the 1 images"),
        ({"bright": "maybe"}, "to 1 or yes, or to 0 or no"),
        (["bright"], "maps concepts"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(data.images[0], wrong)


def test_predict_explains_as_text_json_and_picture(train, data, squares, command, tmp_path):
    (model := train("cbm")).save(saved := tmp_path / "model")
    red, green = (image.path for image in data.images[:2])
    status, out, _ = command("predict", saved, red, green, "--picture", tmp_path / "why.png")
    assert status == 0
    assert f"{red}: warm" in out
    assert out.count("colour: ") == 2  # one line for the group, of each image
    assert Image.open(tmp_path / "why-2.png").width > 500

    (found,) = json.loads(command("predict", saved, green, "--set", "colour: red=yes", "--json")[1])
    assert found["label"] == "warm"
    assert sum(found["contributions"].values()) + found["bias"] == pytest.approx(found["logit"])
    assert len(found["intervened"]) == 3

    assert command("predict", saved, squares, "--out", tmp_path / "scores.csv")[0] == 0
    np.testing.assert_allclose(
        read_score_table(tmp_path / "scores.csv").scores, model.concepts(data)
    )
    for wrong, message in [
        ([squares], "Add --out"),
        ([squares, "--out", squares], "would be overwritten"),
        ([red, "--set", "bright=2"], "to 1 or yes"),
        ([red, "--set", "bright"], "CONCEPT=1"),
        ([red, "--picture", tmp_path / "why.doc"], "must end in"),
        ([tmp_path / "gone.png"], "gone.png"),
    ]:
        status, _, err = command("predict", saved, *wrong)
        assert status == 2
        assert message in err
