import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import cbmlab
from cbmlab.encoders.encoder import ImageEncoder
from tests.simulated import simulate

METHODS = ["--method", "cbm", "--method", "labo", "--method", "lf-cbm"]
BRIEFLY = ["--option", "epochs=40", "--option", "lr=0.02", "--option", "lf-cbm.steps=100"]


def rows_of(folder):
    return {row["name"]: row for row in json.loads((folder / "summary.json").read_text())["rows"]}


def test_run_writes_everything_and_a_second_run_loads_no_network(
    command, squares, tiny_clip, tmp_path, monkeypatch, tasks
):
    before, out = squares.read_bytes(), tmp_path / "out"
    arguments = ["run", squares, *METHODS, *BRIEFLY, "--model", tiny_clip, "--out", out]
    status, stdout, stderr = command(*arguments)
    assert (status, squares.read_bytes()) == (0, before)
    assert "colour: an exclusive group of 'blue', 'green', 'red'" in stderr
    assert tasks.count(("Encoding images", 120)) == 1
    assert "Use cbm" in stdout
    rows = rows_of(out)
    assert [name for name, row in rows.items() if row["kind"] == "model"] == [
        "cbm",
        "labo",
        "lf-cbm",
    ]
    assert rows["cbm"]["backbone"] == f"…/{Path(tiny_clip).name}"
    assert "data:image/jpeg" in (out / "report.private.js").read_text()
    scores, data = pd.read_csv(out / "cbm/scores.csv"), cbmlab.load_dataset(squares)
    assert (
        scores["prediction"].tolist() == cbmlab.load_model(out / "cbm/model").predict(data).tolist()
    )
    assert scores[["id", "split"]].to_numpy().tolist() == [
        list(pair) for pair in zip(data.ids, data.split, strict=True)
    ]

    monkeypatch.setattr(
        ImageEncoder, "_network_for_a_pass", lambda _: pytest.fail("ran the network")
    )
    assert command(*arguments, "--no-images")[0] == 0
    assert rows_of(out) == rows
    assert "data:image/jpeg" not in (out / "report.private.js").read_text()

    assert (
        command(
            "audit", out / "cbm/scores.csv", out / "labo/scores.csv", "--out", tmp_path / "again"
        )[0]
        == 0
    )
    again = rows_of(tmp_path / "again")
    for key in ("f1_y", "auc_c", "leak", "dis", "ois"):
        assert again["labo"][key] == rows["labo"][key]


def test_run_without_truth_reports_f1_and_says_what_it_needs(command, squares, tiny_clip, tmp_path):
    for row in pd.read_csv(squares).itertuples():
        (tmp_path / "folders" / row.label).mkdir(parents=True, exist_ok=True)
        shutil.copy(squares.parent / row.image, tmp_path / "folders" / row.label)
    (tmp_path / "list.txt").write_text("red\nblue\nbright\n")
    arguments = [
        "run",
        tmp_path / "folders",
        "--method",
        "lf-cbm",
        "--model",
        tiny_clip,
        "--out",
        tmp_path / "out",
    ]
    assert "names no concepts" in command(*arguments)[2]
    status, stdout, _ = command(*arguments, "--concepts", tmp_path / "list.txt", "--limit", 90)
    row = rows_of(tmp_path / "out")["lf-cbm"]
    assert (status, row["auc_c"], row["n"]["f1_y"]) == (0, None, 27)
    assert row["f1_y"] > 0.7
    assert "Its concepts are unchecked" in " ".join(stdout.split())


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (["--method", "lfcbm"], "Unknown method 'lfcbm'. Did you mean 'lf-cbm'?"),
        (["--concepts", "nowhere.txt"], "nowhere.txt does not exist"),
        (["--annotations", "nowhere.csv"], "nowhere.csv does not exist"),
        (["--option", "lam"], "KEY=VALUE"),
        (["--option", "lam=-1"], "lam='-1' is wrong"),
        (["--option", "labo.lr=1"], "'labo'"),
        (["--metric", "leek"], "Unknown metric 'leek'"),
        (["--limit", "2"], "too few images"),
        (["--device", "tpu"], "Device 'tpu'"),
        (["--out", __file__], "is a file"),
    ],
)
def test_a_mistake_exits_2_before_any_long_work(
    command, squares, tiny_clip, tmp_path, extra, named, tasks
):
    out = tmp_path / "out"
    status, stdout, stderr = command(
        "run", squares, "--method", "cbm", "--model", tiny_clip, "--out", out, *extra
    )
    assert (status, stdout, out.exists()) == (2, "", False)
    assert named in stderr
    assert ("Encoding images", 120) not in tasks


def test_a_missing_file_and_an_unreadable_image_are_named(command, squares, tmp_path, tasks):
    arguments = ["--method", "cbm", "--out", tmp_path / "out"]
    assert command("run", "nowhere.csv", *arguments)[::2] == (
        2,
        "Error: nowhere.csv does not exist. DATA is a table, "
        "a folder of class folders, or 'shapes'.\n",
    )
    (squares.parent / "images/119.png").write_text("oops")
    status, _, stderr = command("run", squares, *arguments)
    assert (status, "119.png: not an image" in stderr) == (2, True)
    assert not tasks


def test_a_missing_extra_says_how_to_install_it(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    status, _, stderr = command("demo", "--out", tmp_path)
    assert (status, 'pip install ".[vision]"' in stderr) == (2, True)


def test_audit_names_rows_after_files_only_when_there_are_several(command, tmp_path):
    for name, signal in (("good", 3), ("poor", 0.2)):
        simulate(300, 3, signal=signal).table().to_csv(tmp_path / f"{name}.csv")
    assert command("audit", tmp_path / "good.csv", "--out", tmp_path / "one")[0] == 0
    assert next(iter(rows_of(tmp_path / "one"))) == "model"
    command(
        "audit",
        tmp_path / "good.csv",
        tmp_path / "poor.csv",
        "--out",
        tmp_path / "two",
        "--metric",
        "ctl",
    )
    rows = rows_of(tmp_path / "two")
    assert rows["good"]["auc_c"] > 0.9 > 0.7 > rows["poor"]["auc_c"]
    assert (rows["good"]["ctl"] is None, rows["good"]["leak"] is None) == (False, True)


def test_audit_takes_annotations_and_data_as_they_are(command, squares, tiny_clip, tmp_path):
    cbmlab.annotate(cbmlab.load_dataset(squares), model=tiny_clip).save(tmp_path / "a.csv")
    assert (
        command("audit", tmp_path / "a.csv", "--truth", squares, "--out", tmp_path / "out")[0] == 0
    )
    assert pd.read_csv(tmp_path / "out/concepts.csv")["group"].tolist()[:3] == ["colour"] * 3
    assert "data:image/jpeg" in (tmp_path / "out/report.private.js").read_text()


def test_audit_reads_truth_through_a_concept_list(command, squares, tmp_path):
    data = pd.read_csv(squares)
    scores = {"image": data["image"], "score:cold": data["colour"] != "red", "score:other": 0.5}
    pd.DataFrame(scores).to_csv(tmp_path / "a.csv")
    (tmp_path / "list.csv").write_text("name,column,values\ncold,colour,green|blue\n")
    arguments = ["audit", tmp_path / "a.csv", "--truth", squares, "--out", tmp_path / "out"]
    assert "no truth for 'cold', 'other'" in command(*arguments)[2]
    assert command(*arguments, "--concepts", tmp_path / "list.csv")[0] == 0
    assert rows_of(tmp_path / "out")["model"]["auc_c"] == 1
