"""Identifiers that repeat keep their rows together, or the user is asked."""

import numpy as np
import pandas as pd
import pytest

from cbmlab import InputError, load_dataset

ROWS = np.arange(90)
PATIENTS = [f"P{row // 3:02}" for row in ROWS]


def loaded(columns, **options):
    frame = pd.DataFrame({"label": ROWS // 3 % 2, "spots": ROWS % 2, **columns})
    return load_dataset(frame, features=ROWS[:, None], **options)


def divided(data, ids):
    return int((pd.Series(data.split).groupby(np.array(ids, dtype=object)).nunique() > 1).sum())


def test_patients_in_a_folders_metadata_stay_on_one_side(write, tmp_path):
    rows = (f"{n}.png,{'ab'[n // 3 % 2]},{PATIENTS[n]}" for n in range(24))
    write("metadata.csv", "file_name,label,patient_id", *rows)
    data = load_dataset(tmp_path)
    assert (list(data.subjects), divided(data, PATIENTS[:24])) == (PATIENTS[:24], 0)
    assert "patient_id: rows that stay together" in data.readings


@pytest.mark.parametrize("header", ["patient_id", "PatientID", "Patient", "meta:lesion_id"])
@pytest.mark.parametrize("options", [{}, {"concepts": ["spots"]}, {"recipe": "concepts=spots"}])
def test_a_repeating_identifier_is_the_subject(header, options):
    data = loaded({header: PATIENTS}, **options)
    assert (list(data.subjects), divided(data, PATIENTS)) == (PATIENTS, 0)
    assert data.vocabulary.names == ("spots",)


def test_the_key_of_a_join_can_be_the_subject(write):
    ages = write("ages.csv", "patient_id,old", *(f"P{n:02},{n % 3 // 2}" for n in range(30)))
    data = loaded({"patient_id": PATIENTS}, recipe={"join": ages, "join_on": "patient_id"})
    assert list(data.subjects) == PATIENTS


@pytest.mark.parametrize("column", [{"tree_id": ROWS // 3}, {"origin": PATIENTS}])
def test_another_identifier_is_asked_about(column):
    (header,) = column
    with pytest.raises(InputError, match=f'"subject={header}".*--recipe subject='):
        loaded(column, concepts=["spots"])
    assert divided(loaded(column, recipe=f"subject={header}"), PATIENTS) == 0
    for answer in ("subject=", f"ignore={header}", f"meta={header}"):
        assert loaded(column, concepts=["spots"], recipe=answer).subjects is None


def test_the_user_can_say_that_a_patients_rows_are_independent():
    for answer in ("subject=", "ignore=patient_id"):
        assert loaded({"patient_id": PATIENTS}, concepts=["spots"], recipe=answer).subjects is None


@pytest.mark.parametrize(
    "columns",
    [
        {"age": 20 + ROWS // 2},
        {"site_id": ROWS % 3},
        {"patient": ["yes", "no"] * 45},
        {"class_id": ROWS % 9, "label": ROWS % 9},
        {"patient_id": ROWS, "lesion_id": ROWS % 6},
    ],
)
def test_other_columns_that_repeat_are_no_subjects(columns):
    assert loaded(columns, concepts=["spots"]).subjects is None


def test_rows_are_linked_by_any_identifier_that_they_have():
    patients = [name if row < 31 else "" for row, name in enumerate(PATIENTS)]
    lesions = [f"L{row // 3}" if 30 <= row < 60 else "NA" for row in ROWS]
    data = loaded({"lesion_id": lesions, "patient_id": patients})
    wanted = [row // 3 if row < 60 else row - 40 for row in ROWS]
    assert list(pd.factorize(data.subjects)[0]) == wanted
    numbered = loaded({"lesion_id": ROWS % 7, "patient_id": PATIENTS})
    assert list(numbered.subjects) == PATIENTS


@pytest.mark.parametrize("header", ["subject", "patient_id"])
@pytest.mark.parametrize("other", ["p01", "P1", "P-01"])
def test_two_spellings_of_a_subject_are_asked_about(header, other):
    with pytest.raises(InputError, match=f"are 'P01' and '{other}' one subject"):
        loaded({header: [*PATIENTS[:-1], other]})


def test_subjects_that_are_numbers_or_blank():
    data = loaded({"subject": ["7", "7.0", "", "", "8", "8"] * 15})
    assert list(pd.factorize(data.subjects[:6])[0]) == [0, 0, 1, 2, 3, 3]
    with pytest.raises(InputError, match="holds yes and no"):
        loaded({"subject": ROWS % 2})
    for header in ("subject", "patient_id"):  # named only in the first of their rows
        with pytest.raises(InputError, match="row 2, .* is blank, and no subject repeats"):
            loaded({header: np.where(ROWS % 3, "", PATIENTS)}, concepts=["spots"])
