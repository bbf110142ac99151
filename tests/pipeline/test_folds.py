"""Cross-validation, the black box and thresholds, in `run` and studies."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.errors import InputError
from cbmlab.models.methods.cbm import SEQUENTIAL
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.operating_point import choose_threshold

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
BRIEF = {"lr": 0.02, "epochs": 15}


def test_each_row_is_judged_once_by_a_model_that_never_saw_its_subject(
    squares, tiny_clip, tmp_path
):
    data = replace(cbmlab.load_dataset(squares), subjects=np.arange(120) % 30)
    seen = []

    def spy(training, options):
        seen.append({image.digest() for image in training.inputs.images})
        return SEQUENTIAL.fit(training, options)

    method = replace(SEQUENTIAL, name="spy", fit=spy)
    clinical = {"folds": 3, "positive": "warm", "by": "bright", "metrics": []}
    out = tmp_path / "out"
    result = cbmlab.run(data, method, out, model=tiny_clip, options=BRIEF, **clinical)
    table = pd.read_csv(out / "spy/scores.csv")
    digests = np.array([image.digest() for image in data.images])
    assert seen == [*(set(digests[table["fold"] != fold]) for fold in (1, 2, 3)), set(digests)]
    assert table.groupby("subject")["fold"].nunique().max() == 1
    assert np.ptp(table[table["label"] == "warm"]["fold"].value_counts()) <= 4
    assert table["fold"].tolist() == pd.read_csv(out / "split.csv")["fold"].tolist()
    np.testing.assert_allclose(table[["prob:cool", "prob:warm"]].sum(axis=1), 1)

    summary = json.loads((out / "summary.json").read_text())
    gap = next(each for each in summary["differences"] if each["metric"] == "f1_y")
    f1 = result.summary["f1_y"]
    assert gap["value"] == pytest.approx(f1["spy"] - f1["black-box"])
    assert "120 images of 30 subjects" in summary["paragraphs"]["methods"]
    assert cbmlab.load_model(out / "spy/model").verdicts == result.concepts["verdict"].to_dict()


def test_with_labels_shuffled_neither_model_nor_black_box_beats_chance(
    squares, tiny_clip, tmp_path
):
    data = cbmlab.load_dataset(squares)
    data = replace(data, labels=np.random.default_rng(0).permutation(data.labels))
    result = cbmlab.run(
        data, "cbm", tmp_path / "out", model=tiny_clip, options=BRIEF, folds=3, metrics=[]
    )
    assert (result.intervals.xs("auc_y", level="metric")["low"] < 0.5).tolist() == [True, True]


def test_images_are_annotated_once_and_discovered_units_are_matched_in_each_fold(
    squares, tiny_clip, tmp_path
):
    asked = []

    class Counting:
        def score(self, images, prompts):
            asked.extend(images)
            return np.array(
                [[np.asarray(image)[16, 16, 0] / 255] * len(prompts) for image in images]
            )

    options = {"naive.annotator": Counting(), "epochs": 5}
    result = cbmlab.run(
        squares,
        ["naive", "dn-cbm"],
        tmp_path / "out",
        model=tiny_clip,
        options=options,
        folds=2,
        metrics=[],
        bottleneck="logits",
    )
    assert len(asked) == 120
    assert result.concepts.query("model == 'dn-cbm'")["auc"].notna().sum() == 4


def test_copies_of_a_picture_share_a_fold(squares):
    data = cbmlab.load_dataset(squares).take(np.r_[:60, :60])
    folds = Evaluation(5).fold_of_rows(data)
    assert folds[:60].tolist() == folds[60:].tolist()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"folds": 1}, "from 2"),
        ({"folds": 50}, "50 folds are too many"),
        ({"sensitivity": 0.9}, "Name it with --positive"),
        ({"positive": "warm", "sensitivity": 90}, "between 0 and 1"),
        ({"positive": "hot"}, "positive class"),
        ({"by": "age"}, "column for subgroups"),
        ({"positive": "warm", "sensitivity": 0.9, "limit": 30}, "needs 10 of 'warm'"),
    ],
)
def test_a_wrong_evaluation_is_refused_before_anything_is_written(
    wrong, message, squares, tiny_clip, tmp_path
):
    with pytest.raises(InputError, match=message):
        cbmlab.run(squares, "cbm", tmp_path / "out", model=tiny_clip, **wrong)
    assert not (tmp_path / "out").exists()


def test_a_threshold_comes_from_rows_that_its_model_never_saw(squares):
    data = cbmlab.load_dataset(squares)
    honest = dict(zip(data.ids, np.random.default_rng(0).normal(size=120), strict=True))
    asked = set()

    def memorising(learned):
        known = set(learned.take(learned.split == "train").ids) if learned is not data else set()

        def log_odds(rows):
            asked.update(rows.ids)
            signs = np.where(rows.labels == "warm", 1, -1)
            return np.where(
                [name in known for name in rows.ids],
                signs,
                np.sign([honest[name] for name in rows.ids]),
            )

        return log_odds

    threshold = choose_threshold(memorising(data), memorising, data, "warm", 0.9)
    assert threshold.probability == pytest.approx(1 / (1 + np.e))  # what unseen positives need
    assert asked.isdisjoint(data.take(data.split == "test").ids)


def test_a_threshold_is_saved_and_decides(squares, tiny_clip, tmp_path):
    data = cbmlab.load_dataset(squares)
    data = replace(data, labels=np.random.default_rng(0).permutation(data.labels))
    wanted = {"positive": "warm", "sensitivity": 0.9}
    cbmlab.train(data, "cbm", backbone=tiny_clip, **wanted, **BRIEF).save(tmp_path / "model")
    model = cbmlab.load_model(tmp_path / "model")
    is_called = model.predict(data) == "warm"
    assert is_called.tolist() == (model.predict_proba(data)[:, 1] >= model.threshold).tolist()
    assert is_called[(data.labels == "warm") & (data.split == "test")].mean() >= 0.7
