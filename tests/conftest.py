import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from cbmlab.cli.app import main
from tests import marked_pictures, pictures, tiny_models
from tests.scripted_server import ScriptedServer
from tests.stand_in_hub import StandInHub

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("CBMLAB_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CBMLAB_TEST_DATA"):
        pytest.skip("CBMLAB_TEST_DATA is not set")
    return Path(os.environ["CBMLAB_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    pytest.importorskip("transformers")
    return str(tiny_models.save_clip(tmp_path_factory.mktemp("clip")))


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    pytest.importorskip("transformers")
    return str(tiny_models.save_dinov2(tmp_path_factory.mktemp("dinov2")))


@pytest.fixture(scope="session")
def roaming(tmp_path_factory):
    """A data set whose two marked squares are somewhere else in each image."""
    return marked_pictures.write_roaming(tmp_path_factory.mktemp("roaming"))


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    pytest.importorskip("transformers")
    return str(tiny_models.save_resnet(tmp_path_factory.mktemp("resnet")))


@pytest.fixture
def squares(tmp_path):
    """A DATA table of coloured squares, with true concepts."""
    return pictures.write_squares(tmp_path / "squares")


@pytest.fixture
def command(capsys):
    """Run `cbmlab ...` in this process; gives the exit status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=[*quiet, "--disable-quic"]
        )


@pytest.fixture
def open_page(browser):
    """Open a file offline; the test fails if the page errs or asks for anything else."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 900})
    page, faults = context.new_page(), []
    page.set_default_timeout(15_000)
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    allowed = ["data:"]
    page.on("request", lambda r: r.url.startswith(tuple(allowed)) or faults.append(r.url))

    def go(path, unfolded=True):
        allowed.extend([path.as_uri(), path.with_suffix(".private.js").as_uri()])
        page.goto(path.as_uri())
        if unfolded:
            page.evaluate("document.querySelectorAll('.fold').forEach(part => part.open = true)")
        return page

    yield go
    context.close()
    assert not faults


@pytest.fixture
def hub(tmp_path, monkeypatch):
    return StandInHub(tmp_path / "hub", monkeypatch)


@pytest.fixture
def server(monkeypatch):
    for variable in ("CBMLAB_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    scripted = ScriptedServer()
    yield scripted
    scripted.stop()


@pytest.fixture
def tasks(monkeypatch):
    """The name and size of each piece of work that shows its progress."""
    begun = []
    monkeypatch.setattr("cbmlab.console._log_line", lambda *task: begun.append(task) or int)
    return begun
