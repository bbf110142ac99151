import json

import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab.folders import locked
from cbmlab.repairing.answers import Answers, read_answers
from cbmlab.repairing.rounds import warn_of_unread_sheets, write_round
from tests.browsers import HEIGHTS
from tests.pictures import write_squares
from tests.repairing.sheets import rows_of

LONE = [f"has_spot_{number}" for number in range(9)]  # enough to scroll at every width
CONCEPTS = """name,group,prompt,definition
colour,,,The hue of the <b>square</b>
granule_type: nil,granule_type,SECRET PROMPT,
granule_type: coarse,granule_type,,Wider than a pixel
BrownSpots,,,"Spots, if any"
""" + "".join(f"{name},,,\n" for name in LONE)
IN_ONE_BROWSER = pytest.mark.parametrize("new_tab", ["chromium"], indirect=True)
PRESSED = '[aria-pressed="true"]'


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    table = write_squares(tmp_path_factory.mktemp("squares"), count=12)
    (concepts := table.with_name("concepts.csv")).write_text(CONCEPTS)
    with pytest.warns(UserWarning, match="has no truth"):
        return cbmlab.load_dataset(table, concepts=concepts)


@pytest.fixture
def page(data, tmp_path):
    """Three images, after a round in which two others had their colours labelled."""
    earlier = Answers.certain("labels.csv", np.array([9, 10]), data.truth[9:11])
    return write_round(tmp_path / "out", data, np.arange(3), earlier)[1]


def answered(path):
    """Each image's cells that aren't blank."""
    table = pd.read_csv(path, index_col=0, dtype=str)
    return [row.dropna().to_dict() for _, row in table.iterrows()]


def layout(tab):
    shown = "[...document.querySelectorAll('button, #frame')]"
    return tab.run(f"{shown}.map((e) => e.getBoundingClientRect().toJSON())")


@pytest.mark.parametrize("width", HEIGHTS)
def test_clicks_and_taps_answer_what_is_under_them_and_move_nothing(new_tab, page, width):
    tab = new_tab(page, width)
    image = tab.box("#frame")
    assert image["width"] >= 320
    assert image["bottom"] <= HEIGHTS[width] == tab.run("document.documentElement.scrollHeight")
    assert tab.run("document.documentElement.scrollWidth") == width

    tab.keys("1", "1", "n", "r")
    tab.keys(*["ArrowDown"] * 11, "Delete")
    # The image's last open question, at the list's very edge, with a double click or tap.
    spot = tab.spot("section:last-child button", "yes")
    before = layout(tab)
    tab.hit(spot, count=2)
    assert (layout(tab), tab.text("#place")) == (before, "Image 1 of 3")
    tab.choose(0, "red")
    tab.choose(2, "can't tell", count=2)
    tab.choose(3, "clear")
    tab.push("#next")
    spot = tab.spot("section:nth-child(6) button", "no")
    before = layout(tab)
    tab.hit(spot, count=2)
    assert layout(tab) == before
    tab.choose(1, "coarse", count=2)
    tab.push("#undo")

    first = {"colour: blue": "0", "colour: green": "0", "colour: red": "1", "BrownSpots": "?"}
    first |= {"granule_type: nil": "1", "granule_type: coarse": "0"}
    first |= dict.fromkeys(LONE[1:-1], "0") | {LONE[-1]: "1"}
    assert answered(tab.export()) == [first, {LONE[2]: "0"}, {}]


def test_keys_stay_on_an_image_whose_answer_they_change(new_tab, page, data):
    tab = new_tab(page)
    tab.keys("3", "n", "y", "r", "ArrowRight")
    assert (tab.text("#place"), tab.text("#count")) == ("Image 2 of 3", "1 done")
    tab.keys("ArrowLeft", "2", "ArrowDown", "2", "ArrowDown", "?")
    tab.open(page)
    assert tab.texts(PRESSED)[:4] == ["green", "coarse", "can't tell", "no"]
    tab.keys("ArrowRight", "ArrowRight", "n", "1", "r", "s")
    assert (tab.text("#place"), tab.text("#count")) == ("Image 2 of 3", "2 done")
    tab.keys("1", "1", "r")
    tab.keys("z")
    assert tab.text("#notice") == "All done. Press Export, and send the file back."
    found = read_answers(tab.export(), data)
    np.testing.assert_equal(
        found.values[:, :6], [[0, 1, 0, 0, 1, np.nan], [1, 0, 0, 1, 0, 0], [0, 0, 0, 1, 0, 0]]
    )


