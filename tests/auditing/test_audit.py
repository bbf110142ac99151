import functools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_score, roc_auc_score

import cbmlab
from cbmlab import InputError
from cbmlab.errors import CbmlabWarning
from cbmlab.metrics import leak
from cbmlab.metrics.published import leak_score
from tests.findings import findings, reasons
from tests.simulated import simulate

QUICK = {"metrics": [], "references": False}


@pytest.fixture(scope="module")
def data():
    return simulate(leak=0.3)


@pytest.fixture(scope="module")
def result(data):
    return cbmlab.audit(
        *data.arrays, split=data.split, predictions=data.predictions, names=data.names
    )


def saved_rows(result, folder):
    result.save(folder)
    return {row["name"]: row for row in json.loads((folder / "summary.json").read_text())["rows"]}


def test_the_summary_and_the_rows_that_each_figure_uses(data, result, tmp_path):
    assert list(result.summary) == [
        "f1_y",
        "auc_c",
        "ap_c",
        "within_class_auc",
        "leak",
        "dis",
        "ois",
        "named_f1",
        "accuracy_y",
        "f1_c",
    ]
    assert list(result.summary.index) == ["model", "perfect", "leak-free", "class-only", "random"]
    model, test = result.summary.loc["model"], ~data.train
    assert model["f1_y"] == pytest.approx(
        f1_score(data.labels[test], data.predictions[test], average="macro")
    )
    assert model["auc_c"] == pytest.approx(roc_auc_score(data.truth[test], data.scores[test]))
    assert model["leak"] == pytest.approx(leak(*data.arrays, data.train).value)
    rows = saved_rows(result, tmp_path)
    assert [rows["model"]["n"][key] for key in ("f1_y", "leak", "dis", "ois")] == [
        480,
        1200,
        480,
        480,
    ]
    assert [row.get("reference_for") for row in rows.values()] == [
        None,
        None,
        "model",
        None,
        "model",
    ]
    assert pd.read_csv(tmp_path / "concepts.csv")["model"].tolist() == ["model"] * 6


def test_reference_rows_mean_what_they_say(data, result):
    summary = result.summary
    assert summary.loc["perfect", ["auc_c", "leak", "ois"]].tolist() == [1, 0, 0]
    assert summary.at["leak-free", "auc_c"] == pytest.approx(summary.at["model", "auc_c"])
    assert summary.at["leak-free", "leak"] < 0.05 < 0.15 < summary.at["model", "leak"]
    assert summary.at["random", "auc_c"] == pytest.approx(0.5, abs=0.04)
    assert summary.at["class-only", "within_class_auc"] == 0.5
    means = pd.DataFrame(data.truth[data.train]).groupby(data.labels[data.train]).mean().to_numpy()
    expected = roc_auc_score(data.truth[~data.train], means[data.labels[~data.train]])
    assert summary.at["class-only", "auc_c"] == pytest.approx(expected)


def test_the_majority_and_the_true_concepts_stand_beside_f1(data, result, tmp_path):
    rows, labels = saved_rows(result, tmp_path), data.labels[~data.train]
    majority = f1_score(labels, np.full(480, np.bincount(labels).argmax()), average="macro")
    assert rows["model"]["details"]["f1_majority"] == pytest.approx(majority)
    assert rows["perfect"]["f1_y"] == findings(result)["ceiling"].values["estimate"][0] > majority


def test_without_a_split_class_only_is_not_scored_where_it_was_fitted():
    rng = np.random.default_rng(0)
    truth, labels = (rng.random((600, 20)) < 0.5) * 1.0, np.arange(600) % 150
    summary = cbmlab.audit(truth, truth, labels, metrics=[]).summary
    assert summary.at["class-only", "auc_c"] == pytest.approx(0.5, abs=0.04)


def test_truth_on_test_rows_only(data):
    test = ~data.train
    partly = cbmlab.audit(
        data.scores, np.where(test[:, None], data.truth, np.nan), data.labels, split=data.split
    )
    alone = cbmlab.audit(*(array[test] for array in data.arrays))
    pd.testing.assert_frame_equal(
        *(r.summary.drop(["leak-free", "random"]).drop(columns="named_f1") for r in (partly, alone))
    )


