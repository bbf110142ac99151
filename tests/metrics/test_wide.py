"""The shortcuts for wide tables, against the exact routes; and stopping them."""

import threading

import numpy as np
import pytest
from sklearn.svm import LinearSVC

import cbmlab
from cbmlab.auditing import pace
from cbmlab.metrics import dci, leak
from cbmlab.metrics.published import leak_score
from cbmlab.solvers import boosting
from cbmlab.solvers.runtime import at_most_threads, in_threads, interrupt_flag
from cbmlab.solvers.svm.grid import predict_at_widths
from tests.simulated import simulate


@pytest.mark.parametrize("classes", [2, 5])
def test_the_grids_probes_predict_as_liblinear_does(classes):
    data = simulate(n=900, k=200, classes=classes, leak=0.1)
    scores = data.scores + 3 * data.scores[:, :1]  # as correlated as a CLIP's
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    fit, labels, held_out = scores[data.train], data.labels[data.train], scores[~data.train]
    widths = [3, 40, 200]
    for width, ours in zip(widths, predict_at_widths(fit, labels, held_out, widths), strict=True):
        svm = LinearSVC(class_weight="balanced", dual=False, tol=1e-6).fit(fit[:, :width], labels)
        assert (ours == svm.predict(held_out[:, :width])).mean() > 0.97


@pytest.mark.parametrize("planted", [0, 0.3])
def test_leak_on_a_grid_is_near_the_exact_one(monkeypatch, planted):
    rng = np.random.default_rng(0)
    labels, train = rng.integers(4, size=3000), np.arange(3000) < 1000
    truth = 1.0 * (rng.random((3000, 170)) < 0.4 + 0.03 * rng.normal(size=(4, 170))[labels])
    scores = truth + rng.normal(size=truth.shape) + planted * rng.normal(size=(4, 170))[labels]
    rough = leak(scores, truth, labels, train)
    monkeypatch.setattr(leak_score, "MOST_EXACT_COLUMNS", 170)
    exact = leak(scores, truth, labels, train)
    assert not np.array_equal(rough.gaps, exact.gaps)
    assert rough.value == pytest.approx(exact.value, abs=0.005)
    assert rough.value > 0.5 if planted else rough.value < 0.02


def test_dis_with_shortlists_is_near_the_exact_one(monkeypatch):
    rng = np.random.default_rng(0)
    truth, train = rng.integers(2, size=(900, 12)), np.arange(900) < 630
    scores = rng.normal(size=(900, 400))
    scores[:, -12:] += 2 * truth
    rough = dci(scores, truth, train)
    monkeypatch.setattr(boosting, "MOST_EXACT_FEATURES", 400)
    exact = dci(scores, truth, train)
    assert 0 < abs(rough.value - exact.value) < 0.02
    assert rough.importance.argmax(axis=0).tolist() == list(range(388, 400))


def test_after_ctrl_c_running_work_is_told_and_the_rest_never_starts():
    started, flags = threading.Event(), []
    release = threading.Event()

    def work(number):
        flags.append(interrupt_flag())
        if number == 0:
            started.wait(10)
            raise KeyboardInterrupt
        started.set()
        release.wait(10)

    with at_most_threads(2), pytest.raises(KeyboardInterrupt):
        list(in_threads(work, range(100)))
    assert all(flag[0] for flag in flags)
    assert len(flags) <= 3
    release.set()


def test_only_a_long_audit_says_how_long(monkeypatch, capsys):
    data = simulate(300, 3)
    cbmlab.audit(*data.arrays)
    assert not capsys.readouterr().err
    monkeypatch.setattr(pace, "_SECONDS_A_UNIT", 1)
    cbmlab.audit(*data.arrays)
    said = capsys.readouterr().err
    assert "will take roughly" in said
