"""Texts, wherever images go."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab import InputError
from cbmlab.annotators.chat.local import LocalTextChat
from cbmlab.annotators.chat.replies import about_text
from cbmlab.auditing.wording.retelling import retelling
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.sentences import DEFAULT_TEXT_MODEL, open_sentence_encoder
from tests import tiny_models
from tests.reviews import HOSTILE, write_reviews
from tests.scripted_server import completion

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
FLOAT32 = as_compute("cpu", "float32")
SENTENCES = ["  The FOOD was good.\n", "bad", "the room was loud and the staff was rude , Café"]
QUICK = {"steps": 60, "lr": 3e-3, "batch_size": 16}


@pytest.fixture(scope="module")
def tiny_bert(tmp_path_factory):
    pytest.importorskip("transformers")
    return str(tiny_models.save_sentence_bert(tmp_path_factory.mktemp("bert")))


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    return write_reviews(tmp_path_factory.mktemp("reviews"))


@pytest.fixture(scope="module")
def result(reviews, tiny_bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CBMLAB_CACHE", str(folder / "cache"))
        audit = cbmlab.run(reviews, out=folder / "out", backbone=tiny_bert, options=QUICK)
    return audit, folder / "out"


def test_the_default_encoder_gives_the_sentence_transformers_embeddings():
    library = pytest.importorskip("sentence_transformers")
    expected = library.SentenceTransformer(DEFAULT_TEXT_MODEL, device="cpu").encode(SENTENCES)
    found = open_sentence_encoder(DEFAULT_TEXT_MODEL, FLOAT32).embed(SENTENCES)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "flags",
    [["cls_token"], ["max_tokens", "mean_sqrt_len_tokens"], ["weightedmean_tokens"], ["lasttoken"]],
)
def test_each_pooling_is_that_librarys_in_either_form_of_its_files(flags, tmp_path):
    library = pytest.importorskip("sentence_transformers")
    folder = tiny_models.save_sentence_bert(tmp_path / "stated", flags, is_unit=False)
    theirs = library.SentenceTransformer(str(folder), device="cpu")
    theirs.save(str(tmp_path / "saved"))
    for own in (folder, tmp_path / "saved"):
        found = open_sentence_encoder(own, FLOAT32).embed(SENTENCES)
        np.testing.assert_allclose(found, theirs.encode(SENTENCES), atol=1e-5)


def test_the_end_of_a_long_text_is_read(tiny_bert):
    encoder = open_sentence_encoder(tiny_bert, FLOAT32)
    start = "the room was quiet " * 20
    with pytest.warns(cbmlab.errors.CbmlabWarning, match="2 longer texts had to be read in pieces"):
        good, bad = encoder.embed([start + "good", start + "bad"])
    assert np.abs(good - bad).max() > 1e-3
    (pieces,) = encoder.pieces([start])
    assert sum(len(piece) - 2 for piece in pieces) == 80


def test_run_tunes_and_reads_the_aspects_and_speaks_of_texts(result):
    audit, folder = result
    assert audit.summary.at["tuned-cbm", "within_class_auc"] > 0.9
    page = (folder / "report.html").read_text()
    prose = re.sub(r"(?s)<(script|style|pre).*?</\1>|<[^>]*>", " ", page)
    said = " ".join([audit.describe(), prose, (folder / "concepts.csv").read_text()])
    assert re.findall(r".{0,30}\b[Ii]mages?\b.{0,30}", said) == []


def test_shuffled_aspects_are_not_seen(reviews, tiny_bert, tmp_path):
    table = pd.read_csv(reviews)
    for aspect in ("food", "loud"):
        shuffled = table.groupby("label")[aspect].transform(np.random.default_rng(0).permutation)
        table[aspect] = shuffled.where(table["split"] != "test", table[aspect])
    settings = {"backbone": tiny_bert, "options": QUICK, "metrics": []}
    audit = cbmlab.run(table, out=tmp_path, **settings)
    assert audit.summary.at["tuned-cbm", "within_class_auc"] < 0.7


def test_mistakes_are_shown_as_text_and_stay_out_of_the_page(
    reviews, tiny_bert, tmp_path, open_page
):
    table = pd.read_csv(reviews)
    table["text"] += HOSTILE
    cbmlab.run(
        table, methods="cbm", out=tmp_path, backbone=tiny_bert, metrics=[], options={"epochs": 1}
    )
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        assert (b"the food was" in file.read_bytes()) == (file.name == "report.private.js"), file
    shown = open_page(tmp_path / "report.html").locator(".mistakes blockquote").all_text_contents()
    assert shown
    assert set(shown) <= set(table["text"])


def test_predict_takes_strings_and_tables(result, reviews, command, tmp_path):
    model = result[1] / "tuned-cbm/model"
    text = "the food was good * ? " + "the room was quiet " * 30
    status, out, err = command("predict", model, text, "--set", "food=bad", "--json")
    assert status == 0, err
    assert json.loads(out)[0]["text"] == text
    assert command("predict", model, "the food was bad")[1].startswith("'the food was bad'\npoor")
    pd.read_csv(reviews)[["id", "text"]].to_csv(tmp_path / "new.csv", index=False)
    assert "Give the text itself" in command("predict", model, tmp_path / "new.csv")[2]
    assert command("predict", model, tmp_path / "new.csv", "--out", tmp_path / "p.csv")[0] == 0
    loaded = cbmlab.load_model(model)
    expected = loaded.predict(pd.read_csv(reviews)["text"])
    assert pd.read_csv(tmp_path / "p.csv")["prediction"].tolist() == list(expected)
    for wrong, cause in ((" ", "blank"), (tmp_path, "reads texts"), (np.eye(2), "reads texts")):
        with pytest.raises(InputError, match=cause):
            loaded.predict(wrong)


def test_a_tuned_model_is_whole_without_its_backbone(reviews, tmp_path, monkeypatch):
    backbone = tiny_models.save_sentence_bert(tmp_path / "bert", ["cls_token"])
    model = cbmlab.train(cbmlab.load_dataset(reviews), backbone=str(backbone), steps=2)
    expected = model.concepts(SENTENCES)
    model.save(tmp_path / "model")
    shutil.rmtree(backbone)
    monkeypatch.setenv("CBMLAB_CACHE", str(tmp_path / "other"))
    pd.testing.assert_frame_equal(
        cbmlab.load_model(tmp_path / "model").concepts(SENTENCES), expected
    )


@pytest.mark.parametrize("method", ["probe-cbm", "cbm", "prompt-cbm", "labo", "lf-cbm", "ph-cbm"])
def test_the_methods_of_embeddings_take_texts(method, reviews, tiny_bert):
    data = cbmlab.load_dataset(reviews, limit=60)
    brief = (
        {"epochs": 2} if method in ("cbm", "labo") else {"steps": 2} if method == "lf-cbm" else {}
    )
    model = cbmlab.train(data, method, backbone=tiny_bert, **brief)
    assert model.backbone["model"] == tiny_bert
    assert model.predict_proba(SENTENCES).shape == (3, 2)


def test_what_needs_pixels_says_so(reviews, tiny_bert, tiny_clip, tmp_path):
    data = cbmlab.load_dataset(reviews, limit=60)
    for attempt in (
        lambda: cbmlab.train(data, "local-cbm"),
        lambda: cbmlab.train(data, "vlg-cbm"),
        lambda: cbmlab.train(data, "cbm", unfreeze=1),
        lambda: cbmlab.annotate(data, "crops"),
        lambda: cbmlab.mark(data, 5, tmp_path / "marks"),
        lambda: cbmlab.locality(lambda texts: np.ones((len(texts), 4)), data),
    ):
        with pytest.raises(InputError, match="needs images") as caught:
            attempt()
        assert "--features" not in str(caught.value)
    with pytest.raises(InputError, match="Only images have 'flips'"):
        cbmlab.train(data, backbone=tiny_bert, flips="all")
    with pytest.raises(InputError, match="use a sentence encoder"):
        cbmlab.train(data, backbone=tiny_clip)


def test_a_column_of_another_name_is_drafted_and_a_blank_text_is_refused(reviews):
    table = pd.read_csv(reviews).rename(columns={"text": "Review"})
    assert 'text = "Review"' in cbmlab.check(table).recipe
    data = cbmlab.load_dataset(table, recipe={"text": "Review", "concepts": ["loud"]})
    assert (list(data.inputs), list(data.ids)) == (list(table["Review"]), list(table["id"]))
    table.loc[3, "Review"] = " "
    with pytest.raises(InputError, match="Review"):
        cbmlab.load_dataset(table, recipe={"text": "Review"})


def test_without_an_id_a_text_keeps_its_name_when_the_table_is_sorted(reviews):
    table = pd.read_csv(reviews).drop(columns="id")
    table = pd.concat([table, table[:1]], ignore_index=True)
    first, second = (cbmlab.load_dataset(own) for own in (table, table.sort_values("text")))
    assert len(set(first.ids)) == len(table)
    assert dict(zip(first.ids, first.inputs, strict=True)) == dict(
        zip(second.ids, second.inputs, strict=True)
    )
    edited = cbmlab.load_dataset(table[:9].assign(edit_of=[None] * 8 + [2]))
    assert edited.edits.originals.tolist() == [-1] * 8 + [2]


def test_the_recorded_options_train_the_same_model(reviews, tiny_bert):
    data = cbmlab.load_dataset(reviews, limit=60)
    model = cbmlab.train(data, backbone=tiny_bert, steps=2)
    again = cbmlab.train(data, backbone=tiny_bert, **model.provenance["options"])
    pd.testing.assert_frame_equal(again.concepts(SENTENCES), model.concepts(SENTENCES))


def test_beside_images_or_features_a_yes_or_no_called_text_is_a_concept(squares):
    table = pd.read_csv(squares).assign(text=lambda own: own.index % 2)
    assert "text" in cbmlab.load_dataset(table, image_root=squares.parent).vocabulary.names
    features = np.random.default_rng(0).random((len(table), 3))
    data = cbmlab.load_dataset(table.drop(columns="image"), features=features)
    assert "text" in data.vocabulary.names


def test_similarity_is_the_cosine_and_a_server_is_sent_the_text(reviews, tiny_bert, server):
    data = cbmlab.load_dataset(reviews, limit=6, concepts=["loud"])
    vectors = open_sentence_encoder(tiny_bert, as_compute()).embed(["loud", *data.inputs])
    scores = cbmlab.annotate(data, model=tiny_bert).scores[:, 0]
    np.testing.assert_allclose(scores, vectors[1:] @ vectors[0], atol=0.01)
    server.script = lambda _: completion("Yes")
    cbmlab.annotate(data, "chat", base_url=server.url, model="any")
    sent = [request.body["messages"][0]["content"] for request in server.requests]
    assert {message.split('"""')[1] for message in sent} == set(data.inputs)


