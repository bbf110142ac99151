"""Nothing that an expert gets tells an image's class, and what earlier experts got still works."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cbmlab
from cbmlab.data.marks import Polygon
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.repairing.answers import Answers, read_answers
from cbmlab.repairing.rounds import write_round
from tests.repairing.sheets import ids_on, rows_of

CLASSES = ("benign", "malignant")
IN_ONE_BROWSER = pytest.mark.parametrize("new_tab", ["chromium"], indirect=True)
NO_ANSWERS = Answers.certain("labels.csv", np.empty(0, dtype=int), np.empty((0, 1)))


@pytest.fixture
def load(tmp_path):
    """Sorted by class, which is also in each file's name, format and caption."""
    rng = np.random.default_rng(0)
    rows = []
    for label, suffix in zip(CLASSES, ("jpg", "gif"), strict=True):
        (tmp_path / label).mkdir()
        for number in range(12):
            name = f"{label}/{number}.{suffix}"
            image = Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8))
            image.save(tmp_path / name, comment=label)
            rows.append({"image": name, "label": label, "split": "train"})
    pd.DataFrame(rows).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "concepts.csv").write_text("name,region\nround,lesion\n")
    return lambda regions=None: cbmlab.load_dataset(
        tmp_path / "data.csv", concepts=tmp_path / "concepts.csv", regions=regions
    )


def tells_a_class(*paths):
    content = b"".join(path.name.encode() + path.read_bytes() for path in paths)
    return any(label.encode() in content for label in CLASSES)


def test_a_round_holds_no_class_in_any_name_file_or_order(load, tmp_path):
    data = load()
    sheet, page = write_round(tmp_path / "out", data, np.arange(24), NO_ANSWERS)
    copies = sorted(sheet.parent.glob("images/*"))
    assert not tells_a_class(sheet, page, *copies)
    codes = pd.read_csv(sheet)["image"]
    assert [copy.name for copy in copies] == [f"{code}.jpg" for code in codes]
    rows = rows_of(data, codes)
    assert ids_on(sheet).tolist() == [data.ids[row] for row in rows]
    for copy, row in zip(copies, rows, strict=True):
        with Image.open(copy) as image:
            assert np.abs(np.subtract(image, data.images[row].load(), dtype=float)).mean() < 8

    in_turn = np.arange(24).reshape(2, -1).T.ravel()
    other, _ = write_round(tmp_path / "other", data, in_turn, NO_ANSWERS)
    assert other.read_bytes() == sheet.read_bytes()

    pd.DataFrame({"image": codes, "round": np.array(rows) % 2}).to_csv(sheet, index=False)
    answers = read_answers(sheet, data)
    assert (answers.rows.tolist(), answers.values[:, 0].tolist()) == (rows, [r % 2 for r in rows])


@IN_ONE_BROWSER
def test_earlier_masks_and_outlines_are_exported_under_other_names(
    load, new_tab, tiny_clip, tmp_path
):
    mask = np.arange(24 * 32).reshape(24, 32) < 100
    Image.fromarray(mask).save(tmp_path / "malignant/0_mask.png")
    (tmp_path / "masks.csv").write_text(
        "image,region,mask\nmalignant/0.gif,lesion,malignant/0_mask.png\n"
    )
    data = load(tmp_path / "masks.csv")
    outline = Polygon(((2, 2), (20, 4), (9, 18)))
    marks = ({"lesion": (outline,)}, *data.regions.marks[1:])
    data = replace(data, regions=replace(data.regions, marks=marks))
    page = cbmlab.mark(data, 8, tmp_path / "out", backbone=tiny_clip)
    tab = new_tab(page)
    codes = tab.run("task.codes")
    assert codes == sorted(codes)
    tab.keys("n")
    exported = tab.export()
    assert not tells_a_class(page, exported)
    found = load(exported).regions.marks
    np.testing.assert_equal(found[12]["lesion"][0].read(), mask)
    np.testing.assert_equal(found[0]["lesion"][0].read(), outline.mask((32, 24)))
    assert found[rows_of(data, codes)[0]] == {"lesion": ()}


@IN_ONE_BROWSER
def test_a_sheet_that_names_the_files_loads_in_the_page(load, new_tab, tmp_path):
    data = load()
    tab = new_tab(write_round(tmp_path / "out", data, np.array([0, 12, 13]), NO_ANSWERS)[1])
    (tmp_path / "earlier.csv").write_text(
        "image,round\nmalignant/0.gif,1\n.\\benign\\0.jpg,0\nmalignant/1.gif,1\nmalignant/1.gif,0\n"
    )
    tab.load(tmp_path / "earlier.csv")
    assert "Not understood: 1, such as “round” of image" in tab.text("#notice")
    answers = read_answers(tab.export(), data)
    assert dict(zip(answers.rows, answers.values[:, 0], strict=True)) == {0: 0, 12: 1}


@IN_ONE_BROWSER
def test_a_page_is_never_replaced_by_one_that_lacks_its_progress(load, new_tab, tmp_path):
    data = load()
    first = write_round(tmp_path / "out", data, np.arange(3), NO_ANSWERS)[1]
    tab = new_tab(first)
    tab.keys("y")
    assert write_round(tmp_path / "out", data, np.arange(3), NO_ANSWERS)[1] == first
    reworded = Vocabulary(tuple(replace(c, prompts=("a disc",)) for c in data.vocabulary))
    data = replace(data, vocabulary=reworded)
    assert write_round(tmp_path / "out", data, np.arange(3), NO_ANSWERS)[1] != first
    tab.open(first)
    assert json.loads(tab.run("localStorage[task.key]"))["answers"] == {"0,0": 0}
