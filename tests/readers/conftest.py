import pytest
from PIL import Image


@pytest.fixture
def write(tmp_path):
    """Write a text file, beside the images 0.png to 23.png."""
    for number in range(24):
        Image.new("RGB", (4, 4), (number, 0, 0)).save(tmp_path / f"{number}.png")

    def written(name, *lines, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding)
        return tmp_path / name

    return written


@pytest.fixture
def table_of(write):
    """A DATA table of 12 rows, in which each given column repeats its cells."""

    def made(name="data.csv", **columns):
        columns = {"image": [f"{n}.png" for n in range(12)], "label": "aaabbb"} | columns
        columns = {header: cells for header, cells in columns.items() if cells is not None}
        rows = ([cells[n % len(cells)] for cells in columns.values()] for n in range(12))
        quoted = (",".join('"' + str(c).replace('"', '""') + '"' for c in row) for row in rows)
        return write(name, ",".join(columns), *quoted)

    return made
