"""Models and audits ask a concept's kind, and the target, and so follow a new one."""

from dataclasses import replace

import numpy as np
import pytest

import cbmlab
from cbmlab.auditing.evaluate import evaluate
from cbmlab.data.kinds import KINDS, YES_NO, YesNo
from cbmlab.data.score_tables import ScoreTable
from cbmlab.data.target import Target
from cbmlab.data.vocabulary import Concept, Vocabulary, is_exhaustive
from cbmlab.metrics.concordance import CONCORDANCES, Concordance
from cbmlab.models.scoring import score_table
from tests.training_data import BRIEFLY


class Reversed(YesNo):
    """Its score falls where it is present, and an expert may set it to a half."""

    name = "reversed"
    values_in_words = "0, 0.5 or 1"

    def admits(self, values):
        return super().admits(values) | (values == 0.5)

    def loss(self, functional, scores, labels, weights):
        return super().loss(functional, -scores, labels, weights)

    def intervention_values(self, scores, labels, scale):
        return -super().intervention_values(-scores, labels, scale)

    def corrected(self, scores, settings, ends, is_monotone):
        return np.where(np.isnan(settings), scores, ends[0] + settings * (ends[1] - ends[0]))


@pytest.fixture
def kind(monkeypatch):
    usual = CONCORDANCES[YES_NO.name]
    concordance = Concordance(
        lambda score, *rest: usual.overall(-score, *rest),
        lambda score, *rest: usual.within_class(-score, *rest),
    )
    monkeypatch.setitem(KINDS, "reversed", Reversed())
    monkeypatch.setitem(CONCORDANCES, "reversed", concordance)
    return Reversed()


def test_a_kind_is_what_trains_corrects_stores_and_audits(kind, squares, tiny_clip, tmp_path):
    concepts = Concept("colour: red"), Concept("colour: green", kind=kind), Concept("bright")
    data = cbmlab.load_dataset(squares, concepts=Vocabulary(concepts))
    cbmlab.train(data, "cbm", backbone=tiny_clip, **BRIEFLY["cbm"]).save(tmp_path / "model")
    model = cbmlab.load_model(tmp_path / "model")
    assert model.vocabulary.kinds == (YES_NO, kind, YES_NO)

    scores = model.concepts(data)
    follows = np.diag(np.corrcoef(scores.T, data.truth.T), 3)
    assert (follows * [1, -1, 1] > 0.7).all()

    green = scores["colour: green"][data.split == "train"]
    halfway = model.concepts(data, {"colour: green": 0.5})
    np.testing.assert_allclose(halfway["colour: green"], green.quantile([0.05, 0.95]).mean())
    assert halfway.drop(columns="colour: green").equals(scores.drop(columns="colour: green"))
    assert (model.concepts(data, {"colour: green": 1})["colour: green"] < green.median()).all()
    for name, value, words in (("bright", 0.5, "0 .absent."), ("colour: green", 2, "0, 0.5 or")):
        with pytest.raises(cbmlab.InputError, match=words):
            model.concepts(data, {name: value})

    def audited(table):
        found = evaluate(table, [], references=False, seed=0, with_curves=False).concepts
        return found[["auc", "within_class_auc"]]

    table = score_table(model, data)
    own = audited(table)
    as_yes_no = audited(replace(table, kinds={}))
    assert (own.loc["colour: green"] > 0.9).all()
    np.testing.assert_allclose(as_yes_no.loc["colour: green"], 1 - own.loc["colour: green"])
    assert as_yes_no.drop("colour: green").equals(own.drop("colour: green"))


def test_yes_no_adds_nothing_to_files_or_keys_and_another_kind_does(kind):
    plain = Vocabulary((Concept("red"),))
    other = Vocabulary((Concept("red", kind=kind),))
    (saved,) = plain.as_json()
    assert " ".join(saved) == "name prompts group contrast classes region definition"
    assert plain.identity() == [["red", (), None, None, ()]] != other.identity()
    assert Vocabulary.from_json(other.as_json()) == other != Vocabulary.from_json([saved])
    with pytest.raises(cbmlab.InputError, match="concept kind"):
        Vocabulary.from_json([saved | {"kind": "colour"}])


def test_the_within_class_test_takes_its_strata_from_the_target():
    class OneStratum(Target):
        def strata(self, labels):
            return np.zeros(len(labels), dtype=int)

    rng = np.random.default_rng(0)
    classes = np.arange(400) % 2
    truth = 1.0 * (classes ^ (rng.random(400) < 0.15))[:, None]
    blind = (classes + rng.normal(0, 0.1, 400))[:, None]
    table = ScoreTable(blind, ("a",), truth, ("a",), classes.astype(str).astype(object), "logits")
    by_class, pooled = (
        evaluate(replace(table, target=target), [], references=False, seed=0).concepts.loc["a"]
        for target in (Target(), OneStratum())
    )
    assert by_class["within_class_auc"] == pytest.approx(0.5, abs=0.1)
    assert pooled["within_class_auc"] == pytest.approx(pooled["auc"])
    assert pooled["auc"] > 0.8


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ([[1, 0], [0, 1], [0, np.nan]], {}, True),
        ([[1, 0], [0, 0]], {}, False),
        ([[1], [1]], {}, False),
        ([[1, 0], [1, np.nan]], {"least_rows": 2}, False),
        ([[1, np.nan]], {}, False),
        ([[1, np.nan]], {"least_rows": 0}, True),
        ([[1, 1]], {}, True),
        ([[1, 1]], {"exactly_one": True}, False),
    ],
)
def test_a_group_is_exhaustive_by_its_fully_labelled_rows(labels, options, expected):
    assert is_exhaustive(np.array(labels, dtype=float), **options) is expected
