"""Whatever an audit is given with names or ids is matched by them, or refused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import cbmlab
from cbmlab.auditing.locality.functions import ScoreFunction
from cbmlab.errors import CbmlabWarning, InputError
from cbmlab.readers.scores.audit_arguments import make_score_table
from cbmlab.readers.scores.audit_files import read_score_table

RNG = np.random.default_rng(0)
IDS = [f"case {row}" for row in range(120)]
TRUTH = pd.DataFrame(RNG.integers(2, size=(120, 3)), IDS, ["round", "dark", "big"])
SCORES = 4 * TRUTH - 2 + RNG.normal(size=TRUTH.shape)
TWO = TRUTH["round"].map({0: "benign", 1: "malignant"})
THREE = (TRUTH["round"] + TRUTH["dark"]).map({0: "10", 1: "2", 2: "3"})


def probabilities(labels, **arguments):
    found = make_score_table(SCORES, TRUTH, labels, **arguments).probabilities
    return found[sorted(found)].to_numpy()


@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("method", ["predict_proba", "predict_log_proba", "decision_function"])
def test_a_fitted_model_keeps_its_probabilities_columns_and_classes(labels, method):
    turned = SCORES[["big", "round", "dark"]]
    fitted = LogisticRegression().fit(turned, labels)
    found = probabilities(labels, head=getattr(fitted, method))
    np.testing.assert_allclose(found, fitted.predict_proba(turned), atol=1e-9)


def test_a_model_that_was_fitted_on_other_columns_is_refused():
    fitted = LogisticRegression().fit(SCORES.rename(columns={"big": "long"}), TWO)
    with pytest.raises(InputError, match="only in the head's training data: 'long'"):
        probabilities(TWO, head=fitted.predict_proba)


@pytest.mark.parametrize(
    "arguments",
    [
        {"head": lambda s: expit(s[:, 0])},
        {"head": lambda s: softmax(s[:, :1] * [0, 1], axis=1)},
        {"head": lambda s: pd.DataFrame({"malignant": s[:, 0], "benign": 0})},
        {"head": lambda s: pd.Series(expit(-s[:, 0]), name="benign")},
        {"probabilities": expit(-SCORES["round"]).rename("benign")},
        {"weights": pd.Series({"big": 0, "dark": 0, "round": 1}), "bias": 0},
        {"weights": pd.DataFrame([[-1, 0, 0]], ["benign"], list(SCORES)), "bias": 0},
        {
            "weights": pd.DataFrame([[1, 0, 0], [0, 0, 0]], ["malignant", "benign"], list(SCORES)),
            "bias": pd.Series({"Benign": 1, "Malignant": 1}),
        },
    ],
)
def test_one_head_in_many_forms(arguments):
    np.testing.assert_allclose(probabilities(TWO, **arguments)[:, 1], expit(SCORES["round"]))


def test_the_locality_test_takes_a_heads_probabilities_as_such():
    model = ScoreFunction(np.asarray, tuple(SCORES), lambda s: softmax(s, axis=1), 8)
    np.testing.assert_allclose(model._probabilities(SCORES.to_numpy()), softmax(SCORES, axis=1))


@pytest.mark.parametrize(
    ("rows", "bias", "message"),
    [
        (["malignant", "bening"], [0, 0], "lack 'benign' of the labels"),
        (["malignant", "benign"], pd.Series({"bening": 0, "malignant": 1}), "bias is for"),
        (None, pd.Series({"malignant": 1, "benign": 0}), "bias is for"),
    ],
)
def test_a_head_whose_classes_are_unclear_is_refused(rows, bias, message):
    with pytest.raises(InputError, match=message):
        probabilities(TWO, weights=pd.DataFrame(np.eye(2, 3), rows), bias=bias)


def test_rows_whose_order_is_open_are_refused():
    with pytest.raises(InputError, match="truth and labels have their rows in different orders"):
        make_score_table(SCORES.to_numpy(), TRUTH[::-1], TWO)
    numbered = TRUTH.reset_index(drop=True)
    with pytest.raises(InputError, match=r"give truth.sort_index\(\)"):
        make_score_table(SCORES.reset_index(drop=True), numbered.sort_values("dark"))


def test_metrics_match_rows_by_their_ids():
    train = pd.Series(np.arange(120) < 80, IDS)
    for metric, rest in ((cbmlab.metrics.ctl, [TWO]), (cbmlab.metrics.leak, [THREE, train])):
        turned = metric(SCORES, TRUTH[::-1], *(column.sort_index() for column in rest))
        assert turned.value == metric(SCORES, TRUTH, *rest).value


def test_scores_that_are_named_for_a_categorys_values_get_those():
    words = np.array(["red", "green", "blue"] * 40)
    scores = SCORES.set_axis(["red", "green", "blue"], axis=1)
    np.testing.assert_array_equal(make_score_table(scores, words).truth[:3], np.eye(3))
    with pytest.raises(InputError, match="unclear which score is for which"):
        make_score_table(scores.rename(columns={"blue": "navy"}), words)
    with pytest.raises(InputError, match="unclear which score is for which"):
        make_score_table(SCORES.to_numpy(), pd.Series(pd.Categorical(words, words[:3])))


def test_subgroups_embeddings_and_groups_are_matched_too():
    site = pd.Series(["x"] * 50 + ["y"] * 70, IDS)
    vectors = pd.DataFrame(np.repeat(SCORES.to_numpy(), 2, axis=1), IDS)
    groups = pd.Series({"big": "size", "dark": None, "round": "shape"})
    table = make_score_table(
        SCORES, TRUTH, by={"site": site[::-1]}, embeddings=vectors[::-1], groups=groups
    )
    assert (list(table.by["site"]), table.groups) == (list(site), ("shape", None, "size"))
    np.testing.assert_array_equal(table.embeddings[:, :, 0], SCORES)


def test_named_weights_keep_their_classes_beside_a_head():
    weights = pd.DataFrame(np.eye(2, 3), ["malignant", "benign"])
    table = make_score_table(SCORES, TRUTH, TWO, weights=weights, head=lambda s: s[:, 0])
    assert table.weight_classes == ("malignant", "benign")


def test_names_serve_as_the_columns_of_an_array_for_a_fitted_model():
    turned = SCORES[["big", "round", "dark"]]
    fitted = LogisticRegression().fit(turned, TWO)
    table = make_score_table(
        SCORES.to_numpy(), None, TWO, names=list(SCORES), head=fitted.predict_proba
    )
    np.testing.assert_allclose(table.probabilities, fitted.predict_proba(turned))


def test_a_split_is_never_passed_over(tmp_path):
    split = ["train2017", "eval"] * 60
    assert list(make_score_table(SCORES, TRUTH, split=split).split[:2]) == ["train", "test"]
    with pytest.raises(InputError, match="test rows are of several folds"):
        make_score_table(SCORES, TRUTH, split=split, folds=np.arange(120) % 3)
    table = SCORES.add_prefix("score:").join(TRUTH.add_prefix("true:")).assign(label=TWO)
    for header, column in (("Set", split), ("is_train", [1, 0] * 60)):
        table.assign(**{header: column}).to_csv(tmp_path / "scores.csv", index=False)
        with (
            pytest.warns(CbmlabWarning, match="ignoring"),
            pytest.raises(InputError, match=f"'{header}' seems to hold the split"),
        ):
            read_score_table(tmp_path / "scores.csv")
    for name, meant in (("train_mask", "split"), ("subject", "subjects")):
        np.savez(tmp_path / "scores.npz", scores=SCORES, truth=TRUTH, **{name: [1, 0] * 60})
        with pytest.raises(InputError, match=f"Save it as '{meant}'"):
            read_score_table(tmp_path / "scores.npz")
