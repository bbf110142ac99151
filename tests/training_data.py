"""Quick settings for each method, and training data on planted features."""

from types import SimpleNamespace

import numpy as np

from cbmlab.data.inputs import Images
from cbmlab.data.target import Target
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.encoders.hardware import as_compute
from cbmlab.models.method import TrainingData

_CLASSIFIER = {"lr": 0.02, "epochs": 60}
BRIEFLY = {
    "tuned-cbm": {"steps": 40, "lr": 1e-3},
    "probe-cbm": {},
    "prompt-cbm": {},
    "cbm": _CLASSIFIER,
    "cbm-independent": _CLASSIFIER,
    "cbm-joint": _CLASSIFIER,
    "naive": _CLASSIFIER,
    "labo": {"epochs": 600},
    "lf-cbm": {"lr": 0.02, "steps": 200},
    "vlg-cbm": {"lr": 0.01, "epochs": 40},
    "ph-cbm": {},
    "dn-cbm": {"lr": 0.02, "epochs": 100},
    "local-cbm": {},
    "local-vlm": {},
}


def planted_data(features, concepts, classes):
    """The first three quarters of the rows are train rows."""
    n, k = concepts.shape
    return TrainingData(
        encoder=SimpleNamespace(hardware=as_compute("cpu").hardware()),
        inputs=Images(()),
        features=features,
        classes=classes,
        target=Target(tuple(map(str, np.unique(classes)))),
        vocabulary=Vocabulary(tuple(Concept(f"c{j}") for j in range(k))),
        concepts=concepts.astype(float),
        annotations=None,
        train=np.arange(n) < 0.75 * n,
        seed=0,
    )
