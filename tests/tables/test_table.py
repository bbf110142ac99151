import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbmlab import InputError
from cbmlab.readers.cells import read_classes, read_numbers
from cbmlab.tables.table import read_table, write_table

CLEAN = "id,label,score:crème\n007,NA,0.5\n010,é,-1.25\n"
EXPECTED = ("id", "label", "score:")
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "split accents": CLEAN.replace("010,é", "010,e\u0301").encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "pipes": CLEAN.replace(",", "|").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("-1.25", '"-1,25"').encode(),
    "declared separator": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title": ("Results, second try; final\n\n" + CLEAN).encode(),
    "empty rows": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "case and spaces": " ID , Label,SCORE: crème \n 007 ,NA , 0.5\n010,é,-1.25".encode(),
    "pandas index": ",id,label,score:crème\n0,007,NA,0.5\n1,010,é,-1.25\n".encode(),
    "R's table": '"id" "label" "score:crème"\n"1" "007" "NA" 0.5\n"2" "010" "é" -1.25'.encode(),
    "repeated header": CLEAN.replace("010", "id,label,score:crème\n010").encode(),
}


def contents(path):
    table = read_table(path, EXPECTED)
    scored = table.prefixed("score")
    scores = read_numbers(table, list(scored.values()))
    labels = read_classes(table, table.require("label"))
    return (
        list(table.filled(table.require("id"))),
        list(labels),
        list(scored),
        scores.ravel().tolist(),
    )


RIGHT = (["007", "010"], ["NA", "é"], ["crème"], [0.5, -1.25])


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(SAVED_AS[form])
    assert contents(tmp_path / "t.csv") == RIGHT


def test_workbook_with_a_notes_sheet_and_formatted_zeros(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("scores")
    for row in (
        ["A title"],
        [],
        ["id", "label", "score:crème"],
        [7, "NA", 0.5],
        ["010", "é", -1.25],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert contents(tmp_path / "t.xlsx") == RIGHT
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="could both be the table"):
        contents(tmp_path / "t.xlsx")


def test_parquet_with_a_pandas_index(tmp_path):
    frame = pd.DataFrame({"id": RIGHT[0], "label": RIGHT[1], "score:crème": RIGHT[3]}, index=[5, 2])
    frame.astype({"label": "category"}).to_parquet(tmp_path / "t.parquet")
    assert contents(tmp_path / "t.parquet") == RIGHT


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"id,label,score:a\n", "no rows under its header"),
        (b"id,label,score:a,SCORE:A\n1,x,1,2\n", "appears twice"),
        (b"id,label,score:a\n1,x,0,5\n", "row 2 has 4 cells.*decimal comma"),
        (b"id,label,score:a\n1,x,0.5\n2,y", "row 3 has 2 cells.*cut short"),
        (b'id,label,score:a\n1,x,"0.5\n2,y,1\n3,y,2\n', "quote is never closed"),
        (b"id\tlabel\tscore:a\n1\tx\t1,234\n", "decimal comma or a thousands separator"),
        (b"id;label;score:a\n1;x;0,5\n2;x;0.5\n", "row 3.*decimal point"),
        (b"id,label,score:a\n1,x,high\n", "row 2, column 'score:a': 'high' is not a number"),
        (b"id,label,score:a\n1,x,-inf\n", "row 2.*infinite"),
        (b"id,label,score:a\n1,,2\n", "row 2, column 'label'.*blank"),
        (b"id,label,,score:a\n1,x,what,2\n", "column 3 has values and no header"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\x03", "not text"),
        (b"PK\x03\x04broken", "not a readable xlsx"),
        (b"PAR1broken", "not a readable Parquet"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        contents(tmp_path / "t.csv")


def test_spellings_of_numbers(tmp_path):
    cells = ["1e-3", "12%", "\N{MINUS SIGN}2", '"1,234.5"', "NA", "", "+.5"]
    (tmp_path / "t.csv").write_text("id,label,score:a\n" + "".join(f"1,x,{c}\n" for c in cells))
    np.testing.assert_equal(
        contents(tmp_path / "t.csv")[3], [1e-3, 0.12, -2, 1234.5, np.nan, np.nan, 0.5]
    )


def test_written_text_is_no_formula_and_reads_back(tmp_path):
    names = ["=SUM(A1)", "+cmd|x", "-1+2", "@x", "'=y", "-3", "plain"]
    write_table(tmp_path / "t.csv", {"id": names})
    written = [row[0] for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())][1:]
    assert written == ["'=SUM(A1)", "'+cmd|x", "'-1+2", "'@x", "''=y", "-3", "plain"]
    assert list(read_table(tmp_path / "t.csv", ["id"]).cells["id"]) == names


@given(
    st.lists(
        st.tuples(
            st.text("ab é,;\"'=+-0.\n|", min_size=1).map(str.strip).filter(bool),
            st.floats(allow_nan=False, allow_infinity=False),
        ),
        min_size=1,
    )
)
def test_any_table_survives_a_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("round") / "t.csv"
    ids, scores = map(list, zip(*rows, strict=True))
    write_table(path, {"id": ids, "label": "x", "score:a": scores})
    found = contents(path)
    assert (found[0], found[3]) == (ids, scores)


@pytest.mark.parametrize(
    ("suffix", "read"), [("parquet", pd.read_parquet), ("xlsx", pd.read_excel)]
)
def test_typed_files_hold_text_as_it_was(tmp_path, suffix, read):
    names = ["-ve", "+ve", "=1+1", "@x"]
    write_table(path := tmp_path / f"t.{suffix}", {"=id": [*names, "'=y"]})
    assert read(path)["=id"].tolist()[:4] == names  # a formula would have no value
    assert read_table(path, ["=id"]).cells["=id"].tolist() == [*names, "'=y"]


def test_a_long_cell_is_read_and_stray_quotes_are_not_taken_for_one(tmp_path):
    path = tmp_path / "t.csv"
    long = "12 " * 50_000 + "1"
    path.write_text(f'id,label\n1,{long}\n2,"{long}\n{long}"')
    assert read_table(path, ["id"]).cells["label"].tolist() == [long, f"{long}\n{long}"]
    for text in ('1,5" wide\n2,"a\n3,b\n', '2,"a\n' + "3,b\n" * 2000 + '4,c"\n'):
        path.write_text(f"id,label\n{text}")
        with pytest.raises(InputError, match="a quote is never closed"):
            read_table(path, ["id"])


@pytest.mark.parametrize("expected", [["id"], ["b"], []])
@pytest.mark.parametrize(
    ("header", "merged"),
    [
        ([[], ["id", "patient", "a", "b"]], []),
        ([["id", "patient", "Findings"], [None, None, "a", "b"]], ["A2:A3", "B2:B3", "C2:D2"]),
    ],
)
def test_merged_cells_hold_what_they_show(tmp_path, header, merged, expected):
    book = openpyxl.Workbook()
    for row in (["A title"], *header, [1, "P", 1, 0], [2, None, 0], [3, "Q", 1, 1], [4, "R", 0, 1]):
        book.active.append(row)
    for cells in ("A1:D1", *merged, "B4:B5", "C5:D5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    cells = read_table(tmp_path / "t.xlsx", expected).cells
    found = {header: "".join(column) for header, column in cells.items()}
    assert found == {"id": "1234", "patient": "PPQR", "a": "1010", "b": "0011"}
    assert cells.index[0] == 4
