"""What the next key or click will change is plain, and on screen."""

import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cbmlab
from cbmlab.data.images.refs import ImageInMemory
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.repairing.marking import regions_to_mark
from cbmlab.report.labelling_page import render_labelling_page
from cbmlab.report.marking_page import render_marking_page
from cbmlab.report.questions import questions_of
from tests.pictures import write_squares
from tests.repairing.walking import walk

pytestmark = pytest.mark.parametrize("new_tab", ["chromium"], indirect=True)
IMAGES = {f"{n}.png": ImageInMemory(Image.new("RGB", (300, 400), (n * 80, 0, 0))) for n in range(3)}
COLOURS = [Concept(f"colour: {name}", group="colour") for name in ("blue", "green", "red")]
REGIONS = ["wing", "breast", "tail", *(f"part {number}" for number in range(9))]
CHOSEN = '[aria-current="true"] h2'


def write_labelling(path, vocabulary):
    questions = questions_of(vocabulary)
    path.write_text(render_labelling_page("round-1", IMAGES, vocabulary.names, questions), "utf-8")
    return path


def write_marking(path, regions):
    path.write_text(render_marking_page("marked", IMAGES, regions), "utf-8")
    return path


@pytest.fixture
def labelling(tmp_path):
    """Twelve questions, which scroll at every width."""
    spots = [Concept(f"spot {number}") for number in range(1, 12)]
    return write_labelling(tmp_path / "labelling.html", Vocabulary((*COLOURS, *spots)))


@pytest.fixture
def marking(tmp_path):
    return write_marking(tmp_path / "marking.html", dict.fromkeys(REGIONS, ()))


def stored(tab):
    return json.loads(tab.run("Object.values(localStorage)[0]"))["answers"]


def mark_at(tab, x, y):
    tab.hit(tab.spot("#frame", at=(x, y)))


@pytest.mark.parametrize("width", [1366, 375])
@pytest.mark.parametrize("page", ["labelling", "marking"])
def test_a_random_walk_changes_only_what_looks_chosen(new_tab, request, page, width):
    changes = walk(new_tab(request.getfixturevalue(page), width), seed=width, steps=120)
    strokes = {"tap", "drag"} if page == "marking" else set()
    assert set(changes) == {"key", "click", "undo", "turn", *strokes}


def test_the_walk_notices_a_key_that_changes_something_else(new_tab, labelling):
    tab = new_tab(labelling)
    tab.run("void (onChosen = (action) => action(0))")
    with pytest.raises(AssertionError, match="looked chosen"):
        walk(tab, seed=0, steps=200)


def test_no_answer_turns_the_page_and_next_skips_nothing(new_tab, labelling):
    tab = new_tab(labelling)
    tab.keys("1", "r", "y")  # one key too many
    assert (tab.texts(CHOSEN), stored(tab)["0,1"], len(stored(tab))) == ([], -1, 12)
    tab.hit(tab.spot("#next"), count=2)
    assert tab.text("#place") == "Image 2 of 3"
    tab.keys("1", "r", "Enter", "ArrowLeft", "ArrowLeft")
    before = stored(tab)
    tab.keys("Delete", "3", "ArrowDown", "?")
    assert (tab.text("#place"), stored(tab)) == ("Image 1 of 3", before | {"0,0": 2, "0,1": "?"})


def test_keys_follow_a_click_or_the_focus(new_tab, labelling):
    tab = new_tab(labelling)
    tab.push("section:nth-child(10) h2")
    tab.keys("y", *["Tab"] * 4, "n")  # past the three buttons of the question that is next
    assert stored(tab) == {"0,9": 0, "0,11": -1}
    tab.choose(2, "yes")
    tab.keys("n")
    assert stored(tab) == {"0,9": 0, "0,11": -1, "0,2": 0, "0,3": -1}


def test_a_key_shows_a_question_that_is_out_of_sight_and_changes_nothing(new_tab, labelling):
    tab = new_tab(labelling)
    tab.spot("section:last-child")
    tab.keys("2")
    assert (stored(tab), "out of sight" in tab.text("#notice")) == ({}, True)
    tab.keys("2")
    assert stored(tab) == {"0,0": 1}


def test_space_scrolls_after_a_click(new_tab, labelling):
    tab = new_tab(labelling)
    tab.choose(0, "red")
    tab.choose(1, "yes")
    tab.push("#undo")
    tab.keys("ArrowRight")
    top = tab.run("document.querySelector('main').scrollTop")
    tab.keys("Space")
    tab.page.wait_for_function(f"document.querySelector('main').scrollTop > {top}")
    assert stored(tab) == {"0,0": 2}


def test_backspace_clears_this_answer_and_undo_says_what_it_undid(new_tab, labelling):
    tab = new_tab(labelling)
    tab.keys("3", "ArrowRight", "Backspace", "2", "ArrowUp", "Backspace")
    assert stored(tab) == {"0,0": 2}
    tab.keys("ArrowRight", "u")
    assert tab.text("#notice") == "Undone: “colour” of image 2 is back to “green”."
    tab.keys("u", "u")
    assert tab.text("#notice") == "Undone: “colour” of image 1 is open again."
    tab.keys("u")
    assert tab.text("#notice") == "There is nothing to undo."


