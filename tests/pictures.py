"""Small image data sets for the tests."""

import numpy as np
import pandas as pd
from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 180, 60), "blue": (40, 60, 220)}


def write_squares(folder, count=120):
    """A square's colour and its background's brightness are the concepts; red is the label."""
    (folder / "images").mkdir(parents=True)
    rng, rows = np.random.default_rng(0), []
    for index in range(count):
        colour, bright = list(COLOURS)[index % 3], index // 3 % 2
        pixels = rng.normal(200 if bright else 60, 12, (32, 32, 3))
        pixels[6:26, 6:26] = COLOURS[colour] + rng.normal(0, 12, (20, 20, 3))
        name = f"images/{index:03}.png"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
        label = "warm" if colour == "red" else "cool"
        rows.append({"image": name, "label": label, "colour": colour, "bright": bright})
    pd.DataFrame(rows).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"