@IN_ONE_BROWSER
def test_it_explains_its_questions_and_hides_the_rest(new_tab, page, data):
    source = page.read_text()
    assert not any(word in source for word in ('"warm', '"cool', data.ids[0], "SECRET"))
    tab = new_tab(page)
    assert tab.texts("h2")[:4] == ["colour", "granule type", "Brown spots", "has spot 0"]
    assert tab.texts(".definition") == [
        *("The hue of the <b>square</b>", "coarse: Wider than a pixel", "Spots, if any")
    ]
    assert tab.texts("section:nth-child(2) button") == ["nil", "coarse", "can't tell", "clear"]
    assert "cbmlab" not in tab.run("document.body.innerText")
    assert tab.run("document.querySelectorAll('.examples:not([hidden])').length") == 1
    tab.choose(0, "blue")
    tab.push("#next")
    tab.push(".examples summary")
    tab.keys("ArrowRight")
    assert tab.texts(".examples h3") == ["blue", "green", "red"]  # one from here, two from before


@pytest.mark.parametrize("width", [1366, 375])
def test_zoom_keeps_the_spot_under_the_pointer_and_dragging_pans(new_tab, page, width):
    tab = new_tab(page, width)
    whole = tab.box("#frame")
    x, y = tab.spot("#frame", at=(0.5, 0.3))
    if tab.is_touch:
        tab.drag(((x - 20, y), (x - 40, y)), ((x + 20, y), (x + 40, y)))
    else:
        tab.scroll((x, y), -120)
        tab.scroll((x, y), -120)
    assert tab.box("#frame")["width"] == pytest.approx(2 * whole["width"], rel=0.02)
    assert tab.spot("#frame", at=(0.5, 0.3)) == pytest.approx((x, y), abs=3)
    tab.drag(((x, y), (x + 30, y + 20)))
    assert tab.spot("#frame", at=(0.5, 0.3)) == pytest.approx((x + 30, y + 20), abs=3)
    tab.keys("z")
    assert tab.box("#frame") == whole


@IN_ONE_BROWSER
def test_an_export_loads_elsewhere_even_after_a_spreadsheet_saved_it(new_tab, page, tmp_path):
    tab = new_tab(page)
    tab.keys("2", "?", "y", "r", "ArrowRight", "n")
    expected = answered(exported := tab.export())
    resaved = pd.read_csv(exported, dtype=str).iloc[::-1, [0, *range(15, 0, -1)]]
    resaved.loc[2, "BrownSpots"] = "perhaps"
    resaved.to_csv(tmp_path / "resaved.csv", sep=";", encoding="utf-16", index=False)
    (tmp_path / "other.csv").write_text("image,BrownSpots\nelsewhere.png,1\n")

    tab = new_tab(page)
    tab.keys("1")
    tab.load(tmp_path / "other.csv")
    assert tab.text("#notice") == "That file has no answers for these images."
    tab.load(tmp_path / "resaved.csv")
    tab.push("label")
    tab.close_dialog("Load")
    unread = "Not understood: 1, such as “Brown spots” of image 3."
    assert tab.text("#notice") == f"Answers loaded: 12. {unread}"
    expected[0] |= {"colour: blue": "1", "colour: green": "0"}
    assert answered(tab.export()) == expected


@IN_ONE_BROWSER
def test_progress_that_the_first_version_of_the_page_stored_is_found(new_tab, page, data):
    key = "cbmlab-labels-1-e717726e64e3b102"
    page.write_text(key)
    sheet = page.with_name("sheet.csv")
    pd.read_csv(sheet).assign(image=data.ids[:3]).to_csv(sheet, index=False, lineterminator="\n")
    none = Answers.certain("labels.csv", np.arange(0), data.truth[:0])
    with locked(out := page.parents[1]):
        warn_of_unread_sheets(out, data, none)
        assert write_round(out, data, np.arange(3), none) == (sheet, page)
    tab = new_tab(page)
    assert rows_of(data, tab.run("task.codes")) == [0, 1, 2]
    stored = {"answers": {"1,0": 2}, "steps": [{"image": 1, "before": [[0, None]]}], "image": 1}
    tab.run(f"localStorage.setItem('{key}', '{json.dumps(stored)}') ?? 0")
    tab.open(page)
    assert (tab.text("#place"), tab.texts(PRESSED)) == ("Image 2 of 3", ["red"])
