"""Commands that share a folder, are cut short, or meet DATA that has changed."""

import errno
import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cbmlab
from cbmlab.data.splits import extend_split, make_split
from cbmlab.errors import CbmlabWarning
from cbmlab.folders import locked, new_result
from cbmlab.pipeline.split_record import LastingSplitRecord, SplitRecord
from cbmlab.storage import write_bytes
from tests.pictures import write_squares
from tests.processes import Command
from tests.repairing.sheets import ids_on

BUSY = "Another cbmlab command is writing into"


@pytest.fixture
def table(tmp_path):
    """60 squares, which have no split, of which DATA has all but the last."""
    rows = pd.read_csv(path := write_squares(tmp_path / "squares", count=60))
    rows[:-1].to_csv(path, index=False)
    rows[["image", "label"]][:-1].to_csv(path.with_name("bare.csv"), index=False)
    path.with_name("concepts.csv").write_text(
        "name,group\ncolour: blue,colour\ncolour: green,colour\ncolour: red,colour\nbright,\n"
    )
    return rows


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def repair(table, tmp_path, tiny_clip, out):
    home = tmp_path / "squares"
    data = [home / "bare.csv", "--concepts", home / "concepts.csv"]
    return ["repair", *data, "--model", tiny_clip, "--no-images", "--out", out]


@pytest.fixture
def run(table, tmp_path, tiny_clip, out):
    data = tmp_path / "squares/data.csv"
    return ["run", data, "--model", tiny_clip, "--metric", "leak", "--no-images", "--out", out]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def sides(file):
    return pd.read_csv(file, index_col="image")["split"]


def succeed(*arguments):
    status, said = Command(*arguments).end()
    assert status == 0, said
    return said


def test_an_image_keeps_its_side_between_rounds(repair, table, out, tmp_path):
    succeed(*repair, "--budget", 16)
    first = sides(out / "split.csv")
    asked = ids_on(out / "round-1/sheet.csv")
    shutil.rmtree(out / ".cbmlab")  # as the first version left its folder
    table[table["image"].isin(asked)].to_csv(answers := tmp_path / "answers.csv", index=False)
    grown = table[["image", "label"]].sample(frac=1, random_state=0)
    grown.to_csv(repair[1], index=False)

    assert "which 1 new image joined" in " ".join(succeed(*repair, "--labels", answers).split())
    second = sides(out / "split.csv")
    assert (len(second), second[first.index].tolist()) == (60, first.tolist())
    scores = pd.read_csv(out / "repaired/scores.csv", index_col="id")
    assert set(scores["true:bright"].dropna().index) == set(asked[first[asked].values == "test"])


def test_a_second_repair_is_refused_and_then_adds_its_answers(repair, table, out, tmp_path):
    table[:20].to_csv(one := tmp_path / "one.csv", index=False)
    (other := tmp_path / "other.csv").write_text(
        "image,colour: blue,colour: green,colour: red,bright\n"
        "images/020.png,?,?,?,\nimages/021.png,0,0,1,?\nimages/022.png,,,,1\n"
    )
    first = Command(*repair, "--labels", one, pause_at="Auditing")
    status, said = Command(*repair, "--labels", other).end()
    assert (status, BUSY in said) == (2, True)
    assert first.go_on()[0] == 0

    before = contents(out)
    assert Command(*repair, "--labels", other, pause_at="Auditing").signal(signal.SIGINT)[0] == 130
    assert contents(out) == before
    succeed(*repair, "--labels", other)
    record = (out / "labels.csv").read_text().splitlines()
    assert (len(record), record[-3:]) == (24, other.read_text().splitlines()[1:])


