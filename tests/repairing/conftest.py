import shutil

import pytest

from tests.browsers import ChromiumTab, Firefox, FirefoxTab


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    if executable is None:
        pytest.skip("firefox is not on PATH")
    started = Firefox(executable, tmp_path_factory.mktemp("firefox"))
    yield started
    started.close()


@pytest.fixture(params=["chromium", "firefox"])
def new_tab(request, tmp_path):
    """Opens a page at a width, with nothing stored. Under 1,000 pixels, fingers work it."""
    kind, name = (
        (ChromiumTab, "browser") if request.param == "chromium" else (FirefoxTab, "firefox")
    )
    browser = request.getfixturevalue(name)
    tabs = []

    def start(path, width=1366):
        tabs.append(kind(browser, width, tmp_path))
        tabs[-1].open(path)
        return tabs[-1]

    yield start
    faults = [fault for tab in tabs for fault in tab.faults]
    for tab in tabs:
        tab.close()
    assert not faults