def test_hiding_most_truth_moves_nothing_beyond_sampling_error():
    data, hidden = simulate(n=15_000, leak=0.3), []

    def summary(scores, truth, labels, split):
        found = cbmlab.audit(scores, truth, labels, split=split, references=False).summary
        return found.loc["model"].drop(["f1_y", "accuracy_y", "named_f1"])

    for fifth in range(5):
        shown = np.arange(15_000) % 5 == fifth
        truth = np.where(shown[:, None], data.truth, np.nan)
        hidden.append(summary(data.scores, truth, data.labels, data.split))
    assert hidden[-1].equals(summary(*(array[shown] for array in (*data.arrays, data.split))))
    shift, error = (
        pd.DataFrame(hidden).mean() - summary(*data.arrays, data.split),
        pd.DataFrame(hidden).std(),
    )
    # DIS and OIS depend on the number of rows itself, as they do with scikit-learn's probes.
    assert (shift.abs() < error).drop(["dis", "ois"]).all()


def test_units_class_names_and_column_order_change_nothing(data, result):
    scores = pd.DataFrame(data.scores * [1e-3, 1, 7, 1e4, 2, 3] + 100, columns=data.names)
    truth, renamed = pd.DataFrame(data.truth, columns=data.names), np.array(["zebra", "NA", "ant"])
    changed = cbmlab.audit(
        scores.iloc[:, ::-1],
        truth.iloc[:, [2, 0, 1, 5, 3, 4]],
        renamed[data.labels],
        split=data.split,
        predictions=renamed[data.predictions],
    )
    # F1(C) cuts logits at 0, so it alone depends on their origin.
    pd.testing.assert_frame_equal(
        *(r.summary.drop(columns="f1_c") for r in (changed, result)), atol=1e-9
    )
    pd.testing.assert_frame_equal(changed.concepts.loc[data.names], result.concepts, atol=1e-9)


def test_frames_and_tensors(data, result):
    torch, pl = pytest.importorskip("torch"), pytest.importorskip("polars")
    scores = torch.tensor(data.scores, requires_grad=True)
    truth = pl.DataFrame(data.truth.astype(bool), schema=data.names)
    found = cbmlab.audit(
        scores, truth, torch.tensor(data.labels), split=pl.Series(data.split), **QUICK
    )
    assert found.concepts["auc"].equals(result.concepts["auc"])
    half = cbmlab.audit(
        scores.bfloat16(), truth, data.labels * 1.0, split=list(data.split), **QUICK
    )
    assert half.concepts["auc"].tolist() == pytest.approx(result.concepts["auc"].tolist(), abs=2e-3)


def test_columns_straight_from_an_audit_table(data):
    table = data.table()
    found = cbmlab.audit(
        table.filter(like="score:"), table.filter(like="true:"), table["label"], **QUICK
    )
    assert list(found.concepts.index) == data.names


