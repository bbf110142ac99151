"""Made-up photos, for timing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

SMALL, MEGAPIXEL = (178, 218), (1200, 900)


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> list[Path]:
    """JPEGs of smooth noise, and `data.csv` with two classes and eight concepts for them."""
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(count)]
    truth = np.empty((count, 8), dtype=int)
    for row, path in enumerate(paths):
        pixels = rng.integers(256, size=(30, 30, 3), dtype=np.uint8)
        truth[row] = pixels[4:28:3, 15, 0] > 127
        Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR).save(path, quality=90)
    table = pd.DataFrame(truth).add_prefix("spot ")
    labels = np.where(truth[:, :3].sum(axis=1) > 1, "a", "b")
    table.assign(image=[path.name for path in paths], label=labels).to_csv(
        folder / "data.csv", index=False
    )
    return paths


@contextmanager
def photos(count: int, size: tuple[int, int]) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory() as folder:
        yield write_photos(Path(folder), count, size)
