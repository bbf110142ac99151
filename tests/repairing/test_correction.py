import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from cbmlab.encoders.encoder import unit_rows
from cbmlab.metrics.published.ece import ece
from cbmlab.models.heads.bottlenecks import with_bottleneck
from cbmlab.models.heads.linear import SparseHeadOptions
from cbmlab.models.method import FittedCBM
from cbmlab.repairing.acquisition import pick
from cbmlab.repairing.correction import correct
from cbmlab.repairing.feature_space import FeatureSpace
from cbmlab.solvers.gaussian_process import LinearProcess, most_informative
from cbmlab.solvers.linear import Linear
from tests.training_data import planted_data

N, WIDTH = 1200, 60


@pytest.mark.parametrize("width", [4, 30])
def test_the_process_against_direct_formulas(width):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, width)), rng.normal(size=12)
    process, ridge = LinearProcess(x), Ridge(0.7, fit_intercept=False)
    np.testing.assert_allclose(x.T @ process.duals(y, 0.7), ridge.fit(x, y).coef_)
    left_out = [
        y[i] - ridge.fit(np.delete(x, i, 0), np.delete(y, i)).predict(x[[i]])[0] for i in range(12)
    ]
    np.testing.assert_allclose(process.left_out_residuals(y, 0.7), left_out)

    def neg_log_evidence(noise):
        kernel = x @ x.T + noise * np.eye(12)
        return -multivariate_normal(cov=kernel * (y @ np.linalg.solve(kernel, y)) / 12).logpdf(y)

    ours = process.neg_log_evidence(y, np.array([0.1, 3]))
    assert ours[0] - ours[1] == pytest.approx(neg_log_evidence(0.1) - neg_log_evidence(3))


def test_each_pick_lowers_the_variance_most():
    points = np.random.default_rng(0).normal(size=(15, 5))
    kernel, rows = points @ points.T, [0, 1]

    def left(rows):
        explained = kernel[:, rows] @ np.linalg.solve(
            kernel[np.ix_(rows, rows)] + np.eye(len(rows)), kernel[rows]
        )
        return np.trace((kernel - explained)[2:, 2:])

    for row in most_informative(kernel, 2, 4, noise=1):
        assert row == min(set(range(15)) - set(rows), key=lambda other: left([*rows, other]))
        rows.append(row)


@pytest.fixture
def world():
    """Concept j shows along axis j, with noise; the class shows along the last axes."""
    rng = np.random.default_rng(0)
    features, classes = rng.normal(size=(N, WIDTH)), np.arange(N) % 6
    features[:, -6:] += 6 * np.eye(6)[classes]
    truth = 1.0 * (features[:, :8] + rng.normal(0, 0.5, (N, 8)) > 0.3)
    return FeatureSpace(features, classes, np.arange(N) < 1000), truth


def paying_for(count, truth):
    return np.where(np.arange(N)[:, None] < count, truth, np.nan)


def annotator(axes, signs=1):
    return Linear.without_bias(np.reshape(signs, (-1, 1)) * np.eye(WIDTH)[axes])


def test_an_annotator_counts_only_where_the_labels_bear_it_out(world):
    space, truth = world
    right_useless_and_backwards = annotator([0, 1, 2, 3, 20, 21, 6, 7], [1] * 6 + [-1] * 2)
    found = correct(space, paying_for(60, truth), right_useless_and_backwards, [])
    aucs = roc_auc_score(truth[60:], found.probabilities[60:], average=None)
    assert found.trust[:4].min() > 0.2 > 0.1 > found.trust[4:6].max()
    assert found.trust[6:].tolist() == [0, 0]
    assert aucs[:4].min() > aucs[4:].max() > aucs[4:].min() > 0.65


def test_probabilities_are_calibrated_and_say_nothing_of_noise(world):
    space, truth = world
    truth[:, 7] = np.random.default_rng(1).random(N) < 0.3
    found = correct(space, paying_for(200, truth), annotator(range(20, 28)), [])
    chances = expit(found.extractor(space.features))[200:]
    assert ece(chances, truth[200:], "probabilities").value < 0.06
    assert roc_auc_score(truth[200:, 7], chances[:, 7]) == pytest.approx(0.5, abs=0.06)
    assert (found.probabilities[:200] == truth[:200]).all()


def test_one_image_of_each_class_is_picked_and_settles_what_the_class_decides(world):
    space, _ = world
    truth, everyone = np.eye(6)[space.classes][:, :3], np.ones(N, dtype=bool)
    rows = pick(space, everyone, ~everyone, 6, "informative", seed=0)
    assert sorted(space.classes[rows]) == list(range(6))
    labels = np.where(np.isin(np.arange(N), rows)[:, None], truth, np.nan)
    found = correct(space, labels, annotator([20, 21, 22]), [])
    assert roc_auc_score(truth, found.extractor(space.features)) > 0.99


def test_groups_sum_to_one_and_a_concept_without_labels_keeps_the_annotator(world):
    space, truth = world
    truth[:, :3] = np.eye(3)[space.features[:, :3].argmax(axis=1)]
    labels, prior = paying_for(40, truth), annotator(range(8))
    labels[:, 5], labels[::2, 6], labels[:40, 7] = np.nan, np.nan, 0
    found = correct(space, labels, prior, [[0, 1, 2]])
    np.testing.assert_allclose(found.probabilities[:, :3].sum(axis=1), 1)
    logits = found.extractor(space.features)
    np.testing.assert_allclose(expit(logits[:, :3]).sum(axis=1), 1)
    np.testing.assert_allclose(logits[:, 5], unit_rows(space.features)[:, 5], atol=1e-12)
    assert roc_auc_score(truth[:, 6:], logits[:, 6:], average=None).min() > 0.8


def test_a_hard_bottleneck_keeps_each_classes_rate_of_yes(world):
    space, _ = world
    rng, rates = np.random.default_rng(0), np.where(space.classes < 3, 0.2, 0.8)
    truth = 1.0 * (rng.random((N, 1)) < rates[:, None])  # nothing in an image but its class tells
    extractor = correct(space, paying_for(600, truth), annotator([0]), []).extractor
    training = planted_data(space.features, truth, space.classes)
    fitted = FittedCBM(training, extractor, None, is_calibrated=True)
    hard = with_bottleneck(fitted, "hard", SparseHeadOptions()).concept_layer(space.features)
    assert np.mean(extractor(space.features)[rates < 0.5] > 0) < 0.05
    assert [hard[rates == rate].mean() for rate in (0.2, 0.8)] == pytest.approx(
        [0.2, 0.8], abs=0.07
    )
