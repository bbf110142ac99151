"""The manual's Python, commands and study files, run in order on small stand-ins."""

import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import typer

import cbmlab
from cbmlab.cli.app import app
from cbmlab.encoders import checkpoints
from cbmlab.readers.recipes.recipe import read_recipe
from cbmlab.studies.config import read_study_file
from tests import tiny_models
from tests.simulated import simulate

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def a_readers_variables():
    found, names = simulate(150, 3), ["a", "b", "c"]
    scores, truth, labels = found.arrays

    outputs = 1 / (1 + np.exp(-scores)), np.repeat(scores, 2, axis=1), np.eye(3)[found.predictions]
    np.savez("theirs.npz", scores=scores, truth=truth, labels=labels, names=names)
    columns = {
        f"{kind}:{n}": v[:, j]
        for kind, v in (("score", scores), ("true", truth))
        for j, n in enumerate(names)
    }
    pd.DataFrame({"label": labels} | columns).to_csv("scores.csv", index=False)
    audit = cbmlab.audit(scores, truth, labels, metrics=[])
    return dict.fromkeys(("first_seed", "second_seed", "baseline"), audit) | {
        **{"scores": scores, "truth": truth, "labels": labels, "names": names},
        **{"predictions": found.predictions, "split": np.tile(["train", "test"], 75)},
        **{"torch": torch, "batches": [tuple(map(torch.tensor, outputs))]},
        "my_model": lambda images, prompts: np.zeros((len(images), len(prompts))),
    }


@pytest.fixture
def a_readers_folder(squares, tiny_clip, tmp_path, monkeypatch):
    monkeypatch.chdir(squares.parent)
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))  # for --ask
    owl = tiny_models.save_owl(tmp_path / "owl", 1)
    monkeypatch.setattr(
        checkpoints, "download", lambda name, _: owl if "owl" in name else Path(tiny_clip)
    )
    Path("concepts.csv").write_text("name\ncolour\nbright\n")
    shutil.copy("images/000.png", "a.jpg")
    shutil.copy("images/001.png", "b.jpg")
    pd.read_csv(squares)[:30].to_csv("answers.csv", index=False)
    cbmlab.annotate(cbmlab.load_dataset(squares)).save("annotations.csv")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(code):
    joined = code.replace("\\\n", "").splitlines()
    lines = (line.removeprefix("$ ").strip() for line in joined)
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("cbmlab ")]


def parse(name, *arguments):
    typer.main.get_command(app).commands[name].make_context(name, list(arguments))


@pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, a_readers_folder, command, server):
    variables = a_readers_variables()
    for language, code in blocks(page):
        code = code.replace("http://localhost:11434/v1", server.url)
        if language == "python":
            exec(code, variables)
        elif language == "toml" and "datasets" not in code:
            Path("recipe.toml").write_text(code)
            assert read_recipe("recipe.toml").concepts
        elif language == "toml":
            Path("study.toml").write_text(code.replace("[0, 1, 2]", "[0]").replace("300", "40"))
            assert read_study_file(Path("study.toml")).datasets
        for arguments in commands(code):
            # Transcripts need the real data, and vocab needs a real language model.
            if language == "console" or arguments[0] == "vocab":
                parse(*arguments)
            else:
                status, _, err = command(*arguments)
                assert status == 0, (arguments, err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)(.*?)\)", page.read_text("utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]
