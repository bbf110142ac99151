from dataclasses import replace

import pytest

import cbmlab
from cbmlab.data.annotations import AnnotatorTraits
from tests.training_data import BRIEFLY


@pytest.fixture
def data(squares):
    return cbmlab.load_dataset(squares)


@pytest.fixture
def annotations(data, tiny_clip):
    return cbmlab.annotate(data, model=tiny_clip)


@pytest.fixture
def train(data, annotations, tiny_dinov2):
    def run(method, data=data, annotations=annotations, **options):
        if method.startswith(("local", "tuned")):
            options.setdefault("backbone", tiny_dinov2)
        return cbmlab.train(data, method, annotations=annotations, **BRIEFLY[method] | options)

    return run


@pytest.fixture
def answers(data, annotations):
    """Annotations that are right, from no annotator that cbmlab knows."""
    return replace(annotations, scores=data.truth, scale="hard", traits=AnnotatorTraits())
