import json

import pandas as pd
import pytest

from cbmlab.readers.scores.annotations import read_annotations
from tests.scripted_server import completion, truthful


@pytest.fixture
def chat(command, squares, server, tmp_path):
    def run(*extra):
        arguments = ["--annotator", "chat", "--base-url", server.url, "--model", "m", "--limit", 60]
        return command("annotate", squares, *arguments, "--out", tmp_path / "a.csv", *extra)

    return run


@pytest.fixture
def train(command, squares, tiny_clip, tmp_path):
    def run():
        arguments = [
            "--method",
            "lf-cbm",
            "--option",
            "steps=50",
            "--backbone",
            tiny_clip,
            "--limit",
            60,
        ]
        return command(
            "run",
            squares,
            *arguments,
            "--annotations",
            tmp_path / "a.csv",
            "--out",
            tmp_path / "run",
        )

    return run


def test_the_table_goes_into_run_and_audit_as_it_is(
    chat, train, command, server, squares, tmp_path
):
    server.script = lambda r: (
        completion("?")
        if "green" in r.question and r.image.getpixel((0, 0))[0] > 130
        else truthful(r)
    )
    status, stdout, _ = chat()
    assert (status, "precision" in stdout, "label-aware" in stdout) == (0, True, False)
    table = pd.read_csv(tmp_path / "a.csv", keep_default_na=False)
    assert list(table) == [
        "image",
        *(f"score:colour: {c}" for c in ("blue", "green", "red")),
        "score:bright",
    ]
    assert set(table["score:colour: green"]) == {"", "0.0", "1.0"}
    assert train()[0] == 0
    assert (
        command("audit", tmp_path / "a.csv", "--truth", squares, "--out", tmp_path / "audit")[0]
        == 0
    )
    assert pd.read_csv(tmp_path / "audit/concepts.csv")["auc"].tolist() == [1, 1, 1, 0.5]


@pytest.mark.parametrize(
    "lists",
    [
        "name,classes\ncolour: red,warm\ncolour: green,cool\ncolour: blue,cool\nbright,warm|cool\n",
        "label,colour: red,colour: green,colour: blue,bright\nwarm,1,0,0,1\ncool,0,1,1,1\n",
    ],
    ids=["by concept", "by class"],
)
def test_label_aware_marks_every_output(chat, train, command, server, squares, tmp_path, lists):
    (tmp_path / "lists.csv").write_text(lists)
    assert "need --label-aware" in chat("--class-concepts", tmp_path / "lists.csv")[2]
    server.script = lambda r: truthful(r) if "picture red" in r.question else completion("Yes")
    assert "Label-aware" in chat("--label-aware", "--class-concepts", tmp_path / "lists.csv")[1]
    agreement = pd.read_csv(tmp_path / "a.agreement.csv", index_col="concept")
    assert agreement.loc["colour: red", ["precision", "recall", "label_aware"]].tolist() == [
        1,
        1,
        True,
    ]
    assert "label-aware" in (tmp_path / "a.report.html").read_text()

    (tmp_path / "a.provenance.json").unlink()  # the table alone still says so
    assert read_annotations(tmp_path / "a.csv").label_aware
    assert "was told each image's class" in train()[1]
    assert json.loads((tmp_path / "run/summary.json").read_text())["rows"][0]["label_aware"]
    assert json.loads((tmp_path / "run/lf-cbm/model/model.json").read_text())["provenance"][
        "label_aware"
    ]
    assert (
        "was told each image's class"
        in command("audit", tmp_path / "run/lf-cbm/scores.csv", "--out", tmp_path / "b")[1]
    )


def test_unreadable_images_are_listed_together_and_skipped_only_on_request(
    chat, server, squares, tmp_path
):
    for name in ("000", "077"):
        (squares.parent / f"images/{name}.png").write_text("oops")
    status, _, stderr = chat("--limit", 120)
    assert (status, "000.png" in stderr, "077.png" in stderr, server.requests) == (
        2,
        True,
        True,
        [],
    )
    (squares.parent / "images/005.png").unlink()
    status, _, stderr = chat("--limit", 120, "--skip-unreadable")
    assert (status, "Skipping 3 unreadable images" in stderr) == (0, True)
    assert len(pd.read_csv(tmp_path / "a.csv")) == 117


def test_annotations_bring_their_own_concepts_unless_a_list_is_given(chat, train, tmp_path):
    (tmp_path / "list.txt").write_text("colour: red\nsomething green\n")
    assert (chat("--concepts", tmp_path / "list.txt")[0], train()[0]) == (0, 0)
    concepts = pd.read_csv(tmp_path / "run/concepts.csv", index_col="concept")
    assert concepts["auc"].notna().to_dict() == {"colour: red": True, "something green": False}


def test_mistakes(chat, command, squares, tmp_path):
    assert "would be overwritten" in chat("--out", squares)[2]
    assert "Did you mean 'detector'" in chat("--annotator", "detecter")[2]
    assert "Unknown chat option 'contrast'" in chat("--contrast", "x")[2]
    assert "Unknown similarity option 'base_url'" in chat("--annotator", "similarity")[2]
