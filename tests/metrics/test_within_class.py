import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

from benchmarks.calibration import within_coverage
from cbmlab.metrics.concept_tests.within_class import within_class
from tests.simulated import simulate


def test_it_pools_the_pairs_of_each_class():
    data = simulate(300, 1, signal=1)
    score, truth = data.scores[:, 0].round(1), data.truth[:, 0]
    rows = [data.labels == label for label in range(3)]
    aucs = [roc_auc_score(truth[own], score[own]) for own in rows]
    counts = np.array([np.bincount(truth[own].astype(int)) for own in rows])
    found = within_class(score, truth, data.labels)
    assert found.auc == pytest.approx(np.average(aucs, weights=counts.prod(axis=1)))
    assert found.exceptions == counts.min(axis=1).sum()


def test_in_one_class_it_is_mann_and_whitneys_test():
    data = simulate(80, 1, classes=2, signal=0.6)
    score, truth = data.scores[:, 0], data.truth[:, 0]
    expected = mannwhitneyu(
        score[truth == 1], score[truth == 0], False, "greater", method="asymptotic"
    )
    assert within_class(score, truth, np.zeros(80, int)).p_value == pytest.approx(expected.pvalue)


def test_copies_of_a_subjects_row_add_no_evidence():
    data, copies = simulate(80, 1, signal=0.6), np.repeat(np.arange(80), 7)
    arrays = data.scores[:, 0], data.truth[:, 0], data.labels
    once, often = within_class(*arrays), within_class(*(a[copies] for a in arrays), copies)
    assert often.exceptions == once.exceptions
    assert (often.p_value, *often.interval) == pytest.approx((once.p_value, *once.interval))


@pytest.mark.parametrize(
    ("subjects", "size", "exceptions"), [(100, 1, 3), (200, 1, 30), (10, 20, 3)]
)
def test_its_interval_covers(subjects, size, exceptions):
    assert 0.93 <= within_coverage(subjects, size, exceptions, 0.8) <= 0.99
