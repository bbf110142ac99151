"""What is too large is refused at once, and no accident costs finished work."""

import errno
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image

import cbmlab
from cbmlab import InputError, limits
from cbmlab.readers.scores.audit_files import read_score_table
from tests.simulated import simulate


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((20_000_000, 2), "rows.*sample"),
        ((9, 60_000), "concepts"),
        ((10**6, 2000), "scores.*sample"),
    ],
)
def test_vast_scores_are_refused_before_they_are_copied(shape, message):
    vast = np.broadcast_to(np.float32(0), shape)
    with pytest.raises(InputError, match=message):
        cbmlab.audit(vast, vast, np.broadcast_to(0, shape[0]))


def test_past_a_metrics_limit_the_rest_of_the_audit_still_runs():
    rng = np.random.default_rng(0)
    truth, labels = rng.integers(2, size=(30, 2001)), rng.integers(2, size=30)
    with pytest.raises(
        InputError, match="leak takes 2,000, dis takes 2,000. Leave those metrics out"
    ):
        cbmlab.audit(truth, truth, labels)
    result = cbmlab.audit(truth, truth, labels, metrics=["auc_c"], references=False)
    assert result.summary.at["model", "auc_c"] == 1


def test_small_files_that_would_expand_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["label", "score:a"])
    book.active["XFD1048576"] = "stray"
    book.save(tmp_path / "corner.xlsx")
    monkeypatch.setitem(limits.MOST, "rows", 2_000_000)
    pd.DataFrame({"label": np.zeros(2_000_001, bool)}).to_parquet(tmp_path / "long.parquet")
    monkeypatch.setitem(limits.MOST, "bytes of arrays", 10**6)
    np.savez_compressed(tmp_path / "zeros.npz", scores=np.zeros(10**6))
    with (
        zipfile.ZipFile(tmp_path / "lying.npz", "w") as archive,
        archive.open("scores.npy", "w") as file,
    ):
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    for name, message in {
        "corner.xlsx": "empty rows and columns, has .* cells",
        "long.parquet": "2,000,001 rows",
        "zeros.npz": "bytes of arrays",
        "lying.npz": "cannot be read",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read_score_table(tmp_path / name)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_500, 14_000])
def test_a_vast_image_is_named(tmp_path, tiny_clip, side):
    Image.new("1", (side, side)).save(tmp_path / "vast.png")
    with pytest.raises(InputError, match="vast.png: it .* 150,000,000.* Scale it down"):
        cbmlab.embed(tmp_path / "vast.png", tiny_clip)


@pytest.mark.parametrize("accident", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_an_accident_while_saving_leaves_the_earlier_result_whole(
    squares, tiny_clip, tmp_path, monkeypatch, accident
):
    data, write = cbmlab.load_dataset(squares), Path.write_bytes
    models = [cbmlab.train(data, "ph-cbm", backbone=tiny_clip, lam=lam) for lam in (1, 0.01)]
    audits = [cbmlab.audit(*simulate(60, 2, seed=seed).arrays, metrics=[]) for seed in (0, 1)]

    def failing(path, content):
        if content.startswith(b'{\n  "format"'):  # the last file of each
            write(path, content[:9])
            raise accident
        return write(path, content)

    for number, (earlier, later) in enumerate((models, audits)):
        earlier.save(folder := tmp_path / str(number))
        before = contents(folder)
        with monkeypatch.context() as patch, pytest.raises(type(accident)):
            patch.setattr(Path, "write_bytes", failing)
            later.save(folder)
        assert contents(folder) == before


def test_someones_files_are_neither_removed_nor_overwritten(command, squares, tiny_clip):
    folder = squares.parent
    (folder / "concepts.csv").write_text("bright\n")
    before, run = contents(folder), ["run", squares, "--method=ph-cbm", "--model", tiny_clip]
    status, _, err = command(*run, "--out", folder)
    assert (status, "concepts.csv is not from cbmlab" in err, contents(folder)) == (2, True, before)

    (folder / "concepts.csv").rename(folder / "mine.csv")
    before = contents(folder)
    assert command(*run, "--metric=auc_c", "--out", folder)[0] == 0
    assert before.items() < contents(folder).items()
    status, _, err = command(*run, "--concepts", folder / "concepts.csv", "--out", folder)
    assert (status, "is one of the inputs" in err) == (2, True)


def test_loading_runs_no_code(squares, tiny_clip, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "a.npz", scores=np.array([Trap()]), truth=[[1]], labels=[0])
    with pytest.raises(InputError, match="Pickled arrays are never loaded"):
        read_score_table(tmp_path / "a.npz")

    data = cbmlab.load_dataset(squares)
    cbmlab.train(data, "ph-cbm", backbone=tiny_clip).save(tmp_path / "model")
    (backbone,) = (tmp_path / "model").glob("backbone-*")
    (backbone / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    code = {"AutoConfig": "trap.Config", "AutoModel": "trap.Model"}
    (backbone / "config.json").write_text(json.dumps({"model_type": "trap", "auto_map": code}))
    with pytest.raises(InputError, match="aren't those that this model was trained on"):
        cbmlab.load_model(tmp_path / "model").predict(data)
    with pytest.raises(InputError, match="cannot be loaded"):
        cbmlab.embed(data, backbone=backbone)
    assert not (tmp_path / "ran").exists()
