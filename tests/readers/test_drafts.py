"""A draft loads and keeps most rows, or says that it cannot choose."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cbmlab

ROWS = np.arange(60)
KINDS = np.array(["nevus", "atypical", "melanoma"])[ROWS % 3]


def drafted(**columns):
    frame = pd.DataFrame({**columns, "veil": ROWS // 3 % 2})
    found = cbmlab.check(frame, features=ROWS[:, None])
    return tomllib.loads(found.recipe), found


@pytest.mark.parametrize(
    "patients", [None, np.where(ROWS > 40, ROWS // 2, None), np.where(ROWS % 7, None, ROWS)]
)
def test_a_mostly_blank_identifier_keeps_its_rows_together_and_loses_none(patients):
    lesions = [f"IL_{row // 2}" if row < 12 else "" for row in ROWS]
    _, found = drafted(isic_id=ROWS + 1000, lesion_id=lesions, diagnosis=KINDS, patient_id=patients)
    assert len(found.data) == 60
    assert list(pd.factorize(found.data.subjects)[0][8:14]) == [4, 4, 5, 5, 6, 7]


@pytest.mark.parametrize("blank", ["", "unknown"])
def test_a_mostly_blank_diagnosis_is_not_the_label(blank):
    sparse = {"Histological Diagnosis": np.where(ROWS < 18, KINDS, blank)}
    recipe, found = drafted(**sparse, diagnosis_method=ROWS % 4, clinical_diagnosis=KINDS)
    assert (recipe["label"], len(found.data)) == ("clinical_diagnosis", 60)

    marks = {kind: np.where((kind == KINDS) & (ROWS > 0), "X", "") for kind in KINDS[:3]}
    recipe, found = drafted(**sparse, **marks)
    assert (recipe["label"], len(found.data)) == (list(KINDS[:3]), 59)

    recipe, found = drafted(**sparse)
    assert (recipe["label"], found.data) == ("COLUMN", None)
    assert "most rows have none in ['Histological Diagnosis']" in found.recipe


@pytest.mark.parametrize(
    ("columns", "image"),
    [
        ({"file path": "scans/m{}/1-1.png"}, "file path"),
        ({"outline": "roi/m{}/1-1.png", "file": "scans/m{}/1-1.png"}, "file"),
        ({"file": "m{}/1-1.png"}, "scans/{file}"),
        ({"file": "elsewhere/{}/1-1.png"}, "FOLDER/{COLUMN}.jpg"),
    ],
)
def test_scans_of_one_name_each_get_their_own_file(table_of, tmp_path, columns, image):
    for number in range(24):
        path = tmp_path / ("roi", "scans")[number % 2] / f"m{number // 2}/1-1.png"
        path.parent.mkdir(parents=True)
        Image.new("L", (4, 4), number * 10).save(path)
    cells = {header: list(map(form.format, range(12))) for header, form in columns.items()}
    found = cbmlab.check(table_of(image=None, **cells))
    assert tomllib.loads(found.recipe)["image"] == image
    if "COLUMN" not in image:
        assert found.data.images[5].path == tmp_path / "scans/m5/1-1.png"
