"""Every kind of command that a report can print is run as printed, and does what it promises."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.encoders import checkpoints
from tests.simulated import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
QUICK = {"metrics": []}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, tiny_clip, tiny_dinov2):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        checkpoints, "download", lambda name, _: Path(tiny_dinov2 if "dino" in name else tiny_clip)
    )


@pytest.fixture
def follow(command):
    """Runs a printed command. Gives the summary that it wrote, or else what it printed."""

    def run(line):
        words = shlex.split(line)[1:]
        status, said, err = command(*words)
        assert status == 0, (line, err)
        file = Path(words[-1], "summary.json")
        return json.loads(file.read_text()) if words[-2] == "--out" and file.exists() else said

    return run


def judged(summary):
    return summary["rows"][0]["n"]["auc_c"]


def step_of(summary, words):
    (own,) = summary["findings"].values()
    return next(step["command"] for step in own["steps"] if words in step["text"])


def write_features(rows=160):
    """The class hangs on the first two concepts, and shows in the features by itself too."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(400, 3))
    labels = truth[:, :2].sum(axis=1) + rng.normal(0, 0.5, 400) > 1
    features = np.column_stack([truth, labels]) + rng.normal(0, 0.3, (400, 4))
    table = pd.DataFrame(truth, columns=list("abc")).assign(label=labels, id=range(1000, 1400))
    table[:rows].to_csv("my data.csv", index=False)
    np.save("x.npy", features[:rows])
    scores = pd.DataFrame(features[:, :3]).set_axis([f"score:{c}" for c in "abc"], axis=1)
    scores.assign(id=table["id"])[:rows].to_csv("guesses.csv", index=False)


@pytest.mark.parametrize("folds", [None, 2])
def test_on_features(follow, folds):
    write_features()
    result = cbmlab.run("my data.csv", "cbm", "out", features="x.npy", folds=folds, **QUICK)
    (offered,) = result._result.remedies.values()
    before = result._result.rows[0].results["auc_c"].n
    assert (offered.repair, offered.localise, offered.larger) == (None, None, None)

    assert follow(offered.harden)["rows"][0]["scale"] == "hard"
    default = follow(offered.retrain)
    assert (default["rows"][0]["name"], judged(default)) == ("probe-cbm", before)
    follow(offered.debias)
    debiased = pd.read_csv("out-cbm-debiased/concepts.csv")["leak_size"]
    assert debiased.mean() <= result.concepts["leak_size"].mean() + 0.02
    follow(offered.signed)
    assert cbmlab.load_model("out-cbm-signs/cbm/model").provenance["options"]["signs"]
    follow(offered.predict)
    assert len(pd.read_csv("out-predictions.csv")["prediction"]) == 160
    if folds:
        assert offered.cross_validate is None
    else:
        assert judged(follow(offered.cross_validate)) == 160 > before
    write_features(320)
    assert judged(follow(offered.again)) > 1.8 * before


def test_no_step_trains_a_model_that_is_there_and_features_get_no_repair():
    write_features()
    methods = ["cbm", "probe-cbm", "naive"]
    reading = {"features": "x.npy", "annotations": "guesses.csv"}
    result = cbmlab.run("my data.csv", methods, "out", **reading, **QUICK)
    assert {(own.retrain, own.repair) for own in result._result.remedies.values()} == {(None, None)}


def test_on_images(follow, squares):
    result = cbmlab.run(squares, ["cbm", "labo"], "my results", limit=50, **QUICK)
    expert, taught = result._result.remedies.values()
    assert (expert.repair, taught.retrain, taught.debias) == (None, None, None)
    assert "(probability" in follow(expert.predict)
    assert judged(follow(expert.larger)) > 1.8 * result._result.rows[0].results["auc_c"].n
    tuned = follow(expert.retrain)["rows"][0]
    assert (tuned["name"], tuned["backbone"].endswith("tuned on the concepts")) == ("tuned-cbm", 1)
    follow(taught.repair)
    assert len(pd.read_csv("my results-repair/round-1/sheet.csv")) > 20


