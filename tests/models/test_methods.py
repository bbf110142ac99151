import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab import InputError
from cbmlab.errors import CbmlabWarning
from cbmlab.models.methods import METHODS


@pytest.mark.parametrize("method", METHODS)
def test_learns_the_label_and_predicts_the_same_after_saving(train, data, method, tmp_path):
    model, test = train(method), data.take(data.split == "test")
    # A weighted mean of four random-weight similarities, or their yes and no, can only do so much.
    assert np.mean(model.predict(test) == test.labels) > (
        0.72 if method in ("labo", "naive", "vlg-cbm", "prompt-cbm") else 0.9
    )
    model.save(tmp_path / "model")
    loaded = cbmlab.load_model(tmp_path / "model")
    assert (loaded.predict_proba(test) == model.predict_proba(test)).all()
    assert loaded.vocabulary == model.vocabulary
    first = test.images[0]
    assert loaded.predict([first.path, first.load()]).tolist() == [model.predict(test)[0]] * 2


@pytest.mark.parametrize("method", METHODS)
def test_test_rows_take_no_part_and_only_methods_of_the_truth_read_it(train, data, method):
    rng, test = np.random.default_rng(0), data.split == "test"
    hidden = (
        test
        if method.startswith(("cbm", "local-cbm", "tuned", "probe"))
        else np.ones(120, dtype=bool)
    )
    truth = np.where(hidden[:, None], rng.permutation(data.truth), data.truth)
    scrambled = replace(
        data, truth=truth, labels=np.where(test, rng.permutation(data.labels), data.labels)
    )
    assert (train(method, scrambled).predict_proba(data) == train(method).predict_proba(data)).all()
    reseeded = train(method, seed=1).predict_proba(data) != train(method).predict_proba(data)
    assert reseeded.any() == (method != "ph-cbm")  # a text bank leaves nothing to chance


def test_cbm_learns_concepts_from_the_known_labels_only(train, data):
    truth = np.where(np.random.default_rng(0).random(data.truth.shape) < 0.5, np.nan, data.truth)
    truth[:, 0] = np.nan
    with pytest.warns(CbmlabWarning, match="leaves out 'colour: blue'"):
        scores = train("cbm", replace(data, truth=truth), hidden=16).concepts(data)
    assert (
        np.mean((scores > 0) == data.truth[:, 1:]) > 0.95
    )  # unknown taken as no would halve recall


def test_labo_reads_the_similarities_through_weights_that_sum_to_one(train, data, annotations):
    model = train("labo", temperature=50)
    np.testing.assert_allclose(model.concepts(data), annotations.scores, atol=1e-6)
    np.testing.assert_allclose(model.weights.sum(axis=1) * model.provenance["temperature"], 50)
    assert (model.weights > 0).all(axis=None)


@pytest.mark.parametrize("method", ["naive", "labo", "lf-cbm", "vlg-cbm", "ph-cbm"])
def test_any_annotations_are_what_is_learned(train, data, answers, tiny_clip, method):
    model = train(method, annotations=answers, backbone=tiny_clip)
    assert roc_auc_score(data.truth, model.concepts(data)) > 0.95
    assert np.mean(model.predict(data) == data.labels) > 0.9


def test_lf_cbm_standardises_and_drops_what_is_unseen_or_unlearnable(train, data, annotations):
    noise = np.random.default_rng(0).exponential(size=120)
    scores = np.column_stack([data.truth[:, 0], data.truth[:, 1] - 5, noise, data.truth[:, 3]])
    given = replace(annotations, scores=scores)
    model = train("lf-cbm", annotations=given, interpretability_cutoff=0.7)
    assert model.provenance["dropped"] == ["colour: green", "colour: red"]
    on_train = model.concepts(data)[data.split == "train"]
    np.testing.assert_allclose([on_train.mean(), on_train.std()], [[0, 0], [1, 1]], atol=1e-9)
    with pytest.warns(CbmlabWarning, match="No concept passes lf-cbm's clip_cutoff=99"):
        assert len(train("lf-cbm", clip_cutoff=99).vocabulary) > 0


def test_without_val_rows_some_train_rows_validate(train, data):
    model = train("cbm", replace(data, split=np.where(data.split == "test", "test", "train")))
    assert np.mean(model.predict(data) == data.labels) > 0.9


def test_mistakes_are_named(train, data, annotations):
    with pytest.raises(InputError, match="Unknown cbm option 'lamm'. Did you mean 'lam'"):
        train("cbm", lamm=1)
    with pytest.raises(InputError, match="learns from true concepts"):
        train("cbm", replace(data, truth=None))
    with pytest.raises(InputError, match="annotations lack 1 image"):
        train(
            "labo",
            replace(
                data,
                ids=tuple(
                    "x" if s == "train" and i == np.argmax(data.split == "train") else name
                    for i, (name, s) in enumerate(zip(data.ids, data.split, strict=True))
                ),
            ),
        )


def test_a_damaged_or_newer_model_is_refused(train, tmp_path):
    train("cbm").save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        cbmlab.load_model(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99.*Upgrade"):
        cbmlab.load_model(tmp_path)
