import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab import InputError
from cbmlab.errors import CbmlabWarning
from cbmlab.readers.scores.audit_files import read_score_table
from tests.repairing.sheets import ids_on


@pytest.fixture
def truth(squares):
    data = cbmlab.load_dataset(squares)
    return pd.DataFrame(
        data.truth.astype(int), pd.Index(data.ids, name="image"), data.vocabulary.names
    )


@pytest.fixture
def unlabelled(squares):
    """The squares with a concept list, and no truth."""
    pd.read_csv(squares)[["image", "label"]].to_csv(
        bare := squares.with_name("bare.csv"), index=False
    )
    names = "".join(f"colour: {name},colour\n" for name in ("blue", "green", "red"))
    (concepts := squares.with_name("concepts.csv")).write_text(f"name,group\n{names}bright,\n")
    return cbmlab.load_dataset(bare, concepts=concepts)


@pytest.fixture
def repair(unlabelled, tiny_clip, tmp_path):
    def run(budget=0, data=unlabelled, out=tmp_path / "out", **options):
        return cbmlab.repair(data, budget, out, model=tiny_clip, images=False, **options)

    return run


def test_a_simulation_reads_only_the_truth_that_it_paid_for(repair, squares, tmp_path):
    data, out = cbmlab.load_dataset(squares), tmp_path / "out"
    summary = repair(16, data, simulate=True).summary
    assert summary.loc["before", "auc_c"] < 0.8 < 0.97 < summary.loc["repaired", "auc_c"]
    assert summary.loc["expert", "auc_c"] > 0.99
    paid = np.isin(data.ids, pd.read_csv(out / "labels.csv")["image"])
    assert (paid.sum(), set(data.split[paid]) <= {"train", "val"}) == (16, True)
    for name in ("before", "repaired", "expert"):
        scores = cbmlab.load_model(out / name / "model").concepts(data)
        np.testing.assert_allclose(
            scores, read_score_table(out / name / "scores.csv").scores, atol=1e-9
        )
    assert pd.read_csv(out / "curve.csv")["images"].tolist() == [0, 2, 4, 8, 16]

    hidden = ~paid & (data.split != "test")
    wrong = np.where(hidden[:, None], np.random.default_rng(0).permutation(data.truth), data.truth)
    again = repair(16, replace(data, truth=wrong), tmp_path / "again", simulate=True).summary
    pd.testing.assert_series_equal(again.loc["repaired"], summary.loc["repaired"])
    assert again.loc["expert", "auc_c"] < summary.loc["expert", "auc_c"]


def test_from_keys_to_a_retrained_model(
    command, unlabelled, truth, squares, tiny_clip, tmp_path, open_page
):
    given = [
        unlabelled.source,
        "--concepts",
        squares.with_name("concepts.csv"),
        "--model",
        tiny_clip,
    ]
    given += ["--out", out := tmp_path / "out", "--budget", 24, "--bottleneck", "hard"]
    assert command("repair", *given)[0] == 0
    ids, file = ids_on(out / "round-1/sheet.csv"), out / "round-1/labelling.html"
    assert not any(word in file.read_text() for word in ('"warm', '"cool', ids[0]))

    page = open_page(file)
    for key in ["3", "n", "u", "Control+z"]:
        page.keyboard.press(key)
    assert page.locator('[aria-pressed="true"]').count() == 0
    for number, name in enumerate(ids[:20]):
        page.keyboard.press(str(1 + truth.loc[name].iloc[:3].argmax()))
        if number == 7:
            page.reload()
        page.keyboard.press("?" if number == 3 else "ny"[truth.loc[name, "bright"]])
        page.keyboard.press("Enter")
    assert page.locator("#count").inner_text() == "20 done"
    with page.expect_download() as download:
        page.keyboard.press("e")
    download.value.save_as(answers := tmp_path / "answers.csv")

    status, _, err = command("repair", *given, "--labels", answers)
    assert status == 0, err
    expected = truth.loc[ids[:20]].astype(float)
    expected.iloc[3, 3] = np.nan
    pd.testing.assert_frame_equal(
        pd.read_csv(out / "labels.csv", index_col=0, na_values="?").astype(float), expected
    )
    model = cbmlab.load_model(out / "repaired/model")
    assert np.mean(model.concepts(unlabelled).to_numpy() == truth.to_numpy()) > 0.9
    assert np.mean(model.predict(unlabelled) == unlabelled.labels) > 0.9
    assert not set(ids_on(out / "round-2/sheet.csv")) & set(ids[:20])
    page = open_page(out / "report.html")
    judged = ids[:20].isin(np.array(unlabelled.ids)[unlabelled.split == "test"]).sum()
    assert f"random sample of {judged} labelled images" in page.locator("#curve").inner_text()
    assert page.locator("#bottlenecks-table .best").text_content() == "hard"
    assert "too few labels" in page.locator("#work").inner_text()


