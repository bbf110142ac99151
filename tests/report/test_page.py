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
    result = cbmlab.audit(
        data.scores, data.truth, labels, predictions=labels, names=HOSTILE, images=images
    )
    return cbmlab.compare({HOSTILE[0]: result}).save(tmp_path_factory.mktemp("report")).parent


def shown(page):
    return page.locator("#concepts tbody tr:visible th").all_inner_texts()


def test_it_opens_with_the_findings_and_keeps_text_as_text(open_page, folder):
    page = open_page(folder / "report.html")
    assert page.locator("h2").first.inner_text() == "What to believe, and what to do"
    assert (
        page.locator("#findings h3").first.inner_text()
        == f"{HOSTILE[0]}: Believe 2 of its 4 concepts."
    )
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


def test_doubtful_concepts_show_their_worst_mistakes(open_page, folder):
    rows = open_page(folder / "report.html").locator("#concepts tbody tr")
    assert [rows.nth(index).locator("img").count() for index in range(4)] == [0, 6, 6, 0]
    data = simulate(400, 4)
    worst = np.argmax(np.where(data.truth[:, 1] == 0, -data.scores[:, 1], -np.inf))
    assert rows.nth(1).locator("img").first.get_attribute("alt") == f"row {worst}"


def test_figures_are_saved_as_pdf_too(folder):
    assert [path.read_bytes()[:4] for path in (folder / "figures").glob("*.pdf")] == [b"%PDF"] * 2


def test_312_concepts_fit_the_page(open_page, tmp_path):
    data = simulate(150, 312)
    names = [f"has_upper_tail_pattern::multi-colored {index}" for index in range(312)]
    page = open_page(cbmlab.audit(*data.arrays, names=names, references=False).save(tmp_path))
    assert len(shown(page)) == 312
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate("document.body.scrollHeight") < 4500


def test_a_notebook_shows_the_report():
    html = cbmlab.audit(*simulate(200, 2).arrays)._repr_html_()
    assert html.startswith("<iframe")
    assert "Believe 2 of its 2 concepts" in html