def test_a_real_chat_model_shares_the_text_among_its_questions():
    chat = LocalTextChat(
        find_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct"), FLOAT32.hardware(), 4
    )
    asked = [about_text("It was noisy.", f"Yes or No: is it {what}?") for what in ("loud", "a cat")]
    expected = np.vstack([chat.full_pass("", chat.prompt([question])) for question in asked])
    np.testing.assert_allclose(chat.masses("", asked), expected, atol=1e-4)
    assert expected.sum(axis=1).min() > 0.05
    with pytest.raises(InputError, match="Shorten it"):
        chat.masses(long := "so loud " * 9000, [about_text(long, "Is it loud?")])


def test_an_expert_labels_texts_on_the_page(reviews, tiny_bert, tmp_path, open_page):
    table = pd.read_csv(reviews)
    table["text"] += HOSTILE
    settings = {"out": tmp_path, "backbone": tiny_bert}
    asked = cbmlab.repair(table, budget=24, **settings)
    texts = pd.read_csv(asked.sheet.with_name("texts.csv"))
    page = open_page(asked.page)
    assert page.locator("#text").text_content() == texts["text"][0]
    assert page.locator("#text").is_visible()
    page.locator("#next").click()
    assert page.locator("#place").text_content() == "Text 2 of 24"
    assert page.locator("#text").text_content() == texts["text"][1]
    sheet = pd.read_csv(asked.sheet)
    truth = table.drop_duplicates("text").set_index("text").loc[texts["text"]]
    sheet[["food", "loud"]] = truth[["food", "loud"]].to_numpy()
    sheet.to_csv(tmp_path / "answers.csv", index=False)
    repaired = cbmlab.repair(table, labels=tmp_path / "answers.csv", budget=0, **settings)
    assert (
        repaired.audit.summary.at["repaired", "auc_c"]
        > repaired.audit.summary.at["before", "auc_c"]
    )