def test_a_rerun_changes_the_result_whole_or_not_at_all(run, table, out):
    succeed(*run, "--method", "labo", "--method", "ph-cbm")
    (out / "labo/notes.txt").write_text("mine")
    (out / "figures/mine.svg").write_text("mine")
    before, first = contents(out), sides(out / "split.csv")
    table[::-1].to_csv(run[1], index=False)
    rerun = [*run, "--method", "ph-cbm", "--option", "lam=0.1"]

    assert Command(*rerun, pause_at="Auditing").signal(signal.SIGINT)[0] == 130
    assert contents(out) == before
    status, said = Command(*rerun, room=len(before["report.html"]) // 2).end()
    assert (status, "cannot be written" in said, contents(out) == before) == (1, True, True)

    # Killed among its last moves, it leaves no lock, and no old file beside a new one.
    assert Command(*rerun, pause_at=3).signal(signal.SIGKILL)[0] == -signal.SIGKILL
    assert not (out / "report.html").exists()
    with locked(out):
        after = contents(out)
    rows = json.loads(after["summary.json"])["rows"]
    assert [row["name"] for row in rows if row["kind"] == "model"] == ["ph-cbm"]
    assert [name for name in after if name.startswith(("labo", ".cbmlab/st"))] == ["labo/notes.txt"]
    assert after["figures/mine.svg"] == b"mine"
    assert after["previous-1/labo/model/model.json"] == before["labo/model/model.json"]
    assert sides(out / "split.csv")[first.index].tolist() == first.tolist()


def test_an_audit_moves_away_the_tables_and_figures_that_it_lacks(out, tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=80)
    columns = {"label": truth, "score:a": truth + rng.normal(size=80), "true:a": truth}
    pd.DataFrame(columns).to_csv(bare := tmp_path / "bare.csv", index=False)
    pd.DataFrame(columns | {"prediction": truth}).to_csv(full := tmp_path / "full.csv", index=False)
    succeed("audit", full, "--out", out, "--metric", "leak")
    (out / "notes.csv").write_text("mine")
    succeed("audit", bare, "--out", out, "--metric", "auc_c")
    names = {name for name in contents(out) if not name.startswith((".cbmlab", "previous-1"))}
    always = {"report.html", "report.private.js", "summary.json", "concepts.csv", "table.tex"}
    assert names == {*always, "figures/concepts.pdf", "figures/concepts.svg", "notes.csv"}
    assert (out / "previous-1/classes.csv").exists()


def test_a_study_keeps_its_sides_and_drops_a_data_set(table, tiny_clip, out, tmp_path):
    def study(*names):
        listed = ", ".join(f'{{name = "{name}", path = "squares/data.csv"}}' for name in names)
        lines = ['methods = ["labo"]', "metrics = []", f"datasets = [{listed}]"]
        lines.append(f'options = {{"similarity.model" = {json.dumps(tiny_clip)}}}')
        (file := tmp_path / "study.toml").write_text("\n".join(lines))
        return succeed("study", file, "--out", out, "--no-images")

    study("kept", "dropped")
    first = sides(out / "splits/kept.csv")
    table[::-1].to_csv(tmp_path / "squares/data.csv", index=False)
    study("kept")
    assert sides(out / "splits/kept.csv")[first.index].tolist() == first.tolist()
    assert sorted(path.name for path in out.glob("[ds]*/*")) == ["kept", "kept.csv"]


def test_every_command_that_writes_a_folder_respects_its_lock(run, repair, out, tmp_path):
    (study := tmp_path / "study.toml").write_text(
        'methods = ["cbm"]\ndatasets = [{path = "shapes"}]'
    )
    with locked(out):
        for arguments in (
            [*run, "--method", "cbm"],
            ["demo", "--out", out],
            ["study", study, "--out", out],
            ["audit", "scores.csv", "--out", out],
            ["locality", "model", "shapes", "--out", out],
            ["mark", "shapes", "--budget", 5, "--out", out],
        ):
            status, said = Command(*arguments).end()
            assert (status, BUSY in said) == (2, True), said
    assert not out.exists()


@pytest.mark.parametrize("failing", range(9))
def test_a_file_that_cannot_be_moved_leaves_the_earlier_result(out, monkeypatch, failing):
    def write(names, content):
        with new_result(out):
            for name in names:
                write_bytes(out / name, content)

    write(["a", "b/c", "stale"], b"old")
    before, moves, move = contents(out), iter(range(99)), Path.replace

    def refusing(source, target):
        if next(moves) == failing:
            raise PermissionError(errno.EACCES, "It is open in another program")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    if failing == 8:  # there are only eight moves
        write(["a", "b/c", "new"], b"new")
        assert contents(out)["previous-1/stale"] == b"old"
        return
    with pytest.raises(OSError, match="cannot be written: It is open"):
        write(["a", "b/c", "new"], b"new")
    assert contents(out) == before


def test_whose_split_stands(table, tmp_path, out):
    data = cbmlab.load_dataset(path := tmp_path / "squares/data.csv")
    SplitRecord(out).record(data)
    LastingSplitRecord(out).record(data)
    reseeded = cbmlab.load_dataset(path, split_seed=1)
    table[:-1].assign(split=reseeded.split).to_csv(path, index=False)
    for chosen in (reseeded, cbmlab.load_dataset(path)):
        assert SplitRecord(out).kept(chosen).split.tolist() == reseeded.split.tolist()
        with pytest.warns(CbmlabWarning, match="The split of the earlier rounds stands"):
            assert LastingSplitRecord(out).kept(chosen).split.tolist() == data.split.tolist()

    LastingSplitRecord(out).record(
        data.take(np.arange(10))
    )  # the others leave DATA, and then return
    table[:-1][::-1].to_csv(path, index=False)
    returned = LastingSplitRecord(out).kept(cbmlab.load_dataset(path))
    assert returned.split.tolist() == data.split.tolist()[::-1]


@given(st.integers(0, 60), st.booleans())
def test_new_rows_join_their_subjects_and_keep_the_shares(old, has_subjects):
    labels = np.arange(120) // 2 % 2
    subjects = np.arange(120) % 40 if has_subjects else None
    known = np.where(np.arange(120) < old, make_split(labels, subjects, seed=0), None)
    split = extend_split(known, labels, subjects)
    assert (split[:old] == known[:old]).all()
    assert np.mean(split == "test") == pytest.approx(0.3, abs=0.1 if has_subjects else 0.03)
    assert subjects is None or (split[:40] == split.reshape(3, 40)).all()
