import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from cbmlab import InputError
from cbmlab.metrics import leak
from tests.simulated import simulate


def by_the_definition(scores, truth, labels, train):
    frame = pd.DataFrame(truth[train])
    ratio = frame.groupby(labels[train]).transform("mean").var() / frame.var()
    order, curves = np.argsort(ratio.to_numpy()), []
    for table in (scores, truth):
        table = StandardScaler().fit(table[train]).transform(table)[:, order]
        curve = []
        for size in range(1, len(order) + 1):
            svm = LinearSVC(C=1, class_weight="balanced").fit(table[train, :size], labels[train])
            curve.append(
                f1_score(labels[~train], svm.predict(table[~train, :size]), average="macro")
            )
        curves.append(np.array(curve))
    gaps = curves[0] - curves[1]
    return gaps.clip(min=0).mean() / (1 - curves[1].mean()), gaps, order


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("probe", [None, LinearSVC(class_weight="balanced")])
def test_matches_the_definition(classes, probe):
    data = simulate(classes=classes, leak=0.3)
    value, gaps, order = by_the_definition(*data.arrays, data.train)
    found = leak(*data.arrays, data.train, probe=probe)
    assert found.order.tolist() == order.tolist()
    np.testing.assert_allclose(found.gaps, gaps, atol=0.005)
    assert found.value == pytest.approx(value, abs=0.003)


@pytest.mark.parametrize("probe", [None, LogisticRegression()])
def test_a_planted_leak_shows_and_honest_scores_do_not(probe):
    leaky, honest = simulate(n=4000, leak=0.5), simulate(n=4000)
    assert leak(*leaky.arrays, leaky.train, probe=probe).value > 0.3
    assert leak(*honest.arrays, honest.train, probe=probe).value < 0.03


def test_unlabelled_rows_are_dropped_and_scattered_gaps_filled():
    data = simulate(n=6000, leak=0.5)
    kept = np.arange(6000) % 5 == 0
    hidden = leak(data.scores, np.where(kept[:, None], data.truth, np.nan), data.labels, data.train)
    alone = leak(*(array[kept] for array in (*data.arrays, data.train)))
    assert (hidden.value, hidden.n) == (alone.value, 1200)
    gappy = np.where(np.random.default_rng(0).random(data.truth.shape) < 0.1, np.nan, data.truth)
    assert leak(data.truth, gappy, data.labels, data.train).value == 0


def test_pearson_order_follows_class_numbers():
    data = simulate(classes=12)
    correlation = [
        abs(np.corrcoef(t, data.labels[data.train])[0, 1]) for t in data.truth[data.train].T
    ]
    assert (
        leak(*data.arrays, data.train, order="pearson").order.tolist()
        == np.argsort(correlation).tolist()
    )


def test_ties_go_by_name():
    data = simulate(k=1)
    scores, truth = np.hstack([data.scores, -data.scores]), np.hstack([data.truth, 1 - data.truth])
    assert leak(scores, truth, data.labels, data.train).order.tolist() == [0, 1]
    assert leak(scores, truth, data.labels, data.train, names=["z", "a"]).order.tolist() == [1, 0]


def test_a_leak_inside_an_embedding_is_found():
    honest, leaky = simulate(n=3000), simulate(n=3000, signal=0, leak=0.7)
    vectors = np.stack([honest.scores, leaky.scores], axis=2)
    found = leak(vectors, honest.truth, honest.labels, honest.train)
    assert (found.value > 0.4, len(found.gaps)) == (True, 6)


def test_too_few_rows_is_undefined_and_a_wrong_mask_is_refused():
    data = simulate(n=20)
    found = leak(*data.arrays, data.train)
    assert np.isnan(found.value)
    assert "has 12 and 8" in found.note
    with pytest.raises(InputError, match="boolean mask"):
        leak(*data.arrays, np.arange(20))
