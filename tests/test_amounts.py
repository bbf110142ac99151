"""Grades, numbers, measured values and several readers, from a table to a prediction."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import somersd, spearmanr
from sklearn.linear_model import LinearRegression

import cbmlab
from benchmarks import grades
from cbmlab.data.levels import as_yes_no_questions
from cbmlab.metrics.concordance import rank_amount
from cbmlab.metrics.readers import krippendorff_alpha
from cbmlab.solvers.ordered_pairs import ordered_pairs
from cbmlab.solvers.regression import fit_regression
from tests.findings import findings, reasons
from tests.simulated import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
QUICK = {"metrics": [], "references": False}
KINDS = {"grades": ["spikes"], "numbers": ["depth"], "measured": ["size"]}
N = 240


@pytest.fixture
def nodules(tmp_path, monkeypatch):
    """Three readers. The features show all but the size, and the risk hangs on all."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    spikes, depth, size, calcified = rng.normal(size=(4, N))
    risk = 0.7 * spikes + 0.3 * depth + 0.6 * size - 0.5 * (calcified > 0)
    table = pd.DataFrame({"id": [f"n{row}" for row in range(N)], "size": (20 + 5 * size).round(1)})
    readers = [
        table.assign(
            rater=name,
            spikes=grades.as_grades(spikes + rng.normal(0, 0.6, N)).astype(int),
            depth=(40 + 10 * depth + rng.normal(0, 3, N)).round(1),
            calcified=np.where(calcified + rng.normal(0, 0.3, N) > 0, "yes", "no"),
            risk=grades.as_grades(risk + rng.normal(0, 0.4, N)).astype(int),
            label=np.where(risk > 0, "ill", "well"),
        )
        for name in "abc"
    ]
    pd.concat(readers).to_csv("data.csv", index=False)
    np.save("x.npy", np.column_stack([spikes, depth, calcified]) + rng.normal(0, 0.2, (N, 3)))

    def reading(target="class"):
        label, other = ("label", "risk") if target == "class" else ("risk", "label")
        recipe = KINDS | {"label": label, "ignore": other, "target": target}
        return {"features": "x.npy", "recipe": recipe}

    return reading


def test_concordance_and_agreement_match_other_libraries():
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 6, 300) + rng.integers(2, size=300) / 2
    score = (truth + rng.normal(size=300)).round()
    strata = rng.integers(3, size=300)
    found = rank_amount(score, truth, strata, np.ones((300, 1), np.uint8), None)
    assert found.auc == pytest.approx((1 + somersd(truth, score).statistic) / 2)
    is_pair = (strata[:, None] == strata) & (truth[:, None] != truth)
    right = (1 + np.sign(score[:, None] - score) * np.sign(truth[:, None] - truth)) / 2
    expected = (right * is_pair).sum(axis=1), is_pair.sum(axis=1)
    np.testing.assert_allclose(ordered_pairs(score, truth, strata), expected)

    krippendorff = pytest.importorskip("krippendorff")
    ratings = (truth[:, None] + rng.normal(size=(300, 4))).round()
    ratings[rng.random(ratings.shape) < 0.3] = np.nan
    assert krippendorff_alpha(ratings) == pytest.approx(krippendorff.alpha(ratings.T))


def test_a_grade_of_two_values_is_audited_as_a_yes_and_a_no():
    data = simulate(500, 3, leak=0.2)
    plain = cbmlab.audit(*data.arrays, split=data.split)
    graded = cbmlab.audit(
        data.scores, 1 + 4 * data.truth, data.labels, split=data.split, grades=[0, 1, 2]
    )
    for key in ("auc_c", "within_class_auc", "leak", "dis", "ois"):
        assert graded.summary.at["model", key] == pytest.approx(plain.summary.at["model", key]), key
    for column in ("auc", "within_class_low", "within_class_p", "leak_size", "exceptions"):
        np.testing.assert_allclose(graded.concepts[column], plain.concepts[column], rtol=0.02)
    assert as_yes_no_questions(data.truth)[0] is data.truth