@pytest.mark.parametrize("returning", [[], ["ArrowRight", "ArrowLeft"]])
def test_a_drag_on_a_finished_image_pans(new_tab, marking, returning):
    tab = new_tab(marking)
    tab.keys(*"n" * 11)
    whole = tab.box("#frame")
    tab.hit(tab.spot("#frame"), count=2)
    assert tab.box("#frame") == whole
    before = stored(tab)
    tab.keys(*returning, "+", "+")
    top = tab.box("#frame")["y"]
    tab.drag(((400, 300), (400, 360)))
    assert (stored(tab), tab.box("#frame")["y"]) == (before, pytest.approx(top + 60, abs=1))


def test_a_second_wing_and_going_on_after_a_correction(new_tab, marking):
    tab = new_tab(marking)
    mark_at(tab, 0.1, 0.1)
    tab.keys("a")
    assert tab.text("#notice") == "Add to: wing"
    mark_at(tab, 0.3, 0.3)
    mark_at(tab, 0.5, 0.5)
    tab.push("section:nth-child(2) h2")
    assert tab.text("#notice") == "Mark again: breast"
    mark_at(tab, 0.7, 0.7)
    mark_at(tab, 0.9, 0.9)
    found = {place: [round(x / 300, 1) for x, _ in marks] for place, marks in stored(tab).items()}
    assert found == {"0,0": [0.1, 0.3], "0,1": [0.7], "0,2": [0.9]}
    tab.keys("ArrowRight", "a")
    assert tab.text("#notice").startswith("Choose a region that has a mark")


def test_the_expert_settles_an_export_that_was_corrected_elsewhere(new_tab, labelling):
    here = new_tab(labelling)
    here.keys("1", "y", "y")
    there = new_tab(labelling)
    there.load(first := here.export())
    there.choose(0, "red")
    there.choose(1, "no")
    there.choose(3, "yes")
    corrected = there.export().rename(labelling.with_name("corrected.csv"))
    assert here.export().name != first.name

    before = stored(here)
    here.load(corrected)
    assert here.texts("legend") == ["“colour” of image 1", "“spot 1” of image 1"]
    assert here.texts("label")[:2] == [" Here: “blue”", " In the file: “red”"]
    here.keys("n")
    here.hit(here.spot("dialog button", "Load"))  # which waits for a choice
    here.close_dialog("Cancel")
    assert stored(here) == before
    here.load(corrected)
    here.hit(here.spot("dialog button", "All as in the file"))
    here.push("fieldset:last-child label")
    here.close_dialog("Load")
    assert stored(here) == before | {"0,0": 2, "0,3": 0}
    here.keys("u")
    assert stored(here) == before


def test_marks_in_conflict_are_drawn(new_tab, marking):
    tab = new_tab(marking)
    mark_at(tab, 0.2, 0.2)
    exported = tab.export()
    before = stored(tab)
    tab.choose(0, "not visible")
    tab.load(exported)
    assert (tab.texts("label")[0], tab.texts("dialog .mark")) == (" Here: “not visible”", ["wing"])
    tab.push("label:last-child")
    tab.close_dialog("Load")
    assert stored(tab) == before


@pytest.mark.parametrize("order", [1, -1])
def test_both_pages_define_a_group_and_its_members(new_tab, tmp_path, order):
    table = write_squares(tmp_path, count=6)
    listed = [("colour", "square", "Its hue"), ("colour: red", "square", "As of blood")][::order]
    columns = ["name", "region", "definition"]
    pd.DataFrame(listed, columns=columns).to_csv(tmp_path / "concepts.csv", index=False)
    data = cbmlab.load_dataset(table, concepts=tmp_path / "concepts.csv")
    tab = new_tab(write_labelling(tmp_path / "labelling.html", data.vocabulary))
    assert tab.texts(".definition") == ["Its hue", "red: As of blood"]
    tab.open(write_marking(tmp_path / "marking.html", regions_to_mark(data)))
    assert tab.texts(".definition")[1:] == ["colour: Its hue", "colour, red: As of blood"]


def test_a_concept_that_is_named_as_a_group_hides_no_question(new_tab, tmp_path):
    tab = new_tab(write_labelling(tmp_path / "a.html", Vocabulary((*COLOURS, Concept("colour")))))
    tab.keys("3", "y")
    np.testing.assert_equal(pd.read_csv(tab.export()).iloc[0, 1:].tolist(), [0, 0, 1, 1])


def test_a_phone_has_room_for_the_questions_under_a_tall_image(new_tab, labelling, marking):
    for page in (labelling, marking):
        tab = new_tab(page, 375)
        assert tab.box("main")["height"] >= 200
        assert tab.box("#frame")["height"] >= 320
        assert tab.box("#help")["top"] == tab.box("main")["top"]


def test_without_scripts_it_says_what_to_do(new_tab, browser, marking):
    assert "JavaScript" not in new_tab(marking).run("document.body.innerText")
    with browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(marking.as_uri())
        assert page.inner_text("body").startswith("This page needs JavaScript")
        assert not page.is_visible("#stage")