def test_pandas_rows_are_matched_by_their_ids(data):
    ids = [f"{row:05}" for row in range(1200)]
    scores, truth = pd.DataFrame(data.scores, ids), pd.DataFrame(data.truth, ids)
    found = cbmlab.audit(scores, truth[::-1], data.labels, **QUICK)
    assert found.summary.at["model", "auc_c"] == pytest.approx(
        roc_auc_score(data.truth, data.scores)
    )
    with pytest.raises(InputError, match="ids in the indexes of scores and truth"):
        cbmlab.audit(scores, truth.rename(index={"00000": "x"}), data.labels)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: {"scores": np.where(d.truth == 1, np.inf, 0)}, "scores is infinite at row 0"),
        (lambda d: {"truth": expit(d.scores)}, "truth must be binary.*Threshold"),
        (lambda d: {"scores": d.scores[:0]}, "scores is empty"),
        (lambda d: {"scores": d.scores[:, 0]}, r"\(rows, concepts\)"),
        (lambda d: {"labels": d.labels[1:]}, "labels has 1,199 rows, and scores has 1,200"),
        (lambda d: {"labels": np.eye(3)[d.labels]}, "arg max"),
        (lambda d: {"labels": [None, *d.labels[1:]]}, "labels is missing at row 0"),
        (lambda d: {"names": list("abcdeA")}, "'A' appears twice"),
        (lambda d: {"scores": d.scores[:, 1:]}, "5 scores and 6 true concepts"),
        (
            lambda d: {
                "names": d.names,
                "truth": pd.DataFrame(d.truth, columns=[*d.names[1:], "x"]),
            },
            "only in scores: 'c0'; only in truth: 'x'",
        ),
        (lambda d: {"split": d.train}, "split must hold"),
        (lambda d: {"scale": "probabilities"}, "the scores run from"),
        (lambda d: {"predictions": d.labels + 10}, "share no class"),
        (lambda d: {"probabilities": d.scores[:, :3]}, "softmax"),
        (lambda d: {"groups": d.labels}, "use subjects="),
        (lambda d: {"metrics": ["leek"]}, "Did you mean 'leak'"),
        (lambda d: {"metrics": [lambda s, t, other: 0]}, "must take scores and truth"),
        (lambda d: {"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_names_its_cause(data, change, cause):
    with pytest.raises(InputError, match=cause):
        cbmlab.audit(
            **{"scores": data.scores, "truth": data.truth, "labels": data.labels} | change(data)
        )


def test_what_is_not_computed_is_missing_with_its_reason(data, tmp_path):
    row = saved_rows(
        cbmlab.audit(*data.arrays, split=["train"] * 1200, predictions=data.labels), tmp_path
    )["model"]
    assert {row[key] for key in row["notes"]} == {None}
    assert set(row["notes"].values()) == {"needs test rows, and the split has none"}
    row = saved_rows(cbmlab.audit(*data.arrays, **QUICK), tmp_path)["model"]
    assert (row["f1_y"], row["notes"]["f1_y"]) == (None, "needs the model's predictions")


def test_the_scale_is_fixed_once_for_the_whole_table(data, tmp_path):
    mostly_small = expit(data.scores)
    mostly_small[-1, 0] = 9
    cases = [(mostly_small, None, "logits"), (expit(data.scores), None, "probabilities")]
    cases += [(data.truth, None, "hard"), (expit(data.scores), "logits", "logits")]
    for scores, stated, scale in cases:
        result = cbmlab.audit(scores, data.truth, data.labels, scale=stated, **QUICK)
        assert saved_rows(result, tmp_path)["model"]["scale"] == scale


def test_constant_columns_missing_scores_and_a_class_without_fit_rows(data):
    scores, truth, labels = (array.copy() for array in data.arrays)
    truth[:, 0], scores[:, 1], scores[-100:, 2], labels[-5:] = 0, 3.0, np.nan, 9
    with pytest.warns(CbmlabWarning):
        result = cbmlab.audit(scores, truth, labels, split=data.split, names=data.names)
    found = findings(result)
    assert found["constant_truth"].concepts == ("c0",)
    assert found["missing_scores"].values == {"count": 100}
    assert found["unfitted_classes"].values == {"classes": ["9"]}
    auc = result.concepts["auc"]
    assert (np.isnan(auc["c0"]), auc["c1"]) == (True, 0.5)
    assert auc["c2"] == pytest.approx(roc_auc_score(truth[720:-100, 2], scores[720:-100, 2]))
    assert result.summary.at["model", "auc_c"] == pytest.approx(auc.iloc[1:].mean())
    assert result.summary.drop(columns=["f1_y", "accuracy_y", "named_f1"]).notna().all(axis=None)


def test_each_verdict():
    data = simulate(k=5)
    data.scores[:, 1] = simulate(k=5, leak=0.4).scores[:, 1]
    data.scores[:, 2] = simulate(k=5, signal=0.3).scores[:, 2]
    data.scores[:, 3] *= -1
    data.truth[15:, 4] = np.nan
    concepts = cbmlab.audit(
        *data.arrays, **QUICK, weights=[[1, -2, 0, 0, 0]], groups={"g": [0]}
    ).concepts
    assert concepts["verdict"].tolist() == [
        "keep",
        "leaky",
        "unreliable",
        "inverted",
        "too few labels",
    ]
    assert concepts["leaky"].tolist() == [False, True, False, False, pd.NA]
    assert concepts["auc"].iloc[3] < 0.2
    assert (concepts["weight"].iloc[1], concepts["group"].iloc[0]) == (2, "g")


def test_truth_that_the_class_decides(data):
    truth = np.eye(3)[data.labels]
    with pytest.warns(
        CbmlabWarning, match="cannot tell seeing a concept from recognising the class"
    ):
        result = cbmlab.audit(data.scores[:, :3] + 3 * truth, truth, data.labels, metrics=[])
    assert result.summary.at["class-only", "auc_c"] == 1
    assert result.concepts["leaky"].isna().all()
    assert set(result.concepts["verdict"]) == {"unproven"}
    assert {found.code for found in reasons(result).values()} == {"no_exceptions"}
    assert result.summary["within_class_auc"].isna().all()


@pytest.mark.parametrize("rows_of_a_subject", [1, 4])
def test_intervals_cover_at_their_stated_rate(rows_of_a_subject):
    covered, subjects = [], np.repeat(np.arange(150), rows_of_a_subject)
    true = {"auc_c": norm.cdf(2**-0.5), "f1_y": 0.8}
    for seed in range(120):
        data = simulate(150, 2, signal=1, seed=seed)
        arrays = [array[subjects] for array in data.arrays]
        result = cbmlab.audit(
            *arrays, predictions=data.predictions[subjects], subjects=subjects, **QUICK
        )
        intervals = result.intervals.loc["model"]
        covered += [
            intervals.at[key, "low"] <= value <= intervals.at[key, "high"]
            for key, value in true.items()
        ]
    assert 0.91 <= np.mean(covered) <= 0.985


def test_class_probabilities(data):
    chances = softmax(2 * np.eye(3)[data.labels] + data.scores[:, :3], axis=1)
    named = pd.DataFrame(chances, columns=["0", "1", "2"]).iloc[:, ::-1]
    for given in (chances, named):
        result = cbmlab.audit(*data.arrays, probabilities=given, **QUICK)
        expected = roc_auc_score(data.labels, chances, multi_class="ovr")
        assert result.summary.at["model", "auc_y"] == pytest.approx(expected)
        precision = precision_score(data.labels, chances.argmax(axis=1), average=None)
        assert result.classes["precision"].tolist() == pytest.approx(precision)


def test_metrics_by_name_and_by_callable():
    data = simulate(300, 3)

    def width(scores, truth, train):
        return scores.shape[1] + train.mean()

    configured = functools.partial(leak, probe=LogisticRegression())
    asked = ["nis", "ctl", "icl", "cas", "calibration", "ois_eq3", configured, width]
    scores = expit(data.scores)
    summary = cbmlab.audit(scores, data.truth, data.labels, split=data.split, metrics=asked).summary
    assert summary[["nis", "ctl", "icl", "cas", "ece", "ois_eq3"]].notna().all(axis=None)
    assert (
        summary.at["model", "leak"] == configured(scores, data.truth, data.labels, data.train).value
    )
    assert summary.at["model", "width"] == pytest.approx(3.6)
    assert summary["dis"].isna().all()


def test_embeddings(data, tmp_path):
    vectors = np.stack([data.scores, simulate(seed=1).scores], axis=2)
    result = cbmlab.audit(vectors, data.truth, data.labels, split=data.split)
    assert result.summary.loc["model"].dropna().index.tolist() == ["leak", "ois", "named_f1"]
    assert result.summary.at["leak-free", "leak"] < 0.05 < result.summary.at["model", "leak"]
    assert "not a vector" in saved_rows(result, tmp_path)["model"]["notes"]["dis"]


@pytest.mark.parametrize("columns", [[7, 2, 1, 0, 8, 3, 4, 5], [2, 1]], ids=["more", "fewer"])
def test_another_number_of_scores(data, columns, tmp_path):
    scores = np.hstack([data.scores, simulate(signal=0, seed=1).scores])[:, columns]
    result = cbmlab.audit(
        scores, data.truth, data.labels, names=data.names, metrics=["dis", "matching"]
    )
    assert result.concepts.loc[["c1", "c2"], "matched_score"].tolist() == [
        f"score {columns.index(column)}" for column in (1, 2)
    ]
    assert result.summary.at["model", "matching"] == pytest.approx(
        result.summary.at["model", "auc_c"]
    )
    assert result.summary.at["model", "dis"] > result.summary.at["random", "dis"]
    assert (
        f"{len(columns)} scores, as logits, for 6 true concepts"
        in result.save(tmp_path).read_text()
    )


def test_the_truths_curve_is_fitted_once(data, monkeypatch):
    from cbmlab.auditing.api import audit_tables
    from cbmlab.readers.scores.audit_arguments import make_score_table

    fits, solve = [], leak_score.predict_along_path
    monkeypatch.setattr(leak_score, "predict_along_path", lambda *a: fits.append(1) or solve(*a))
    tables = {
        name: make_score_table(data.scores**power, data.truth, data.labels)
        for name, power in (("a", 1), ("b", 3))
    }
    audit_tables(tables, [leak_score.METRIC])
    assert len(fits) == 2 + 2 * 3  # truth and class-only; each model, its leak-free and its random


def test_an_audit_and_a_locality_test_need_no_deep_learning_framework(data, tmp_path):
    data.table().to_csv(tmp_path / "scores.csv")
    script = (
        "import sys; from cbmlab.cli.app import app;"
        "app(['audit', 'scores.csv', '--out', 'out'], standalone_mode=False);"
        "import cbmlab; walls = cbmlab.load_dataset('shapes', concepts=['red wall']);"
        "cbmlab.locality(lambda images: [i.getpixel((0, 0))[0] for i in images], walls, budget=20);"
        "assert not {'torch', 'tensorflow', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "out/report.html").exists()