def test_the_papers_metrics_find_planted_faults_in_grades_and_others_say_that_they_cannot():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    truth = grades.as_grades(rng.normal(size=(600, 3)))
    honest = truth + rng.normal(0, 0.3, truth.shape)
    mixed = honest + 0.9 * np.roll(honest, 1, axis=1) + 2 * labels[:, None]
    good, bad = (
        cbmlab.audit(
            scores, truth, labels, grades=[0, 1, 2], metrics=["default", "ece"], references=False
        )
        for scores in (honest, mixed)
    )
    gap = (bad.summary - good.summary).loc["model"]
    assert min(gap["leak"], -gap["dis"], gap["ois"]) > 0.1
    assert "ECE: takes only yes/no concepts" in " ".join(good.describe().split())
    with pytest.raises(cbmlab.InputError, match="grades= and numbers="):
        cbmlab.audit(honest, truth, labels)


def test_blind_models_are_not_kept_and_an_honest_one_is_seen():
    fooled = [grades.is_fooled(m, label, 400, 0) for m in grades.BLIND for label in grades.LABELS]
    assert sum(fooled) <= 1
    for label in grades.LABELS:
        honest = grades.graded_audit("honest", label, 400, np.random.default_rng(0))
        assert cbmlab.audit(**honest, **QUICK).concepts["seen"].fillna(False).mean() >= 0.85


def test_intervals_cover():
    assert (grades.covered(60, 40) >= 0.87).all()


def test_readers_who_tie_leave_no_label_missing():
    rng = np.random.default_rng(0)
    latent = rng.normal(1, 1, size=(900, 2))
    said = (np.tile(latent, (2, 1)) + rng.normal(0, 0.8, (1800, 2)) > 0).astype(float)
    who = {"row": np.tile(range(900), 2), "rater": np.repeat(list("ab"), 900)}
    given = {"labels": np.arange(900) % 2, "names": ["x", "y"], **QUICK}
    tied = cbmlab.audit(
        latent, None, ratings=pd.DataFrame(said, columns=["x", "y"]).assign(**who), **given
    )
    assert "truth_missing_by_score" not in findings(tied)
    unlabelled = cbmlab.audit(
        latent, np.where(said[:900] == said[900:], said[:900], np.nan), **given
    )
    assert "truth_missing_by_score" in findings(unlabelled)


def test_a_reader_is_the_bar_and_readers_who_cannot_agree_are_said_to():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(900, 3)) * [0.6, 0.6, 0]
    said = grades.as_grades(np.tile(latent, (3, 1)) + rng.normal(0, 0.8, (2700, 3)))
    who = {"row": np.tile(range(900), 3), "rater": np.repeat(list("abc"), 900)}
    names = ["good", "poor", "vague"]
    scores = latent + rng.normal(size=latent.shape) * [0.62, 3, 1]
    ratings = pd.DataFrame(said, columns=names).assign(**who).sample(frac=1, random_state=0)
    result = cbmlab.audit(
        scores, None, np.arange(900) % 2, names=names, grades=names, ratings=ratings, metrics=[]
    )
    concepts = result.concepts
    assert concepts["verdict"].tolist() == ["keep", "unreliable", "unproven"]
    assert concepts.at["good", "auc_high"] < 0.75
    assert reasons(result)["vague"].code == "readers_cannot_agree"
    assert "More labels would settle no open verdict" in " ".join(result.describe().split())
    each = said[:, 0].reshape(3, 900)
    others = ((each.sum(axis=0) - each) / 2).ravel()
    assert concepts.at["good", "reader_spearman"] == pytest.approx(
        spearmanr(each.ravel(), others)[0]
    )
    assert concepts.at["good", "spearman"] == pytest.approx(
        spearmanr(np.tile(scores[:, 0], 3), others)[0]
    )
    assert result.summary.at["reader", "spearman"] == pytest.approx(
        concepts["reader_spearman"].mean()
    )


def test_the_regression_is_scikit_learns_unless_a_sign_forbids():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 3))
    values = inputs @ [1, -2, 0.5] + rng.normal(size=200)
    expected = LinearRegression(positive=True).fit(inputs, values)
    found = fit_regression(inputs, values, 0, np.ones(3))
    np.testing.assert_allclose(found(inputs)[:, 0], expected.predict(inputs), atol=1e-8)


