import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab.cli.demo import correct_a_grey_scene
from cbmlab.metrics.questions import question_gains
from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor
from tests.training_data import planted_data

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
SHAPES = ["shape: flat", "shape: round", "shape: tall"]


@pytest.fixture(scope="module")
def lesions(tmp_path_factory):
    """Features show each finding with noise. 'spiky' matters most, and 'idle' not at all."""
    rng = np.random.default_rng(0)
    n = 1200
    spiky, dark, idle = rng.integers(2, size=(3, n))
    shape = rng.integers(3, size=n)
    is_bad = rng.random(n) < expit(5 * spiky + 2 * dark + 2 * (shape == 2) - 4.3)
    truth = np.column_stack([spiky, dark, idle, np.eye(3)[shape]])
    table = {"label": np.where(is_bad, "bad", "good"), "spiky": spiky, "dark": dark, "idle": idle}
    file = tmp_path_factory.mktemp("lesions") / "data.csv"
    pd.DataFrame(table | {"shape": np.array(["flat", "round", "tall"])[shape]}).to_csv(
        file, index=False
    )
    return cbmlab.load_dataset(file, features=truth + rng.normal(0, 0.6, truth.shape))


@pytest.fixture(scope="module")
def model(lesions):
    return cbmlab.train(lesions)


def answers_of(data):
    return pd.DataFrame(data.truth, columns=data.vocabulary.names)


def test_the_head_reads_calibrated_probabilities_and_a_correction_is_the_value(model, lesions):
    test = lesions.take(lesions.split == "test")
    table = model.predict_table(test)
    np.testing.assert_allclose(
        table.filter(like="present:"), table.filter(like="score:"), atol=1e-5
    )
    chances = table["score:spiky"].to_numpy()
    for rows in (chances < 0.3, chances > 0.7):
        assert test.truth[rows, 0].mean() == pytest.approx(chances[rows].mean(), abs=0.08)
    np.testing.assert_array_equal(model.concepts(test, answers_of(test)), test.truth)

    before = model.concepts(test)[SHAPES]
    after = model.concepts(test, {"shape: flat": 0})[SHAPES]
    np.testing.assert_allclose(
        after["shape: tall"], before["shape: tall"] / (1 - before.iloc[:, 0])
    )


def test_a_correction_can_be_said_as_the_table_says_it(model, lesions):
    case = lesions.take([0])
    in_words = model.concepts(case, {"Shape": "Tall", "dark": "yes"})
    pd.testing.assert_frame_equal(in_words, model.concepts(case, {"shape: tall": 1, "dark": 1}))
    with pytest.raises(cbmlab.InputError, match="value of 'shape' 'oval'.*'flat', 'round'"):
        model.concepts(case, {"shape": "oval"})
    with pytest.raises(cbmlab.InputError, match="Set 'dark' to 1 or yes"):
        model.concepts(case, {"dark": "very"})


def test_with_every_correction_it_is_as_good_as_the_true_concepts(model, lesions):
    is_test = lesions.split == "test"
    test = lesions.take(is_test)
    reference = LogisticRegression().fit(lesions.truth[~is_test], lesions.labels[~is_test])
    best = roc_auc_score(test.labels, reference.predict_proba(test.truth)[:, 1])
    assert roc_auc_score(test.labels, model.predict_proba(test)[:, 1]) < best - 0.05
    corrected = model.predict_proba(test, answers_of(test))[:, 1]
    assert roc_auc_score(test.labels, corrected) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize("labelled", [2000, 60])
def test_the_head_does_not_lean_on_a_leak_that_a_correction_removes(labelled):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(2000, 2))
    classes = np.where(rng.random(2000) < 0.85, truth[:, 0], 1 - truth[:, 0])
    # The second concept has nothing to do with the class, but its probability gives that away.
    probabilities = np.column_stack([0.2 + 0.6 * truth[:, 0], 0.4 + 0.2 * classes])
    labels = np.where(np.arange(2000)[:, None] < labelled, truth, np.nan)
    data = planted_data(probabilities, labels, classes)
    options = CorrectableHeadOptions(signs=False)
    head = correctable_cbm(data, Extractor(()), options, probabilities, labels).head
    assert np.mean(head(truth).argmax(axis=1) == classes) > 0.83
    plain = cbmlab.SparseHead().fit(probabilities, classes)
    assert plain.score(truth, classes) < 0.6


