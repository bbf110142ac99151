"""A new kind of input, or of head, takes a file's worth of classes and a line to register it."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch

import cbmlab
from cbmlab.copies.datasets import with_copies
from cbmlab.data.inputs import Inputs
from cbmlab.encoders.hardware import Compute, Hardware
from cbmlab.models.featurisers.base import Featuriser
from cbmlab.models.kinds import FEATURISERS, HEADS
from cbmlab.models.layers.classifiers import ClassifierOptions, fit_concept_classifier
from cbmlab.models.method import FittedCBM
from cbmlab.models.parts import LabelHead
from cbmlab.readers.input_columns import INPUT_COLUMNS, TableRows

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
BRIEF = {"lr": 0.05, "epochs": 30}
ALPHABET = "abcdefghij"


class Words(Inputs[str]):
    kind = "words"
    noun = "word"

    def digests(self):
        return [hashlib.sha256(word.encode()).hexdigest() for word in self]

    def preview(self, row):
        return self[row]


def read_words(source, table, header, root):
    cells = table.cells[header]
    return TableRows(list(map(str, cells.index)), Words(tuple(cells)), f"{header}: the words")


@dataclass
class LetterCounter:
    hardware: Hardware
    checkpoint = None

    @property
    def provenance(self):
        return {"model": "letters", "revision": "1"}

    def embed(self, inputs):
        return np.array([[word.count(letter) for letter in ALPHABET] for word in inputs], "float32")


@dataclass(frozen=True, eq=False)
class WordFeaturiser(Featuriser):
    kind = Words.kind

    @classmethod
    def backbone_name(cls, chosen):
        return "letters"

    @classmethod
    def new_encoder(cls, inputs, backbone, compute):
        return LetterCounter(compute.hardware())

    def open_encoder(self, provenance, compute, folder):
        return LetterCounter(compute.hardware())

    def parse(self, given):
        return Words((given,) if isinstance(given, str) else tuple(given))


@dataclass(frozen=True, eq=False)
class NearestMean(LabelHead):
    kind = "nearest mean"

    means: np.ndarray  # (classes, k)
    temperature: float = 1.0

    def logits(self, features, scores):
        return -np.linalg.norm(scores[:, None] - self.means, axis=2) / self.temperature

    def divided_by(self, divisor):
        return replace(self, temperature=self.temperature * divisor)


def fit_nearest_mean(data, options):
    data, layer = fit_concept_classifier(data, options)
    scores = pd.DataFrame(layer(data.features[data.train]))
    means = scores.groupby(data.classes[data.train]).mean().to_numpy()
    return FittedCBM(data, layer, NearestMean(means))


@pytest.fixture
def words():
    rng = np.random.default_rng(0)
    return Words(tuple("".join(rng.permutation(list(ALPHABET))[:5]) for _ in range(160)))


@pytest.fixture
def counts(words):
    """A data set of the words' features, whose class is whether a word has an a or a b."""
    features = LetterCounter(None).embed(words)
    table = pd.DataFrame(features[:, :2].astype(int), columns=["has a", "has b"])
    labels = np.where(table.any(axis=1), "with", "without")
    return cbmlab.load_dataset(table.assign(label=labels), features=features)


def test_a_new_kind_of_input_is_trained_on_saved_loaded_and_audited(
    words, counts, tmp_path, monkeypatch
):
    monkeypatch.setitem(FEATURISERS, WordFeaturiser.kind, WordFeaturiser)
    monkeypatch.setitem(INPUT_COLUMNS, ("word",), read_words)
    table = pd.DataFrame(counts.truth.astype(int), columns=counts.vocabulary.names)
    table.assign(label=counts.labels, word=list(words)).to_csv(tmp_path / "words.csv", index=False)
    data = cbmlab.load_dataset(tmp_path / "words.csv")
    assert (data.inputs, data.vocabulary) == (words, counts.vocabulary)
    data = replace(data, copies=None)
    tmp_path /= "out"
    assert "160 words" in repr(data)
    repeated = with_copies(replace(data, inputs=words.take([0, 0, *range(2, 160)])))
    assert repeated.copies[1] == data.ids[0]

    audit = cbmlab.run(data, "cbm", tmp_path, options=BRIEF, metrics=[])
    assert audit.summary.loc["cbm", ["auc_c", "f1_y"]].min() > 0.95
    model = cbmlab.load_model(tmp_path / "cbm/model")
    saved = pd.read_csv(tmp_path / "cbm/scores.csv").filter(like="score:")
    np.testing.assert_allclose(model.concepts(data), saved, atol=1e-4)
    assert model.predict(["acdef", "gcdef"]).tolist() == ["with", "without"]
    assert repr(model.explain("acdef")).startswith("'acdef'\nwith")
    with pytest.raises(cbmlab.InputError, match="reads words, and was given features"):
        model.predict(counts)
    with pytest.raises(cbmlab.InputError, match="patches, so it needs images.*has only words"):
        cbmlab.train(data, "local-cbm")


def test_a_new_kind_of_head_is_saved_loaded_explained_and_audited(counts, tmp_path, monkeypatch):
    method = cbmlab.Method("nearest", fit_nearest_mean, ClassifierOptions)
    audit = cbmlab.run(counts, method, tmp_path, options=BRIEF, metrics=[])
    assert audit.summary.at["nearest", "f1_y"] > 0.9
    with pytest.raises(cbmlab.InputError, match="the kind 'nearest mean' is unknown"):
        cbmlab.load_model(tmp_path / "nearest/model")

    monkeypatch.setitem(HEADS, NearestMean.kind, NearestMean)
    model = cbmlab.load_model(tmp_path / "nearest/model")
    saved = pd.read_csv(tmp_path / "nearest/scores.csv").filter(like="prob:")
    np.testing.assert_allclose(model.predict_proba(counts), saved, atol=1e-4)
    assert set(model.predict(counts, {"has a": 1})) == {"with"}
    why = model.explain(LetterCounter(None).embed(["acdef"]))
    assert why.concepts["evidence"].idxmax() == "has a"


def test_a_plugins_network_is_put_on_the_chosen_device(counts, tmp_path, monkeypatch):
    asked_for = []

    class Small(torch.nn.Module):
        def __init__(self, width, concepts, classes, options):
            super().__init__()
            self.layer = torch.nn.Linear(width, concepts)

        def concepts(self, features):
            return self.layer(features).sigmoid()

        def classify(self, features, scores):
            return scores

        def to(self, device):
            asked_for.append(device)
            return self

    monkeypatch.setattr(Compute, "hardware", lambda self: Hardware(self.device, "float32", 4))
    method = cbmlab.Method("small", lambda data, options: Small(10, 2, 2, options), network=Small)
    cbmlab.train(counts, method, device="cuda:1").save(tmp_path)
    cbmlab.load_model(tmp_path, device="mps", plugins=method)
    assert asked_for == ["cuda:1", "mps"]
