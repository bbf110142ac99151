import pytest

import cbmlab
from tests import pictures


@pytest.fixture(autouse=True)
def private_cache(cache_folder, monkeypatch):
    monkeypatch.setenv("CBMLAB_CACHE", str(cache_folder))


@pytest.fixture(scope="session")
def cache_folder(tmp_path_factory):
    """One for all of these tests, which encode the same images again and again."""
    return tmp_path_factory.mktemp("export-cache")


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    return cbmlab.load_dataset(pictures.write_squares(tmp_path_factory.mktemp("colours"), 60))
