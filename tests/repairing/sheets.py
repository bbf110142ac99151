"""Reading what an expert gets, as its owner would."""

import pandas as pd

from cbmlab.data.image_codes import rows_by_name


def ids_on(sheet):
    """The images of a round's sheet, as DATA names them."""
    key = pd.read_csv(sheet.parents[1] / "image-codes.csv", index_col="code", dtype=str)["image"]
    return pd.read_csv(sheet)["image"].map(key)


def rows_of(data, codes):
    return list(map(rows_by_name(data.ids).get, codes))