def test_rows_that_were_learned_too_well_borrow_the_held_out_rows_errors():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=800)
    truth = 1.0 * np.column_stack([classes, classes])
    data = planted_data(truth, truth, classes)
    probabilities = 0.05 + 0.9 * truth
    probabilities[~data.train, 1] = rng.choice([0.05, 0.95], 200)  # only memorised

    def weights(is_held_out):
        options = CorrectableHeadOptions()
        fitted = correctable_cbm(data, Extractor(()), options, probabilities, truth, is_held_out)
        return fitted.head.weight[1]

    assert weights(None)[0] == pytest.approx(weights(None)[1], rel=0.05)
    assert weights(~data.train)[0] > 3 * weights(~data.train)[1]


def test_gains_are_the_expected_information_where_effects_are_small():
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 0.05, (2, 4))
    logits = rng.normal(size=2)
    chances = np.array([0.2, 0.7, 0.5, 0.1])
    units = np.array([0, 1, 0, 0])
    wanted = []
    for unit in (0, 1):
        odds = np.append(chances[units == unit], 1 - chances[units == unit].sum())
        moves = np.vstack([effects.T[units == unit], [0, 0]])
        after = softmax(logits + moves - odds @ moves, axis=1)
        wanted.append(entropy(odds @ after) - odds @ entropy(after, axis=1))
    found = question_gains(softmax(logits)[None], effects, chances[None], units)
    np.testing.assert_allclose(found[0], wanted, rtol=0.05)


def test_it_asks_what_matters_and_stops_when_no_answer_would_change_the_decision(model, lesions):
    test = lesions.take(lesions.split == "test")
    names = {"shape": SHAPES} | {name: [name] for name in ("spiky", "dark", "idle")}
    possible = [{name: value} for name in ("spiky", "dark", "idle") for value in (0, 1)]
    possible += [{name: 1} for name in SHAPES]
    firsts, counts, agreements = [], [], []
    for row in range(40):
        case = test.take([row])
        truth = answers_of(case).iloc[0]
        answers = {}
        asked = []
        while len(questions := model.questions(case, answers)):
            assert questions["gain"].is_monotonic_decreasing
            assert not set(asked) & set(questions["concept"])
            asked.append(questions["concept"][0])
            answers |= truth[names[asked[-1]]].to_dict()
        decision = model.predict(case, answers)[0]
        for answer in (answer for answer in possible if not answer.keys() & answers.keys()):
            assert model.predict(case, answers | answer)[0] == decision
        firsts += asked[:1]
        counts.append(len(asked))
        agreements.append(decision == model.predict(case, truth.to_dict())[0])
    assert firsts.count("spiky") > 0.7 * len(firsts)
    assert np.mean(counts) < 3
    assert np.mean(agreements) > 0.95
    with pytest.raises(cbmlab.InputError, match="questions takes one"):
        model.questions(test)


def test_the_curve_of_the_most_useful_first_is_the_highest(lesions, tmp_path):
    cbmlab.run(lesions, out=tmp_path, metrics=[])
    curves = pd.read_csv(tmp_path / "interventions.csv").set_index(["corrected", "order"])["f1_y"]
    assert curves[1].idxmax() == "most useful first"
    assert curves[1].max() > curves[4].max() - 0.03
    assert curves[4].nunique() == 1


def test_the_demo_corrects_a_colour_that_the_model_cannot_see(squares, tiny_clip):
    data = cbmlab.load_dataset(squares)
    model = cbmlab.train(data, "probe-cbm", backbone=tiny_clip)
    said = correct_a_grey_scene(model, data.take(data.labels == "warm"))
    assert "Told the colour (red), it says 'warm'" in said


def test_predict_asks_in_turn(model, lesions, command, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    np.save(tmp_path / "case.npy", [[0.5, 0.5, 0.5, 0.3, 0.3, 0.3]])

    def ask(typed):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        status, out, err = command(
            "predict", tmp_path / "model", tmp_path / "case.npy", "--ask", "--json"
        )
        assert status == 0, err
        return json.loads(out)[0], err

    found, said = ask("maybe\nn\nn\n1\nn\n")
    assert said.count("spiky? y or n") == 2
    assert "'maybe' is not one of the answers" in said
    assert (found["label"], found["scores"]["spiky"]) == ("good", 0)
    assert "No answer would change that." in said
    assert "idle" not in found["intervened"]
    found, said = ask("y\ny\n")
    assert (found["label"], found["scores"]["spiky"]) == ("bad", 1)
    found, said = ask("\n" * 4)
    assert (found["intervened"], "Only what you skipped" in said) == ([], True)
    assert "shape? 1 flat, 2 round, 3 tall; Enter" in said
    assert ask("q\n")[0]["intervened"] == ask("")[0]["intervened"] == []
