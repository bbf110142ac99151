import base64
import io

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, recall_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

import cbmlab
from cbmlab.data.annotations import Annotations
from cbmlab.readers.scores.annotations import read_annotations


@pytest.fixture
def data(squares):
    return cbmlab.load_dataset(squares)


def annotations(data, scores, scale="cosines", **more):
    return Annotations(data.ids, data.vocabulary, scores, scale, **more)


def test_scores_become_labels_by_arg_max_or_a_fit_on_the_train_rows(data):
    scores, train = (
        data.truth + np.random.default_rng(0).normal(0, 0.7, (120, 4)),
        data.split == "train",
    )
    alone = StandardScaler().fit(scores[train, 3:]).transform(scores[:, 3:])
    fit = LogisticRegression(class_weight="balanced").fit(alone[train], data.truth[train, 3])
    labels = np.column_stack([np.eye(3)[scores[:, :3].argmax(axis=1)], fit.predict(alone)])[~train]
    found, truth = cbmlab.agreement(annotations(data, scores), data), data.truth[~train]
    precision = precision_score(truth, labels, average=None)
    assert found.concepts["precision"].tolist() == pytest.approx(precision)
    expected = [
        precision.mean(),
        recall_score(truth, labels, average="macro"),
        roc_auc_score(truth, scores[~train]),
    ]
    assert found.summary.loc["mean"].tolist() == pytest.approx(expected)
    assert found.summary.at["std", "precision"] == pytest.approx(precision.std(ddof=1))


def test_unknowns_are_counted_apart_and_guessing_is_flagged(data):
    scores = data.truth.copy()
    scores[::2, 0], scores[:, 3] = np.nan, 1
    concepts = cbmlab.agreement(annotations(data, scores, "hard"), data).concepts
    assert concepts.iloc[0][["precision", "recall", "flags"]].tolist() == [1, 1, ""]
    assert concepts["unknown"].iloc[0] == (data.split[::2] != "train").sum()
    assert concepts["flags"].iloc[3] == "near chance | nearly always on"


def test_the_report_draws_boxes_which_survive_saving(data, tmp_path, open_page):
    boxes = np.full((120, 4, 2, 5), np.nan, dtype=np.float32)
    boxes[:, :, 0] = 0.5, 4, 4, 28, 28
    boxes[0, 0, 1] = 0.1, 0, 0, 2, 2
    annotations(data, data.truth * 0.5, "probabilities", boxes=boxes).save(tmp_path / "a.xlsx")
    np.testing.assert_equal(read_annotations(tmp_path / "a.xlsx").boxes, boxes)
    page = open_page(cbmlab.agreement(tmp_path / "a.xlsx", data).save(tmp_path / "a.xlsx"))
    assert "precision 1.00 ± 0.00" in page.locator("#findings").inner_text()
    assert page.locator(".cases").count() == 4
    source = page.locator(".cases img").first.get_attribute("src")
    picture = Image.open(io.BytesIO(base64.b64decode(source.split(",")[1])))
    red, green, blue = picture.getpixel((110, 28))
    assert min(red, green) > 150 > blue
