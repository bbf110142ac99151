"""No command writes over what it read, and a damaged record is named."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.folders import new_result
from cbmlab.pipeline.split_record import SplitRecord
from cbmlab.storage import write_bytes
from cbmlab.tables.text_files import read_file
from tests.pictures import write_squares

CLASH = "is one of the inputs, and would be overwritten"
PLUGIN = """
class Flat:
    name = "flat"
    def score(self, images, prompts):
        raise AssertionError("The work began")
flat = Flat()
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny_clip):
    """DATA, files of each kind that a command reads, and a run in `out`."""
    home = write_squares(tmp_path_factory.mktemp("home"), count=30).parent
    rows = pd.read_csv(home / "data.csv")
    rows[["image", "label"]].to_csv(home / "bare.csv", index=False)
    rows[["image", "bright"]].to_csv(home / "expert.csv", index=False)
    rows[:15].to_parquet(home / "part-1.parquet")
    rows[15:].to_parquet(home / "part-2.parquet")
    (home / "recipe.toml").write_text('join = "expert.csv"\njoin_on = "image"\n')
    (home / "a.boxes.csv").write_text("image,region,mask\nimages/000.png,middle,mask.png\n")
    shutil.copy(home / "images/000.png", home / "mask.png")
    shutil.copy(home / "images/000.png", home / "why-2.png")
    (home / "plugin.py").write_text(PLUGIN)
    (home / "link.csv").symlink_to("expert.csv")
    (home / "here").symlink_to(".")
    np.save(home / "features.npy", np.random.default_rng(0).normal(size=(30, 4)))
    options = {"epochs": 1}
    cbmlab.run(home / "data.csv", "cbm", home / "out", model=tiny_clip, options=options, metrics=[])
    return home


@pytest.fixture
def home(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "home", symlinks=True))
    return tmp_path / "home"


ANNOTATE = "annotate --annotator flat --plugin plugin.py"


@pytest.mark.parametrize(
    "line",
    [
        f"{ANNOTATE} bare.csv --recipe join=expert.csv --recipe join_on=image --out expert.csv",
        f"{ANNOTATE} bare.csv --recipe recipe.toml --out recipe.toml",
        f"{ANNOTATE} bare.csv --recipe recipe.toml --out here/expert.csv",
        f"{ANNOTATE} bare.csv --recipe join=link.csv --recipe join_on=image --out expert.csv",
        f"{ANNOTATE} part-*.parquet --out part-2.parquet",
        f"{ANNOTATE} data.csv --out images/007.png",
        f"{ANNOTATE} data.csv --out plugin.py",
        f"{ANNOTATE} data.csv --regions a.boxes.csv --out a.csv",
        f"{ANNOTATE} data.csv --regions a.boxes.csv --out mask.png",
        "vocab bare.csv --recipe recipe.toml --out expert.csv",
        "predict out/cbm/model data.csv --out out/cbm/model/model.json",
        "predict out/cbm/model data.csv --features features.npy --out features.npy",
        "predict out/cbm/model mask.png why-2.png --picture why.png",
        "run out/split.csv --image-root . --method cbm --out out",
        "run data.csv --annotations out/cbm/scores.csv --method cbm --out out",
        "audit out/cbm/scores.csv --truth out/concepts.csv --out out",
    ],
)
def test_an_output_that_is_an_input_is_refused_before_the_work(home, command, line):
    before = contents(home)
    status, _, said = command(*line.split())
    assert (status, CLASH in said, "Training" in said) == (2, True, False), said
    assert contents(home) == before


def test_a_study_keeps_the_split_file_that_is_its_data(home, tiny_clip):
    (home / "study/splits").mkdir(parents=True)
    shutil.copy("data.csv", "study/splits/a.csv")
    entry = '{name = "a", path = "study/splits/a.csv", image_root = "."}'
    options = f"[options]\nsimilarity.model = '{tiny_clip}'"
    (home / "study.toml").write_text(f'methods = ["cbm"]\ndatasets = [{entry}]\n{options}')
    with pytest.raises(cbmlab.InputError, match=CLASH):
        cbmlab.study("study.toml", "study")
    assert not (home / "study/jobs").exists()


def test_a_repair_rewrites_its_record_unless_that_is_its_data(home, tiny_clip):
    (home / "repair").mkdir()
    rows = pd.read_csv("data.csv")
    rows.to_csv("repair/labels.csv", index=False)
    with pytest.raises(cbmlab.InputError, match=CLASH):
        cbmlab.repair("repair/labels.csv", 5, "repair", image_root=".", model=tiny_clip)
    cbmlab.repair("data.csv", 0, "repair", labels="repair/labels.csv", model=tiny_clip)
    assert "label" not in pd.read_csv("repair/labels.csv")


def test_an_output_that_nobody_named_beforehand_is_refused_too(tmp_path):
    (file := tmp_path / "mine").write_bytes(b"mine")
    with pytest.raises(cbmlab.InputError, match=CLASH), new_result(tmp_path):
        write_bytes(file, read_file(file) + b"!")
    assert file.read_bytes() == b"mine"


def test_a_program_may_save_over_what_it_read(home):
    model = cbmlab.load_model("out/cbm/model")
    (home / "out/cbm/model/model.json").write_text("edited")
    model.save("out/cbm/model")
    assert cbmlab.load_model("out/cbm/model").classes == model.classes


CONTENTS = "out/.cbmlab/contents.json"
SIDES = "out/.cbmlab/sides/data.json"


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        *((name, text) for name in (CONTENTS, SIDES) for text in ("", "[]", '{"format": 1}')),
        (CONTENTS, '{"format": 1, "files": [3]}'),
        (SIDES, '{"format": 1, "seed": 0, "images": {"images/000.png": {}}}'),
        (SIDES, '{"format": 1, "seed": 0, "images": {"images/000.png": {"side": "tes"}}}'),
    ],
)
def test_a_damaged_record_stops_a_run_before_its_work(home, command, name, damage):
    (home / name).write_text(damage)
    status, _, said = command("run", "data.csv", "--method", "cbm", "--out", "out")
    assert (status, "Training" in said) == (2, False)
    assert f"{name} is damaged" in said
    assert "delete it" in said
    (home / name).unlink()
    with new_result(home / "out"):
        SplitRecord(home / "out").record(cbmlab.load_dataset("data.csv"))


def test_a_damaged_summary_or_journal_is_replaced(home, command):
    (home / "out/summary.json").write_text('{"form')
    (home / "out/.cbmlab/staging").mkdir()
    (home / "out/.cbmlab/staging/journal.json").write_text('{"format": 1, "moves": [["a"], 3]}')
    assert command("audit", "out/cbm/scores.csv", "--metric", "auc_c", "--out", "out")[0] == 0
    assert json.loads((home / "out/summary.json").read_text())["rows"]


@pytest.mark.parametrize("value", [None, 3, "text", [[]], {}])
@pytest.mark.parametrize("entry", ["classes", "concepts", "backbone", "provenance", "scale"])
def test_a_models_description_of_another_shape_is_named(home, entry, value):
    file = home / "out/cbm/model/model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {entry: value}))
    with pytest.raises(cbmlab.InputError, match=r"model.json is damaged.*Restore"):
        cbmlab.load_model(file.parent)


def test_a_damaged_repair_record_is_named(home):
    (home / "repair").mkdir()
    (home / "repair/repair.json").write_text('{"format": 1, "simulated": [1]}')
    with pytest.raises(cbmlab.InputError, match=r"repair.json is damaged.*delete it"):
        cbmlab.repair("data.csv", 5, "repair")
