"""Whatever the names, and however a file is saved, each reader gives what was written."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import cbmlab
from cbmlab.names import name_key
from cbmlab.readers.concepts.concept_lists import read_concept_list
from cbmlab.readers.scores.audit_files import read_score_table
from cbmlab.repairing.answers import read_answers

NAMES = st.lists(
    st.sampled_from(["NA", "007", "null"])
    | st.from_regex(r"[a-zé]{2}[ ,;'\"ü.-][a-zß]{2}", fullmatch=True),
    min_size=2,
    max_size=4,
    unique_by=name_key,
)
FORMS = st.sampled_from(
    [
        lambda table, path: table.to_csv(path),
        lambda table, path: table.to_csv(
            path, sep=";", decimal=",", encoding="cp1252", index=False
        ),
        lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16", lineterminator="\r\n"),
        lambda table, path: table.to_csv(path, quoting=2, encoding="utf-8-sig", index_label=False),
        lambda table, path: table.to_excel(path, engine="openpyxl", startrow=2, index=False),
        lambda table, path: table.to_parquet(path),
    ]
)
IDS = [f"images\\caf\u00e9 {row}.PNG" for row in range(8)]


def saved(save, columns, folder):
    save(pd.DataFrame(columns), path := Path(folder) / "table.xlsx")  # the content decides
    return path


def some_truth(seed, k):
    rest = np.random.default_rng(seed).choice([0, 1, np.nan], (5, k))
    return np.vstack([np.ones(k), np.zeros(k), np.ones(k), rest])


@given(NAMES, FORMS, st.integers(0, 99))
def test_data_tables_and_sheets_of_answers(names, save, seed):
    truth, labels = some_truth(seed, len(names)), names[:2] * 2 + names[1::-1] * 2
    labels[:2] = names[0], names[0]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "images").mkdir()
        for name in IDS:
            (Path(folder) / name.replace("\\", "/")).write_text(name)
        path = saved(
            save, {"image": IDS, "label": labels} | dict(zip(names, truth.T, strict=True)), folder
        )
        data = cbmlab.load_dataset(path)
        answers = read_answers(path, data)
    assert (data.labels.tolist(), list(data.vocabulary.names)) == (labels, names)
    np.testing.assert_equal(data.truth, truth)
    np.testing.assert_equal(answers.spread_over(8), truth)


@given(NAMES, FORMS, st.integers(0, 99))
def test_audit_tables(names, save, seed):
    truth = some_truth(seed, len(names))
    scores = np.random.default_rng(seed).normal(size=truth.shape) * 10.0 ** (seed % 12 - 8)
    columns = {"id": [f"{row:03}" for row in range(8)], "label": names[:2] * 4}
    columns |= {f"true:{name}": truth[:, names.index(name)] for name in names[::-1]}
    columns |= {f"score:{name}": values for name, values in zip(names, scores.T, strict=True)}
    with tempfile.TemporaryDirectory() as folder:
        table = read_score_table(saved(save, columns, folder))
    assert (table.ids, list(table.names)) == (columns["id"], names)
    np.testing.assert_allclose(table.scores, scores, rtol=1e-12)
    np.testing.assert_equal(table.truth, truth)


@given(NAMES, FORMS)
def test_concept_lists(names, save):
    with tempfile.TemporaryDirectory() as folder:
        listed = read_concept_list(saved(save, {"name": names, "prompt": names[::-1]}, folder))
    found = [(entry.concept.name, *entry.concept.prompts) for entry in listed]
    assert found == list(zip(names, names[::-1], strict=True))
