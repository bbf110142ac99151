"""Small images with marked spots, whose colours are the concepts."""

from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image

import cbmlab

SIZE = (64, 48)
SPLITS = ("train", "test", "train", "val", "train", "test")
SPOTS = {"head": (12, 12), "wing": (32, 26), "tail": (52, 36)}  # x, y


def write_spots(folder, count=40, regions=tuple(SPOTS), one_class=False, test_every=1):
    """Each spot is red or blue. With `one_class`, all three are as the label says, as in CUB."""
    (folder / "images").mkdir(parents=True)
    rng = np.random.default_rng(0)
    rows = []
    marks = []
    for index in range(count):
        pixels = rng.normal(120, 40, (SIZE[1], SIZE[0], 3))
        is_red = np.full(3, index // 2 % 2) if one_class else rng.integers(2, size=3)
        name = f"images/{index:03}.png"
        for (region, (x, y)), red in zip(SPOTS.items(), is_red, strict=True):
            pixels[y - 2 : y + 2, x - 2 : x + 2] = (230, 20, 20) if red else (20, 20, 230)
            if region in regions:
                marks.append({"image": name, "region": region, "x": x, "y": y})
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
        split = "train" if index % test_every else "test"
        truth = {f"red {region}": red for region, red in zip(SPOTS, is_red, strict=True)}
        rows.append({"image": name, "label": "ab"[is_red[1]], "split": split, **truth})
    pd.DataFrame(rows).to_csv(folder / "data.csv", index=False)
    pd.DataFrame(marks).to_csv(folder / "regions.csv", index=False)
    listed = "".join(f"red {region},{region if region in regions else ''}\n" for region in SPOTS)
    (folder / "concepts.csv").write_text(f"name,region\n{listed}")
    return cbmlab.load_dataset(
        folder / "data.csv", concepts=folder / "concepts.csv", regions=folder / "regions.csv"
    )


def write_roaming(folder, count=90):
    """A head and a wing that roam, each red or blue. The head has more green in it.

    The wing's colour is the class, and the head's agrees with it four times in five. One image in
    nine has no head.
    """
    (folder / "images").mkdir()
    rng = np.random.default_rng(0)
    rows = []
    marks = []
    for index in range(count):
        pixels = rng.normal(120, 12, (SIZE[1], SIZE[0], 3))
        name = f"images/{index:03}.png"
        red_wing = index % 2
        is_red = {"head": red_wing ^ (rng.random() < 0.2), "wing": red_wing}
        row = {"image": name, "label": "ab"[red_wing], "split": SPLITS[index // 2 % len(SPLITS)]}
        for region, left in zip(is_red, rng.permutation([0, SIZE[0] // 2]), strict=True):
            if region == "head" and index % 9 == 4:
                marks.append({"image": name, "region": region, "visible": 0})
                continue
            x = left + rng.integers(7, SIZE[0] // 2 - 6)
            y = rng.integers(6, SIZE[1] - 5)
            green = 240 if region == "head" else 0
            colour = (170, green, 70) if is_red[region] else (70, green, 170)
            pixels[y - 5 : y + 5, x - 6 : x + 6] = colour
            marks.append({"image": name, "region": region, "x": x, "y": y, "visible": 1})
            row[region] = "red" if is_red[region] else "blue"
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "data.csv", index=False)
    pd.DataFrame(marks).to_csv(folder / "regions.csv", index=False)
    (folder / "concepts.csv").write_text("name,region\nhead,head\nwing,wing\n")
    return cbmlab.load_dataset(
        folder / "data.csv", concepts=folder / "concepts.csv", regions=folder / "regions.csv"
    )


def with_marks_on(data, rows):
    return replace(data, regions=data.regions.only(np.isin(np.arange(len(data)), rows)))


def redness(images):
    """(n, 3): of each spot, read from its own pixels."""
    pixels = np.array([np.asarray(image, dtype=float) for image in images])
    spots = [pixels[:, y - 2 : y + 2, x - 2 : x + 2].mean(axis=(1, 2)) for x, y in SPOTS.values()]
    return np.column_stack([spot[:, 0] - spot[:, 2] for spot in spots])
