"""A user's model gets the whole audit: with its head, its embeddings, and categorical truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import cbmlab
from cbmlab.errors import CbmlabWarning
from tests.findings import findings
from tests.simulated import simulate

QUICK = {"metrics": [], "references": False}
pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


@pytest.fixture(scope="module")
def data():
    return simulate(600, leak=0.4)


@pytest.fixture(scope="module")
def head(data):
    return LogisticRegression().fit(data.scores[data.train], data.labels[data.train])


@pytest.fixture(scope="module")
def by_weights(data, head):
    given = {"weights": head.coef_, "bias": head.intercept_, "split": data.split}
    return cbmlab.audit(*data.arrays, **given, **QUICK)


def test_weights_and_bias_give_the_heads_figures(data, head, by_weights, tmp_path):
    model, test = by_weights.summary.loc["model"], ~data.train
    predicted = head.predict(data.scores[test])
    assert model["f1_y"] == pytest.approx(f1_score(data.labels[test], predicted, average="macro"))
    assert model["accuracy_y"] == pytest.approx(np.mean(predicted == data.labels[test]))
    assert model["named_f1"] < model["f1_y"] - 0.2
    assert model["anec_5"] == pytest.approx(model["accuracy_y"], abs=0.05)
    assert by_weights.concepts["influence"].sum() == pytest.approx(1)
    curve = pd.read_csv(by_weights.save(tmp_path).with_name("interventions.csv")).query(
        "order == 'random'"
    )
    assert curve["f1_y"].iloc[0] == pytest.approx(model["f1_y"])
    assert curve["f1_y"].iloc[-1] < model["f1_y"] - 0.2
    assert "corrections_harm" in findings(by_weights)


def test_a_function_a_module_and_any_order_of_columns_give_the_same(data, head, by_weights):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(6, 3).double()
    layer.load_state_dict(
        {"weight": torch.tensor(head.coef_), "bias": torch.tensor(head.intercept_)}
    )
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), layer)
    frames = (
        pd.DataFrame(a, columns=[f"concept {j}" for j in range(6)]).iloc[:, ::-1]
        for a in data.arrays[:2]
    )
    cases = [
        (data.arrays, {"head": head.decision_function}),
        (data.arrays, {"head": module}),
        ((torch.tensor(data.scores), *data.arrays[1:]), {"head": lambda s: layer(s)}),
        (data.arrays, {"head": lambda s: head.decision_function(s)[:, ::-1], "classes": [2, 1, 0]}),
        ((*frames, data.labels), {"head": lambda s: head.decision_function(s[:, ::-1])}),
    ]
    for arrays, given in cases:
        found = cbmlab.audit(*arrays, split=data.split, **given, **QUICK).summary
        pd.testing.assert_frame_equal(found, by_weights.summary.drop(columns="nec"))
    assert module[0].training


def test_one_logit_for_two_classes_and_a_head_that_takes_logarithms(data):
    labels = np.where(data.labels == 0, "yes", "no")
    fit = LogisticRegression().fit(data.scores, labels)
    for scores, given in (
        (data.scores, {"weights": fit.coef_, "bias": fit.intercept_}),
        (expit(data.scores), {"head": lambda p: logit(p) @ fit.coef_[0] + fit.intercept_}),
    ):
        model = cbmlab.audit(scores, data.truth, labels, **given, **QUICK).summary.loc["model"]
        assert model["accuracy_y"] == pytest.approx(fit.score(data.scores, labels))
        assert 0.3 < model["named_f1"] < model["f1_y"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"bias": [0, 0, 0]}, "Give weights= too"),
        ({"weights": np.ones((3, 6)), "bias": [0, 0]}, "bias has 2 values"),
        ({"head": lambda s: s[:, :2]}, "a column for each of the classes"),
        ({"head": lambda s: s[:, 9]}, r"head failed on scores of shape \(600, 6\): IndexError"),
        ({"head": np.ones((3, 6))}, "head must be a function"),
        ({"head": lambda s: s[:, :3], "classes": ["a", "b", "c"]}, "lacks '0', '1', '2'"),
        ({"embeddings": np.ones((600, 5, 2))}, "a vector for each score"),
    ],
)
def test_a_bad_head_names_its_cause(data, given, cause):
    with pytest.raises(cbmlab.InputError, match=cause):
        cbmlab.audit(*data.arrays, **given)


def test_embeddings_need_one_audit(data, head, tmp_path):
    honest = simulate(600).scores
    vectors = np.stack([honest, data.scores], axis=2)
    given = {"truth": data.truth, "labels": data.labels, "split": data.split}
    both = cbmlab.audit(
        honest, embeddings=vectors, head=lambda e: head.decision_function(e[:, :, 1]), **given
    )
    of_scores, of_vectors = cbmlab.audit(honest, **given), cbmlab.audit(vectors, **given)
    assert both.summary[["auc_c", "dis"]].equals(of_scores.summary[["auc_c", "dis"]])
    assert both.summary[["leak", "ois"]].equals(of_vectors.summary[["leak", "ois"]])
    assert both.concepts["verdict"].equals(of_scores.concepts["verdict"])
    assert both.summary.at["model", "named_f1"] < both.summary.at["model", "f1_y"] - 0.2
    assert findings(both)["class_leak"].values["read"] == "embeddings"
    assert "Every concept passed" not in str(both)
    assert both.save(tmp_path).with_name("interventions.csv").exists()


@pytest.fixture(scope="module")
def categorical():
    rng = np.random.default_rng(0)
    codes = np.column_stack([rng.integers(3, size=300), rng.integers(2, size=300)])
    names = ["colour: blue", "colour: green", "colour: red", "big"]
    truth = pd.DataFrame(np.column_stack([np.eye(3)[codes[:, 0]], codes[:, 1]]), columns=names)
    words = pd.DataFrame(
        {
            "big": np.array(["no", "yes"])[codes[:, 1]],
            "colour": np.array(["Blue", "green", "red"])[codes[:, 0]],
        }
    )
    return (
        3 * truth - 1.5 + rng.normal(size=truth.shape),
        truth,
        codes,
        words,
        rng.integers(2, size=300),
    )


def test_categorical_truth_as_words_or_codes(categorical, command, tmp_path):
    scores, truth, codes, words, labels = categorical
    expected = cbmlab.audit(scores, truth, labels, **QUICK)
    choices = f1_score(codes[:, 0], scores.to_numpy()[:, :3].argmax(axis=1), average="macro")
    answers = f1_score(codes[:, 1], scores["big"] > 0, average="macro")
    assert expected.summary.at["model", "f1_c"] == pytest.approx((choices + answers) / 2)
    coded = pd.DataFrame(codes, columns=["colour", "big"])
    for given in (words, words.astype("category"), coded, codes):
        found = cbmlab.audit(scores, given, labels, **QUICK)
        pd.testing.assert_frame_equal(found.concepts, expected.concepts)
    with pytest.warns(CbmlabWarning, match="in order, for 'colour: 0', 'colour: 1'"):
        unnamed = cbmlab.audit(scores.to_numpy(), coded, labels, **QUICK)
    pd.testing.assert_frame_equal(unnamed.summary, expected.summary)

    table = pd.concat([scores.add_prefix("score:"), words.add_prefix("true:")], axis=1)
    table.assign(label=labels).to_csv(tmp_path / "scores.csv", index=False)
    assert command("audit", tmp_path / "scores.csv", "--out", tmp_path / "out")[0] == 0
    saved = pd.read_csv(tmp_path / "out/concepts.csv")
    assert saved["auc"].tolist() == pytest.approx(expected.concepts["auc"].tolist())


def test_a_blank_category_is_unknown_and_one_without_a_score_is_refused(categorical):
    scores, truth, _, words, labels = categorical
    blanked = words.assign(colour=words["colour"].mask(np.arange(300) < 100))
    concepts = cbmlab.audit(scores, blanked, labels, **QUICK).concepts
    assert (concepts["positives"] + concepts["negatives"]).tolist() == [200, 200, 200, 300]
    with pytest.raises(cbmlab.InputError, match="'colour' holds 'pink', but there are scores only"):
        cbmlab.audit(scores, words.replace("red", "pink"), labels)
    pair = pd.DataFrame({"big: yes": scores["big"], "big: no": -scores["big"]})
    assert (cbmlab.audit(pair, truth[["big"]], labels, **QUICK).concepts["auc"] > 0.9).all()