def test_the_sample_judges_and_teaches_nothing(repair, unlabelled, truth, tmp_path):
    ids = ids_on(repair(40).sheet)
    in_sample = ids.isin(np.array(unlabelled.ids)[unlabelled.split == "test"]).to_numpy()
    assert in_sample.sum() == 10
    runs = []
    for name, flipped in (("right", False), ("wrong", in_sample)):
        truth.loc[ids].assign(bright=lambda t, f=flipped: t["bright"] ^ f).to_csv(
            tmp_path / "a.csv"
        )
        result = repair(out=tmp_path / name, labels=tmp_path / "a.csv")
        runs.append(
            (result.audit.concepts, read_score_table(tmp_path / name / "repaired/scores.csv"))
        )
    (right, first), (wrong, second) = runs
    assert (first.scores == second.scores).all()
    assert (right["auc"].iloc[-1], wrong["auc"].iloc[-1]) == (1, 0)
    assert right["auc_low"].iloc[-1] < 0.8
    assert json.loads((tmp_path / "right/summary.json").read_text())["rows"][1]["n"]["auc_c"] == 10


def test_answers_are_never_overwritten_and_conflicts_are_shown(repair, truth, tmp_path):
    out, sheet = tmp_path / "out", repair(12).sheet
    assert repair(12).sheet == sheet
    filled = truth.loc[ids_on(sheet)]
    filled.to_csv(sheet, sep=";", encoding="utf-16")
    typed = sheet.read_bytes()
    with pytest.warns(CbmlabWarning, match="has answers that aren't in use"):
        assert repair(12).sheet != sheet
    repair(labels=sheet)
    record = (out / "labels.csv").read_bytes()

    other = truth.drop(filled.index).index[0].replace("/", "\\")
    rows = [
        (filled.index[0], "", 1 - filled["bright"].iloc[0]),
        (other, "Red", "yes"),
        (other, "blue", ""),
    ]
    pd.DataFrame(rows, columns=["Image", "colour", "bright"]).to_excel(
        second := tmp_path / "b.xlsx"
    )
    with pytest.warns(CbmlabWarning, match="2 conflicts"):
        repair(labels=second)
    labels = pd.read_csv(out / "labels.csv", index_col=0)
    assert (labels[:12] == filled).all(axis=None)
    np.testing.assert_equal(labels.iloc[12].to_numpy(), [np.nan, np.nan, np.nan, 1])
    assert "colour: red (b.xlsx); colour: blue (b.xlsx)" in (out / "report.private.js").read_text()
    assert (sheet.read_bytes(), (out / "labels.previous-1.csv").read_bytes()) == (typed, record)
    assert {path.read_bytes() for path in (out / "answers").iterdir()} == {
        typed,
        second.read_bytes(),
    }


def test_mistakes_are_named_and_cost_no_labels(repair, unlabelled, squares, tmp_path):
    sheet, file = repair(8).sheet, tmp_path / "a.csv"
    for text, message in [
        (sheet.read_text(), "has no answers yet"),
        ("image,bright\nelsewhere.png,1\n", "'elsewhere.png', which are no images"),
        ("image,brite\nimages/000.png,1\n", "'brite', which are no concepts"),
        ("image,bright\nimages/000.png,maybe\n", "row 2, column 'bright'"),
        (
            "image,colour,bright\n"
            + "".join(f"images/00{n}.png,red,{'1'[n:]}\n" for n in range(4)),
            "only yes among blanks for 'bright'",
        ),
        ("image,colour\nimages/000.png,teal\n", "'teal' is none of"),
    ]:
        file.write_text(text)
        with pytest.raises(InputError, match=message):
            repair(labels=file)
    with pytest.raises(InputError, match="answers from true concepts"):
        repair(8, simulate=True)
    with pytest.raises(InputError, match="holds an expert's rounds"):
        repair(8, cbmlab.load_dataset(squares), simulate=True)
    (tmp_path / "out/labels.csv").write_text("image,bright\nimages/000.png,1\nimages/001.png,0\n")
    with pytest.raises(InputError, match="labels.csv has answers for 'images/000.png'"):
        repair(8, unlabelled.take(np.arange(1, 120)))


def test_the_page_shows_names_as_text_and_exports_them_whole(repair, squares, tmp_path, open_page):
    names = ["</script><img src=x onerror=alert(1)>", '=1+1, "é"', "image"]
    with pytest.warns(CbmlabWarning):
        data = cbmlab.load_dataset(squares, concepts=names)
    page = open_page(repair(4, data).page)
    assert [text.strip() for text in page.locator("section h2").all_inner_texts()] == names
    page.keyboard.press("y")
    page.keyboard.press("r")
    with page.expect_download() as download:
        page.get_by_text("Export the sheet").click()
    download.value.save_as(answers := tmp_path / "answers.csv")
    assert "\"'=1+1" in answers.read_text("utf-8")
    repair(0, data, labels=answers)
    assert pd.read_csv(tmp_path / "out/labels.csv").iloc[0, 1:].tolist() == [1, 0, 0]