def test_readers_rows_become_one_with_their_consensus(nodules):
    data = cbmlab.load_dataset("data.csv", **nodules("grade"))
    rows = pd.read_csv("data.csv").groupby("id", sort=False)
    assert (len(data), data.ratings.shape) == (N, (N, 3, 4))
    np.testing.assert_allclose(data.truth_for(["spikes"])[:, 0], rows["spikes"].mean())
    np.testing.assert_allclose(data.label_values, rows["risk"].mean())
    votes = rows["calcified"].agg(lambda own: (own == "yes").mean() > 0.5)
    np.testing.assert_array_equal(data.truth_for(["calcified"])[:, 0], votes)
    table = pd.read_csv("data.csv")
    pd.concat([table, table[:1]]).to_csv("data.csv", index=False)
    with pytest.raises(cbmlab.InputError, match="has rated this image in an earlier row"):
        cbmlab.load_dataset("data.csv", **nodules())


@pytest.mark.parametrize("target", ["class", "grade", "number"])
@pytest.mark.parametrize("method", ["probe-cbm", "cbm", "cbm-independent", "cbm-joint"])
def test_raising_a_grade_moves_every_prediction_one_way(nodules, method, target):
    data = cbmlab.load_dataset("data.csv", **nodules(target))
    options = {"concept_weight": 10} if method == "cbm-joint" else {}
    cbmlab.train(data, method, **options).save("model")
    model = cbmlab.load_model("model")

    def risk(grade):
        told = {"spikes": grade}
        return (
            model.predict_proba(data, told)[:, 0]
            if target == "class"
            else model.predict(data, told)
        )

    steps = np.diff([risk(grade) for grade in range(1, 6)], axis=0)
    assert (steps >= 0).all()
    assert steps.mean() > 0.05
    read = model.concepts(data, {"depth": 55})
    assert (read["depth"] == 55).all()
    assert np.abs(read["spikes"] - data.truth_for(["spikes"])[:, 0]).mean() < 0.45
    np.testing.assert_allclose(read["size"], data.truth_for(["size"])[:, 0])
    why = model.explain(data.take([0]))
    assert why.baseline + why.concepts["evidence"].sum() == pytest.approx(why.log_odds)
    if target == "number":
        assert why.value == pytest.approx(why.log_odds) == pytest.approx(model.predict(data)[0])


@pytest.mark.parametrize(("target", "folds"), [("class", 3), ("grade", 3), ("number", None)])
def test_a_run_is_judged_beside_the_measured_values_and_a_reader(nodules, command, target, folds):
    result = cbmlab.run("data.csv", out="out", folds=folds, **nodules(target))
    summary = result.summary
    assert list(result.concepts.index) == ["spikes", "depth", "calcified"]
    assert summary.at["probe-cbm", "spearman"] > summary.at["reader", "spearman"] > 0.6
    key, sign = ("auc_y", 1) if target == "class" else ("mae_y", -1)
    assert sign * (summary.at["probe-cbm", key] - summary.at["measured-only", key]) > 0.1
    assert abs(summary.at["probe-cbm", key] - summary.at["black-box", key]) < 0.1
    assert "image_adds" in findings(result)
    if target == "class":  # the size is named, though no score holds it
        assert summary.at["probe-cbm", "named_f1"] > summary.at["probe-cbm", "f1_y"] - 0.1
    assert 0.5 < result.concepts["influence"].sum() < 0.85  # the size has the rest
    if target != "class":
        model, told = cbmlab.load_model("out/probe-cbm/model"), {"size": 20, "spikes": [3, 4]}
        step = np.diff(model.predict(np.zeros((2, 3)), told)).item()
        assert result.concepts.at["spikes", "weight"] == pytest.approx(step)
    curves = pd.read_csv("out/interventions.csv")
    corrected = curves.filter(regex="^(f1|mae)_y$").iloc[[0, -1], 0]
    assert abs(corrected.diff().iloc[-1]) < 0.06  # the features are as exact as the readers

    status, _, err = command("audit", "out/probe-cbm/scores.csv", "--out", "again")
    assert status == 0, err
    again = json.loads(Path("again/summary.json").read_text())["rows"][0]
    for figure in (key, "auc_c", "spearman"):
        assert again[figure] == pytest.approx(summary.at["probe-cbm", figure])


