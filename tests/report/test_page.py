import numpy as np
import pytest
from PIL import Image

import cbmlab
from tests.simulated import simulate

HOSTILE = ['<img src=x onerror="alert(1)">', "$5 or $\\oops", "</script>赤い", "_private"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    data = simulate(400, 4)
    data.scores[:, 1] *= -1
    data.scores[:, 2] = simulate(400, 4, signal=0).scores[:, 2]
    images = [Image.new("RGB", (200, 100), (row % 256, 0, 0)) for row in range(400)]
    labels = np.array(HOSTILE)[data.labels]
    result = cbmlab.audit(data.scores, data.truth, labels, names=HOSTILE, images=images)
    return cbmlab.compare({HOSTILE[0]: result}).save(tmp_path_factory.mktemp("report")).parent


def shown(page):
    return page.locator("#concepts tbody tr:visible th").all_inner_texts()


def test_it_opens_with_the_findings_and_keeps_text_as_text(open_page, folder):
    page = open_page(folder / "report.html")
    headline = "It sees 2 of its 4 concepts accurately, and those can be trusted."
    assert page.inner_text("#conclusion") == HOSTILE[0] + headline[2:]
    assert page.locator("#findings h3").first.inner_text() == f"{HOSTILE[0]}: {headline}"
    assert shown(page) == HOSTILE
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_concept_table_sorts_and_filters(open_page, folder):
    page = open_page(folder / "report.html")
    page.locator("#concepts button", has_text="AUC").click()
    assert shown(page)[:2] == HOSTILE[1:3]
    page.locator("#concepts button", has_text="AUC").click()
    assert shown(page)[-1] == HOSTILE[1]
    page.select_option("select[name=verdict]", "keep")
    assert set(shown(page)) == {HOSTILE[0], HOSTILE[3]}
    page.fill("input[name=name]", "PRIV")
    assert (shown(page), page.locator("output").inner_text()) == (["_private"], "1 of 4")


def test_every_concept_shows_its_worst_mistakes(open_page, folder):
    rows = open_page(folder / "report.html").locator("#concepts tbody tr")
    assert [rows.nth(index).locator("img").count() for index in range(4)] == [6] * 4
    data = simulate(400, 4)
    worst = np.argmin(np.where(data.truth[:, 0] == 1, data.scores[:, 0], np.inf))
    rows.first.locator("summary").click()
    assert "given a probability of" in rows.first.locator("figcaption").first.inner_text()
    missed = rows.first.locator("figure", has_text="Present").first
    assert missed.locator("img").get_attribute("alt") == f"row {worst}"


def test_counts_lead_to_their_rows_and_the_filters_stay_true_after_back(open_page, folder):
    page = open_page(folder / "report.html")
    page.click(".chart .inverted")
    assert shown(page) == [HOSTILE[1]]
    assert 0 <= page.locator("#each-concept").bounding_box()["y"] + 1 < 100
    page.goto("data:text/html,elsewhere")
    page.go_back()
    page.wait_for_timeout(100)
    assert len(shown(page)) == (1 if page.input_value("select[name=verdict]") else 4)


@pytest.mark.parametrize("width", [1366, 768, 390])
def test_the_first_screen_has_the_next_step_and_pictures_open_large(open_page, folder, width):
    page = open_page(folder / "report.html")
    page.set_viewport_size({"width": width, "height": 768})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    command = page.locator("#next-step code")
    assert command.bounding_box()["y"] + command.bounding_box()["height"] < 768
    page.click("#next-step button")
    assert page.evaluate("getSelection().toString()").startswith(
        "cbmlab repair data.csv --concepts"
    )
    figure = page.locator("img.figure").first
    assert figure.evaluate("image => image.width / image.naturalWidth") >= 0.5
    page.locator("#concepts summary").first.click()
    for picture in (figure, page.locator("#concepts img").first):
        small = picture.bounding_box()["width"]
        picture.click()
        assert page.locator("dialog img").bounding_box()["width"] > 1.15 * small
        page.keyboard.press("Escape")
        page.locator("dialog").wait_for(state="detached")


def test_figures_are_saved_as_pdf_too(folder):
    assert [path.read_bytes()[:4] for path in (folder / "figures").glob("*.pdf")] == [b"%PDF"] * 3


def test_312_concepts_fit_the_page(open_page, tmp_path):
    data = simulate(150, 312)
    names = [f"has_upper_tail_pattern::multi-colored {index}" for index in range(312)]
    page = open_page(cbmlab.audit(*data.arrays, names=names, references=False).save(tmp_path))
    assert len(shown(page)) == 312
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.fill("input[name=name]", "tail pattern multi colored 311")
    assert shown(page) == names[-1:]
    page.click("button[type=reset]")
    page.wait_for_function("document.querySelector('output').value == '312 of 312'")
    assert page.evaluate("document.body.scrollHeight") < 6000


def test_a_notebook_shows_the_report():
    html = cbmlab.audit(*simulate(200, 2).arrays)._repr_html_()
    assert html.startswith("<iframe")
    assert "It sees 2 of its 2 concepts" in html
