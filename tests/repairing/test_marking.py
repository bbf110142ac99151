from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbmlab
from cbmlab import InputError
from cbmlab.data.marks import Box, Point
from cbmlab.errors import CbmlabWarning
from tests.browsers import HEIGHTS
from tests.marked_pictures import SIZE, write_spots
from tests.repairing.sheets import rows_of


@pytest.fixture
def spots(tmp_path):
    """With every image's marks; `load` reads it with those of a file alone."""
    return write_spots(tmp_path / "spots", test_every=4)


@pytest.fixture
def load(spots, tmp_path):
    home = tmp_path / "spots"
    return lambda regions=None: cbmlab.load_dataset(
        home / "data.csv", concepts=home / "concepts.csv", regions=regions
    )


def place(tab, x, y):
    return tab.spot("#frame", at=(x / SIZE[0], y / SIZE[1]))


@pytest.mark.parametrize("width", HEIGHTS)
def test_points_boxes_and_hidden_regions_reach_the_table(new_tab, load, tiny_clip, tmp_path, width):
    tab = new_tab(cbmlab.mark(load(), 2, tmp_path / "out", backbone=tiny_clip), width)
    image = tab.box("#frame")
    assert (image["width"] >= 320, tab.text("#notice")) == (True, "Mark: head")
    tab.hit(place(tab, 12, 12), count=2)  # which must not mark the wing as well
    assert tab.text("#notice") == "Mark: wing"
    tab.drag((place(tab, 40, 30), place(tab, 24, 20)))
    tab.choose(1, "add another")
    tab.hit(place(tab, 50, 10))
    tab.choose(2, "not visible", count=2)
    assert (tab.box("#frame"), tab.text("#place")) == (image, "Image 1 of 2")
    tab.choose(0, "mark")
    tab.keys("+", "+")
    tab.hit(place(tab, 30, 22))  # the head again, zoomed in
    tab.push("#next")
    tab.keys("n")

    exported = tab.export()
    marks = [own for own in load(exported).regions.marks if own]
    first, second = sorted(marks, key=len, reverse=True)
    (head,), (box, other) = first["head"], first["wing"]
    assert (type(head), type(box), first["tail"], second) == (Point, Box, (), {"head": ()})
    found = [head.x, head.y, box.x0, box.y0, box.x1, box.y1, other.x, other.y]
    assert found == pytest.approx([30, 22, 24, 20, 40, 30, 50, 10], abs=0.3)

    saved = exported.read_bytes()
    tab.keys(*"uuuuuu")
    assert tab.text("#count") == "0 done"
    tab.load(exported)
    assert tab.export().read_bytes() == saved


def test_from_five_marked_images_to_a_local_model(new_tab, roaming, command, tiny_dinov2, tmp_path):
    concepts = Path(roaming.source).with_name("concepts.csv")
    out = tmp_path / "out"
    given = [roaming.source, "--concepts", concepts, "--backbone", tiny_dinov2, "--out", out]

    def mark_all(page):
        tab = new_tab(page)
        for row in rows_of(roaming, tab.run("task.codes")):
            for marks in roaming.regions.marks[row].values():
                if marks:
                    tab.hit(place(tab, marks[0].x, marks[0].y))
                else:
                    tab.keys("n")
            tab.keys("ArrowRight")
        return tab.export()

    assert command("mark", *given, "--budget", 3)[0] == 0
    first = mark_all(out / "marking.html")
    assert command("mark", *given, "--budget", 2, "--regions", first)[0] == 0
    both = mark_all(out / "marking-2.html")
    data = cbmlab.load_dataset(roaming.source, concepts=concepts, regions=both)
    assert data.split[data.regions.marked].tolist() == ["train"] * 5

    unseen = roaming.take(roaming.split == "test")
    found = cbmlab.train(data, "local-cbm", backbone=tiny_dinov2).locate(unseen)
    wings = [(marks["wing"][0].x, marks["wing"][0].y) for marks in unseen.regions.marks]
    misses = np.linalg.norm(found.query("region == 'wing'")[["x", "y"]].to_numpy() - wings, axis=1)
    assert np.mean(misses < 0.1 * min(SIZE)) > 0.8


def test_the_images_are_varied_and_from_the_train_rows(squares, tiny_clip, tmp_path, open_page):
    data = cbmlab.load_dataset(squares)
    page = open_page(cbmlab.mark(data, 6, tmp_path / "out", region="square", backbone=tiny_clip))
    rows = rows_of(data, page.evaluate("task.codes"))
    assert set(data.split[rows]) == {"train"}
    assert len(np.unique(data.truth[rows], axis=0)) >= 5  # of six kinds; chance gives four


def test_marks_are_in_the_pixels_of_the_upright_original(load, tiny_clip, tmp_path, open_page):
    data = load().take(np.array([1]))
    turned = Image.Exif()
    turned[274] = 6
    Image.new("RGB", (3000, 2000)).save(data.images[0].path, "JPEG", exif=turned)
    with pytest.warns(CbmlabWarning, match="Only 1 train image"):
        page = open_page(cbmlab.mark(data, 5, tmp_path / "out", backbone=tiny_clip))
    frame = page.locator("#frame").bounding_box()
    page.mouse.click(frame["x"] + frame["width"] / 4, frame["y"] + frame["height"] * 0.9)
    assert page.evaluate("rows()[1].slice(2, 4)") == pytest.approx([500, 2700], abs=5)


def test_mistakes_are_named_and_leave_no_folder(load, squares, tiny_clip, tmp_path):
    all_test = replace(load(), split=np.full(40, "test", dtype=object))
    for data, options, message in [
        (squares, {}, "No concept names a region"),
        (load(), {"region": "wings"}, "Did you mean 'wing'"),
        (load(), {"budget": 0}, "positive whole number"),
        (all_test, {}, "no train rows"),
    ]:
        with pytest.raises(InputError, match=message):
            cbmlab.mark(data, **{"budget": 2} | options, out=tmp_path / "out", backbone=tiny_clip)
    assert not (tmp_path / "out").exists()
