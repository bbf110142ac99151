"""DATA with a row for each image and reader."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cbmlab.data.ratings import by_reader, mean_rating
from cbmlab.errors import InputError, counted
from cbmlab.names import path_key
from cbmlab.readers.cells import cell_key
from cbmlab.tables.table import TextTable


@dataclass(frozen=True, eq=False)
class Raters:
    """Arrays have an entry for each row of the table."""

    table: TextTable
    images: np.ndarray  # numbered from 0, by first appearance
    names: np.ndarray

    @classmethod
    def of(cls, table: TextTable, key: str | None) -> "Raters | None":
        """`key` is the column that names the images. None without a column 'rater'."""
        if (header := table.find("rater")) is None:
            return None
        if key is None:
            raise InputError(f"{table.path} has '{header}', so it needs a column 'image' or 'id'.")
        images = pd.factorize(pd.Series(table.filled(key)).map(path_key))[0]
        names = pd.Series(table.filled(header)).map(cell_key).to_numpy()
        repeated = pd.DataFrame({"image": images, "name": names}).duplicated()
        table.refuse(header, repeated, "has rated this image in an earlier row. Keep one for each")
        return cls(table, images, names)

    @property
    def firsts(self) -> np.ndarray:
        return np.unique(self.images, return_index=True)[1]

    @property
    def reading(self) -> str:
        counts = np.bincount(self.images)
        fewest = f"{counts.min()} to " if counts.min() < counts.max() else ""
        return f"rater: {fewest}{counted(counts.max(), 'reader')} for each of {len(counts):,}"

    def one_row_each(self, constant: list[str]) -> TextTable:
        """Each image's first row. Its rows must agree in the columns `constant`."""
        for header in constant:
            own = self.table.cells[header].map(cell_key).to_numpy()
            differs = own != own[self.firsts][self.images]
            self.table.refuse(header, differs, "differs from that of the image's first row")
        return replace(self.table, cells=self.table.cells.iloc[self.firsts])

    def ratings(self, values: np.ndarray) -> np.ndarray:
        """(images, readers, k), from (rows, k)."""
        return by_reader(values, self.images, self.names, self.images.max() + 1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return mean_rating(self.ratings(values[:, None]))[:, 0]

    def majority(self, labels: np.ndarray) -> np.ndarray:
        """A tie goes to the reader whose name sorts first."""
        votes = pd.DataFrame({"image": self.images, "name": self.names, "label": labels})
        votes["count"] = votes.groupby(["image", "label"])["name"].transform("size")
        ranked = votes.sort_values(["image", "count", "name"], ascending=[True, False, True])
        return ranked.drop_duplicates("image")["label"].to_numpy(dtype=object)