def test_a_model_that_reads_anywhere_is_offered_one_that_reads_at_the_marks(follow, roaming):
    table = Path(roaming.source)
    marks = {name: table.with_name(f"{name}.csv") for name in ("concepts", "regions")}
    result = cbmlab.run(table, "cbm", "out", limit=40, locality=False, **marks, **QUICK)
    summary = follow(result._result.remedies["cbm"].localise)
    assert "pointing" in summary["provenance"]["models"]["tuned-cbm"]


def test_a_repairs_one_step_takes_the_answers_of_its_open_round(follow, squares):
    truth = pd.read_csv(squares, index_col="image")

    def fill_in(sheet):
        codes = pd.read_csv("repair/image-codes.csv")
        image_of = dict(zip(codes["code"], codes["image"], strict=True))
        blank = pd.read_csv(sheet)
        answers = truth.loc[blank.iloc[:, 0].map(image_of), ["colour", "bright"]]
        blank.assign(**answers.to_dict("list")).to_csv(sheet, index=False)

    first = cbmlab.repair(squares, 12, "repair")
    fill_in(first.sheet)
    second = cbmlab.repair(squares, 12, "repair", labels=first.sheet)
    (step,) = second.audit._result.report.leader.steps
    assert str(second).count("Next:") == 1
    fill_in(second.sheet)
    follow(step.command)
    assert len(pd.read_csv("repair/labels.csv")) == 24
    saved = cbmlab.load_model("repair/repaired/model")
    verdicts = pd.read_csv("repair/concepts.csv", index_col="concept").query("model == 'repaired'")
    assert (saved.verdicts, saved.reasons) == tuple(
        map(dict, verdicts[["verdict", "reason"]].T.iloc)
    )


def test_a_simulated_repairs_commands(follow, squares):
    offered = cbmlab.repair(squares, 10, "repair", simulate=True).audit._result.remedies["repaired"]
    assert {row["scale"] for row in follow(offered.harden)["rows"][:3]} == {"hard"}
    assert follow(offered.repair)["provenance"]["models"]["repaired"]["labelled_images"] == 20
    assert "(probability" in follow(offered.predict)


def test_loaded_data_gets_a_call_in_python(squares):
    data = cbmlab.load_dataset(squares, concepts=["bright"])
    offered = cbmlab.run(data, "cbm", "out", **QUICK)._result.remedies["cbm"]
    hard = eval(offered.harden, {"cbmlab": cbmlab, "data": data})
    assert (hard._result.rows[0].scale, list(hard.concepts.index)) == ("hard", ["bright"])


def test_on_a_users_scores(follow, squares):
    def audited(table):
        table.to_csv("my scores.csv", index=False)
        return follow("cbmlab audit 'my scores.csv' --out audit")

    whole = simulate(700, 2, signal=2.5).table().drop(columns=["split", "prediction"])
    truths = whole.filter(like="true:")
    assert "nis" in follow(step_of(audited(whole), "other measures"))["rows"][0]

    more = step_of(audited(whole[:20]), "Add them")
    whole.to_csv("my scores.csv", index=False)
    assert judged(follow(more)) == 700

    labelled = step_of(audited(whole.assign(**truths[:20].reindex(whole.index))), "other test")
    truths.rename(columns=lambda name: name[5:]).assign(id=whole["id"]).to_csv(
        "labels.csv", index=False
    )
    assert judged(follow(labelled)) == 700

    classes = step_of(audited(whole.drop(columns="label")), "class")
    whole.to_csv("my scores.csv", index=False)
    assert "can be trusted" in follow(classes)["conclusion"]

    leaky = simulate(700, 2, signal=3, leak=0.5).table().drop(columns=["split", "prediction"])
    hard = step_of(audited(leaky), "plain yes or no")
    leaky.assign(**1 * (leaky.filter(like="score:") > 1.5)).to_csv(
        "my scores-hard.csv", index=False
    )
    follow(hard)
    sizes = [pd.read_csv(f"{name}/concepts.csv")["leak_size"] for name in ("audit-hard", "audit")]
    assert (sizes[0] < sizes[1]).all()

    repair = step_of(audited(simulate(700, 2, signal=0).table()), "To mend")
    table = pd.read_csv(squares)[["image", "label"]]
    table.assign(image="squares/" + table["image"]).to_csv("data.csv", index=False)
    Path("concepts.csv").write_text("name\nred\nbright\n")
    follow(repair)
    assert len(pd.read_csv("repair/round-1/sheet.csv")) == 50