def test_a_measured_value_is_asked_for_at_prediction(nodules, command, monkeypatch):
    cbmlab.train(cbmlab.load_dataset("data.csv", **nodules("grade"))).save("model")
    np.save("one.npy", np.zeros((1, 3)))
    status, _, err = command("predict", "model", "one.npy")
    assert (status, "needs the measured 'size'" in err) == (2, True)
    small, large = (
        json.loads(command("predict", "model", "one.npy", "--json", "--set", f"size={size}")[1])[0]
        for size in (10, 30)
    )
    assert large["value"] > small["value"] + 1
    assert "a grade from 1 to 5" in command("predict", "model", "one.npy", "--set", "spikes=6")[2]
    monkeypatch.setattr("sys.stdin", io.StringIO("9\n5\nq\n"))
    _, said, asked = command("predict", "model", "one.npy", "--set", "size=20", "--ask")
    assert ("spikes? a grade" in asked, "'9' is not" in asked, "spikes: 5 " in said) == (True,) * 3

    pd.DataFrame({"id": ["a"], "size": [30]}).to_csv("new.csv", index=False)
    command("predict", "model", "new.csv", "--features", "one.npy", "--out", "found.csv")
    assert pd.read_csv("found.csv")["prediction"].item() == pytest.approx(large["value"])


def test_what_cannot_take_amounts_says_so(nodules):
    data = cbmlab.load_dataset("data.csv", **nodules())
    for options, words in (
        ({"method": "dn-cbm"}, "cannot take grades"),
        ({"bottleneck": "hard"}, "Leave out"),
    ):
        with pytest.raises(cbmlab.InputError, match=words):
            cbmlab.train(data, **options)


def test_a_column_of_one_to_five_is_not_silently_unordered(squares):
    table = pd.read_csv(squares).assign(edge=np.arange(120) % 5 + 1)
    table.to_csv(squares, index=False)
    with pytest.warns(cbmlab.errors.CbmlabWarning, match="read as unordered"):
        cbmlab.load_dataset(squares)
    assert 'grades = ["edge"]' in cbmlab.check(squares).recipe
    listed = squares.with_name("concepts.csv")
    listed.write_text("name,kind\nedge,grade\nbright,\n")
    kinds = cbmlab.load_dataset(squares, concepts=listed).vocabulary.kinds
    assert [(kind.name, kind.high) for kind in kinds] == [("grade", 5), ("yes/no", 1)]
    table.assign(label=np.linspace(0, 77.7, 120).round(2)).to_csv(squares, index=False)
    assert cbmlab.check(squares).data.target_kind == "number"


@pytest.mark.parametrize("method", ["tuned-cbm", "local-cbm"])
def test_a_network_learns_a_grade_from_images(squares, tiny_dinov2, method):
    table = pd.read_csv(squares)
    table["shade"] = 1 + 3 * table.pop("bright") + np.arange(120) // 6 % 2
    table.assign(size=np.arange(120) % 7).to_csv(squares, index=False)
    data = cbmlab.load_dataset(squares, recipe={"grades": "shade", "measured": "size"})
    options = {"steps": 60, "lr": 2e-3, "frozen_share": 0} if method == "tuned-cbm" else {}
    model = cbmlab.train(data, method, backbone=tiny_dinov2, **options)
    assert np.abs(model.concepts(data)["shade"] - table["shade"]).mean() < 0.75
    assert model.explain(data.images[0], {"size": 3}).concepts.at["size", "score"] == 3


def test_the_printed_prediction_gives_the_measured_value(squares, tiny_clip, command, monkeypatch):
    monkeypatch.chdir(squares.parent)
    pd.read_csv(squares).assign(size=np.arange(120) % 7 + 0.5).to_csv(squares, index=False)
    flags = ["--method=probe-cbm", "--backbone", tiny_clip, "--recipe", "measured=size"]
    assert command("run", "data.csv", *flags, "--out", "out")[0] == 0
    steps = json.loads(Path("out/summary.json").read_text())["findings"]["probe-cbm"]["steps"]
    (printed,) = (step["command"] for step in steps if "cbmlab predict" in str(step["command"]))
    status, said, err = command(*shlex.split(printed)[1:])
    assert (status, "size: " in said) == (0, True), err


@pytest.mark.parametrize("name", ["ratings", "means", "dataset"])
def test_check_drafts_a_short_recipe_for_each_table_of_nodules(real_data, name):
    found = cbmlab.check(real_data / f"lidc/{name}.csv")
    assert len(found.recipe.splitlines()) <= 10
    assert found.data.target_kind == ("class" if name == "dataset" else "grade")
    assert [kind.name for kind in found.data.vocabulary.kinds].count("grade") == 6
    assert (found.data.ratings is not None) == (name == "ratings")
