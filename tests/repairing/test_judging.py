from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.data.score_tables import ScoreTable
from cbmlab.repairing.judging import Standing, sample_rows, sample_size, standing_of

NAMES = ("seen", "noise", "rare exceptions", "decided by the class")


@pytest.fixture(scope="module")
def scenes():
    return replace(cbmlab.load_dataset("shapes"), truth=None)


def test_every_test_image_is_as_likely_to_judge(scenes):
    nobody = np.zeros(len(scenes), dtype=bool)
    test = scenes.split == "test"
    is_pill = scenes.labels == "red pill"
    times = np.zeros(len(scenes))
    for draw in range(100):  # other names give another order
        renamed = replace(scenes, ids=tuple(f"{draw}/{name}" for name in scenes.ids))
        rows = sample_rows(renamed, nobody, 27)
        assert abs(is_pill[rows].sum() - 27 * is_pill[test].mean()) <= 1
        times[rows] += 1
    assert not times[~test].any()
    chance = 27 / test.sum()
    assert times[test & is_pill].mean() / 100 == pytest.approx(chance, abs=0.01)
    assert times[test].std() < 1.2 * np.sqrt(100 * chance * (1 - chance))


def test_rounds_judge_the_same_images_however_the_rows_are_ordered(scenes):
    rows = np.arange(len(scenes))
    at_once = sample_rows(scenes, rows < 0, 30)
    turned = scenes.take(rows[::-1])
    first = sample_rows(turned, rows < 0, 10)
    second = sample_rows(turned, np.isin(rows, first), 20)
    assert {turned.ids[row] for row in (*first, *second)} == {scenes.ids[row] for row in at_once}


def test_a_round_judges_only_as_much_as_can_settle_a_verdict(scenes):
    def size(needed, judged=40):
        table = pd.DataFrame({"verdict": "unproven", "settled": False, "more_images": needed})
        return sample_size(scenes, 40, Standing(table, judged, left=90), share=None)

    assert [size([500], judged=10), size([10, 500]), size([80]), size([500, np.nan])] == [
        10,
        10,
        20,
        0,
    ]
    assert sample_size(cbmlab.load_dataset("shapes"), 40, None, share=None) == 0


def standing_after(count):
    """Of 3,000 test rows, and 1,000 train rows that all have labels."""
    rng = np.random.default_rng(0)
    classes = np.arange(4000) % 2
    is_exception = rng.random((4000, 4)) < [0.4, 0.4, 0.03, 0]
    truth = 1.0 * (classes[:, None] ^ is_exception)
    scores = truth * [3, 0, 3, 3] + rng.normal(size=truth.shape)
    test = np.arange(4000) < 3000
    labels = np.where((np.arange(4000) < count)[:, None] | ~test[:, None], truth, np.nan)
    audit = cbmlab.audit(
        scores[:count], truth[:count], classes[:count], names=NAMES, metrics=[], references=False
    )
    split = np.where(test, "test", "train")
    table = ScoreTable(scores, NAMES, labels, NAMES, classes, "logits", split=split)
    return standing_of(table, audit.concepts, labels, np.arange(count))


def test_the_labels_that_are_forecast_settle_the_verdict():
    first = standing_after(100)
    assert first.table["settled"].tolist() == [True, True, False, False]
    assert np.isnan(first.table["more_images"].iloc[3])
    said = " ".join(first.sentences())
    assert "settle the verdicts of 2 of 4 concepts" in said
    assert "Read from the image: 'seen'. Not to be believed: 'noise'." in said

    more = first.within_reach["rare exceptions"]
    assert 100 < more < 1000
    assert standing_after(100 + more).table["verdict"].tolist()[2:] == ["keep", "unproven"]
