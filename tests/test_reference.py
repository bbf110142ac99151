"""Every public name is documented, with an example that runs."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import cbmlab
from cbmlab.cli.options import option_tables
from cbmlab.encoders import checkpoints
from cbmlab.plugins import NO_PLUGINS
from docs.make_reference import PAGE, page, public_members, public_objects
from tests.scripted_server import completion

PUBLIC = public_objects()


def documented(item, section):
    found = re.search(rf"(?ms)^{section}\n-+\n(.*?)(?:\n\n|\Z)", inspect.cleandoc(item.__doc__))
    names = re.findall(r"(?m)^(\w[\w, ]*) : ", found[1] if found else "")
    return {name for entry in names for name in entry.split(", ")}


def test_every_argument_member_and_option_is_described():
    for title, item in PUBLIC.items():
        if inspect.isfunction(item):
            assert documented(item, "Parameters") == set(inspect.signature(item).parameters), title
            assert documented(item, "Raises"), title
            assert "Returns\n" in item.__doc__, title
        for name in public_members(item) if inspect.isclass(item) else ():
            member = vars(item).get(name)
            has_own = (
                inspect.isfunction(member) or isinstance(member, property)
            ) and member.__doc__
            assert has_own or name in documented(item, "Attributes"), f"{title}.{name}"
    for owner, table in option_tables(NO_PLUGINS).items():
        assert all(meaning.text for _, _, meaning in table.rows), owner


def test_the_reference_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run: python -m docs.make_reference"


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("examples-cache")


@pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
@pytest.mark.parametrize("title", PUBLIC)
def test_its_example_runs(title, tiny_clip, server, shared_cache, tmp_path, monkeypatch):
    download = checkpoints.download
    monkeypatch.setattr(
        checkpoints,
        "download",
        lambda name, revision: Path(tiny_clip) if "siglip" in name else download(name, revision),
    )
    monkeypatch.setenv("CBMLAB_CACHE", str(shared_cache))
    monkeypatch.chdir(tmp_path)
    server.script = lambda _: completion("- a round end\n- a flat top")
    text = PUBLIC[title].__doc__.replace("http://localhost:11434/v1", server.url)
    names = {"cbmlab": cbmlab, "np": np, "Path": Path, "__name__": "__main__"}
    example = doctest.DocTestParser().get_doctest(text, names, title, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)


def test_the_command_lists_a_methods_options(command):
    status, out, _ = command("options", "lf-cbm")
    assert status == 0
    assert re.search(r"(?m)^lam +0.0007 +The head's l1 penalty", out)
    assert "Did you mean 'labo'" in command("options", "lbo")[2]
