import numpy as np
import pytest
from sklearn.svm import LinearSVC

from cbmlab.solvers.svm.path import predict_along_path
from tests.simulated import simulate


@pytest.mark.parametrize(("classes", "k"), [(2, 7), (3, 7), (40, 7), (6, 18)])
@pytest.mark.parametrize("table", ["scores", "truth"])
def test_predicts_as_liblinear_does_on_every_prefix(classes, k, table):
    data = simulate(n=1500, k=k, classes=classes, leak=0.5)
    features = getattr(data, table)
    fit = data.train & ((data.labels > 0) | (np.arange(1500) % 4 == 0))  # unbalanced
    ours = predict_along_path(features[fit], data.labels[fit], features[~data.train])
    for size, predicted in enumerate(ours, start=1):
        svm = LinearSVC(class_weight="balanced", tol=1e-8).fit(
            features[fit, :size], data.labels[fit]
        )
        margins = svm.decision_function(features[~data.train, :size])
        margins = np.column_stack([-margins, margins]) if classes == 2 else margins
        # Classes can tie, so ours must be a best class, not the same one.
        assert (margins.max(axis=1) - margins[np.arange(len(margins)), predicted]).max() < 2e-3
