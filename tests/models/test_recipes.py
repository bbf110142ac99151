"""What makes each method that method."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

import cbmlab
from cbmlab.data.annotations import AnnotatorTraits
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import open_encoder, unit_rows
from cbmlab.encoders.hardware import as_compute
from cbmlab.models.layers.autoencoder import AutoencoderOptions, fit_dictionary
from cbmlab.models.methods import cbm, vlg_cbm
from cbmlab.models.training.yes_no import YesNoOptions, with_yes_no, yes_no
from tests.training_data import planted_data


def test_an_independent_model_with_every_concept_corrected_is_its_head_on_the_truth(train, data):
    rng, rows = np.random.default_rng(0), data.split == "train"
    noisy = replace(data, truth=np.column_stack([data.truth[:, :3], rng.integers(2, size=120)]))
    noisy = replace(noisy, labels=np.where(noisy.truth[:, 3], "odd", data.labels).astype(object))
    model = train("cbm-independent", noisy)
    head = cbmlab.SparseHead().fit(noisy.truth[rows], noisy.labels[rows])
    corrected = model.predict(noisy, pd.DataFrame(noisy.truth, columns=data.vocabulary.names))
    assert corrected.tolist() == head.predict(noisy.truth).tolist() == noisy.labels.tolist()
    assert np.mean(model.predict(noisy) == noisy.labels) < 0.9  # it cannot see the planted concept
    assert model.scale == "probabilities"


def test_joint_training_leaks_more_as_the_concept_weight_falls():
    rng = np.random.default_rng(0)
    truth, classes = rng.integers(2, size=(1600, 3)), rng.integers(2, size=1600)
    features = np.column_stack([truth, classes]) + rng.normal(0, 0.4, (1600, 4))
    training, leaks = planted_data(features, truth, classes), []
    for weight in (100, 3, 0.01):
        fitted = cbm.fit_joint(
            training, cbm.JointOptions(concept_weight=weight, lr=0.01, epochs=25)
        )
        leaks.append(
            cbmlab.metrics.leak(fitted.concept_layer(features), truth, classes, training.train)
        )
    assert leaks[0].value < 0.15
    assert leaks[0].value < leaks[1].value < leaks[2].value
    assert leaks[2].value > 0.5


def test_balancing_lifts_a_rare_concepts_recall():
    rng = np.random.default_rng(0)
    truth = rng.random((2000, 1)) < 0.04
    training = planted_data(1.5 * truth + rng.normal(size=(2000, 2)), truth, np.arange(2000) % 2)

    def recall(balanced):
        options = cbm.CbmOptions(balanced=balanced, lr=0.02, epochs=15)
        return np.mean(
            cbm.fit_sequential(training, options).concept_layer(training.features)[truth] > 0
        )

    assert recall(True) > 0.75 > 0.4 > recall(False)


def test_early_stopping_keeps_the_best_weights_not_the_last():
    rng = np.random.default_rng(0)
    noise = rng.integers(2, size=(80, 2))
    training = planted_data(rng.normal(size=(80, 200)), noise, np.arange(80) % 2)
    prompt_spec, long = (
        cbm.fit_sequential(training, cbm.CbmOptions(lr=0.05, epochs=n, patience=99))
        for n in (3, 60)
    )
    assert (
        prompt_spec.concept_layer(training.features) == long.concept_layer(training.features)
    ).all()


def test_naive_has_an_svm_head(train, data, answers, tiny_clip):
    model, rows = train("naive", annotations=answers, backbone=tiny_clip), data.split == "train"
    scores = model.concepts(data).to_numpy()
    svm = LinearSVC(class_weight="balanced", dual=False).fit(scores[rows], data.labels[rows])
    logits = scores @ model.weights.to_numpy().T + model.bias.to_numpy()
    margins = (logits[:, 1] - logits[:, 0]) * model.provenance["temperature"]
    np.testing.assert_allclose(margins, svm.decision_function(scores), atol=1e-6)


def test_labo_starts_from_its_class_priors_and_selects_what_tells_classes_apart(
    train, data, answers, tiny_clip
):
    proposers = [("cool",), ("cool",), ("warm",), ("warm", "cool")]  # blue, green, red, bright
    concepts = (replace(c, classes=of) for c, of in zip(data.vocabulary, proposers, strict=True))
    given = {"data": replace(data, vocabulary=Vocabulary(tuple(concepts))), "annotations": answers}
    untrained = train("labo", **given, backbone=tiny_clip, lr=1e-9, epochs=1, temperature=1)
    start = untrained.weights * untrained.provenance["temperature"]
    np.testing.assert_allclose(start.loc["warm"], np.exp([0, 0, 1, 1]) / (2 + 2 * np.e), atol=1e-6)
    chosen = train("labo", **given, backbone=tiny_clip, per_class=1).vocabulary.names
    assert len(chosen) == 2
    assert "colour: red" in chosen
    assert "bright" not in chosen


def test_vlg_cbm_drops_what_is_never_detected_and_has_hidden_layers(
    train, data, answers, tiny_clip
):
    scores = 0.1 + 0.2 * data.truth * [1, 0, 1, 1]
    detected = replace(answers, scores=scores, scale="probabilities")
    model = train("vlg-cbm", annotations=detected, backbone=tiny_clip, threshold=0.15)
    assert model.provenance["dropped"] == ["colour: green"]
    assert len(model._cbm.concept_layer.layers) == 4
    with pytest.raises(cbmlab.InputError, match="threshold 0.9 gives no concept both"):
        train("vlg-cbm", annotations=detected, backbone=tiny_clip, threshold=0.9)


def test_a_crop_has_the_concepts_whose_boxes_lie_on_it(train, data, answers, tiny_clip):
    boxes = np.full((120, 4, 1, 5), np.nan)
    boxes[:, :, 0] = [
        [0.9, 0, 0, 16, 16],
        [0.9, 1, 0, 16, 16],
        [0.9, 16, 16, 32, 32],
        [0.1, 0, 0, 16, 16],
    ]
    boxed = replace(answers, scores=boxes[:, :, 0, 0], scale="probabilities", boxes=boxes)
    encoder = open_encoder(tiny_clip, as_compute("cpu"))
    training = planted_data(np.zeros((120, 1)), boxed.scores, np.arange(120) % 2)
    training = replace(training, annotations=boxed, inputs=data.inputs, encoder=encoder)
    training = replace(training, concepts=yes_no(training, YesNoOptions()))
    crops = vlg_cbm.crops_to_concepts(training, vlg_cbm.VlgCbmOptions(crop_probability=0.5))
    assert {tuple(row) for row in crops.labels} == {(1, 1, 0, 0), (0, 0, 1, 0)}
    corners = [image.load().crop((16, 16, 32, 32)) for image in data.images[:90]]
    gaps = np.abs(crops.features[:, None] - cbmlab.embed(corners, tiny_clip, device="cpu")).max(2)
    assert ((gaps.min(axis=1) < 1e-4) == crops.labels[:, 2]).all()

    boxed = replace(boxed, scores=data.truth)
    plain, cropped = (
        train("vlg-cbm", annotations=boxed, backbone=tiny_clip, crop_probability=chance).weights
        for chance in (0, 0.3)
    )
    assert not plain.equals(cropped)


def test_ph_cbm_projects_onto_the_texts_or_onto_vectors_from_examples(train, data, tiny_clip):
    encoder = open_encoder(tiny_clip, as_compute())
    texts = unit_rows(encoder.embed_texts([c.phrasings[0] for c in data.vocabulary]))
    projected = encoder.embed(data.images) @ texts.T
    np.testing.assert_allclose(train("ph-cbm").concepts(data), projected, atol=1e-5)
    assert roc_auc_score(data.truth, projected) < 0.8  # random weights know no words
    from_examples = train("ph-cbm", bank="examples", examples=10, svm_c=10)
    assert roc_auc_score(data.truth, from_examples.concepts(data)) > 0.97


def test_a_residual_predicts_what_the_concepts_cannot(train, squares):
    data = cbmlab.load_dataset(squares, concepts=["bright"])
    plain, hybrid = (train("ph-cbm", data, bank="examples", residual=r) for r in (False, True))
    assert np.mean(plain.predict(data) == data.labels) < 0.7
    assert np.mean(hybrid.predict(data) == data.labels) > 0.9
    assert "bypasses the concepts" in repr(hybrid.explain(data.images[0]))


def test_the_autoencoder_recovers_a_planted_dictionary_and_none_from_noise():
    rng = np.random.default_rng(0)
    atoms = unit_rows(rng.normal(size=(24, 20)))
    codes = (rng.random((3000, 24)) < 0.08) * rng.uniform(0.5, 1.5, (3000, 24))

    def recovery(features):
        training = planted_data(features, codes[:, :1], np.arange(3000) % 2)
        found = fit_dictionary(
            training, AutoencoderOptions(units=48, sparsity=0.2, epochs=120, lr=0.01)
        )
        return (atoms @ found.directions.T).max(axis=1)

    assert recovery(3 + codes @ atoms + rng.normal(0, 0.02, (3000, 20))).min() > 0.95
    assert recovery(rng.normal(size=(3000, 20))).max() < 0.85


def test_dn_cbm_names_its_units(train, data, answers, tiny_clip, tmp_path):
    (tmp_path / "words.txt").write_text("sun\nsea\n")
    named = train("dn-cbm", words=tmp_path / "words.txt").vocabulary.names
    assert {name.split(" (unit ")[0] for name in named} <= {"sun", "sea"}
    scores = train("dn-cbm", annotations=answers, backbone=tiny_clip).concepts(data)
    red = scores.corrwith(pd.Series(data.truth[:, 2])).idxmax()
    assert red.startswith("colour: red")
    assert scores.min(axis=None) == 0


@pytest.mark.parametrize(
    ("scale", "traits", "expected"),
    [
        ("cosines", {}, [[0, 1, 0], [1, 0, 0], [1, 0, 1], [0, 1, 1]]),
        ("probabilities", {"architecture": "owlvit"}, [[0, 1, 0], [1, 0, 0], [1, 0, 1], [0, 1, 1]]),
        ("probabilities", {}, [[0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 1]]),
    ],
)
def test_scores_become_labels_by_their_scale(answers, scale, traits, expected):
    scores = np.array([[0.1, 0.2, 0.1], [0.7, 0.6, 0.2], [0.4, 0.3, 0.3], [0.1, 0.3, 0.9]])
    training = replace(
        planted_data(scores, scores, np.arange(4) % 2),
        vocabulary=answers.vocabulary.take([0, 1, 3]),
        annotations=replace(answers, scale=scale, traits=AnnotatorTraits(**traits)),
    )
    assert with_yes_no(training, YesNoOptions()).concepts.tolist() == expected
