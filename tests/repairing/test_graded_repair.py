"""Repairs of grades and numbers, and with two experts."""

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.errors import CbmlabWarning
from tests.repairing.sheets import ids_on

LIST = "name,kind,low,high\nshade,grade,1,5\nwarmth,number,0,100\nbright,,,\nsize,measured,,\n"


@pytest.fixture
def answers(squares):
    table = pd.read_csv(squares, index_col="image")
    warmth = table["colour"].map({"red": 90.5, "green": 40, "blue": 10})
    return table[["bright"]].assign(shade=2 + 2 * table["bright"], warmth=warmth)


@pytest.fixture
def repair(squares, tiny_clip, tmp_path):
    table = pd.read_csv(squares)[["image", "label"]]
    table.assign(size=np.arange(120) % 7 + 0.5).to_csv(
        bare := squares.with_name("b.csv"), index=False
    )
    (listed := tmp_path / "list.csv").write_text(LIST)

    def repaired(budget=0, **more):
        return cbmlab.repair(
            bare, budget, tmp_path / "out", concepts=listed, model=tiny_clip, **more
        )

    repaired.data = lambda: cbmlab.load_dataset(bare, concepts=listed)
    return repaired


@pytest.mark.filterwarnings("ignore:DATA has no truth")
def test_from_the_page_to_a_model_that_gives_grades(repair, answers, open_page, tmp_path):
    first = repair(40)
    assert first.sheet.read_text("utf-8-sig").startswith("image,shade,warmth,bright")
    wanted = answers.loc[ids_on(first.sheet)]
    page = open_page(first.page)
    for key in ["6", "3", "1", "x", "Enter"]:
        page.keyboard.press(key)
    assert "“1x” is not an answer" in page.locator("#notice").inner_text()
    page.keyboard.press("u")
    for row in wanted[:32].itertuples():
        page.keyboard.type(f"{row.shade}{row.warmth:g}\n{'ny'[row.bright]}\n")
    with page.expect_download() as download:
        page.keyboard.press("e")
    download.value.save_as(sheet := tmp_path / "answers.csv")

    result = repair(labels=sheet)
    record = pd.read_csv(tmp_path / "out/labels.csv", index_col=0)
    np.testing.assert_array_equal(record, wanted[:32][record.columns])
    read = cbmlab.load_model(tmp_path / "out/repaired/model").concepts(repair.data())
    errors = np.abs(read[["shade", "warmth"]] - answers[["shade", "warmth"]].to_numpy()).mean()
    assert (errors < [0.4, 12]).all()
    assert read["size"].iloc[3] == 3.5
    assert list(result.standing.index) == ["shade", "warmth", "bright"]

    sheet.write_text(f"image,shade\n{wanted.index[0]},6\n")
    with pytest.raises(cbmlab.InputError, match="is not a grade from 1 to 5"):
        repair(labels=sheet)


@pytest.mark.filterwarnings("ignore:DATA has no truth")
def test_two_experts_sheets_are_two_readers(repair, answers, tmp_path):
    answers.to_csv(one := tmp_path / "one.csv")
    other = answers.assign(shade=answers["shade"] + np.arange(120) // 6 % 2)
    other.to_csv(two := tmp_path / "two.csv")
    repair(labels=one)
    with pytest.warns(CbmlabWarning, match="give both sheets together"):
        repair(labels=two)

    for sheets in ([two, one], [two]):  # giving one again makes no third
        result = repair(labels=sheets)
        record = pd.read_csv(tmp_path / "out/labels.csv")
        assert record["rater"].fillna("").value_counts().to_dict() == {"": 120, "reader 2": 120}
    assert pd.read_csv(tmp_path / "out/conflicts.csv").empty
    judged = pd.read_csv(tmp_path / "out/repaired/scores.csv", index_col="id")[
        "grade:shade"
    ].dropna()
    np.testing.assert_allclose(judged, ((answers + other) / 2)["shade"][judged.index])
    assert 0.7 < result.summary.at["reader", "spearman"] < 1
    assert "How far the experts agree" in (tmp_path / "out/report.html").read_text()


def test_a_simulation_with_a_graded_label_gains_from_its_labels(
    squares, answers, tiny_clip, tmp_path
):
    risk = (answers["warmth"] // 40 + answers["bright"] + 1).astype(int)
    answers.assign(label=risk).drop(columns="bright").to_csv(squares)
    recipe = {"grades": "shade", "numbers": "warmth", "target": "grade"}
    given = {"simulate": True, "model": tiny_clip, "recipe": recipe}
    errors = cbmlab.repair(squares, 30, tmp_path / "out", **given).summary["mae_y"]
    assert errors["repaired"] < min(0.3, errors["before"])