def test_a_study_in_folds_takes_texts(reviews, tiny_bert, tmp_path):
    (file := tmp_path / "study.toml").write_text(
        f"methods = ['probe-cbm', 'labo']\nmetrics = []\noptions = {{backbone = '{tiny_bert}'}}\n"
        f"datasets = [{{path = '{reviews}', limit = 60, folds = 2}}]"
    )
    cbmlab.study(file, tmp_path / "out")
    models = [json.loads(own.read_text()) for own in tmp_path.glob("out/jobs/*/model/model.json")]
    assert [model["parts"]["featuriser"]["kind"] for model in models] == ["texts"] * 2


def test_an_export_reads_texts_without_torch(result, tmp_path):
    pytest.importorskip("onnxscript")
    model = cbmlab.load_model(result[1] / "tuned-cbm/model", device=FLOAT32)
    folder = cbmlab.export(model, tmp_path / "handover")
    texts = [*SENTENCES, "the food was bad " * 30]
    program = (
        "import runpy, sys; sys.modules.update(torch=None, cbmlab=None, transformers=None);"
        "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    script = [sys.executable, "-c", program, folder / "predict.py"]
    said = subprocess.check_output([*script, *texts, "--set", "loud=1"], text=True)
    found = [float(row["prob:poor"]) for row in csv.DictReader(io.StringIO(said))]
    np.testing.assert_allclose(found, model.predict_proba(texts, {"loud": 1})[:, 1], atol=1e-3)
    card = (folder / "model-card.md").read_text()
    assert "numpy pillow tokenizers\n" in card
    assert not re.search(r"\bimages?\b", card)


def test_retelling_leaves_names_flags_and_paths():
    retell = retelling("text", ["brand image"])
    kept = "'an image', brand image, --no-images, images/a.png, image.jpg, image_size, images=False"
    assert retell(f"An image's class. Images: {kept}; 3 images.") == (
        f"A text's class. Texts: {kept}; 3 texts."
    )
