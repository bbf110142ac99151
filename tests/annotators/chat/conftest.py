import numpy as np
import pytest

import cbmlab


@pytest.fixture
def data(squares):
    return cbmlab.load_dataset(squares, concepts=["colour"]).take(np.arange(6))


@pytest.fixture
def ask(server, data):
    def run(data=data, **options):
        options = {"model": "m", "base_url": server.url, "checks": False, **options}
        return cbmlab.annotate(data, "chat", **options)

    return run
